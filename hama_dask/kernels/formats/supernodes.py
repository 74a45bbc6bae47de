"""Supernodes: consecutive rows with the same columns, as the unknowns of a mesh node have.

Up to three such rows store their columns once, and read each entry of x once.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..jit import fusing_kernel, kernel
from ..prefetch import prefetch_stream
from .panels import empty_sum, for_python, inner, zero_of
from .piece import Lead, Strip
from .sink import Sink, put

Array = np.ndarray
u64 = np.uint64
_TALLEST = 3
_AHEAD = 1024


@dataclass
class Supernodes(Lead):
    """Node s is the next ``heights[s]`` rows, and the next ``lengths[s]`` offsets.

    Offsets count from column ``lefts[s]``. The values go column by column. In a triangle, a node's
    columns end on its first row's diagonal, and the *corner* to the right of that follows by rows.
    """

    first: int
    heights: Array
    lengths: Array
    lefts: Array
    offsets: Array
    values: Array
    mirrored: bool

    @classmethod
    def encode(cls, strip: Strip, heads: Array, mirrored: bool) -> "Supernodes":
        """Consecutive, sorted rows, given the first row of each node."""
        heights = np.diff(heads, append=len(strip.rows)).astype(np.uint8)
        starts, ends = strip.indptr[heads], strip.indptr[heads + 1]
        lefts, rights = (strip.columns.take(at, mode="clip") for at in (starts, ends - 1))
        reach = (rights - lefts).max(where=ends > starts, initial=0)
        offsets = np.empty((ends - starts).sum(), np.min_scalar_type(max(reach, 256)))
        tables = heights, ends - starts, lefts, offsets, np.empty(strip.nnz, strip.values.dtype)
        _encode(*tables, mirrored, strip.indptr, strip.columns, strip.values)
        return cls(int(strip.rows[0]), *tables, mirrored)

    def _product(self, gather: bool | None, scatter: bool | None, dot: bool, x: Any, y: Any) -> Any:
        return _product(*self._fields(), self.values, gather, scatter, dot, x, y)

    def _fields(self) -> tuple[Any, ...]:
        return self.first, self.heights, self.lengths, self.lefts, self.offsets

    def emit(self, sink: Sink) -> int:
        return _decode(*self._fields(), self.values, self.mirrored, sink)


def node_heads(strip: Strip, mirrored: bool) -> Array:
    """Whether each of some consecutive, sorted rows is the first of a node."""
    heads = np.ones(len(strip.rows), bool)
    _group(int(strip.rows[0]), strip.indptr, strip.columns, mirrored, heads)
    return heads


@kernel
def _group(first: int, indptr: Array, columns: Array, mirrored: bool, heads: Array) -> None:
    head = 0
    for i in range(1, len(heads)):
        top, own, length = indptr[head], indptr[i], indptr[head + 1] - indptr[head]
        like = i - head < _TALLEST and indptr[i + 1] - own == length + mirrored * (i - head)
        if like and mirrored:
            like = length > 0 and columns[top + length - 1] == first + head
        k = 0
        while like and k < length:
            like = columns[u64(top + k)] == columns[u64(own + k)]
            k += 1
        heads[i] = not like
        head = head if like else i


@kernel
def _encode(
    heights: Array, lengths: Array, lefts: Array, offsets: Array, values: Array, mirrored: bool,
    indptr: Array, columns: Array, data: Array,
) -> None:  # fmt: skip
    top = term = at = np.int64(0)
    for s in range(len(heights)):
        height, length = np.int64(heights[s]), np.int64(lengths[s])
        for k in range(length):
            offsets[u64(term + k)] = columns[u64(indptr[top] + k)] - lefts[s]
        for i in range(height):
            for k in range(length):
                values[u64(at + k * height + i)] = data[u64(indptr[top + i] + k)]
        at += height * length
        for i in range(height * mirrored):
            for k in range(i):
                values[at] = data[indptr[top + i] + length + k]
                at += 1
        top, term = top + height, term + length


@kernel
def _decode(
    first: int, heights: Array, lengths: Array, lefts: Array, offsets: Array, values: Array,
    mirrored: bool, sink: Sink,
) -> int:  # fmt: skip
    top, term, at, done = np.int64(first), 0, 0, np.int64(0)
    for s in range(len(heights)):
        height = np.int64(heights[s])
        for k in range(term, term + lengths[s]):
            column = lefts[s] + np.int64(offsets[u64(k)])
            for i in range(height):
                done, at = put(sink, done, top + i, column, values[u64(at)], mirrored), at + 1
        for i in range(height * mirrored):
            for k in range(i):
                done, at = put(sink, done, top + i, top + k + 1, values[at], mirrored), at + 1
        top, term = top + height, term + lengths[s]
    return int(done)


@fusing_kernel
def _product(
    first: int, heights: Array, lengths: Array, lefts: Array, offsets: Array, values: Array,
    gather: bool | None, scatter: bool | None, dot: bool, x: Any, y: Any,
) -> Any:  # fmt: skip
    total, zero = empty_sum(y), zero_of(y)
    one, two = u64(1), u64(2)
    i, term, at = u64(first), u64(0), u64(0)
    for s in range(len(heights)):
        height, left, end = u64(heights[s]), u64(lefts[s]), term + u64(lengths[s])
        i1, i2 = i + min(one, height - one), i + height - one  # A short node repeats its last row.
        s0 = s1 = s2 = x0 = x1 = x2 = zero
        if scatter is not None or dot:
            x0, x1, x2 = x[i], x[i1], x[i2]
        if gather is not None and scatter is not None:
            y[i] = y[i1] = y[i2] = zero
        while term < end:
            prefetch_stream(values, at + u64(_AHEAD))
            j = left + u64(offsets[term])
            xj = x[j] if gather is not None else zero
            yj = y[j] if scatter is not None else zero
            s0, yj = s0 + values[at] * xj, yj + values[at] * x0
            if height > one:
                s1, yj = s1 + values[at + one] * xj, yj + values[at + one] * x1
            if height > two:
                s2, yj = s2 + values[at + two] * xj, yj + values[at + two] * x2
            if scatter is not None:
                y[j] = yj
            term, at = term + one, at + height
        if gather is not None:
            t0 = t1 = t2 = zero
            if scatter is not None:
                t0, t1, t2 = y[i], y[i1], y[i2]
                if height > one:
                    s1, t1 = s1 + values[at] * x1, t1 + values[at] * x1
                    at += one
                if height > two:
                    a, b = values[at], values[at + one]
                    s2, t1, t2 = s2 + a * x1 + b * x2, t1 + a * x2, t2 + b * x2
                    at += two
            if height > two:
                y[i2] = s2 + t2
                total += inner(x2, s2)
            if height > one:
                y[i1] = s1 + t1
                total += inner(x1, s1)
            y[i] = s0 + t0
            total += inner(x0, s0)
        i += height
    return for_python(total if scatter is None else 2 * total)
