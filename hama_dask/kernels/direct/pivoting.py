"""Choosing and eliminating pivots one at a time, with a threshold test (Duff and Reid, 1983).

The matrix has been scaled so that its largest entries are near 1.
"""

from typing import Any

import numpy as np

from ..jit import kernel
from .front import GENERAL, Front, Pivots, mirrored, size_of, swap_rows, swap_unknowns
from .pointers import Pointer, step, tail
from .products import subtract_multiple

#: A column with no larger entry is zero, and gets this as its pivot. The factors are then those of
#: a matrix that differs by far less than rounding, and a solve shows that it is singular.
NEGLIGIBLE = 2.0**-60
# Whatever its size, a symmetric pivot is stable if it adds no more than this to any entry. Every
# pivot of a definite matrix is, so that gets Cholesky's factors with no exchange.
_HARMLESS = 4.0


@step
def count_over(column: Pointer, count: int, limit: float) -> int:
    found = 0
    for i in range(count):
        found += size_of(column[i]) > limit
    return found


@step
def _place_of_largest(column: Pointer, first: int, end: int) -> int:
    place = first
    for i in range(first + 1, end):
        if size_of(column[i]) > size_of(column[place]):
            place = i
    return place


@step
def single_limit(pivot: Any, symmetry: int, threshold: float) -> float:
    size = size_of(pivot)
    if symmetry == GENERAL:
        return size / threshold
    return max(size / threshold, np.sqrt(_HARMLESS * size))


@step
def pair_limits(a: Any, b: Any, c: Any, symmetry: int, threshold: float) -> tuple[float, float]:
    """For the two columns of a 2 × 2 pivot, with a and c on its diagonal and b below it."""
    determinant, coupling = size_of(a * c - b * mirrored(b, symmetry)), size_of(b)
    # Digits cancel in such a determinant, and one of a and c is nearly as good a pivot alone.
    if determinant < coupling * coupling / 4:
        return -1.0, -1.0
    bound = determinant / (2 * threshold)
    return bound / max(size_of(c), coupling), bound / max(size_of(a), coupling)


@kernel
def survey_pivots(diagonal: Pointer, coupling: Pointer, count: int) -> tuple[float, bool]:
    """The size of the smallest, and whether all are 1 × 1 and positive.

    The size of a 2 × 2 pivot is that of the entry beside its diagonal.
    """
    smallest, positive, k = np.inf, True, 0
    while k < count:
        paired = coupling[k] != 0
        smallest = min(smallest, size_of(coupling[k] if paired else diagonal[k]))
        positive &= diagonal[k].real > 0 and not paired
        k += 1 + paired
    return smallest, positive


@step
def _choose(front: Front, k: int, summed: int, threshold: float, whole: bool) -> int:
    """Bring a stable pivot for column k to the diagonal, and give its order, or else 0."""
    values, stride, height, _, _, symmetry = front
    column, below = tail(values, k * stride), height - k - 1
    if size_of(column[k]) >= NEGLIGIBLE:
        limit = single_limit(column[k], symmetry, threshold)
        if count_over(tail(column, k + 1), below, limit) == 0:
            return 1
    elif whole and count_over(tail(column, k + 1), below, NEGLIGIBLE) == 0:
        column[k] = NEGLIGIBLE
        return 1
    if k + 1 == summed:
        return 0
    partner = _place_of_largest(column, k + 1, summed)
    if not size_of(column[partner]) >= NEGLIGIBLE:
        return 0
    if symmetry == GENERAL:
        if count_over(tail(column, k), below + 1, size_of(column[partner]) / threshold):
            return 0
        swap_rows(front, k, partner)
        return 1
    swap_unknowns(front, k + 1, partner)
    second = tail(column, stride)
    limit, second_limit = pair_limits(column[k], column[k + 1], second[k + 1], symmetry, threshold)
    over = count_over(tail(column, k + 2), below - 1, limit)
    over += count_over(tail(second, k + 2), below - 1, second_limit)
    if limit > 0 and over == 0:
        return 2
    swap_unknowns(front, k + 1, partner)
    return 0


@step
def divide_by_pivots(
    lower: Pointer, scaled: Pointer, stride: int, rows: int, pivots: Pivots, t: int, symmetry: int
) -> int:
    """Set some rows of L from those of (LD)ᴴ, or of (LD)ᵀ, for pivot t. Gives its order."""
    a, b = pivots.diagonal[t], pivots.coupling[t]
    if b == 0:
        inverse = np.reciprocal(a)
        for i in range(rows):
            lower[i] = mirrored(scaled[i], symmetry) * inverse
        return 1
    c, above = pivots.diagonal[t + 1], mirrored(b, symmetry)
    inverse = np.reciprocal(a * c - b * above)
    for i in range(rows):
        x, y = mirrored(scaled[i], symmetry), mirrored(scaled[i + stride], symmetry)
        lower[i], lower[i + stride] = (x * c - y * b) * inverse, (y * a - x * above) * inverse
    return 2


@step
def _take(front: Front, k: int, order: int, summed: int, pivots: Pivots, t: int) -> None:
    """Eliminate the pivot at k as the t-th, and update the fully summed rows and columns."""
    values, stride, height, _, _, symmetry = front
    rest = k + order
    for offset in range(order):
        column = tail(values, (k + offset) * stride)
        upper = tail(pivots.upper, (t + offset) * stride)
        pivot = column[k + offset]
        # Rounding leaves a trace of an imaginary part on a Hermitian diagonal.
        pivots.diagonal[t + offset] = 0.5 * (pivot + mirrored(pivot, symmetry))
        pivots.coupling[t + offset] = 0
        for i in range(rest, height):
            upper[i] = mirrored(column[i], symmetry)
    column, upper = tail(values, k * stride), tail(pivots.upper, t * stride)
    if order == 2:
        pivots.coupling[t], column[k + 1] = column[k + 1], 0
    divide_by_pivots(
        tail(column, rest), tail(upper, rest), stride, height - rest, pivots, t, symmetry
    )
    if symmetry == GENERAL:
        inverse = np.reciprocal(pivots.diagonal[t])
        for j in range(rest, height):
            upper[j] = values[k + j * stride]
            values[k + j * stride] = upper[j] * inverse
    for offset in range(order):
        for j in range(rest, height if symmetry == GENERAL else summed):
            first, end = rest if symmetry == GENERAL else j, height if j < summed else summed
            source, factor = tail(column, first + offset * stride), upper[j + offset * stride]
            subtract_multiple(tail(values, first + j * stride), source, factor, end - first)


@step
def eliminate(
    front: Front, first: int, summed: int, most: int, pivots: Pivots, threshold: float, whole: bool
) -> int:
    """Eliminate up to about ``most`` unknowns, from ``first`` on. Gives how many it did.

    The update is left for the caller to make. ``whole`` says that the front has all the entries
    of its columns, and is not a corner of a larger one.
    """
    k = round_start = first
    untried = summed
    while k < summed and k - first < most:
        if k >= untried:  # A column that failed may pass now that others have changed it.
            if k == round_start:
                break
            round_start, untried = k, summed
        order = _choose(front, k, summed, threshold, whole)
        if order:
            _take(front, k, order, summed, pivots, k - first)
            k += order
        else:
            untried -= 1
            swap_unknowns(front, k, untried)
    return k - first
