"""Counting triangles in a graph that one process holds, by Schank and Wagner's forward method."""

import numpy as np
import scipy.sparse as sp

from ..jit import kernel
from ..sparse.csr import index_dtype

Array = np.ndarray
u64 = np.uint64
# Tasks take turns at runs of this many vertices, so that each gets its share of the hubs.
_RUN = 256


def oriented(block: sp.csr_array) -> tuple[Array, Array]:
    """CSR arrays with each edge once, towards its end of higher degree. Rows are not sorted."""
    n, unsigned = block.shape[0], f"u{index_dtype(block.shape[0], block.nnz).itemsize}"
    degree, indptr = np.zeros(n, np.uint16), np.zeros(n + 2, unsigned)
    indices = np.empty(block.nnz, unsigned)
    _orient(block.indptr, block.indices, degree, indptr, indices)
    _drop_repeats(indptr[:-1], indices, np.zeros(n, bool))
    return indptr[:-1], indices[: indptr[n]]


def count(graph: tuple[Array, Array], share: int, shares: int) -> int:
    """The triangles of an ``oriented`` graph that start in one share of the vertices."""
    return _count(*graph, share, shares, np.zeros(len(graph[0]), np.uint8))


@kernel
def _orient(indptr: Array, indices: Array, degree: Array, ends: Array, targets: Array) -> None:
    # Degrees stop at 16 bits, so that they stay in cache. Any order gives the right count.
    for i in range(len(degree)):
        degree[i] = min(degree[i] + indptr[i + 1] - indptr[i], 0xFFFF)
        for k in range(u64(indptr[i]), u64(indptr[i + 1])):
            degree[u64(indices[k])] += degree[u64(indices[k])] < 0xFFFF
    # A counting sort: the first pass counts, and the second moves each row's start to its end.
    for placing in (False, True):
        for i in range(len(degree)):
            for k in range(u64(indptr[i]), u64(indptr[i + 1])):
                j = np.int64(indices[k])
                rising = degree[i] + (i > j) <= degree[u64(j)]
                low = i + (j - i) * (not rising)
                if placing:
                    targets[ends[u64(low + 1)]] = i + j - low
                ends[u64(low + 2 - placing)] += 1
        for i in range(0 if placing else len(ends) - 1):
            ends[i + 1] += ends[i]


@kernel
def _drop_repeats(indptr: Array, indices: Array, seen: Array) -> None:
    """In place; loops go too."""
    start = kept = u64(0)
    for i in range(len(seen)):
        first, end, seen[i] = kept, u64(indptr[i + 1]), True
        for k in range(start, end):
            j = indices[k]
            indices[kept] = j
            kept += u64(not seen[j])
            seen[j] = True
        for k in range(first, kept):
            seen[indices[k]] = False
        indptr[i + 1], start, seen[i] = kept, end, False


@kernel
def _count(indptr: Array, indices: Array, share: int, shares: int, marks: Array) -> int:
    n, total = len(indptr) - 1, 0
    for top in range(share * _RUN, n, shares * _RUN):
        for i in range(top, min(top + _RUN, n)):
            first, last = u64(indptr[i]), u64(indptr[i + 1])
            if last - first < 2:
                continue
            for k in range(first, last):
                marks[indices[k]] = 1
            for k in range(first, last):
                j = u64(indices[k])
                for m in range(u64(indptr[j]), u64(indptr[j + u64(1)])):
                    total += int(marks[indices[m]] != 0)
            for k in range(first, last):
                marks[indices[k]] = 0
    return total
