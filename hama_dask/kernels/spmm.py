"""Products of a sparse block and a dense one, added in place."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .jit import inlined_kernel, kernel
from .prefetch import prefetch
from .transpose import laid_out
from .views import ONE, ZERO, Csr, csr_arrays, frozen, is_scattered

Index: TypeAlias = np.uint64
_TWO, _FOUR, _EIGHT, _SIXTEEN = Index(2), Index(4), Index(8), Index(16)
# How many entries ahead to ask for: rows of X, and the block's own arrays.
_AHEAD, _STREAM = Index(16), Index(128)


def add_sparse_product(a: sp.csr_array, x: np.ndarray, out: np.ndarray, fresh: bool) -> None:
    """Add ``a @ x`` to the contiguous ``out``; if ``fresh``, overwrite it."""
    loop = _in_registers if out.dtype.kind == "f" else _plain
    far = is_scattered(a, x.shape[1] * out.itemsize)
    loop(
        csr_arrays(a, out.dtype),
        _flat(x, out.dtype),
        Index(x.shape[1]),
        out.reshape(-1),
        fresh,
        far,
    )


def add_transposed_product(a: sp.csr_array, x: np.ndarray, out: np.ndarray) -> None:
    """Add ``a.T @ x`` to the contiguous ``out``."""
    _scatter(csr_arrays(a, out.dtype), _flat(x, out.dtype), Index(x.shape[1]), out.reshape(-1))


def _flat(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return frozen(laid_out(x.astype(dtype, copy=False)).reshape(-1))


@kernel
def _plain(a: Csr, x: np.ndarray, width: Index, out: np.ndarray, fresh: bool, far: bool) -> None:
    indptr, indices, data = a
    for i in range(Index(len(indptr) - 1)):
        for c in range(width):
            if fresh:
                out[i * width + c] = 0
            total = out[i * width + c]
            for p in range(indptr[i], indptr[i + ONE]):
                total += data[p] * x[indices[p] * width + c]
            out[i * width + c] = total


@intrinsic(prefer_literal=True)
def _add_lanes(typing: Any, lanes: Any, operands: Any, at: Any, fresh: Any) -> Any:
    """For p in start:stop, ``out[o : o + lanes] += data[p] * x[indices[p] * width + c :][:lanes]``.

    Numba has no way to keep such a sum in vector registers, so this loop is written for LLVM.
    """
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        indices, data, x, out = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(
                operands, cgutils.unpack_tuple(builder, arguments[1]), strict=True
            )
        )
        start, stop, width, c, o = cgutils.unpack_tuple(builder, arguments[2])
        vector = ir.VectorType(context.get_data_type(operands[1].dtype), lanes.literal_value)
        first = ir.VectorType(ir.IntType(32), vector.count)(None)

        def lanes_at(array: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(array, [offset]), vector.as_pointer())

        total = cgutils.alloca_once_value(builder, vector(None))
        with builder.if_then(builder.not_(arguments[3])):
            builder.store(builder.load(lanes_at(out, o), align=1), total)
        with cgutils.for_range(builder, stop, start, start.type) as loop:
            column, value = (builder.load(builder.gep(v, [loop.index])) for v in (indices, data))
            offset = builder.add(builder.mul(builder.zext(column, width.type), width), c)
            value = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            factors = (
                builder.shuffle_vector(value, value, first),
                builder.load(lanes_at(x, offset), align=1),
            )
            term = builder.fmul(*factors, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        builder.store(builder.load(total), lanes_at(out, o), align=1)

    return types.void(lanes, operands, at, types.boolean), generate


@inlined_kernel
def _in_registers(
    a: Csr, x: np.ndarray, width: Index, out: np.ndarray, fresh: bool, far: bool
) -> None:
    indptr, indices, data = a
    operands, count = (indices, data, x, out), Index(len(indices))
    for i in range(Index(len(indptr) - 1)):
        start, stop = Index(indptr[i]), Index(indptr[i + ONE])
        prefetch(data, start + _STREAM)
        prefetch(indices, start + _STREAM)
        if width == ONE and not far:
            _add_lanes(1, operands, (start, stop, ONE, ZERO, i), fresh)
            continue
        first = fresh
        while True:  # A long row goes in parts, so that the rows of X stay in cache between lanes.
            end, c = min(stop, start + _AHEAD) if far else stop, ZERO
            for p in range(start + _AHEAD, min(end + _AHEAD, count) if far else ZERO):
                for line in range(ZERO, width + _EIGHT - ONE, _EIGHT):
                    prefetch(x, indices[p] * width + min(line, width - ONE))
            while c < width:
                at, left = (start, end, width, c, i * width + c), width - c
                if left >= _SIXTEEN:
                    _add_lanes(16, operands, at, first)
                    c += _SIXTEEN
                elif left >= _EIGHT:
                    _add_lanes(8, operands, at, first)
                    c += _EIGHT
                elif left >= _FOUR:
                    _add_lanes(4, operands, at, first)
                    c += _FOUR
                elif left >= _TWO:
                    _add_lanes(2, operands, at, first)
                    c += _TWO
                else:
                    _add_lanes(1, operands, at, first)
                    c += ONE
            if end == stop:
                break
            start, first = end, False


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
