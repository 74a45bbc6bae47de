"""LDU of a narrow band in its own order, with no exchanges. Fronts would cost ten times its sums.

For a band that reaches w places from the diagonal, L and Uᵀ each have w entries a row: entry
(i, j) is at ``[i, j - i + w]``. If the matrix is symmetric, the two are one array.
"""

from typing import Any

import numpy as np

from ..formats import panels as panels  # It teaches Numba the arithmetic of their rows.
from ..jit import fusing_kernel, kernel
from ..team import strip_range
from .front import GENERAL, mirrored, size_of
from .pivoting import NEGLIGIBLE, single_limit
from .pointers import as_int64, tail

Array = np.ndarray


@kernel
def count_wider(strip: int, count: int, matrix: tuple, most: int, reaches: Array) -> int:
    """Set how far the strip's entries reach from the diagonal. Gives 1 if that is over ``most``."""
    indptr, indices, _ = matrix
    first, end = strip_range(strip, count, len(indptr) - 1)
    reach = 0
    for row in range(first, end):
        start, stop = as_int64(indptr[row]), as_int64(indptr[row + 1])
        if start < stop:
            reach = max(reach, row - as_int64(indices[start]), as_int64(indices[stop - 1]) - row)
        if reach > most:
            return 1
    reaches[strip] = reach
    return 0


@kernel
def fill(
    strip: int, count: int, matrix: tuple, scales: tuple, symmetry: int, lower: Array,
    diagonal: Array, upper: Array,
) -> None:  # fmt: skip
    """Put a CSR matrix in arrays of zeros. ``scales`` multiply its rows and columns."""
    (indptr, indices, data), reach = matrix, lower.shape[1]
    first, end = strip_range(strip, count, len(diagonal))
    for i in range(first, end):
        for entry in range(indptr[i], indptr[i + 1]):
            j = as_int64(indices[entry])
            value = data[entry] * scales[0][i] * scales[1][j]
            if j < i:
                lower[i, j - i + reach] = value
            elif j == i:
                diagonal[i] = value
            elif symmetry == GENERAL:
                upper[j, i - j + reach] = value


@fusing_kernel
def factor(lower: Array, diagonal: Array, upper: Array, symmetry: int, threshold: float) -> bool:
    """In place, a row at a time. Gives whether every pivot was stable."""
    reach = lower.shape[1]
    for i in range(len(diagonal)):
        left, above = tail(lower, i * reach), tail(upper, i * reach)
        first, pivot = max(0, reach - i), diagonal[i]
        # First this row of LD and this column of DU, and then those of L and U.
        for c in range(first + 1, reach):
            theirs = (i - reach + c) * reach + reach - c
            for k in range(first, c):
                left[c] -= left[k] * mirrored(tail(upper, theirs)[k], symmetry)
            for k in range(first, c if symmetry == GENERAL else first):
                above[c] -= above[k] * tail(lower, theirs)[k]
        for c in range(first, reach):
            earlier, own, facing = diagonal[i - reach + c], left[c], above[c]
            size = size_of(own)
            if size > size_of(earlier) and size > single_limit(earlier, symmetry, threshold):
                return False
            inverse = np.reciprocal(earlier)
            left[c], above[c] = own * inverse, facing * inverse
            pivot -= own * inverse * mirrored(facing, symmetry)
        # Rounding leaves a trace of an imaginary part on a Hermitian diagonal.
        diagonal[i] = 0.5 * (pivot + mirrored(pivot, symmetry))
        if not size_of(pivot) >= NEGLIGIBLE:
            return False
    return True


@fusing_kernel
def forward(lower: Array, scale: Array, b: Any, y: Any) -> None:
    """Solve Ly = scale·b."""
    reach = lower.shape[1]
    for i in range(len(lower)):
        row, total = tail(lower, i * reach), scale[i] * b[i]
        for c in range(max(0, reach - i), reach):
            total = total - row[c] * y[np.uint64(i - reach + c)]
        y[i] = total


@fusing_kernel
def backward(upper: Array, divisors: Array, scale: Array, symmetry: int, x: Any) -> None:
    """x ← scale·U⁻¹·(x / divisors)."""
    size, reach = upper.shape
    for i in range(size - 1, -1, -1):
        total, column = np.reciprocal(divisors[i]) * x[i], tail(upper, (i + 1) * reach)
        for c in range(min(reach, size - 1 - i), 0, -1):
            entry = mirrored(column[c * (reach - 1)], symmetry)
            total = total - entry * x[np.uint64(i + c)]
        x[i] = total
    for i in range(size):
        x[i] = scale[i] * x[i]
