"""An all-to-all exchange within the budget: send, wait for all, merge.

Each source leaves its parcels on its own worker, in memory or in scratch, and each target fetches
its share from there. So the graph has one task a source and one a target, and a parcel is written
at most once and moved at most once.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef
from dask.utils import key_split

from ..blocks import progress
from ..blocks.budget import holding_room
from ..blocks.graphs import Key, Layer, Stages, extend, keyed, new_name
from ..blocks.grid import Blocks
from ..blocks.machine import current_client
from ..blocks.running import needed, run
from ..dask_compat import run_anywhere
from .mailbox import NOTE as NOTE
from .mailbox import Mailbox, Receipt, abandoned_on_error, send
from .mailbox import Parcel as Parcel

Merge = Callable[[Iterable[Parcel]], Any]
Audit = Callable[[list[Any]], Any]


def route(
    sources: Sequence[Task],
    targets: Mapping[Key, Merge | Task | TaskRef],
    nbytes: float | None = None,
    audit: Audit | None = None,
) -> dict[str, Layer]:
    """Graph stages that deliver each source's parcels to their targets.

    A source is a task that gives ``{target number: parcel}``, or yields several of those, and may
    leave targets out. Targets are numbered in the order of ``targets``; each key there is computed
    by its function from an iterator of its parcels, in source order. Where the function is given
    as a task, the parcels come before the task's own arguments.

    ``nbytes`` is about the size of all parcels. If they cannot all stay in memory, none does; 0
    says that they are views of what is in memory anyway.
    ``audit`` sees what the sources sent to ``NOTE``, before any target runs.
    """
    name = next(iter(targets))[0]
    stages, mailbox = exchange(key_split(name), sources, nbytes, audit)
    merges = {
        key: keyed(key, taking(merge, mailbox, number))
        for number, (key, merge) in enumerate(targets.items())
    }
    run_anywhere(merges.values())  # Their only input is the mailbox, which is on one worker.
    return {**stages, name: merges}


def taking(merge: Merge | Task | TaskRef, mailbox: Key, number: int) -> Task:
    """The task of one target of the exchange whose key is ``mailbox``."""
    call = merge if isinstance(merge, Task) else Task(None, _call, merge)
    parcels = Task(None, _parcels, TaskRef(mailbox), number)
    return Task(None, call.func, parcels, *call.args, **call.kwargs)


def exchange(
    label: str, sources: Sequence[Task], nbytes: float | None = None, audit: Audit | None = None
) -> tuple[dict[str, Layer], Key]:
    """The stages that run the sources, and the key of ``(mailbox, what the audit gave)``."""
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


def deliver(
    label: str,
    graph: HighLevelGraph,
    sources: Sequence[Task],
    targets: Sequence[Task],
    nbytes: float,
) -> None:
    """Run an exchange now, for what its tasks do."""
    stages, mailbox = exchange(label, sources, nbytes)
    tasks = [taking(target, mailbox, number) for number, target in enumerate(targets)]
    run(label, tasks, [graph], Stages(stages))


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
        held = run("collect", [Task(None, tuple, TaskRef(key))], [graph], Stages(stages))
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


def _close(name: str, audit: Audit | None, receipts: list[Receipt]) -> tuple[Mailbox, Any]:
    with abandoned_on_error(name):
        found = audit([note for receipt in receipts for note in receipt.notes]) if audit else None
    return Mailbox(receipts), found


def _parcels(closed: tuple[Mailbox, Any], target: int) -> Iterator[Parcel]:
    return closed[0].parcels(target)


def _listed(closed: tuple[Mailbox, Any], target: int) -> list[Parcel]:
    return list(closed[0].parcels(target))


def verdict(closed: tuple[Mailbox, Any]) -> Any:
    """What an exchange's audit gave."""
    return closed[1]
