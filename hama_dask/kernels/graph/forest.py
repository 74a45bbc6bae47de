"""Union-find. A parent is never greater than its child, so a root is its tree's least vertex."""

import numpy as np

from ..jit import kernel

Array = np.ndarray


@kernel
def unite(parent: Array, left: Array, right: Array) -> None:
    """Join each left vertex to its right one, by Rem's method with splicing."""
    for k in range(len(left)):
        a, b = np.uint64(left[k]), np.uint64(right[k])
        while parent[a] != parent[b]:
            if parent[a] < parent[b]:
                a, b = b, a
            above = np.uint64(parent[a])
            parent[a] = parent[b]
            if above == a:
                break
            a = above


@kernel
def number(parent: Array) -> None:
    """Replace each parent by the number of its tree; trees count in the order of their roots."""
    count = 0
    for i in range(len(parent)):
        if parent[i] == i:
            parent[i] = count
            count += 1
        else:
            parent[i] = parent[parent[i]]


@kernel
def renumber(groups: Array, new: Array, out: Array) -> None:
    """Number groups in the order in which they first occur. ``new`` has -1 for each group."""
    count = 0
    for i in range(len(groups)):
        if new[groups[i]] < 0:
            new[groups[i]] = count
            count += 1
        out[i] = new[groups[i]]
