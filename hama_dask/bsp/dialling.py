"""Links between workers, made over the workers' own ports and with their security.

A TCP or TLS connection is taken from the worker's event loop and handed to the peer's thread,
which halves the time of a small step. That uses Tornado's and Dask's insides, and is all here.
Any other kind of connection is relayed through the loop.
"""

import asyncio
import concurrent.futures
import queue
import socket
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed.comm import connect
from distributed.comm.tcp import TCP

from .post import Channel, Link, LinkBroken, Post, QueueLink, SocketLink

_OPERATION = "hama_dask_link"
_WELCOME = b"\x01"
# How long a call may wait for its attempt to start here. The caller then tries again.
_HOLD = 2.0

_switchboards: dict[tuple[str, str], "Switchboard"] = {}


def listen(worker: Any) -> None:
    """Have a worker take calls from peers."""

    async def answer(comm: Any, token: Any = None, source: Any = None, target: Any = None) -> None:
        deadline = time.monotonic() + _HOLD
        while (board := _switchboards.get((worker.address, str(token)))) is None:
            if time.monotonic() > deadline:
                comm.abort()
                return
            await asyncio.sleep(0.001)
        await board.answer(comm, source, target)

    worker.handlers.setdefault(_OPERATION, answer)


def on_loop(worker: Any, work: Coroutine[Any, Any, Any], post: Post | None = None) -> Any:
    """Run a coroutine on the worker's loop, and wait for it unless ``post`` is stopped."""
    future = asyncio.run_coroutine_threadsafe(work, worker.loop.asyncio_loop)
    try:
        while not concurrent.futures.wait([future], 0.05).done:
            if post is not None:
                post.check()
        return future.result()
    finally:
        future.cancel()


class Switchboard:
    """One attempt's calls on one worker. Only those who know its ``token`` get through."""

    def __init__(
        self, worker: Any, token: str, homes: list[str], expected: list[tuple[int, int]]
    ) -> None:
        self.worker, self.token, self.homes = worker, token, homes
        self._calls: dict[tuple[int, int], queue.SimpleQueue[Any]] = {
            pair: queue.SimpleQueue() for pair in expected
        }
        self._lock = threading.Lock()

    def __enter__(self) -> "Switchboard":
        _switchboards[self.worker.address, self.token] = self
        return self

    def __exit__(self, *_: object) -> None:
        del _switchboards[self.worker.address, self.token]
        with self._lock:
            calls, self._calls = self._calls, {}
        for waiting in calls.values():
            while not waiting.empty():
                waiting.get().close()

    async def answer(self, comm: Any, source: int, target: int) -> None:
        line = self._take(comm)
        with self._lock:
            waiting = self._calls.get((source, target))
            if waiting is None:
                line.close()
            else:
                waiting.put(line)
        if isinstance(line, _Relay):
            await line.pump()  # Dask closes the connection when its handler returns.

    def connect(self, post: Post, rank: int, other: int) -> Link:
        """The link from peer ``rank``, which is here, to ``other``. The lower one dials."""
        if rank < other:
            return self._dial(post, rank, other)
        waiting = self._calls[other, rank]
        while True:
            with suppress(queue.Empty):
                link = self._link(post, waiting.get(timeout=0.05), other)
                link.send(memoryview(_WELCOME))
                return link
            post.check()

    def _dial(self, post: Post, rank: int, other: int) -> Link:
        limit = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        hang_ups = 0
        while True:
            try:
                line = on_loop(self.worker, self._call(rank, other), post)
            except OSError as error:
                raise LinkBroken(f"cannot connect to {self.homes[other]}: {error}") from error
            link, start = self._link(post, line, other), time.monotonic()
            try:
                link.receive(memoryview(bytearray(1)))
                return link
            except LinkBroken:
                link.close()
            except BaseException:
                link.close()
                raise
            # A busy worker holds the call first, and may stay busy for long. This is a refusal.
            hang_ups = hang_ups + 1 if time.monotonic() - start < _HOLD / 2 else 0
            if hang_ups * 0.1 > limit:
                raise LinkBroken(f"{self.homes[other]} refuses the {_OPERATION} operation")
            post.stop.wait(0.1 * bool(hang_ups))

    async def _call(self, source: int, target: int) -> Any:
        comm = await connect(self.homes[target], **self.worker.connection_args)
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
        if not isinstance(comm, TCP):
            return _Relay(self.worker, comm)
        connection = comm.stream.socket
        comm.stream.close_fd = lambda: None
        comm.abort()
        return connection

    def _link(self, post: Post, line: Any, other: int) -> Link:
        if isinstance(line, _Relay):
            return _RelayLink(post, line)
        return SocketLink(post, line, self.homes[other])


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
        asyncio.run_coroutine_threadsafe(self.comm.close(), self.worker.loop.asyncio_loop)


class _RelayLink(QueueLink):
    def __init__(self, post: Post, relay: _Relay) -> None:
        super().__init__(post, Channel(), relay.inward)
        self.relay = relay

    def send(self, data: memoryview) -> None:
        try:
            on_loop(self.relay.worker, self.relay.comm.write(bytes(data)), self.post)
        except OSError as error:
            raise LinkBroken(
                f"the link to {self.relay.comm.peer_address} broke: {error}"
            ) from error

    def close(self) -> None:
        self.relay.close()
