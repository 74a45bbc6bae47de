"""The medium-grain model on Mt-KaHyPar, with iterative refinement."""

import threading
from functools import cache
from itertools import cycle, islice, pairwise
from typing import Any

import numpy as np

from ..errors import import_extra
from .grouping import WAYS, EntryGroups, Hypergraph
from .pattern import Pattern
from .propagation import propagate

Array = np.ndarray
#: Mt-KaHyPar takes Python lists, which cost about this many bytes an entry with all else.
BYTES_AN_ENTRY = 400
#: It takes about a minute for each million entries, during which its worker cannot answer.
MOST_ENTRIES = 5_000_000
# A small problem is solved several times, until tries × entries × log₂(parts) is about this much.
_EFFORT, _MOST_STARTS = 1_000_000, 32
# The most rounds of refinement: two turns of the three ways to group entries.
_ROUNDS = 2 * len(WAYS)
# A part needs this many groups for balance to be possible, and for Mt-KaHyPar to coarsen them.
_LEAST_GROUPS = 4
# Mt-KaHyPar has one random seed for the whole process.
_lock = threading.Lock()


def library() -> Any:
    return import_extra("mtkahypar", "hypergraph")


@cache
def _engine() -> Any:
    # With more threads, one seed would not always give one partition.
    return library().initialize(1, False)


def partitioned(pattern: Pattern, parts: int, shared: bool, imbalance: float, seed: int) -> Array:
    """The part of each entry."""
    grouping, rng = EntryGroups(pattern, parts, shared), np.random.default_rng(seed)
    capacity = grouping.capacity(imbalance)

    def partitioner(hypergraph: Hypergraph, start: Array | None) -> Array:
        if len(hypergraph.weights) < _LEAST_GROUPS * parts or not hypergraph.pins.nnz:
            return propagate(hypergraph, start, parts, capacity, rng)
        with _lock:
            return _call(hypergraph, start, parts, capacity, int(rng.integers(2**31)))

    def attempt(way: str) -> Array:
        labels = grouping.partition(partitioner, None, way, max(1, capacity // _LEAST_GROUPS))
        ways = islice(cycle(WAYS), _ROUNDS)
        return grouping.refine(partitioner, labels, ways, capacity)

    starts = np.clip(_EFFORT // (grouping.entries * parts.bit_length()), 1, _MOST_STARTS)
    attempts = map(attempt, islice(cycle(("shorter", "shorter", "row", "column")), starts))
    return min(attempts, key=lambda labels: grouping.score(labels, capacity))[: grouping.entries]


def _call(
    hypergraph: Hypergraph, start: Array | None, parts: int, capacity: int, seed: int
) -> Array:
    mtk, engine = library(), _engine()
    mtk.set_seed(seed)
    context = engine.context_from_preset(mtk.PresetType.DEFAULT)
    context.set_partitioning_parameters(parts, 0.0, mtk.Objective.KM1)
    context.set_individual_target_block_weights([capacity] * parts)
    context.logging = False
    pins = hypergraph.pins.indices.tolist()
    nets = [pins[a:b] for a, b in pairwise(hypergraph.pins.indptr.tolist())]
    weights = hypergraph.weights.tolist()
    graph = engine.create_hypergraph(
        context, len(weights), len(nets), nets, weights, [1] * len(nets)
    )
    if start is None:
        found = graph.partition(context)
    else:
        found = graph.create_partitioned_hypergraph(context, parts, start.tolist())
        found.improve_partition(context, 1)
    return np.array(found.get_partition(), np.int32)
