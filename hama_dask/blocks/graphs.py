"""Building task graphs, and the one place that makes a dask array of one.

Graphs are made of ``dask.task_spec`` nodes. Each call of ``dask.delayed`` would copy the layers
before it, which is quadratic in the number of tasks.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, List, Task, TaskRef

from ..dask_compat import UnfusedTask, stop_fusion
from ..errors import InputError

Key = tuple[Any, ...]
Layer = Mapping[Key, Any]  # values are dask.task_spec nodes, or futures
Chunks = tuple[tuple[int, ...], ...]
Node = Any  # a dask.task_spec node or TaskRef, to nest in a task

# The results that one task of a tree combines: few enough to hold, yet the tree stays shallow.
_FAN_IN = 4


def new_name(label: str) -> str:
    """A name that no other layer has. Dask's hash is slow, and equal for a square A and A.T."""
    return f"{label}-{os.urandom(16).hex()}"


def constant(value: Any) -> Node:
    """A node for a value, which Dask will not look into."""
    return DataNode(None, value)


def keyed(key: Key, node: Node) -> Task:
    """A nested node as a task of its own."""
    if type(node) in (Task, UnfusedTask):
        return Task(key, node.func, *node.args, **node.kwargs)
    return Task(key, _identity, node)


def _identity(value: Any) -> Any:
    return value


def dependencies(node: Node) -> frozenset[Key]:
    return frozenset([node.key]) if isinstance(node, TaskRef) else node.dependencies


def deferred(node: Node) -> Node:
    """A node for a function that evaluates ``node``, so that a task can load inputs one by one."""
    keys = tuple(dependencies(node))
    return Task(None, _bind, constant(keyed(("deferred",), node)), keys, *map(TaskRef, keys))


def _bind(task: Task, keys: tuple[Key, ...], *values: Any) -> Callable[[], Any]:
    return partial(task, dict(zip(keys, values, strict=True)))


class Stages(dict[str, Any]):
    """The layers of an operation that come before its result, each named for what it does."""

    def __init__(self, layers: Mapping[str, Layer] | None = None) -> None:
        super().__init__(layers or {})
        self.names: dict[str, str] = {}

    def add(self, label: str, node: Node) -> TaskRef:
        """Make a node a task of the stage ``label``."""
        if label not in self.names:
            self.names[label] = new_name(label)
        layer = self.setdefault(self.names[label], {})
        key = self.names[label], len(layer)
        layer[key] = keyed(key, node)
        return TaskRef(key)

    def tasks(self, label: str) -> list[Task]:
        """The tasks of the stage ``label``, if there is one."""
        return list(self[self.names[label]].values()) if label in self.names else []

    def reduce(self, labels: tuple[str, str], nodes: Sequence[Node], combine: Callable) -> Node:
        """Map to ``nodes``, and reduce them in a fixed tree by ``combine`` of a list."""
        label = labels[0]
        while len(nodes) > 1:
            refs = [self.add(label, node) for node in nodes]
            groups = [refs[at : at + _FAN_IN] for at in range(0, len(refs), _FAN_IN)]
            nodes, label = [Task(None, combine, List(*group)) for group in groups], labels[1]
        return nodes[0]


def extend(inputs: Iterable[HighLevelGraph], stages: Mapping[str, Layer]) -> HighLevelGraph:
    """The ``inputs`` with ``stages`` on top. A stage may use the inputs and other stages."""
    layers: dict[str, Any] = {}
    dependencies: dict[str, set[str]] = {}
    for graph in inputs:
        layers.update(graph.layers)
        dependencies.update(graph.dependencies)
    known = {*layers, *stages}
    for name, tasks in stages.items():
        used = {key for task in tasks.values() for key in getattr(task, "dependencies", ())}
        names = {key[0] if isinstance(key, tuple) else key for key in used} - {name}
        # Other libraries do not always name a layer after its keys.
        dependencies[name] = names if names <= known else set(layers)
        for task in tasks.values():
            stop_fusion(task)
        layers[name] = MaterializedLayer(tasks)
    return HighLevelGraph(layers, dependencies)


def dask_array(
    graph: HighLevelGraph,
    name: str,
    chunks: Chunks,
    dtype: np.dtype,
    meta: Any = None,
    kind: type[da.Array] = da.Array,
) -> da.Array:
    """A dask array whose chunks are the keys ``(name, *position)`` of ``graph``."""
    if da.array_expr_enabled():
        raise InputError("hama_dask does not work with Dask's array.query-planning setting on")
    if meta is None:
        meta = np.empty((0,) * len(chunks), dtype)
    return kind(graph, name, chunks, meta=meta)


def boundaries(sizes: Iterable[int]) -> np.ndarray:
    """Where each chunk starts, and where the last one ends."""
    return np.cumsum([0, *sizes], dtype=np.int64)
