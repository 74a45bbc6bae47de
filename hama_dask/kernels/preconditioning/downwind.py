"""Numbering unknowns along a flow (Bey and Wittum, 1997).

Row i is *downwind* of row j if aᵢⱼ far outweighs aⱼᵢ, as upwind differences make it. If each row
follows those that it is downwind of, the matrix is nearly triangular.
"""

import numpy as np
import scipy.sparse as sp

from ..jit import kernel
from .strips import Rows, on_strips, rows_of, span

Array = np.ndarray
u64 = np.uint64


def downwind_order(block: sp.csr_array, cuts: Array) -> tuple[int, Array | None]:
    """How many entries within these strips run one way, and a new order for each strip's rows.

    There is no order unless it leaves far fewer rows before their sources. Rows must be sorted.
    """
    rows, marks = rows_of(block), np.zeros(block.nnz, bool)
    below, above = on_strips(_mark_one_way, cuts, rows, marks)
    if not (below and above):
        return below + above, None
    order = np.empty(block.shape[0], block.indices.dtype)
    against = on_strips(_depth_first, cuts, rows, marks, order)
    return below + above, order if 4 * against < min(below, above) else None


@kernel
def _mark_one_way(strip: int, cuts: Array, rows: Rows, marks: Array) -> tuple[int, int]:
    """Gives how many marked entries lie below the diagonal, and how many above."""
    starts, ends, indices, data = rows
    first, last = span(cuts, strip)
    # Rows come in order, so each row's cursor only moves forward.
    cursor, below, above = starts[first:last].copy(), 0, 0
    for i in range(first, last):
        for k in range(u64(starts[i]), u64(ends[i])):
            j = u64(indices[k])
            if j - first < last - first:
                at, end = u64(cursor[j - first]), u64(ends[j])
                while at < end and indices[at] < i:
                    at += u64(1)
                cursor[j - first] = at
                mirror = abs(data[at]) if at < end and indices[at] == i else 0
                marks[k] = abs(data[k]) > 2 * mirror
                below += int(marks[k] and j < i)
                above += int(marks[k] and j > i)
    return below, above


@kernel
def _depth_first(strip: int, cuts: Array, rows: Rows, marks: Array, order: Array) -> int:
    """List each row after those that its marked entries name. Counts those that close a cycle."""
    first, last = cuts[strip], cuts[strip + 1]
    cursor, ends, indices = rows[0][first:last].copy(), rows[1][first:last], rows[2]
    unseen, on_path, listed = 0, 1, 2
    state, path = np.zeros(last - first, np.uint8), np.empty(last - first, order.dtype)
    count, against = first, 0
    for start in range(last - first):
        depth, path[0] = int(state[start] == unseen), start
        while depth:
            i = path[depth - 1]
            state[i], k = on_path, cursor[i]
            if k == ends[i]:
                order[count], state[i] = first + i, listed
                count, depth = count + 1, depth - 1
                continue
            cursor[i] += 1
            j = np.int64(indices[k]) - first
            if marks[k] and state[j] == unseen:
                path[depth] = j
                depth += 1
            else:
                against += marks[k] and state[j] == on_path
    return against
