"""Parcels between the task that sent them and the task that takes them."""

import heapq
import threading
import weakref
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from ..dask_compat import task_worker
from ..kernels.sparse.routing import Parcel as Parcel
from . import worker_store
from .scratch import Scratch

#: A source's number, and the number of one of its batches.
Order = tuple[int, int]

#: In place of a target number: a small value about the source, for whoever audits the exchange.
NOTE = -1

# Bytes that a target asks of all workers at a time: few to hold, yet enough to outweigh a request.
_PAGE = 4 << 20

_lock = threading.Lock()
# The bytes of this process's batches in memory, and of those since freed. The garbage collector may
# free a batch while this thread holds the lock, so freeing must not take the lock: it only appends.
_held = 0
_freed: list[int] = []
# A file for each batch would run out of descriptors, so a thread uses one for a whole exchange.
_files: "weakref.WeakValueDictionary[tuple[str, int], Scratch]" = weakref.WeakValueDictionary()


class ParcelSet:
    """At most one parcel for each target: in memory while this process has room for them."""

    def __init__(self, order: Order, parcels: dict[int, Parcel], name: str, room: int) -> None:
        self.order = order
        self.first, self.last = min(parcels), max(parcels)
        self.nbytes = sum(a.nbytes for parcel in parcels.values() for a in parcel)
        self.parcels: dict[int, Parcel] | None = parcels
        with _lock:
            if _hold(self.nbytes, room):
                weakref.finalize(self, _freed.append, self.nbytes)
                return
            self.scratch = _files.get((name, threading.get_ident())) or Scratch()
            _files[name, threading.get_ident()] = self.scratch
        self.parcels = None
        self.records = np.full(self.last - self.first + 1, -1, np.int32)
        for target, parcel in parcels.items():
            self.records[target - self.first] = self.scratch.append(*parcel)

    def get(self, target: int) -> Parcel | None:
        if self.parcels is not None:
            return self.parcels.get(target)
        if not self.first <= target <= self.last or self.records[target - self.first] < 0:
            return None
        return self.scratch.read(self.records[target - self.first])


def _hold(nbytes: int, room: int) -> bool:
    global _held
    while _freed:
        _held -= _freed.pop()
    fits = not nbytes or _held + nbytes <= room
    _held += fits * nbytes
    return fits


@dataclass(frozen=True)
class Receipt:
    """What is left of a source once its parcels are put away."""

    ticket: worker_store.Ticket
    notes: list[Any]


def send(name: str, source: int, room: int, output: Any) -> Receipt:
    """Put away a source's output: one mapping from targets to parcels, or a stream of them."""
    _make_room_for(name)
    batches: list[ParcelSet] = []
    notes = []
    with abandoned_on_error(name):
        for given in [output] if isinstance(output, Mapping) else output:
            parcels = {int(target): parcel for target, parcel in given.items()}
            if NOTE in parcels:
                notes.append(parcels.pop(NOTE))
            if parcels:
                batches.append(ParcelSet((source, len(batches)), parcels, name, room))
            del given, parcels  # before the next batch is made
    return Receipt(worker_store.keep(batches), notes)


@lru_cache(16)
def _make_room_for(exchange: str) -> None:
    """Drop what earlier work left here. It asks the scheduler, so the cache limits repeats."""
    worker_store.sweep()


@contextmanager
def abandoned_on_error(name: str) -> Iterator[None]:
    """On threads an error ends the work, but its traceback would keep the scratch files alive."""
    try:
        yield
    except Exception:
        if task_worker() is None:
            with _lock:
                files = [_files.pop(key) for key, _ in list(_files.items()) if key[0] == name]
            for scratch in files:
                scratch.close()
        raise


class Mailbox:
    """Everything that the sources of an exchange sent. Use it inside tasks."""

    def __init__(self, receipts: Sequence[Receipt]) -> None:
        self.bags = worker_store.combine([receipt.ticket for receipt in receipts], _Bag)

    def parcels(self, target: int) -> Iterator[Parcel]:
        """A target's parcels in source order, fetched a few at a time."""
        limit = _PAGE // max(1, len(self.bags))
        streams = [_stream(bag, target, limit) for bag in self.bags]
        return map(itemgetter(1), heapq.merge(*streams, key=itemgetter(0)))


class _Bag:
    """One worker's batches in order, with the range of targets that each has."""

    def __init__(self, outputs: Iterable[list[ParcelSet]]) -> None:
        self.batches = sorted((b for batches in outputs for b in batches), key=attrgetter("order"))
        self.firsts = np.array([batch.first for batch in self.batches], np.int64)
        self.lasts = np.array([batch.last for batch in self.batches], np.int64)


def _stream(bag: worker_store.Ticket, target: int, limit: int) -> Iterator[tuple[Order, Parcel]]:
    start: Order | None = (0, 0)
    while start is not None:
        page, start = bag.apply(_page, target, start, limit)
        while page:
            yield page.pop()


def _page(
    bag: _Bag, target: int, start: Order, limit: int
) -> tuple[list[tuple[Order, Parcel]], Order | None]:
    """Parcels from ``start`` on, last first, and where the next page starts."""
    page: list[tuple[Order, Parcel]] = []
    near = np.flatnonzero((bag.firsts <= target) & (target <= bag.lasts))
    skipped = bisect_left(bag.batches, start, key=attrgetter("order"))
    for batch in map(bag.batches.__getitem__, near[near >= skipped].tolist()):
        if limit <= 0:
            return page[::-1], batch.order
        if (parcel := batch.get(target)) is not None:
            page.append((batch.order, parcel))
            limit -= sum(a.nbytes for a in parcel)
    return page[::-1], None
