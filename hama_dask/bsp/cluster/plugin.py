"""What we ask of Dask's scheduler beyond a task graph. The insides of it that we use are all here.

Annotations cannot keep a task beside its part: fusion drops them, they go stale when the part
moves, and a task that may run elsewhere after a loss may also be stolen.
"""

from typing import Any

from dask.utils import typename
from distributed.diagnostics.plugin import SchedulerPlugin
from tornado.ioloop import PeriodicCallback

from ...blocks.graphs import Key
from ...blocks.pinning import PINNED
from ..part import Part
from .copies import backup_worker, original_of

#: One topic for all events, since the scheduler never forgets a topic.
TOPIC = "hama-dask"

_PART = typename(Part)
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
        for key in tasks:
            if (part := scheduler.tasks[key]).type == _PART and part.who_has:
                holders = {worker.address for worker in part.who_has}
                # Should its file be lost, it is made again where its tasks run.
                part.worker_restrictions, part.loose_restrictions = set(holders), True
                for task in part.dependents:
                    _pin(task, holders)

    def transition(self, key: Key, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "processing":
            task, stealing = self.scheduler.tasks[key], self.scheduler.extensions.get("stealing")
            if stealing is not None and PINNED in (task.annotations or ()):
                stealing.remove_key_from_stealable(task)
        elif finish == "memory" and original_of(key):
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
            backup, original = scheduler.tasks.get(key), scheduler.tasks.get(original_of(key))
            if backup and original and {backup.state, original.state} - {"memory", "erred"}:
                continue
            self.unchecked.discard(key)
            if backup and original and backup.state == original.state == "memory":
                home, *others = backup.who_has | original.who_has
                if not others and self.running - {home}:
                    workers = sorted(worker.address for worker in {home, *self.running})
                    backup.worker_restrictions = {backup_worker(home.address, workers)}
                    scheduler.transitions({key: "released"}, "hama-dask-separate-copies")


def _pin(task: Any, holders: set[str]) -> None:
    """Have a task that is not yet placed prefer ``holders``, unless it must run elsewhere."""
    bound = task.worker_restrictions or task.host_restrictions or task.resource_restrictions
    if task.state == "released" and (task.loose_restrictions or not bound):
        task.worker_restrictions = holders & (task.worker_restrictions or set()) or set(holders)
        task.loose_restrictions = True
        task.annotations = {**(task.annotations or {}), PINNED: True}
