"""Loose entries (row, column, value): dealt to row blocks, and built into blocks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ..jit import kernel
from ..prefetch import prefetch
from ..vector.elementwise import running_sums
from ..views import frozen
from .csr import index_dtype, wrap

#: Rows counted from the top of one block, columns, and values.
Entries = tuple[np.ndarray, ...]

# A table with this many bits of a row's number stays in the nearest cache.
_GUIDE_BITS = 12
# How many entries ahead their places in the block are fetched.
_AHEAD = 16


@dataclass(frozen=True, eq=False)
class Dealt(Mapping[int, Entries]):
    """Entries in the order of their blocks: a mapping from each block that has some to those."""

    arrays: Entries
    #: Where each block's entries start, and at which row it starts.
    starts: np.ndarray
    cuts: np.ndarray

    def __getitem__(self, block: int) -> Entries:
        span = slice(self.starts[block], self.starts[block + 1])
        return tuple(array[span] for array in self.arrays)

    def __iter__(self) -> Iterator[int]:
        return iter(np.flatnonzero(np.diff(self.starts)).tolist())

    def __len__(self) -> int:
        return int(np.count_nonzero(np.diff(self.starts)))

    def coarser(self, step: int) -> "Dealt":
        """The same entries, for blocks that are ``step`` of these each."""
        kept = np.append(np.arange(0, len(self.cuts) - 1, step), len(self.cuts) - 1)
        tops = self.cuts[:-1] - np.repeat(self.cuts[kept[:-1]], np.diff(kept))
        index = index_dtype(int(np.diff(self.cuts[kept]).max()))
        rows = np.repeat(tops.astype(index), np.diff(self.starts))
        rows += self.arrays[0]
        return Dealt((rows, *self.arrays[1:]), self.starts[kept], self.cuts[kept])


def by_block(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, edges: ArrayLike, width: int
) -> Dealt:
    """Copies of the entries for each row block, in the order given. Indices must be in range."""
    cuts = np.asarray(edges, np.int64)
    index = index_dtype(int(np.diff(cuts).max()), width)
    # Contiguous, read-only and of few types, so that the kernels compile for few.
    rows = frozen(rows.astype(index_dtype(int(cuts[-1])), copy=False))
    columns, values = frozen(columns.astype(index, copy=False)), frozen(values)
    # A row's leading bits say where to start looking for its block.
    shift = max(0, int(cuts[-1]).bit_length() - _GUIDE_BITS)
    guide = np.searchsorted(cuts, np.arange((cuts[-1] >> shift) + 1) << shift, "right") - 1
    homes, starts = np.empty(len(rows), np.uint32), np.zeros(len(cuts), np.int64)
    _find_homes(rows, cuts, guide, shift, homes, starts[1:])
    np.cumsum(starts, out=starts)
    dealt = tuple(np.empty(len(rows), dtype) for dtype in (index, index, values.dtype))
    _deal(rows, columns, values, cuts, homes, starts.astype(np.uint64), *dealt)
    return Dealt(dealt, starts, cuts)


def grouped(parcels: Sequence[Entries], shape: tuple[int, int], dtype: np.dtype) -> Entries:
    """The data, indices and indptr of the entries, each row in the order given."""
    count = sum(len(parcel[0]) for parcel in parcels)
    index = index_dtype(*shape, count)
    # Filling moves each row's start to its end, which leaves indptr one place to the left.
    indptr = np.zeros(shape[0] + 2, index)
    for parcel in parcels:
        _count_rows(parcel[0], indptr[2:])
    running_sums(indptr, indptr)
    data, indices = np.empty(count, dtype), np.empty(count, index)
    for parcel in parcels:
        _fill_rows(*parcel, indptr[1:], indices, data)
    return data, indices, indptr[:-1]


def summed(parcels: Sequence[Entries], shape: tuple[int, int], dtype: np.dtype) -> sp.csr_array:
    """A block of the entries, with duplicates added up."""
    data, indices, indptr = grouped(parcels, shape, dtype)
    block = wrap(data, indices, indptr, shape)
    if not _ascending(indptr, indices):
        block.has_canonical_format = block.has_sorted_indices = False
        block.sum_duplicates()
    return block


def firsts(parcels: Sequence[Entries], shape: tuple[int, int], dtype: np.dtype) -> sp.csr_array:
    """A block of the entries, with the first of any duplicates."""
    return _chosen(
        parcels, shape, dtype, lambda data, order, runs: data[np.minimum.reduceat(order, runs)]
    )


def least(parcels: Sequence[Entries], shape: tuple[int, int], dtype: np.dtype) -> sp.csr_array:
    """A block of the entries, with the least of any duplicates."""
    return _chosen(
        parcels, shape, dtype, lambda data, order, runs: np.minimum.reduceat(data[order], runs)
    )


def _chosen(
    parcels: Sequence[Entries], shape: tuple[int, int], dtype: np.dtype, choose: Callable[..., Any]
) -> sp.csr_array:
    data, indices, indptr = grouped(parcels, shape, dtype)
    if _ascending(indptr, indices):
        return wrap(data, indices, indptr, shape)
    places = wrap(np.arange(len(data), dtype=indptr.dtype), indices, indptr, shape)
    places.has_sorted_indices = False
    places.sort_indices()
    new = np.ones(len(data) + 1, bool)
    new[1:-1] = indices[1:] != indices[:-1]
    new[indptr] = True
    runs = np.flatnonzero(new[:-1])
    return wrap(
        choose(data, places.data, runs), indices[runs], np.searchsorted(runs, indptr), shape
    )


@kernel
def _find_homes(
    rows: np.ndarray,
    cuts: np.ndarray,
    guide: np.ndarray,
    shift: int,
    homes: np.ndarray,
    counts: np.ndarray,
) -> None:
    for k in range(len(rows)):
        row = np.int64(rows[k])
        home = np.uint32(guide[np.uint64(row >> shift)])
        while row >= cuts[np.uint32(home + 1)]:
            home = np.uint32(home + 1)
        homes[k] = home
        counts[home] += 1


@kernel
def _deal(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    cuts: np.ndarray,
    homes: np.ndarray,
    places: np.ndarray,
    out_rows: np.ndarray,
    out_columns: np.ndarray,
    out_values: np.ndarray,
) -> None:
    for k in range(len(rows)):
        home = homes[k]
        place = places[home]
        places[home] = place + np.uint64(1)
        out_rows[place] = np.int64(rows[k]) - cuts[home]
        out_columns[place] = columns[k]
        out_values[place] = values[k]


@kernel
def _count_rows(rows: np.ndarray, counts: np.ndarray) -> None:
    for k in range(len(rows)):
        counts[np.uint64(rows[k])] += 1


@kernel
def _fill_rows(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    places: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> None:
    last = len(rows) - 1
    for k in range(len(rows)):
        soon = places[np.uint64(rows[min(k + _AHEAD, last)])]
        prefetch(indices, soon)
        prefetch(data, soon)
        row = np.uint64(rows[k])
        place = places[row]
        places[row] = place + 1
        indices[np.uint64(place)] = columns[k]
        data[np.uint64(place)] = values[k]


@kernel
def _ascending(indptr: np.ndarray, indices: np.ndarray) -> bool:
    # Counting every descent vectorises; those between rows are then taken away.
    descents = 0
    for k in range(len(indices) - 1):
        descents += indices[np.uint64(k + 1)] <= indices[np.uint64(k)]
    if descents == 0:
        return True
    for row in range(1, len(indptr) - 1):
        start = indptr[np.uint64(row)]
        at = np.uint64(min(max(start, 1), len(indices) - 1))
        first = (start > 0) & (start < indptr[np.uint64(row + 1)])
        descents -= first & (indices[at] <= indices[at - np.uint64(1)])
    return descents == 0
