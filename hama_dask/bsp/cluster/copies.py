"""Values that outlive a worker, though no task can make them again.

Each is held under two keys on two workers; the memory manager drops replicas, but not keys.
Neither key depends on the other. The task of each fetches whichever copy it can find, so when
Dask runs it again after a loss, it heals from its backup.
"""

from collections.abc import Sequence
from typing import Any

from distributed import get_worker

from ...blocks.graphs import Key, new_name
from ...dask_compat import find_value
from ...errors import ClusterError
from .connections import on_loop

#: Values that running tasks offer on their own worker.
offered: dict[Key, Any] = {}
URGENT = 1000
_BACKUP = "backup-of-"


class Copies:
    """Copies of ``sources`` on their ``homes``, and then on other workers.

    A source is a key in memory or ``offered`` on its home, and must last until it is copied.
    One that is lost becomes an error if it is ``required``, and otherwise None.
    """

    def __init__(
        self, client: Any, label: str, sources: Sequence[Key], homes: Sequence[str], required: bool
    ) -> None:
        self.client, self.homes, self.required = client, homes, required
        self.name = new_name(label)
        self.originals = [
            self._submit((self.name, *source[1:]), [source, self._backup(source)], home)
            for source, home in zip(sources, homes, strict=True)
        ]
        self.backups: list[Any] = []

    def double(self, workers: Sequence[str]) -> list[Any]:
        """Start the second copies. The first must be done."""
        workers = sorted({*workers, *self.homes})
        self.backups = [
            self._submit(self._backup(copy.key), [copy.key], backup_worker(home, workers))
            for copy, home in zip(self.originals, self.homes, strict=True)
        ]
        return self.backups

    def release(self) -> None:
        for future in (*self.originals, *self.backups):
            future.release()

    def _backup(self, key: Key) -> Key:
        return _BACKUP + self.name, *key[1:]

    def _submit(self, key: Key, places: list[Key], worker: str) -> Any:
        fetch = _Fetch(places, self.required)
        return self.client.submit(
            fetch, key=key, workers=[worker], allow_other_workers=True, priority=URGENT
        )


def original_of(key: Any) -> Key | None:
    """The key of the first copy, if this is a second one."""
    if isinstance(key, tuple) and isinstance(key[0], str) and key[0].startswith(_BACKUP):
        return key[0].removeprefix(_BACKUP), *key[1:]
    return None


def backup_worker(home: str, workers: Sequence[str]) -> str:
    """The next worker, on another host if there is one."""
    at, host = workers.index(home), _host(home)
    ring = [*workers[at + 1 :], *workers[: at + 1]]
    return next((worker for worker in ring if _host(worker) != host), ring[0])


def _host(address: str) -> str:
    return address.rpartition(":")[0]


class _Fetch:
    """Holds keys where Dask will not take them for dependencies."""

    def __init__(self, places: list[Key], required: bool) -> None:
        self.places, self.required = places, required

    def __call__(self) -> Any:
        if (value := offered.get(self.places[0])) is None:
            worker = get_worker()
            value = on_loop(worker, self._fetch(worker))
        if value is None and self.required:
            raise ClusterError("every worker that held this result is gone; compute it again")
        return value

    async def _fetch(self, worker: Any) -> Any:
        for key in self.places * 2:  # A copy may move while we look.
            if (value := await find_value(worker, key)) is not None:
                return value
        return None
