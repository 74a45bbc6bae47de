"""An all-to-all exchange within the budget: send, wait for all, merge.

Each source leaves its parcels on its own worker, in memory or in scratch, and each target fetches
its share from there. So the graph has one task a source and one a target, and a parcel is written
at most once and moved at most once.
"""

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef
from dask.utils import key_split

from ..blocks import progress
from ..blocks.budget import holding_room
from ..blocks.graphs import Key, Layer, extend, keyed, new_name
from ..blocks.grid import Blocks
from ..blocks.machine import current_client
from ..blocks.running import evaluate, needed
from .post import NOTE as NOTE
from .post import Parcel as Parcel
from .post import Post, Receipt, abandoned_on_error, send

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
    in memory, none does; 0 says that they are views of what is in memory anyway.
    ``audit`` sees what the sources sent to ``NOTE``, before any target runs.
    """
    if reach is not None:
        sources = [task for task, some in zip(sources, reach, strict=True) if len(list(some))]
    name = next(iter(targets))[0]
    stages, post = exchange(key_split(name), sources, nbytes, audit)
    merges = {
        key: keyed(key, taking(merge, post, number))
        for number, (key, merge) in enumerate(targets.items())
    }
    return {**stages, name: merges}


def taking(merge: Merge | Task | TaskRef, post: Key, number: int) -> Task:
    """The task of one target of the exchange whose key is ``post``."""
    call = merge if isinstance(merge, Task) else Task(None, _call, merge)
    parcels = Task(None, _parcels, TaskRef(post), number)
    return Task(None, call.func, parcels, *call.args, **call.kwargs)


def exchange(
    label: str, sources: Sequence[Task], nbytes: float | None = None, audit: Audit | None = None
) -> tuple[dict[str, Layer], Key]:
    """The stages that run the sources, and the key of ``(post, what the audit gave)``."""
    name, wait = new_name(f"{label}-send"), new_name(f"exchange-for-{label}")
    room = sys.maxsize if nbytes == 0 else holding_room(nbytes)
    sends = {
        (name, s): Task((name, s), send, name, s, room, task) for s, task in enumerate(sources)
    }
    key = wait, 0
    barrier = Task(key, _close, name, audit, List(*map(TaskRef, sends)))
    return {name: sends, wait: {key: barrier}}, key


def bytes_to_hold(blocks: Blocks) -> float | None:
    """The ``nbytes`` of an exchange whose parcels are a matrix's own arrays."""
    if blocks.stored.in_memory:
        return 0
    return None if blocks.sparse and blocks.nnz is None else blocks.nbytes


def execute(
    label: str, graph: HighLevelGraph, stages: dict[str, Layer], tasks: Sequence[Task]
) -> list[Any]:
    """Run ``stages`` on top of ``graph`` and then ``tasks``, now. Gives the values of ``tasks``."""
    name = new_name(label)
    layer = {(name, k): keyed((name, k), task) for k, task in enumerate(tasks)}
    # With many leaves behind one barrier, Dask's ordering takes memory for sources times leaves.
    last = new_name("finish"), 0
    finish = {last: Task(last, list, List(*map(TaskRef, layer)))}
    graph = extend([graph], {**stages, name: layer, last[0]: finish})
    try:
        return evaluate(needed(graph, [last]), [last])[0]
    except BaseException as error:
        # The scheduler's frames hold every result so far, scratch files among them.
        traceback.clear_frames(error.__traceback__)
        raise


def deliver(
    label: str,
    graph: HighLevelGraph,
    sources: Sequence[Task],
    targets: Sequence[Task],
    nbytes: float,
) -> None:
    """Run an exchange now, for what its tasks do."""
    stages, post = exchange(label, sources, nbytes)
    tasks = [taking(target, post, number) for number, target in enumerate(targets)]
    execute(label, graph, stages, tasks)


@contextmanager
def collect(
    graph: HighLevelGraph, sources: Sequence[Task], nbytes: float | None
) -> Iterator[tuple[Callable[[int], list[Parcel]], list[Any]]]:
    """Run the sources now, with this process as every target.

    Gives a function from a target number to its parcels, and the notes.
    """
    stages, key = exchange("write", sources, nbytes, list)
    client = current_client()
    if client is None:
        held = execute("collect", graph, stages, [Task(None, tuple, TaskRef(key))])
        try:
            yield (lambda target: _listed(held[0], target)), verdict(held[0])
        finally:
            held.clear()
        return
    [future] = client.get(needed(extend([graph], stages), [key]), [key], sync=False)
    try:
        with progress.tasks("Computing"):
            notes = client.submit(verdict, future, pure=False).result()
        yield (lambda target: client.submit(_listed, future, target, pure=False).result()), notes
    finally:
        future.release()


def _call(parcels: Iterable[Parcel], merge: Merge) -> Any:
    return merge(parcels)


def _close(name: str, audit: Audit | None, receipts: list[Receipt]) -> tuple[Post, Any]:
    with abandoned_on_error(name):
        found = audit([note for receipt in receipts for note in receipt.notes]) if audit else None
    return Post(receipts), found


def _parcels(closed: tuple[Post, Any], target: int) -> Iterator[Parcel]:
    return closed[0].parcels(target)


def _listed(closed: tuple[Post, Any], target: int) -> list[Parcel]:
    return list(closed[0].parcels(target))


def verdict(closed: tuple[Post, Any]) -> Any:
    """What an exchange's audit gave."""
    return closed[1]
