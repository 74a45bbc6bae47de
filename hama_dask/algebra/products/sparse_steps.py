"""What the tasks of a sparse product run: one row block of A against the rows of B it needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from dask.utils import format_bytes

from ...errors import BudgetError
from ...kernels.sparse import sums
from ...kernels.sparse.blocks import cut, empty_block, join, take_lines
from ...kernels.sparse.csr import block_nbytes, wrap
from ...kernels.sparse.routing import places_among, sorted_distinct
from ...kernels.sparse.spgemm import Pruning, TooManyEntries, multiply, prune
from ...kernels.sparse.transpose import transposed

SparseBlock: TypeAlias = sp.csr_array
#: A range of B, and a function that reads it.
LazyPanel = tuple[slice, Callable[[], SparseBlock]]
# The shares of a task's room for its block of the product, and for the rows of B that it gathers.
_BLOCK_SHARE, _ROWS_SHARE = 1 / 2, 1 / 4


@dataclass(frozen=True)
class BlockProduct:
    """The making of one row block of the product."""

    dtype: np.dtype
    pruning: Pruning
    #: Entries expected, and the bytes that the task may use.
    guess: int
    room: int
    #: The shape of the whole product.
    shape: tuple[int, int]

    @property
    def _most_bytes(self) -> int:
        return int(_BLOCK_SHARE * self.room)

    def with_whole(
        self, a: SparseBlock, b: SparseBlock, mask: SparseBlock | None, pruned: bool = True
    ) -> SparseBlock:
        unpruned = Pruning(excluding=self.pruning.excluding)
        entry = self.dtype.itemsize + a.indices.itemsize
        pruning, limit = self.pruning if pruned else unpruned, self._most_bytes // entry
        try:
            return multiply(a, b, self.dtype, pruning, mask, self.guess, limit)
        except TooManyEntries as error:
            raise self._refusal(limit * entry / error.share, a.shape[0]) from None

    def with_rows(
        self,
        a: SparseBlock,
        needed: np.ndarray,
        shares: Sequence[SparseBlock],
        mask: SparseBlock | None,
    ) -> SparseBlock:
        """``shares`` hold the rows ``needed`` of B, in order."""
        if not len(needed):
            return empty_block((a.shape[0], self.shape[1]), self.dtype)
        return self.with_whole(_renumbered(a, needed), join([[share] for share in shares]), mask)

    def with_row_panels(
        self, a: SparseBlock, panels: Sequence[LazyPanel], mask: SparseBlock | None
    ) -> SparseBlock:
        """Read only the panels that are needed. If their rows do not fit, add partial products."""
        needed = sorted_distinct(a.indices)
        shares: list[SparseBlock] = []
        total, start = None, 0
        for span, load in panels:
            wanted = within(needed, span)
            if len(wanted):
                shares.append(_rows_of(load(), wanted - span.start))
            last = span.stop == a.shape[1]
            if shares and (sum(map(block_nbytes, shares)) > _ROWS_SHARE * self.room or last):
                if last and total is None:
                    break
                batch = slice(start, span.stop)
                left = _renumbered(
                    cut(a, slice(0, a.shape[0]), batch), within(needed, batch) - start
                )
                right, shares, start = join([[share] for share in shares]), [], span.stop
                total = self.summed([total, self.with_whole(left, right, mask, False)])
        if total is None:
            return self.with_rows(a, needed, shares, mask)
        return prune(total, self.pruning) if self.pruning else total

    def with_column_panels(
        self, a: SparseBlock, panels: Sequence[LazyPanel], mask: SparseBlock | None
    ) -> SparseBlock:
        """Each panel holds columns of B as its rows. What is kept so far is pruned with each."""
        kept = empty_block((a.shape[0], 0), self.dtype)
        for span, load in panels:
            allowed = None if mask is None else cut(mask, slice(0, a.shape[0]), span)
            more = self.with_whole(a, transposed(load()), allowed)
            kept = self._checked(prune(join([[kept, more]]), self.pruning))
        return kept

    def summed(self, products: Sequence[SparseBlock | None]) -> SparseBlock:
        terms = [product for product in products if product is not None]
        if len(terms) == 1:
            return terms[0]
        return self._checked(sums.add(terms, np.ones(len(terms), self.dtype)))

    def _checked(self, block: SparseBlock) -> SparseBlock:
        if block_nbytes(block) > self._most_bytes:
            raise self._refusal(block_nbytes(block), block.shape[0])
        return block

    def _refusal(self, nbytes: float, height: int) -> BudgetError:
        return BudgetError(
            f"the product has an estimated {format_bytes(int(nbytes * self.shape[0] / height))}, "
            f"and {height:,} of its rows alone need {format_bytes(int(nbytes))}, but the budget "
            f"(hama.memory) leaves {format_bytes(self._most_bytes)} for each block; "
            "prune it with top_k, threshold or mask, or raise the budget"
        )


def within(needed: np.ndarray, span: slice) -> np.ndarray:
    bounds = np.array([span.start, span.stop], needed.dtype)
    return needed[slice(*np.searchsorted(needed, bounds))]


def _rows_of(b: SparseBlock, rows: np.ndarray) -> SparseBlock:
    """Some distinct, ascending rows of a block, with no copy if they are all of them."""
    return b if len(rows) == b.shape[0] else take_lines(b, rows, 0)


def _renumbered(a: SparseBlock, needed: np.ndarray) -> SparseBlock:
    """A block over only the columns that it uses."""
    return wrap(a.data, places_among(needed, a.indices), a.indptr, (a.shape[0], len(needed)))
