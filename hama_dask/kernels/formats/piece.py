"""What every local format offers."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..jit import kernel
from .panels import panels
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
        total, scatter = 0.0, self.mirrored or None
        for pair in panels(x, y):
            total = self._product(True, scatter, dot, *pair)
        return total

    def multiply_transposed(self, x: Array, y: Array) -> None:
        """y ← y + Aᵀx."""
        for pair in panels(x, y):
            self._product(self.mirrored or None, True, False, *pair)

    def triples(self) -> Triples:
        """The entries that were encoded."""
        raise NotImplementedError

    def emit(self, sink: Sink) -> int:
        """Give the entries to ``sink``. Returns their number."""
        return put_all(sink, *self.triples())

    def with_magnitudes(self, power: int) -> "Piece":
        """A copy with each stored value's absolute value, to this power."""
        piece = copy.copy(self)
        for name in ("values", "common"):
            if (values := getattr(self, name, None)) is not None:
                size = np.abs(values if values.dtype.kind in "fc" else values.astype(np.float64))
                setattr(piece, name, size if power == 1 else size.astype(np.float64) ** power)
        return piece

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}

    @property
    def nbytes(self) -> int:
        """The bytes held in memory."""
        return sum(array.nbytes for array in self.arrays.values())

    def _product(self, gather: bool | None, scatter: bool | None, dot: bool, x: Any, y: Any) -> Any:
        """For vectors or panels: ``gather`` takes Ax, ``scatter`` adds Aᵀx, ``dot`` gives xᵀy.

        The first two are True or None, so that each pair compiles without the others' code.
        """
        raise NotImplementedError


class Lead(Piece):
    """A lead piece whose format has a decoder."""

    values: Array

    @property
    def stored(self) -> int:
        """The entries, with each mirrored pair counted once."""
        return len(self.values)

    def emit(self, sink: Sink) -> int:
        raise NotImplementedError

    def triples(self) -> Triples:
        room = self.stored * (1 + self.mirrored)
        (rows, columns), values = np.empty((2, room), np.int64), np.empty(room, self.values.dtype)
        count = self.emit(Sink(rows[:0], rows, columns, values))
        return rows[:count], columns[:count], values[:count]


@dataclass
class Blank(Piece):
    """The lead piece of rows ``first:last`` when pieces that add hold all their entries."""

    first: int
    last: int
    dtype: np.dtype

    def multiply(self, x: Array, y: Array, dot: bool = False) -> float:
        y[self.first : self.last] = 0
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


@dataclass
class Strip:
    """Rows on their way into a format, as CSR arrays whose ``indptr`` need not start at 0."""

    rows: Array  # local, ascending
    indptr: Array
    columns: Array  # local
    values: Array
    #: Whether each row's columns are known to ascend.
    ascending: bool = False

    @property
    def span(self) -> slice:
        return slice(int(self.indptr[0]), int(self.indptr[-1]))

    @property
    def nnz(self) -> int:
        return int(self.indptr[-1] - self.indptr[0])

    def followed_by(self, other: "Strip") -> "Strip":
        """Two strips, whose ``indptr`` both start at 0, as one."""
        indptr = np.concatenate([self.indptr[:-1], other.indptr + self.nnz])
        pairs = (self.rows, other.rows), (self.columns, other.columns), (self.values, other.values)
        rows, columns, values = map(np.concatenate, pairs)
        return Strip(rows, indptr, columns, values)

    def trimmed(self) -> "Strip":
        """Without the empty rows at the top."""
        top = int(np.searchsorted(self.indptr, self.indptr[0], side="right")) - 1
        return Strip(self.rows[top:].copy(), self.indptr[top:].copy(), self.columns, self.values)

    def select(self, marks: Array, mark: int) -> "Strip":
        """A copy of the entries that have this mark. ``marks`` lies parallel to ``values``."""
        count = int(np.count_nonzero(marks[self.span] == mark))
        indptr = np.zeros_like(self.indptr)
        # One spare place lets the kernel write before it knows whether to keep.
        columns, values = (
            np.empty(count + 1, self.columns.dtype),
            np.empty(count + 1, self.values.dtype),
        )
        if count:
            _select(self.indptr, self.columns, self.values, marks, mark, indptr, columns, values)
        return Strip(self.rows, indptr, columns[:count], values[:count])


@kernel
def _select(
    indptr: Array, columns: Array, values: Array, marks: Array, mark: int,
    new_indptr: Array, new_columns: Array, new_values: Array,
) -> None:  # fmt: skip
    at = np.uint64(0)
    for i in range(len(indptr) - 1):
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            new_columns[at], new_values[at] = columns[k], values[k]
            at += np.uint64(marks[k] == mark)
        new_indptr[i + 1] = at
