"""The rows of a saddle point's constraints, at distinct ``places`` of vectors that are columns."""

import numpy as np

from ..jit import kernel
from ..rowwise import rowwise

Array = np.ndarray
u64 = np.uint64


@rowwise("places")
@kernel
def sum_at(places: Array, x: Array) -> Array:
    """``x[places].sum(axis=0)``."""
    totals = np.zeros(x.shape[1], x.dtype)
    for c in range(u64(x.shape[1])):
        total = totals[c]
        for i in places:
            total += x[u64(i), c]
        totals[c] = total
    return totals


@rowwise("places", "values")
@kernel
def add_at(places: Array, values: Array | None, shift: Array, y: Array) -> None:
    """``y[places] += values + shift``."""
    for k in range(u64(len(places))):
        for c in range(u64(y.shape[1])):
            y[u64(places[k]), c] += shift[c] if values is None else shift[c] + values[k, c]


@rowwise("places")
@kernel
def clear_at(places: Array, y: Array) -> None:
    for i in places:
        for c in range(u64(y.shape[1])):
            y[u64(i), c] = 0
