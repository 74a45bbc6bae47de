"""Numbering unknowns along a flow (Bey and Wittum, 1997).

Row i is *downwind* of row j if aᵢⱼ far outweighs aⱼᵢ, as upwind differences make it. If each row
follows those that it is downwind of, the matrix is nearly triangular.
"""

import numpy as np
import scipy.sparse as sp

from ..jit import kernel
from .strips import Spans, on_strips, rows_of, span

Array = np.ndarray
u64 = np.uint64
# An entry runs one way if it is this many times its mirror image.
_ONE_WAY = 2
# There is a flow if that holds for the largest entry of this share of the rows. An order that
# follows only weak entries would scatter the strong ones, and the factors would lose by it.
_CARRIED = 0.2
# A new order must leave this many times fewer entries against the flow than the old one.
_FEWER = 4


def downwind_order(block: sp.csr_array, cuts: Array) -> tuple[bool, Array | None]:
    """Whether there is a flow within these strips, and a new order for each strip's rows.

    There is no order unless it leaves far fewer rows before their sources. Rows must be sorted.
    """
    rows, marks = rows_of(block), np.zeros(block.nnz, bool)
    below, above, carried = on_strips(_mark_one_way, cuts, rows, marks)
    flows = carried > _CARRIED * block.shape[0]
    if not (flows and below and above):
        return flows, None
    order = np.empty(block.shape[0], block.indices.dtype)
    against = on_strips(_depth_first, cuts, rows, marks, order)
    return True, order if _FEWER * against < min(below, above) else None


@kernel
def _mark_one_way(strip: int, cuts: Array, rows: Spans, marks: Array) -> tuple[int, int, int]:
    """Counts the marked entries below the diagonal and above it, and the rows whose largest
    entry off the diagonal is marked."""
    starts, ends, indices, data = rows
    first, last = span(cuts, strip)
    # Rows come in order, so each row's cursor only moves forward.
    cursor, below, above, carried = starts[first:last].copy(), 0, 0, 0
    for i in range(first, last):
        one_way = two_way = 0.0
        for k in range(u64(starts[i]), u64(ends[i])):
            j = u64(indices[k])
            if j - first < last - first:
                at, end = u64(cursor[j - first]), u64(ends[j])
                while at < end and indices[at] < i:
                    at += u64(1)
                cursor[j - first] = at
                mirror = abs(data[at]) if at < end and indices[at] == i else 0
                marks[k] = abs(data[k]) > _ONE_WAY * mirror
                if marks[k]:
                    one_way = max(one_way, abs(data[k]))
                elif j != i:
                    two_way = max(two_way, abs(data[k]))
                below += int(marks[k] and j < i)
                above += int(marks[k] and j > i)
        carried += int(one_way > two_way)
    return below, above, carried


@kernel
def _depth_first(strip: int, cuts: Array, rows: Spans, marks: Array, order: Array) -> int:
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
