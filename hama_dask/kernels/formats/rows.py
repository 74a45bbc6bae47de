"""CSR, with 16-bit column offsets where the rows are narrow enough."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..jit import kernel, summing_kernel
from .piece import Piece, Strip, Triples
from .triangle import unfold

Array = np.ndarray
#: How many columns a 16-bit offset spans.
NARROW = 1 << 16


@dataclass
class Rows(Piece):
    """A lead piece. An entry of local row i lies in column ``slope·i + bias + offset``."""

    first: int
    slope: int
    bias: int
    indptr: Array
    offsets: Array
    values: Array
    mirrored: bool = False

    @classmethod
    def encode(cls, strip: Strip, width: int, bias: int | None, mirrored: bool) -> "Rows":
        """Consecutive rows. Given a ``bias``, 0 ≤ column - row - bias < NARROW for each entry."""
        first, span = int(strip.rows[0]), strip.span
        slope, bias = (0, 0) if bias is None else (1, bias)
        offsets: Array = np.empty(strip.nnz, np.uint16 if slope else _unsigned(width, NARROW))
        indptr = (strip.indptr - span.start).astype(_unsigned(strip.nnz + 1, 0))
        _encode(indptr, strip.columns[span], first, slope, bias, offsets)
        values = strip.values[span]
        if len(values) < 0.99 * len(strip.values):  # A view would keep the rest alive.
            values = values.copy()
        return cls(first, slope, bias, indptr, offsets, values, mirrored)

    def _multiply(self, x: Array, y: Array, dot: bool) -> float:
        if self.mirrored:
            return _multiply_mirrored(*self._fields(), x, y).real
        return _multiply(*self._fields(), x, y, dot).real

    def _multiply_transposed(self, x: Array, y: Array) -> None:
        _multiply_transposed(*self._fields(), x, y)

    def _fields(self) -> tuple[Any, ...]:
        return self.indptr, self.offsets, self.values, self.first, self.slope, self.bias

    def triples(self) -> Triples:
        counts = np.diff(self.indptr).astype(np.int64)
        rows = np.repeat(np.arange(self.first, self.first + len(counts)), counts)
        stored = rows, self.slope * rows + self.bias + self.offsets.astype(np.int64), self.values
        return unfold(stored) if self.mirrored else stored


def _unsigned(count: int, narrow: int) -> type:
    return np.uint16 if count <= narrow else np.uint32 if count <= 1 << 32 else np.uint64


@kernel
def _encode(
    indptr: Array, columns: Array, first: int, slope: int, bias: int, offsets: Array
) -> None:
    for i in range(len(indptr) - 1):
        base = slope * (first + i) + bias
        for k in range(indptr[i], indptr[i + 1]):
            offsets[k] = columns[k] - base


@summing_kernel
def _multiply(
    indptr: Array, offsets: Array, values: Array, first: int, slope: int, bias: int,
    x: Array, y: Array, dot: bool,
) -> Any:  # fmt: skip
    total = 0.0
    for i in range(len(indptr) - 1):
        row = np.uint64(first + i)
        base = np.uint64(slope * (first + i) + bias)  # may wrap; adding an offset wraps back
        s = y.dtype.type(0)
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            s += values[k] * x[base + np.uint64(offsets[k])]
        y[row] = s
        if dot:
            total += x[row] * 1.0 * s
    return total


@summing_kernel
def _multiply_mirrored(
    indptr: Array, offsets: Array, values: Array, first: int, slope: int, bias: int,
    x: Array, y: Array,
) -> Any:  # fmt: skip
    total = 0.0
    for i in range(len(indptr) - 1):
        row = np.uint64(first + i)
        base = np.uint64(slope * (first + i) + bias)
        own = x[row]
        y[row] = s = y.dtype.type(0)
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            j, value = base + np.uint64(offsets[k]), values[k]
            s += value * x[j]
            y[j] += value * own
        y[row] += s
        total += own * 2.0 * s
    return total


@summing_kernel
def _multiply_transposed(
    indptr: Array, offsets: Array, values: Array, first: int, slope: int, bias: int,
    x: Array, y: Array,
) -> None:  # fmt: skip
    for i in range(len(indptr) - 1):
        base, own = np.uint64(slope * (first + i) + bias), x[first + i]
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            y[base + np.uint64(offsets[k])] += values[k] * own
