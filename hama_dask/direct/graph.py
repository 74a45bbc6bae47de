"""The graph of a sparse matrix, and the smaller graphs that an ordering works on."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..kernels.ordering import quotient
from ..kernels.views import frozen, unsigned

Array = np.ndarray

# Equal rows are looked for in this many stretches of this many rows, before they are in all.
_SAMPLES, _SAMPLE_ROWS = 16, 128
# Merging copies the graph, which pays only if this share of the vertices goes.
_LEAST_MERGED = 0.1


class Graph(NamedTuple):
    """A symmetric pattern with no duplicates. A vertex may list itself.

    So the pattern of a symmetric CSR matrix serves as it is. Sorted rows make ordering quicker.
    """

    starts: Array  # int64
    neighbours: Array  # int32


def graph_of(indptr: Array, indices: Array, symmetric: bool) -> Graph:
    """The pattern of A + Aᵀ. ``symmetric`` says that A's own pattern is known to be symmetric."""
    if not symmetric:
        size = len(indptr) - 1
        pattern = sp.csr_array((np.ones(len(indices), bool), indices, indptr), (size, size))
        turned = pattern.T.tocsr()
        if not (np.array_equal(indptr, turned.indptr) and np.array_equal(indices, turned.indices)):
            pattern = pattern + turned
            pattern.sort_indices()
            indptr, indices = pattern.indptr, pattern.indices
    return Graph(indptr.astype(np.int64, copy=False), indices.astype(np.int32, copy=False))


class Groups(NamedTuple):
    """Disjoint sets of a graph's vertices."""

    of_vertex: Array  # uint32; NOWHERE for a vertex that is in none
    starts: Array  # uint32, into members
    members: Array  # uint32

    @classmethod
    def of_twins(cls, twins: Array) -> "Groups":
        """Each vertex is with its twin, which is itself or an earlier one."""
        of_vertex, members = np.empty((2, len(twins)), np.uint32)
        starts = np.zeros(len(twins) + 2, np.uint32)
        count = quotient.gather_groups(twins, of_vertex, starts, members)
        return cls(of_vertex, starts[: count + 1], members)

    @classmethod
    def singly(cls, vertices: Array, size: int) -> "Groups":
        """A group for each of some vertices, out of ``size``."""
        starts = np.arange(len(vertices) + 1, dtype=np.uint32)
        of_vertex = np.full(size, quotient.NOWHERE, np.uint32)
        of_vertex[vertices] = starts[:-1]
        return cls(of_vertex, starts, vertices.astype(np.uint32, copy=False))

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
    def of(cls, graph: Graph) -> "Weighted":
        starts = frozen(graph.starts.astype(np.int64, copy=False))
        neighbours = frozen(unsigned(graph.neighbours.astype(np.int32, copy=False)))
        return cls(starts, neighbours, np.ones(len(starts) - 1, np.int32), np.empty(0, np.int32))

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def degrees(self) -> Array:
        return self.starts[1:] - self.starts[:-1]

    def contracted(self, groups: Groups, weights: Array | None = None) -> "Weighted":
        """The graph that has a vertex for each group."""
        count, room = len(groups.starts) - 1, len(self.neighbours) + 1
        starts = np.empty(count + 1, np.int64)
        neighbours, strengths = np.empty(room, np.uint32), np.empty(room, np.int32)
        quotient.contract(
            self.starts, self.neighbours, self.strengths, groups.of_vertex,
            0, groups.starts, groups.members, np.zeros(count, np.uint64),
            starts, neighbours, strengths,
        )  # fmt: skip
        if weights is None:
            weights = np.add.reduceat(self.weights[groups.members], groups.starts[:-1], dtype="i4")
        edges = starts[-1]
        return Weighted(frozen(starts), frozen(neighbours[:edges]), weights, strengths[:edges])


def paired(graph: Weighted, partners: Array) -> tuple[Weighted, Groups]:
    """The graph in which each vertex is merged with its partner, if that is not -1."""
    twins = np.minimum(np.arange(graph.size, dtype=np.uint32), partners.astype(np.uint32))
    groups = Groups.of_twins(twins)
    return graph.contracted(groups), groups


def compressed(graph: Weighted) -> tuple[Weighted, Groups] | None:
    """The graph in which neighbours with equal rows are merged (Ashcraft, 1995), if many are."""

    def twins_of(first: int, last: int) -> Array:
        twins = np.empty(last - first, np.uint32)
        quotient.find_twins(graph.starts, graph.neighbours, first, twins)
        return twins

    firsts = np.linspace(0, graph.size, _SAMPLES, endpoint=False, dtype=int).tolist()
    stretches = [(first, min(first + _SAMPLE_ROWS, graph.size)) for first in firsts]
    merged = np.concatenate([twins_of(*rows) != np.arange(*rows) for rows in stretches])
    if merged.mean() < _LEAST_MERGED:
        return None
    groups = Groups.of_twins(twins_of(0, graph.size))
    weights = np.add.reduceat(graph.weights[groups.members], groups.starts[:-1], dtype=np.int32)
    # One member's row tells all.
    leaders = groups.members[groups.starts[:-1]]
    one_each = Groups(groups.of_vertex, np.arange(len(groups.starts), dtype=np.uint32), leaders)
    return graph.contracted(one_each, weights), groups
