"""Cutting, joining and converting blocks. Stored zeros are kept."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from ...errors import InputError, ShapeError, UnsupportedTypeError
from .csr import Block, canonical, index_dtype, row_slice, value_dtype, wrap
from .selection import cut_columns, side_by_side, take_columns, take_rows
from .transpose import unturned

Function = TypeVar("Function", bound=Callable[..., Any])

# For things that are taken for matrices, each known by an attribute.
_ADVICE = {
    "adjacency": "; use its .adjacency",
    "residual": "; use its .x",
    "aslinearoperator": "; use the matrix that was partitioned",
    "matvec": ": an operator does not give its entries",
    **dict.fromkeys(["encode", "__fspath__"], "; hd.read opens files"),
}


def fills(function: Function) -> Function:
    """Mark a function that may be given ``out=``, the memory that its block is bound for.

    That is an ndarray, or the data and indices of a sparse block whose size is known. Whatever
    the function does not write there is copied there.
    """
    function.fills = True  # type: ignore[attr-defined]
    return function


def empty_block(shape: tuple[int, int], dtype: np.dtype, sparse: bool = True) -> Block:
    """A block of zeros."""
    if not sparse:
        return np.zeros(shape, dtype)
    index = index_dtype(*shape)
    return wrap(np.empty(0, dtype), np.empty(0, index), np.zeros(shape[0] + 1, index), shape)


def with_values(block: sp.csr_array, values: np.ndarray) -> sp.csr_array:
    """The pattern of ``block`` with other values."""
    return wrap(values, block.indices, block.indptr, block.shape)


def rewrap(result: sp.csr_array) -> sp.csr_array:
    """A new result of SciPy's, free of duplicates, as a block."""
    result.sort_indices()
    return wrap(result.data, result.indices, result.indptr, result.shape)


@fills
def take_lines(block: Block, positions: np.ndarray, axis: int, out: Any = None) -> Block:
    """The rows or columns at ``positions``, which are in range."""
    if not isinstance(block, np.ndarray):
        return (take_columns if axis else take_rows)(block, positions)
    if axis == 0 and not block.flags.c_contiguous:  # np.take would first copy all of it.
        return block[positions]
    return block.take(positions, axis, out, "clip")


@fills
def recast(block: Block, dtype: np.dtype, sparse: bool, out: Any = None) -> Block:
    """A block with values of ``dtype``, dense or sparse."""
    if sparse:
        block = sparsify(block)
        return with_values(block, recast(block.data, dtype, False, out and out[0]))
    if not isinstance(block, np.ndarray):
        return cast(block, dtype).toarray(out=out if out is not None and out.flags.forc else None)
    if out is None:
        return cast(block, dtype)
    np.copyto(out, unturned(block) if block.ndim == 2 else block, "unsafe")
    return out


def cast(block: Block, dtype: np.dtype) -> Block:
    if block.dtype == dtype:
        return block
    if isinstance(block, np.ndarray):
        return block.astype(dtype)
    return with_values(block, block.data.astype(dtype))


def densify(block: Block) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.toarray()


def sparsify(block: Block) -> sp.csr_array:
    if not isinstance(block, np.ndarray):
        return block
    kept = block != 0
    indptr = np.concatenate([[0], np.cumsum(np.count_nonzero(kept, axis=1))])
    columns = np.arange(block.shape[1], dtype=index_dtype(block.shape[1]))
    shape = block.shape[0], block.shape[1]
    return wrap(block[kept], np.broadcast_to(columns, shape)[kept], indptr, shape)


def is_pydata(obj: Any) -> bool:
    """Whether this is an array of the ``sparse`` package, which is slow to import."""
    return any(kind.__name__ == "SparseArray" for kind in type(obj).__mro__)


def require_unmasked(obj: Any) -> None:
    if isinstance(obj, np.ma.MaskedArray) and np.ma.is_masked(obj):
        raise UnsupportedTypeError("a masked array has no value where it is masked; use .filled()")


def as_block(obj: Any) -> Block:
    """A caller's 2-D array as a checked block, sharing its memory where it can."""
    require_unmasked(obj)
    if not sp.issparse(obj) and not is_pydata(obj):
        given = obj
        try:
            obj = np.asarray(obj)
        except ValueError as error:
            raise ShapeError(f"the rows do not form a matrix: {error}") from error
        if obj.ndim == 0 and obj.dtype.kind in "OSU":
            advice = next((text for name, text in _ADVICE.items() if hasattr(given, name)), "")
            raise UnsupportedTypeError(f"cannot make a matrix of a {type(given).__name__}{advice}")
    require_matrix(obj.shape)
    if is_pydata(obj):
        obj = _from_pydata(obj)
    return canonical(obj) if sp.issparse(obj) else np.asarray(obj, value_dtype(obj.dtype))


def require_matrix(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ShapeError(f"a matrix has 2 dimensions, but this has shape {shape}")


def _from_pydata(obj: Any) -> Any:
    if obj.fill_value != 0:
        raise InputError(f"a sparse matrix must have fill value 0, not {obj.fill_value}")
    if not hasattr(obj, "coords") and not hasattr(obj, "indptr"):
        obj = obj.asformat("coo")
    # Setting the arrays afterwards leaves every check to `canonical`.
    if hasattr(obj, "coords"):
        matrix = sp.coo_array(obj.shape)
        matrix.coords = tuple(obj.coords)
        matrix.has_canonical_format = False
    else:
        matrix = (sp.csr_array if tuple(obj.compressed_axes) == (0,) else sp.csc_array)(obj.shape)
        matrix.indices, matrix.indptr = obj.indices, obj.indptr
    matrix.data = np.asarray(obj.data, value_dtype(obj.dtype))
    return matrix


def conform(obj: Any, shape: tuple[int, int], dtype: np.dtype, sparse: bool) -> Block:
    """A chunk of another library's lazy array as the block that it was declared to be."""
    block = as_block(obj)
    if block.shape != shape:
        raise ShapeError(f"a chunk has shape {block.shape}, but its array declares {shape}")
    if not np.can_cast(block.dtype, dtype, "same_kind"):
        raise InputError(f"a chunk has dtype {block.dtype}, but its array declares {dtype}")
    return recast(block, dtype, sparse)


def cut(block: Block, rows: slice, columns: slice) -> Block:
    """A range of a block, as a view where there can be one."""
    if isinstance(block, np.ndarray):
        return block[rows, columns]
    block = row_slice(block, rows.start, rows.stop)
    whole = (columns.start, columns.stop) == (0, block.shape[1])
    return block if whole else cut_columns(block, columns)


@fills
def join(grid: Sequence[Sequence[Block]], out: Any = None) -> Block:
    """One block from rows of blocks. A lone block is given back as it is."""
    if len(grid) == 1 and len(grid[0]) == 1:
        return grid[0][0]
    if isinstance(grid[0][0], np.ndarray):
        shape = sum(len(row[0]) for row in grid), sum(block.shape[1] for block in grid[0])
        whole, top = np.empty(shape, grid[0][0].dtype) if out is None else out, 0
        for row in grid:
            np.concatenate(row, axis=1, out=whole[top : top + len(row[0])])
            top += len(row[0])
        return whole
    block_rows = [side_by_side(row) for row in grid]
    if len(block_rows) == 1:
        return block_rows[0]
    starts = np.cumsum([0, *(len(row.data) for row in block_rows)])
    ends = [row.indptr[1:] + start for row, start in zip(block_rows, starts, strict=False)]
    return wrap(
        np.concatenate([row.data for row in block_rows], out=out and out[0]),
        np.concatenate([row.indices for row in block_rows], out=out and out[1]),
        np.concatenate([[0], *ends]),
        (sum(row.shape[0] for row in block_rows), block_rows[0].shape[1]),
    )


def block_arrays(block: Block) -> tuple[np.ndarray, ...]:
    """The arrays that make up a block, to send or set aside."""
    return (block,) if isinstance(block, np.ndarray) else (block.data, block.indices, block.indptr)


def block_from_arrays(arrays: Sequence[np.ndarray], width: int) -> Block:
    if len(arrays) == 1:
        return arrays[0]
    data, indices, indptr = arrays
    return wrap(data, indices, indptr, (len(indptr) - 1, width))
