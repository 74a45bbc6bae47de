"""Aggregates for systems with several unknowns at each point, as in elasticity.

Whole *nodes* are aggregated, and each aggregate gets one coarse unknown for each vector of the near
null space (Vaněk, Mandel and Brezina, 1996).
"""

import numpy as np
import scipy.sparse as sp

from ...kernels.preconditioning import aggregation
from ...kernels.sparse.csr import index_dtype, row_slice
from ...operators.row_matrix import unsorted
from .aggregates import aggregate
from .prolongation import Prolongation, arrays

Array = np.ndarray
_MOST_UNKNOWNS, _SAMPLE = 8, 1200


def node_size_votes(A: sp.csr_array, indices: Array) -> Array:
    """For each size, the share of a sample of rows that lie in nodes of that size, times the rows.

    The first row counts rows with equal columns. The second is for matrices whose zeros were
    dropped: it takes each so many global ``indices`` for a node, if their blocks are nearly full.
    """
    n, votes = A.shape[0], np.zeros((2, _MOST_UNKNOWNS + 1))
    top = max(0, n // 2 - _SAMPLE // 2)
    sample = row_slice(A, top, min(n, top + _SAMPLE))
    lengths = np.diff(sample.indptr)
    rows, coupled = np.repeat(np.arange(len(lengths)), lengths), lengths > 1
    if not coupled.any():
        return votes
    keys = np.bincount(rows, np.floor(np.cos(sample.indices * 1.0) * 2.0**20), len(lengths))
    _, group, sizes = np.unique(keys[coupled], return_inverse=True, return_counts=True)
    votes[0] = np.bincount(np.minimum(sizes[group], _MOST_UNKNOWNS + 1), minlength=10)[:-1]
    votes[0] *= len(indices) / coupled.sum()
    down, across = indices[rows + top].astype(np.int64), indices[sample.indices]
    for size in 2, 3:
        blocks = 1 + np.count_nonzero(np.diff(np.sort(down // size << 31 ^ across // size)))
        # The rows of a scalar problem fill one place in ``size``, or a little more.
        votes[1, size] = len(indices) * (sample.nnz > (0.3 + 0.7 / size) * blocks * size**2)
    return votes


def find_nodes(A: sp.csr_array, indices: Array, size: int, by_index: bool) -> Prolongation:
    """Each unknown's node: ``size`` consecutive global ``indices``, or rows with equal columns."""
    nodes = np.empty(A.shape[0], index_dtype(A.shape[0]))
    if not by_index:
        return Prolongation(nodes, aggregation.find_nodes(arrays(A), nodes))
    _, first, numbers = np.unique(indices // size, return_index=True, return_inverse=True)
    nodes[:] = np.argsort(np.argsort(first))[numbers]  # Nodes keep the order of the rows.
    return Prolongation(nodes, len(first))


def translations(nodes: Prolongation, indices: Array, size: int, by_index: bool) -> Array:
    """A column for each place in a node, with ones for the unknowns in that place."""
    places = indices % size
    if not by_index:
        order = np.lexsort((indices, nodes.aggregates))
        ranks = np.arange(len(order)) - nodes.members()[0][nodes.aggregates[order]]
        places[order] = ranks % size
    return np.eye(size)[places]


def aggregate_nodes(
    A: sp.csr_array, diagonal: Array, left_out: Array, nodes: Prolongation, passes: int
) -> Prolongation:
    """Aggregates of whole nodes, which are coupled as strongly as their block is large."""
    nodes = Prolongation(np.where(left_out, -1, nodes.aggregates), nodes.count)
    sizes = unsorted(np.abs(A.data), A.indices, A.indptr, A.shape)
    graph = Prolongation(nodes.aggregates, nodes.count, diagonal[:, None] ** -0.5).galerkin(sizes)
    del sizes
    rows = np.repeat(np.arange(nodes.count), np.diff(graph.indptr))
    graph.data = -(graph.data**2) * (rows != graph.indices)
    degrees = -np.bincount(rows, graph.data, nodes.count)
    # This makes it a graph Laplacian, like the matrix of a scalar problem.
    graph.data[rows == graph.indices] = degrees[rows[rows == graph.indices]]
    alone = np.diff(graph.indptr) == 0
    groups, _ = aggregate(graph, np.where(degrees > 0, degrees, 1), alone, passes, 0.0)
    aggregation.renumber(nodes.aggregates, groups.aggregates)
    return Prolongation(nodes.aggregates, groups.count)


def fit(groups: Prolongation, vectors: Array, diagonal: Array) -> tuple[Prolongation, Array]:
    """A P with PᴴDP = I, and the coarse vectors that it turns into ``vectors``."""
    root = np.sqrt(diagonal)[:, None]
    weights = np.ascontiguousarray(vectors * root)
    coarse = np.zeros((groups.count * weights.shape[1], weights.shape[1]), weights.dtype)
    aggregation.orthonormalise(*groups.members(), weights, coarse)
    weights /= root
    return Prolongation(groups.aggregates, groups.count, weights), coarse
