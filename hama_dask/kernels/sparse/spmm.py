"""Products of a sparse block and a dense one, added in place."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from ..jit import inlined_kernel, kernel
from ..lanes import load, multiply_add, repeat, store, zeros
from ..prefetch import prefetch
from ..team import launch
from ..views import ONE, ZERO, Csr, csr_arrays, frozen, is_scattered
from .strips import balanced_cuts, uneven_strips
from .transpose import laid_out

Index: TypeAlias = np.uint64
_TWO, _FOUR, _EIGHT, _SIXTEEN = Index(2), Index(4), Index(8), Index(16)
# How many entries ahead to ask for: rows of X, and the block's own arrays.
_AHEAD, _STREAM = Index(16), Index(128)


def add_sparse_product(a: sp.csr_array, x: np.ndarray, out: np.ndarray, fresh: bool) -> None:
    """Add ``a @ x`` to the contiguous ``out``, on the team; if ``fresh``, overwrite it."""
    block, values, width = csr_arrays(a, out.dtype), _flat(x, out.dtype), Index(x.shape[1])
    cuts = balanced_cuts(a.indptr, uneven_strips(len(a.data) * x.shape[1]))
    arguments = len(cuts) - 1, cuts, block, values, width, out.reshape(-1), fresh
    if out.dtype.kind == "f":
        launch(_in_registers, *arguments, is_scattered(a, x.shape[1] * out.itemsize))
    else:
        launch(_column_by_column, *arguments)


def add_transposed_product(a: sp.csr_array, x: np.ndarray, out: np.ndarray) -> None:
    """Add ``a.T @ x`` to the contiguous ``out``."""
    block, values, width = csr_arrays(a, out.dtype), _flat(x, out.dtype), Index(x.shape[1])
    _scatter(block, values, width, out.reshape(-1))


def _flat(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return frozen(laid_out(x.astype(dtype, copy=False)).reshape(-1))


@kernel
def _column_by_column(
    strip: int, cuts: np.ndarray, a: Csr, x: np.ndarray, width: Index, out: np.ndarray, fresh: bool
) -> None:
    indptr, indices, data = a
    for i in range(Index(cuts[strip]), Index(cuts[strip + 1])):
        for c in range(width):
            if fresh:
                out[i * width + c] = 0
            total = out[i * width + c]
            for p in range(indptr[i], indptr[i + ONE]):
                total += data[p] * x[indices[p] * width + c]
            out[i * width + c] = total


@inlined_kernel
def _add_lanes(total: Any, lanes: Index, operands: Any, at: tuple[Index, ...]) -> None:
    """One row's product with some columns of X. ``total`` is zero, and has that many ``lanes``."""
    (indices, data, x, out, fresh, far), (p, stop, width, column, place) = operands, at
    if not fresh:
        total = load(out, place, total)
    while far and p < stop:
        soon = indices[min(p + _AHEAD, Index(len(indices)) - ONE)] * width + column
        prefetch(x, soon)
        if lanes > _EIGHT:
            prefetch(x, soon + _EIGHT)
        if lanes > ONE:
            prefetch(x, soon + lanes - ONE)
        row = load(x, indices[p] * width + column, total)
        total = multiply_add(repeat(data[p], total), row, total)
        p += ONE
    while p < stop:  # LLVM unrolls this better than it does a range.
        row = load(x, indices[p] * width + column, total)
        total = multiply_add(repeat(data[p], total), row, total)
        p += ONE
    store(out, place, total)


@inlined_kernel
def _in_registers(
    strip: int,
    cuts: np.ndarray,
    a: Csr,
    x: np.ndarray,
    width: Index,
    out: np.ndarray,
    fresh: bool,
    far: bool,
) -> None:
    """With ``far``, the rows of X are not in cache, and are asked for some entries ahead."""
    indptr, indices, data = a
    operands = indices, data, x, out, fresh, far
    for i in range(Index(cuts[strip]), Index(cuts[strip + 1])):
        start, stop, c = Index(indptr[i]), Index(indptr[i + ONE]), ZERO
        prefetch(data, start + _STREAM)
        prefetch(indices, start + _STREAM)
        if width == ONE:
            _add_lanes(zeros(1, out), ONE, operands, (start, stop, ONE, ZERO, i))
            continue
        while c < width:
            at, left = (start, stop, width, c, i * width + c), width - c
            if left >= _SIXTEEN:
                _add_lanes(zeros(16, out), _SIXTEEN, operands, at)
                c += _SIXTEEN
            elif left >= _EIGHT:
                _add_lanes(zeros(8, out), _EIGHT, operands, at)
                c += _EIGHT
            elif left >= _FOUR:
                _add_lanes(zeros(4, out), _FOUR, operands, at)
                c += _FOUR
            elif left >= _TWO:
                _add_lanes(zeros(2, out), _TWO, operands, at)
                c += _TWO
            else:
                _add_lanes(zeros(1, out), ONE, operands, at)
                c += ONE


@kernel
def _scatter(a: Csr, x: np.ndarray, width: Index, out: np.ndarray) -> None:
    indptr, indices, data = a
    for i in range(Index(len(indptr) - 1)):
        if width == ONE:
            factor = x[i]
            for p in range(indptr[i], indptr[i + ONE]):
                out[indices[p]] += data[p] * factor
        else:
            for p in range(indptr[i], indptr[i + ONE]):
                value, o = data[p], indices[p] * width
                for c in range(width):
                    out[o + c] += value * x[i * width + c]
