"""Choosing the workers on which tasks run."""

from collections.abc import Mapping
from typing import Any

import dask.array as da
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task

from ..dask_compat import PINNED, set_optimizer
from ..kernels.sparse.transpose import aligned_memory
from .graphs import Key, constant, extend, new_name
from .grid import Blocks
from .machine import workers


def evenly_placed(blocks: Blocks) -> Blocks:
    """The matrix with a run of blocks bound for each worker, if its blocks need no other task.

    Matrices of one shape then have the same rows on the same worker, and combine without a
    transfer. Left to itself, the scheduler may even give one worker all of a few blocks.
    """
    places = list(blocks.positions())
    nodes = [blocks.graph[blocks.key(*at)] for at in places]
    free = all(isinstance(node, Task | DataNode) and not node.dependencies for node in nodes)
    known = workers() if free else []
    if not 0 < len(known) <= len(nodes):
        return blocks
    # Other tasks know a read by its key, so only data gets a new name.
    name = blocks.name
    if all(isinstance(node, DataNode) for node in nodes):
        name = new_name("matrix")
        nodes = [
            Task((name, *at), aligned_memory, constant(node.value))
            for at, node in zip(places, nodes, strict=True)
        ]
    layer = {(name, *at): node for at, node in zip(places, nodes, strict=True)}
    graph = extend([], {name: layer})
    threads = sorted(worker["address"] for worker in known for _ in range(worker["nthreads"]))
    prefer(graph, {key: threads[n * len(threads) // len(layer)] for n, key in enumerate(layer)})
    return Blocks(graph, name, blocks.chunks, blocks.dtype, blocks.sparse, blocks.counts)


def prefer(graph: HighLevelGraph, homes: Mapping[Key, str], **more: Any) -> None:
    """Run these tasks of one layer on these workers, for as long as those last."""
    places = {key: [worker] for key, worker in homes.items()}
    layer = graph.layers[next(iter(homes))[0]]
    layer.annotations = {"workers": places.get, "allow_other_workers": True, PINNED: True, **more}


def unfused(array: da.Array) -> da.Array:
    """The array, spared the fusion that would drop its tasks' annotations."""
    set_optimizer(array, cull)
    return array


def cull(graph: HighLevelGraph, keys: Any, **_: Any) -> HighLevelGraph:
    return graph.cull(set(flatten(keys)))
