"""Canonical CSR blocks: sorted rows, no duplicates, 64-bit indices only where needed."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ...errors import FormatError, UnsupportedTypeError

Block = Any  # np.ndarray, or a canonical sp.csr_array


def index_dtype(*sizes: int) -> np.dtype:
    """The narrower of int32 and int64 that holds every one of ``sizes``."""
    return np.dtype(np.int32 if max(sizes) < 2**31 else np.int64)


def value_dtype(dtype: Any) -> np.dtype:
    """The dtype that the kernels use for values of ``dtype``."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc" or dtype.itemsize > (16 if dtype.kind == "c" else 8):
        raise UnsupportedTypeError(
            f"values of dtype {dtype} are not supported; "
            "use bool, an integer type, float32, float64, complex64 or complex128"
        )
    native = dtype.newbyteorder("=")
    return np.dtype(np.float32) if native == np.float16 else native


def wrap(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, int]
) -> sp.csr_array:
    """A block over arrays known to be canonical. SciPy's constructor would copy views."""
    index = index_dtype(*shape, len(data))
    block = sp.csr_array.__new__(sp.csr_array)
    block.__dict__.update(_EMPTY.__dict__, _shape=(int(shape[0]), int(shape[1])))
    block.data = data
    block.indices = indices.astype(index, copy=False)
    block.indptr = indptr.astype(index, copy=False)
    block.has_canonical_format = True
    return block


_EMPTY = sp.csr_array((0, 0))


def row_slice(block: sp.csr_array, start: int, stop: int) -> sp.csr_array:
    """Rows ``start:stop``, sharing the block's values and indices."""
    if (start, stop) == (0, block.shape[0]):
        return block
    first, last = block.indptr[start], block.indptr[stop]
    return wrap(
        block.data[first:last],
        block.indices[first:last],
        block.indptr[start : stop + 1] - first,
        (stop - start, block.shape[1]),
    )


def trimmed(array: np.ndarray, count: int) -> np.ndarray:
    """Give back the unused end of a new array, of which no view is left."""
    # Freeing a short end fragments the heap, and the rest could then not be reused.
    if count > 0.75 * len(array):
        return array[:count]
    array.resize(count, refcheck=False)
    return array


def block_nbytes(block: Block) -> int:
    """The bytes that a block stores."""
    if isinstance(block, np.ndarray):
        return block.nbytes
    return block.data.nbytes + block.indices.nbytes + block.indptr.nbytes


def canonical(matrix: Any) -> sp.csr_array:
    """Any SciPy sparse matrix as a checked block. Its arrays may be shared, never changed."""
    dtype = value_dtype(matrix.dtype)
    if matrix.format in ("csr", "csc", "bsr"):
        _check_compressed(matrix)
    elif matrix.format == "coo":
        for axis, (name, indices) in enumerate(zip(("row", "column"), matrix.coords, strict=True)):
            if len(indices) != len(matrix.data):
                raise FormatError(f"{len(indices)} {name} indices for {len(matrix.data)} values")
            check_range(indices, matrix.shape[axis], name)
    if matrix.format != "csr":
        checked, matrix = matrix.format in ("csc", "bsr", "coo"), matrix.tocsr(copy=True)
        if not checked:
            _check_compressed(matrix)
    count = int(matrix.indptr[-1])
    block = wrap(
        np.ascontiguousarray(matrix.data[:count], dtype),
        np.ascontiguousarray(matrix.indices[:count]),
        np.ascontiguousarray(matrix.indptr),
        matrix.shape,
    )
    # SciPy's flags go stale when arrays are edited, so have it look again.
    del block._has_canonical_format, block._has_sorted_indices
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block


def check_range(indices: np.ndarray, size: int, name: str) -> None:
    """Refuse indices outside ``range(size)``: kernels check no bounds."""
    if indices.dtype.kind not in "iu":
        raise FormatError(f"{name} indices must be integers, not {indices.dtype}")
    if not indices.size:
        return
    # Read as unsigned, a negative index is a huge one, so one pass finds both faults.
    top = indices.view(indices.dtype.str.replace("i", "u")).max()
    if top >= min(size, np.iinfo(indices.dtype).max + 1):
        bad = indices.min() if indices.min() < 0 else indices.max()
        raise FormatError(f"{name} index {bad} is out of range for {size} {name}s")


def _check_compressed(matrix: Any) -> None:
    rows, columns = np.floor_divide(matrix.shape, getattr(matrix, "blocksize", 1))
    lines, size, name = (
        (columns, rows, "row") if matrix.format == "csc" else (rows, columns, "column")
    )
    indptr = matrix.indptr
    if indptr.shape != (lines + 1,):
        raise FormatError(f"indptr has shape {indptr.shape}; the matrix needs ({lines + 1},)")
    if indptr.dtype.kind not in "iu" or indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        raise FormatError("indptr must hold integers that start at 0 and never decrease")
    if indptr[-1] > min(len(matrix.indices), len(matrix.data)):
        raise FormatError(
            f"indptr ends at {indptr[-1]}, but there are {len(matrix.indices)} indices "
            f"and {len(matrix.data)} values"
        )
    check_range(matrix.indices[: indptr[-1]], int(size), name)


def have_one_pattern(a: sp.csr_array, b: sp.csr_array) -> bool:
    return np.array_equal(a.indptr, b.indptr) and np.array_equal(a.indices, b.indices)
