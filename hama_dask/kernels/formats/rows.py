"""Rows of any pattern, with 16-bit column offsets where they are narrow enough.

This is CSR with its rows regrouped by length, within windows that stay in cache. The processor
then foresees where each row ends, and four rows go side by side. Nothing is padded, since padding
would turn 0 × NaN into NaN.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..jit import fusing_kernel, kernel
from ..prefetch import prefetch
from ..team import launch
from .batch import Batch, running_sums
from .panels import empty_sum, for_python, inner, prefetch_four, zero_of
from .piece import Lead
from .schedule import CLEAR, END_UNIT, LIMIT, ROW, SHIFT, UNIT, VALUE, Schedule
from .sink import Sink, put

Array = np.ndarray
u64 = np.uint64
#: How many columns a 16-bit offset spans.
NARROW = 1 << 16
_WINDOW = 256  # A row's place in it is one byte.
# How far ahead a product prefetches: the values, in entries; and the vectors, in rows. The latter
# must pass the whole of the next window, whose rows are read in no order.
_AHEAD, _ROWS_AHEAD = 512, 3 * _WINDOW


@dataclass
class Rows(Lead):
    """Group g is the next ``counts[g]`` rows, with ``lengths[g]`` entries each.

    ``rows`` gives their places in their windows. Each four rows of a group have their entries
    interleaved; the last few follow one by one. An entry of local row i lies in column
    ``slope·i + bias + offset``.
    """

    first: int
    slope: int
    bias: int
    rows: Array
    lengths: Array
    counts: Array
    offsets: Array
    values: Array
    schedule: Schedule
    #: How far to the right of the diagonal the band extends, if that is known.
    reach: int
    mirrored: bool

    @classmethod
    def encode(
        cls, batch: Batch, reaches: Array, width: int, bias: int | None, mirrored: bool
    ) -> "Rows":
        """Consecutive rows. Given a ``bias``, 0 ≤ column - row - bias < NARROW for each entry."""
        first, height = int(batch.rows[0]), len(batch.rows)
        slope, bias = (0, 0) if bias is None else (1, bias)
        offsets: Array = np.empty(
            batch.nnz, np.uint16 if slope or width <= NARROW else _wide(width)
        )
        rows, values = np.empty(height, np.uint8), np.empty(batch.nnz, batch.values.dtype)
        # Each strip lists its groups from the place of its first row. Unused pages cost nothing.
        room: tuple[Array, Array]
        room = np.empty(height, _wide(width + 1)), np.empty(height, np.uint16)
        found = batch.tally(1, _encode, first, rows, *room, slope, bias, offsets, values)[:, 0]
        starts = running_sums(found)
        used = np.arange(starts[-1]) + np.repeat(batch.cuts[:-1] - starts[:-1], found)
        schedule = Schedule([batch.cuts, starts, 0, batch.indptr[batch.cuts]], reaches)
        arrays = rows, room[0][used], room[1][used], offsets, values
        reach = slope * max(0, int(reaches[:, 3].max()))
        return cls(first, slope, bias, *arrays, schedule, reach, mirrored)

    def _product(
        self, jobs: Array, gather: bool | None, scatter: bool | None, dot: bool, x: Any, y: Any
    ) -> Any:
        fields = *self._fields(), self.reach
        return launch(_product, len(jobs), jobs, *fields, gather, scatter, dot, x, y)

    def _decode(self, jobs: Array, sink: Sink) -> int:
        return launch(_decode, len(jobs), jobs, *self._fields(), self.mirrored, sink)

    def _fields(self) -> tuple[Any, ...]:
        groups = self.first, self.rows, self.lengths, self.counts
        return *groups, self.slope, self.bias, self.offsets, self.values


def out_of_reach(batch: Batch, bias: int) -> Array:
    """1 for each entry of sorted rows that a 16-bit offset from row + ``bias`` cannot reach."""
    marks = np.zeros(len(batch.values), np.uint8)
    batch.each_strip(_mark_far, int(batch.rows[0]) + bias, marks)
    return marks


def _wide(count: int) -> type:
    return np.uint32 if count <= 1 << 32 else np.uint64


@kernel
def _mark_far(
    strip: int, cuts: Array, indptr: Array, columns: Array, values: Array, base: int, marks: Array
) -> None:
    for i in range(cuts[strip], cuts[strip + 1]):
        start, end = np.int64(indptr[i]), np.int64(indptr[i + 1])
        while start < end and columns[u64(start)] < base + i:
            marks[u64(start)], start = 1, start + 1
        while start < end and columns[u64(end - 1)] >= base + i + NARROW:
            marks[u64(end - 1)], end = 1, end - 1


@kernel
def _sort_window(indptr: Array, low: int, high: int, places: Array, rows: Array) -> None:
    """List the rows ``low:high`` by length. The longest count as equal."""
    last = len(places) - 2
    for k in range(len(places)):
        places[k] = 0
    for i in range(low, high):
        places[u64(min(indptr[i + 1] - indptr[i], last) + 1)] += 1
    for k in range(1, len(places)):
        places[k] += places[k - 1]
    for i in range(low, high):
        key = u64(min(indptr[i + 1] - indptr[i], last))
        rows[u64(low + places[key])] = i % _WINDOW
        places[key] += 1


@kernel
def _encode(
    strip: int, cuts: Array, indptr: Array, columns: Array, data: Array,
    first: int, rows: Array, lengths: Array, counts: Array,
    slope: int, bias: int, offsets: Array, values: Array, groups: Array,
) -> None:  # fmt: skip
    r = g = cuts[strip]
    at, places = np.int64(indptr[r]), np.empty(_WINDOW + 1, np.int64)
    while r < cuts[strip + 1]:
        top = r // _WINDOW * _WINDOW
        end = min(top + _WINDOW, cuts[strip + 1])
        _sort_window(indptr, r, end, places, rows)
        while r < end:
            count, length = 0, np.int64(indptr[top + rows[r] + 1] - indptr[top + rows[r]])
            while r + count < end:
                row = top + rows[r + count]
                if indptr[row + 1] - indptr[row] != length:
                    break
                count += 1
            for i in range(count):
                row = top + rows[r + i]
                lane, stride = (i % 4, 4) if i < count // 4 * 4 else (0, 1)
                start, base = at + (i - lane) * length + lane, slope * (first + row) + bias
                for k in range(length):
                    offsets[u64(start + k * stride)] = columns[u64(indptr[row] + k)] - base
                    values[u64(start + k * stride)] = data[u64(indptr[row] + k)]
            lengths[g], counts[g] = length, count
            r, g, at = r + count, g + 1, at + count * length
    groups[strip, 0] = g - cuts[strip]


@kernel
def _decode(
    job: int, jobs: Array, first: int, rows: Array, lengths: Array, counts: Array,
    slope: int, bias: int, offsets: Array, values: Array, mirrored: bool, sink: Sink,
) -> int:  # fmt: skip
    r, at, done = jobs[job, ROW], jobs[job, VALUE], np.int64(0)
    for g in range(jobs[job, UNIT], jobs[job, END_UNIT]):
        count, length = np.int64(counts[g]), np.int64(lengths[g])
        for i in range(count):
            row = first + r // _WINDOW * _WINDOW + np.int64(rows[r + i])
            lane, stride = (i % 4, 4) if i < count // 4 * 4 else (0, 1)
            start, base = at + (i - lane) * length + lane, slope * row + bias
            for k in range(length):
                place = u64(start + k * stride)
                done = put(
                    sink, done, row, base + np.int64(offsets[place]), values[place], mirrored
                )
        r, at = r + count, at + count * length
    return int(done)


@fusing_kernel
def _product(
    job: int, jobs: Array, first: int, rows: Array, lengths: Array, counts: Array,
    slope: int, bias: int, offsets: Array, values: Array, reach: int,
    gather: bool | None, scatter: bool | None, dot: bool, x: Any, y: Any,
) -> Any:  # fmt: skip
    total, zero = empty_sum(y), zero_of(y)
    own = scatter is not None or dot
    # Rows out of order defeat the processor's own prefetching of the vectors.
    own_lead, far_lead = u64(first + _ROWS_AHEAD), u64(first + reach + _ROWS_AHEAD)
    one, two, three, four = u64(1), u64(2), u64(3), u64(4)
    # A sum may wrap; adding the offset wraps it back.
    tilt, shift = u64(slope), u64(bias + jobs[job, SHIFT])
    r, at, cleared = u64(jobs[job, ROW]), u64(jobs[job, VALUE]), u64(jobs[job, CLEAR])
    for g in range(u64(jobs[job, UNIT]), u64(jobs[job, END_UNIT])):
        end, length = r + u64(counts[g]), u64(lengths[g])
        top = u64(first) + r // u64(_WINDOW) * u64(_WINDOW)
        if gather is not None and scatter is not None:
            needed = min(top + u64(_WINDOW), u64(jobs[job, LIMIT]))
            for row in range(cleared, needed):
                y[row] = zero
            cleared = max(cleared, needed)
        while r + four <= end:
            prefetch_four(x, r + (own_lead if gather is None else far_lead))
            prefetch_four(y, r + (own_lead if scatter is None else far_lead))
            i0, i1 = top + u64(rows[r]), top + u64(rows[r + one])
            i2, i3 = top + u64(rows[r + two]), top + u64(rows[r + three])
            b0, b1 = tilt * i0 + shift, tilt * i1 + shift
            b2, b3 = tilt * i2 + shift, tilt * i3 + shift
            x0, x1, x2, x3 = (x[i0], x[i1], x[i2], x[i3]) if own else (zero, zero, zero, zero)
            s0 = s1 = s2 = s3 = zero
            stop = at + four * length
            while at < stop:
                prefetch(values, at + u64(_AHEAD))
                j0, j1 = b0 + u64(offsets[at]), b1 + u64(offsets[at + one])
                j2, j3 = b2 + u64(offsets[at + two]), b3 + u64(offsets[at + three])
                a0, a1, a2, a3 = values[at], values[at + one], values[at + two], values[at + three]
                if gather is not None:
                    s0, s1 = s0 + a0 * x[j0], s1 + a1 * x[j1]
                    s2, s3 = s2 + a2 * x[j2], s3 + a3 * x[j3]
                if scatter is not None:
                    y[j0] += a0 * x0
                    y[j1] += a1 * x1
                    y[j2] += a2 * x2
                    y[j3] += a3 * x3
                at += four
            if gather is not None:
                total += (inner(x0, s0) + inner(x1, s1)) + (inner(x2, s2) + inner(x3, s3))
                if scatter is not None:
                    s0, s1, s2, s3 = s0 + y[i0], s1 + y[i1], s2 + y[i2], s3 + y[i3]
                y[i0], y[i1], y[i2], y[i3] = s0, s1, s2, s3
            r += four
        while r < end:
            i, s = top + u64(rows[r]), zero
            mine = x[i] if own else zero
            for k in range(at, at + length):
                j = tilt * i + shift + u64(offsets[k])
                if gather is not None:
                    s += values[k] * x[j]
                if scatter is not None:
                    y[j] += values[k] * mine
            if gather is not None:
                total += inner(mine, s)
                y[i] = s if scatter is None else y[i] + s
            r, at = r + one, at + length
    return for_python(total if scatter is None else 2 * total)
