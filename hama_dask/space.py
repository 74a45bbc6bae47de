"""The protocol that iterative methods see.

A method is a program that every peer runs on its own parts. All peers get the same scalars, so
they take the same branches; each must make the same calls that communicate, in the same order.
"""

from collections.abc import Callable, Iterator
from typing import Any, Literal, Protocol

import numpy as np
import scipy.sparse as sp

from .kernels.formats.piece import Triples

#: In u = Av, "u" has an entry for each row and "v" one for each column. Solvers that feed u back
#: as v get a space in which the two are laid out alike.
Side = Literal["u", "v"]


class Vector(list[np.ndarray]):
    """A peer's share of a vector: a contiguous array for each of its parts, in local order.

    Several vectors are held one a row, in arrays of shape (k, entries).
    """

    def __init__(self, segments: Any, side: Side) -> None:
        super().__init__(segments)
        self.side: Side = side

    @property
    def dtype(self) -> np.dtype:
        return self[0].dtype

    def rows(self, index: Any) -> "Vector":
        """A view of some of several vectors."""
        return Vector((segment[index] for segment in self), self.side)

    def copy(self) -> "Vector":
        return Vector((segment.copy() for segment in self), self.side)

    def zeros(self) -> "Vector":
        """A vector of zeros like this one."""
        return Vector(map(np.zeros_like, self), self.side)


class Space(Protocol):
    """A matrix and the vectors that go with it, as one peer sees them."""

    shape: tuple[int, int]
    dtype: np.dtype
    #: What was given to ``step`` so far, in this attempt and those that it continues.
    history: list[float]
    #: The state of the checkpoint that this attempt continues; empty on a fresh start.
    resumed: dict[str, Any]

    def zeros(self, side: Side, dtype: Any, count: int | None = None) -> Vector:
        """A vector of zeros, or ``count`` of them."""

    def indices(self, side: Side) -> Vector:
        """The global index of each entry."""

    def each(self, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Call ``kernel`` for each part, with that part's segment in place of each Vector."""

    def total(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of ``each`` over all parts, in part order. Communicates.

        The kernel gives a number, a tuple of numbers or an array, of one type and shape.
        """

    def largest(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """As ``total``, but the maximum."""

    def multiply(self, v: Vector, u: Vector) -> None:
        """u ← Av, for one vector. Communicates.

        Both have one dtype, which can hold the matrix's values. Neither may be one of the
        program's inputs: a product may conjugate its operand for a moment.
        """

    def multiply_dot(self, v: Vector, u: Vector) -> Any:
        """u ← Av, and gives vᴴu, in one sweep where the format allows. Communicates."""

    def multiply_adjoint(self, u: Vector, v: Vector) -> None:
        """v ← Aᴴu. Communicates."""

    def diagonal(self) -> Vector:
        """The main diagonal. Communicates."""

    def diagonal_blocks(self) -> list[sp.csr_array]:
        """For each part, the entries whose row and column it both owns. Communicates."""

    def entries(self) -> list[Iterator[Triples]]:
        """Each part's entries, a piece at a time. Owned rows and columns come before borrowed."""

    def local_rows(self) -> list[tuple[sp.csr_array, int]]:
        """Each part's entries as one block, and the first of its owned columns.

        Owned rows come first. Borrowed columns keep their order, but may lie on both sides.
        """

    def held(self, side: Side) -> list[np.ndarray]:
        """The global index of each row or column of ``entries``."""

    def fan_out(self, x: Vector) -> list[np.ndarray]:
        """The entries of x that each part borrows, valid until the next exchange. Communicates."""

    def fan_in(self, partial: list[np.ndarray], y: Vector, combine: Callable[..., None]) -> None:
        """Send each part's values for the entries it borrows to their owners. Communicates.

        Owners call ``combine(values, positions, segment)``; positions may repeat. With
        ``entries`` and ``fan_out``, this makes a product over any semiring.
        """

    def sparse_fan_out(self, side: Side, records: list[np.ndarray]) -> list[np.ndarray]:
        """``fan_out`` of a few entries, as structured arrays. Communicates.

        The field "at" counts owned entries on the way in, and borrowed ones on the way out.
        """

    def sparse_fan_in(self, side: Side, records: list[np.ndarray]) -> list[np.ndarray]:
        """The reverse of ``sparse_fan_out``: what the owners receive. Communicates."""

    def agreed(self, values: np.ndarray) -> np.ndarray:
        """The first peer's ``values``, where other processors might differ. Communicates."""

    def merge(self, own: np.ndarray, absorb: Callable[[np.ndarray, np.ndarray], None]) -> None:
        """``absorb(own, other)`` until each peer's array has met every other's. Communicates.

        One may be met twice, which must do no harm.
        """

    def step(self, residual: float, **state: Any) -> None:
        """End an iteration: report progress, stop if told to, and now and then save ``state``.

        ``state`` holds Vectors and small values; it comes back as ``resumed``. Communicates.
        """
