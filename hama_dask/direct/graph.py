"""The graph of a sparse matrix, and the smaller graphs that an ordering works on."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..kernels.ordering import quotient
from ..kernels.sparse.strips import uneven_strips
from ..kernels.team import launch, strip_count
from ..kernels.vector import elementwise
from ..kernels.views import frozen, unsigned

Array = np.ndarray

# Equal rows are looked for in the first rows of each stretch of the graph, and only then in all.
_STRETCHES, _SAMPLE_ROWS = 32, 64
# Merging copies the graph, which pays only if this share of the vertices goes.
_LEAST_MERGED = 0.1
# A row is dense if it has this many times the entries of the mean row, and this many times √n.
_DENSE_OVER_MEAN, _DENSE_OVER_ROOT = 10, 5
# Each strip of a contraction needs a word for every group.
_MOST_STRIPS = 16


class Adjacency(NamedTuple):
    """A symmetric pattern with no duplicates. A vertex may list itself.

    So the pattern of a symmetric CSR matrix serves as it is. Sorted rows make ordering quicker.
    """

    starts: Array  # int64
    neighbours: Array  # int32

    @classmethod
    def of(cls, indptr: Array, indices: Array) -> "Adjacency":
        return cls(indptr.astype(np.int64, copy=False), indices.astype(np.int32, copy=False))


def graph_of(
    indptr: Array, indices: Array, symmetric: bool, turned: sp.csr_array | None = None
) -> Adjacency:
    """The pattern of A + Aᵀ, for a canonical A. ``turned`` is Aᵀ, if that is at hand.

    ``symmetric`` says that A's own pattern is known to be symmetric.
    """
    own = Adjacency.of(indptr, indices)
    if symmetric:
        return own
    if turned is None:
        shape = (len(indptr) - 1,) * 2
        turned = sp.csr_array((np.ones(len(indices), bool), indices, indptr), shape).T.tocsr()
    if np.array_equal(indptr, turned.indptr) and np.array_equal(indices, turned.indices):
        return own
    both = *map(frozen, own), *map(frozen, Adjacency.of(turned.indptr, turned.indices))
    strips, starts = uneven_strips(len(indices)), np.zeros(len(indptr), np.int64)
    launch(quotient.unite, strips, strips, *both, starts, np.empty(0, np.int32))
    neighbours = np.empty(np.cumsum(starts, out=starts)[-1], np.int32)
    launch(quotient.unite, strips, strips, *both, starts, neighbours)
    return Adjacency(starts, neighbours)


class Groups(NamedTuple):
    """Disjoint sets of a graph's vertices."""

    of_vertex: Array  # uint32; NOWHERE for a vertex that is in none
    starts: Array  # uint32, into members
    members: Array  # uint32

    @classmethod
    def following(cls, leaders: Array) -> "Groups":
        """Each vertex is with its leader, which is itself or an earlier vertex."""
        of_vertex, members = np.empty((2, len(leaders)), np.uint32)
        starts = np.zeros(len(leaders) + 2, np.uint32)
        count = quotient.gather_groups(leaders, of_vertex, starts, members)
        return cls(of_vertex, starts[: count + 1], members)

    @property
    def leaders(self) -> Array:
        return self.members.take(self.starts[:-1])

    def expanded(self, order: Array) -> Array:
        """The members of the groups, in the order given."""
        ones = np.ones(len(self.members), bool)
        lists = ones, self.members.view(np.int32), self.starts.view(np.int32)
        return sp.csr_array(lists, (len(order), len(self.of_vertex)))[order].indices


class Weighted(NamedTuple):
    """A graph as the kernels take it, whose vertices may each stand for several unknowns."""

    starts: Array  # int64, read-only
    neighbours: Array  # uint32, read-only
    weights: Array  # int32
    strengths: Array  # int32: the edges that each edge stands for, or empty for 1

    @classmethod
    def of(cls, graph: Adjacency) -> "Weighted":
        starts = frozen(graph.starts.astype(np.int64, copy=False))
        neighbours = frozen(unsigned(graph.neighbours.astype(np.int32, copy=False)))
        weights = elementwise.fill(np.empty(len(starts) - 1, np.int32), 1)
        return cls(starts, neighbours, weights, np.empty(0, np.int32))

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def degrees(self) -> Array:
        return elementwise.apply(np.subtract, self.starts[1:], self.starts[:-1])

    @property
    def most_degree(self) -> float:
        """A row with more entries is dense."""
        mean = len(self.neighbours) / self.size
        return max(_DENSE_OVER_MEAN * mean, _DENSE_OVER_ROOT * self.size**0.5)

    def on(self, vertices: Array) -> "Weighted":
        """The subgraph on some vertices, which are numbered as they are listed."""
        starts = np.arange(len(vertices) + 1, dtype=np.uint32)
        of_vertex = np.full(self.size, quotient.NOWHERE, np.uint32)
        of_vertex[vertices] = starts[:-1]
        return self.contracted(Groups(of_vertex, starts, vertices.astype(np.uint32, copy=False)))

    def contracted(self, groups: Groups) -> "Weighted":
        """The graph that has a vertex for each group."""
        count = len(groups.starts) - 1
        strips = max(1, min(strip_count(len(self.neighbours)), _MOST_STRIPS, count))
        firsts = np.arange(strips + 1) * count // strips
        weights, edges = np.empty(count, np.int32), np.empty(strips, np.int64)
        launch(
            quotient.measure_groups, strips, firsts, self.starts, self.weights,
            groups.starts, groups.members, weights, edges,
        )  # fmt: skip
        rooms = np.r_[0, np.cumsum(edges + 1)]
        starts = np.zeros(count + 1, np.int64)
        neighbours, strengths = np.empty(rooms[-1], np.uint32), np.empty(rooms[-1], np.int32)
        launch(
            quotient.contract, strips, firsts, self.starts, self.neighbours, self.strengths,
            *groups, np.zeros((strips, count), np.uint64), rooms, starts[1:], neighbours, strengths,
        )  # fmt: skip
        used = list(map(slice, rooms, starts[firsts[1:]]))
        gaps = rooms[:-1] - np.cumsum([0, *(span.stop - span.start for span in used[:-1])])
        starts[1:] -= np.repeat(gaps, np.diff(firsts))
        neighbours = np.concatenate([neighbours[span] for span in used])
        strengths = np.concatenate([strengths[span] for span in used])
        return Weighted(frozen(starts), frozen(neighbours), weights, strengths)


def paired(graph: Weighted, partners: Array) -> tuple[Weighted, Groups]:
    """The graph in which each vertex is merged with its partner, if that is not -1."""
    vertices = np.arange(graph.size, dtype=np.uint32)
    groups = Groups.following(np.minimum(vertices, partners.astype(np.uint32)))
    return graph.contracted(groups), groups


def share_of_twins(graph: Weighted) -> float:
    """About what share of the vertices :func:`compressed` would take away."""
    bounds = np.arange(_STRETCHES + 1) * graph.size // _STRETCHES
    firsts, lasts = bounds[:-1], np.minimum(bounds[:-1] + _SAMPLE_ROWS, bounds[1:])
    sample = np.concatenate(list(map(np.arange, firsts, lasts)))
    twins = _twins(graph, firsts, lasts)[sample]
    share = np.count_nonzero(twins != sample) / max(len(sample), 1)
    return float(share) if share >= _LEAST_MERGED else 0.0


def compressed(graph: Weighted) -> tuple[Weighted, Groups] | None:
    """The graph in which neighbours with equal rows are merged (Ashcraft, 1995), if many are."""
    if not share_of_twins(graph):
        return None
    bounds = np.arange(_STRETCHES + 1) * graph.size // _STRETCHES
    groups = Groups.following(_twins(graph, bounds[:-1], bounds[1:]))
    weights = np.bincount(groups.of_vertex, graph.weights).astype(np.int32)
    return graph.on(groups.leaders)._replace(weights=weights), groups


def _twins(graph: Weighted, firsts: Array, lasts: Array) -> Array:
    twins = np.empty(graph.size, np.uint32)
    launch(quotient.find_twins, len(firsts), firsts, lasts, *graph[:2], twins)
    return twins
