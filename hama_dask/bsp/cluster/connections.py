"""Links between workers, made over the workers' own ports and with their security.

A TCP or TLS connection is taken from the worker's event loop and handed to the peer's thread,
which halves the time of a small step. Any other kind of connection is relayed through the loop.
"""

import asyncio
import concurrent.futures
import queue
import socket
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import dask
from dask.utils import parse_timedelta

from ...dask_compat import add_handler, dial, start_on_loop, still_wanted, take_socket
from ...operators.links import (
    TICK,
    Channel,
    Endpoint,
    Link,
    LinkBroken,
    QueueLink,
    SocketLink,
    Stopped,
)

_OPERATION = "hama_dask_link"
_WELCOME = b"\x01"
# How long a call may wait for its attempt to start here. The caller then tries again.
_HOLD = 2.0
# Seconds before a call that was refused is tried again.
_REDIAL = 0.1
# A held call looks for its attempt after these seconds, and then after pauses that grow this much.
# Hosts usually start within a millisecond of each other.
_FIRST_PAUSE, _PAUSE_GROWTH = 0.0005, 1.2

_connectors: dict[tuple[str, str], "Connector"] = {}


def timeout(kind: str) -> float:
    """The seconds that Dask waits to "connect", or on a silent "tcp" connection."""
    return parse_timedelta(dask.config.get(f"distributed.comm.timeouts.{kind}"))


def listen(worker: Any) -> None:
    """Have a worker take calls from peers."""

    async def answer(comm: Any, token: Any = None, source: Any = None, target: Any = None) -> None:
        deadline, pause = time.monotonic() + _HOLD, _FIRST_PAUSE
        while (connector := _connectors.get((worker.address, str(token)))) is None:
            if time.monotonic() > deadline:
                comm.abort()
                return
            await asyncio.sleep(pause := min(_PAUSE_GROWTH * pause, TICK))
        if not comm.closed():
            await connector.answer(comm, source, target)

    add_handler(worker, _OPERATION, answer)


def stop_if_unwanted() -> None:
    """For a long task to call now and then, since Dask cannot interrupt it."""
    if not still_wanted():
        raise Stopped


def on_loop(worker: Any, work: Coroutine[Any, Any, Any], check: Callable[[], None]) -> Any:
    """Run a coroutine on the worker's loop, and wait for it unless ``check`` raises."""
    future = start_on_loop(worker, work)
    try:
        while not concurrent.futures.wait([future], TICK).done:
            check()
        return future.result()
    finally:
        future.cancel()


class Connector:
    """One attempt's calls on one worker. Only those who know its ``token`` get through."""

    def __init__(self, worker: Any, token: str, homes: list[str], ranks: list[int]) -> None:
        """``homes`` has the worker of each peer, and ``ranks`` are the peers that are here."""
        self.worker, self.token, self.homes = worker, token, homes
        self._calls: dict[tuple[int, int], queue.SimpleQueue[Any]] = {
            (caller, rank): queue.SimpleQueue() for rank in ranks for caller in range(rank)
        }

    def __enter__(self) -> "Connector":
        listen(self.worker)  # It may have restarted at the address of one that was ready.
        _connectors[self.worker.address, self.token] = self
        return self

    def __exit__(self, *_: object) -> None:
        del _connectors[self.worker.address, self.token]
        # On the loop, so that it follows any call that is being answered.
        start_on_loop(self.worker, self._hang_up())

    async def _hang_up(self) -> None:
        calls, self._calls = self._calls, {}
        for waiting in calls.values():
            with suppress(queue.Empty):
                waiting.get_nowait().close()

    async def answer(self, comm: Any, source: int, target: int) -> None:
        """Accept a call at once, so that the caller need not wait for our peer's thread."""
        if (waiting := self._calls.get((source, target))) is None or not waiting.empty():
            comm.abort()
        elif isinstance(line := self._take(comm), _Relay):
            waiting.put(line)
            await line.pump()  # Dask closes the connection when its handler returns.
        else:
            with suppress(OSError):  # The peer will find that out.
                line.send(_WELCOME)
            waiting.put(line)

    def connect(self, endpoint: Endpoint, other: int) -> Link:
        """The link from a peer that is here to ``other``. The lower one dials."""
        if (rank := endpoint.rank) < other:
            return self._dial(endpoint, rank, other)
        line = endpoint.take(self._calls[other, rank])
        link = self._link(endpoint, line, other)
        if isinstance(line, _Relay):
            link.send(memoryview(_WELCOME))
        return link

    def _dial(self, endpoint: Endpoint, rank: int, other: int) -> Link:
        limit, hang_ups = timeout("connect"), 0
        while True:
            try:
                line = on_loop(self.worker, self._call(rank, other), endpoint.check)
            except OSError as error:
                raise LinkBroken(f"cannot connect to {self.homes[other]}: {error}") from error
            link, start = self._link(endpoint, line, other), time.monotonic()
            try:
                link.receive(memoryview(bytearray(1)))
                return link
            except LinkBroken:
                link.close()
            except BaseException:
                link.close()
                raise
            # A worker that is only busy holds a call before it hangs up. A quick end is a refusal.
            hang_ups = hang_ups + 1 if time.monotonic() - start < _HOLD / 2 else 0
            if hang_ups * _REDIAL > limit:
                raise LinkBroken(f"{self.homes[other]} refuses the {_OPERATION} operation")
            endpoint.stop.wait(_REDIAL * bool(hang_ups))

    async def _call(self, source: int, target: int) -> Any:
        comm = await dial(self.worker, self.homes[target])
        message = {"op": _OPERATION, "token": self.token, "source": source, "target": target}
        try:
            await comm.write({**message, "reply": False, "close": True})
        except BaseException:
            comm.abort()
            raise
        # No await may come between: the loop would read the first raw bytes as its own.
        line = self._take(comm)
        if isinstance(line, _Relay):
            line.task = asyncio.create_task(line.pump())
        return line

    def _take(self, comm: Any) -> "socket.socket | _Relay":
        if (connection := take_socket(comm)) is None:
            return _Relay(self.worker, comm)
        # Dask's limit would also end a link whose reader is merely busy. Hosts notice silence.
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            with suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 0)
        return connection

    def _link(self, endpoint: Endpoint, line: Any, other: int) -> Link:
        if isinstance(line, _Relay):
            return _RelayLink(endpoint, line)
        return SocketLink(endpoint, line, self.homes[other])


class _Relay:
    """A Dask connection that stays with the worker's loop."""

    def __init__(self, worker: Any, comm: Any) -> None:
        self.worker, self.comm, self.inward = worker, comm, Channel()
        self.task: asyncio.Task[None] | None = None

    async def pump(self) -> None:
        try:
            with suppress(OSError):
                while (data := await self.comm.read()) is not None:
                    self.inward.full.put(bytes(data))
        finally:
            self.inward.full.put(None)
            self.comm.abort()

    def close(self) -> None:
        start_on_loop(self.worker, self.comm.close())


class _RelayLink(QueueLink):
    def __init__(self, endpoint: Endpoint, relay: _Relay) -> None:
        super().__init__(endpoint, Channel(), relay.inward)
        self.relay = relay

    def send(self, data: memoryview) -> None:
        try:
            on_loop(self.relay.worker, self.relay.comm.write(bytes(data)), self.endpoint.check)
        except OSError as error:
            raise LinkBroken(
                f"the link to {self.relay.comm.peer_address} broke: {error}"
            ) from error

    def close(self) -> None:
        self.relay.close()
