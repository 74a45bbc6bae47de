"""A cheap hypergraph partitioner: grow the parts, then move vertices by label propagation."""

import numpy as np

from ..kernels.jit import kernel
from .grouping import Hypergraph

Array = np.ndarray
# The most sweeps. To keep the time linear, they look at no more than so many parts for each pin.
_SWEEPS, _VISITS = 6, 128
# Vertices are taken at random in stretches of this many, whose nets lie near each other in memory.
_STRETCH = 16


def propagate(
    hypergraph: Hypergraph, start: Array | None, parts: int, capacity: int, rng: np.random.Generator
) -> Array:
    pins, weights = hypergraph.pins, hypergraph.weights
    net_ptr, vertices = pins.indptr.astype(np.int64), pins.indices.astype(np.int32)
    by_vertex = pins.tocsc()
    vertex_ptr, nets = by_vertex.indptr.astype(np.int64), by_vertex.indices.astype(np.int32)
    graph = net_ptr, vertices, vertex_ptr, nets
    part = grow(*graph, weights, parts) if start is None else start.copy()
    # For each net: the parts that it touches, and its pins in each. There is room for all pins.
    table = net_ptr, np.zeros(pins.shape[0], np.int32), *np.zeros((2, pins.nnz), np.int32)
    _fill(*table, vertices, part)
    loads = np.bincount(part, weights, parts).astype(np.int64)
    scratch = np.zeros((2, parts), np.int32)
    visits = float(_VISITS * pins.nnz)
    for _ in range(_SWEEPS):
        # A sweep visits every part of a net for each of its pins, so many parts get fewer sweeps.
        needed = max(1, int(np.diff(net_ptr) @ table[1]))
        share = min(1.0, visits / needed) if pins.nnz else 1.0
        visits -= share * needed
        stretches = rng.permutation(-(-len(weights) // _STRETCH))
        order = _STRETCH * stretches[:, None] + np.arange(_STRETCH)
        order = order[order < len(weights)][: max(0, int(share * len(weights)))]
        _sweep(*table, vertex_ptr, nets, weights, capacity, order, part, loads, *scratch)
    return part


def grow(
    net_ptr: Array, vertices: Array, vertex_ptr: Array, nets: Array, weights: Array, parts: int
) -> Array:
    """Compact parts of equal weight, given each net's vertices and each vertex's nets."""
    part, queued, queue, frontier = (np.full(len(weights), -1, np.int32) for _ in range(4))
    opened = np.full(len(net_ptr) - 1, -1, np.int32)
    _grow(
        net_ptr, vertices, vertex_ptr, nets, weights, parts, part, queued, opened, queue, frontier
    )
    return part


@kernel
def _grow(
    net_ptr: Array, vertices: Array, vertex_ptr: Array, nets: Array, weights: Array, parts: int,
    part: Array, queued: Array, opened: Array, queue: Array, frontier: Array,
) -> None:  # fmt: skip
    """Each part spreads breadth first from the oldest vertex on the edge of those before it."""
    total = taken = 0
    for weight in weights:
        total += weight
    oldest = newest = unseen = 0
    for p in range(parts):
        head = tail = 0
        while taken * parts < total * (p + 1) or p == parts - 1:
            if head == tail:
                while oldest < newest and part[frontier[oldest]] >= 0:
                    oldest += 1
                while unseen < len(part) and part[unseen] >= 0:
                    unseen += 1
                if unseen == len(part):
                    return
                head, tail = 0, 1
                queue[0] = frontier[oldest] if oldest < newest else unseen
            v = queue[head]
            head += 1
            part[v] = p
            taken += weights[v]
            for net in nets[vertex_ptr[v] : vertex_ptr[v + 1]]:
                # A net too large for one part will be cut anyway, and would scatter this one.
                if opened[net] != p and (net_ptr[net + 1] - net_ptr[net]) * parts <= len(part):
                    opened[net] = p
                    for w in vertices[net_ptr[net] : net_ptr[net + 1]]:
                        if part[w] < 0 and queued[w] != p:
                            if queued[w] < 0:
                                frontier[newest] = w
                                newest += 1
                            queued[w], queue[tail] = p, w
                            tail += 1


@kernel
def _change(
    net_ptr: Array, spans: Array, touched: Array, counts: Array, net: int, p: int, by: int
) -> None:
    k, end = net_ptr[net], net_ptr[net] + spans[net]
    while k < end and touched[k] != p:
        k += 1
    if k == end:
        touched[k], counts[k] = p, 0
        spans[net] += 1
    counts[k] += by
    if not counts[k]:
        touched[k], counts[k] = touched[end - 1], counts[end - 1]
        spans[net] -= 1


@kernel
def _fill(
    net_ptr: Array, spans: Array, touched: Array, counts: Array, vertices: Array, part: Array
) -> None:
    for net in range(len(spans)):
        for v in vertices[net_ptr[net] : net_ptr[net + 1]]:
            _change(net_ptr, spans, touched, counts, net, np.int64(part[v]), np.int64(1))


@kernel
def _sweep(
    net_ptr: Array, spans: Array, touched: Array, counts: Array,
    vertex_ptr: Array, nets: Array, weights: Array, capacity: int, order: Array,
    part: Array, loads: Array, affinity: Array, met: Array,
) -> None:  # fmt: skip
    """Move each vertex to the part with room that has most of its nets, unless that costs."""
    for v in order:
        here, own = np.int64(part[v]), nets[vertex_ptr[v] : vertex_ptr[v + 1]]
        stay = found = 0
        for net in own:
            for k in range(net_ptr[net], net_ptr[net] + spans[net]):
                p = touched[k]
                if p == here:
                    stay += counts[k] > 1
                else:
                    if not affinity[p]:
                        met[found] = p
                        found += 1
                    affinity[p] += 1
        best, score = here, (np.int64(stay), -capacity - 1)
        if loads[here] > capacity:  # Balance comes first.
            lightest = np.argmin(loads)
            if loads[lightest] + weights[v] <= capacity:
                best, score = lightest, (np.int64(0), -capacity - 1)
        for p in met[:found]:
            if loads[p] + weights[v] <= capacity and (np.int64(affinity[p]), -loads[p]) > score:
                best, score = np.int64(p), (np.int64(affinity[p]), -loads[p])
            affinity[p] = 0
        if best != here:
            for net in own:
                _change(net_ptr, spans, touched, counts, np.int64(net), here, np.int64(-1))
                _change(net_ptr, spans, touched, counts, np.int64(net), best, np.int64(1))
            part[v] = best
            loads[here] -= weights[v]
            loads[best] += weights[v]
