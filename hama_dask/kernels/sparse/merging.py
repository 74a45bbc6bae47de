"""The sum and the entrywise product of two sparse blocks of one dtype. Neither stores zeros."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ..jit import inlined_kernel
from ..views import ONE, ZERO, Csr, csr_arrays, unsigned
from .csr import index_dtype, trimmed, wrap


def merged_sum(a: sp.csr_array, b: sp.csr_array, weights: np.ndarray | None) -> sp.csr_array:
    return _merged(a, b, weights, None)


def merged_product(a: sp.csr_array, b: sp.csr_array) -> sp.csr_array:
    """NaN or inf times a missing entry is NaN, as in SciPy."""
    return _merged(a, b, None, True)


def _merged(
    a: sp.csr_array, b: sp.csr_array, weights: np.ndarray | None, multiply: bool | None
) -> sp.csr_array:
    room = len(a.data) + len(b.data)
    index = index_dtype(*a.shape, room)
    data, indices = np.empty(room, a.dtype), np.empty(room, index)
    indptr = np.zeros(a.shape[0] + 1, index)
    operands = (csr_arrays(block, a.dtype, index) for block in (a, b))
    zero = a.dtype.type(0)
    _merge(*operands, weights, multiply, zero, (unsigned(indptr), unsigned(indices), data))
    return wrap(trimmed(data, indptr[-1]), trimmed(indices, indptr[-1]), indptr, a.shape)


@inlined_kernel
def weighted(weights: np.ndarray | None, k: int, value: Any) -> Any:
    if weights is None:
        return value
    return weights[k] * value


@inlined_kernel
def _combined(x: Any, y: Any, weights: np.ndarray | None, multiply: bool | None) -> Any:
    if multiply is None:
        return weighted(weights, 0, x) + weighted(weights, 1, y)
    return x * y


@inlined_kernel
def _merge(
    a: Csr, b: Csr, weights: np.ndarray | None, multiply: bool | None, zero: Any, result: Csr
) -> None:
    """No branch depends on which row has the next column, since it would often mispredict."""
    indptr, indices, data = result
    p = q = at = ZERO
    for i in range(1, len(indptr)):
        a_end, b_end = np.uint64(a[0][i]), np.uint64(b[0][i])
        while p < a_end and q < b_end:
            j, k, x, y = a[1][p], b[1][q], a[2][p], b[2][q]
            indices[at] = min(j, k)
            data[at] = _combined(x if j <= k else zero, y if k <= j else zero, weights, multiply)
            at += np.uint64(data[at] != zero)
            p, q = p + np.uint64(j <= k), q + np.uint64(k <= j)
        while p < a_end:
            indices[at], data[at] = a[1][p], _combined(a[2][p], zero, weights, multiply)
            p, at = p + ONE, at + np.uint64(data[at] != zero)
        while q < b_end:
            indices[at], data[at] = b[1][q], _combined(zero, b[2][q], weights, multiply)
            q, at = q + ONE, at + np.uint64(data[at] != zero)
        indptr[i] = at
