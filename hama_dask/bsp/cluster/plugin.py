"""What we ask of Dask's scheduler beyond a task graph.

Annotations cannot keep a task beside its part: fusion drops them, they go stale when the part
moves, and a task that may run elsewhere after a loss may also be stolen.
"""

from collections.abc import Sequence
from typing import Any

from dask.utils import typename
from distributed.diagnostics.plugin import SchedulerPlugin
from tornado.ioloop import PeriodicCallback

from ...blocks.graphs import Key
from ...dask_compat import (
    forget_preference,
    holders_of,
    pin,
    protect_if_pinned,
    release,
    restrict,
    trim_our_span,
)
from ..part import Part

#: One topic for all events, since the scheduler never forgets a topic.
TOPIC = "hama-dask"
#: The annotation of a second copy of some value: the key of the first.
BACKUP_OF = "hama_backup_of"

_PART = typename(Part)
# How often backups are checked. Two copies on one worker are at risk for at most so long.
_PATROL_MS = 250


class SchedulerHelper(SchedulerPlugin):
    """Keeps tasks beside their parts and backups apart, and says when a worker leaves."""

    name = "hama-dask"
    idempotent = True

    def start(self, scheduler: Any) -> None:
        self.scheduler = scheduler
        self.backups: set[Key] = set()
        #: Backups that may share a worker with their originals.
        self.unchecked: set[Key] = set()
        self.running: set[Any] = set()
        self.patrol = PeriodicCallback(self._separate_copies, _PATROL_MS)
        self.patrol.start()

    async def close(self) -> None:
        self.patrol.stop()

    def remove_worker(self, scheduler: Any, worker: str, **_: Any) -> None:
        scheduler.log_event(TOPIC, (None, "left", worker))

    def update_graph(self, scheduler: Any, *, tasks: list[Key], **_: Any) -> None:
        trim_our_span(scheduler)
        for key in tasks:
            if (part := scheduler.tasks[key]).type == _PART and part.who_has:
                # Should its file be lost, it is made again where its tasks run.
                restrict(part, holders := holders_of(part))
                for task in part.dependents:
                    pin(task, holders)

    def transition(self, key: Key, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "processing":
            protect_if_pinned(self.scheduler, self.scheduler.tasks[key])
        elif finish == "no-worker":
            forget_preference(self.scheduler.tasks[key])
        elif finish == "memory" and _original_of(self.scheduler.tasks[key]):
            self.backups.add(key)
            self.unchecked.add(key)
        elif finish == "forgotten":
            self.backups.discard(key)
            self.unchecked.discard(key)

    def _separate_copies(self) -> None:
        scheduler = self.scheduler
        if self.running != scheduler.running:
            self.running, self.unchecked = set(scheduler.running), set(self.backups)
        for key in list(self.unchecked):
            backup = scheduler.tasks.get(key)
            original = backup and scheduler.tasks.get(_original_of(backup))
            if backup and original and {backup.state, original.state} - {"memory", "erred"}:
                continue
            self.unchecked.discard(key)
            if backup and original and backup.state == original.state == "memory":
                home, *others = backup.who_has | original.who_has
                if not others and self.running - {home}:
                    workers = sorted(worker.address for worker in {home, *self.running})
                    restrict(backup, {backup_worker(home.address, workers)})
                    release([key], scheduler)


def backup_worker(home: str, workers: Sequence[str]) -> str:
    """The next worker, on another host if there is one."""
    at, host = workers.index(home), _host(home)
    ring = [*workers[at + 1 :], *workers[: at + 1]]
    return next((worker for worker in ring if _host(worker) != host), ring[0])


def _host(address: str) -> str:
    return address.rpartition(":")[0]


def _original_of(task: Any) -> Key | None:
    return (task.annotations or {}).get(BACKUP_OF)
