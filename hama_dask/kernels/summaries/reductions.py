"""Sums by row and column, and the steps of norms. Magnitudes add up in float64."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ..jit import kernel, summing_kernel
from ..sparse.csr import Block
from ..sparse.transpose import contiguous_rows
from ..views import ONE, Csr, csr_arrays, flat, frozen, is_turned

# Squares below this may have lost digits, or vanished.
TINY_SQUARES = 1e-280
#: Times or over this, values whose squares vanish or overflow have squares in range. It is exact.
RESCALE = 2.0**600


def add_line_sums(block: Block, axis: int, absolute: bool, out: np.ndarray) -> None:
    """Add the sums along ``axis``, of the values or of their magnitudes, to ``out``."""
    signed = None if absolute else True
    if not isinstance(block, np.ndarray):
        loop = _sparse_row_sums if axis == 1 else _sparse_column_sums
        loop(csr_arrays(block, block.dtype), signed, out)
    elif signed and block.dtype.kind != "f":
        out += block.sum(axis, out.dtype)
    elif block.size:
        block, turned = along_memory(block)
        loop = _row_sums if (axis == 1) != turned else _column_sums
        memory, stride = flat(block)
        loop(frozen(memory), stride, *block.shape, signed, out)


def total(block: Block, dtype: np.dtype) -> Any:
    values = _values(block)
    if values.dtype != np.float32:  # NumPy is slow only to widen as it adds.
        return values.sum(dtype=dtype)
    sums = np.zeros(len(values))
    add_line_sums(values, 1, False, sums)
    return sums.sum()


def frobenius(block: Block) -> float:
    """The root of the sum of squares, which overflows only if the answer does."""
    values = _values(block)
    if not values.size:
        return 0.0
    if values.dtype.kind == "c":
        values = values.view(values.real.dtype)
    memory, stride = flat(values)
    arguments = frozen(memory), stride, *values.shape
    squares = _squares(*arguments, 1.0)
    if TINY_SQUARES < squares < np.inf or np.isnan(squares):
        return float(np.sqrt(squares))
    scale = RESCALE if squares < 1 else 1 / RESCALE
    return float(np.sqrt(_squares(*arguments, scale))) / scale


def largest(block: Block) -> float:
    """The largest magnitude, or NaN if there is one."""
    values = _values(block)
    if not values.size:
        return 0.0
    if values.dtype.kind == "c":
        return float(np.abs(values).max())
    return max(float(values.max()), -float(values.min())) + 0.0  # Never -0.0


def along_memory(block: np.ndarray) -> tuple[np.ndarray, bool]:
    """The block or its transpose, whichever has contiguous rows, and whether it is the latter."""
    turned = is_turned(block)
    return contiguous_rows(block.T if turned else block, block.dtype), turned


def _values(block: Block) -> np.ndarray:
    """The stored values in any order, as contiguous rows that are as long as can be."""
    values = along_memory(block if isinstance(block, np.ndarray) else block.data[None])[0]
    return values.reshape(1, -1) if values.flags.c_contiguous else values


def _term(value: Any, signed: bool | None) -> Any:
    raise NotImplementedError("only kernels call this")


@overload(_term)
def _typed_term(value, signed):  # type: ignore[no-untyped-def]
    """Chosen by type: one function with both branches would turn integers into floats."""
    if isinstance(signed, types.NoneType) and isinstance(value, types.Complex):
        return lambda value, signed: _magnitude(value + 0.0)
    if isinstance(signed, types.NoneType):
        return lambda value, signed: abs(value + 0.0)
    return lambda value, signed: value


@kernel
def _magnitude(value: complex) -> float:
    """``abs`` guards against overflow, which makes it several times as slow as this root."""
    square = value.real * value.real + value.imag * value.imag
    return np.sqrt(square) if TINY_SQUARES < square < np.inf else abs(value)


@summing_kernel
def _row_sums(
    memory: np.ndarray, stride: int, height: int, width: int, signed: bool | None, out: np.ndarray
) -> None:
    for i in range(height):
        row, running = memory[i * stride :], 0.0
        for j in range(width):
            running += _term(row[j], signed)
        out[i] += running


@kernel
def _column_sums(
    memory: np.ndarray, stride: int, height: int, width: int, signed: bool | None, out: np.ndarray
) -> None:
    for i in range(0, height - 3, 4):
        w, x = memory[i * stride :], memory[(i + 1) * stride :]
        y, z = memory[(i + 2) * stride :], memory[(i + 3) * stride :]
        for j in range(width):
            pair = np.float64(_term(y[j], signed)) + _term(z[j], signed)
            out[j] += np.float64(_term(w[j], signed)) + _term(x[j], signed) + pair
    for i in range(height - height % 4, height):
        w = memory[i * stride :]
        for j in range(width):
            out[j] += _term(w[j], signed)


@kernel
def _sparse_row_sums(block: Csr, signed: bool | None, out: np.ndarray) -> None:
    indptr, _, data = block
    for i in range(np.uint64(len(out))):
        running = out[i]
        for p in range(indptr[i], indptr[i + ONE]):
            running += _term(data[p], signed)
        out[i] = running


@kernel
def _sparse_column_sums(block: Csr, signed: bool | None, out: np.ndarray) -> None:
    _, indices, data = block
    for p in range(len(data)):
        out[indices[p]] += _term(data[p], signed)


@summing_kernel
def _squares(memory: np.ndarray, stride: int, height: int, width: int, scale: float) -> float:
    squares = 0.0
    for i in range(height):
        row = memory[i * stride :]
        for j in range(width):
            value = _scaled(row[j], scale)
            squares += value * value
    return squares


@kernel
def _scaled(value: Any, scale: float) -> float:
    """Exact, so that the compiler cannot square the scale first."""
    return value * scale
