"""Dense products added in place, through SciPy's BLAS.

NumPy cannot add a product to an array without a temporary, and SciPy's Python wrappers copy
strided operands and hold the GIL. So we call the routines that SciPy exports for Cython.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from ..sparse.transpose import contiguous_rows, laid_out
from ..summaries.reductions import largest
from ..views import row_stride

_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
# Rows that are mirrored at a time. The copy of their corner on the diagonal then stays in cache.
_MIRROR_STRIP = 256
# With no more rows or columns than this, converting integers to floats costs what BLAS saves.
_THIN = 8


def add_dense_product(a: np.ndarray, b: np.ndarray, out: np.ndarray, fresh: bool) -> None:
    """Add ``a @ b`` to ``out``, whose rows are contiguous; if ``fresh``, overwrite it."""
    dtype = out.dtype
    if dtype.kind in "fc" and min(out.shape) > 1 and max(*a.shape, *b.shape) < 2**31:
        (a, a_form, a_stride), (b, b_form, b_stride) = _operand(a, dtype), _operand(b, dtype)
        height, width = out.shape
        # BLAS sees every array transposed, so it is asked for B.T @ A.T.
        sizes = width, height, a.shape[1]
        result = _scalar(not fresh, dtype), out, row_stride(out)
        one = _scalar(1, dtype)
        call_routine("gemm", dtype, b_form, a_form, *sizes, one, b, b_stride, a, a_stride, *result)
    elif fresh and dtype.kind in "fc":
        np.matmul(a.astype(dtype, copy=False), b.astype(dtype, copy=False), out=out)
    elif fresh:
        out[...] = _numpy_product(a, b, dtype)
    else:
        out += _numpy_product(a, b, dtype)


def add_gram_triangle(a: np.ndarray, out: np.ndarray, fresh: bool) -> None:
    """As ``add_dense_product`` of ``a @ a.T``, but only the upper triangle has to be right."""
    dtype = out.dtype
    if dtype.kind not in "fc" or len(out) == 1 or a.shape[1] >= 2**31:
        add_dense_product(a, a.T, out, fresh)
        return
    a, form, stride = _operand(a, dtype)
    result = _scalar(not fresh, dtype), out, row_stride(out)
    turn = b"T" if form == b"N" else b"N"
    call_routine("syrk", dtype, b"L", turn, *a.shape, _scalar(1, dtype), a, stride, *result)


def mirror(out: np.ndarray) -> None:
    """Copy the upper triangle to the lower."""
    for top in range(0, len(out), _MIRROR_STRIP):
        strip = slice(top, top + _MIRROR_STRIP)
        laid_out(out[:top, strip].T, out[strip, :top])
        corner = out[strip, strip]
        np.copyto(corner, corner.T.copy(), where=np.tri(len(corner), dtype=bool))


def _numpy_product(a: np.ndarray, b: np.ndarray, dtype: np.dtype) -> np.ndarray:
    # Floats hold integers exactly up to 2**53, and BLAS is far quicker than NumPy's integer loop.
    exact = dtype.kind in "biu" and min(len(a), b.shape[1]) > _THIN
    if exact and largest(a) * largest(b) * a.shape[1] < 2**53:
        return (a.astype(float) @ b.astype(float)).astype(np.int64).astype(dtype, copy=False)
    return a.astype(dtype, copy=False) @ b.astype(dtype, copy=False)


def _operand(block: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, bytes, int]:
    """A block that BLAS can read, whether it is stored transposed, and its stride."""
    block = block.astype(dtype, copy=False)
    for view, form in (block, b"N"), (block.T, b"T"):
        stride = row_stride(view)
        if stride is not None and stride < 2**31:
            return block, form, stride
    return contiguous_rows(block.copy(), dtype), b"N", block.shape[1]


def _scalar(value: float, dtype: np.dtype) -> np.ndarray:
    return np.full(1, value, dtype)


def call_routine(name: str, dtype: np.dtype, *arguments: Any, library: str = "blas") -> None:
    """Call a routine of "blas" or "lapack" for a dtype, without the GIL."""
    boxed = [np.full(1, x, np.intc) if isinstance(x, int) else x for x in arguments]
    pointers = [x if isinstance(x, bytes) else x.ctypes.data for x in boxed]
    _routine(library, _PREFIXES[dtype.char] + name, len(pointers))(*pointers)


@cache
def _routine(library: str, name: str, count: int) -> Callable[..., None]:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(address)
