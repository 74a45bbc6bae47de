"""The steps of a multigrid cycle between its sweeps, for one vector or for a panel of several."""

from typing import Any

import numpy as np

from ..formats.panels import zero_of
from ..jit import fusing_kernel, summing_kernel
from .strips import span

Array = np.ndarray
u64 = np.uint64


@fusing_kernel
def restrict(
    strip: int, cuts: Array, starts: Array, members: Array, weights: Array | None, rest: Any,
    coarse: Any,
) -> None:  # fmt: skip
    """coarse ← Pᴴ·rest, for a strip of aggregates. See ``Prolongation``."""
    first, last = span(cuts, strip)
    width = u64(1) if weights is None else u64(weights.shape[1])
    for a in range(first, last):
        for c in range(width):
            total = zero_of(rest)
            for m in range(u64(starts[a]), u64(starts[a + u64(1)])):
                i = u64(members[m])
                if weights is None:
                    total += rest[i]
                else:
                    total += np.conj(weights[i, c]) * rest[i]
            coarse[a * width + c] = total


@fusing_kernel
def prolong(
    strip: int, cuts: Array, aggregates: Array, weights: Array | None, coarse: Any, x: Any,
    rest: Any,
) -> None:  # fmt: skip
    """x ← x + P·coarse, and rest ← 0."""
    first, last = span(cuts, strip)
    for i in range(first, last):
        rest[i] = zero_of(rest)
        if aggregates[i] >= 0:
            if weights is None:
                x[i] += coarse[u64(aggregates[i])]
            else:
                top, total = u64(aggregates[i] * weights.shape[1]), x[i]
                for c in range(u64(weights.shape[1])):
                    total += weights[i, c] * coarse[top + c]
                x[i] = total


@fusing_kernel
def mix(strip: int, cuts: Array, a: float, x: Array, b: float, y: Array) -> None:
    """y ← ax + by."""
    first, last = span(cuts, strip)
    for i in range(first, last):
        y[i] = a * x[i] + b * y[i]


@summing_kernel
def times_dense(strip: int, cuts: Array, matrix: Array, x: Any, y: Any) -> None:
    """y ← matrix·x."""
    first, last = span(cuts, strip)
    for i in range(first, last):
        total = zero_of(x)
        for j in range(u64(matrix.shape[1])):
            total += matrix[i, j] * x[j]
        y[i] = total
