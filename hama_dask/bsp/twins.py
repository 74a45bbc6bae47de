"""Values that outlive a worker, though no task can make them again.

Each is held under two keys on two workers; the memory manager drops replicas, but not keys.
Neither key depends on the other. The task of each fetches whichever copy it can find, so when
Dask runs it again after a loss, it heals from its twin.
"""

import asyncio
from collections.abc import Sequence
from typing import Any

from distributed import get_worker
from distributed.utils_comm import gather_from_workers

from ..blocks.graphs import Key, new_name
from ..errors import ClusterError
from .dialling import on_loop

#: Values that running tasks offer on their own worker.
shelf: dict[Key, Any] = {}
URGENT = 1000
_TWIN = "twin-of-"


class Twins:
    """Copies of ``sources`` on their ``homes``, and then on other workers.

    A source is a key in memory or on its home's ``shelf``, and must last until it is copied.
    One that is lost becomes an error if it is ``required``, and otherwise None.
    """

    def __init__(
        self, client: Any, label: str, sources: Sequence[Key], homes: Sequence[str], required: bool
    ) -> None:
        self.client, self.homes, self.required = client, homes, required
        self.name = new_name(label)
        self.copies = [
            self._submit((self.name, *source[1:]), [source, self._twin(source)], home)
            for source, home in zip(sources, homes, strict=True)
        ]
        self.twins: list[Any] = []

    def double(self, workers: Sequence[str]) -> list[Any]:
        """Start the second copies. The first must be done."""
        workers = sorted({*workers, *self.homes})
        self.twins = [
            self._submit(self._twin(copy.key), [copy.key], buddy(home, workers))
            for copy, home in zip(self.copies, self.homes, strict=True)
        ]
        return self.twins

    def release(self) -> None:
        for future in (*self.copies, *self.twins):
            future.release()

    def _twin(self, key: Key) -> Key:
        return _TWIN + self.name, *key[1:]

    def _submit(self, key: Key, places: list[Key], worker: str) -> Any:
        recall = _Recall(places, self.required)
        return self.client.submit(
            recall, key=key, workers=[worker], allow_other_workers=True, priority=URGENT
        )


def original_of(key: Any) -> Key | None:
    """The key of the first copy, if this is a second one."""
    if isinstance(key, tuple) and isinstance(key[0], str) and key[0].startswith(_TWIN):
        return key[0].removeprefix(_TWIN), *key[1:]
    return None


def buddy(home: str, workers: Sequence[str]) -> str:
    """The next worker, on another host if there is one."""
    at, host = workers.index(home), _host(home)
    ring = [*workers[at + 1 :], *workers[: at + 1]]
    return next((worker for worker in ring if _host(worker) != host), ring[0])


def _host(address: str) -> str:
    return address.rpartition(":")[0]


class _Recall:
    """Holds keys where Dask will not take them for dependencies."""

    def __init__(self, places: list[Key], required: bool) -> None:
        self.places, self.required = places, required

    def __call__(self) -> Any:
        if (value := shelf.get(self.places[0])) is None:
            worker = get_worker()
            value = on_loop(worker, self._fetch(worker))
        if value is None and self.required:
            raise ClusterError("every worker that held this result is gone; compute it again")
        return value

    async def _fetch(self, worker: Any) -> Any:
        for key in self.places * 2:  # A copy may move while we look.
            if key in worker.data:
                return worker.data[key]
            if (value := await _gather(worker, key)) is not None:
                return value
        return None


async def _gather(worker: Any, key: Key) -> Any:
    who_has = await worker.scheduler.who_has(keys=[key])
    call = asyncio.ensure_future(gather_from_workers(who_has, worker.rpc, who=worker.address))
    # Dask would dial a worker that has just died for half a minute.
    while not (await asyncio.wait([call], timeout=0.5))[0]:
        if set(who_has[key]) - set(await worker.scheduler.ncores(workers=who_has[key])):
            call.cancel()
            return None
    return call.result()[0].get(key)
