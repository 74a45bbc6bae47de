"""The layouts that need only the number of entries in each row and column."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..kernels.csr import Block
from ..kernels.ordering import scatter
from ..kernels.routing import count_columns
from .layout import Layout, cartesian, contiguous, cyclic

Array = np.ndarray


@dataclass(frozen=True)
class Survey:
    """What one look at some consecutive row blocks tells."""

    row_counts: Array
    entries: int
    #: ``kernels.ordering.scatter`` times ``entries``.
    misses: float
    #: In sample rows, the largest sum of the other entries over the diagonal one, in magnitude.
    coupling: float = np.inf

    @classmethod
    def of(cls, block: Block, top: int) -> "Survey":
        if not sp.issparse(block):
            return cls(np.full(block.shape[0], block.shape[1]), block.size, 0.0)
        entries = len(block.indices)
        # x stays in cache when it is this short.
        misses = scatter(block.indptr, block.indices) * entries if block.shape[1] > 1 << 16 else 0
        return cls(np.diff(block.indptr), entries, misses, _coupling(block, top) if misses else 0)

    @classmethod
    def join(cls, surveys: list["Survey"]) -> "Survey":
        counts = np.concatenate([s.row_counts for s in surveys])
        return cls(
            counts,
            sum(s.entries for s in surveys),
            sum(s.misses for s in surveys),
            max(s.coupling for s in surveys),
        )

    @property
    def longest(self) -> int:
        return int(self.row_counts.max(initial=0))

    @property
    def solver_steps(self) -> float:
        """About how many steps a Jacobi-preconditioned solve takes, by Gershgorin's discs."""
        return (
            10 * np.sqrt((1 + self.coupling) / (1 - self.coupling)) if self.coupling < 1 else np.inf
        )

    def __sizeof__(self) -> int:
        return self.row_counts.nbytes


def _coupling(block: sp.csr_array, top: int) -> float:
    rows = np.arange(0, block.shape[0], max(1, block.shape[0] // 256))
    sample = block[rows].tocoo()
    sizes, own = np.abs(sample.data.astype(complex)), sample.col == rows[sample.row] + top
    diagonal, others = (np.bincount(sample.row, sizes * mask, len(rows)) for mask in (own, ~own))
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(others / diagonal, nan=np.inf, posinf=np.inf).max())


def column_counts(block: Block) -> Array:
    if not sp.issparse(block):
        return np.full(block.shape[1], block.shape[0])
    return count_columns(block)


def row_blocks(survey: Survey, parts: int, order: Array | None = None) -> Layout:
    """Stretches of rows with equal entries."""
    return Layout(parts, contiguous(survey.row_counts, parts, order))


def column_blocks(columns: Array, parts: int) -> Layout:
    return Layout(parts, None, contiguous(columns, parts))


def cartesian_blocks(
    survey: Survey, columns: Array, grid: tuple[int, int], block_size: int | None
) -> Layout:
    """Block-cyclic, or without ``block_size`` stretches of the diagonal with equal entries."""
    rows, parts = survey.row_counts, grid[0] * grid[1]
    if block_size is not None:
        down, across = (cyclic(len(counts), parts, block_size) for counts in (rows, columns))
    elif len(rows) == len(columns):
        down = across = contiguous(rows + columns, parts)
    else:
        down, across = contiguous(rows, parts), contiguous(columns, parts)
    return cartesian(down, across, grid)


def heavy_rows_split(survey: Survey, width: int, parts: int, longest: float) -> Layout:
    """Row blocks, with the rows of over ``longest`` entries cut among all parts by column."""
    rows = survey.row_counts
    heavy = rows > longest
    by_row = contiguous(np.where(heavy, 0, rows), parts)
    by_row[heavy] = -1
    return Layout(parts, by_row, None, contiguous(np.ones(width, np.int64), parts))
