"""Entries as (rows, columns, values): split by row block, and merged into one."""

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp

from .csr import index_dtype, wrap
from .jit import kernel
from .pieces import empty_block
from .prefetch import prefetch
from .views import ONE, frozen, unsigned

Triples = tuple[np.ndarray, ...]
_AHEAD = 24


def split_triples(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, cuts: np.ndarray, width: int
) -> dict[int, Triples]:
    """Checked entries by the row block they fall in, in their order, with rows local to it."""
    index = index_dtype(int(cuts[-1]), width)
    rows, columns = (frozen(part.astype(index, copy=False)) for part in (rows, columns))
    targets, starts = np.empty(len(rows), np.uint32), np.zeros(len(cuts), np.int64)
    _locate(rows, cuts, targets, starts[1:])
    np.cumsum(starts, out=starts)
    sorted_ = np.empty_like(rows), np.empty_like(columns), np.empty(len(values), values.dtype)
    _deal((rows, columns, frozen(values)), targets, cuts, starts.copy(), sorted_)
    return {
        int(t): tuple(part[starts[t] : starts[t + 1]] for part in sorted_)
        for t in np.flatnonzero(np.diff(starts))
    }


def merge_triples(
    shape: tuple[int, int], dtype: np.dtype, parcels: Iterable[Triples]
) -> sp.csr_array:
    """The block of these entries. Duplicates add up, and zeros are kept."""
    parcels = list(parcels)
    count = sum(len(parcel[0]) for parcel in parcels)
    if not count:
        return empty_block(shape, dtype)
    index = index_dtype(*shape, count)
    indptr, indices, data = (
        np.zeros(shape[0] + 2, index),
        np.empty(count, index),
        np.empty(count, dtype),
    )
    for rows, _, _ in parcels:
        count_into(frozen(unsigned(rows)), unsigned(indptr[2:]))
    np.cumsum(indptr, out=indptr)
    for rows, columns, values in parcels:
        triples = frozen(unsigned(rows)), frozen(columns), frozen(values)
        _place(triples, unsigned(indptr[1:]), indices, data)
    block = wrap(data, indices, indptr[:-1], shape)
    del block._has_canonical_format, block._has_sorted_indices
    block.sum_duplicates()
    return block


@kernel
def count_into(indices: np.ndarray, counts: np.ndarray) -> None:
    for j in indices:
        counts[j] += ONE


@kernel
def _locate(rows: np.ndarray, cuts: np.ndarray, targets: np.ndarray, counts: np.ndarray) -> None:
    for p in range(len(rows)):
        target, left = np.uint64(0), np.uint64(len(cuts) - 1)
        while left > ONE:  # A binary search with no branch to mispredict.
            half = left >> ONE
            target += half * np.uint64(cuts[target + half] <= rows[p])
            left -= half
        targets[p] = target
        counts[target] += 1


@kernel
def _deal(
    source: Triples, targets: np.ndarray, cuts: np.ndarray, cursor: np.ndarray, out: Triples
) -> None:
    for p in range(len(targets)):
        target = targets[p]
        at = np.uint64(cursor[target])
        cursor[target] += 1
        out[0][at], out[1][at], out[2][at] = source[0][p] - cuts[target], source[1][p], source[2][p]


@kernel
def _place(source: Triples, cursor: np.ndarray, indices: np.ndarray, data: np.ndarray) -> None:
    rows, columns, values = source
    for p in range(len(rows)):
        soon = cursor[rows[min(p + _AHEAD, len(rows) - 1)]]
        prefetch(indices, soon)
        prefetch(data, soon)
        at = cursor[rows[p]]
        cursor[rows[p]] = at + ONE
        indices[at], data[at] = columns[p], values[p]
