"""Making a front from arrowheads and its children's updates, and storing what is left of it."""

from ..team import launch
from .front import GENERAL, Front
from .pointers import Pointer, step, strip_step, tail

#: L is stored by groups of this many columns, each row by row, so that a solve reads one stream.
GROUP = 4
_STRIP = 32 * GROUP
# In the array of places, this marks a label that the front is known to have.
_SEEN = -1


@step
def _strips(columns: int) -> int:
    return (columns + _STRIP - 1) // _STRIP


@step
def update_length(size: int, columns: int, symmetry: int) -> int:
    """The stored entries in the first ``columns`` of an update. Half of a symmetric one is kept."""
    return size * columns - (0 if symmetry == GENERAL else columns * (columns - 1) // 2)


@step
def trapezoid_length(height: int, columns: int) -> int:
    """The entries below the diagonal in the first ``columns`` of a front."""
    return columns * (height - 1) - columns * (columns - 1) // 2


@step
def merge_labels(
    border: Pointer, count: int, labels: Pointer, length: int, least: int, places: Pointer,
    new: Pointer,
) -> int:  # fmt: skip
    """Add to a sorted ``border`` the ``labels`` from ``least`` on that it lacks; give its count."""
    found = 0
    for k in range(length):
        label = labels[k]
        if label >= least and places[label] != _SEEN:
            places[label] = _SEEN
            at = found
            while at > 0 and new[at - 1] > label:
                new[at] = new[at - 1]
                at -= 1
            new[at] = label
            found += 1
    total = count + found
    while found > 0:
        if count > 0 and border[count - 1] > new[found - 1]:
            border[count + found - 1] = border[count - 1]
            count -= 1
        else:
            border[count + found - 1] = new[found - 1]
            found -= 1
    return total


@strip_step
def _clear_strip(strip: int, front: Front) -> None:
    values, stride, height, _, _, symmetry = front
    left = strip * _STRIP
    right = min(height, left + _STRIP)
    # One long run is quicker than short ones, even if it covers the unused triangle too.
    columns = right - left if left == 0 or symmetry == GENERAL else 1
    for j in range(left, right, columns):
        first = 0 if symmetry == GENERAL else j
        run = tail(values, first + j * stride)
        for i in range(columns * stride - first):
            run[i] = 0


@step
def clear(front: Front) -> None:
    launch(_clear_strip, _strips(front.height), front)


@step
def add_line(
    target: Pointer, stride: int, labels: Pointer, values: Pointer, count: int, places: Pointer
) -> None:
    for k in range(count):
        target[places[labels[k]] * stride] += values[k]


@strip_step
def _add_strip(strip: int, front: Front, update: Pointer, size: int, places: Pointer) -> None:
    values, stride, _, _, _, symmetry = front
    for j in range(strip * _STRIP, min(size, (strip + 1) * _STRIP)):
        first = 0 if symmetry == GENERAL else j
        source = tail(update, update_length(size, j, symmetry))
        target, rows = tail(values, places[j] * stride), tail(places, first)
        for i in range(size - first):
            target[rows[i]] += source[i]


@step
def add_update(front: Front, update: Pointer, size: int, places: Pointer) -> None:
    """The extend-add of Liu (1992). The update's rows and columns go to rising ``places``."""
    launch(_add_strip, _strips(size), front, update, size, places)


@step
def _store_columns(
    target: Pointer, source: Pointer, down: int, across: int, height: int, first: int, end: int
) -> None:
    """Entry (i, j) of the source is at ``i * down + j * across``."""
    at, k = trapezoid_length(height, first), first
    while k + GROUP <= end:
        group = tail(source, k * across)
        for i in range(1, GROUP):
            for j in range(i):
                target[at] = group[(k + i) * down + j * across]
                at += 1
        for i in range(k + GROUP, height):
            for j in range(GROUP):
                target[at + j] = group[i * down + j * across]
            at += GROUP
        k += GROUP
    for j in range(k, end):
        for i in range(j + 1, height):
            target[at] = source[i * down + j * across]
            at += 1


@strip_step
def _store_strip(
    strip: int, front: Front, pivots: int, lower: Pointer, upper: Pointer, update: Pointer
) -> None:
    values, stride, height, _, _, symmetry = front
    left = strip * _STRIP
    right = min(height, left + _STRIP)
    if left < pivots:
        _store_columns(lower, values, 1, stride, height, left, min(right, pivots))
        if symmetry == GENERAL:
            _store_columns(upper, values, stride, 1, height, left, min(right, pivots))
    for j in range(max(left, pivots), right):
        first = pivots if symmetry == GENERAL else j
        source = tail(values, first + j * stride)
        target = tail(update, update_length(height - pivots, j - pivots, symmetry))
        for i in range(height - first):
            target[i] = source[i]


@step
def store(front: Front, pivots: int, lower: Pointer, upper: Pointer, update: Pointer) -> None:
    """Copy out L, Uᵀ unless it is symmetric, and the update."""
    launch(_store_strip, _strips(front.height), front, pivots, lower, upper, update)
