"""The work that readers and writers do at once, not lazily."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import dask
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from ..blocks.budget import budget
from ..blocks.graphs import Layer, constant, extend, keyed, new_name
from ..blocks.grid import Blocks
from ..blocks.sources import from_memory
from ..kernels.pieces import join

# Text of up to this size is parsed in less time than it takes to schedule tasks.
_SMALL = 2 << 20


def run_all(
    tasks: Sequence[Task],
    label: str = "scan",
    graphs: Iterable[HighLevelGraph] = (),
    stages: dict[str, Layer] | None = None,
) -> list[Any]:
    """The results of ``tasks``, which may use ``graphs`` and ``stages``."""
    if not tasks:
        return []
    name, last = new_name(label), new_name("gather")
    layer = {(name, k): keyed((name, k), task) for k, task in enumerate(tasks)}
    gather = {(last, 0): Task((last, 0), list, List(*map(TaskRef, layer)))}
    graph = extend(graphs, {**(stages or {}), name: layer, last: gather})
    return Delayed((last, 0), graph, layer=last).compute(optimize_graph=False)


def in_task(function: Callable[..., Any], *args: Any) -> Any:
    """``function(*args)``, run where tasks run."""
    return run_all([Task(None, function, *map(constant, args))])[0]


def at_once_if_small(nbytes: int, lazy: Callable[[], Blocks]) -> Blocks:
    """Read a small file's row blocks here and now, so its faults show and no worker needs it."""
    if nbytes > min(_SMALL, budget() // 8):
        return lazy()
    with dask.config.set({"scheduler": "synchronous"}):
        blocks = lazy()
        keys = [[blocks.key(i, 0)] for i in range(blocks.grid[0])]
        whole = join(dask.get(dict(blocks.graph), keys))
    return from_memory(whole)
