"""Rows of the finite-difference Laplacian on a grid."""

import numpy as np
import scipy.sparse as sp

from ..jit import kernel
from ..sparse.csr import index_dtype, wrap


def poisson_entries(grid: tuple[int, ...], rows: int) -> int:
    """The entries in the first ``rows`` rows of the Poisson matrix."""
    count, stride = rows, 1
    for size in reversed(grid):
        periods, rest = divmod(rows, stride * size)
        inner = stride * (size - 1)
        count += 2 * periods * inner + min(rest, inner) + max(rest - stride, 0)
        stride *= size
    return count


def poisson_rows(grid: tuple[int, ...], rows: slice) -> sp.csr_array:
    """Some rows of the Poisson matrix, with the grid's points in C order."""
    sizes = np.array(grid, np.int64)
    count = poisson_entries(grid, rows.stop) - poisson_entries(grid, rows.start)
    shape = rows.stop - rows.start, int(sizes.prod())
    index = index_dtype(*shape, count)
    data, indices, indptr = np.empty(count), np.empty(count, index), np.zeros(shape[0] + 1, index)
    strides = shape[1] // np.cumprod(sizes)
    _poisson(sizes, strides, rows.start // strides % sizes, rows.start, data, indices, indptr)
    return wrap(data, indices, indptr, shape)


@kernel
def _poisson(
    sizes: np.ndarray,
    strides: np.ndarray,
    point: np.ndarray,
    first: int,
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
) -> None:
    axes, p = len(sizes), 0
    for i in range(len(indptr) - 1):
        for axis in range(axes):
            if point[axis] > 0:
                data[p], indices[p] = -1.0, first + i - strides[axis]
                p += 1
        data[p], indices[p] = 2.0 * axes, first + i
        p += 1
        carry = 1
        for axis in range(axes - 1, -1, -1):
            if point[axis] < sizes[axis] - 1:
                data[p], indices[p] = -1.0, first + i + strides[axis]
                p += 1
                point[axis] += carry
                carry = 0
            elif carry:
                point[axis] = 0
        indptr[i + 1] = p
