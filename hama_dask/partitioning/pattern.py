"""The whole pattern in one place, for the methods that need it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..kernels.csr import index_dtype
from ..kernels.ordering import SCATTERED, breadth_first, by_degree, scatter

Array = np.ndarray


@dataclass(frozen=True)
class Pattern:
    indptr: Array
    columns: Array
    width: int

    @classmethod
    def of(cls, block: sp.csr_array) -> "Pattern":
        return cls(block.indptr, block.indices, block.shape[1])

    @classmethod
    def join(cls, strips: Sequence["Pattern"]) -> "Pattern":
        if len(strips) == 1:
            return strips[0]
        index = index_dtype(sum(len(s.columns) for s in strips), strips[0].width)
        counts = np.concatenate([[0], *(np.diff(s.indptr) for s in strips)])
        columns = np.concatenate([s.columns for s in strips], dtype=index)
        return cls(counts.cumsum().astype(index), columns, strips[0].width)

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    def __sizeof__(self) -> int:
        return self.indptr.nbytes + self.columns.nbytes


@dataclass(frozen=True)
class Ordering:
    """The order in which parts number their rows and columns."""

    rows: Array | None = None
    columns: Array | None = None
    #: Whether neighbours are near in this order, so that its stretches make good parts.
    local: bool = False


def reorder(pattern: Pattern) -> Ordering:
    """An order for a scattered matrix: breadth first on a mesh, heaviest first on a skewed one."""
    rows = np.diff(pattern.indptr)
    sample = pattern.columns[:: max(1, len(pattern.columns) // (2 * pattern.width))]
    columns = np.bincount(sample, minlength=pattern.width) * (len(pattern.columns) / len(sample))
    square = pattern.height == pattern.width
    if _skewed(rows) or _skewed(columns):
        if square:
            order = by_degree(rows + columns)
            return Ordering(order, order)
        return Ordering(by_degree(rows), by_degree(columns))
    if square:
        order = breadth_first(pattern.indptr, pattern.columns)
        if scatter(pattern.indptr, pattern.columns, order) < 2 * SCATTERED:
            return Ordering(order, order, local=True)
    return Ordering()


def _skewed(degrees: Array) -> bool:
    """Whether lines of over eight times the mean hold a fifth of the entries."""
    return bool(5 * degrees[degrees > 8 * degrees.mean()].sum() > degrees.sum())
