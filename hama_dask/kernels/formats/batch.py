"""Rows on their way into a format, and the strips in which the team works on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..jit import kernel
from ..sparse.csr import wrap
from ..sparse.strips import balanced_cuts, sort_rows
from ..team import launch, strip_count
from ..views import frozen

Array = np.ndarray
u64 = np.uint64


@dataclass
class Batch:
    """CSR arrays whose ``indptr`` need not start at 0."""

    rows: Array  # local, ascending
    indptr: Array
    columns: Array  # local
    values: Array
    #: Whether each row's columns are known to ascend.
    ascending: bool = False
    #: Where each strip starts among the rows, and their number. By default two for each thread,
    #: since a product that scatters runs only every other strip at a time.
    cuts: Any = None

    def __post_init__(self) -> None:
        if self.cuts is None:
            threads = strip_count(self.nnz + len(self.rows))
            self.cuts = balanced_cuts(self.indptr, 2 * threads if threads > 1 else 1)

    @property
    def span(self) -> slice:
        return slice(int(self.indptr[0]), int(self.indptr[-1]))

    @property
    def nnz(self) -> int:
        return int(self.indptr[-1] - self.indptr[0])

    @property
    def strips(self) -> int:
        return len(self.cuts) - 1

    @property
    def csr(self) -> tuple[Array, Array, Array]:
        return frozen(self.indptr), frozen(self.columns), frozen(self.values)

    def each_strip(self, kernel: Any, *arguments: Any) -> Any:
        """Launch ``kernel(strip, cuts, indptr, columns, values, *arguments)``."""
        return launch(kernel, self.strips, self.cuts, *self.csr, *arguments)

    def tally(self, width: int, kernel: Any, *arguments: Any) -> Array:
        """As ``each_strip``, with a last argument in which each strip fills a row of ``width``."""
        table = np.zeros((self.strips, width), np.int64)
        self.each_strip(kernel, *arguments, table)
        return table

    def sorted(self, width: int) -> "Batch":
        """With ``indptr`` from 0, and each row sorted in place."""
        span = self.span
        indptr = self.indptr - span.start if span.start else self.indptr
        block = wrap(self.values[span], self.columns[span], indptr, (len(self.rows), width))
        if not self.ascending:
            sort_rows(block, self.cuts)
        return Batch(self.rows, block.indptr, block.indices, block.data, True, self.cuts)

    def reaches(self) -> Array:
        """For each strip of sorted, consecutive rows: its range of columns, as start and end;
        and the least and greatest column less row."""
        return self.tally(4, _reach, int(self.rows[0]))

    def take_diagonal(self, out: Array) -> None:
        """Of consecutive rows: put each entry whose row is its column at that place."""
        self.each_strip(_take_diagonal, int(self.rows[0]), out)

    def followed_by(self, other: "Batch") -> "Batch":
        """Two batches, whose ``indptr`` start at 0, as one. Ours is its first strip."""
        indptr = np.concatenate([self.indptr[:-1], other.indptr + self.nnz])
        pairs = (self.rows, other.rows), (self.columns, other.columns), (self.values, other.values)
        rows, columns, values = map(np.concatenate, pairs)
        cuts = np.append(0, other.cuts + len(self.rows))
        return Batch(rows, indptr, columns, values, self.ascending and other.ascending, cuts)

    def trimmed(self) -> "Batch":
        """Without the empty rows at the top."""
        top = int(np.searchsorted(self.indptr, self.indptr[0], side="right")) - 1
        return Batch(self.rows[top:].copy(), self.indptr[top:].copy(), self.columns, self.values)

    def count(self, marks: Array) -> Array:
        """For each strip, how many entries have each of the marks 0 to 3.

        ``marks`` lies parallel to ``values``.
        """
        return self.tally(4, _count, marks)

    def select(self, marks: Array, mark: int, counts: Array) -> "Batch":
        """A copy of the entries that have this mark, given what ``count`` found."""
        starts = running_sums(counts[:, mark])
        indptr = np.zeros(len(self.indptr), self.indptr.dtype)
        columns, values = (np.empty(starts[-1], a.dtype) for a in (self.columns, self.values))
        if len(columns):
            self.each_strip(_select, marks, mark, starts, indptr, columns, values)
        return replace(self, indptr=indptr, columns=columns, values=values)


def running_sums(counts: Array) -> Array:
    """The sum of the rows before each, and then of all."""
    sums = np.zeros((len(counts) + 1, *counts.shape[1:]), np.int64)
    counts.cumsum(axis=0, out=sums[1:])
    return sums


@kernel
def _reach(
    strip: int, cuts: Array, indptr: Array, columns: Array, values: Array, first: int, table: Array
) -> None:
    low = left = 1 << 62
    high = right = -left
    for i in range(cuts[strip], cuts[strip + 1]):
        start, end = indptr[u64(i)], indptr[u64(i + 1)]
        if start < end:
            a, b = int(np.int64(columns[u64(start)])), int(np.int64(columns[u64(end - 1)]))
            low, high = min(low, a), max(high, b + 1)
            left, right = min(left, a - first - i), max(right, b - first - i)
    if low < high:
        table[strip, 0], table[strip, 1], table[strip, 2], table[strip, 3] = low, high, left, right


@kernel
def _take_diagonal(
    strip: int, cuts: Array, indptr: Array, columns: Array, values: Array, first: int, out: Array
) -> None:
    for i in range(cuts[strip], cuts[strip + 1]):
        at, end = u64(indptr[u64(i)]), u64(indptr[u64(i + 1)])
        while at < end and columns[at] != first + i:
            at += u64(1)
        if at < end:
            out[u64(first + i)] = values[at]


@kernel
def _count(
    strip: int, cuts: Array, indptr: Array, columns: Array, values: Array, marks: Array,
    table: Array,
) -> None:  # fmt: skip
    start, end = indptr[cuts[strip]], indptr[cuts[strip + 1]]
    low = high = both = 0
    for k in range(u64(start), u64(end)):
        low, high, both = low + (marks[k] & 1), high + (marks[k] >> 1), both + (marks[k] == 3)
    table[strip, 0], table[strip, 3] = end - start - (low + high - both), both
    table[strip, 1], table[strip, 2] = low - both, high - both


@kernel
def _select(
    strip: int, cuts: Array, indptr: Array, columns: Array, values: Array,
    marks: Array, mark: int, starts: Array,
    new_indptr: Array, new_columns: Array, new_values: Array,
) -> None:  # fmt: skip
    at, end = u64(starts[strip]), u64(starts[strip + 1])
    for i in range(u64(cuts[strip]), u64(cuts[strip + 1])):
        for k in range(u64(indptr[i]), u64(indptr[i + u64(1)])):
            if at == end:
                break
            # Writing before we know whether to keep it spares a branch that is hard to foresee.
            new_columns[at], new_values[at] = columns[k], values[k]
            at += u64(marks[k] == mark)
        new_indptr[i + u64(1)] = at
