"""Orders of rows and columns that keep a product in cache."""

import numpy as np

from .jit import kernel
from .prefetch import prefetch

Array = np.ndarray
_WINDOWS, _WINDOW_ROWS, _WINDOW_ENTRIES = 16, 256, 1 << 14
_AHEAD = 6
#: The :func:`scatter` above which reading x, not the matrix, bounds a product.
SCATTERED = 0.3


def scatter(indptr: Array, columns: Array, order: Array | None = None) -> float:
    """Cache lines of x read for each entry, in sample windows of rows: 0.1 on a mesh, 1 at random.

    With ``order``, that of the square matrix with rows and columns in that order.
    """
    height = len(indptr) - 1
    rank = None if order is None else inverse(order)
    shares = []
    for first in np.unique(np.linspace(0, height, _WINDOWS, endpoint=False, dtype=np.int64)):
        last = min(first + _WINDOW_ROWS, height)
        if order is None or rank is None:
            window = columns[indptr[first] : indptr[last]][:_WINDOW_ENTRIES]
        else:
            rows = [columns[indptr[i] : indptr[i + 1]][:256] for i in order[first:last]]
            window = rank[np.concatenate(rows)]
        if len(window):
            shares.append(len(np.unique(window >> 3)) / len(window))
    return sum(shares) / max(len(shares), 1)


def inverse(order: Array) -> Array:
    rank = np.empty_like(order)
    number(order, 0, rank)
    return rank


@kernel
def number(order: Array, first: int, rank: Array) -> None:
    """rank[order] ← first, first + 1, …"""
    for k in range(len(order)):
        rank[np.uint64(order[k])] = first + k


def by_degree(degrees: Array) -> Array:
    """The heaviest first, so that the entries most used share cache lines."""
    return np.argsort(~np.minimum(degrees, 65535).astype(np.uint16), kind="stable")


def breadth_first(indptr: Array, columns: Array) -> Array:
    """Cuthill-McKee order, without its sort by degree, of a square pattern.

    A first search finds a far end of each component, and the second starts there.
    """
    size = len(indptr) - 1
    starts = np.arange(size, dtype=columns.dtype)
    for _ in range(2):
        order = np.empty(size + 1, columns.dtype)
        _search(indptr, columns, starts, np.zeros(size, bool), order)
        starts = order[size - 1 :: -1].copy() if size else order[:0]
    return order[:size]


@kernel
def _search(indptr: Array, columns: Array, starts: Array, seen: Array, queue: Array) -> None:
    head = tail = 0
    for start in starts:
        if seen[start]:
            continue
        seen[start], queue[tail] = True, start
        tail += 1
        while head < tail:
            i = queue[head]
            head += 1
            if head + 2 * _AHEAD < tail:
                prefetch(indptr, queue[head + 2 * _AHEAD])
                prefetch(columns, indptr[queue[head + _AHEAD]])
                prefetch(columns, indptr[queue[head + _AHEAD]] + 16)
            for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                j = np.uint64(columns[k])
                queue[np.uint64(tail)] = j
                tail += not seen[j]
                seen[j] = True
