"""Sweeps that find the largest entries of an iterate's movement, and of its residual.

A complex number's size is that of its larger part.
"""

from typing import Any

import numpy as np

from ..jit import inlined_kernel, kernel
from ..rowwise import rowwise

Array = np.ndarray


@inlined_kernel
def _size(value: Any) -> float:
    return max(abs(value.real), abs(value.imag))


@rowwise("x", "before", "start", largest=True)
@kernel
def movement(
    x: Array, before: Array | None, start: Array | None, factor: float
) -> tuple[float, float, float]:
    """max|x|, max|x - before| and max|x - factor·start|, or 0 for None. Then before ← x."""
    size = moved = change = 0.0
    for i in range(len(x)):
        size = max(size, _size(x[i]))
        if start is not None:
            change = max(change, _size(x[i] - factor * start[i]))
        if before is not None:
            moved, before[i] = max(moved, _size(x[i] - before[i])), x[i]
    return size, moved, change


@rowwise("r", "left", "inverse", "weights", "sums", largest=True)
@kernel
def over_rows(
    r: Array, left: Array | None, unit: float, inverse: Array | None, weights: Array | None,
    sums: Array | None, least: float,
) -> tuple[float, float]:  # fmt: skip
    """With s = |r / left| over each row's size: max s, and the most of s over the row's margin.

    A row's size is unit / |inverse·weights|, where None stands for ones. Its margin is the share
    by which that outweighs the rest of its ``sums``, but at least ``least``.
    """
    scaled = bound = 0.0
    for i in range(len(r)):
        factor = 1 / unit
        if inverse is not None:
            factor *= inverse[i]
        if weights is not None:
            factor *= abs(weights[i])
        value = _size(r[i]) * factor
        if left is not None:
            value /= abs(left[i])
        margin = least if sums is None else max(least, 2 - sums[i] * factor)
        scaled = max(scaled, value)
        if value > bound * margin:
            bound = value / margin
    return scaled, bound
