"""An all-to-all exchange within the budget: split, wait for all, merge.

Each source leaves its parcels on its own worker, in memory or in scratch, and each target fetches
its share from there. So the graph has one task a source and one a target, and a parcel is written
at most once and moved at most once.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from ..blocks.budget import holding_room
from ..blocks.graphs import Key, Layer, extend, new_name
from ..blocks.machine import current_client
from .post import NOTE, Parcel, Post, Receipt, abandoned_on_error, send

__all__ = ["NOTE", "Parcel", "collect", "exchange", "route"]

Merge = Callable[[Iterable[Parcel]], Any]
Audit = Callable[[list[Any]], Any]


def route(
    sources: Sequence[Task],
    targets: Mapping[Key, Merge | Task | TaskRef],
    reach: Sequence[Iterable[int]] | None = None,
    nbytes: float | None = None,
    audit: Audit | None = None,
) -> dict[str, Layer]:
    """Graph stages that deliver each source's parcels to their targets.

    A source is a task that gives ``{target number: parcel}``, or yields several of those, and may
    leave targets out. Targets are numbered in the order of ``targets``; each key there is computed
    by its function from an iterator of its parcels, in source order. Where the function is given
    as a task, the parcels come before the task's own arguments.

    ``reach[s]`` lists the targets that source s can send to, where that is known; a source that
    reaches none is not run. ``nbytes`` is about the size of all parcels: if they cannot all stay
    in memory, none does. ``audit`` sees what the sources sent to ``NOTE``, before any target runs.
    """
    if reach is not None:
        sources = [task for task, some in zip(sources, reach, strict=True) if len(list(some))]
    stages, post = exchange(sources, nbytes, audit)
    merges = {}
    for number, (key, merge) in enumerate(targets.items()):
        call = merge if isinstance(merge, Task) else Task(None, _call, merge)
        parcels = Task(None, _parcels, TaskRef(post), number)
        merges[key] = Task(key, call.func, parcels, *call.args, **call.kwargs)
    return {**stages, next(iter(targets))[0]: merges}


def exchange(
    sources: Sequence[Task], nbytes: float | None = None, audit: Audit | None = None
) -> tuple[dict[str, Layer], Key]:
    """The stages that run the sources, and the key of ``(post, what the audit gave)``."""
    split, wait = new_name("split"), new_name("exchange")
    room = holding_room(nbytes)
    splits = {
        (split, s): Task((split, s), send, split, s, room, task) for s, task in enumerate(sources)
    }
    key = wait, 0
    barrier = Task(key, _close, split, audit, List(*map(TaskRef, splits)))
    return {split: splits, wait: {key: barrier}}, key


@contextmanager
def collect(
    graph: HighLevelGraph, sources: Sequence[Task], nbytes: float
) -> Iterator[tuple[Callable[[int], list[Parcel]], list[Any]]]:
    """Run the sources now, with this process as every target.

    Gives a function from a target number to its parcels, and the notes.
    """
    stages, key = exchange(sources, nbytes, list)
    lazy = Delayed(key, extend([graph], stages), layer=key[0])
    client = current_client()
    if client is None:
        held = [lazy.compute(optimize_graph=False)]
        try:
            yield (lambda target: _listed(held[0], target)), held[0][1]
        finally:
            held.clear()
        return
    future = client.compute(lazy, optimize_graph=False)
    try:
        notes = client.submit(_notes, future, pure=False).result()
        yield (lambda target: client.submit(_listed, future, target, pure=False).result()), notes
    finally:
        future.release()


def _call(parcels: Iterable[Parcel], merge: Merge) -> Any:
    return merge(parcels)


def _close(name: str, audit: Audit | None, receipts: list[Receipt]) -> tuple[Post, Any]:
    with abandoned_on_error(name):
        verdict = audit([note for receipt in receipts for note in receipt.notes]) if audit else None
    return Post(receipts), verdict


def _parcels(closed: tuple[Post, Any], target: int) -> Iterator[Parcel]:
    return closed[0].parcels(target)


def _listed(closed: tuple[Post, Any], target: int) -> list[Parcel]:
    return list(closed[0].parcels(target))


def _notes(closed: tuple[Post, Any]) -> Any:
    return closed[1]
