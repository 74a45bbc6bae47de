"""Products of a sparse block and a dense one, added in place."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from ..jit import fusing_kernel, inlined_kernel, kernel
from ..lanes import load, multiply_add, repeat, store, zeros
from ..prefetch import prefetch
from ..views import ONE, ZERO, Csr, csr_arrays, frozen, is_scattered, unsigned
from .selection import entry_rows
from .transpose import laid_out

Index: TypeAlias = np.uint64
_TWO, _FOUR, _EIGHT, _SIXTEEN = Index(2), Index(4), Index(8), Index(16)
# How many entries ahead to ask for: rows of X, and the block's own arrays.
_AHEAD, _STREAM = Index(16), Index(128)
_RUN, _LENGTHS = Index(256), Index(32)


def add_sparse_product(a: sp.csr_array, x: np.ndarray, out: np.ndarray, fresh: bool) -> None:
    """Add ``a @ x`` to the contiguous ``out``; if ``fresh``, overwrite it."""
    block, values, width = csr_arrays(a, out.dtype), _flat(x, out.dtype), Index(x.shape[1])
    far = is_scattered(a, x.shape[1] * out.itemsize)
    if width == 1 and fresh and not far and _is_ragged(a):
        _by_length(block, values, out.dtype.type(0), out.reshape(-1))
    elif out.dtype.kind == "f":
        _in_registers(block, values, width, out.reshape(-1), fresh, far)
    else:
        _column_by_column(block, values, width, out.reshape(-1), fresh)


def add_transposed_product(a: sp.csr_array, x: np.ndarray, out: np.ndarray) -> None:
    """Add ``a.T @ x`` to the contiguous ``out``."""
    block, values, width = csr_arrays(a, out.dtype), _flat(x, out.dtype), Index(x.shape[1])
    if len(a.data) < a.shape[0]:
        _scatter_entries(unsigned(entry_rows(a)), block, values, width, out.reshape(-1))
    else:
        _scatter(block, values, width, out.reshape(-1))


def _flat(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return frozen(laid_out(x.astype(dtype, copy=False)).reshape(-1))


def _is_ragged(a: sp.csr_array) -> bool:
    """Whether rows are short, and so uneven that the processor cannot guess where each ends."""
    if a.shape[0] < 1 << 14:
        return False
    lengths = np.diff(a.indptr[a.shape[0] // 2 :][:512])
    return bool(np.count_nonzero(np.diff(lengths)) > 256 and np.median(lengths) < _LENGTHS)


@fusing_kernel
def _by_length(a: Csr, x: np.ndarray, zero: Any, out: np.ndarray) -> None:
    """``out = a @ x``, taking the rows of each short run in the order of their lengths."""
    indptr, indices, data = a
    rows, counts = np.empty((_LENGTHS, _RUN), np.uint8), np.zeros(_LENGTHS, np.uint64)
    for top in range(ZERO, Index(len(out)), _RUN):
        size = min(_RUN, Index(len(out)) - top)
        for r in range(size):
            length = min(Index(indptr[top + r + ONE]) - indptr[top + r], _LENGTHS - ONE)
            rows[length, counts[length]] = r
            counts[length] += ONE
        ahead = Index(indptr[top + size])
        for length in range(_LENGTHS):
            for k in range(counts[length]):
                i = top + rows[length, k]
                start, stop, total = Index(indptr[i]), Index(indptr[i + ONE]), zero
                prefetch(data, ahead)
                prefetch(data, ahead + _EIGHT)
                prefetch(indices, ahead)
                ahead += stop - start
                for p in range(start, stop):
                    total += data[p] * x[indices[p]]
                out[i] = total
            counts[length] = 0


@kernel
def _column_by_column(a: Csr, x: np.ndarray, width: Index, out: np.ndarray, fresh: bool) -> None:
    indptr, indices, data = a
    for i in range(Index(len(indptr) - 1)):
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
    a: Csr, x: np.ndarray, width: Index, out: np.ndarray, fresh: bool, far: bool
) -> None:
    """With ``far``, the rows of X are not in cache, and are asked for some entries ahead."""
    indptr, indices, data = a
    operands = indices, data, x, out, fresh, far
    for i in range(Index(len(indptr) - 1)):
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


@kernel
def _scatter_entries(
    rows: np.ndarray, a: Csr, x: np.ndarray, width: Index, out: np.ndarray
) -> None:
    """As ``_scatter``, with no loop over rows: where most are empty, its branches mispredict."""
    _, indices, data = a
    for p in range(len(rows)):
        for c in range(width):
            out[indices[p] * width + c] += data[p] * x[rows[p] * width + c]
