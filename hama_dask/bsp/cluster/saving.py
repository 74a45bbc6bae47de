"""A run's latest checkpoint on the cluster. It is copied while the peers go on."""

from contextlib import suppress
from typing import Any

from dask.task_spec import Task, TaskRef

from ...blocks.graphs import Key
from ...errors import ClusterError
from ..bundle import Bundle
from ..checkpoint.keeper import Keeper
from ..staged_graph import StagedGraph
from ..vector_mover import VectorMover
from .copies import URGENT, Copies
from .watch import Watch

#: Each host task's bundle, and which of them holds each part.
_Copied = tuple[Copies, list[int]]


class Saver:
    def __init__(self, mover: VectorMover, keeper: Keeper | None) -> None:
        self.staged, self.client, self.keeper = mover.staged, mover.staged.client, keeper
        #: How many checkpoints have been completed.
        self.count = 0
        self._saved: _Copied | None = None
        self._draft: _Copied | None = None
        self._workers: list[str] = []

    def start(self, offers: dict[str, Key], placement: list[str], workers: list[str]) -> None:
        """Begin to copy what each worker offers, unless the last copy is still under way."""
        if self._draft is None:
            copies = Copies(self.staged, "checkpoint", [*offers.values()], [*offers], False)
            copies.start()
            number = {worker: k for k, worker in enumerate(offers)}
            self._draft, self._workers = (copies, [number[w] for w in placement]), workers

    def advance(self) -> bool:
        """Take the next step, if the last is done. Tells whether that completed a checkpoint."""
        if self._draft is None:
            return False
        copies = self._draft[0]
        futures = [*copies.originals, *copies.backups]
        if not all(future.done() for future in futures):
            return False
        if any(future.type is not Bundle for future in futures):
            self._draft = _dropped(self._draft)
        elif not copies.backups:
            copies.double(self._workers)
        else:
            _dropped(self._saved)
            self._saved, self._draft, self.count = self._draft, None, self.count + 1
            if self.keeper is not None and self.keeper.due:
                self._write(self.keeper)
            return True
        return False

    def check(self, watch: Watch) -> None:
        """Before an attempt: forget what a lost worker has left incomplete."""
        self._draft = _dropped(self._draft)
        if self._saved is not None:
            found = self.client.map(
                check_checkpoint, self._saved[0].originals, pure=False, priority=URGENT
            )
            if not all(watch.fetch(watch.own(found))):
                self._saved = _dropped(self._saved)

    def bundles(self, staged: StagedGraph) -> list[TaskRef]:
        """For each part, the bundle with its state, as a stage of ``staged``; or none."""
        if self._saved is None:
            return []
        refs = staged.adopt(self._saved[0].originals)
        return [refs[k] for k in self._saved[1]]

    def close(self) -> None:
        self._saved, self._draft = _dropped(self._saved), _dropped(self._draft)

    def _write(self, keeper: Keeper) -> None:
        staged = self.staged.branch()
        bundles = [Task(None, _present, ref) for ref in self.bundles(staged)]
        with suppress(ClusterError):  # If that is serious, the attempt will find out too.
            [head] = staged.run(fetch=[Task(None, Bundle.head, bundles[0])])
            keeper.save(staged, head, bundles)


def check_checkpoint(bundle: Bundle | None) -> bool:
    return bundle is not None


def _present(bundle: Bundle | None) -> Bundle:
    if bundle is None:
        raise ClusterError("the checkpoint was lost")
    return bundle


def _dropped(state: _Copied | None) -> Any:
    if state is not None:
        state[0].release()
