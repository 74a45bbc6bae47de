"""Statistics of columns, from entries in any order."""

import numpy as np

from .jit import kernel

Array = np.ndarray


@kernel
def add_deviations(columns: Array, values: Array, factor: float, means: Array, sums: Array) -> None:
    """Add 1, d and d² to ``sums[column]`` for each entry, where d = factor·value - mean."""
    for k in range(len(columns)):
        j = np.uint64(columns[k])
        d = factor * values[k] - means[j]
        sums[j, 0] += 1
        sums[j, 1] += d
        sums[j, 2] += d * d
