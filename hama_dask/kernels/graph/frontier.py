"""Relaxing the edges of a frontier: the product of a sparse vector over (min, +).

A part's *nodes* are its columns, of which a range is owned, and then its borrowed rows. Improved
nodes with a row wait in a queue; those that other parts must hear of are listed in an outbox.
"""

from typing import Any, NamedTuple

import numpy as np

from ..jit import inlined_kernel
from ..prefetch import prefetch

Array = np.ndarray
#: Places in ``Frontier.counts``.
HEAD, WAITING, LISTED, CYCLE = range(4)


class Frontier(NamedTuple):
    labels: Array
    #: The nodes that wait: a heap by ``keys``, or with no keys a ring.
    queue: Array
    keys: Array
    #: Each node's place in the queue, plus 1; 0 if it is not there.
    place: Array
    outbox: Array
    listed: Array
    #: With negative weights, each node's path: its edges, and one vertex on it. Else empty.
    trails: Array
    #: The vertex of each owned node.
    vertices: Array
    counts: Array
    #: The first owned node, the number of columns, and the number of vertices in the whole graph.
    first: int
    width: int
    total: int
    #: Whether some part borrows rows, and so must hear of owned nodes.
    split: bool


@inlined_kernel
def _rise(queue: Array, keys: Array, place: Array, at: int, node: int, key: Any) -> None:
    while at and keys[(at - 1) >> 2] > key:
        parent = (at - 1) >> 2
        queue[at], keys[at] = queue[parent], keys[parent]
        place[queue[at]], at = at + 1, parent
    queue[at], keys[at], place[node] = node, key, at + 1


@inlined_kernel
def _sink(queue: Array, keys: Array, place: Array, size: int) -> None:
    """Fill the top of a four-way heap with its last entry, which is at ``size``."""
    at, node, key = 0, queue[size], keys[size]
    while 4 * at + 1 < size:
        first = least = 4 * at + 1
        # A large heap is not in cache, so ask for the next level before this one is decided.
        for ahead in (1, 9, 16):
            prefetch(keys, 4 * first + ahead)
        prefetch(queue, 4 * first + 8)
        lowest = keys[np.uint64(first)]
        for child in range(first + 1, min(first + 4, size)):
            own = keys[np.uint64(child)]
            least += (child - least) * (own < lowest)  # A branch here would mispredict.
            lowest = min(lowest, own)
        if lowest >= key:
            break
        queue[at], keys[at] = queue[least], keys[least]
        place[queue[at]], at = at + 1, least
    queue[at], keys[at], place[node] = node, key, at + 1


@inlined_kernel
def offer(f: Frontier, nodes: Array, labels: Array, trails: Array, count: int) -> None:
    """Give the first ``count`` nodes these labels, where they are lower than their own."""
    own, queue, keys, place, outbox, listed, paths, vertices, counts = f[:9]
    for k in range(count):
        node, label = nodes[k], labels[k]
        if not label < own[node]:
            continue
        own[node] = label
        owned = f.first <= node < f.first + len(vertices)
        if len(paths):
            edges, witness = trails[k, 0], trails[k, 1]
            if owned:
                # A path that improves a vertex on it holds a negative cycle. As in Brent's
                # method, it remembers the vertex at each power of two.
                counts[CYCLE] |= witness == vertices[node - f.first] or edges >= f.total
                witness = witness if edges & (edges - 1) else vertices[node - f.first]
            paths[node, 0], paths[node, 1] = edges, witness
        if (f.split if owned else node < f.width) and not listed[node]:
            listed[node], outbox[counts[LISTED]] = True, node
            counts[LISTED] += 1
        if not owned and node < f.width:
            continue
        at = place[node] - 1
        if at < 0:
            at = counts[HEAD] + counts[WAITING]
            at -= len(queue) if at >= len(queue) else 0
            queue[at], place[node] = node, at + 1
            counts[WAITING] += 1
        if len(keys):
            _rise(queue, keys, place, at, node, label)


@inlined_kernel
def advance(
    f: Frontier, indptr: Array, indices: Array, weights: Array | None, quantum: int,
    nodes: Array, labels: Array, trails: Array,
) -> None:  # fmt: skip
    """Relax waiting rows until ``quantum`` edges are done; of a ring, at least all that wait now.

    Without weights an edge counts 1. The last three arguments are room for offers.
    """
    own, queue, keys, place, _, _, paths, vertices, counts = f[:9]
    due, found = 0 if len(keys) else counts[WAITING], 0
    while counts[WAITING] and (due > 0 or quantum > 0):
        node = queue[counts[HEAD]]
        counts[WAITING] -= 1
        if len(keys):
            _sink(queue, keys, place, counts[WAITING])
        else:
            counts[HEAD] = counts[HEAD] + 1 if counts[HEAD] + 1 < len(queue) else 0
        place[node] = 0
        row = node - f.first if node < f.width else node - f.width + len(vertices)
        if counts[WAITING] > 1:
            soon = queue[0] if len(keys) else queue[min(counts[HEAD] + 1, len(queue) - 1)]
            for at in range(1, min(len(keys), 5)):  # The root's children are next in line.
                prefetch(indptr, queue[at] - f.first)
            prefetch(own, soon)
            start = indptr[min(max(soon - f.first, 0), len(indptr) - 1)]
            prefetch(indices, start)
            if weights is not None:
                prefetch(weights, start)
        base = own[node]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            label = base + (1 if weights is None else weights[k])
            if label < own[np.uint64(indices[k])]:
                nodes[found], labels[found] = indices[k], label
                if len(paths):
                    trails[found, 0], trails[found, 1] = paths[node, 0] + 1, paths[node, 1]
                found += 1
                if found == len(nodes):
                    offer(f, nodes, labels, trails, found)
                    base, found = own[node], 0
        due, quantum = due - 1, quantum - 1 - (indptr[row + 1] - indptr[row])
        if found and (due <= 0 or len(paths)):
            offer(f, nodes, labels, trails, found)
            found = 0
