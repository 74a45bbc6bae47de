"""Telling from a sample of rows whether a matrix has several unknowns at each point."""

import numpy as np
import scipy.sparse as sp

from ...kernels.sparse.csr import row_slice
from ...kernels.sparse.ordering import entries_of
from ...operators.vector import Vector

Array = np.ndarray
# The largest node, and the share of the rows that must agree on its size.
_MOST_UNKNOWNS, _AGREEING = 8, 0.7
# Blocks count as nodes if they are this share of the way from a scalar problem's to being full.
_FULLER = 0.3
# The consecutive rows that vote on the size.
_VOTERS = 1200
# The scattered rows that tell fields from a single one, and the entries that are read of each.
_PROBES, _PROBED_ENTRIES = 24, 400
# A sum of entries has not cancelled if it has this share of their sizes, and this many times the
# sum of the whole row.
_NOT_CANCELLED, _OVER_ROW_SUM = 1e-3, 10


def node_layout(blocks: Vector) -> tuple[int, bool]:
    """The unknowns of a node, and whether nodes go by index; see ``find_nodes``. Communicates.

    ``blocks`` has the first rows and columns of each part.
    """
    comm, indices = blocks.map.comm, blocks.map.indices
    votes = comm.total(_size_votes, blocks, indices)
    votes[:, :2], needed = 0, _AGREEING * blocks.map.size
    if votes.max() < needed:
        return 1, True
    by_index = bool(votes[0].max() < needed)
    size = int(votes[int(by_index)].argmax())
    single, probed = comm.total(_count_single_field, blocks, indices, size, by_index)
    return (1, True) if 2 * single > probed else (size, by_index)


def _size_votes(A: sp.csr_array, indices: Array) -> Array:
    """For each size, about how many of the part's rows lie in nodes of that size.

    The first row counts rows with equal columns. The second is for matrices whose zeros were
    dropped: it takes each so many global ``indices`` for a node, if their blocks are nearly full.
    """
    n, votes = A.shape[0], np.zeros((2, _MOST_UNKNOWNS + 1))
    top = max(0, n // 2 - _VOTERS // 2)
    sample = row_slice(A, top, min(n, top + _VOTERS))
    lengths = np.diff(sample.indptr)
    rows, coupled = np.repeat(np.arange(len(lengths)), lengths), lengths > 1
    if not coupled.any():
        return votes
    keys = _column_keys(rows, sample.indices, len(lengths))
    _, group, sizes = np.unique(keys[coupled], return_inverse=True, return_counts=True)
    votes[0] = np.bincount(sizes[group], minlength=_MOST_UNKNOWNS + 1)[: _MOST_UNKNOWNS + 1]
    votes[0] *= len(indices) / coupled.sum()
    down, across = indices[rows + top].astype(np.int64), indices[sample.indices]
    for size in 2, 3:
        blocks = 1 + np.count_nonzero(np.diff(np.sort(down // size << 31 ^ across // size)))
        # The rows of a scalar problem fill one place in ``size``, or a little more.
        votes[1, size] = len(indices) * (
            sample.nnz > (_FULLER + (1 - _FULLER) / size) * blocks * size**2
        )
    return votes


def _column_keys(rows: Array, columns: Array, count: int) -> Array:
    """A number for each of ``count`` rows, which is the same for rows with equal columns."""
    return np.bincount(rows, np.floor(np.cos(columns * 1.0) * 2.0**20), count)


def _count_single_field(A: sp.csr_array, indices: Array, size: int, by_index: bool) -> Array:
    """How many of some rows show that their node is all one field, and how many were tried.

    The unknowns of a discontinuous or high-order element have equal columns too. But where there
    are several fields, a row's entries cancel within each, and not only in all.
    """
    picked = np.arange(0, A.shape[0], A.shape[0] // _PROBES | 1)
    which, at = entries_of(A.indptr, picked, _PROBED_ENTRIES)
    used, local = np.unique(np.append(picked, A.indices[at]), return_inverse=True)
    places = indices[used]
    if not by_index:
        rows, entries = entries_of(A.indptr, used, _PROBED_ENTRIES)
        keys = _column_keys(rows, A.indices[entries], len(used))
        order = np.lexsort((places, keys))
        places[order] = np.arange(len(used)) - keys[order].searchsorted(keys[order])
    fields, values = places[local] % size, A.data[at]
    same_field = fields[which] == fields[len(picked) :]
    sums = np.zeros((len(picked), 3), np.result_type(values.dtype, float))
    np.add.at(sums, which, np.column_stack([values * same_field, values, abs(values)]))
    own, whole, sizes = abs(sums).T
    single = own > np.maximum(_NOT_CANCELLED * sizes, _OVER_ROW_SUM * whole)
    return np.array([single.sum(), len(picked)])
