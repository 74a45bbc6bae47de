"""Values that outlive a worker, though no task can make them again.

Each is held under two keys on two workers; the memory manager drops replicas, but not keys.
Neither key depends on the other. The task of each fetches whichever copy it can find, so when
Dask runs it again after a loss, it heals from its twin.
"""

from collections.abc import Sequence
from typing import Any

from distributed import get_worker
from distributed.utils_comm import gather_from_workers

from ..blocks.graphs import Key, new_name
from ..errors import ClusterError
from .dialling import on_loop

#: Values that running tasks offer to ``recall`` on their own worker.
shelf: dict[Key, Any] = {}
URGENT = 1000


class Twins:
    """Copies of ``sources`` on their ``homes``, and then on other ``workers``.

    A source is a key in memory or on its home's ``shelf``, and must last until it is copied.
    """

    def __init__(
        self,
        client: Any,
        label: str,
        sources: Sequence[Key],
        homes: Sequence[str],
        workers: Sequence[str],
    ) -> None:
        self.client, self.homes, self.workers = client, homes, sorted({*workers, *homes})
        name, self._twin_name = new_name(label), new_name(f"{label}-twin")
        self.copies = [
            _submit(client, (name, *source[1:]), [source, (self._twin_name, *source[1:])], home)
            for source, home in zip(sources, homes, strict=True)
        ]
        self.twins: list[Any] = []

    def double(self) -> None:
        """Start the second copies. The first must be done."""
        if len(self.workers) > 1:
            self.twins = [
                _submit(
                    self.client, (self._twin_name, *c.key[1:]), [c.key], _buddy(home, self.workers)
                )
                for c, home in zip(self.copies, self.homes, strict=True)
            ]


def _buddy(home: str, workers: Sequence[str]) -> str:
    """The next worker, on another host if there is one."""
    at = workers.index(home)
    others = [*workers[at + 1 :], *workers[:at]]
    return next((w for w in others if w.rpartition(":")[0] != home.rpartition(":")[0]), others[0])


def _submit(client: Any, key: Key, places: list[Key], worker: str) -> Any:
    return client.submit(
        _Recall(places), key=key, workers=[worker], allow_other_workers=True, priority=URGENT
    )


class _Recall:
    """Holds keys where Dask will not take them for dependencies."""

    def __init__(self, places: list[Key]) -> None:
        self.places = places

    def __call__(self) -> Any:
        worker = get_worker()
        for key in self.places:
            if (value := shelf.get(key)) is not None:
                return value
        return on_loop(worker, self._fetch(worker))

    async def _fetch(self, worker: Any) -> Any:
        for key in self.places * 2:  # A copy may move while we look.
            if key in worker.data:
                return worker.data[key]
            who_has = await worker.scheduler.who_has(keys=[key])
            found, *_ = await gather_from_workers(who_has, worker.rpc, who=worker.address)
            if key in found:
                return found[key]
        raise ClusterError("every worker that held this result is gone; compute it again")
