"""Counting a matrix's entries in the pixels of a picture."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..jit import inlined_kernel, kernel
from .csr import Block

Array = np.ndarray
# A figure of the usual size shows about this many pixels, so none is lost in drawing it.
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
        counts = np.zeros(self.pixels, np.int64)
        _count_places(rows, columns, *self._ratios, counts)
        return counts

    def count_blocks(self, blocks: list[tuple[Callable[[], Block], int, int]]) -> Array:
        """The same for blocks' entries (if dense, nonzeros), given each loader, top and left."""
        counts = np.zeros(self.pixels, np.int64)
        for load, *corner in blocks:
            block = load()
            if isinstance(block, np.ndarray):
                _count_dense(np.ascontiguousarray(block != 0), *corner, *self._ratios, counts)
            else:
                _count_sparse(block.indptr, block.indices, *corner, *self._ratios, counts)
        return counts

    @property
    def _ratios(self) -> tuple[tuple[float, float], ...]:
        """For each axis, the slope and offset that take a position to its pixel."""
        sizes = (max(size, 1) for size in self.shape)
        # Half a step keeps rounding away from the pixels' borders.
        return tuple((side / n, 0.5 / n) for side, n in zip(self.pixels, sizes, strict=True))


@inlined_kernel
def _pixel(position: int, ratio: tuple[float, float], side: int) -> np.uint64:
    return np.uint64(min(position * ratio[0] + ratio[1], side - 1))


@kernel
def _count_places(rows: Array, columns: Array, down: Any, across: Any, counts: Array) -> None:
    height, width = counts.shape
    for k in range(len(rows)):
        counts[_pixel(rows[k], down, height), _pixel(columns[k], across, width)] += 1


@kernel
def _count_sparse(
    indptr: Array, indices: Array, top: int, left: int, down: Any, across: Any, counts: Array
) -> None:
    height, width = counts.shape
    for i in range(len(indptr) - 1):
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            counts[_pixel(top + i, down, height), _pixel(left + indices[k], across, width)] += 1


@kernel
def _count_dense(marks: Array, top: int, left: int, down: Any, across: Any, counts: Array) -> None:
    height, width = counts.shape
    for i in range(marks.shape[0]):
        for j in range(marks.shape[1]):
            counts[_pixel(top + i, down, height), _pixel(left + j, across, width)] += marks[i, j]
