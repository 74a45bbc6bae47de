"""One part of the matrix, and the step functions that both runners call."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..kernels.formats.piece import Magnitudes, Piece, Triples
from ..kernels.vector.elementwise import fill
from ..partitioning.plan import Halo
from .vector import Side

Array = np.ndarray
#: Whether some entries' rows, and whether their columns, are borrowed rather than owned.
Quadrant = tuple[bool, bool]
QUADRANTS: tuple[Quadrant, ...] = (False, False), (False, True), (True, False), (True, True)


class View(NamedTuple):
    """How a caller sees the stored matrix."""

    transposed: bool = False
    conjugated: bool = False
    #: The stored side that stands for both of the caller's, as the columns of A do for AᵀA.
    both: Side | None = None

    def turned(self, conjugate: bool) -> "View":
        return View(not self.transposed, self.conjugated != conjugate)

    def side(self, side: Side) -> Side:
        """The side of the stored matrix that the caller calls ``side``."""
        return self.both or sides(self.transposed)[side == "u"]


def sides(transposed: bool) -> tuple[Side, Side]:
    """The side that a product reads, and the side that it writes."""
    return ("u", "v") if transposed else ("v", "u")


@dataclass
class LocalMatrix:
    u: Halo
    v: Halo
    #: Pieces that together set every owned row from owned columns.
    leads: list[Piece]
    #: Pieces that add.
    rest: dict[Quadrant, list[Piece]]
    #: The owned rows that other pieces or parts add to. The leads give xᵀAx as they go, and only
    #: these rows need correcting. None if they are so many that a sweep of its own is quicker.
    touched: Array | None
    #: The ``diagonal``, where it costs little memory.
    kept_diagonal: Array | None
    dtype: np.dtype

    def halo(self, side: Side) -> Halo:
        return self.u if side == "u" else self.v

    def count_product(self) -> None:
        """Called before each product, so that a subclass can encode its rows once that pays."""

    def multiply_leads(self, x: Array, y: Array, transposed: bool, dot: bool = False) -> Any:
        """Set y from most of the entries that need no exchange. With ``dot``, gives xᵀy."""
        if not transposed:
            dots = [piece.multiply(x, y, dot) for piece in self.leads]
            return sum(dots, np.zeros(x.shape[1]) if x.ndim > 1 else 0.0) if dot else 0.0
        fill(y, 0)
        for piece in sorted(self.leads, key=lambda piece: not piece.mirrored):
            piece.multiply_transposed(x, y)
        return 0.0

    def multiply_rest(
        self, x: tuple[Array, Array], y: tuple[Array, Array], transposed: bool
    ) -> None:
        """Finish the product. x and y are pairs of owned and borrowed entries."""
        if len(y[1]):
            fill(y[1], 0)
        for (row, column), pieces in self.rest.items():
            for piece in pieces:
                if transposed:
                    piece.multiply_transposed(x[row], y[column])
                else:
                    piece.multiply(x[column], y[row])

    def magnitudes(self, power: int) -> "LocalMatrix":
        """For products with each entry's absolute value, to this power."""

        def wrapped(pieces: list[Piece]) -> list[Piece]:
            return [Magnitudes(piece, power, piece.mirrored) for piece in pieces]

        rest = {quadrant: wrapped(pieces) for quadrant, pieces in self.rest.items()}
        return replace(self, leads=wrapped(self.leads), rest=rest)

    def as_rows(self) -> tuple[sp.csr_array, int] | None:
        """Its ``DistMatrix.local_rows``, if it is stored that way."""
        return None

    def triples(self) -> Iterator[Triples]:
        """The entries, a piece at a time. Owned rows and columns come first, then borrowed ones."""
        yield from (piece.triples() for piece in self.leads)
        yield from self.added_triples()

    def added_triples(self) -> Iterator[Triples]:
        """Those that are not in the leads."""
        top, left = len(self.u.owned), len(self.v.owned)
        for (row, column), pieces in self.rest.items():
            for rows, columns, values in (piece.triples() for piece in pieces):
                yield rows + row * top, columns + column * left, values

    def local_matrix(self) -> sp.csr_array:
        """All the ``triples`` at once."""
        none = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, self.dtype)
        rows, columns, values = map(np.concatenate, zip(none, *self.triples(), strict=True))
        shape = len(self.u.held), len(self.v.held)
        return sp.coo_array((values, (rows, columns)), shape).tocsr()

    @property
    def diagonal(self) -> Array:
        """The entries of the main diagonal that it holds, for owned and then borrowed rows."""
        if self.kept_diagonal is not None:
            return self.kept_diagonal
        down, across = self.u.held, self.v.held
        diagonal = np.zeros(len(down), self.dtype)
        for rows, columns, values in self.triples():
            at = np.flatnonzero(down[rows] == across[columns])
            diagonal[rows[at]] = values[at]
        return diagonal

    @property
    def pieces(self) -> list[Piece]:
        return [*self.leads, *(piece for pieces in self.rest.values() for piece in pieces)]

    @property
    def nbytes(self) -> int:
        """The bytes of the matrix in memory, index maps aside."""
        diagonal = self.kept_diagonal
        stored = 0 if diagonal is None or not diagonal.strides[0] else diagonal.nbytes
        return stored + sum(piece.nbytes for piece in self.pieces)

    def __sizeof__(self) -> int:
        return self.nbytes + self.u.__sizeof__() + self.v.__sizeof__()
