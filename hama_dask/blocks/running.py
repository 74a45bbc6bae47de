"""Running tasks now, for the steps that must see data."""

import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import dask.local
import dask.threaded
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.optimization import cull
from dask.task_spec import List
from dask.utils import ensure_dict

from . import progress
from .counts import Counts
from .from_arrays import from_persisted
from .graphs import Key, Node, Stages, extend
from .grid import Blocks
from .machine import client_behind, current_client

Get = Callable[..., Any]


def scheduler(choice: Any = None) -> Get:
    get = get_scheduler(scheduler=choice) or dask.threaded.get
    client_behind(get)  # Refuses a cluster that could not run our tasks.
    return get


def evaluate(graph: Any, keys: Any, get: Get | None = None, **options: Any) -> Any:
    """The values of ``keys``, by ``get`` or the current scheduler, with progress shown."""
    with progress.tasks("Computing") as hooks:
        return (get or scheduler())(graph, keys, **(hooks | options))


def in_process(get: Get) -> bool:
    """Whether a scheduler's tasks share this process's memory."""
    return get in (dask.threaded.get, dask.local.get_sync)


def needed(graph: HighLevelGraph, keys: Iterable[Key]) -> dict[Key, Node]:
    """The graph without what ``keys`` do not need, so that no unused block goes to a cluster."""
    keys = list(keys)
    if not all(isinstance(layer, MaterializedLayer) for layer in graph.layers.values()):
        graph = graph.cull(set(keys))  # Spares making the unused tasks, but may leave some.
    return cull(ensure_dict(graph), keys)[0]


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
