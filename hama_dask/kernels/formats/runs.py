"""Runs of like rows: each row of a run has the columns of the one before, moved on by one.

A run stores its first row's columns, and no other index. Where its rows have the same values
too, as in a stencil, it stores those once. The product takes eight rows at a time.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..jit import fusing_kernel, kernel
from ..lanes import LANES, add_up, load, multiply_add, repeat, store
from ..prefetch import prefetch_stream
from ..team import launch
from .batch import Batch, running_sums
from .panels import empty_sum, for_python, inner, zero_of
from .piece import Lead
from .schedule import CLEAR, CLEARED_AHEAD, END_UNIT, LIMIT, SHIFT, UNIT, VALUE, Schedule
from .sink import Sink, put

Array = np.ndarray
u64 = np.uint64
#: How a row compares with the one before; 0 is unlike it.
SHIFTED, SAME = 1, 2
# Bounds the terms that a single-precision dot product adds before it goes into a double.
_LONGEST = 1024
# Values are prefetched this many entries ahead, which covers the wait for main memory.
_AHEAD = 1024


@dataclass
class Runs(Lead):
    """Run r is rows ``starts[r]:starts[r + 1]``.

    Its first row has ``columns[terms[r]:terms[r + 1]]``. If ``constant``, each term has one value.
    Otherwise the values go by groups of up to eight rows: a group's first terms, then its second.
    """

    starts: Array
    terms: Array
    columns: Array
    values: Array
    constant: bool
    schedule: Schedule
    mirrored: bool

    @classmethod
    def encode(cls, batch: Batch, found: "Likeness", constant: bool, mirrored: bool) -> "Runs":
        """Consecutive, sorted rows."""
        places = running_sums(found.sizes(constant))
        count, width = places[-1]
        starts, terms = np.empty((2, count + 1), np.int64)
        starts[-1], terms[-1] = batch.rows[-1] + 1, width
        columns = np.empty(width, batch.columns.dtype)
        values = np.empty(width if constant else batch.nnz, batch.values.dtype)
        arrays = starts, terms, columns, values
        batch.each_strip(_encode, int(batch.rows[0]), found.of_rows, places, *arrays, constant)
        schedule = Schedule([batch.cuts, *places.T, batch.indptr[batch.cuts]], batch.reaches())
        return cls(*arrays, constant, schedule, mirrored)

    def _product(
        self, jobs: Array, gather: bool | None, scatter: bool | None, dot: bool, x: Any, y: Any
    ) -> Any:
        arrays = self.starts, self.terms, self.columns, self.values
        lanes = (isinstance(x, np.ndarray) and x.dtype.kind == "f") or None
        choices = self.constant or None, gather, scatter, lanes, dot
        return launch(_product, len(jobs), jobs, *arrays, *choices, x, y)

    def _decode(self, jobs: Array, sink: Sink) -> int:
        arrays = self.starts, self.terms, self.columns, self.values
        return launch(_decode, len(jobs), jobs, *arrays, self.constant, self.mirrored, sink)


class Likeness:
    """How each row of a batch compares with the one before."""

    def __init__(self, batch: Batch) -> None:
        self.of_rows = np.empty(len(batch.rows), np.uint8)
        self._sizes = batch.tally(4, _compare, self.of_rows)

    def sizes(self, constant: bool) -> Array:
        """The runs and the terms that each strip would have."""
        return self._sizes[:, 2:] if constant else self._sizes[:, :2]


@kernel
def _compare(
    strip: int, cuts: Array, indptr: Array, columns: Array, values: Array, likeness: Array,
    sizes: Array,
) -> None:  # fmt: skip
    runs = terms = constant_runs = constant_terms = 0
    for i in range(cuts[strip], cuts[strip + 1]):
        first, count, like = u64(indptr[u64(i)]), u64(indptr[u64(i + 1)] - indptr[u64(i)]), 0
        if i > cuts[strip] and i % _LONGEST and first - u64(indptr[u64(i - 1)]) == count:
            before, k = first - count, u64(0)
            while k < count and columns[first + k] == columns[before + k] + 1:
                k += u64(1)
            if k == count:
                k = u64(0)
                while k < count and values[first + k] == values[before + k]:
                    k += u64(1)
                like = SAME if k == count else SHIFTED
        likeness[u64(i)] = like
        length = int(np.int64(count))
        if like < SHIFTED:
            runs, terms = runs + 1, terms + length
        if like < SAME:
            constant_runs, constant_terms = constant_runs + 1, constant_terms + length
    sizes[strip, 0], sizes[strip, 1] = runs, terms
    sizes[strip, 2], sizes[strip, 3] = constant_runs, constant_terms


@kernel
def _encode(
    strip: int, cuts: Array, indptr: Array, indices: Array, data: Array,
    first: int, likeness: Array, places: Array,
    starts: Array, terms: Array, columns: Array, values: Array, constant: bool,
) -> None:  # fmt: skip
    head, term, needed = cuts[strip], places[strip, 1], SAME if constant else SHIFTED
    at = u64(term if constant else indptr[head])
    for r in range(places[strip, 0], places[strip + 1, 0]):
        end, count = head + 1, np.int64(indptr[head + 1] - indptr[head])
        while end < cuts[strip + 1] and likeness[u64(end)] >= needed:
            end += 1
        starts[r], terms[r], last = first + head, term, head + 1 if constant else end
        for top in range(head, last, LANES):
            t = term
            # Neighbouring columns go far apart: a load that overlaps a recent store stalls.
            for phase in range(3):
                for k in range(phase, count, 3):
                    columns[t] = indices[indptr[head] + k]
                    t += 1
                    for i in range(min(LANES, last - top)):
                        values[at] = data[u64(indptr[top] + i * count + k)]
                        at += u64(1)
        head, term = end, term + count


@kernel
def _decode(
    job: int, jobs: Array, starts: Array, terms: Array, columns: Array, values: Array,
    constant: bool, mirrored: bool, sink: Sink,
) -> int:  # fmt: skip
    at, done = jobs[job, VALUE], np.int64(0)
    for r in range(jobs[job, UNIT], jobs[job, END_UNIT]):
        for top in range(starts[r], starts[r + 1], LANES):
            for t in range(terms[r], terms[r + 1]):
                shift = np.int64(columns[t]) - starts[r]
                for i in range(top, min(top + LANES, starts[r + 1])):
                    done = put(
                        sink, done, i, i + shift, values[u64(t if constant else at)], mirrored
                    )
                    at += 1
    return int(done)


@fusing_kernel
def _product(
    job: int, jobs: Array, starts: Array, terms: Array, columns: Array, values: Array,
    constant: bool | None, gather: bool | None, scatter: bool | None, lanes: bool | None,
    dot: bool, x: Any, y: Any,
) -> Any:  # fmt: skip
    total, at, shift = empty_sum(y), u64(jobs[job, VALUE]), u64(jobs[job, SHIFT])
    cleared, limit = u64(jobs[job, CLEAR]), u64(jobs[job, LIMIT])
    for r in range(jobs[job, UNIT], jobs[job, END_UNIT]):
        top, height = u64(starts[r]), u64(starts[r + 1] - starts[r])
        first, last = u64(terms[r]), u64(terms[r + 1])
        done = u64(0)
        if gather is not None and scatter is not None and cleared < min(top + height, limit):
            needed = min(top + height + u64(CLEARED_AHEAD), limit)
            for ahead in range(cleared, needed):
                y[ahead] = zero_of(y)
            cleared = needed
        if lanes is not None:
            zero = repeat(0.0, y)
            dots = zero
            while done + u64(LANES) <= height:
                row, sums = top + done, zero
                own = load(x, row, y) if dot or scatter is not None else zero
                for t in range(first, last):
                    j = u64(columns[t]) + done
                    if constant is None:
                        prefetch_stream(values, at + u64(_AHEAD))
                        a = load(values, at, y)
                        at += u64(LANES)
                    else:
                        a = repeat(values[t], y)
                    if gather is not None:
                        sums = multiply_add(a, load(x, j, y), sums)
                    if scatter is not None:
                        store(y, j + shift, multiply_add(a, own, load(y, j + shift, y)))
                if gather is not None:
                    dots = multiply_add(own, sums, dots)
                    if scatter is not None:
                        sums = multiply_add(repeat(1.0, y), load(y, row, y), sums)
                    store(y, row, sums)
                done += u64(LANES)
            if done:
                total += add_up(dots)
        while done < height:
            width = min(u64(LANES), height - done)
            for i in range(width):
                row, s = top + done + i, zero_of(y)
                mine = x[row] if dot or scatter is not None else s
                for t in range(first, last):
                    j = u64(columns[t]) + done + i
                    value = values[at + (t - first) * width + i] if constant is None else values[t]
                    if gather is not None:
                        s += value * x[j]
                    if scatter is not None:
                        y[j + shift] += value * mine
                if gather is not None:
                    total += inner(mine, s)
                    y[row] = s if scatter is None else y[row] + s
            at += width * (last - first)
            done += width
    return for_python(total if scatter is None else 2 * total)
