"""Blocks of a matrix that is given by its diagonals."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from ..jit import kernel
from ..sparse.blocks import fills
from ..sparse.csr import index_dtype, wrap
from ..sparse.selection import without_zeros

# Rows that stay in cache while each band is written to them.
_STRIP = 256


@fills
def banded_block(
    shape: tuple[int, int],
    dtype: np.dtype,
    bands: Sequence[tuple[int, int, np.ndarray]],
    out: tuple[np.ndarray, np.ndarray] | None = None,
) -> sp.csr_array:
    """A block without zeros from its diagonals' offsets, lengths and values, in ascending order.

    One value is repeated along its diagonal.
    """
    table = np.array([(offset, size, line.size) for offset, size, line in bands], np.int64)
    offsets, sizes, given = table.reshape(-1, 3).T.copy()
    values = np.concatenate([np.empty(0, dtype), *(np.ravel(line) for *_, line in bands)])
    steps = (given > 1).astype(np.int64)
    origins = np.cumsum(given) - given + steps * np.minimum(offsets, 0)
    index = index_dtype(*shape, sizes.sum())
    data, indices = out or (np.empty(sizes.sum(), dtype), np.empty(sizes.sum(), index))
    indptr = np.zeros(shape[0] + 1, index)
    _bands(offsets, origins, steps, values, shape[1], indptr, indices, data)
    block = wrap(data, indices, indptr, shape)
    return block if values.all() else without_zeros(block)


@kernel
def _bands(
    offsets: np.ndarray,
    origins: np.ndarray,
    steps: np.ndarray,
    values: np.ndarray,
    width: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> None:
    """Row i takes ``values[origins[k] + steps[k] * i]`` from each band k that crosses it."""
    low = high = len(offsets)
    top, at, height = 0, np.uint64(0), len(indptr) - 1
    while top < height:
        while low and offsets[low - 1] + top >= 0:
            low -= 1
        while high and offsets[high - 1] + top >= width:
            high -= 1
        # The same bands cross every row down to here.
        bottom = min(height, top + _STRIP)
        bottom = min(bottom, -offsets[low - 1]) if low else bottom
        bottom = min(bottom, width - offsets[high - 1]) if high else bottom
        size, each = np.uint64(bottom - top), np.uint64(max(high - low, 0))
        for k in range(low, high):
            line, step = values[origins[k] + steps[k] * top :], np.uint64(steps[k])
            first, column = at + np.uint64(k - low), top + offsets[k]
            for i in range(size):
                indices[first + i * each], data[first + i * each] = (
                    column + np.int64(i),
                    line[i * step],
                )
        ends = indptr[top + 1 :]
        for i in range(size):
            ends[i] = at + i * each + each
        at += size * each
        top = bottom
