"""A dense block, multiplied by BLAS or, for some single vectors, by kernels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..jit import summing_kernel
from ..python_strips import map_strips
from ..team import launch, strip_count, strip_range
from .piece import Piece, Triples

Array = np.ndarray
# Entries that are converted at a time, so that they stay in cache.
_CONVERTED = 1 << 15
# With fewer rows, the temporary that BLAS fills costs as much as the product.
_FEW = 8
# A strip starts in Python, so it is worth a thread only with this many times a kernel's entries.
_SLOW_START = 16


@dataclass
class Dense(Piece):
    """Adds ``values`` times x[columns] to y[rows]. Rows and columns ascend."""

    rows: Array
    columns: Array
    values: Array

    def multiply(self, x: Array, y: Array, dot: bool = False) -> float:
        x, count = x[as_slice(self.columns)], self._strips(len(self.rows))
        # For one real vector the kernel is as quick as BLAS, and its strips need no GIL.
        if x.ndim == 1 and (x.dtype != self.values.dtype or (count > 1 and x.dtype.kind == "f")):
            launch(_gather, count, count, self.values, self.rows, x, y)
            return 0.0

        def work(strip: int) -> None:
            span = slice(*strip_range(strip, count, len(self.rows)))
            for rows, values in _converted(self.rows[span], self.values[span], x.dtype):
                y[rows] += values @ x

        map_strips(work, count)
        return 0.0

    def multiply_transposed(self, x: Array, y: Array) -> None:
        """Strips cut the longer side. Those of rows each need sums of their own."""
        height, width = self.values.shape
        count, columns = self._strips(max(height, width)), as_slice(self.columns)
        sums = y[columns]

        def work(strip: int) -> Array:
            span = slice(*strip_range(strip, count, max(height, width)))
            if height < width:
                return _add_transposed(self.rows, self.values, span.start, x, sums[span])
            own = np.zeros_like(sums) if strip else sums
            return _add_transposed(self.rows[span], self.values[span], 0, x, own)

        found = map_strips(work, count)
        for own in found[1:] if height >= width else ():
            sums += own
        y[columns] = sums  # Nothing moves if they are a view.

    def _strips(self, lines: int) -> int:
        return min(lines, strip_count(self.values.size // _SLOW_START))

    def triples(self) -> Triples:
        rows, columns = np.meshgrid(self.rows, self.columns, indexing="ij")
        return rows.ravel(), columns.ravel(), self.values.ravel()


def _add_transposed(rows: Array, values: Array, left: int, x: Array, sums: Array) -> Array:
    """Add to ``sums`` the products of x with as many columns, from ``left`` on."""
    if x.ndim == 1 and (x.dtype != values.dtype or len(rows) < _FEW):
        _scatter(values, rows, left, x, sums)
        return sums
    for some, block in _converted(rows, values[:, left : left + len(sums)], x.dtype):
        sums += block.T @ x[some]
    return sums


def _converted(rows: Array, values: Array, dtype: np.dtype) -> Iterator[tuple[Any, Array]]:
    """The values as ``dtype``: if they must be converted, a cache's worth at a time."""
    height = len(rows) if values.dtype == dtype else max(1, _CONVERTED // values.shape[1])
    for top in range(0, len(rows), height):
        span = slice(top, top + height)
        yield as_slice(rows[span]), values[span].astype(dtype, copy=False)


def as_slice(positions: Array) -> Array | slice:
    """Some ascending positions, as a slice if they have no gaps."""
    first, last = positions[0], positions[-1]
    return slice(first, last + 1) if last - first == len(positions) - 1 else positions


@summing_kernel
def _gather(strip: int, count: int, values: Array, rows: Array, x: Array, y: Array) -> None:
    first, last = strip_range(strip, count, len(rows))
    values, rows = values[first:last], rows[first:last]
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
def _scatter(values: Array, rows: Array, left: int, x: Array, y: Array) -> None:
    fours = len(rows) // 4 * 4
    for i in range(0, fours, 4):
        x0, x1, x2, x3 = x[rows[i]], x[rows[i + 1]], x[rows[i + 2]], x[rows[i + 3]]
        a, b = values[i][left:], values[i + 1][left:]
        c, d = values[i + 2][left:], values[i + 3][left:]
        for j in range(len(y)):
            y[j] += a[j] * x0 + b[j] * x1 + c[j] * x2 + d[j] * x3
    for i in range(fours, len(rows)):
        x0, a = x[rows[i]], values[i][left:]
        for j in range(len(y)):
            y[j] += a[j] * x0
