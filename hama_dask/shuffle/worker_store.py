"""Objects that stay on the worker that made them, while tasks pass small tickets around.

Dask moves and spills a value whole, through memory, which will not do for scratch files or for
data of which each task wants a sliver. A kept object lives as long as the result of the task that
kept it: the store asks the scheduler about that. If the worker is lost, that task runs again.
"""

import asyncio
import pickle
import uuid
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..dask_compat import (
    add_handler,
    all_present,
    as_reply,
    call_handler,
    extension,
    report_lost,
    start_on_loop,
    task_states,
    task_worker,
    unless_gone,
)

_NAME = "hama_dask_store"
# How often a worker that keeps objects asks the scheduler whether they are still wanted.
_SWEEP_SECONDS = 0.1
# How long the scheduler is given to notice that a worker which does not answer has died.
_NOTICE_SECONDS = 1


@dataclass(frozen=True)
class Ticket:
    """Names a kept object. With no cluster, it simply holds the object."""

    address: str | None
    token: str
    key: Any
    held: Any = None

    def apply(self, function: Callable[..., Any], *args: Any) -> Any:
        """In a task: ``function(object, *args)``, run where the object is."""
        if self.address is None:
            return function(self.held, *args)
        worker = task_worker()
        if self.address == worker.contact_address and self.token in _items(worker):
            return function(_items(worker)[self.token][0], *args)
        return _request([self], _apply, self.token, function, args)


def keep(obj: Any) -> Ticket:
    """In a task: leave ``obj`` here. The ticket must be part of that task's result."""
    worker = task_worker()
    if worker is None:
        return Ticket(None, "", None, obj)
    return _wait(worker, _keep(worker, obj, worker.get_current_task()))


def combine(tickets: Sequence[Ticket], function: Callable[[list[Any]], Any]) -> list[Ticket]:
    """In a task: on each worker, keep ``function`` of the objects that it has of these."""
    homes: dict[str | None, list[Ticket]] = {}
    for ticket in tickets:
        homes.setdefault(ticket.address, []).append(ticket)
    if None in homes:
        return [keep(function([ticket.held for ticket in tickets]))]
    return [
        _request(
            group, _combine, [t.token for t in group], function, task_worker().get_current_task()
        )
        for group in homes.values()
    ]


def sweep() -> None:
    """In a task: drop what is no longer wanted now, so that its memory can be used."""
    worker = task_worker()
    if worker is not None and _items(worker):
        _wait(worker, extension(worker, _NAME).sweep())


class _Lost(Exception):
    """A kept object is gone."""


class _Store:
    """A worker's kept objects. It is changed only on the worker's event loop."""

    def __init__(self, worker: Any) -> None:
        self.worker = worker
        self.items: dict[str, tuple[Any, Any]] = {}  # token: (object, key that keeps it alive)
        self.sweeper: asyncio.Task[None] | None = None
        add_handler(worker, _NAME, self.serve, owner=self)

    async def serve(self, request: bytes) -> Any:
        operation, args = pickle.loads(request)
        try:
            return as_reply(_Reply(await operation(self.worker, *args)))
        except _Lost:
            return None

    async def sweep(self) -> None:
        keys = {token: key for token, (_, key) in self.items.items()}
        states = await task_states(self.worker, set(keys.values()))
        for token, key in keys.items():
            if states[key] not in ("processing", "memory"):
                self.items.pop(token, None)

    async def tidy(self) -> None:
        while self.items:
            await asyncio.sleep(_SWEEP_SECONDS)
            with suppress(OSError):  # a worker that has lost its scheduler closes
                await self.sweep()

    def close(self) -> None:
        self.items.clear()


@dataclass
class _Reply:
    """Dask would serialize the items of a bare list one by one."""

    value: Any


def _items(worker: Any) -> dict[str, tuple[Any, Any]]:
    store = extension(worker, _NAME)
    return {} if store is None else store.items


def _find(worker: Any, token: str) -> Any:
    if token not in _items(worker):
        raise _Lost
    return _items(worker)[token][0]


async def _keep(worker: Any, obj: Any, key: Any) -> Ticket:
    store = extension(worker, _NAME) or _Store(worker)
    token = uuid.uuid4().hex
    store.items[token] = obj, key
    if store.sweeper is None or store.sweeper.done():
        store.sweeper = asyncio.create_task(store.tidy())
    return Ticket(worker.contact_address, token, key)


async def _combine(worker: Any, tokens: list[str], function: Any, key: Any) -> Ticket:
    return await _keep(worker, function([_find(worker, token) for token in tokens]), key)


async def _apply(worker: Any, token: str, function: Any, args: tuple[Any, ...]) -> Any:
    return await asyncio.to_thread(function, _find(worker, token), *args)


def _wait(worker: Any, work: Coroutine[Any, Any, Any]) -> Any:
    return start_on_loop(worker, work).result()


def _request(tickets: Sequence[Ticket], operation: Any, *args: Any) -> Any:
    """Run an operation on the tickets' worker. If they are lost, have them made again."""
    from distributed import Reschedule

    worker = task_worker()
    reply = _wait(worker, _ask(worker, tickets[0].address, pickle.dumps((operation, args))))
    if reply is not None:
        return reply.value
    _wait(worker, report_lost(worker, [ticket.key for ticket in tickets]))
    raise Reschedule


async def _ask(worker: Any, address: str | None, request: bytes) -> _Reply | None:
    try:
        call = call_handler(worker, address, _NAME, request=request)
        return await unless_gone(worker, [address], call)
    except OSError:
        await asyncio.sleep(_NOTICE_SECONDS)
        if not await all_present(worker, [address]):
            return None
        raise
