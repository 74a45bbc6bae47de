"""Values that outlive a worker, though no task can make them again.

Each is held by two workers, under two keys: Dask drops a second replica of one key when it is idle.
Neither key depends on the other. Each one's task fetches whichever copy it can find, so when Dask
runs that task again after a loss, the value comes back from the other worker.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from dask.task_spec import Task, TaskRef
from distributed import get_worker, secede

from ...blocks.graphs import Key, new_name
from ...dask_compat import find_value, still_wanted
from ...errors import ClusterError
from ...operators.links import Stopped
from ..staged_graph import StagedGraph
from .connections import on_loop, stop_if_unwanted
from .handover import handed_over
from .plugin import BACKUP_OF, backup_worker

#: Values that running tasks offer on their own worker.
offered: dict[Key, Any] = {}
#: The priority of tasks that a running solve waits for.
URGENT = 1000


class Copies:
    """Copies of ``sources`` on their ``homes``, and then on other workers.

    A source is ``offered`` on its home until it is copied, and becomes None if it is lost. With
    ``results`` it is a task that will ``hand_over`` its result, whose loss is an error.
    """

    def __init__(
        self,
        staged: StagedGraph,
        label: str,
        sources: Sequence[Key],
        homes: Sequence[str],
        results: bool,
    ) -> None:
        self.staged, self.homes = staged.branch(), homes
        names = new_name(label), new_name(f"backup-of-{label}")
        self._keys = [[(name, k) for k in range(len(sources))] for name in names]
        for name, own, twins in zip(names, self._keys, reversed(self._keys), strict=True):
            fetches = map(partial(_Fetch, results), sources, twins, homes)
            self.staged.add_layers({name: dict(zip(own, map(Task, own, fetches), strict=True))})
        self.originals: list[Any] = []
        self.backups: list[Any] = []

    def start(self) -> None:
        """Start the first copies."""
        self.originals = self.staged.submit(self._placed_originals())

    def double(self, workers: Sequence[str]) -> None:
        """Start the second copies. The first must be done."""
        self.backups = self.staged.submit(self._placed_backups(workers))

    def start_beside(self, sources: Sequence[TaskRef], workers: Sequence[str]) -> list[Any]:
        """Start both copies in one trip with the ``sources``, whose futures this gives."""
        refs, count = [*self._placed_originals(), *self._placed_backups(workers)], len(sources)
        futures = self.staged.submit([*refs, *sources])
        self.originals, self.backups = futures[:count], futures[count : 2 * count]
        return futures[2 * count :]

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
    """The task that makes one copy. It hides its keys, which Dask would take for dependencies."""

    def __init__(self, result: bool, source: Key, twin: Key, home: str) -> None:
        self.result, self.source, self.twin, self.home = result, source, twin, home

    def __call__(self) -> Any:
        if (value := offered.get(self.source)) is not None:
            return value
        if self.result:
            secede()  # The source may need this thread.
        worker = get_worker()
        with suppress(Stopped):
            value = on_loop(worker, self._search(worker), stop_if_unwanted)
        if value is None and self.result and still_wanted():
            raise ClusterError("every worker that held this result is gone; compute it again")
        return value

    async def _search(self, worker: Any) -> Any:
        value = await handed_over(worker, self.source, self.home) if self.result else None
        # A copy may move while we look, so we look twice.
        for key in [self.twin, self.source] * 2:
            if value is None:
                value = await find_value(worker, key)
        return value
