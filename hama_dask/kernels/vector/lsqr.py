"""The sweeps of LSQR, for one vector or for several as columns. Each has real scalars of its own.

``lanes`` is a tuple with an item for each column, which tells the compiler their number.
"""

from typing import Any

import numpy as np

from ..formats.panels import square
from ..jit import summing_kernel
from ..rowwise import rowwise

Array = np.ndarray
u64 = np.uint64


@rowwise("y", "x")
@summing_kernel
def update(lanes: Any, new: Array, x: Array, old: Array, y: Array) -> Array:
    """y ← new·x + old·y. Gives ‖y‖²."""
    width, a, b, squares = u64(len(lanes)), new.copy(), old.copy(), np.zeros(len(lanes))
    source, target = x.reshape(-1), y.reshape(-1)
    for i in range(u64(len(y))):
        for c in range(width):
            value = a[c] * source[i * width + c] + b[c] * target[i * width + c]
            target[i * width + c] = value
            squares[c] += square(value)
    return squares


@rowwise("x", "v", "w")
@summing_kernel
def move(lanes: Any, step: Array, new: Array, v: Array, old: Array, w: Array, x: Array) -> None:
    """x ← x + step·w, then w ← new·v + old·w."""
    width, s, a, b = u64(len(lanes)), step.copy(), new.copy(), old.copy()
    fresh, directions, iterates = v.reshape(-1), w.reshape(-1), x.reshape(-1)
    for i in range(u64(len(x))):
        for c in range(width):
            direction = directions[i * width + c]
            iterates[i * width + c] += s[c] * direction
            directions[i * width + c] = a[c] * fresh[i * width + c] + b[c] * direction
