"""The whole pattern in one place, for the methods that need it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..kernels.jit import kernel, summing_kernel
from ..kernels.rowwise import rowwise
from ..kernels.sparse.csr import index_dtype
from ..kernels.sparse.ordering import SCATTERED, breadth_first, by_degree, scatter
from ..kernels.team import launch, strip_count, strip_range
from ..kernels.views import frozen

Array = np.ndarray
# Threads that count columns. Each needs a count for every column, so more would not gain.
_HISTOGRAMS = 4
# Lines are skewed if those of over this many times the mean hold this share of the entries.
_HEAVY, _HEAVY_SHARE = 8, 0.2
# Among this many times √width sampled entries, about a thousand pairs share a column by chance. If
# this many times more do, some columns are much longer than others.
_SAMPLE, _OVER_CHANCE = 32, 1.4


@dataclass(frozen=True)
class Pattern:
    indptr: Array
    columns: Array
    width: int

    @classmethod
    def of(cls, block: sp.csr_array) -> "Pattern":
        return cls(block.indptr, block.indices, block.shape[1])

    @classmethod
    def join(cls, row_blocks: Sequence["Pattern"]) -> "Pattern":
        if len(row_blocks) == 1:
            return row_blocks[0]
        index = index_dtype(sum(len(s.columns) for s in row_blocks), row_blocks[0].width)
        counts = np.concatenate([[0], *(np.diff(s.indptr) for s in row_blocks)])
        columns = np.concatenate([s.columns for s in row_blocks], dtype=index)
        return cls(counts.cumsum().astype(index), columns, row_blocks[0].width)

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    def __sizeof__(self) -> int:
        return self.indptr.nbytes + self.columns.nbytes


@dataclass(frozen=True)
class Renumbering:
    """The order in which parts number their rows and columns."""

    rows: Array | None = None
    columns: Array | None = None
    #: Whether neighbours are near in this order, so that its stretches make good parts.
    local: bool = False

    @property
    def found(self) -> bool:
        return self.rows is not None


def reorder(pattern: Pattern, narrow: bool) -> Renumbering:
    """An order for a scattered matrix: breadth first on a mesh, heaviest first on a skewed one.

    With ``narrow``, a mesh is searched twice, which about halves its band.
    """
    rows = np.diff(pattern.indptr)
    square = pattern.height == pattern.width
    skewed = _skewed(rows)
    columns = _column_degrees(pattern) if skewed or _repeats_columns(pattern) else None
    if columns is not None and (skewed or _skewed(columns)):
        if square:
            order = by_degree(rows + columns)
            return Renumbering(order, order)
        return Renumbering(by_degree(rows), by_degree(columns))
    if square:
        order = breadth_first(pattern.indptr, pattern.columns, narrow)
        if scatter(pattern.indptr, pattern.columns, order) < 2 * SCATTERED:
            return Renumbering(order, order, local=True)
    return Renumbering()


def _repeats_columns(pattern: Pattern) -> bool:
    """Whether a small sample meets the same column clearly more often than chance would."""
    step = max(1, int(len(pattern.columns) / pattern.width**0.5 / _SAMPLE))
    sample = np.sort(pattern.columns[::step])
    lengths = np.diff(np.flatnonzero(np.diff(sample, prepend=-1, append=-1)))
    return bool(lengths @ (lengths - 1) > _OVER_CHANCE * len(sample) ** 2 / pattern.width)


def _column_degrees(pattern: Pattern) -> Array:
    """The entries of each column, estimated from about two of each."""
    sample = pattern.columns[:: (step := max(1, len(pattern.columns) // (2 * pattern.width)))]
    count = min(_HISTOGRAMS, strip_count(len(sample)))
    counts = launch(_count_columns, count, count, frozen(pattern.columns), step, pattern.width)
    return counts * (len(pattern.columns) / len(sample))


@kernel
def _count_columns(strip: int, count: int, columns: Array, step: int, width: int) -> Array:
    counts = np.zeros(width, np.int32)
    for k in range(*strip_range(strip, count, -(-len(columns) // step))):
        counts[np.uint64(columns[np.uint64(k * step)])] += 1
    return counts


def _skewed(degrees: Array) -> bool:
    """Whether a few long lines hold many of the entries."""
    total = _sum_above(degrees, 0.0)
    return _sum_above(degrees, _HEAVY * total / len(degrees)) > _HEAVY_SHARE * total


@rowwise("degrees")
@summing_kernel
def _sum_above(degrees: Array, least: float) -> float:
    total = 0.0
    for i in range(len(degrees)):
        total += degrees[i] if degrees[i] > least else 0
    return total
