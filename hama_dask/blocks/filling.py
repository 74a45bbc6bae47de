"""Tasks that write their blocks straight into one result, which spares a copy of the whole."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task

from ..errors import ClusterError
from ..kernels.sparse.transpose import laid_out
from ..kernels.vector.elementwise import copy_to
from .graphs import Chunks, Key, Layer, Node, constant, dask_array, extend, keyed, new_name
from .machine import team_for
from .ranges import spans
from .running import Get, evaluate, in_process, needed, scheduler


def can_fill(node: Node) -> bool:
    """Whether a node calls a function that is marked by ``fills``."""
    function = getattr(node, "func", None)
    return getattr(function.func if isinstance(function, partial) else function, "fills", False)


def aimed(node: Node, out: Any) -> Node:
    """The node, told where its block is bound for if it can use that."""
    if not can_fill(node):
        return node
    return Task(None, node.func, *node.args, **node.kwargs, out=constant(out))


def filling(graph: HighLevelGraph, views: Mapping[Key, np.ndarray]) -> dict[Key, Node]:
    """The tasks that make each key's dense block in its view. They must run in this process."""
    tasks = needed(graph, views)
    for key, view in views.items():
        tasks[key] = Task(key, _placed, aimed(tasks[key], view), view)
    return tasks


def _placed(block: np.ndarray, view: np.ndarray) -> np.ndarray:
    if block is not view and view.ndim == 2:
        laid_out(block, view)
    elif block is not view:
        view[...] = block
    return view


class ResultArray(da.Array):
    """A dask vector or scalar of ours. No task of its ``compute`` has to join the chunks."""

    _made = ""

    def compute(self, **options: Any) -> Any:
        get = scheduler(options.get("scheduler"))
        try:
            # Assigning to a dask array gives it another name and another's tasks.
            if options.keys() - {"scheduler"} or self.name != self._made:
                return super().compute(**options)
            return self._joined(get)
        except CancelledError as error:
            raise ClusterError(
                "the cluster no longer holds this result or its inputs: it was restarted or "
                "closed, or the work was cancelled. Make it again; to keep a result, compute "
                "or write it first"
            ) from error

    def _joined(self, get: Get) -> Any:
        out, keys = np.empty(self.shape, self.dtype), self.__dask_keys__()
        views = [out[span] for span in spans(self.chunks[0])] if self.ndim else [out]
        nodes = [self.dask[key] for key in keys]
        if not in_process(get):
            _copy_all(views, get(self.__dask_optimize__(self.dask, keys), keys))
        elif all(type(node) is DataNode and type(node.value) is np.ndarray for node in nodes):
            _copy_all(views, [node.value for node in nodes])
        else:
            evaluate(filling(self.dask, dict(zip(keys, views, strict=True))), keys, get)
        return out if self.ndim else out[()]

    def __format__(self, spec: str) -> str:
        return format(self.compute(), spec) if spec and not self.ndim else super().__format__(spec)


def _copy_all(views: list[np.ndarray], chunks: list[Any]) -> None:
    with team_for(sum(view.size for view in views)):
        for view, chunk in zip(views, chunks, strict=True):
            copy_to(view, chunk)


def array_of(
    label: str,
    nodes: Sequence[Node],
    sizes: tuple[int, ...] | None,
    dtype: np.dtype,
    inputs: Iterable[HighLevelGraph],
    stages: Mapping[str, Layer],
) -> da.Array:
    """A dask vector with a node for each chunk in ``sizes``, or a scalar if that is None."""
    name = new_name(label)
    keys: list[Key] = [(name,)] if sizes is None else [(name, i) for i in range(len(sizes))]
    layer = {key: keyed(key, node) for key, node in zip(keys, nodes, strict=True)}
    graph = extend(inputs, {**stages, name: layer})
    return result_array(graph, name, () if sizes is None else (sizes,), dtype)


def result_array(graph: HighLevelGraph, name: str, chunks: Chunks, dtype: np.dtype) -> da.Array:
    """As ``dask_array``, but a vector or scalar is a ``ResultArray``."""
    if len(chunks) > 1:
        return dask_array(graph, name, chunks, dtype)
    array = dask_array(graph, name, chunks, dtype, kind=ResultArray)
    array._made = name
    return array
