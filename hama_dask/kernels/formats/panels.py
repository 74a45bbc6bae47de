"""Neighbouring columns of a matrix as one vector, so that a kernel for Ax also computes AX.

In a kernel, ``panel[i]`` is row i as ``Lanes``, which can be stored, added, and multiplied by a
number or lane by lane. A complex column takes two lanes.
"""

import operator
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, overload

from ..lanes import Lanes, load, pack, store, zeros
from ..prefetch import prefetch_stream

# A row of a panel fills at most a cache line, and has at most this many lanes, so that its sums
# stay in registers.
_BYTES, _MOST_LANES = 64, 16
inlined_overload = partial(overload, strict=False, jit_options={"_nrt": False, "forceinline": True})


class Panel(NamedTuple):
    """Row i starts at ``flat[i * stride]``."""

    flat: np.ndarray
    stride: np.uint64
    #: A zero for each lane. A tuple's length is known to the compiler.
    lanes: tuple[int, ...]


def panels(x: np.ndarray, *others: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """Matching panels of contiguous arrays with as many columns. A vector is its own panel."""
    if x.ndim == 1:
        yield x, *(a.reshape(-1) for a in others)
        return
    if x.shape[1] == 1:
        yield tuple(a.reshape(-1) for a in (x, *others))
        return
    real = x.real.dtype
    stride = x.shape[1] * x.itemsize // real.itemsize
    most = min(_MOST_LANES, _BYTES // real.itemsize)
    flat = [a.reshape(-1).view(real) for a in (x, *others)]
    for left in range(0, stride, most):
        layout = np.uint64(stride), (0,) * min(most, stride - left)
        yield tuple(Panel(a[left:], *layout) for a in flat)


def zero_of(vector: Any) -> Any:
    """In kernels: a zero like the entries of a vector, or the rows of a panel."""


def inner(a: Any, b: Any) -> Any:
    """In kernels: the conjugate of a, times b. Numbers are multiplied in double precision."""


def square(value: Any) -> Any:
    """In kernels: the real ``inner(value, value)``."""


def empty_sum(vector: Any) -> Any:
    """In kernels: the zero to which ``inner`` products of its entries or rows are added."""


def for_python(total: Any) -> Any:
    """In kernels: such a sum as Python takes it, which for lanes is an array."""


def prefetch_four(vector: Any, i: Any) -> None:
    """In kernels: ``prefetch_stream`` for four entries of a vector, or rows of a panel, from i."""


def _is_panel(kind: Any) -> bool:
    return getattr(kind, "instance_class", None) is Panel


def _arithmetic(builder: Any, name: str, kind: Lanes, a: Any, b: Any) -> Any:
    if isinstance(kind.dtype, types.Float):
        return getattr(builder, f"f{name}")(a, b, flags=["contract"])
    return getattr(builder, name)(a, b)


def _lane_by_lane(name: str) -> Any:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _arithmetic(builder, name, a, *arguments)

        return a(a, a), generate

    return apply


_add, _subtract, _multiply = map(_lane_by_lane, ("add", "sub", "mul"))


@intrinsic
def _scale(typing: Any, factor: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def repeated(value: Any, source: Any) -> Any:
            return pack(context, builder, row, [value] * row.count, source)

        number, lanes = arguments
        if not isinstance(factor, types.Complex):
            return _arithmetic(builder, "mul", row, repeated(number, factor), lanes)
        z, real = context.make_complex(builder, factor, number), factor.underlying_float
        order = ir.VectorType(ir.IntType(32), row.count)([k ^ 1 for k in range(row.count)])
        signs = lanes.type([-1.0, 1.0] * (row.count // 2))
        turned = builder.fmul(builder.shuffle_vector(lanes, lanes, order), signs)  # i·lanes
        terms = (
            _arithmetic(builder, "mul", row, repeated(part, real), vector)
            for part, vector in ((z.real, lanes), (z.imag, turned))
        )
        return _arithmetic(builder, "add", row, *terms)

    return row(factor, row), generate


@inlined_overload(operator.getitem)
def _getitem(panel: Any, i: Any) -> Any:
    if _is_panel(panel):
        return lambda panel, i: load(panel.flat, np.uint64(i) * panel.stride, zero_of(panel))
    return None


@inlined_overload(operator.setitem)
def _setitem(panel: Any, i: Any, row: Any) -> Any:
    if _is_panel(panel):
        return lambda panel, i, row: store(panel.flat, np.uint64(i) * panel.stride, row)
    return None


@inlined_overload(operator.iadd)
@inlined_overload(operator.add)
def _plus(a: Any, b: Any) -> Any:
    return (lambda a, b: _add(a, b)) if isinstance(a, Lanes) else None


@inlined_overload(operator.isub)
@inlined_overload(operator.sub)
def _minus(a: Any, b: Any) -> Any:
    return (lambda a, b: _subtract(a, b)) if isinstance(a, Lanes) else None


@inlined_overload(operator.mul)
def _times(a: Any, b: Any) -> Any:
    if not isinstance(b, Lanes):
        return None
    return (lambda a, b: _multiply(a, b)) if isinstance(a, Lanes) else (lambda a, b: _scale(a, b))


@inlined_overload(zero_of)
def _zero_of(vector: Any) -> Any:
    if _is_panel(vector):
        count = len(vector[2])
        return lambda vector: zeros(count, vector.flat)
    return lambda vector: vector.dtype.type(0)


@inlined_overload(inner)
def _inner(a: Any, b: Any) -> Any:
    return (lambda a, b: a * b) if isinstance(a, Lanes) else (lambda a, b: np.conj(a) * 1.0 * b)


@inlined_overload(square)
def _square(value: Any) -> Any:
    if isinstance(value, types.Complex):
        return lambda value: value.real * 1.0 * value.real + value.imag * 1.0 * value.imag
    return (
        (lambda value: value * value)
        if isinstance(value, Lanes)
        else lambda value: value * 1.0 * value
    )


@inlined_overload(empty_sum)
def _empty_sum(vector: Any) -> Any:
    return (lambda vector: zero_of(vector)) if _is_panel(vector) else lambda vector: 0.0


@overload(for_python, strict=False)
def _for_python(total: Any) -> Any:
    if not isinstance(total, Lanes):
        return lambda total: total
    count, dtype = total.count, total.dtype

    def as_array(total: Any) -> np.ndarray:
        out = np.empty(count, dtype)
        store(out, np.uint64(0), total)
        return out

    return as_array


@inlined_overload(prefetch_four)
def _prefetch_four(vector: Any, i: Any) -> Any:
    def each_row(vector: Any, i: Any) -> None:
        for k in range(np.uint64(4)):
            prefetch_stream(vector.flat, (i + k) * vector.stride)

    return each_row if _is_panel(vector) else lambda vector, i: prefetch_stream(vector, i)
