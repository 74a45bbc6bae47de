"""The sweeps of CG for several real vectors as columns. Each column has scalars of its own.

``lanes`` is a tuple with an item for each column, which tells the compiler their number.
"""

from typing import Any

import numpy as np

from ..jit import summing_kernel

Array = np.ndarray
u64 = np.uint64


@summing_kernel
def dots(lanes: Any, x: Array, y: Array) -> Array:
    """xᵀy."""
    width, out = u64(len(lanes)), np.zeros(len(lanes))
    left, right = x.reshape(-1), y.reshape(-1)
    for i in range(u64(len(x))):
        for c in range(width):
            out[c] += left[i * width + c] * right[i * width + c]
    return out


@summing_kernel
def update_residuals(lanes: Any, alpha: Array, q: Array, r: Array, scale: Array | None) -> Array:
    """r ← r - alpha·q. Gives a row of ‖r‖², and one of rᵀ·scale·r."""
    width, step, plain, scaled = u64(len(lanes)), alpha.copy(), alpha * 0, alpha * 0
    images, residuals = q.reshape(-1), r.reshape(-1)
    for i in range(u64(len(r))):
        factor = 1.0 if scale is None else scale[i]
        for c in range(width):
            value = residuals[i * width + c] - step[c] * images[i * width + c]
            residuals[i * width + c] = value
            plain[c] += value * value
            scaled[c] += value * value * factor
    return np.vstack((plain, scaled))


@summing_kernel
def update_directions(
    lanes: Any, alpha: Array, beta: Array, z: Array, p: Array, x: Array, scale: Array | None
) -> None:
    """x ← x + alpha·p, then p ← scale·z + beta·p."""
    width, step, keep = u64(len(lanes)), alpha.copy(), beta.copy()
    fresh, directions, iterates = z.reshape(-1), p.reshape(-1), x.reshape(-1)
    for i in range(u64(len(x))):
        factor = 1.0 if scale is None else scale[i]
        for c in range(width):
            old = directions[i * width + c]
            iterates[i * width + c] += step[c] * old
            directions[i * width + c] = factor * fresh[i * width + c] + keep[c] * old


@summing_kernel
def move_to_rows(columns: Array, rows: Array) -> None:
    """Add each of the first columns to its row, and clear it."""
    for i in range(len(columns)):
        for c in range(len(rows)):
            rows[c, i] += columns[i, c]
            columns[i, c] = 0
