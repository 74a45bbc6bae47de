"""Waiting for a cluster without hanging: events, workers that leave, and links that are cut."""

import asyncio
import logging
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

from distributed import KilledWorker
from distributed.scheduler import NoWorkerError

from ...blocks.graphs import new_name
from ...dask_compat import (
    connection_of,
    dial,
    fetching_from,
    start_on_loop,
    still_wanted,
)
from ...errors import ClusterError, InputError
from ...operators.links import TICK
from .connections import timeout
from .plugin import TOPIC, SchedulerHelper

# Seconds between counts of the workers, in case the news that one has left goes missing.
_RECOUNT = 5.0
# Failed calls in a row that show a cut link. One may only mean that a task holds the GIL.
_PROBES = 3
# A worker is asked this often, these seconds apart, whom it is fetching from. That outlasts the
# second for which Dask rests between two tries.
_GLANCES, _BETWEEN_GLANCES = 20, 0.06

#: For each client: the connection over which it subscribed, and the inbox of each watch.
_subscriptions: "weakref.WeakKeyDictionary[Any, tuple[int, dict[str, Any]]]" = (
    weakref.WeakKeyDictionary()
)
_lock = threading.Lock()


class Setback(Exception):
    """The attempt cannot finish, but another may."""


class Watch:
    """Waits on behalf of one piece of work. Leaving it releases the futures in ``owned``."""

    def __init__(self, client: Any) -> None:
        self.client, self.name = client, new_name("watch")
        #: Workers whose loss is a ``Setback``.
        self.needed: set[str] = set()
        self.owned: list[Any] = []
        self._left: set[str] = set()
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._inboxes = _subscribe(client)
        self._probe: Any = None
        self._called = self._probed = time.monotonic()

    def __enter__(self) -> "Watch":
        self._inboxes[self.name] = self._inbox
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        del self._inboxes[self.name]
        if self._probe is not None:
            self._probe.cancel()
        # Not cancel(): the scheduler drops a client that cancels a task with unwanted dependents.
        while self.owned:
            self.owned.pop().release()
        if isinstance(error, RuntimeError | OSError) and self.client.status != "running":
            raise _disconnected(self.client) from None

    def own(self, futures: Iterable[Any]) -> list[Any]:
        futures = list(futures)
        self.owned += futures
        return futures

    def wait(self, futures: Sequence[Any], handle: Callable[[Any], None] | None = None) -> None:
        """Wait until all have finished, or raise the error of one.

        ``handle`` is called with each event that is sent to ``name``, and often with None.
        """
        awaited = None
        while unfinished := [future for future in futures if future.status != "finished"]:
            for future in unfinished:
                if future.status in ("error", "cancelled"):
                    self._fail(future)
            if awaited is None or awaited.done():
                self._wake_after(awaited := unfinished[-1])
            self._pause(handle)

    def fetch(self, futures: Sequence[Any]) -> list[Any]:
        """Their values. ``Client.gather`` would wait for ever for one that cannot be made again."""

        async def gather() -> list[Any]:
            return await self.client.gather(list(futures))

        if not futures:
            return []
        self.wait(futures)
        values = start_on_loop(self.client, gather())
        self._wake_after(values)  # If we give up, it ends when the futures are released.
        while not values.done():
            self.wait(futures)
            if not values.done():
                self._pause(None)
        if values.cancelled() or values.exception():
            self.wait(futures)
        return values.result()

    def _wake_after(self, future: Any) -> None:
        future.add_done_callback(partial(_wake, self._inbox))

    def _pause(self, handle: Callable[[Any], None] | None) -> None:
        events = []
        with suppress(queue.Empty):
            events.append(self._inbox.get(timeout=TICK))
            events += [self._inbox.get() for _ in range(self._inbox.qsize())]
        for event in [*filter(None, events), None]:
            if event and event[0] == "left":
                self._left.add(event[1])
            elif handle is not None:
                handle(event)
        self._look_round()

    def _fail(self, future: Any) -> None:
        try:
            if self.client.status != "running":
                raise _disconnected(self.client)
            future.result()
        except (CancelledError, asyncio.CancelledError) as error:
            raise ClusterError(
                f"the cluster dropped this work, or data that it needs: {error}"
            ) from None
        except NoWorkerError as error:
            raise ClusterError(f"the cluster has had no workers for {error.timeout:g} s") from None
        except KilledWorker as error:
            raise ClusterError(
                f"{error.allowed_failures + 1} workers died while running {error.task}, the last "
                f"at {error.last_worker.address}; see their logs, and check their memory limits"
            ) from None

    def _look_round(self) -> None:
        now = time.monotonic()
        if not still_wanted():
            raise ClusterError("the task that started this work was cancelled")
        if self.needed and now > self._called + _RECOUNT and self.client.status == "running":
            self._called = now
            self._left |= self.needed - self.client.nthreads().keys()
        if gone := self.needed & self._left:
            raise Setback(f"worker {min(gone)} left the cluster")
        if self._probe is None and now > self._probed + timeout("tcp"):
            self._probe = start_on_loop(self.client, _find_cut(self.client))
        elif self._probe is not None and self._probe.done():
            if not self._probe.exception() and (cut := self._probe.result()):
                raise ClusterError(
                    f"worker {cut[0]} cannot reach worker {cut[1]}, though both reach the "
                    "scheduler; check the network and firewalls between them"
                )
            self._probe, self._probed = None, now


def _disconnected(client: Any) -> ClusterError:
    lost = client.status == "connecting"
    return ClusterError(f"the Dask client {'has lost its scheduler' if lost else 'is closed'}")


def _subscribe(client: Any) -> dict[str, Any]:
    """Ready a client and its scheduler, once. Gives the client's inboxes."""
    if client.asynchronous:
        raise InputError("this call waits for its result, so it needs a synchronous Client")
    if client.status != "running":
        raise _disconnected(client)
    with _lock:
        connection, inboxes = _subscriptions.get(client, (None, {}))
        if connection != connection_of(client):
            client.register_plugin(SchedulerHelper())
            client.subscribe_topic(TOPIC, partial(_deliver, inboxes))
            _subscriptions[client] = connection_of(client), inboxes
    return inboxes


def _deliver(inboxes: dict[str, Any], event: tuple[float, Any]) -> None:
    name, *message = event[1]
    for inbox in list(inboxes.values()) if name is None else [inboxes.get(name)]:
        if inbox is not None:
            inbox.put(message)


def _wake(inbox: Any, _: Any) -> None:
    inbox.put(None)


async def _find_cut(client: Any) -> tuple[str, str] | None:
    """Two workers of which one keeps failing to fetch from the other. Dask would try for ever."""
    suspects = None
    for _ in range(_PROBES):
        answers = await client.run(_unreachable, suspects, on_error="ignore")
        if not answers:
            logging.getLogger("hama_dask").warning("Waiting for the cluster to get a worker.")
        suspects = {worker: [w for w in lost if w in answers] for worker, lost in answers.items()}
        if not any(suspects.values()):
            return None
    return min((worker, lost[0]) for worker, lost in (suspects or {}).items() if lost)


async def _unreachable(suspects: dict[str, list[str]] | None, dask_worker: Any) -> list[str]:
    async def call(address: str) -> None:
        await (await dial(dask_worker, address)).close()

    if suspects is None:
        others = set()
        for _ in range(_GLANCES):
            others |= fetching_from(dask_worker)
            await asyncio.sleep(_BETWEEN_GLANCES)
    else:
        others = set(suspects.get(dask_worker.address, ()))
    outcomes = await asyncio.gather(*map(call, others), return_exceptions=True)
    return [other for other, outcome in zip(others, outcomes, strict=True) if outcome is not None]
