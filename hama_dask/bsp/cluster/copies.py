"""Values that outlive a worker, though no task can make them again.

Each is held by two workers, under two keys: Dask drops a second replica of one key when it is idle.
Neither key depends on the other. Each one's task fetches whichever copy it can find, so when Dask
runs that task again after a loss, the value comes back from the other worker.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from dask.task_spec import Task, TaskRef
from distributed import get_worker

from ...blocks.graphs import Key, new_name
from ...dask_compat import find_value
from ...errors import ClusterError
from ..staged_graph import StagedGraph
from .connections import on_loop
from .plugin import BACKUP_OF, backup_worker

#: Values that running tasks offer on their own worker.
offered: dict[Key, Any] = {}
#: The priority of tasks that a running solve waits for.
URGENT = 1000


class Copies:
    """Copies of ``sources`` on their ``homes``, and then on other workers.

    A source is a key in memory or ``offered`` on its home, and must last until it is copied.
    One that is lost becomes an error if it is ``required``, and otherwise None.
    """

    def __init__(
        self,
        staged: StagedGraph,
        label: str,
        sources: Sequence[Key],
        homes: Sequence[str],
        required: bool,
    ) -> None:
        self.staged, self.homes = staged.branch(), homes
        names = new_name(label), new_name(f"backup-of-{label}")
        self._keys = [[(name, k) for k in range(len(sources))] for name in names]
        for name, own, twins in zip(names, self._keys, reversed(self._keys), strict=True):
            fetches = map(partial(_Fetch, required), sources, twins, homes)
            self.staged.add_layers({name: dict(zip(own, map(Task, own, fetches), strict=True))})
        self.originals: list[Any] = []
        self.backups: list[Any] = []

    def start(self) -> None:
        """Start the first copies."""
        self.originals = self.staged.submit(self._placed_originals())

    def double(self, workers: Sequence[str]) -> None:
        """Start the second copies. The first must be done."""
        self.backups = self.staged.submit(self._placed_backups(workers))

    def start_both(self, workers: Sequence[str]) -> None:
        """Start both copies in one trip. The sources must be keys in memory."""
        futures = self.staged.submit([*self._placed_originals(), *self._placed_backups(workers)])
        self.originals, self.backups = futures[: len(self.homes)], futures[len(self.homes) :]

    def release(self) -> None:
        for future in (*self.originals, *self.backups):
            future.release()

    def _placed_originals(self) -> list[TaskRef]:
        refs = list(map(TaskRef, self._keys[0]))
        self.staged.place(refs, self.homes, priority=URGENT)
        return refs

    def _placed_backups(self, workers: Sequence[str]) -> list[TaskRef]:
        originals, backups = self._keys
        workers, refs = sorted({*workers, *self.homes}), list(map(TaskRef, backups))
        twins = {BACKUP_OF: dict(zip(backups, originals, strict=True)).get}
        homes = [backup_worker(home, workers) for home in self.homes]
        self.staged.place(refs, homes, priority=URGENT, **twins)
        return refs


class _Fetch:
    """Holds keys where Dask will not take them for dependencies."""

    def __init__(self, required: bool, source: Key, twin: Key, home: str) -> None:
        self.required, self.source, self.twin, self.home = required, source, twin, home

    def __call__(self) -> Any:
        if (value := offered.get(self.source)) is None:
            worker = get_worker()
            value = on_loop(worker, self._search(worker))
        if value is None and self.required:
            raise ClusterError("every worker that held this result is gone; compute it again")
        return value

    async def _search(self, worker: Any) -> Any:
        # Asking the home first spares a question to the scheduler. A copy may move while we look.
        places = [(self.source, self.home)] * self.required
        for key, holder in [*places, *[(self.twin, None), (self.source, None)] * 2]:
            if (value := await find_value(worker, key, holder)) is not None:
                return value
        return None
