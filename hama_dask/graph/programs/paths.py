"""Levels and distances from some vertices: x ← min(x, x ⊕ A) over (min, +), for a sparse frontier.

A superstep relaxes waiting rows, fans the improved columns in to their owners, and fans improved
vertices out to any parts that hold pieces of their rows. A part whose frontier is small runs on
for many levels without an exchange, and later corrects what it got wrong. It takes rows in
Dijkstra's order when weights are not negative, and otherwise in Bellman and Ford's.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from ...errors import InputError
from ...kernels.formats.piece import Triples
from ...kernels.graph.frontier import CYCLE, HEAD, LISTED, WAITING, Frontier, advance, offer
from ...kernels.python_strips import map_stretches
from ...kernels.sparse.csr import index_dtype
from ...operators.dist_matrix import DistMatrix
from ...operators.journal import Journal, State
from ...operators.records import RecordExchange
from ...operators.vector import Vector

Array = np.ndarray
# A part relaxes up to this many edges between exchanges. They take longer than an exchange does.
_QUANTUM = 1 << 16
# Improvements that the kernel collects before it applies them.
_OFFERS = 256
# If after this many supersteps no part has yet had a full quantum of work, sharing does not pay.
_TRIAL = 16
# Nor does it once the parts have taken this many times the supersteps that all the edges need.
_REPEATED = 1.25


@dataclass
class _Reached(State):
    labels: Vector


def lightest(A: DistMatrix, blocks: list[Any] | None = None) -> float:
    """Below 0 if any weight is. ``blocks`` are those of ``local_rows``, if they are at hand."""
    if A.dtype.kind in "bu":
        return 0.0
    if blocks is None:
        found = (piece.stored_values() for part in A.parts for piece in part.pieces)
    else:
        found = (block.data for block, _ in blocks)
    own = np.min([0.0, *map(_least, found)])
    return _checked_weight(-A.comm.largest(lambda: -float(own)))


def _least(values: np.ndarray) -> Any:
    return np.min(map_stretches(lambda span: values[span].min(initial=0), len(values), 1))


def _checked_weight(least: float) -> float:
    if math.isnan(least) or least == -math.inf:
        raise InputError(f"the graph has a weight of {least}")
    return least


def paths(
    sources: Array,
    weighted: bool,
    in_memory: bool,
    entries: int | None,
    journal: Journal,
    A: DistMatrix,
) -> dict[str, Any]:
    """Unless ``in_memory``, each superstep reads all entries, a piece at a time.

    Given the graph's ``entries``, it gives up, with no labels, if one part would be faster.
    """
    blocks = A.local_rows() if in_memory else None
    negative = weighted and lightest(A, blocks) < 0
    owned, comm = A.range.owned, A.comm
    down, across = RecordExchange(A.row_exchange), RecordExchange(A.column_exchange)
    if blocks is None:
        shapes = [(len(u), len(v)) for u, v in A.held()]
    else:
        shapes = [block.shape for block, _ in blocks]
    lent = sum(shape[0] - len(own) for shape, own in zip(shapes, owned, strict=True))
    split = bool(comm.largest(lambda: lent))
    parts = [
        _PartSearch(
            own, shape, blocks[k][1] if blocks else 0, A.shape[0], split, weighted, negative
        )
        for k, (own, shape) in enumerate(zip(owned, shapes, strict=True))
    ]
    reached = journal.resume(_Reached)
    for k, part in enumerate(parts):
        part.start(sources, reached.labels[k] if reached else None)
    labels = Vector((part.owned_labels for part in parts), A.range)

    while True:
        arrived = across.to_owners([part.improved(owned=False) for part in parts])
        for part, records in zip(parts, arrived, strict=True):
            part.receive(records, part.frontier.first)
        if split:
            arrived = down.to_borrowers([part.improved(owned=True) for part in parts])
            for part, records in zip(parts, arrived, strict=True):
                part.receive(records, part.frontier.width)
        counts = comm.total(np.copy, Vector((part.frontier.counts for part in parts), A.range))
        if counts[CYCLE]:
            raise _negative_cycle(sources)
        if not counts[WAITING]:
            break
        if entries is not None and _keeps_crossing(journal, parts, entries):
            return {}
        journal.step(float(counts[WAITING]), _Reached(labels))
        if blocks is None:
            for part, pieces in zip(parts, A.triples(), strict=True):
                part.sweep(pieces)
        else:
            for part, (block, _) in zip(parts, blocks, strict=True):
                part.advance(block)
    return {"labels": A.range.make(_distances if weighted else _levels, labels)}


def distances_from(block: sp.csr_array, sources: Array) -> Array:
    """The same search with weights, in one task that holds the whole graph."""
    n, negative = block.shape[0], _checked_weight(float(block.data.min(initial=0))) < 0
    search = _PartSearch(np.arange(n, dtype=index_dtype(n)), (n, n), 0, n, False, True, negative)
    search.start_at(sources, np.zeros(len(sources)))
    while search.frontier.counts[WAITING]:
        search.advance(block)
        if search.frontier.counts[CYCLE]:
            raise _negative_cycle(sources)
    return search.frontier.labels


def _negative_cycle(sources: Array) -> InputError:
    listed = " or ".join(map(str, sources[:3])) + " or another source" * (len(sources) > 3)
    return InputError(f"a negative cycle can be reached from vertex {listed}")


def _keeps_crossing(journal: Journal, parts: list["_PartSearch"], entries: int) -> bool:
    """Whether the parts mostly wait for each other, or keep correcting what they have done."""
    steps = len(journal.history)
    if steps == _TRIAL:
        return not journal.comm.largest(lambda: int(any(part.busy for part in parts)))
    return steps > _TRIAL + _REPEATED * entries / _QUANTUM


def _distances(labels: Array) -> Array:
    """A copy, if a view would keep other parts' labels alive."""
    return labels if labels.size == getattr(labels.base, "size", 0) else labels.copy()


def _levels(labels: Array) -> Array:
    levels = labels.astype(np.int64)
    np.putmask(levels, labels == np.iinfo(labels.dtype).max, -1)
    return levels


class _PartSearch:
    """One part's share of the search."""

    def __init__(
        self, vertices: Array, shape: tuple[int, int], first: int, total: int, split: bool,
        weighted: bool, negative: bool,
    ) -> None:  # fmt: skip
        (height, width), self.weighted = shape, weighted
        nodes = width + height - len(vertices)
        index = index_dtype(nodes + 1, total + 1)
        labels = np.full(nodes, np.inf) if weighted else np.full(nodes, np.iinfo(index).max, index)
        self.frontier = Frontier(
            labels=labels,
            queue=np.empty(height, index),
            keys=np.empty(height if weighted and not negative else 0, labels.dtype),
            place=np.zeros(nodes, index),
            outbox=np.empty(nodes, index),
            listed=np.zeros(nodes, bool),
            trails=np.zeros((nodes if negative else 0, 2), np.int64),
            vertices=vertices,
            counts=np.zeros(4, np.int64),
            first=first,
            width=width,
            total=total,
            split=split,
        )
        #: Whether a superstep has ever ended with rows still waiting.
        self.busy = False
        self.owned_labels = labels[first : first + len(vertices)]
        trail = "trail", np.int64, (2 if negative else 0,)
        self.record = np.dtype([("at", index), ("label", labels.dtype), trail])
        self._room = (
            np.zeros(_OFFERS, index),
            np.zeros(_OFFERS, labels.dtype),
            np.zeros((_OFFERS, 2), np.int64),
        )

    def start(self, sources: Array, saved: Array | None) -> None:
        f = self.frontier
        at = np.flatnonzero(
            np.isin(f.vertices, sources) if saved is None else saved < self.owned_labels
        )
        self.start_at(at + f.first, np.zeros(len(at)) if saved is None else saved[at])

    def start_at(self, nodes: Array, labels: Array) -> None:
        self._offer(nodes, labels, np.tile([0, -1], (len(nodes), 1)))

    def _offer(self, nodes: Array, labels: Array, trails: Array) -> None:
        given = zip((nodes, labels, trails), self._room, strict=True)
        offer(self.frontier, *(np.array(x, like.dtype, order="C") for x, like in given), len(nodes))

    def receive(self, records: Array, offset: int) -> None:
        if len(records):
            self._offer(records["at"] + offset, records["label"], records["trail"])

    def improved(self, owned: bool) -> Array:
        """Take the owned nodes, or the borrowed columns, out of the outbox."""
        f, size = self.frontier, len(self.owned_labels)
        nodes = f.outbox[: f.counts[LISTED]]
        left = nodes[:0]
        if f.split:
            wanted = ((f.first <= nodes) & (nodes < f.first + size)) == owned
            nodes, left = nodes[wanted], nodes[~wanted]
        records = np.empty(len(nodes), self.record)
        records["at"] = nodes - f.first if owned else nodes - size * (nodes >= f.first)
        records["label"], f.listed[nodes] = f.labels[nodes], False
        if len(f.trails):
            records["trail"] = f.trails[nodes]
        f.outbox[: len(left)], f.counts[LISTED] = left, len(left)
        return records

    def advance(self, block: sp.csr_array) -> None:
        weights = block.data if self.weighted else None
        advance(self.frontier, block.indptr, block.indices, weights, _QUANTUM, *self._room)
        self.busy |= bool(self.frontier.counts[WAITING])

    def sweep(self, pieces: Iterable[Triples]) -> None:
        """Relax all waiting rows, from entries in any order."""
        f, size = self.frontier, len(self.owned_labels)
        node_of_row = np.r_[:size, f.width : len(f.labels)]
        waiting = f.place[node_of_row] > 0
        f.place[:] = f.counts[[HEAD, WAITING]] = 0
        for rows, columns, values in pieces if waiting.any() else ():
            at = np.flatnonzero(waiting[rows])
            nodes = node_of_row[rows[at]]
            trails = np.add(f.trails[nodes], [1, 0]) if len(f.trails) else f.trails
            self._offer(columns[at], f.labels[nodes] + (values[at] if self.weighted else 1), trails)
