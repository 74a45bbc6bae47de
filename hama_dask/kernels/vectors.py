"""Vector updates, each in one sweep. Reductions accumulate in double precision."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .jit import kernel, summing_kernel

Array = np.ndarray


@summing_kernel
def dot(x: Array, y: Array) -> Any:
    """xᴴy."""
    total = 0.0
    for i in range(len(x)):
        total += np.conj(x[i]) * 1.0 * y[i]
    return total


@summing_kernel
def square(value: Any) -> float:
    """|value|², in double precision."""
    real = value.real * 1.0
    if isinstance(value, (np.complex64, np.complex128)):
        return real * real + value.imag * 1.0 * value.imag
    return real * real


@summing_kernel
def squared_norm(x: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += square(x[i])
    return total


@summing_kernel
def subtract_from(b: Array, y: Array) -> float:
    """y ← b - y. Gives ‖y‖²."""
    total = 0.0
    for i in range(len(y)):
        y[i] = b[i] - y[i]
        total += square(y[i])
    return total


@summing_kernel
def add_and_compare(c: Array, y: Array, x: Array) -> float:
    """y ← y + c. Gives ‖y - x‖²."""
    total = 0.0
    for i in range(len(y)):
        value = y[i] + c[i]
        y[i] = value
        total += square(value - x[i])
    return total


@summing_kernel
def axpy(alpha: Any, x: Array, y: Array) -> None:
    """y ← y + alpha·x."""
    a = y.dtype.type(alpha)
    for i in range(len(y)):
        y[i] += a * x[i]


@summing_kernel
def cg_residual(alpha: float, q: Array, r: Array, scale: Array | None) -> tuple[float, float]:
    """r ← r - alpha·q. Gives ‖r‖² and rᴴz, where z = scale·r."""
    a = r.dtype.type(alpha)
    rr = rz = 0.0
    for i in range(len(r)):
        value = r[i] - a * q[i]
        r[i] = value
        size = square(value)
        rr += size
        if scale is not None:
            rz += size * scale[i].real
    return rr, rr if scale is None else rz


@summing_kernel
def cg_direction(
    alpha: float, beta: float, r: Array, p: Array, x: Array, scale: Array | None
) -> None:
    """x ← x + alpha·p, then p ← scale·r + beta·p."""
    a, b = x.dtype.type(alpha), x.dtype.type(beta)
    for i in range(len(x)):
        old = p[i]
        x[i] += a * old
        if scale is None:
            p[i] = r[i] + b * old
        else:
            p[i] = scale[i] * r[i] + b * old


def each_row(move: Callable[..., None], source: Array, positions: Array, out: Array) -> None:
    """``gather``, ``scatter`` or the like for one vector, or for several held one a row."""
    if source.ndim == 1:
        move(source, positions, out)
    else:
        for row, target in zip(source, out, strict=True):
            move(row, positions, target)


@kernel
def gather(x: Array, positions: Array, out: Array) -> None:
    """out ← x[positions]."""
    for k in range(len(positions)):
        out[k] = x[np.uint64(positions[k])]


@kernel
def scatter(values: Array, positions: Array, out: Array) -> None:
    """out[positions] ← values."""
    for k in range(len(positions)):
        out[np.uint64(positions[k])] = values[k]


@kernel
def scatter_add(values: Array, positions: Array, out: Array) -> None:
    """Add ``values`` into ``out`` at ``positions``, in order; positions may repeat."""
    for k in range(len(positions)):
        out[np.uint64(positions[k])] += values[k]


@summing_kernel
def dot_of_change(x: Array, y: Array, positions: Array, before: Array) -> Any:
    """How much xᵀy has grown since y held ``before`` at ``positions``."""
    total = 0.0
    for k in range(len(positions)):
        i = np.uint64(positions[k])
        total += x[i] * 1.0 * (y[i] - before[k])
    return total
