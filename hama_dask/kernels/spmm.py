"""Products of a sparse block and a dense one, added in place."""

import numpy as np
import scipy.sparse as sp

from .jit import kernel, summing_kernel
from .prefetch import prefetch
from .transpose import laid_out
from .views import ONE, Csr, csr_arrays, frozen

Index = np.uint64
_TWO, _THREE, _FOUR = Index(2), Index(3), Index(4)
_AHEAD = Index(12)
_LINE = Index(8)
# From this many columns on, a loop along the row of X beats sums held in registers.
_WIDE = 16


def add_sparse_product(a: sp.csr_array, x: np.ndarray, out: np.ndarray, fresh: bool) -> None:
    """Add ``a @ x`` to the contiguous ``out``; if ``fresh``, overwrite it."""
    width = x.shape[1]
    loop = _one_column if width == 1 else _few_columns if width < _WIDE else _many_columns
    loop(csr_arrays(a, out.dtype), _flat(x, out.dtype), Index(width), out.reshape(-1), fresh)


def add_transposed_product(a: sp.csr_array, x: np.ndarray, out: np.ndarray) -> None:
    """Add ``a.T @ x`` to the contiguous ``out``."""
    _scatter(csr_arrays(a, out.dtype), _flat(x, out.dtype), Index(x.shape[1]), out.reshape(-1))


def _flat(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return frozen(laid_out(x.astype(dtype, copy=False)).reshape(-1))


@summing_kernel
def _one_column(a: Csr, x: np.ndarray, width: Index, out: np.ndarray, fresh: bool) -> None:
    indptr, indices, data = a
    for i in range(Index(len(out))):
        if fresh:
            out[i] = 0
        total = out[i]
        for p in range(indptr[i], indptr[i + ONE]):
            total += data[p] * x[indices[p]]
        out[i] = total


@summing_kernel
def _few_columns(a: Csr, x: np.ndarray, width: Index, out: np.ndarray, fresh: bool) -> None:
    indptr, indices, data = a
    last = Index(len(indices)) - ONE
    for i in range(Index(len(indptr) - 1)):
        start, stop = Index(indptr[i]), Index(indptr[i + ONE])
        c = Index(0)
        while c < width:
            o = i * width + c
            if c + _FOUR <= width:
                if fresh:
                    out[o] = out[o + ONE] = out[o + _TWO] = out[o + _THREE] = 0
                s, t, u, v = out[o], out[o + ONE], out[o + _TWO], out[o + _THREE]
                for p in range(start, stop):
                    prefetch(x, indices[min(p + _AHEAD, last)] * width + c)
                    value, at = data[p], indices[p] * width + c
                    s += value * x[at]
                    t += value * x[at + ONE]
                    u += value * x[at + _TWO]
                    v += value * x[at + _THREE]
                out[o], out[o + ONE], out[o + _TWO], out[o + _THREE] = s, t, u, v
                c += _FOUR
            else:  # Two columns, or the last one twice over.
                step = Index(c + ONE < width)
                if fresh:
                    out[o] = out[o + step] = 0
                s, t = out[o], out[o + step]
                for p in range(start, stop):
                    value, at = data[p], indices[p] * width + c
                    s += value * x[at]
                    t += value * x[at + step]
                out[o], out[o + step] = s, t
                c += _TWO


@summing_kernel
def _many_columns(a: Csr, x: np.ndarray, width: Index, out: np.ndarray, fresh: bool) -> None:
    indptr, indices, data = a
    last = Index(len(indices)) - ONE
    for i in range(Index(len(indptr) - 1)):
        p, stop, o = Index(indptr[i]), Index(indptr[i + ONE]), i * width
        if fresh:
            for c in range(width):
                out[o + c] = 0
        while p + _FOUR <= stop:
            for q in range(p + _LINE, min(p + _LINE + _FOUR, last)):
                for c in range(Index(0), min(width, _LINE * _LINE), _LINE):
                    prefetch(x, indices[q] * width + c)
            s, t, u, v = data[p], data[p + ONE], data[p + _TWO], data[p + _THREE]
            j, k = indices[p] * width, indices[p + ONE] * width
            m, n = indices[p + _TWO] * width, indices[p + _THREE] * width
            for c in range(width):
                out[o + c] += s * x[j + c] + t * x[k + c] + u * x[m + c] + v * x[n + c]
            p += _FOUR
        for q in range(p, stop):
            s, j = data[q], indices[q] * width
            for c in range(width):
                out[o + c] += s * x[j + c]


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
