"""Messages between peers: raw bytes of planned length, in order, into waiting buffers."""

import math
import os
import queue
import selectors
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Set
from contextlib import suppress
from typing import Protocol, TypeVar

import numpy as np

T = TypeVar("T")

#: Seconds between the looks that a waiting thread takes at whether it should stop.
TICK = 0.05
# Seconds for which a peer polls for a message before it sleeps. A neighbour is usually only
# microseconds behind, and waking takes longer than that.
_SPIN = 0.001
# For a message of up to so many bytes, a new buffer is quicker than a recycled one.
_SHORT = 1024
_WOULD_BLOCK = BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError
# Windows has neither of the first choices.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
_yield = getattr(os, "sched_yield", lambda: time.sleep(0))
_thread = threading.local()


class Stopped(Exception):
    """The attempt was called off."""


class LinkBroken(Exception):
    """Another peer is out of reach. The cause lies there, not here."""


def raw(array: np.ndarray) -> memoryview:
    """The bytes of a contiguous array."""
    return array.reshape(-1).view(np.uint8).data


def stop_with(stop: threading.Event) -> None:
    """Have ``check_stop`` on this thread heed ``stop``."""
    _thread.stop = stop


def check_stop() -> None:
    """For long steps, to call now and then. It does nothing outside a peer."""
    if (stop := getattr(_thread, "stop", None)) is not None and stop.is_set():
        raise Stopped


class Link(Protocol):
    def send(self, data: memoryview) -> None:
        """Start sending. ``data`` must not change before the endpoint's ``flush``."""

    def receive(self, into: memoryview) -> None: ...

    def close(self) -> None: ...


class Endpoint:
    """One peer's links. ``connect(endpoint, other)`` makes one, when it is first needed."""

    def __init__(
        self,
        rank: int,
        stop: threading.Event,
        connect: Callable[["Endpoint", int], Link] | None = None,
    ) -> None:
        self.rank, self.stop, self._connect = rank, stop, connect
        self.links: dict[int, Link] = {}
        self.backlogged: set[SocketLink] = set()
        #: When the present wait began, by ``time.monotonic``.
        self.waiting_since = math.inf

    def check(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def reach(self, peers: Set[int]) -> None:
        """Have links to these peers, who must ask for us at the same point of the program."""
        if peers <= self.links.keys():
            return
        # All dial upwards before they wait for a call, so no two wait for each other.
        for other in sorted(peers - self.links.keys(), reverse=True):
            if other == self.rank:
                self.links[other] = QueueLink(self, loop := Channel(), loop)
            else:
                assert self._connect is not None
                self.links[other] = self._connect(self, other)

    def drop_buffers(self) -> None:
        """After messages whose sizes will not come again."""
        for link in self.links.values():
            if isinstance(link, QueueLink):
                link.outward.spare.clear()

    def flush(self) -> None:
        while self.backlogged:
            self.wait(None)

    def wait(self, reader: "SocketLink | None") -> None:
        """Sleep until there is input, or room to send more: the sender may be waiting for us."""
        events = dict.fromkeys(self.backlogged, selectors.EVENT_WRITE)
        if reader is not None:
            events[reader] = events.get(reader, 0) | selectors.EVENT_READ
        with _Selector() as selector:
            for link, mask in events.items():
                selector.register(link.socket, mask)
            self.until(lambda: selector.select(TICK))
        self.push()

    def push(self) -> None:
        for link in list(self.backlogged):
            link.push()

    def take(self, waiting: "queue.SimpleQueue[T]") -> T:
        """The next item of a queue. We keep sending meanwhile."""

        def poll() -> list[T]:
            self.push()
            with suppress(queue.Empty):
                return [waiting.get(timeout=_SPIN if self.backlogged else TICK)]
            return []

        return self.until(poll)[0]

    def until(self, poll: Callable[[], T]) -> T:
        """The first true result of ``poll``, which sleeps for a moment if there is none."""
        self.waiting_since = time.monotonic()
        try:
            while True:
                self.check()
                if found := poll():
                    return found
        finally:
            self.waiting_since = math.inf

    def close(self) -> None:
        for link in self.links.values():
            link.close()
        self.links.clear()
        self.backlogged.clear()


class Channel:
    """One direction between two threads. Buffers go round, so that none is allocated twice."""

    def __init__(self) -> None:
        self.full: queue.SimpleQueue[bytearray | bytes | None] = queue.SimpleQueue()
        self.spare: dict[int, list[bytearray]] = {}


class QueueLink:
    """To a peer in this process."""

    def __init__(self, endpoint: Endpoint, outward: Channel, inward: Channel) -> None:
        self.endpoint, self.outward, self.inward = endpoint, outward, inward

    def send(self, data: memoryview) -> None:
        if len(data) <= _SHORT:
            self.outward.full.put(data.tobytes())
            return
        spare = self.outward.spare.setdefault(len(data), [])
        buffer = spare.pop() if spare else bytearray(len(data))
        memoryview(buffer)[:] = data
        self.outward.full.put(buffer)

    def receive(self, into: memoryview) -> None:
        try:
            buffer = self.inward.full.get(timeout=0 if self.endpoint.backlogged else TICK)
        except queue.Empty:
            buffer = self.endpoint.take(self.inward.full)
        if buffer is None:
            raise LinkBroken("a peer stopped")
        into[:] = buffer
        if isinstance(buffer, bytearray):
            self.inward.spare.get(len(buffer), []).append(buffer)

    def close(self) -> None:
        self.outward.full.put(None)


class SocketLink:
    """To a peer on another worker, over a non-blocking TCP or TLS socket."""

    def __init__(self, endpoint: Endpoint, connection: socket.socket, address: str) -> None:
        self.endpoint, self.socket, self.address = endpoint, connection, address
        self.backlog: deque[memoryview] = deque()

    def send(self, data: memoryview) -> None:
        self.backlog.append(data)
        self.push()

    def push(self) -> None:
        backlog = self.backlog
        try:
            while backlog:
                sent = self.socket.send(backlog[0])
                if sent == len(backlog[0]):
                    backlog.popleft()
                else:
                    backlog[0] = backlog[0][sent:]
            self.endpoint.backlogged.discard(self)
        except _WOULD_BLOCK:
            self.endpoint.backlogged.add(self)
        except OSError as error:
            raise self._broken(error) from error

    def receive(self, into: memoryview) -> None:
        spin_until = time.perf_counter() + _SPIN
        while into:
            try:
                count = self.socket.recv_into(into)
            except _WOULD_BLOCK:
                if self.endpoint.backlogged or time.perf_counter() > spin_until:
                    self.endpoint.wait(self)
                else:
                    _yield()
                continue
            except OSError as error:
                raise self._broken(error) from error
            if not count:
                raise self._broken("closed by the other end")
            into = into[count:]

    def close(self) -> None:
        self.socket.close()

    def _broken(self, cause: object) -> LinkBroken:
        return LinkBroken(f"the link to {self.address} broke: {cause}")
