"""The linear operator: what a matrix, a sum of matrices and a preconditioner all are."""

from typing import Any

import numpy as np

from ..kernels.vector.vectors import dot
from .row_matrix import RowMatrix
from .vector import IndexMap, Vector

# With entries in this share of its places, a matrix is as well treated as dense.
_DENSE = 0.25


class LinOp:
    """A maps vectors of ``domain`` to vectors of ``range``. All methods communicate.

    x and y are distinct, and have one dtype, which can hold the operator's values. An operator may
    change x for a moment, so x must not be one of a program's inputs.
    """

    #: Whether Ax is ``factors``·x, or x where that is None. Methods fuse this into their sweeps.
    entrywise = False
    factors: Vector | None = None
    #: Whether it is only nearly linear, as a preconditioner with an iteration inside is.
    varying = False
    #: Whether it takes several vectors as columns, in less time than they take in turn.
    takes_columns = False
    #: Whether ``diagonal``, ``apply_magnitudes`` and ``rows`` are on offer.
    has_entries = False
    #: Whether ``apply_adjoint`` is on offer.
    has_adjoint = True
    #: The entries that a product reads, in all parts.
    entries = 0

    def __init__(self, range_: IndexMap, domain: IndexMap, dtype: Any) -> None:
        self.range, self.domain, self.dtype = range_, domain, np.dtype(dtype)
        self.comm, self.shape = domain.comm, (range_.size, domain.size)

    @property
    def sparse(self) -> bool:
        """Whether it has entries, and most places have none."""
        return self.has_entries and self.entries < _DENSE * self.shape[0] * self.shape[1]

    def apply(self, x: Vector, y: Vector, /) -> None:
        """y ← Ax. Matrices and their compositions also take several vectors, as columns."""
        raise NotImplementedError

    def apply_adjoint(self, x: Vector, y: Vector) -> None:
        """y ← Aᴴx."""
        raise NotImplementedError

    def apply_dot(self, x: Vector, y: Vector) -> Any:
        """y ← Ax, and gives xᴴy, for a vector or a pack. Some operators do both in one sweep."""
        self.apply(x, y)
        return self.comm.total(dot, x, y)

    def apply_magnitudes(self, x: Vector, y: Vector, power: int = 1) -> None:
        """y ← Bx for real vectors, where B holds each entry's absolute value to this power."""
        raise NotImplementedError

    def apply_adjoint_magnitudes(self, x: Vector, y: Vector, power: int = 1) -> None:
        """y ← Bᵀx, for the B of ``apply_magnitudes``."""
        raise NotImplementedError

    def diagonal(self) -> Vector:
        """A new vector of the main diagonal."""
        raise NotImplementedError

    def rows(self) -> RowMatrix:
        """A square matrix's entries, each in the part that owns its row. They may be read-only."""
        raise NotImplementedError

    def dense_rows(self, dtype: np.dtype) -> Vector:
        """As ``rows``, but as new arrays, with the columns in the order of slots."""
        n, offsets = self.shape[0], self.range.offsets
        identity, image = (self.range.columns(dtype, n) for _ in range(2))
        for part, own in zip(self.comm.numbers, identity, strict=True):
            np.fill_diagonal(own[:, offsets[part] :], 1)
        self.apply(identity, image)
        return image
