"""The order in which to eliminate a sparse matrix's unknowns, and the supernodes that it gives."""

from typing import NamedTuple

import numpy as np

from ..kernels.ordering import tree as tree_kernels
from ..kernels.sparse.ordering import inverse
from ..kernels.team import team_size
from .dissection import LEAF_VERTICES, dissected
from .dissection_tree import tree_of
from .graph import Adjacency, Weighted, compressed, paired, share_of_twins
from .ordering_estimate import LEAST_BALL, extrapolated
from .ordering_tree import NO_LIMIT, Limit, TooMuchFill, Tree, whole_elimination

__all__ = ["Limit", "Ordering", "TooMuchFill", "estimate", "ordered", "working_bytes"]

Array = np.ndarray

# The given order is kept if L has at most this many entries for each of A's lower triangle. A few
# rows may have more, so that a band can have gaps.
_GIVEN_GROWTH, _GIVEN_CREDIT = 2.0, 4096.0
# Minimum fill gets this much work for each edge before dissection is tried: enough for most graphs.
_FIRST_WORK = 20
# Dissection would take longer than it could save of this many flops, and this many for each edge.
_CHEAP_FLOPS, _CHEAP_PER_EDGE = 1e8, 3000
# After dissection, minimum fill may go on for about a quarter of the time that the flops will take.
_FLOPS_PER_WORK = 500
# A network has fewer entries in a mean row than any mesh, and about as many in L as in A.
_NETWORK_DEGREE, _NETWORK_FILL = 4.5, 2.5
#: A smaller graph is ordered as quickly as samples of it are.
LEAST_SAMPLED = 3 * LEAST_BALL
# Bytes for each vertex and each edge, as tracemalloc shows them: for a mesh; more for each of its
# leaves that is being ordered; and for a graph with hubs, whose edges stay on every coarser level.
_MESH_BYTES, _LEAF_BYTES, _HUB_BYTES = (55, 8), (90, 4), (280, 30)


class Ordering(NamedTuple):
    """An order of the unknowns, and the maximal supernodes of Cholesky's L in that order."""

    order: Array  # int32: the unknown that is eliminated k-th; a postorder of the tree
    starts: Array  # int32: the columns of each supernode
    parents: Array  # int32: a later supernode, or -1
    heights: Array  # int32: the rows of a supernode's first column, with the diagonal

    @property
    def entries(self) -> int:
        widths = np.diff(self.starts).astype(np.int64)
        return int((widths * (2 * self.heights.astype(np.int64) - widths + 1)).sum()) // 2

    @property
    def flops(self) -> float:
        """The sum of the squares of the column counts."""
        widths = np.diff(self.starts).astype(float)
        middles = self.heights - (widths - 1) / 2
        return float((widths * (middles**2 + (widths**2 - 1) / 12)).sum())


def ordered(graph: Adjacency, limit: Limit = NO_LIMIT, partners: Array | None = None) -> Ordering:
    """An order that keeps the fill low. It is the same on every run.

    ``partners`` gives each unknown one that must be next to it in its supernode, or -1.
    Raises :class:`TooMuchFill` as soon as L is seen to pass the limit.
    """
    weighted, mergings = Weighted.of(graph), []
    if partners is not None and (partners >= 0).any():
        weighted, pairs = paired(weighted, partners)
        mergings.append(pairs)
    tree = _in_given_order(weighted)
    if tree is None:
        if smaller := compressed(weighted):
            weighted, twins = smaller
            mergings.append(twins)
        tree = _with_dense_rows_last(weighted, limit)
    ordering = _in_supernodes(tree, weighted)
    for groups in reversed(mergings):
        ordering = ordering._replace(order=groups.expanded(ordering.order))
    tallest = int(ordering.heights.max(initial=0))
    if tallest * len(ordering.order) > limit.entries or tallest > limit.height:
        limit.check(ordering.entries, tallest)
    return ordering


def estimate(graph: Adjacency) -> tuple[float, float]:
    """About the entries and flops that :func:`ordered` would give, in some milliseconds.

    For most meshes they are within a factor of two or three. They are exact for a small graph.
    """
    if len(graph.starts) > LEAST_SAMPLED:
        return extrapolated(Weighted.of(graph))
    ordering = ordered(graph)
    return ordering.entries, ordering.flops


def working_bytes(rows: Adjacency, symmetric: bool) -> int:
    """The most that ordering a matrix has in use, on this team. A band takes less.

    Unless its pattern is ``symmetric``, its graph is made too, which is taken to be as large.
    """
    size, edges = len(rows.starts) - 1, len(rows.neighbours)
    weighted = Weighted.of(rows)
    counts = np.array([size, edges * (1 - share_of_twins(weighted))])
    share_at_once = min(1, team_size() * LEAF_VERTICES / max(size, 1))
    each = np.add(_MESH_BYTES, share_at_once * np.array(_LEAF_BYTES))
    ordering = counts @ (_HUB_BYTES if _has_hubs(weighted) else each)
    graph = 0 if symmetric else rows.starts.nbytes + rows.neighbours.nbytes
    return int(graph + max(ordering, 2 * graph))  # The transpose goes before the ordering begins.


def _in_given_order(graph: Weighted) -> Tree | None:
    """The tree of the order that the graph has, if that gives little fill, as a band's does."""
    tree = Tree.empty(graph.size)._replace(sequence=np.arange(graph.size, dtype=np.uint32))
    return tree if tree.append_rows(graph, tree.sequence, 0, _GIVEN_GROWTH, _GIVEN_CREDIT) else None


def _with_dense_rows_last(graph: Weighted, limit: Limit) -> Tree:
    """Dense rows would slow every step of the ordering, and belong at its end anyway."""
    is_dense = graph.degrees > graph.most_degree
    if not is_dense.any():
        return _with_least_fill(graph, limit)
    others, dense = np.flatnonzero(~is_dense), np.flatnonzero(is_dense)
    rest = _with_least_fill(graph.on(others), limit)
    tree, count = Tree.empty(graph.size), len(others)
    tree.sequence[:count], tree.sequence[count:] = others[rest.sequence], dense
    tree.parents[:count], tree.heights[:count] = rest.parents, rest.heights
    tree.append_rows(graph, inverse(tree.sequence), count, 0.0, np.inf)
    return tree


def _with_least_fill(graph: Weighted, limit: Limit) -> Tree:
    """By dissection if the graph is a large mesh, and otherwise by what proves best."""
    has_hubs = _has_hubs(graph)
    if graph.size > LEAF_VERTICES and not (has_hubs or _is_network(graph)):
        return tree_of(graph, dissected(graph, limit), limit)
    edges = len(graph.neighbours) + graph.size
    cheap = _CHEAP_FLOPS + _CHEAP_PER_EDGE * edges
    # Where a refusal is likely, the first separator gives it far sooner than minimum fill does.
    is_costly = has_hubs and graph.size > LEAST_SAMPLED and extrapolated(graph)[1] > cheap
    dissection = dissected(graph, limit) if is_costly else None
    elimination = whole_elimination(graph)
    is_done = dissection is None and elimination.run(0, _FIRST_WORK * edges)
    if is_done and elimination.tree.flops(graph.weights) < cheap:
        return elimination.tree
    trees = [tree_of(graph, dissection or dissected(graph, limit), NO_LIMIT)]
    if is_done or elimination.run(0, trees[0].flops(graph.weights) / _FLOPS_PER_WORK):
        trees.append(elimination.tree)
    return min(trees, key=lambda tree: tree.flops(graph.weights))


def _is_network(graph: Weighted) -> bool:
    """Whether it is as thin as a tree, where cuts would only add time and fill."""
    edges = len(graph.neighbours)
    mean_row = edges / graph.size * graph.weights.mean()
    if graph.size <= LEAST_SAMPLED or mean_row > _NETWORK_DEGREE:
        return False
    return extrapolated(graph)[0] < _NETWORK_FILL * edges


def _has_hubs(graph: Weighted) -> bool:
    """Whether the degrees' standard deviation is over their mean."""
    degrees = graph.degrees
    squares = np.einsum("i,i", degrees, degrees, dtype=np.int64)
    return int(squares) * len(degrees) > 2 * int(graph.starts[-1]) ** 2


def _in_supernodes(tree: Tree, graph: Weighted) -> Ordering:
    """With the graph's vertices as its order, and their unknowns as its columns."""
    weights = graph.weights.take(tree.sequence)
    subtrees = np.zeros(graph.size + 1, tree_kernels.SUBTREE)
    count = tree_kernels.measure_subtrees(weights, tree.parents, tree.heights, subtrees)
    ordering = Ordering(
        *(np.empty(size, np.int32) for size in (graph.size, count + 1, count, count))
    )
    tree_kernels.lay_out(tree.sequence, weights, tree.parents, tree.heights, subtrees, *ordering)
    return ordering
