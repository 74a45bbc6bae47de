"""Orders of rows and columns that keep a product in cache."""

import numpy as np
import scipy.sparse as sp

from ..jit import inlined_kernel, kernel
from ..prefetch import prefetch
from ..rowwise import rowwise
from ..team import launch, strip_count, strip_range, team_size
from ..vector.elementwise import counting, running_sums
from ..views import frozen, raw
from .csr import index_dtype, wrap
from .strips import balanced_cuts, sort_rows, uneven_strips

Array = np.ndarray
# The sample from which ``scatter`` is judged: windows, and the most rows and entries of each.
_WINDOWS, _WINDOW_ROWS, _WINDOW_ENTRIES = 16, 256, 1 << 14
# How many rows ahead a row is fetched: in a search, and in a permutation, which does less a row.
_AHEAD, _FAR_AHEAD = 6, 16
# Lines with more entries are few enough to stay in cache in any order.
_HEAVY = 1023
# Rows of a search that a thread reads at a time. The fewest take a few microseconds; and what the
# most find on a mesh fits in a list of ``_FOUND``, which stays in cache.
_LEAST_ROWS, _MOST_ROWS, _FOUND = 64, 512, 1 << 14
# Rows up to this long are sorted by counting the smaller columns, which takes no branches.
_SHORT_ROW = 96
# They are compared this many at a time, so that the loop has a fixed length and vectorises.
_GROUP = 16

#: The :func:`scatter` above which reading x, not the matrix, bounds a product.
SCATTERED = 0.3


def scatter(indptr: Array, columns: Array, order: Array | None = None) -> float:
    """Cache lines of x read for each entry, in sample windows of rows: 0.1 on a mesh, 1 at random.

    With ``order``, that of the square matrix with rows and columns in that order.
    """
    height = len(indptr) - 1
    rank = None if order is None else inverse(order)
    shares = []
    for first in sorted({k * height // _WINDOWS for k in range(_WINDOWS)}):
        last = min(first + _WINDOW_ROWS, height)
        if order is None or rank is None:
            window = columns[indptr[first] : indptr[last]][:_WINDOW_ENTRIES]
        else:
            window = rank[columns[entries_of(indptr, order[first:last], _WINDOW_ROWS)[1]]]
        if len(window):
            lines = np.sort(window >> 3)  # A cache line holds eight doubles.
            shares.append((1 + np.count_nonzero(lines[1:] != lines[:-1])) / len(window))
    return sum(shares) / max(len(shares), 1)


def entries_of(indptr: Array, rows: Array, most: int | None = None) -> tuple[Array, Array]:
    """For up to ``most`` entries of each of a few rows: which row it is in, and its place."""
    lengths = (indptr[rows + 1] - indptr[rows]).clip(0, most)
    which = np.repeat(np.arange(len(rows)), lengths)
    return which, np.arange(len(which)) + (indptr[rows] + lengths - lengths.cumsum())[which]


def inverse(order: Array) -> Array:
    rank = np.empty_like(order)
    number(order, 0, rank)
    return rank


def number(order: Array, first: int, rank: Array) -> None:
    """rank[order] ← first, first + 1, …"""
    count = strip_count(len(order))
    launch(_number, count, count, frozen(order), first, rank)


@kernel
def _number(strip: int, count: int, order: Array, first: int, rank: Array) -> None:
    for k in range(*strip_range(strip, count, len(order))):
        rank[np.uint64(order[k])] = first + k


def by_degree(degrees: Array) -> Array:
    """The heaviest first, so that the entries most used share cache lines."""
    count, order = strip_count(len(degrees)), np.empty(len(degrees), index_dtype(len(degrees)))
    sizes = np.zeros((count, _HEAVY + 1), np.int64)
    launch(_deal_by_degree, count, degrees, sizes, order[:0])
    places = sizes.T.cumsum().reshape(-1, count).T - sizes
    launch(_deal_by_degree, count, degrees, np.ascontiguousarray(places), order)
    return order


@kernel
def _deal_by_degree(strip: int, degrees: Array, cursors: Array, order: Array) -> None:
    """A counting sort's pass. With no ``order`` it only counts."""
    own = cursors[strip]
    for i in range(*strip_range(strip, len(cursors), len(degrees))):
        key = np.uint64(_HEAVY - min(int(degrees[i]), _HEAVY))
        if len(order):
            order[np.uint64(own[key])] = i
        own[key] += 1


def breadth_first(indptr: Array, columns: Array, from_far_end: bool = True) -> Array:
    """Cuthill-McKee order, without its sort by degree, of a square pattern.

    With ``from_far_end``, a first search finds a far end of each component to start from.
    """
    size = len(indptr) - 1
    starts = counting(0, size, columns.dtype)
    found = np.empty((team_size(), _FOUND), columns.dtype)
    for _ in range(1 + from_far_end):
        order = np.empty(size + 1, columns.dtype)
        _search(frozen(indptr), frozen(columns), starts, np.zeros(size, bool), order, found)
        starts = order[size - 1 :: -1].copy() if size else order[:0]
    return order[:size]


@kernel
def _search(
    indptr: Array, columns: Array, starts: Array, seen: Array, queue: Array, found: Array
) -> None:
    """The team reads the rows that wait in the queue, which takes most of the time, and one
    thread then queues what they found. So the order is the same for any number of threads."""
    head = tail = 0
    ends = np.empty((len(found), 2), np.int64)
    for start in starts:
        if seen[start]:
            continue
        seen[start], queue[tail] = True, start
        tail += 1
        while head < tail:
            waiting = queue[head : min(tail, head + _MOST_ROWS * len(found))]
            count = max(1, min(len(found), len(waiting) // _LEAST_ROWS))
            if count > 1:
                launch(_look_around, count, count, indptr, columns, seen, waiting, found, ends)
            else:
                ends[0, 0] = ends[0, 1] = 0
            for strip in range(count):
                tail = _enqueue(found[strip], 0, ends[strip, 1], seen, queue, tail)
                for k in range(ends[strip, 0], strip_range(strip, count, len(waiting))[1]):
                    _ask_ahead(indptr, columns, queue, head + k, tail)
                    i = waiting[k]
                    tail = _enqueue(columns, indptr[i], indptr[i + 1], seen, queue, tail)
            head += len(waiting)


@kernel
def _look_around(
    strip: int, count: int, indptr: Array, columns: Array, seen: Array, waiting: Array,
    found: Array, ends: Array,
) -> None:  # fmt: skip
    """List the unseen neighbours of some waiting rows, for as many as there is room.

    ``ends`` gets the first row that is left, and the length of the list.
    """
    (at, last), length, own = strip_range(strip, count, len(waiting)), np.uint64(0), found[strip]
    while at < last:
        _ask_ahead(indptr, columns, waiting, at, last)
        start, end = indptr[waiting[at]], indptr[waiting[at] + 1]
        if np.int64(length) + end - start > len(own):
            break
        for k in range(np.uint64(start), np.uint64(end)):
            own[length] = columns[k]
            length += np.uint64(not seen[np.uint64(columns[k])])
        at += 1
    ends[strip, 0], ends[strip, 1] = at, length


@inlined_kernel
def _ask_ahead(indptr: Array, columns: Array, queue: Array, at: int, end: int) -> None:
    if at + 2 * _AHEAD < end:
        prefetch(indptr, queue[at + 2 * _AHEAD])
        prefetch(columns, indptr[queue[at + _AHEAD]])
        prefetch(columns, indptr[queue[at + _AHEAD]] + 16)


@inlined_kernel
def _enqueue(listed: Array, start: int, end: int, seen: Array, queue: Array, tail: int) -> int:
    for k in range(np.uint64(start), np.uint64(end)):
        j = np.uint64(listed[k])
        queue[np.uint64(tail)] = j
        tail += not seen[j]
        seen[j] = True
    return tail


def permuted_rows(block: sp.csr_array, rows: Array, rank: Array, sort: bool = True) -> sp.csr_array:
    """Some rows of a block, in which column j has moved to ``rank[j]``.

    Without ``sort``, the columns of a row may be in any order.
    """
    index = block.indices.dtype
    rows, rank = (frozen(array.astype(index, copy=False)) for array in (rows, rank))
    starts, indptr = np.empty(len(rows), index), np.zeros(len(rows) + 1, index)
    longest = _locate(frozen(block.indptr), rows, starts, indptr[1:])
    running_sums(indptr, indptr)
    columns, values = np.empty(indptr[-1], index), np.empty(indptr[-1], block.dtype)
    source = frozen(block.indices), frozen(raw(block.data))
    cuts = balanced_cuts(indptr, count := uneven_strips(len(columns)))
    launch(_permute, count, cuts, starts, *source, rank, indptr, columns, raw(values), sort)
    taken = wrap(values, columns, indptr, (len(rows), block.shape[1]))
    if sort and longest > _SHORT_ROW:
        sort_rows(taken, cuts)
    return taken


@rowwise("rows", "starts", "lengths", largest=True)
@kernel
def _locate(indptr: Array, rows: Array, starts: Array, lengths: Array) -> int:
    longest = 0
    for r in range(len(rows)):
        i = np.uint64(rows[r])
        starts[r], lengths[r] = indptr[i], indptr[i + np.uint64(1)] - indptr[i]
        longest = max(longest, lengths[r])
    return longest


@kernel
def _permute(
    strip: int, cuts: Array, starts: Array, columns: Array, values: Array, rank: Array,
    indptr: Array, new_columns: Array, new_values: Array, sort: bool,
) -> None:  # fmt: skip
    keys = np.empty(_SHORT_ROW + _GROUP, columns.dtype)
    for r in range(cuts[strip], cuts[strip + 1]):
        if r + _FAR_AHEAD < len(starts):
            first = starts[r + _FAR_AHEAD]
            last = first + indptr[r + _FAR_AHEAD + 1] - indptr[r + _FAR_AHEAD] - 1
            prefetch(columns, first)
            prefetch(columns, last)
            prefetch(values, first)
            prefetch(values, (first + last) >> 1)
            prefetch(values, last)
        start, at = np.uint64(starts[r]), np.uint64(indptr[r])
        length = np.uint64(indptr[r + 1] - indptr[r])
        if length > _SHORT_ROW or not sort:
            for k in range(length):
                new_columns[at + k] = rank[np.uint64(columns[start + k])]
                new_values[at + k] = values[start + k]
            continue
        for k in range(length):
            keys[k] = rank[np.uint64(columns[start + k])]
        for k in range(np.uint64(_GROUP)):
            keys[length + k] = len(rank)
        for k in range(length):
            key, smaller, group = keys[k], np.int32(0), np.uint64(0)
            while group < length:
                for m in range(np.uint64(_GROUP)):
                    smaller = np.int32(smaller + np.int32(keys[group + m] < key))
                group += np.uint64(_GROUP)
            place = at + np.uint64(smaller)
            new_columns[place], new_values[place] = key, values[start + k]
