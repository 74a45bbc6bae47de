"""Row blocks: each part owns one stretch of the rows, and one stretch of each vector.

A layout is then only a list of *cuts*: part p has ``cuts[p]:cuts[p + 1]``. Anyone can tell who
owns an entry, so nothing here needs an array as long as a whole vector.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from ..kernels.sparse.csr import Block, index_dtype
from ..kernels.sparse.routing import columns_outside, sorted_distinct
from .distribution import Cost, imbalance_of
from .selection import Selection

Array = np.ndarray


@dataclass(frozen=True)
class Borrowing:
    """The columns that some rows of one part use but it does not own, and those rows' entries."""

    columns: Array  # global, ascending
    load: int

    @classmethod
    def of(cls, block: Block, rows: slice, owned: slice) -> "Borrowing":
        """For some rows of a block, in the part that owns the columns ``owned``."""
        if sp.issparse(block):
            load = int(block.indptr[rows.stop] - block.indptr[rows.start])
            return cls(columns_outside(block, rows, owned), load)
        width = block.shape[1]
        others = np.delete(np.arange(width, dtype=index_dtype(width)), owned)
        return cls(others, (rows.stop - rows.start) * width)

    @classmethod
    def join(cls, some: Sequence["Borrowing"]) -> "Borrowing":
        columns = np.concatenate([np.empty(0, np.int32), *(b.columns for b in some)])
        return cls(sorted_distinct(columns), sum(b.load for b in some))

    def by_lender(self, cuts: Array) -> Selection:
        if not len(self.columns):
            return Selection(self.columns, {})
        first, last = np.searchsorted(cuts, self.columns[[0, -1]], "right")
        boundaries = np.searchsorted(
            self.columns, cuts[first - 1 : last + 1].astype(self.columns.dtype)
        )
        spans = enumerate(pairwise(boundaries.tolist()), first - 1)
        return Selection(self.columns, {int(q): slice(a, b) for q, (a, b) in spans if a < b})

    def __sizeof__(self) -> int:
        return self.columns.nbytes


def even_cuts(size: int, parts: int) -> Array:
    return (2 * np.arange(parts + 1) * size + parts - 1) // (2 * parts)


def stretch_cost(loads: Sequence[int], words: Sequence[dict[int, int]]) -> Cost:
    """``words[p][q]`` is how many entries part p borrows from part q. There is no fan-in."""
    sent = [0] * len(loads)
    for counts in words:
        for lender, count in counts.items():
            sent[lender] += count
    h = max(*sent, *(sum(counts.values()) for counts in words))
    return Cost(sum(sent), h, 0, sum(map(len, words)), imbalance_of(loads), max(loads))
