"""An all-to-all exchange as three graph stages: split, pick, merge."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef

from ..blocks.graphs import Key, Layer, new_name

#: What one source sends to one target.
Parcel = tuple[np.ndarray, ...]


def route(
    sources: Sequence[Task],
    targets: Mapping[Key, Callable[[Iterable[Parcel]], Any]],
    reach: Sequence[Iterable[int]] | None = None,
) -> dict[str, Layer]:
    """Graph stages that deliver each source's parcels to their targets.

    A source is a task that gives ``{target number: parcel}``, and may leave targets out. Targets
    are numbered in the order of ``targets``; each key there is computed by its function from
    its parcels, in source order. ``reach[s]`` lists the targets that source s can send to, where
    that is known.
    """
    name = next(iter(targets))[0]
    split, pick = new_name("split"), new_name("pick")
    splits = {(split, s): Task((split, s), _identity, task) for s, task in enumerate(sources)}
    picks: dict[Key, Task] = {}
    inboxes: list[list[TaskRef]] = [[] for _ in targets]
    for s in range(len(sources)):
        for t in range(len(targets)) if reach is None else map(int, reach[s]):
            picks[pick, s, t] = Task((pick, s, t), dict.get, TaskRef((split, s)), t)
            inboxes[t].append(TaskRef((pick, s, t)))
    merges = {
        key: Task(key, _merge, merge, List(*inbox))
        for (key, merge), inbox in zip(targets.items(), inboxes, strict=True)
    }
    return {split: splits, pick: picks, name: merges}


def _identity(parcels: dict[int, Parcel]) -> dict[int, Parcel]:
    return parcels


def _merge(merge: Callable[[Iterable[Parcel]], Any], inbox: list[Parcel | None]) -> Any:
    return merge(parcel for parcel in inbox if parcel is not None)
