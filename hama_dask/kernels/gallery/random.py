"""Blocks of uniform random matrices, dense and sparse."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ..jit import kernel
from ..sparse.blocks import fills
from ..sparse.csr import index_dtype, wrap
from .streams import mix, uniform


@fills
def random_dense(
    key: int, width: int, dtype: np.dtype, rows: slice, columns: slice, out: Any = None
) -> np.ndarray:
    """A range of the matrix whose entry (i, j) is number ``i * width + j`` of one stream."""
    if out is None or not out.flags.c_contiguous:
        out = np.empty((rows.stop - rows.start, columns.stop - columns.start), dtype)
    _fill(np.uint64(key), rows.start * width + columns.start, width, _below_one(dtype), out)
    return out


def random_rows(key: int, width: int, density: float, dtype: np.dtype, rows: slice) -> sp.csr_array:
    """Rows in which each entry is present with probability ``density``, by geometric skips."""
    shape = rows.stop - rows.start, width
    expected = shape[0] * width * density
    # Six standard deviations to spare. If that is still too little, the rows are made again.
    room = int(expected + 6 * expected**0.5) + 16
    gap = 0.0 if density == 1 else 1 / np.log1p(-density)
    while True:
        index = index_dtype(*shape, room)
        indptr, indices, data = (
            np.zeros(shape[0] + 1, index),
            np.empty(room, index),
            np.empty(room, dtype),
        )
        if _skip(np.uint64(key), rows.start, width, gap, _below_one(dtype), indptr, indices, data):
            return wrap(data[: indptr[-1]], indices[: indptr[-1]], indptr, shape)
        room *= 2


def _below_one(dtype: np.dtype) -> float:
    """Rounding to single precision must not give 1."""
    return 1 - float(np.finfo(dtype).epsneg)


@kernel
def _fill(key: np.uint64, first: int, width: int, top: float, out: np.ndarray) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = top * uniform(key, first + i * width + j)


@kernel
def _skip(
    key: np.uint64,
    first: int,
    width: int,
    gap: float,
    top: float,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> bool:
    at = 0
    for i in range(len(indptr) - 1):
        stream, column, draws = mix(key + np.uint64(first + i)), 0, 0
        while True:
            skipped = gap * np.log(1.0 - uniform(stream, draws))
            if not skipped < width - column:
                break
            if at == len(data):
                return False
            column += int(skipped) + 1
            indices[at], data[at] = column - 1, top * (1.0 - uniform(stream, draws + 1))
            at, draws = at + 1, draws + 2
        indptr[i + 1] = at
    return True
