"""Values at a graph's vertices, from their differences along the edges of a spanning forest."""

import numpy as np

from ..jit import kernel
from .strips import Spans

Array = np.ndarray
u64 = np.uint64


@kernel
def span_mirrored(rows: Spans, least: Array, queue: Array, parents: Array, pairs: Array) -> None:
    """Span a matrix with sorted rows breadth first, in the order of ``queue``.

    Rows i and j are joined if |aᵢⱼ·aⱼᵢ| is positive, and at least leastᵢ·leastⱼ. Then j may get i
    as its parent, and those two entries as its column of ``pairs``. ``parents`` start as -1, and a
    root is its own.
    """
    starts, ends, columns, values = rows
    head = tail = 0
    for root in range(len(parents)):
        if parents[root] < 0:
            parents[root], queue[tail], tail = root, root, tail + 1
        while head < tail:
            i, head = queue[head], head + 1
            for k in range(u64(starts[i]), u64(ends[i])):
                j = columns[k]
                if parents[j] >= 0:
                    continue
                low, high = u64(starts[j]), u64(ends[j])
                while low < high:
                    middle = (low + high) >> u64(1)
                    low, high = (middle + u64(1), high) if columns[middle] < i else (low, middle)
                if low < ends[j] and columns[low] == i:
                    product = abs(1.0 * values[k] * values[low])
                    if product > 0 and product >= least[i] * least[j]:
                        parents[j], pairs[0, j], pairs[1, j] = i, values[k], values[low]
                        queue[tail], tail = j, tail + 1


@kernel
def spread_potentials(queue: Array, parents: Array, steps: Array, out: Array) -> None:
    """Give each vertex but a root its parent's row of ``out``, plus its own row of ``steps``.

    ``parents`` end as each vertex's root.
    """
    for j in queue:
        i = parents[j]
        if i != j:
            parents[j] = parents[i]
            for c in range(steps.shape[1]):
                out[j, c] = out[i, c] + steps[j, c]
