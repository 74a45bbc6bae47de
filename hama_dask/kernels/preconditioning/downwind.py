"""Numbering unknowns along a flow (Bey and Wittum, 1997).

Row i is *downwind* of row j if aᵢⱼ far outweighs aⱼᵢ, as upwind differences make it. If each row
follows those that it is downwind of, the matrix is nearly triangular.
"""

import numpy as np
import scipy.sparse as sp

from ..jit import kernel

Array = np.ndarray
u64 = np.uint64


def downwind_order(block: sp.csr_array) -> Array | None:
    """For a block with sorted rows. None unless it leaves far fewer rows before their sources."""
    marks, order = np.zeros(block.nnz, bool), np.empty(block.shape[0], block.indices.dtype)
    below, above = _mark_one_way(block.indptr, block.indices, block.data, marks)
    if not (below and above):
        return None
    against = _depth_first(block.indptr, block.indices, marks, order)
    return order if 4 * against < min(below, above) else None


@kernel
def _mark_one_way(indptr: Array, indices: Array, data: Array, marks: Array) -> tuple[int, int]:
    """Gives how many marked entries lie below the diagonal, and how many above."""
    # Rows come in order, so each row's cursor only moves forward.
    cursor, below, above = indptr[:-1].copy(), 0, 0
    for i in range(len(cursor)):
        for k in range(u64(indptr[i]), u64(indptr[i + 1])):
            j = u64(indices[k])
            at, end = u64(cursor[j]), u64(indptr[j + u64(1)])
            while at < end and indices[at] < i:
                at += u64(1)
            cursor[j] = at
            mirror = abs(data[at]) if at < end and indices[at] == i else 0
            marks[k] = abs(data[k]) > 2 * mirror
            below += marks[k] and indices[k] < i
            above += marks[k] and indices[k] > i
    return below, above


@kernel
def _depth_first(indptr: Array, indices: Array, marks: Array, order: Array) -> int:
    """List each row after those that its marked entries name. Counts those that close a cycle."""
    cursor, path = indptr[:-1].copy(), np.empty_like(order)
    unseen, on_path, listed = 0, 1, 2
    state, count, against = np.zeros(len(order), np.uint8), 0, 0
    for start in range(len(order)):
        depth, path[0] = int(state[start] == unseen), start
        while depth:
            i = path[depth - 1]
            state[i], k = on_path, cursor[i]
            if k == indptr[i + 1]:
                order[count], state[i] = i, listed
                count, depth = count + 1, depth - 1
                continue
            cursor[i] += 1
            if marks[k] and state[indices[k]] == unseen:
                path[depth] = indices[k]
                depth += 1
            else:
                against += marks[k] and state[indices[k]] == on_path
    return against
