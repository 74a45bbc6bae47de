"""Keeping tasks on the workers that hold their large inputs."""

from collections.abc import Mapping
from typing import Any

import dask.array as da
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from ..dask_compat import PINNED, set_optimizer
from .graphs import Key


def prefer(graph: HighLevelGraph, workers: Mapping[Key, str], **more: Any) -> None:
    """Run these tasks of one layer on these workers, for as long as those last."""
    places = {key: [worker] for key, worker in workers.items()}
    layer = graph.layers[next(iter(workers))[0]]
    layer.annotations = {"workers": places.get, "allow_other_workers": True, PINNED: True, **more}


def unfused(array: da.Array) -> da.Array:
    """The array, spared the fusion that would drop its tasks' annotations."""
    set_optimizer(array, cull)
    return array


def cull(graph: HighLevelGraph, keys: Any, **_: Any) -> HighLevelGraph:
    return graph.cull(set(flatten(keys)))
