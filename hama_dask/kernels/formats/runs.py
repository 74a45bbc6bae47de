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
from .panels import empty_sum, for_python, inner, zero_of
from .piece import Lead, Strip
from .sink import Sink, put

Array = np.ndarray
u64 = np.uint64
#: How a row compares with the one before; 0 is unlike it.
SHIFTED, SAME = 1, 2
# Bounds the terms that a single-precision dot product adds before it goes into a double.
_LONGEST = 1024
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
    mirrored: bool

    @classmethod
    def encode(cls, strip: Strip, heads: Array, constant: bool, mirrored: bool) -> "Runs":
        """Consecutive, sorted rows, given the first row of each run."""
        starts = np.append(heads, len(strip.rows))
        terms = np.concatenate([[0], np.diff(strip.indptr)[heads].cumsum(dtype=np.int64)])
        columns = np.empty(terms[-1], strip.columns.dtype)
        values = np.empty(len(columns) if constant else strip.nnz, strip.values.dtype)
        _encode(strip.indptr, strip.columns, strip.values, starts, terms, columns, values, constant)
        return cls(starts + strip.rows[0], terms, columns, values, constant, mirrored)

    def _product(self, gather: bool | None, scatter: bool | None, dot: bool, x: Any, y: Any) -> Any:
        arrays = self.starts, self.terms, self.columns, self.values
        lanes = (isinstance(x, np.ndarray) and x.dtype.kind == "f") or None
        return _product(*arrays, self.constant or None, gather, scatter, lanes, dot, x, y)

    @property
    def stored(self) -> int:
        return int(np.diff(self.starts) @ np.diff(self.terms))

    def emit(self, sink: Sink) -> int:
        arrays = self.starts, self.terms, self.columns, self.values
        return _decode(*arrays, self.constant, self.mirrored, sink)


def compare_rows(strip: Strip) -> Array:
    """0, SHIFTED or SAME for each row."""
    likeness = np.zeros(len(strip.rows), np.uint8)
    _compare(strip.indptr, strip.columns, strip.values, likeness)
    return likeness


def run_heads(likeness: Array, constant: bool) -> Array:
    """The first row of each run."""
    heads = np.flatnonzero(likeness < (SAME if constant else SHIFTED))
    cuts = -(-np.diff(heads, append=len(likeness)) // _LONGEST)
    along = np.arange(cuts.sum()) - np.repeat(cuts.cumsum() - cuts, cuts)
    return np.repeat(heads, cuts) + along * _LONGEST


@kernel
def _compare(indptr: Array, columns: Array, values: Array, likeness: Array) -> None:
    for i in range(1, len(likeness)):
        before, first, count = u64(indptr[i - 1]), u64(indptr[i]), u64(indptr[i + 1] - indptr[i])
        if first - before == count:
            k = u64(0)
            while k < count and columns[first + k] == columns[before + k] + 1:
                k += u64(1)
            if k == count:
                k = u64(0)
                while k < count and values[first + k] == values[before + k]:
                    k += u64(1)
                likeness[i] = SAME if k == count else SHIFTED


@kernel
def _encode(
    indptr: Array, indices: Array, data: Array,
    starts: Array, terms: Array, columns: Array, values: Array, constant: bool,
) -> None:  # fmt: skip
    at = u64(0)
    for r in range(len(starts) - 1):
        count, last = terms[r + 1] - terms[r], starts[r] + 1 if constant else starts[r + 1]
        for top in range(starts[r], last, LANES):
            t = terms[r]
            # Neighbouring columns go far apart: a load that overlaps a recent store stalls.
            for phase in range(3):
                for k in range(phase, count, 3):
                    columns[t] = indices[indptr[starts[r]] + k]
                    t += 1
                    for i in range(min(LANES, last - top)):
                        values[at] = data[u64(indptr[top] + i * count + k)]
                        at += u64(1)


@kernel
def _decode(
    starts: Array, terms: Array, columns: Array, values: Array, constant: bool, mirrored: bool,
    sink: Sink,
) -> int:  # fmt: skip
    at = done = np.int64(0)
    for r in range(len(starts) - 1):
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
    starts: Array, terms: Array, columns: Array, values: Array,
    constant: bool | None, gather: bool | None, scatter: bool | None, lanes: bool | None,
    dot: bool, x: Any, y: Any,
) -> Any:  # fmt: skip
    total, at = empty_sum(y), u64(0)
    for r in range(len(starts) - 1):
        top, height = u64(starts[r]), u64(starts[r + 1] - starts[r])
        first, last = u64(terms[r]), u64(terms[r + 1])
        done = u64(0)
        if lanes is not None:
            zero = repeat(0.0, y)
            dots = zero
            while done + u64(LANES) <= height:
                row, sums = top + done, zero
                own = load(x, row, y) if dot or scatter is not None else zero
                if gather is not None and scatter is not None:
                    store(y, row, zero)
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
                        store(y, j, multiply_add(a, own, load(y, j, y)))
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
                if gather is not None and scatter is not None:
                    y[row] = s
                for t in range(first, last):
                    j = u64(columns[t]) + done + i
                    value = values[at + (t - first) * width + i] if constant is None else values[t]
                    if gather is not None:
                        s += value * x[j]
                    if scatter is not None:
                        y[j] += value * mine
                if gather is not None:
                    total += inner(mine, s)
                    y[row] = s if scatter is None else y[row] + s
            at += width * (last - first)
            done += width
    return for_python(total if scatter is None else 2 * total)
