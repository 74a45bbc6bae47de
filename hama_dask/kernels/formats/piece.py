"""What every local format offers."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..vector.elementwise import apply, fill
from .panels import panels
from .schedule import VALUE, Schedule
from .sink import Sink, put_all

Array = np.ndarray
#: Local rows, local columns and values, in any order.
Triples = tuple[Array, Array, Array]


class Piece:
    """Some of a part's entries. Vectors are contiguous, 1-D or one a column, and of one dtype.

    A *lead* piece sets a range of y, which spares a sweep to clear it. Others add to y.
    """

    #: Whether this is one triangle of a block on the diagonal. Its transposed product *sets* y.
    mirrored: bool = False

    def multiply(self, x: Array, y: Array, dot: bool = False) -> Any:
        """y ← Ax, or y ← y + Ax. With ``dot``, a lead piece gives xᵀAx, for real x."""
        raise NotImplementedError

    def multiply_transposed(self, x: Array, y: Array) -> None:
        """y ← y + Aᵀx."""
        raise NotImplementedError

    def triples(self) -> Triples:
        """The entries that were encoded."""
        raise NotImplementedError

    def loaded(self) -> "Piece":
        """The piece with its arrays in memory."""
        return self

    def emit(self, sink: Sink) -> int:
        """Give the entries to ``sink``. Returns their number."""
        return put_all(sink, *self.triples())

    def stored_values(self) -> Array:
        """Each value at least once, but for a triangle's diagonal, which is halved."""
        return self.triples()[2]

    def with_magnitudes(self, power: int) -> "Piece":
        """A copy with each stored value's absolute value, to this power."""
        piece = copy.copy(self)
        for name in ("values", "common"):
            if (values := getattr(self, name, None)) is not None:
                size = apply(np.abs, values if values.dtype.kind in "fc" else values.astype(float))
                if power != 1:
                    size = size.astype(np.float64, copy=False)
                    size = apply(np.square, size) if power == 2 else apply(np.power, size, power)
                setattr(piece, name, size)
        return piece

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}

    @property
    def nbytes(self) -> int:
        """The bytes held in memory."""
        return sum(array.nbytes for array in self.arrays.values())


class Lead(Piece):
    """A lead piece of consecutive rows, whose format has a product and a decoder for each job."""

    values: Array
    schedule: Schedule

    @property
    def stored(self) -> int:
        """The entries, with each mirrored pair counted once."""
        return int(self.schedule.starts[-1, VALUE])

    def stored_values(self) -> Array:
        return self.values

    @property
    def _launches(self) -> list[Array]:
        return self.schedule.alternating if self.mirrored else self.schedule.gathering

    def multiply(self, x: Array, y: Array, dot: bool = False) -> Any:
        total, scatter = 0.0, self.mirrored or None
        for pair in panels(x, y):
            total = 0.0
            for jobs in self._launches:
                total += self._product(jobs, True, scatter, dot, *pair)
        return total

    def multiply_transposed(self, x: Array, y: Array) -> None:
        def product(jobs: Array, out: Array) -> None:
            for pair in panels(x, out):
                self._product(jobs, None, True, False, *pair)

        if self.mirrored:
            self.multiply(x, y)
        elif y.size:
            self.schedule.scatter(product, y)

    def emit(self, sink: Sink) -> int:
        # Only a list of triples needs to know how many came before.
        launches = self._launches if len(sink.cursor) else [self.schedule.in_jobs(1)]
        return sum(self._decode(jobs, sink) for jobs in launches)

    def triples(self) -> Triples:
        room = self.stored * (1 + self.mirrored)
        (rows, columns), values = np.empty((2, room), np.int64), np.empty(room, self.values.dtype)
        count = self.emit(Sink(rows[:0], rows, columns, values))
        return rows[:count], columns[:count], values[:count]

    def _product(
        self, jobs: Array, gather: bool | None, scatter: bool | None, dot: bool, x: Any, y: Any
    ) -> Any:
        """For vectors or panels: ``gather`` takes Ax, ``scatter`` adds Aᵀx, ``dot`` gives xᵀy.

        The first two are True or None, so that each pair compiles without the others' code.
        """
        raise NotImplementedError

    def _decode(self, jobs: Array, sink: Sink) -> int:
        raise NotImplementedError


@dataclass
class Blank(Piece):
    """The lead piece of rows ``first:last`` when pieces that add hold all their entries."""

    first: int
    last: int
    dtype: np.dtype

    def multiply(self, x: Array, y: Array, dot: bool = False) -> float:
        fill(y[self.first : self.last], 0)
        return 0.0

    def multiply_transposed(self, x: Array, y: Array) -> None:
        pass

    def triples(self) -> Triples:
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, self.dtype)


@dataclass
class Magnitudes(Piece):
    """``piece.with_magnitudes(power)``, made for each product so that only one is in memory."""

    piece: Piece
    power: int
    mirrored: bool

    def multiply(self, x: Array, y: Array, dot: bool = False) -> float:
        return self.piece.with_magnitudes(self.power).multiply(x, y, dot)

    def multiply_transposed(self, x: Array, y: Array) -> None:
        self.piece.with_magnitudes(self.power).multiply_transposed(x, y)
