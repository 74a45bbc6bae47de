"""Exact nearest neighbours of some queries, among points that come a panel at a time.

Inner products only pick the candidates, with a margin for their rounding errors. A candidate's
distance is then found from the differences, in double precision.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..blas import single_threaded_blas
from ..jit import inlined_kernel, kernel, summing_kernel
from ..sparse.blocks import empty_block
from ..sparse.spgemm import narrowed
from ..sparse.transpose import transposed
from ..summaries.statistics import line_squares
from ..views import ONE, Csr, csr_arrays

Array = np.ndarray
# A tile of inner products of this shape stays in cache.
_QUERIES, _POINTS = 1024, 256
# Scores that are tested at once, with vector instructions; and again, where one is high enough.
_RUN, _SHORT_RUN = 128, 16
# The centre is the median of about this many queries. It need only lie among them.
_CENTRE_SAMPLE = 99
# Single precision is given up once a query wastes this many candidates, and this share of points.
_WASTED, _WASTED_SHARE = 10, 1 / 50
# Of a sparse pair's two squared lengths: the share that rounding may add to their squared distance,
# and the share below which that distance has lost too many digits to be kept.
_MARGIN, _CANCELLED = 1e-12, 1e-3
_INT = np.dtype(np.int64)


class Nearest(NamedTuple):
    """For each query, a heap of its nearest points so far, with the farthest at the root."""

    squares: Array
    points: Array
    #: The points that each query must not have, as CSR.
    indptr: Array
    excluded: Array


#: The heaps of some rows, the rows, and the first one's number: -1 if they are not to be offered.
Searchers = tuple[Nearest, Array, int]


def start(k: int, excluded: sp.csr_array) -> Nearest:
    shape = excluded.shape[0], k
    pattern = excluded.indptr.astype(_INT), excluded.indices.astype(_INT)
    return Nearest(np.full(shape, np.inf), np.full(shape, -1, _INT), *pattern)


def in_order(found: Nearest) -> tuple[Array, Array]:
    """The squared distances and the points, nearest first. Ties go to the lower point."""
    order = np.lexsort((found.points, found.squares), axis=1)
    return np.take_along_axis(found.squares, order, 1), np.take_along_axis(found.points, order, 1)


def copied(found: Nearest) -> Nearest:
    return found._replace(squares=found.squares.copy(), points=found.points.copy())


def search_dense(
    found: Nearest, queries: Array, points: Array, first: int,
    mutual: tuple[Nearest, int] | None = None,
) -> None:  # fmt: skip
    """Offer the points, whose numbers start at ``first``. All values are doubles of at most 1.

    With ``mutual``, the points' own heaps and the first query's number, the queries are offered
    to the points as well.
    """
    if not len(queries):
        return
    # In sorted data each point would be nearer than the last, and so a candidate.
    order = np.random.default_rng(0).permutation(len(points))
    centre, top = np.median(queries[:: 1 + len(queries) // _CENTRE_SAMPLE], axis=0), 0
    theirs, first_query = mutual or (found, -1)
    sides = (found, queries, first_query), (theirs, points, first)
    tolerated = _WASTED + _WASTED_SHARE * len(points)
    with single_threaded_blas():
        for dtype in np.float32, np.float64:
            if top >= len(queries):
                return
            left, floors = _extended(queries, centre, dtype, np.arange(len(queries)))
            right, squares = _extended(points, centre, dtype, order)
            left[:, -1], right[:, -1] = 1, -squares / 2
            room, radii = np.empty(_QUERIES * _POINTS, dtype), np.zeros(_POINTS, dtype)
            while top < len(queries):
                some, wasted = left[top : top + _QUERIES], 0
                for at in range(0, len(points), _POINTS):
                    numbers = order[at : at + _POINTS]
                    scores = room[: len(some) * len(numbers)].reshape(len(some), -1)
                    np.matmul(some, right[at : at + _POINTS].T, out=scores)
                    wasted += _sift(*sides, scores, floors, top, numbers, radii)
                top += _QUERIES
                # Single precision cannot tell apart the points of a tight cluster that is far out.
                if dtype is np.float32 and wasted > tolerated * len(some):
                    break


def _extended(rows: Array, centre: Array, dtype: type, order: Array) -> tuple[Array, Array]:
    """Centred rows with a spare column, and their squared lengths less the margin for rounding."""
    out, squares = np.empty((len(rows), rows.shape[1] + 1), dtype), np.empty(len(rows))
    _centre(rows, centre, order, out, squares)
    limits: np.finfo = np.finfo(dtype)
    slack = rows.shape[1] + 16  # A rounding for each product, and some for centring and narrowing.
    return out, squares * (1 - slack * float(limits.eps)) - slack * float(limits.tiny)


@summing_kernel
def _centre(rows: Array, centre: Array, order: Array, out: Array, squares: Array) -> None:
    """The squares are those of the values as ``out`` rounds them."""
    for k in range(len(order)):
        row, own, square = rows[order[k]], out[k], 0.0
        for axis in range(len(centre)):
            own[axis] = row[axis] - centre[axis]
            square += np.float64(own[axis]) ** 2
        squares[k] = square


@inlined_kernel
def _sift(
    query_side: Searchers, point_side: Searchers, scores: Array, floors: Array, top: int,
    numbers: Array, radii: Array,
) -> int:  # fmt: skip
    """Offer the pairs whose scores are high enough. Gives how many of those were too far.

    A *radius* is half the squared distance of the farthest in a heap. A pair may be near enough if
    its score and the larger of its two radii add up to half of the query's squared length.
    """
    (found, queries, first_query), (theirs, points, first) = query_side, point_side
    wasted, width, mutual = 0, scores.shape[1], first_query >= 0
    for j in range(width if mutual else 0):
        radii[j] = theirs.squares[numbers[j], 0] / 2
    for row in range(len(scores)):
        i, own = top + row, scores[row]
        bar, radius = own.dtype.type(floors[i] / 2), own.dtype.type(found.squares[i, 0] / 2)
        for left in range(0, width, _RUN):
            if left + _RUN <= width and not _reaches(own, radii, radius, bar, left, _RUN):
                continue
            for start in range(left, min(left + _RUN, width), _SHORT_RUN):
                stop = start + _SHORT_RUN
                if stop <= width and not _reaches(own, radii, radius, bar, start, _SHORT_RUN):
                    continue
                for j in range(start, min(stop, width)):
                    if not _reaches(own, radii, radius, bar, j, 1):
                        continue
                    square = _squared_distance(queries, i, points, numbers[j])
                    wasted += square / 2 > max(radius, radii[j])
                    _offer(found, i, square, first + numbers[j])
                    radius = own.dtype.type(found.squares[i, 0] / 2)
                    if mutual:
                        _offer(theirs, numbers[j], square, first_query + i)
                        radii[j] = theirs.squares[numbers[j], 0] / 2
    return wasted


@inlined_kernel
def _reaches(
    scores: Array, radii: Array, radius: float, bar: float, start: int, length: int
) -> np.bool_:
    count = np.int32(0)  # A count as narrow as the scores vectorises; a flag does not.
    for step in range(np.uint64(length)):
        j = np.uint64(start) + step
        larger = radii[j] if radii[j] > radius else radius
        count = np.int32(count + np.int32(scores[j] + larger >= bar))
    return count > 0


@summing_kernel
def _squared_distance(queries: Array, i: int, points: Array, j: int) -> float:
    square = 0.0
    for axis in range(queries.shape[1]):
        square += (queries[i, axis] - points[j, axis]) ** 2
    return square


@inlined_kernel
def _farther(square: float, point: int, other_square: float, other: int) -> bool:
    return square > other_square or (square == other_square and point > other)


@inlined_kernel
def _offer(found: Nearest, i: int, square: float, point: int) -> None:
    squares, points, indptr, excluded = found
    if not _farther(squares[i, 0], points[i, 0], square, point):
        return
    low, high = indptr[i], indptr[i + 1]
    while low < high:
        middle = (low + high) >> 1
        if excluded[middle] == point:
            return
        low, high = (middle + 1, high) if excluded[middle] < point else (low, middle)
    at, child, size = 0, 1, squares.shape[1]
    while child < size:
        if child + 1 < size and _farther(
            squares[i, child + 1], points[i, child + 1], squares[i, child], points[i, child]
        ):
            child += 1
        if not _farther(squares[i, child], points[i, child], square, point):
            break
        squares[i, at], points[i, at] = squares[i, child], points[i, child]
        at, child = child, 2 * child + 1
    squares[i, at], points[i, at] = square, point


def search_sparse(
    found: Nearest, queries: sp.csr_array, points: sp.csr_array, first: int, unit: bool
) -> None:
    """As ``search_dense``. With ``unit``, every row counts as of length 1, even an empty one."""
    pair = [queries, points]
    if not len(queries.data) + len(points.data):
        pair = [empty_block((x.shape[0], 1), x.dtype) for x in pair]
    elif points.shape[1] > len(queries.data) + len(points.data):  # Hashed features, for example.
        pair = narrowed(pair)[1]
    squares = [np.ones(x.shape[0]) if unit else line_squares(x, 1) for x in pair]
    index = np.result_type(*(x.indices for x in pair))
    blocks = [csr_arrays(x, np.dtype(float), index) for x in (*pair, transposed(pair[1]))]
    _search_sparse(found, *blocks, *squares, np.argsort(squares[1], kind="stable"), first)


@kernel
def _search_sparse(
    found: Nearest, queries: Csr, points: Csr, by_column: Csr, query_squares: Array,
    point_squares: Array, shortest_first: Array, first: int,
) -> None:  # fmt: skip
    count = len(point_squares)
    dots, seen_by, met = (
        np.zeros(count),
        np.full(count, -1, np.int64),
        np.empty(count + 1, np.uint64),
    )
    for i in range(len(query_squares)):
        size = 0
        for p in range(queries[0][i], queries[0][i + 1]):
            column, value = queries[1][p], queries[2][p]
            for q in range(by_column[0][column], by_column[0][column + ONE]):
                j = by_column[1][q]
                dots[j] += value * by_column[2][q]
                met[size] = j
                size += seen_by[j] != i
                seen_by[j] = i
        for j in met[:size]:
            both = query_squares[i] + point_squares[j]
            square, dots[j] = both - 2 * dots[j], 0
            if square - _MARGIN * both <= found.squares[i, 0]:
                if square < _CANCELLED * both:
                    square = _sparse_distance(queries, i, points, np.int64(j))
                _offer(found, i, square, first + np.int64(j))
        # Of the points that share no column with the query, only the shortest can be near.
        for other in shortest_first:
            if seen_by[other] != i:
                square = query_squares[i] + point_squares[other]
                if _farther(square, first + other, found.squares[i, 0], found.points[i, 0]):
                    break
                _offer(found, i, square, first + other)


@kernel
def _sparse_distance(a: Csr, i: int, b: Csr, j: int) -> float:
    p, q, square = np.int64(a[0][i]), np.int64(b[0][j]), 0.0
    p_end, q_end = np.int64(a[0][i + 1]), np.int64(b[0][j + 1])
    while p < p_end or q < q_end:
        in_a = q == q_end or (p < p_end and a[1][p] <= b[1][q])
        in_b = p == p_end or (q < q_end and b[1][q] <= a[1][p])
        square += ((a[2][p] if in_a else 0.0) - (b[2][q] if in_b else 0.0)) ** 2
        p, q = p + in_a, q + in_b
    return square
