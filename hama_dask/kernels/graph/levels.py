"""Breadth-first search of a graph that one task holds.

Levels are then final when first found, so a bit for each vertex says whether it has been seen.
Those bits stay in cache, where the labels that ``frontier`` must compare would not.
"""

import numpy as np
import scipy.sparse as sp

from ..jit import kernel
from ..prefetch import prefetch

Array = np.ndarray
u64 = np.uint64
# How many vertices ahead in the queue a row is fetched.
_AHEAD = 8


def levels_from(block: sp.csr_array, sources: Array) -> Array:
    """The fewest edges from any of the distinct ``sources`` to each vertex, or -1."""
    n = block.shape[0]
    levels, seen = np.full(n, -1, np.int64), np.zeros(n // 64 + 1, u64)
    _search(block.indptr, block.indices, sources, np.empty(n, block.indices.dtype), seen, levels)
    return levels


@kernel
def _search(
    indptr: Array, indices: Array, sources: Array, queue: Array, seen: Array, levels: Array
) -> None:
    for at, source in enumerate(sources):
        queue[at] = source
        seen[source >> 6] |= u64(1) << u64(source & 63)
    head, tail, level = 0, len(sources), 0
    while head < tail:
        end = tail
        for at in range(head, end):
            if at + 2 * _AHEAD < tail:
                prefetch(indptr, queue[u64(at + 2 * _AHEAD)])
                soon = indptr[u64(queue[u64(at + _AHEAD)])]
                prefetch(indices, soon)
                prefetch(indices, soon + 16)
            i = u64(queue[u64(at)])
            levels[i] = level
            for k in range(u64(indptr[i]), u64(indptr[i + u64(1)])):
                j = u64(indices[k])
                word, bit = j >> u64(6), u64(1) << (j & u64(63))
                if not seen[word] & bit:
                    seen[word] |= bit
                    queue[u64(tail)] = j
                    tail += 1
        head, level = end, level + 1
