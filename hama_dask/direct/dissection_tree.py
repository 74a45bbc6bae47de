"""The order within a dissection's leaves and separators, and its tree."""

import numpy as np

from ..kernels.ordering.tree import name_roots
from ..kernels.python_strips import map_strips
from ..kernels.sparse.ordering import inverse
from .dissection import Dissection
from .graph import Weighted
from .ordering_tree import NO_LIMIT, Elimination, Limit, Patch, Tree

Array = np.ndarray


def tree_of(graph: Weighted, dissection: Dissection, limit: Limit) -> Tree:
    """Each leaf is ordered by minimum fill, all at once, and then the separators are."""
    leaves = sorted(dissection.leaves, key=len, reverse=True)
    listed = np.concatenate([*leaves, *dissection.separators])
    firsts = np.cumsum([0, *map(len, leaves)]).tolist()
    inner, places, tree = firsts[-1], inverse(listed), Tree.empty(graph.size)

    def order_leaf(number: int) -> None:
        vertices, first = leaves[number], firsts[number]
        patch = Patch.of(graph, vertices, places, first, range(inner, graph.size))
        weights = graph.weights.take(np.concatenate([vertices, listed.take(patch.halo)]))
        stages = np.ones(len(weights), np.int32)
        stages[: len(vertices)] = 0
        elimination = Elimination(patch, weights, stages, limit)
        elimination.run(0)
        tree.place(first, elimination.tree, vertices, first)
        # To the separators, each connected part of the leaf will be one vertex: its root.
        name_roots(tree.sequence, tree.parents, first, first + len(vertices), places)

    map_strips(order_leaf, len(leaves))
    if inner < graph.size:
        depths = np.repeat(dissection.depths, list(map(len, dissection.separators)))
        _order_separators(graph, listed[inner:], depths, places, tree)
    return tree


def _order_separators(
    graph: Weighted, vertices: Array, depths: Array, places: Array, tree: Tree
) -> None:
    """Complete a tree by the better of two orders: the deepest separators first, or all as one.

    The second is multisection (Ashcraft and Liu, 1998), which wins on long or flat shapes. The
    leaves' roots are eliminated again first, which joins each one's neighbours.
    """
    inner = graph.size - len(vertices)
    patch = Patch.of(graph, vertices, places, inner, range(inner))
    roots = len(patch.halo)
    weights = np.concatenate([graph.weights.take(vertices), np.ones(roots, np.int32)])
    choices = depths.max() + 1 - depths, np.ones_like(depths)

    def eliminated(choice: int) -> Tree:
        stages = choices[choice]
        all_stages = np.concatenate([stages, np.zeros(roots, int)], dtype=np.int32)
        elimination = Elimination(patch, weights, all_stages, NO_LIMIT)
        for stage in range(stages.max() + 1):
            elimination.run(stage)
        return elimination.tree

    top = min(map_strips(eliminated, len(choices)), key=lambda top: top.flops(weights))
    shift = inner - roots
    tree.parents[patch.halo[top.sequence[:roots] - len(vertices)]] = top.parents[:roots] + shift
    tree.place(inner, Tree(*(array[roots:] for array in top)), vertices, shift)
