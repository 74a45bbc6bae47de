"""A matching of nearly least cost, by shortest augmenting paths (Duff and Koster, 2001).

An entry's reduced cost is its cost less its row's and its column's dual. None is negative, and a
matched entry's is at most ``_SLACK``. With no slack the matching would be the cheapest, but on
some meshes each search would read thousands of nearly equal entries, to gain next to nothing.
"""

import numpy as np

from ..jit import inlined_kernel
from ..steps import inlined_step

Array = np.ndarray

COLUMN = np.dtype(
    [
        ("dual", "f8"),
        ("distance", "f8"),  # from the row that a search starts at; inf if it has not been reached
        ("row", "i4"),  # that it is matched with, or -1
        ("reached_from", "i4"),
    ]
)
HEAP = np.dtype([("distance", "f8"), ("column", "i8")])
_SLACK = 1.0


@inlined_kernel
def start(
    indptr: Array, indices: Array, costs: Array, row_duals: Array, matches: Array, columns: Array
) -> None:
    """Raise the rows' duals and then the columns' as far as they go, and match greedily.

    ``matches`` gives each row its column. It and the columns' rows start as -1, and their duals as
    0. Each column first takes half its least cost, which evens out the units of the unknowns.
    """
    for at in range(len(costs)):
        column = columns[indices[at]]
        column.distance = min(column.distance, costs[at])
    for j in range(len(columns)):
        if columns[j].distance < np.inf:
            columns[j].dual, columns[j].distance = columns[j].distance / 2, np.inf
    for i in range(len(matches)):
        least = np.inf
        for at in range(indptr[i], indptr[i + 1]):
            least = min(least, costs[at] - columns[indices[at]].dual)
        row_duals[i] = least
        for at in range(indptr[i], indptr[i + 1]):
            column = columns[indices[at]]
            column.distance = min(column.distance, costs[at] - least)
    for j in range(len(columns)):
        columns[j].dual, columns[j].distance = columns[j].distance, np.inf
    for anywhere in range(2):  # The diagonal comes first, so that ties move no row needlessly.
        for i in range(len(matches)):
            for at in range(indptr[i], indptr[i + 1]):
                j = indices[at]
                if matches[i] >= 0:
                    break
                is_tight = costs[at] - row_duals[i] - columns[j].dual <= 0
                if is_tight and (anywhere or j == i) and columns[j].row < 0:
                    matches[i], columns[j].row = j, i


@inlined_step
def _push(heap: Array, size: int, distance: float, column: int) -> None:
    at = size
    while at and heap[(at - 1) // 2].distance > distance:
        heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
    heap[at].distance, heap[at].column = distance, column


@inlined_step
def _pop(heap: Array, size: int) -> None:
    """Drop the nearest, which leaves ``size``."""
    at, child = 0, 1
    while child < size:
        child += heap[child + 1].distance < heap[child].distance
        if heap[child].distance >= heap[size].distance:
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = heap[size]


@inlined_step
def _search(
    root: int, indptr: Array, indices: Array, costs: Array, row_duals: Array, columns: Array,
    reached: Array, settled: Array, heap: Array,
) -> tuple[int, float, np.int64]:  # fmt: skip
    """Dijkstra's search from a free row for a near free column, through matched entries.

    Returns that column or -1, the distance up to which all is searched, and how many matched
    columns it listed in ``reached``. Those at equal distances are taken breadth first.
    """
    i, distance, end, shortest = root, 0.0, -1, np.inf
    touched = scanned = count = size = np.int64(0)
    while True:
        for at in range(indptr[i], indptr[i + 1]):
            j = indices[at]
            column = columns[j]
            further = distance + (costs[at] - row_duals[i] - column.dual)
            if further < min(column.distance, shortest):
                column.reached_from = i
                if column.row < 0:
                    end, shortest = j, further
                    continue
                if column.distance == np.inf:
                    reached[touched], touched = j, touched + 1
                column.distance = further
                if further <= distance:
                    settled[count], count = j, count + 1
                else:
                    _push(heap, size, further, np.int64(j))
                    size += 1
        while scanned == count and size and heap[0].distance < shortest - _SLACK:
            if columns[heap[0].column].distance == heap[0].distance:  # or it was reached again
                settled[count], count = heap[0].column, count + 1
            size -= 1
            _pop(heap, size)
        if scanned == count or shortest - _SLACK <= distance:
            break
        column = columns[settled[scanned]]
        i, distance, scanned = column.row, column.distance, scanned + 1
    return end, max(shortest - _SLACK, distance), touched


@inlined_kernel
def augment(
    roots: Array, most_work: int, indptr: Array, indices: Array, costs: Array, row_duals: Array,
    matches: Array, columns: Array, reached: Array, settled: Array, heap: Array,
) -> int:  # fmt: skip
    """Match free rows in turn, until ``most_work`` columns are reached. Returns the rows tried."""
    work = 0
    for tried in range(len(roots)):
        if work > most_work:
            return tried
        root = np.int64(roots[tried])
        j, radius, touched = _search(
            root, indptr, indices, costs, row_duals, columns, reached, settled, heap
        )
        work += 1 + touched
        if j < 0:  # No free column lies beyond these, so no later search need pass them.
            for k in range(touched):
                columns[reached[k]].distance = -np.inf
            continue
        for k in range(touched):
            column = columns[reached[k]]
            change = max(radius - column.distance, 0.0)
            column.dual -= change
            row_duals[column.row] += change
            column.distance = np.inf
        row_duals[root] += radius
        while j >= 0:
            i = columns[j].reached_from
            columns[j].row, matches[i], j = i, j, matches[i]
    return len(roots)
