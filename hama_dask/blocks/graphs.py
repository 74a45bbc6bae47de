"""Building task graphs, and the one place that makes a dask array of one."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, Task

from ..errors import InputError

Key = tuple[Any, ...]
Layer = Mapping[Key, Any]  # values are dask.task_spec nodes, or futures
Chunks = tuple[tuple[int, ...], ...]
Node = Any  # a dask.task_spec node or TaskRef, to nest in a task


def new_name(label: str) -> str:
    """A name that no other layer has. Hashing data is slow, and takes A.T for A."""
    return f"{label}-{uuid.uuid4().hex}"


def constant(value: Any) -> Node:
    """A node for a value, which Dask will not look into."""
    return DataNode(None, value)


def keyed(key: Key, node: Node) -> Task:
    """A nested node as a task of its own."""
    if type(node) is Task:
        return Task(key, node.func, *node.args, **node.kwargs)
    return Task(key, _identity, node)


def _identity(value: Any) -> Any:
    return value


def extend(inputs: Iterable[HighLevelGraph], stages: Mapping[str, Layer]) -> HighLevelGraph:
    """The ``inputs`` with ``stages`` on top. A stage may use the inputs and earlier stages."""
    layers: dict[str, Any] = {}
    dependencies: dict[str, set[str]] = {}
    for graph in inputs:
        layers.update(graph.layers)
        dependencies.update(graph.dependencies)
    for name, tasks in stages.items():
        used = {key for task in tasks.values() for key in getattr(task, "dependencies", ())}
        names = {key[0] if isinstance(key, tuple) else key for key in used} - {name}
        # Other libraries do not always name a layer after its keys.
        dependencies[name] = names if names <= layers.keys() else set(layers)
        layers[name] = MaterializedLayer(tasks)
    return HighLevelGraph(layers, dependencies)


def dask_array(
    graph: HighLevelGraph, name: str, chunks: Chunks, dtype: np.dtype, meta: Any = None
) -> da.Array:
    """A dask array whose chunks are the keys ``(name, *position)`` of ``graph``."""
    if da.array_expr_enabled():
        raise InputError("hama_dask does not work with Dask's array.query-planning setting on")
    if meta is None:
        meta = np.empty((0,) * len(chunks), dtype)
    return da.Array(graph, name, chunks, meta=meta)


def edges(sizes: Iterable[int]) -> np.ndarray:
    """Where each chunk starts, and where the last one ends."""
    return np.cumsum([0, *sizes], dtype=np.int64)
