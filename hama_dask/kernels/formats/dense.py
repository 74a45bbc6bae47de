"""A dense block, multiplied by BLAS unless its values would first have to be converted."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..jit import summing_kernel
from .piece import Piece, Triples

Array = np.ndarray
_STRIP = 1 << 15
# With fewer rows, the temporary that BLAS fills costs as much as the product.
_FEW = 8


@dataclass
class Dense(Piece):
    """Adds ``values`` times x[columns] to y[rows]. Rows and columns ascend."""

    rows: Array
    columns: Array
    values: Array

    def multiply(self, x: Array, y: Array, dot: bool = False) -> float:
        x = x[as_slice(self.columns)]
        if x.ndim == 1 and x.dtype != self.values.dtype:
            _gather(self.values, self.rows, x, y)
            return 0.0
        for rows, values in self._strips(x.dtype):
            y[rows] += values @ x
        return 0.0

    def multiply_transposed(self, x: Array, y: Array) -> None:
        columns = as_slice(self.columns)
        if x.ndim == 1 and (x.dtype != self.values.dtype or len(self.rows) < _FEW):
            sums = y[columns]
            _scatter(self.values, self.rows, x, sums)
            y[columns] = sums  # Nothing moves if they are a view.
            return
        for rows, values in self._strips(x.dtype):
            y[columns] += values.T @ x[rows]

    def _strips(self, dtype: np.dtype) -> Iterator[tuple[Array | slice, Array]]:
        """The values as ``dtype``: if they must be converted, a cache's worth at a time."""
        same = self.values.dtype == dtype
        height = len(self.rows) if same else max(1, _STRIP // len(self.columns))
        for top in range(0, len(self.rows), height):
            span = slice(top, top + height)
            yield as_slice(self.rows[span]), self.values[span].astype(dtype, copy=False)

    def triples(self) -> Triples:
        rows, columns = np.meshgrid(self.rows, self.columns, indexing="ij")
        return rows.ravel(), columns.ravel(), self.values.ravel()


def as_slice(positions: Array) -> Array | slice:
    """Some ascending positions, as a slice if they have no gaps."""
    first, last = positions[0], positions[-1]
    return slice(first, last + 1) if last - first == len(positions) - 1 else positions


@summing_kernel
def _gather(values: Array, rows: Array, x: Array, y: Array) -> None:
    fours, zero = len(rows) // 4 * 4, y.dtype.type(0)
    for i in range(0, fours, 4):
        s0 = s1 = s2 = s3 = zero
        for j in range(len(x)):
            s0, s1 = s0 + values[i, j] * x[j], s1 + values[i + 1, j] * x[j]
            s2, s3 = s2 + values[i + 2, j] * x[j], s3 + values[i + 3, j] * x[j]
        y[rows[i]] += s0
        y[rows[i + 1]] += s1
        y[rows[i + 2]] += s2
        y[rows[i + 3]] += s3
    for i in range(fours, len(rows)):
        s0 = zero
        for j in range(len(x)):
            s0 += values[i, j] * x[j]
        y[rows[i]] += s0


@summing_kernel
def _scatter(values: Array, rows: Array, x: Array, y: Array) -> None:
    fours = len(rows) // 4 * 4
    for i in range(0, fours, 4):
        x0, x1, x2, x3 = x[rows[i]], x[rows[i + 1]], x[rows[i + 2]], x[rows[i + 3]]
        for j in range(len(y)):
            y[j] += (
                values[i, j] * x0
                + values[i + 1, j] * x1
                + values[i + 2, j] * x2
                + values[i + 3, j] * x3
            )
    for i in range(fours, len(rows)):
        x0 = x[rows[i]]
        for j in range(len(y)):
            y[j] += values[i, j] * x0
