"""C ← C - A·Bᵀ, where nearly all the arithmetic of a factorisation is done.

Matrices are stored by columns. Large products go to SciPy's BLAS. Small ones would spend their
time in its packing and locks, so they are done here, a tile of C at a time in registers.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic

from ..lanes import load, multiply_add, repeat, store
from .pointers import Pointer, packed, step, tail, unpacked

#: A product works on whole tiles. So it may overwrite C, and read A and B, by less than one
#: tile past their ends.
TILE_ROWS, TILE_COLUMNS = 8, 4
# The multiplications from which BLAS is quicker.
_LEAST_FOR_BLAS = 400_000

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


@intrinsic
def _as_reals(typing: Any, items: Any) -> Any:
    """The items as an array of real numbers, and how many of those make one item."""
    real = getattr(items.dtype, "underlying_float", items.dtype)
    kind, parts = types.Array(real, 1, "C"), items.dtype.bitwidth // real.bitwidth
    found = types.Tuple((kind, types.int64))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, length = unpacked(context, builder, items, arguments[0])
        data = builder.bitcast(data, context.get_data_type(real).as_pointer())
        count = context.get_constant(types.int64, parts)
        reals = packed(context, builder, kind, data, builder.mul(length, count))
        return context.make_tuple(builder, found, [reals, count])

    return found(items), generate


@intrinsic
def _times_i(typing: Any, lanes: Any) -> Any:
    """For lanes that hold the real and imaginary parts of complex numbers in turn."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # The lanes of the negative are numbered after those of the original.
        picks = [k - 1 if k % 2 else lanes.count + k + 1 for k in range(lanes.count)]
        mask = ir.Constant(ir.VectorType(ir.IntType(32), lanes.count), picks)
        return builder.shuffle_vector(arguments[0], builder.fneg(arguments[0]), mask)

    return lanes(lanes), generate


@step
def subtract_product(
    C: Pointer, A: Pointer, B: Pointer, shape: tuple, strides: tuple, skipped: int
) -> None:
    """Subtract A·Bᵀ from C.

    ``shape`` has the rows and columns of C, and the columns of A. ``strides`` has the items from
    one column to the next in both C and A, and in B. Entry (i, j) of C may be left out if
    i < j + ``skipped``, which lets a symmetric front do without its upper triangle. With minus
    the number of columns, none is.
    """
    rows, columns, depth = shape
    if rows * columns * depth >= _LEAST_FOR_BLAS and skipped <= -columns:
        _by_blas(C, A, B, shape, strides)
        return
    # Seen as real numbers, a complex product has the same sums, for half the rows and columns.
    (c, parts), a, b = _as_reals(C), _as_reals(A)[0], _as_reals(B)[0]
    stride, b_stride = parts * strides[0], parts * strides[1]
    one, minus, gap = repeat(1.0, c), repeat(-1.0, c), np.uint64(stride)
    for j in range(0, parts * columns, TILE_COLUMNS):
        first = max(0, j + parts * skipped) // TILE_ROWS * TILE_ROWS
        for i in range(first, parts * rows, TILE_ROWS):
            sum0 = sum1 = sum2 = sum3 = repeat(0.0, c)
            for k in range(depth):
                left, right = load(a, np.uint64(i + k * stride), c), tail(b, j + k * b_stride)
                sum0 = multiply_add(left, repeat(right[0], c), sum0)
                sum1 = multiply_add(left, repeat(right[1], c), sum1)
                sum2 = multiply_add(left, repeat(right[2], c), sum2)
                sum3 = multiply_add(left, repeat(right[3], c), sum3)
            at = np.uint64(i + j * strides[0])
            if parts == 1:
                for total in (sum0, sum1, sum2, sum3):
                    store(c, at, multiply_add(total, minus, load(c, at, c)))
                    at += gap
            else:
                for by_real, by_imaginary in ((sum0, sum1), (sum2, sum3)):
                    total = multiply_add(_times_i(by_imaginary), one, by_real)
                    store(c, at, multiply_add(total, minus, load(c, at, c)))
                    at += gap


@step
def subtract_multiple(y: Pointer, x: Pointer, factor: Any, count: int) -> None:
    for i in range(count):
        y[i] -= factor * x[i]
