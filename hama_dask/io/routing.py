"""The steps that edge lists and triples share, after tasks have looked through their ids."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from ..blocks.graphs import boundaries, constant, extend, new_name
from ..blocks.grid import Blocks
from ..kernels.sparse.entries import Dealt, summed
from ..kernels.text.names import Names
from ..shuffle.entries import Build, RowSample, from_entries, sampled_heights
from .vocabulary import require_labels


def merged_names(tables: Sequence[Names], samples: Sequence[RowSample], limit: int) -> Names:
    """The names of all the tasks. Any ``samples``, one for each, are given their new numbers."""
    names = tables[0] if tables else Names()
    for k, others in enumerate(tables[1:], 1):
        numbers = names.merge(others)
        require_labels(len(names), True, limit)
        if samples:
            samples[k].rows = numbers[samples[k].rows]
    return names


def routed_entries(
    label: str,
    dealers: Sequence[Callable[[Any, np.ndarray], Iterator[Dealt]]],
    lookup: Any,
    sample: tuple[np.ndarray, int],
    shape: tuple[int, int],
    dtype: np.dtype,
    build: Build = summed,
) -> Blocks:
    """Row blocks of about equal size. ``sample`` has some entries' rows, and the count of all.

    Each dealer is a task. It is given ``lookup``, which turns ids into positions and is sent to a
    worker only once, and the rows at which blocks start.
    """
    heights, nnz = sampled_heights(*sample, shape, dtype)
    key = new_name("lookup"), 0
    graph = extend([], {key[0]: {key: DataNode(key, lookup)}})
    cuts = constant(boundaries(heights))
    sources = [Task(None, dealer, TaskRef(key), cuts) for dealer in dealers]
    return from_entries(label, sources, heights, shape, dtype, [graph], nnz, build=build)
