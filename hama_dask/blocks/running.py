"""Running tasks now, for the steps that must see data."""

import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import dask.local
import dask.threaded
from dask.base import get_scheduler
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.optimization import cull
from dask.task_spec import DataNode, List, Task

from ..dask_compat import UnfusedTask, has_callbacks, may_have_client
from . import progress
from .counts import Counts
from .from_arrays import from_persisted
from .graphs import Key, Node, Stages, extend
from .grid import Blocks
from .machine import client_behind, current_client

Get = Callable[..., Any]
#: Graphs of more nodes are left to Dask, since looking for a chain takes quadratic time.
_SHORT_CHAIN = 32


def scheduler(choice: Any = None) -> Get:
    if choice is None and not may_have_client() and not dask.config.get("scheduler", None):
        return dask.threaded.get  # As Dask would find, after a slow search for a client.
    get = get_scheduler(scheduler=choice) or dask.threaded.get
    client_behind(get)  # Refuses a cluster that could not run our tasks.
    return get


def evaluate(graph: Any, keys: Any, get: Get | None = None, **options: Any) -> Any:
    """The values of ``keys``, by ``get`` or the current scheduler, with progress shown."""
    get = get or scheduler()
    with progress.tasks("Computing") as hooks:
        if in_process(get) and not options and not has_callbacks() and (order := _chain(graph)):
            return _in_turn(graph, order, keys)
        return get(graph, keys, **(hooks | options))


def _chain(graph: Any) -> list[Key] | None:
    """The keys in order, if the graph is small and no two of its tasks could run at once."""
    if type(graph) is not dict or len(graph) > _SHORT_CHAIN:
        return None
    if not all(type(node) in (Task, UnfusedTask, DataNode) for node in graph.values()):
        return None
    order = [key for key, node in graph.items() if type(node) is DataNode]
    while waiting := graph.keys() - order:
        ready = [key for key in waiting if graph[key].dependencies.issubset(order)]
        if len(ready) != 1:
            return None
        order += ready
    return order


def _in_turn(graph: dict[Key, Node], order: list[Key], keys: Any) -> Any:
    """Run tasks on the calling thread. A pool would add half a millisecond, and gain nothing."""
    users = Counter(chain(flatten(keys), *(node.dependencies for node in graph.values())))
    values: dict[Key, Any] = {}
    for key in order:
        values[key] = graph[key](values)
        for used in graph[key].dependencies:
            users[used] -= 1
            if not users[used]:
                del values[used]
    return dask.local.nested_get(keys, values)


def in_process(get: Get) -> bool:
    """Whether a scheduler's tasks share this process's memory."""
    return get in (dask.threaded.get, dask.local.get_sync)


def needed(graph: HighLevelGraph, keys: Iterable[Key]) -> dict[Key, Node]:
    """The graph without what ``keys`` do not need, so that no unused block goes to a cluster."""
    keys = list(keys)
    if not all(isinstance(layer, MaterializedLayer) for layer in graph.layers.values()):
        graph = graph.cull(set(keys))  # Spares making the unused tasks, but may leave some.
    tasks: dict[Key, Node] = {}
    for layer in graph.layers.values():
        tasks.update(layer.mapping if type(layer) is MaterializedLayer else layer)
    return cull(tasks, keys)[0]


def run(
    label: str,
    nodes: Sequence[Node],
    inputs: Sequence[Blocks | HighLevelGraph],
    stages: Stages | None = None,
) -> list[Any]:
    """The values of nodes over ``inputs``, and over any earlier ``stages``."""
    gathered = bool(stages) and len(nodes) > 1
    stages = Stages() if stages is None else stages
    refs = [stages.add(label, node) for node in nodes]
    if gathered:  # With many leaves behind one barrier, Dask's ordering takes quadratic memory.
        refs = [stages.add("finish", List(*refs))]
    keys = [ref.key for ref in refs]
    graph = extend([x.graph if isinstance(x, Blocks) else x for x in inputs], stages)
    try:
        values = evaluate(needed(graph, keys), keys)
    except BaseException as error:
        # The scheduler's frames hold every result so far, scratch files among them.
        traceback.clear_frames(error.__traceback__)
        raise
    return list(values[0] if gathered else values)


def on_workers(blocks: Blocks) -> Blocks:
    """The blocks computed and kept on the cluster."""
    keys = [blocks.key(*at) for at in blocks.positions()]
    futures = current_client().get(needed(blocks.graph, keys), keys, sync=False)
    layer = dict(zip(keys, futures, strict=True))
    kept = from_persisted(layer, blocks.name, blocks.chunks, blocks.dtype, blocks.sparse)
    return replace(kept, counts=Counts.exact_if(blocks.exact, blocks.nnz))
