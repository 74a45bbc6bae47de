"""The layouts that need only the number of entries in each row and column."""

import numpy as np
import scipy.sparse as sp

from ..kernels.sparse.csr import Block
from ..kernels.sparse.transpose import count_columns
from .layout import Layout, cartesian, contiguous, cyclic

Array = np.ndarray


def column_counts(block: Block) -> Array:
    if not sp.issparse(block):
        return np.full(block.shape[1], block.shape[0])
    counts = np.zeros(block.shape[1], np.int64)
    count_columns(block, counts)
    return counts


def row_blocks(rows: Array, parts: int) -> Layout:
    """Stretches of rows with equal entries."""
    return Layout(parts, contiguous(rows, parts))


def column_blocks(columns: Array, parts: int) -> Layout:
    return Layout(parts, None, contiguous(columns, parts))


def cartesian_blocks(
    rows: Array, columns: Array, grid: tuple[int, int], block_size: int | None
) -> Layout:
    """Block-cyclic, or without ``block_size`` stretches of the diagonal with equal entries."""
    parts = grid[0] * grid[1]
    if block_size is not None:
        down, across = (cyclic(len(counts), parts, block_size) for counts in (rows, columns))
    elif len(rows) == len(columns):
        down = across = contiguous(rows + columns, parts)
    else:
        down, across = contiguous(rows, parts), contiguous(columns, parts)
    return cartesian(down, across, grid)


def heavy_rows_split(rows: Array, width: int, parts: int, longest: float) -> Layout:
    """Row blocks, with the rows of over ``longest`` entries cut among all parts by column."""
    heavy = rows > longest
    by_row = contiguous(np.where(heavy, 0, rows), parts)
    by_row[heavy] = -1
    return Layout(parts, by_row, None, contiguous(np.ones(width, np.int64), parts))
