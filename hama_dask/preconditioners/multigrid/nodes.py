"""Aggregates for systems with several unknowns at each point, as in elasticity.

Whole *nodes* are aggregated, and each aggregate gets one coarse unknown for each vector of the near
null space (Vaněk, Mandel and Brezina, 1996).
"""

from dataclasses import replace

import numpy as np

from ...kernels.preconditioning import nodes as loops
from ...kernels.preconditioning.strips import Spans, even_cuts, on_strips
from ...kernels.sparse.csr import index_dtype
from .aggregates import Pairing, aggregate, led_by
from .prolongation import Prolongation

Array = np.ndarray


def find_nodes(rows: Spans, cuts: Array, indices: Array, size: int, by_index: bool) -> Prolongation:
    """Each unknown's node: ``size`` consecutive global ``indices``, or rows with equal columns."""
    n = len(indices)
    leaders, tallies = np.empty(n, index_dtype(n)), np.empty(len(cuts) - 1, np.int64)
    if by_index:
        _, first, numbers = np.unique(indices // size, return_index=True, return_inverse=True)
        leaders[:], tallies[:] = first[numbers], np.diff(np.sort(first).searchsorted(cuts))
    else:
        on_strips(loops.hash_columns, cuts, rows, keys := np.empty(n, np.uint64))
        on_strips(loops.lead_nodes, cuts, rows, keys, leaders, tallies)
    return led_by(leaders, cuts, tallies)


def translations(nodes: Prolongation, indices: Array, size: int, by_index: bool) -> Array:
    """A column for each place in a node, with ones for the unknowns in that place."""
    places = indices % size
    if not by_index:
        order = np.lexsort((indices, nodes.aggregates))
        ranks = np.arange(len(order)) - nodes.members.starts[nodes.aggregates[order]]
        places[order] = ranks % size
    return np.eye(size)[places]


def aggregate_nodes(
    rows: Spans, sizes: Array, left_out: Array, nodes: Prolongation, passes: int
) -> Prolongation:
    """Aggregates of whole nodes, which are coupled as strongly as their block is large."""
    nodes = Prolongation(np.where(left_out, -1, nodes.aggregates), nodes.count, nodes.cuts)
    graph = replace(nodes, weights=sizes[:, None] ** -0.5).summed(rows, magnitudes=True)
    cuts = even_cuts(nodes.count, len(nodes.cuts) - 1)
    degrees, alone = np.empty(nodes.count), np.empty(nodes.count, bool)
    # This makes it like the matrix of a scalar problem.
    on_strips(loops.make_laplacian, cuts, *graph[:2], graph[3].base, degrees, alone)
    return nodes.followed_by(aggregate(graph, cuts, degrees, alone, Pairing(passes))[0])


def fit(groups: Prolongation, vectors: Array, sizes: Array) -> tuple[Prolongation, Array]:
    """A P with Pᴴ·diag(sizes)·P = I, and the coarse vectors that it turns into ``vectors``."""
    *members, batches = groups.members
    weights = np.zeros(vectors.shape, vectors.dtype)
    coarse = np.zeros((groups.count * weights.shape[1], weights.shape[1]), weights.dtype)
    on_strips(loops.orthonormalise, batches, *members, vectors, sizes, weights, coarse)
    return replace(groups, weights=weights), coarse
