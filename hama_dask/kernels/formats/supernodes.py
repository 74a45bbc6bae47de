"""Supernodes: consecutive rows with the same columns, as the unknowns of a mesh node have.

Up to three such rows store their columns once, and read each entry of x once.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..jit import fusing_kernel, kernel
from ..prefetch import prefetch_stream
from ..team import launch
from .batch import Batch, running_sums
from .panels import empty_sum, for_python, inner, zero_of
from .piece import Lead
from .schedule import CLEAR, CLEARED_AHEAD, END_UNIT, LIMIT, ROW, SHIFT, TERM, UNIT, VALUE, Schedule
from .sink import Sink, put

Array = np.ndarray
u64 = np.uint64
# The product keeps a sum in a register for each row of a node. Three suit elasticity.
_TALLEST = 3
# Values are prefetched this many entries ahead, which covers the wait for main memory.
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
    schedule: Schedule
    mirrored: bool

    @classmethod
    def encode(cls, batch: Batch, nodes: "Nodes", mirrored: bool) -> "Supernodes":
        """Consecutive, sorted rows."""
        places = running_sums(nodes.sizes)
        count, terms = places[-1]
        tables = (
            np.empty(count, np.uint8),
            *np.empty((2, count), batch.columns.dtype),
            np.empty(terms, np.promote_types(np.min_scalar_type(nodes.widest), np.uint16)),
            np.empty(batch.nnz, batch.values.dtype),
        )
        batch.each_strip(_encode, nodes.heads, places, *tables, mirrored)
        schedule = Schedule([batch.cuts, *places.T, batch.indptr[batch.cuts]], batch.reaches())
        return cls(int(batch.rows[0]), *tables, schedule, mirrored)  # type: ignore[call-arg, arg-type]

    def _product(
        self, jobs: Array, gather: bool | None, scatter: bool | None, dot: bool, x: Any, y: Any
    ) -> Any:
        return launch(_product, len(jobs), jobs, *self._fields(), gather, scatter, dot, x, y)

    def _decode(self, jobs: Array, sink: Sink) -> int:
        return launch(_decode, len(jobs), jobs, *self._fields(), self.mirrored, sink)

    def _fields(self) -> tuple[Any, ...]:
        return self.first, self.heights, self.lengths, self.lefts, self.offsets, self.values


class Nodes:
    """The nodes of some consecutive, sorted rows."""

    def __init__(self, batch: Batch, mirrored: bool) -> None:
        #: Whether each row is the first of one.
        self.heads = np.empty(len(batch.rows), bool)
        table = batch.tally(3, _group, int(batch.rows[0]), mirrored, self.heads)
        #: The nodes and the offsets of each strip; and the largest offset.
        self.sizes, self.widest = table[:, :2], int(table[:, 2].max())


@kernel
def _group(
    strip: int, cuts: Array, indptr: Array, columns: Array, values: Array,
    first: int, mirrored: bool, heads: Array, table: Array,
) -> None:  # fmt: skip
    head, nodes, terms, widest = cuts[strip], 0, 0, 0
    for i in range(cuts[strip], cuts[strip + 1]):
        top, length = indptr[head], indptr[head + 1] - indptr[head]
        own, end = indptr[i], indptr[i + 1]
        like = 0 < i - head < _TALLEST and end - own == length + mirrored * (i - head)
        if like and mirrored:
            like = length > 0 and columns[top + length - 1] == first + head
        k = 0
        while like and k < length:
            like = columns[u64(top + k)] == columns[u64(own + k)]
            k += 1
        heads[i] = not like
        if not like:
            head, nodes, terms = i, nodes + 1, terms + end - own
            if own < end:
                widest = max(widest, columns[end - 1] - columns[own])
    table[strip, 0], table[strip, 1], table[strip, 2] = nodes, terms, widest


@kernel
def _encode(
    strip: int, cuts: Array, indptr: Array, columns: Array, data: Array,
    heads: Array, places: Array,
    heights: Array, lengths: Array, lefts: Array, offsets: Array, values: Array, mirrored: bool,
) -> None:  # fmt: skip
    top, term, at = cuts[strip], places[strip, 1], np.int64(indptr[cuts[strip]])
    for s in range(places[strip, 0], places[strip + 1, 0]):
        height, length = 1, np.int64(indptr[top + 1] - indptr[top])
        while top + height < len(heads) and not heads[top + height]:
            height += 1
        heights[s], lengths[s], lefts[s] = height, length, columns[indptr[top]] if length else 0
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
    job: int, jobs: Array,
    first: int, heights: Array, lengths: Array, lefts: Array, offsets: Array, values: Array,
    mirrored: bool, sink: Sink,
) -> int:  # fmt: skip
    top, term, at, done = first + jobs[job, ROW], jobs[job, TERM], jobs[job, VALUE], np.int64(0)
    for s in range(jobs[job, UNIT], jobs[job, END_UNIT]):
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
    job: int, jobs: Array,
    first: int, heights: Array, lengths: Array, lefts: Array, offsets: Array, values: Array,
    gather: bool | None, scatter: bool | None, dot: bool, x: Any, y: Any,
) -> Any:  # fmt: skip
    total, zero = empty_sum(y), zero_of(y)
    one, two = u64(1), u64(2)
    i, term, at = u64(first + jobs[job, ROW]), u64(jobs[job, TERM]), u64(jobs[job, VALUE])
    cleared, limit, shift = u64(jobs[job, CLEAR]), u64(jobs[job, LIMIT]), jobs[job, SHIFT]
    for s in range(u64(jobs[job, UNIT]), u64(jobs[job, END_UNIT])):
        height, left, end = u64(heights[s]), u64(lefts[s] + shift), term + u64(lengths[s])
        i1, i2 = i + min(one, height - one), i + height - one  # A short node repeats its last row.
        s0 = s1 = s2 = x0 = x1 = x2 = zero
        if scatter is not None or dot:
            x0, x1, x2 = x[i], x[i1], x[i2]
        if gather is not None and scatter is not None and cleared < min(i + height, limit):
            needed = min(i + u64(CLEARED_AHEAD), limit)
            for row in range(cleared, needed):
                y[row] = zero
            cleared = needed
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
