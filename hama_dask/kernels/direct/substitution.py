"""Solving with the factors of a run of fronts. Vectors may be ``Panel``s of several columns."""

from typing import Any

import numpy as np

from ..formats import panels as panels  # It teaches Numba the arithmetic of their rows.
from ..jit import fusing_kernel
from .assembly import GROUP, trapezoid_length
from .front import mirrored
from .pointers import tail

Array = np.ndarray


@fusing_kernel
def forward(widths: Array, heights: Array, labels: Array, L: Array, y: Any, z: Any) -> None:
    """Solve Lz = y. z goes by pivots. y goes by labels, and is left with what is still to do."""
    rows, values, pivot = tail(labels, 0), tail(L, 0), np.uint64(0)
    for s in range(len(widths)):
        width, height, k = widths[s], heights[s], 0
        while k + GROUP <= width:
            z0 = y[rows[k]]
            z1 = y[rows[k + 1]] - values[0] * z0
            z2 = y[rows[k + 2]] - values[1] * z0 - values[2] * z1
            z3 = y[rows[k + 3]] - values[3] * z0 - values[4] * z1 - values[5] * z2
            for solved in (z0, z1, z2, z3):
                z[pivot] = solved
                pivot += np.uint64(1)
            k, values = k + GROUP, tail(values, 6)
            for i in range(k, height):
                row = rows[i]
                y[row] = y[row] - values[0] * z0 - values[1] * z1 - values[2] * z2 - values[3] * z3
                values = tail(values, GROUP)
        for j in range(k, width):
            z[pivot] = z0 = y[rows[j]]
            pivot += np.uint64(1)
            for i in range(j + 1, height):
                y[rows[i]] = y[rows[i]] - values[0] * z0
                values = tail(values, 1)
        rows = tail(rows, height)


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


@fusing_kernel
def backward(widths: Array, heights: Array, labels: Array, L: Array, z: Any, x: Any) -> None:
    """Solve Lᵀx = z. x goes by labels, and comes with the unknowns that later runs eliminated."""
    label_end, value_end, pivot = len(labels), len(L), np.int64(0)
    for s in range(len(widths)):
        pivot += widths[s]
    for s in range(len(widths) - 1, -1, -1):
        width, height = np.int64(widths[s]), np.int64(heights[s])
        label_end, pivot = label_end - height, pivot - width
        value_end -= trapezoid_length(height, width)
        rows, grouped = tail(labels, label_end), width - width % GROUP
        for j in range(width - 1, grouped - 1, -1):
            values, x0 = tail(L, value_end + trapezoid_length(height, j)), z[pivot + j]
            for i in range(j + 1, height):
                x0 = x0 - values[i - j - 1] * x[rows[i]]
            x[rows[j]] = x0
        for k in range(grouped - GROUP, -1, -GROUP):
            corner, at = tail(L, value_end + trapezoid_length(height, k)), pivot + k
            values, x0, x1, x2, x3 = tail(corner, 6), z[at], z[at + 1], z[at + 2], z[at + 3]
            for i in range(k + GROUP, height):
                known = x[rows[i]]
                x0, x1 = x0 - values[0] * known, x1 - values[1] * known
                x2, x3 = x2 - values[2] * known, x3 - values[3] * known
                values = tail(values, GROUP)
            x2 = x2 - corner[5] * x3
            x1 = x1 - corner[4] * x3 - corner[2] * x2
            x0 = x0 - corner[3] * x3 - corner[1] * x2 - corner[0] * x1
            x[rows[k]], x[rows[k + 1]], x[rows[k + 2]], x[rows[k + 3]] = x0, x1, x2, x3
