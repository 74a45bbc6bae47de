"""Solving with the factors of a run of fronts. Vectors may be ``Panel``s of several columns."""

from typing import Any

import numpy as np

from ..formats import panels as panels  # It teaches Numba the arithmetic of their rows.
from ..jit import fusing_kernel, summing_kernel
from ..team import launch, strip_range, team_size
from .assembly import GROUP, trapezoid_length
from .front import mirrored
from .pointers import Pointer, as_int64, strip_step, summing_step, tail

Array = np.ndarray

# A front's columns go by blocks of this many. The team shares the rows below a block's triangle
# if there are enough, in strips of at least this many.
_BLOCK, _LEAST_ROWS = 16 * GROUP, 256
# The entries of a group's own small triangle, which come before its other rows.
_CORNER = GROUP * (GROUP - 1) // 2


@summing_step
def _place(height: int, k: int, row: int) -> int:
    """Where a front's L has a row of the group of columns from k on, below their triangle."""
    return trapezoid_length(height, k) + _CORNER + (row - k - GROUP) * GROUP


@summing_step
def _shared_from(height: int, right: int) -> int:
    return right if height - right >= 2 * _LEAST_ROWS else height


@summing_step
def _push_down(L: Pointer, height: int, k: int, top: int, end: int, v: Any) -> None:
    """Subtract from rows ``top`` to ``end`` of v a group of L's columns times its unknowns."""
    values, z0, z1, z2, z3 = tail(L, _place(height, k, top)), v[k], v[k + 1], v[k + 2], v[k + 3]
    for i in range(end - top):
        row, at = tail(values, i * GROUP), np.uint64(top + i)
        v[at] = v[at] - row[0] * z0 - row[1] * z1 - row[2] * z2 - row[3] * z3


@summing_step
def _pull_up(L: Pointer, height: int, k: int, top: int, end: int, v: Any) -> None:
    """The transpose of ``_push_down``."""
    values, x0, x1, x2, x3 = tail(L, _place(height, k, top)), v[k], v[k + 1], v[k + 2], v[k + 3]
    for i in range(end - top):
        row, known = tail(values, i * GROUP), v[np.uint64(top + i)]
        x0, x1 = x0 - row[0] * known, x1 - row[1] * known
        x2, x3 = x2 - row[2] * known, x3 - row[3] * known
    v[k], v[k + 1], v[k + 2], v[k + 3] = x0, x1, x2, x3


@strip_step
def _push_strip(
    strip: int, count: int, L: Pointer, height: int, left: int, right: int, v: Any
) -> None:
    top, end = strip_range(strip, count, height - right)
    for k in range(left, right, GROUP):
        _push_down(L, height, k, right + top, right + end, v)


@strip_step
def _pull_strip(
    strip: int, count: int, L: Pointer, height: int, left: int, right: int, v: Any
) -> None:
    first, end = strip_range(strip, count, (right - left) // GROUP)
    for k in range(left + first * GROUP, left + end * GROUP, GROUP):
        _pull_up(L, height, k, right, height, v)


@fusing_kernel
def forward(
    widths: Array, heights: Array, labels: Array, factors: Array, y: Any, z: Any, v: Any
) -> None:
    """Solve Lz = y. z goes by pivots. y goes by labels, and is left with what is still to do.

    v has room for the rows of any front.
    """
    rows, L, pivot = tail(labels, 0), tail(factors, 0), 0
    for s in range(len(widths)):
        width, height = as_int64(widths[s]), as_int64(heights[s])
        grouped = width - width % GROUP
        for i in range(np.uint64(height)):
            v[i] = y[rows[i]]
        for left in range(0, grouped, _BLOCK):
            right = min(grouped, left + _BLOCK)
            shared = _shared_from(height, right)
            for k in range(left, right, GROUP):
                corner, z0 = tail(L, trapezoid_length(height, k)), v[k]
                v[k + 1] = z1 = v[k + 1] - corner[0] * z0
                v[k + 2] = z2 = v[k + 2] - corner[1] * z0 - corner[2] * z1
                v[k + 3] = v[k + 3] - corner[3] * z0 - corner[4] * z1 - corner[5] * z2
                _push_down(L, height, k, k + GROUP, shared, v)
            if shared < height:
                strips = min(team_size(), (height - right) // _LEAST_ROWS)
                launch(_push_strip, strips, strips, L, height, left, right, v)
        for j in range(grouped, width):
            column, z0 = tail(L, trapezoid_length(height, j)), v[j]
            for i in range(height - j - 1):
                at = np.uint64(j + 1 + i)
                v[at] = v[at] - column[i] * z0
        for i in range(width):
            z[np.uint64(pivot + i)] = v[i]
        for i in range(np.uint64(width), np.uint64(height)):
            y[rows[i]] = v[i]
        rows, L = tail(rows, height), tail(L, trapezoid_length(height, width))
        pivot += width


@fusing_kernel
def divide(diagonal: Array, coupling: Array, symmetry: int, z: Any) -> None:
    """z ← D⁻¹z."""
    k = 0
    while k < len(diagonal):
        a, b = diagonal[k] * 1.0, coupling[k] * 1.0
        if b == 0:
            z[k] = np.reciprocal(a) * z[k]
        else:
            c, above, first, second = diagonal[k + 1], mirrored(b, symmetry), z[k], z[k + 1]
            inverse = np.reciprocal(a * c - b * above)
            z[k] = inverse * (c * first - above * second)
            z[k + 1] = inverse * (a * second - b * first)
            k += 1
        k += 1


@summing_kernel
def backward(
    widths: Array, heights: Array, labels: Array, factors: Array, z: Any, x: Any, v: Any
) -> None:
    """Solve Lᵀx = z. x goes by labels, and comes with the unknowns that later runs eliminated."""
    label_end, value_end, pivot = len(labels), len(factors), 0
    for s in range(len(widths)):
        pivot += widths[s]
    for s in range(len(widths) - 1, -1, -1):
        width, height = as_int64(widths[s]), as_int64(heights[s])
        label_end, pivot = label_end - height, pivot - width
        value_end -= trapezoid_length(height, width)
        rows, L, grouped = tail(labels, label_end), tail(factors, value_end), width - width % GROUP
        for i in range(width):
            v[i] = z[np.uint64(pivot + i)]
        for i in range(np.uint64(width), np.uint64(height)):
            v[i] = x[rows[i]]
        for j in range(width - 1, grouped - 1, -1):
            column, x0 = tail(L, trapezoid_length(height, j)), v[j]
            for i in range(height - j - 1):
                x0 = x0 - column[i] * v[np.uint64(j + 1 + i)]
            v[j] = x0
        for right in range(grouped, 0, -_BLOCK):
            left, shared = max(0, right - _BLOCK), _shared_from(height, right)
            if shared < height:
                strips = min(team_size(), (height - right) // _LEAST_ROWS)
                launch(_pull_strip, strips, strips, L, height, left, right, v)
            for k in range(right - GROUP, left - 1, -GROUP):
                _pull_up(L, height, k, k + GROUP, shared, v)
                corner, x3 = tail(L, trapezoid_length(height, k)), v[k + 3]
                v[k + 2] = x2 = v[k + 2] - corner[5] * x3
                v[k + 1] = x1 = v[k + 1] - corner[4] * x3 - corner[2] * x2
                v[k] = v[k] - corner[3] * x3 - corner[1] * x2 - corner[0] * x1
        for i in range(np.uint64(width)):
            x[rows[i]] = v[i]
