"""How many entries the factors of a sparse matrix will have, before they are made."""

import numpy as np

from ..jit import kernel

Array = np.ndarray


@kernel
def count_fill(indptr: Array, indices: Array, most: float) -> tuple[float, float]:
    """The entries below the diagonal of a Cholesky factor, and the sum of its columns' squares.

    Only entries to the left of the diagonal are read. It gives up, with infinity, beyond ``most``.
    Row i of the factor is what its entries reach on their way up the elimination tree (Liu, 1990).
    """
    n = len(indptr) - 1
    parent, seen, counts = np.full(n, -1), np.full(n, -1), np.zeros(n)
    total = 0.0
    for i in range(n):
        seen[i] = i
        for k in range(indptr[i], indptr[i + 1]):
            j = np.int64(indices[k])
            while j < i and seen[j] != i:
                seen[j] = i
                counts[j] += 1
                total += 1
                if parent[j] < 0:
                    parent[j] = i
                j = parent[j]
        if total > most:
            return np.inf, np.inf
    squares = 0.0
    for count in counts:
        squares += count * count
    return total, squares
