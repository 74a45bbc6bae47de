"""Sweeps that judge a system's rows and residuals. An array that may be None stands for ones."""

import numpy as np

from ..formats.panels import square
from ..jit import kernel, summing_kernel
from ..rowwise import rowwise

Array = np.ndarray
# A row is strictly dominant if its sum of sizes is below this many times its diagonal entry: twice,
# less what rounding could explain.
_DOMINANT = 1.9999


@rowwise("sums", "diagonal", "candidates", largest=True)
@kernel
def describe_rows(
    diagonal: Array, sums: Array, fixing: float, candidates: Array
) -> tuple[float, float, float, float, float, float]:
    """Mark rows whose other entries add up to at most ``fixing`` times the diagonal's size.

    Of the unmarked rows it gives the highest real part on the diagonal, minus the lowest, the
    largest size there, and minus the smallest. Then whether any row is marked, and whether any is
    strictly dominant.
    """
    highest = lowest = largest = smallest = -np.inf
    marked = dominant = 0.0
    for i in range(len(sums)):
        size = np.float64(abs(diagonal[i]))
        candidates[i] = size > 0 and sums[i] - size <= fixing * size
        if sums[i] < _DOMINANT * size:
            dominant = 1.0
        if candidates[i]:
            marked = 1.0
        else:
            real = np.float64(diagonal[i].real)
            highest, lowest = max(highest, real), max(lowest, -real)
            largest, smallest = max(largest, size), max(smallest, -size)
    return highest, lowest, largest, smallest, marked, dominant


@rowwise("r", "x", "left", "weights", "inverse")
@summing_kernel
def weighted_norms(
    r: Array, x: Array, x_unit: float, left: Array | None, weights: Array | None, inverse: Array
) -> tuple[float, float, float, float]:
    """With s = r / left and t = weights·s: Σ|s|², Σ|t|²·inverse, Σ|t·inverse|² and Σ|x·x_unit|²."""
    plain = half = full = length = 0.0
    for i in range(len(r)):
        size = square(r[i]) if left is None else square(r[i] / left[i])
        plain += size
        if weights is not None:
            size *= weights[i] * weights[i]
        half += size * inverse[i]
        full += size * inverse[i] * inverse[i]
        length += square(x[i] * x_unit)
    return plain, half, full, length


@rowwise("r", "b", "magnitudes")
@kernel
def clip_rounding(r: Array, b: Array, magnitudes: Array, share: float) -> None:
    """Zero each entry of r that is within ``share`` of ``magnitudes`` + |b|."""
    for i in range(len(r)):
        if abs(r[i]) <= share * (magnitudes[i] + abs(b[i])):
            r[i] = 0


@rowwise("r", "b", "sums", largest=True)
@kernel
def worst_row(r: Array, b: Array, sums: Array, size: float) -> float:
    """The largest |r| / (sums·size + |b|)."""
    worst = 0.0
    for i in range(len(r)):
        bound = sums[i] * size + abs(b[i])
        if abs(r[i]) > worst * bound:
            worst = abs(r[i]) / bound
    return worst
