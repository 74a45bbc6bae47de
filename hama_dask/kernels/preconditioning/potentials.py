"""Values at a graph's vertices, from their differences along its edges."""

import numpy as np

from ..jit import kernel

Array = np.ndarray


@kernel
def spread_potentials(indptr: Array, indices: Array, steps: Array, root: Array, out: Array) -> None:
    """Span the graph breadth first, adding an edge's row of ``steps`` on crossing it.

    ``root`` starts as -1, and ends as each vertex's root. Roots keep their row of ``out``.
    """
    queue = np.empty(len(root), np.int64)
    for start in range(len(root)):
        if root[start] >= 0:
            continue
        root[start], queue[0], head, tail = start, start, 0, 1
        while head < tail:
            i, head = queue[head], head + 1
            for k in range(indptr[i], indptr[i + 1]):
                j = indices[k]
                if root[j] < 0:
                    root[j], queue[tail], tail = start, j, tail + 1
                    for c in range(steps.shape[1]):
                        out[j, c] = out[i, c] + steps[k, c]
