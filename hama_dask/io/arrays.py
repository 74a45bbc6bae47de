"""Matrices over stored arrays that can be read by ranges: one dense, or three for CSR and CSC."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp
from dask.task_spec import Task

from ..algebra.transpose import transpose
from ..blocks.budget import ALWAYS_ALLOWED, budget, require
from ..blocks.graphs import Node, constant
from ..blocks.grid import Blocks, stored_bytes, tiled
from ..blocks.sizes import block_count
from ..blocks.sources import from_sliceable
from ..errors import BudgetError, FormatError, UnsupportedTypeError
from ..kernels.blocks import cut
from ..kernels.csr import canonical, value_dtype
from .file import Location

#: Some rows, the first and the end among them, and the entries above each.
Marks = tuple[np.ndarray, np.ndarray]

_MOST_BLOCKS = 1 << 20
POINTERS_AT_ONCE = 1 << 20


class Array(Protocol):
    """An array in a file. It pickles, and is indexed by a tuple of plain ranges."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None

    def __getitem__(self, ranges: tuple[slice, ...]) -> np.ndarray: ...


def checked_dtype(where: Location, dtype: Any) -> np.dtype:
    try:
        return value_dtype(dtype)
    except (UnsupportedTypeError, TypeError) as error:
        raise where.error(str(error)) from None


def matrix_shape(where: Location, shape: Any) -> tuple[int, int]:
    """A stated shape, checked. A vector is one column."""
    sizes = np.asarray(shape)
    if sizes.shape not in ((1,), (2,)) or sizes.dtype.kind not in "iu" or (sizes < 0).any():
        raise where.error(f"the shape {shape} is not that of a matrix or a vector")
    return int(sizes[0]), int(sizes[1]) if len(sizes) == 2 else 1


def refuse_absurd(where: Location, shape: tuple[int, int], nbytes: int) -> None:
    """Refuse a size for which the task graph alone would not fit."""
    count = block_count(min(nbytes, 1 << 100))
    if count > _MOST_BLOCKS:
        raise BudgetError(
            f"{where.name} says that it is {shape[0]} by {shape[1]}, which needs {count} blocks at "
            f"this budget (hama.memory); the limit is {_MOST_BLOCKS}"
        )


def refuse_empty_rows(where: Location, shape: tuple[int, int], dtype: np.dtype, count: int) -> None:
    """Refuse a shape whose row pointers dwarf both its entries and the budget."""
    pointers = stored_bytes(shape, dtype, 0)
    if pointers > max(256 * count, ALWAYS_ALLOWED):
        require(pointers, budget(), f"{where.name}, with {shape[0]} nearly empty rows,")


def dense_blocks(where: Location, array: Array) -> Blocks:
    shape, dtype = matrix_shape(where, array.shape), checked_dtype(where, array.dtype)
    refuse_absurd(where, shape, stored_bytes(shape, dtype, None))
    return from_sliceable(array if len(array.shape) == 2 else _Column(array))


class _Column:
    def __init__(self, vector: Array) -> None:
        self.vector, self.dtype, self.shape = vector, vector.dtype, (vector.shape[0], 1)
        self.chunks = vector.chunks and (vector.chunks[0], 1)

    def __getitem__(self, ranges: tuple[slice, slice]) -> np.ndarray:
        return self.vector[ranges[:1]][:, None][:, ranges[1]]


@dataclass(frozen=True)
class Compressed:
    """The arrays of a CSR matrix; or of a CSC matrix, seen as its transpose."""

    where: Location
    shape: tuple[int, int]
    data: Any
    indices: Any
    indptr: Any

    def check(self) -> np.dtype:
        """Check what the arrays declare, and give the dtype of the blocks."""
        shapes = self.data.shape, self.indices.shape, self.indptr.shape
        if len(shapes[0]) != 1 or shapes[1:] != (shapes[0], (self.shape[0] + 1,)):
            raise self.where.error(
                f"data, indices and indptr have shapes {shapes}, "
                f"which do not fit {self.shape[0]} compressed rows or columns"
            )
        if self.indices.dtype.kind not in "iu" or self.indptr.dtype.kind not in "iu":
            raise self.where.error("indices and indptr must hold integers")
        dtype = checked_dtype(self.where, self.data.dtype)
        refuse_absurd(self.where, self.shape, stored_bytes(self.shape, dtype, shapes[0][0]))
        return dtype

    def cuts(self, pointers: Iterable[np.ndarray]) -> Marks:
        """Where blocks of about equal bytes start, from all of indptr in pieces."""
        goals, weigh = self._goals()
        rows, starts, top, last = [[0]], [[0]], 0, 0
        for piece in pointers:
            piece = piece.astype(np.int64, copy=False)
            if piece[0] < last or (not top and piece[0]) or (piece[1:] < piece[:-1]).any():
                raise self.where.error("indptr must start at 0 and never decrease")
            found = np.searchsorted(weigh(np.arange(top, top + len(piece)), piece), goals)
            found = found[found < len(piece)]
            rows.append((top + found).tolist())
            starts.append(piece[found].tolist())
            goals, top, last = goals[len(found) :], top + len(piece), int(piece[-1])
        if last > self.data.shape[0]:
            raise self.where.error(f"indptr ends at {last}, past the {self.data.shape[0]} values")
        marks = np.array([np.concatenate([*rows, [top - 1]]), np.concatenate([*starts, [last]])])
        return self._distinct(*marks.astype(np.int64))

    def cuts_among(self, rows: np.ndarray, starts: np.ndarray) -> Marks | None:
        """The same from some known places, if they are close enough together."""
        goals, weigh = self._goals()
        weights = weigh(rows, starts)
        if len(goals) and np.diff(weights).max() > goals[0] / 2:
            return None
        found = [0, *np.searchsorted(weights, goals), len(rows) - 1]
        return self._distinct(rows[found], starts[found])

    def _goals(self) -> tuple[np.ndarray, Any]:
        def weigh(rows: Any, starts: Any) -> Any:
            return starts * (self.data.dtype.itemsize + 4) + rows * 4

        total = weigh(self.shape[0], self.data.shape[0])
        count = block_count(total)
        return np.arange(1, count) * (total / count), weigh

    def _distinct(self, rows: np.ndarray, starts: np.ndarray) -> Marks:
        kept = np.unique(rows, return_index=True)[1] if rows[-1] else [0, 0]
        largest = int(np.diff(starts).max()) * (self.data.dtype.itemsize + 4)
        require(largest, max(budget(), ALWAYS_ALLOWED), f"{self.where.name}: its fullest row")
        return rows[kept], starts[kept]

    def block(self, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> sp.csr_array:
        """Some rows as a checked, canonical block."""
        matrix = sp.csr_array((len(indptr) - 1, self.shape[1]))
        matrix.data = data.astype(value_dtype(data.dtype), copy=False)
        matrix.indices = indices.astype(indices.dtype.newbyteorder("="), copy=False)
        matrix.indptr = indptr - indptr[0]
        try:
            return canonical(matrix)
        except FormatError as error:
            raise self.where.error(str(error)) from None

    def read(self, rows: slice, columns: slice) -> sp.csr_array:
        indptr = self.indptr[slice(rows.start, rows.stop + 1),]
        span = slice(int(indptr[0]), int(indptr[-1]))
        if not 0 <= span.start <= span.stop <= self.data.shape[0]:
            raise self.where.error("indptr decreases, or points past the values")
        block = self.block(self.data[span,], self.indices[span,], indptr)
        return cut(block, slice(0, block.shape[0]), columns)


def compressed_blocks(
    where: Location, layout: str, shape: Any, arrays: list[Array], marks: Marks | None = None
) -> Blocks:
    """A "csr" or "csc" matrix. Only our own stores have ``marks``, and they are canonical."""
    rows, columns = matrix_shape(where, shape)
    source = Compressed(where, (rows, columns) if layout == "csr" else (columns, rows), *arrays)
    dtype, size = source.check(), source.shape[0] + 1
    pieces = (
        source.indptr[slice(start, min(start + POINTERS_AT_ONCE, size)),]
        for start in range(0, size, POINTERS_AT_ONCE)
    )
    cuts, starts = (marks and source.cuts_among(*marks)) or source.cuts(pieces)
    chunks = tuple(np.diff(cuts).tolist()), (source.shape[1],)
    window, nnz = partial(_window, source), np.diff(starts)[:, None]
    exact = marks is not None
    blocks = tiled("read", chunks, dtype, True, window, nnz=nnz, exact=exact, window=window)
    return blocks if layout == "csr" else transpose(blocks)


def _window(source: Compressed, rows: slice, columns: slice) -> Node:
    return Task(None, Compressed.read, constant(source), rows, columns)
