"""Pieces that do not fit in memory: Hama's FileMatrix.

They are written once to a scratch file, and mapped for each product, one at a time. A mapping
spares the copy that a read would cost. Its pages come as the team's threads reach them, so that
they share that work too, and a disk has a request from each.
"""

import copy
from dataclasses import dataclass

import numpy as np

from ..dask_compat import task_worker
from ..kernels.formats.piece import Piece, Triples
from ..kernels.formats.sink import Sink
from ..operators.links import check_stop
from ..shuffle.scratch import Record, Scratch
from ..shuffle.worker_store import Ticket

Array = np.ndarray


@dataclass
class Streamed(Piece):
    """A piece whose arrays are record ``number`` of a file."""

    shell: Piece
    names: list[str]
    number: int
    mirrored: bool
    file: Scratch | None = None

    @classmethod
    def put(cls, piece: Piece, file: Scratch) -> "Streamed":
        arrays, shell = piece.arrays, copy.copy(piece)
        vars(shell).update(dict.fromkeys(arrays))
        return cls(shell, list(arrays), file.append(*arrays.values()), piece.mirrored)

    def multiply(self, x: Array, y: Array, dot: bool = False) -> float:
        return self.loaded().multiply(x, y, dot)

    def multiply_transposed(self, x: Array, y: Array) -> None:
        self.loaded().multiply_transposed(x, y)

    def triples(self) -> Triples:
        return self.loaded().triples()

    def stored_values(self) -> Array:
        return self.loaded().stored_values()

    def emit(self, sink: Sink) -> int:
        return self.loaded().emit(sink)

    def with_magnitudes(self, power: int) -> Piece:
        return self.loaded().with_magnitudes(power)

    def loaded(self) -> Piece:
        assert self.file is not None, "the part was not opened"
        check_stop()
        record, _ = self.file.map_lazily(self.number)
        piece = copy.copy(self.shell)
        vars(piece).update(zip(self.names, record, strict=True))
        return piece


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
