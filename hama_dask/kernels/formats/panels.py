"""Neighbouring columns of a matrix as one vector, so that a kernel for Ax also computes AX.

In a kernel, ``panel[i]`` is row i as ``Lanes``, which can be stored, added, and multiplied by a
number. A complex column takes two lanes.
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

_BYTES = 64
_inlined = partial(overload, strict=False, jit_options={"_nrt": False, "forceinline": True})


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
    stride, most = x.shape[1] * x.itemsize // real.itemsize, min(16, _BYTES // real.itemsize)
    flat = [a.reshape(-1).view(real) for a in (x, *others)]
    for left in range(0, stride, most):
        layout = np.uint64(stride), (0,) * min(most, stride - left)
        yield tuple(Panel(a[left:], *layout) for a in flat)


def zero_of(vector: Any) -> Any:
    """In kernels: a zero like the entries of a vector, or the rows of a panel."""


def inner(a: Any, b: Any) -> Any:
    """In kernels: a·b in double precision for numbers, and 0 for rows of panels."""


def prefetch_four(vector: Any, i: Any) -> None:
    """In kernels: ``prefetch_stream`` for four entries of a vector, or rows of a panel, from i."""


def _is_panel(kind: Any) -> bool:
    return getattr(kind, "instance_class", None) is Panel


def _arithmetic(builder: Any, name: str, kind: Lanes, a: Any, b: Any) -> Any:
    if isinstance(kind.dtype, types.Float):
        return getattr(builder, f"f{name}")(a, b, flags=["contract"])
    return getattr(builder, name)(a, b)


@intrinsic
def _add(typing: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _arithmetic(builder, "add", a, *arguments)

    return a(a, a), generate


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


@_inlined(operator.getitem)
def _getitem(panel: Any, i: Any) -> Any:
    if _is_panel(panel):
        return lambda panel, i: load(panel.flat, np.uint64(i) * panel.stride, zero_of(panel))
    return None


@_inlined(operator.setitem)
def _setitem(panel: Any, i: Any, row: Any) -> Any:
    if _is_panel(panel):
        return lambda panel, i, row: store(panel.flat, np.uint64(i) * panel.stride, row)
    return None


@_inlined(operator.iadd)
@_inlined(operator.add)
def _plus(a: Any, b: Any) -> Any:
    return (lambda a, b: _add(a, b)) if isinstance(a, Lanes) else None


@_inlined(operator.mul)
def _times(a: Any, b: Any) -> Any:
    return (lambda a, b: _scale(a, b)) if isinstance(b, Lanes) else None


@_inlined(zero_of)
def _zero_of(vector: Any) -> Any:
    if _is_panel(vector):
        count = len(vector[2])
        return lambda vector: zeros(count, vector.flat)
    return lambda vector: vector.dtype.type(0)


@_inlined(inner)
def _inner(a: Any, b: Any) -> Any:
    return (lambda a, b: 0.0) if isinstance(a, Lanes) else (lambda a, b: a * 1.0 * b)


@_inlined(prefetch_four)
def _prefetch_four(vector: Any, i: Any) -> Any:
    def each_row(vector: Any, i: Any) -> None:
        for k in range(np.uint64(4)):
            prefetch_stream(vector.flat, (i + k) * vector.stride)

    return each_row if _is_panel(vector) else lambda vector, i: prefetch_stream(vector, i)
