"""Counting a matrix's entries in the pixels of a picture."""

from dataclasses import dataclass

import numpy as np

from .csr import Block

Array = np.ndarray
_SIDE = 400


@dataclass(frozen=True)
class Raster:
    """A picture of a matrix of ``shape``, with a pixel for each entry or at most 400 a side."""

    shape: tuple[int, int]

    @property
    def pixels(self) -> tuple[int, int]:
        return max(1, min(self.shape[0], _SIDE)), max(1, min(self.shape[1], _SIDE))

    def count(self, rows: Array, columns: Array) -> Array:
        """How many of these places lie in each pixel."""
        height, width = self.pixels
        down = rows.astype(np.int64) * height // max(self.shape[0], 1)
        across = columns.astype(np.int64) * width // max(self.shape[1], 1)
        return np.bincount(down * width + across, minlength=height * width).reshape(height, width)

    def count_block(self, block: Block, top: int, left: int) -> Array:
        """The same for a block's stored entries, or its nonzeros if it is dense."""
        rows, columns = np.nonzero(block) if isinstance(block, np.ndarray) else block.tocoo().coords
        return self.count(rows.astype(np.int64) + top, columns.astype(np.int64) + left)
