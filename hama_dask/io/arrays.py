"""Matrices over stored arrays that can be read by ranges: one dense, or three for CSR and CSC."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp
from dask.array.core import normalize_chunks
from dask.task_spec import Task

from ..algebra.layout.transpose import transpose
from ..blocks.budget import allowance, require
from ..blocks.counts import Certainty, Counts
from ..blocks.graphs import Chunks, Node, constant
from ..blocks.grid import Blocks, stored_bytes, tiled
from ..blocks.sizes import block_count, dense_row_chunks
from ..blocks.source import Readable
from ..errors import FormatError
from ..kernels.sparse.blocks import cut, fills
from ..kernels.sparse.csr import canonical, value_dtype
from .file import Location
from .formats import format_of
from .limits import checked_dtype, matrix_shape, refuse_absurd

#: A range along each axis.
Ranges = tuple[slice, ...]
#: Some ascending rows, from 0 to the row count, and ``indptr`` at each.
Marks = tuple[np.ndarray, np.ndarray]

CSR_ARRAYS = ("data", "indices", "indptr")
#: ``indptr`` is read in slices of this length, since all of it need not fit in memory.
POINTERS_AT_ONCE = 1 << 17


class Array(Protocol):
    """An array in a file. It must pickle, since tasks carry it to the workers."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None

    def fill(self, ranges: Ranges, out: np.ndarray) -> None:
        """Read into an array of this dtype, which is contiguous along its last axis."""


def load(array: Array, *ranges: slice, out: np.ndarray | None = None) -> np.ndarray:
    """Some values of an array: in ``out``, if that has their shape and dtype."""
    shape = tuple(span.stop - span.start for span in ranges)
    if out is None or (out.shape, out.dtype) != (shape, array.dtype):
        out = np.empty(shape, array.dtype)
    if out.size:
        array.fill(ranges, out)
    return out


def touched(ranges: Ranges, chunks: tuple[int, ...]) -> list[tuple[Any, Ranges, Ranges]]:
    """Each chunk that holds some of the ranges: its position, which of it, and where that goes."""
    found: Any = (zip(*axes, strict=True) for axes in product(*map(_touched, ranges, chunks)))
    return list(map(tuple, found))


def _touched(span: slice, size: int) -> Iterator[tuple[int, slice, slice]]:
    for k in range(span.start // size, -(-span.stop // size)):
        start, stop = max(span.start, k * size), min(span.stop, (k + 1) * size)
        inside = slice(start - k * size, stop - k * size)
        yield k, inside, slice(start - span.start, stop - span.start)


def dense_blocks(where: Location, array: Array) -> Blocks:
    """A dense matrix, or a vector as one column."""
    shape, dtype = matrix_shape(where, array.shape), checked_dtype(where, array.dtype)
    refuse_absurd(where, shape, stored_bytes(shape, dtype, None))
    chunks = aligned_chunks(array, dtype)
    window = partial(_window, _read_dense, array)
    return tiled(_label(where), chunks, dtype, False, window, source=Readable(window))


def aligned_chunks(array: Array, dtype: np.dtype) -> Chunks:
    """Chunks for a dense matrix or a vector, which follow its stored chunks if it has any."""
    shape: Any = (*array.shape, 1)[:2]
    nbytes = stored_bytes(shape, dtype, None)
    if array.chunks is None or not nbytes:
        return dense_row_chunks(shape, nbytes)
    limit, stored = nbytes // block_count(nbytes), (*array.chunks, 1)[:2]
    return normalize_chunks("auto", shape, limit=limit, dtype=dtype, previous_chunks=stored)


@fills
def _read_dense(
    array: Array, rows: slice, columns: slice, out: np.ndarray | None = None
) -> np.ndarray:
    if len(array.shape) == 2:
        values = load(array, rows, columns, out=out)
    else:
        values = load(array, rows, out=None if out is None else out[:, 0])[:, None][:, columns]
    if out is None:
        return values.astype(value_dtype(array.dtype), copy=False)
    out[...] = values  # NumPy skips this if they are there already.
    return out


@dataclass(frozen=True)
class Compressed:
    """The arrays of a CSR matrix; or of a CSC matrix, seen as its transpose."""

    where: Location
    shape: tuple[int, int]
    data: Any
    indices: Any
    indptr: Any
    #: What our store's metadata says of indptr, at the rows where blocks start.
    marks: Marks | None = None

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
        """Where blocks of about equal bytes start. ``pointers`` gives indptr, slice by slice."""
        goals, rows, starts, top, last = self._goals(), [0], [0], 0, 0
        for ends in pointers:
            if ends[0] < last or (not top and ends[0]) or (ends[1:] < ends[:-1]).any():
                raise self.where.error("indptr must start at 0 and never decrease")
            last = int(ends[-1])
            if reached := np.searchsorted(goals, self._bytes(top + len(ends) - 1, last), "right"):
                weights = self._bytes(np.arange(top, top + len(ends)), ends.astype(np.int64))
                found = np.searchsorted(weights, goals[:reached])
                rows += (top + found).tolist()
                starts += ends[found].tolist()
            goals, top = goals[reached:], top + len(ends)
        if last > self.data.shape[0]:
            raise self.where.error(f"indptr ends at {last}, past the {self.data.shape[0]} values")
        return self._distinct(*np.array([[*rows, top - 1], [*starts, last]], np.int64))

    def cuts_among(self, rows: np.ndarray, starts: np.ndarray) -> Marks | None:
        """As ``cuts``, from indptr at some rows only; None if those are too far apart."""
        goals, weights = self._goals(), self._bytes(rows, starts)
        if len(goals) and np.diff(weights).max() > goals[0] / 2:
            return None
        found = [0, *np.searchsorted(weights, goals), len(rows) - 1]
        return self._distinct(rows[found], starts[found])

    def _bytes(self, rows: Any, entries: Any) -> Any:
        """Of so many rows and entries in memory, with 32-bit indices."""
        return entries * (self.data.dtype.itemsize + 4) + rows * 4

    def _goals(self) -> np.ndarray:
        """The bytes that should lie above each cut."""
        total = self._bytes(self.shape[0], self.data.shape[0])
        count = block_count(total)
        return np.arange(1, count) * (total / count)

    def _distinct(self, rows: np.ndarray, starts: np.ndarray) -> Marks:
        """The cuts without repeats. A block that is still too large is one row, and is refused."""
        kept = np.unique(rows, return_index=True)[1] if rows[-1] else [0, 0]
        largest = self._bytes(0, int(np.diff(starts).max()))
        require(largest, allowance(), f"{self.where.name}: its fullest row")
        return rows[kept], starts[kept]

    def block(self, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> sp.csr_array:
        """Some rows as a checked, canonical block, which takes over their arrays."""
        matrix = sp.csr_array((len(indptr) - 1, self.shape[1]))
        matrix.data = data.astype(value_dtype(data.dtype), copy=False)
        matrix.indices = indices.astype(indices.dtype.newbyteorder("="), copy=False)
        matrix.indptr = indptr.astype(indptr.dtype.newbyteorder("="), copy=False)
        matrix.indptr -= indptr[0]
        try:
            return canonical(matrix)
        except FormatError as error:
            raise self.where.error(str(error)) from None

    @fills
    def read(
        self, rows: slice, columns: slice, out: tuple[Any, ...] = (None, None)
    ) -> sp.csr_array:
        indptr = load(self.indptr, slice(rows.start, rows.stop + 1))
        span = slice(int(indptr[0]), int(indptr[-1]))
        if not 0 <= span.start <= span.stop <= self.data.shape[0]:
            raise self.where.error("indptr decreases, or points past the values")
        if self.marks is not None:
            inside = slice(*np.searchsorted(self.marks[0], [rows.start, rows.stop + 1]))
            if (indptr[self.marks[0][inside] - rows.start] != self.marks[1][inside]).any():
                raise self.where.error(
                    "indptr does not agree with the attribute hama_dask; if the store was edited, "
                    "remove that attribute"
                )
        data, indices = load(self.data, span, out=out[0]), load(self.indices, span, out=out[1])
        block = self.block(data, indices, indptr)
        return cut(block, slice(0, block.shape[0]), columns)


def compressed_blocks(
    where: Location, layout: str, shape: Any, arrays: list[Array], marks: Marks | None = None
) -> Blocks:
    """A "csr" or "csc" matrix. Only our own stores have ``marks``, and they are canonical."""
    rows, columns = matrix_shape(where, shape)
    data, indices, indptr = arrays
    stored = (rows, columns) if layout == "csr" else (columns, rows)
    source = Compressed(where, stored, data, indices, indptr)
    dtype, size = source.check(), source.shape[0] + 1
    pointers = (
        load(source.indptr, slice(start, min(start + POINTERS_AT_ONCE, size)))
        for start in range(0, size, POINTERS_AT_ONCE)
    )
    if known := marks and source.cuts_among(*marks):
        source = replace(source, marks=known)
    cuts, starts = known or source.cuts(pointers)
    chunks = tuple(np.diff(cuts).tolist()), (source.shape[1],)
    window, nnz = partial(_window, Compressed.read, source), np.diff(starts)[:, None]
    counts = Counts(nnz, Certainty.BOUND if marks is None else Certainty.EXACT)
    blocks = tiled(
        _label(where), chunks, dtype, True, window, counts=counts, source=Readable(window)
    )
    return blocks if layout == "csr" else transpose(blocks)


def _label(where: Location) -> str:
    return f"read-{format_of(where.suffix) or 'array'}".replace("5", "")  # Dask drops digits.


def _window(read: Any, source: Any, rows: slice, columns: slice) -> Node:
    return Task(None, read, constant(source), rows, columns)
