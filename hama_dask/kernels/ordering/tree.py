"""Elimination trees and their supernodes (Liu, 1990).

A tree is held by position in the order: ``parents[k]`` is a later position, or -1, and
``heights[k]`` counts the rows of L in the first column of the k-th vertex.
"""

import numpy as np

from ..jit import inlined_kernel

Array = np.ndarray

SUBTREE = np.dtype(
    [
        ("vertices", "i4"),
        ("columns", "i4"),
        ("supernodes", "i4"),
        ("twin", "i4"),  # 1 + the child that is in the same supernode, or 0
    ]
)


@inlined_kernel
def append_rows(
    starts: Array, neighbours: Array, weights: Array, sequence: Array, positions: Array,
    first: int, growth: float, credit: float, parents: Array, heights: Array, reached: Array,
) -> bool:  # fmt: skip
    """Extend a tree and its counts by the rows from ``first`` on, by walking their row subtrees.

    That takes a step for each entry of L. It gives up, and returns False, once a stretch of rows
    has ``credit`` more entries than ``growth`` times the graph's. ``reached`` starts as zeros.
    """
    left = credit
    for k in range(first, len(sequence)):
        v = sequence[k]
        weight = weights[v]
        parents[k], heights[k], reached[k] = -1, weight, k
        steps, edges = 0, 1
        for at in range(np.uint64(starts[v]), np.uint64(starts[v + 1])):
            j = positions[neighbours[at]]
            if j >= k:
                continue
            edges += 1
            while reached[j] != k:
                reached[j] = k
                heights[j] += weight
                steps += 1
                if parents[j] < 0:
                    parents[j] = k
                j = np.uint32(parents[j])
        left = min(left + growth * edges - steps, credit)
        if left < 0:
            return False
    return True


@inlined_kernel
def measure_subtrees(weights: Array, parents: Array, heights: Array, subtrees: Array) -> int:
    """Size each subtree, and join to each vertex a child that has the same rows below it.

    ``weights`` go by position. ``subtrees`` are zeros, with one more at the end, for the parent of
    all roots. Returns the number of supernodes.
    """
    for k in range(len(parents)):
        own, above = subtrees[k], subtrees[parents[k]]
        own.vertices += 1
        own.columns += weights[k]
        own.supernodes += own.twin == 0
        above.vertices += own.vertices
        above.columns += own.columns
        above.supernodes += own.supernodes
        if parents[k] >= 0 and heights[k] - weights[k] == heights[parents[k]]:
            above.twin = k + 1
    return subtrees[len(parents)].supernodes


@inlined_kernel
def lay_out(
    sequence: Array, weights: Array, parents: Array, heights: Array, subtrees: Array,
    order: Array, starts: Array, supernode_parents: Array, supernode_heights: Array,
) -> None:  # fmt: skip
    """Number the vertices and supernodes in postorder, from the last to the first.

    The record of a supernode's top vertex then holds its number, as ``twin``, and where the next
    subtree below it is to end. Its other vertices hold ``~top``, as ``vertices``.
    """
    everything = subtrees[len(parents)]
    starts[everything.supernodes], everything.twin = everything.columns, -1
    for top in range(len(parents) - 1, -1, -1):
        own = subtrees[top]
        if own.vertices < 0:
            continue
        above = subtrees[parents[top]]
        if above.vertices < 0:
            above = subtrees[~above.vertices]
        vertex, column, supernode = above.vertices, above.columns, above.supernodes - 1
        above.vertices -= own.vertices
        above.columns -= own.columns
        above.supernodes -= own.supernodes
        k = first = top
        while k >= 0:
            vertex -= 1
            column -= weights[k]
            order[vertex] = sequence[k]
            subtrees[k].vertices = ~top
            first, k = k, subtrees[k].twin - 1
        starts[supernode], supernode_heights[supernode] = column, heights[first]
        supernode_parents[supernode] = above.twin
        own.vertices, own.columns = vertex, column
        own.supernodes = own.twin = supernode


@inlined_kernel
def name_roots(sequence: Array, parents: Array, first: int, last: int, roots: Array) -> None:
    """For each vertex of the forest between two positions, the position of its root."""
    for k in range(last - 1, first - 1, -1):
        roots[sequence[k]] = k if parents[k] < 0 else roots[sequence[parents[k]]]
