"""C ← C - A·Bᵀ, where nearly all the arithmetic of a factorisation is done.

Matrices are stored by columns. Large products go to SciPy's BLAS. Small ones would spend their
time in its packing and locks, so they are done here, a tile of C at a time in registers.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic, overload

from ..lanes import load, multiply_add, repeat, store
from .pointers import Pointer, step, tail, tail_array, unpacked

#: A real product works on whole tiles. So it may overwrite C, and read A and B, by less than one
#: tile past their ends.
TILE_ROWS, TILE_COLUMNS = 8, 4
# The multiplications from which BLAS is quicker.
_LEAST_REAL, _LEAST_COMPLEX = 400_000, 400

_ROUTINES = {
    types.float32: "sgemm",
    types.float64: "dgemm",
    types.complex64: "cgemm",
    types.complex128: "zgemm",
}
# Cached code finds a routine by its name, since the address differs in each process.
for _name in _ROUTINES.values():
    binding.add_symbol(
        f"hama_{_name}", get_cython_function_address("scipy.linalg.cython_blas", _name)
    )


@intrinsic
def _by_blas(typing: Any, C: Any, A: Any, B: Any, shape: Any, strides: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def boxed(value: Any) -> Any:
            return cgutils.alloca_once_value(builder, value)

        def integers(packed: Any) -> list[Any]:
            values = cgutils.unpack_tuple(builder, packed)
            return [boxed(builder.trunc(value, ir.IntType(32))) for value in values]

        c, a, b = (unpacked(context, builder, C, value)[0] for value in arguments[:3])
        stride, b_stride = integers(arguments[4])
        forms = [boxed(ir.IntType(8)(ord(letter))) for letter in "NT"]
        minus, one = (boxed(context.get_constant(C.dtype, x)) for x in (-1.0, 1.0))
        given = [*forms, *integers(arguments[3]), minus, a, stride, b, b_stride, one, c, stride]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
        name = f"hama_{_ROUTINES[C.dtype]}"
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)

    return types.void(C, A, B, shape, strides), generate


def subtract_product(
    C: Pointer, A: Pointer, B: Pointer, shape: tuple, strides: tuple, skipped: int
) -> None:
    """In kernels: subtract A·Bᵀ from C.

    ``shape`` has the rows and columns of C, and the columns of A. ``strides`` has the items from
    one column to the next in both C and A, and in B. Entry (i, j) of C may be left out if
    i < j + ``skipped``, which lets a symmetric front do without its upper triangle.
    """


@overload(subtract_product, strict=False, jit_options={"_nrt": False, "fastmath": {"contract"}})
def _subtract_product(C: Any, A: Any, B: Any, shape: Any, strides: Any, skipped: Any) -> Any:
    return _complex_product if isinstance(C.dtype, types.Complex) else _real_product


def _real_product(
    C: Pointer, A: Pointer, B: Pointer, shape: tuple, strides: tuple, skipped: int
) -> None:
    rows, columns, depth = shape
    stride, b_stride = strides
    if rows * columns * depth >= _LEAST_REAL and skipped <= -columns:
        _by_blas(C, A, B, shape, strides)
        return
    a, c, gap = tail_array(A, 0), tail_array(C, 0), np.uint64(stride)
    for j in range(0, columns, TILE_COLUMNS):
        first = max(0, j + skipped) // TILE_ROWS * TILE_ROWS
        for i in range(first, rows, TILE_ROWS):
            sum0 = sum1 = sum2 = sum3 = repeat(0.0, c)
            for k in range(depth):
                left, right = load(a, np.uint64(i + k * stride), c), tail(B, j + k * b_stride)
                sum0 = multiply_add(left, repeat(right[0], c), sum0)
                sum1 = multiply_add(left, repeat(right[1], c), sum1)
                sum2 = multiply_add(left, repeat(right[2], c), sum2)
                sum3 = multiply_add(left, repeat(right[3], c), sum3)
            at, minus = np.uint64(i + j * stride), repeat(-1.0, c)
            for total in (sum0, sum1, sum2, sum3):
                store(c, at, multiply_add(total, minus, load(c, at, c)))
                at += gap


def _complex_product(
    C: Pointer, A: Pointer, B: Pointer, shape: tuple, strides: tuple, skipped: int
) -> None:
    rows, columns, depth = shape
    stride, b_stride = strides
    if rows * columns * depth >= _LEAST_COMPLEX:
        _by_blas(C, A, B, shape, strides)
        return
    for j in range(columns):
        for k in range(depth):
            subtract_multiple(tail(C, j * stride), tail(A, k * stride), B[j + k * b_stride], rows)


@step
def subtract_multiple(y: Pointer, x: Pointer, factor: Any, count: int) -> None:
    for i in range(count):
        y[i] -= factor * x[i]
