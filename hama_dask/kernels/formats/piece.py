"""What every local format offers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

#: Local rows, local columns and values, in any order.
Triples = tuple[np.ndarray, np.ndarray, np.ndarray]


class Piece:
    """Some of a part's entries. Vectors are contiguous, 1-D or one a row, and of one dtype.

    A *lead* piece sets a range of y, which spares a sweep to clear it. Others add to y.
    """

    #: Whether this is one triangle of a block on the diagonal. Its transposed product *sets* y.
    mirrored: bool = False

    def multiply(self, x: np.ndarray, y: np.ndarray, dot: bool = False) -> float:
        """y ← Ax, or y ← y + Ax. With ``dot``, a lead piece gives xᵀAx, for one real vector."""
        if x.ndim == 1:
            return self._multiply(x, y, dot)
        for vector, out in zip(x, y, strict=True):
            self._multiply(vector, out, False)
        return 0.0

    def multiply_transposed(self, x: np.ndarray, y: np.ndarray) -> None:
        """y ← y + Aᵀx."""
        if self.mirrored:
            self.multiply(x, y)
            return
        for vector, out in _pairs(x, y):
            self._multiply_transposed(vector, out)

    def triples(self) -> Triples:
        """The entries that were encoded."""
        raise NotImplementedError

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}

    @property
    def nbytes(self) -> int:
        """The bytes held in memory."""
        return sum(array.nbytes for array in self.arrays.values())

    def _multiply(self, x: np.ndarray, y: np.ndarray, dot: bool) -> float:
        raise NotImplementedError

    def _multiply_transposed(self, x: np.ndarray, y: np.ndarray) -> None:
        raise NotImplementedError


def _pairs(x: np.ndarray, y: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return zip(np.atleast_2d(x), np.atleast_2d(y), strict=True)


@dataclass
class Blank(Piece):
    """The lead piece of rows ``first:last`` when pieces that add hold all their entries."""

    first: int
    last: int
    dtype: np.dtype

    def multiply(self, x: np.ndarray, y: np.ndarray, dot: bool = False) -> float:
        y[..., self.first : self.last] = 0
        return 0.0

    def multiply_transposed(self, x: np.ndarray, y: np.ndarray) -> None:
        pass

    def triples(self) -> Triples:
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, self.dtype)


@dataclass
class Strip:
    """Rows on their way into a format, as CSR arrays whose ``indptr`` need not start at 0."""

    rows: np.ndarray  # local, ascending
    indptr: np.ndarray
    columns: np.ndarray  # local
    values: np.ndarray

    @property
    def span(self) -> slice:
        return slice(int(self.indptr[0]), int(self.indptr[-1]))

    @property
    def nnz(self) -> int:
        return int(self.indptr[-1] - self.indptr[0])
