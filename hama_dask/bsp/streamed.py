"""Pieces that do not fit in memory: Hama's FileMatrix.

They are written once to a scratch file, and mapped for each product, one at a time. A mapping
spares the copy that a read would cost. Meanwhile another thread brings the next from the disk.
"""

import copy
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

import numpy as np
from dask.system import CPU_COUNT

from ..dask_compat import task_worker
from ..kernels.formats.piece import Piece, Triples
from ..kernels.formats.sink import Sink
from ..operators.links import check_stop
from ..shuffle.scratch import Record, Scratch
from ..shuffle.worker_store import Ticket

Array = np.ndarray
# Each thread reads ahead for itself, so at most one piece a thread is waiting.
_ahead = threading.local()
# A record was in the page cache if mapping it took less than these seconds, plus the time to read
# it at these bytes a second, which no disk reaches.
_MAPPING, _FASTEST_DISK = 2e-4, 12e9


@cache
def _readers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CPU_COUNT, "hama-read-ahead")


if hasattr(os, "register_at_fork"):  # A forked child has the pool, but not its threads.
    os.register_at_fork(after_in_child=_readers.cache_clear)


@dataclass
class Streamed(Piece):
    """A piece whose arrays are record ``number`` of a file."""

    shell: Piece
    names: list[str]
    number: int
    mirrored: bool
    #: The record that a product needs after this one.
    following: int | None = None
    file: Scratch | None = None

    @classmethod
    def put(cls, piece: Piece, file: Scratch) -> "Streamed":
        arrays, shell = piece.arrays, copy.copy(piece)
        vars(shell).update(dict.fromkeys(arrays))
        return cls(shell, list(arrays), file.append(*arrays.values()), piece.mirrored)

    def multiply(self, x: Array, y: Array, dot: bool = False) -> float:
        return self._load(self.following).multiply(x, y, dot)

    def multiply_transposed(self, x: Array, y: Array) -> None:
        self._load(self.following).multiply_transposed(x, y)

    def loaded(self) -> Piece:
        return self._load(None)

    def triples(self) -> Triples:
        return self._load(None).triples()

    def stored_values(self) -> Array:
        return self._load(None).stored_values()

    def emit(self, sink: Sink) -> int:
        return self._load(None).emit(sink)

    def with_magnitudes(self, power: int) -> Piece:
        return self._load(self.following).with_magnitudes(power)

    def _load(self, following: int | None) -> Piece:
        assert self.file is not None, "the part was not opened"
        check_stop()
        wanted, reading = _ahead.__dict__.pop("record", (None, None))
        if wanted == (self.file, self.number):
            record, cold = reading.result()
        else:
            record, cold = _map(self.file, self.number)
        # From the page cache, handing over to another thread costs more than the mapping.
        if cold and following is not None:
            _ahead.record = (self.file, following), _readers().submit(_map, self.file, following)
        piece = copy.copy(self.shell)
        vars(piece).update(zip(self.names, record, strict=True))
        return piece


def _map(file: Scratch, number: int) -> tuple[Record, bool]:
    """A record, and whether it seems to have come from the disk."""
    start = time.perf_counter()
    record = file.map(number)
    return record, time.perf_counter() - start > _MAPPING + file.size(number) / _FASTEST_DISK


def local_file(ticket: Ticket) -> Scratch:
    """In a task: a part's file, copied a record at a time if it is on another worker."""
    if ticket.address is None or ticket.address == task_worker().contact_address:
        return ticket.apply(_itself)
    file = Scratch()
    for number in range(ticket.apply(len)):
        record: Record = ticket.apply(Scratch.read, number)
        file.append(*record)
    return file


def _itself(file: Scratch) -> Scratch:
    return file
