"""Vector updates, each in one sweep. Reductions accumulate in double precision.

Those that read their arguments through ``row_view`` also take packs.
"""

from typing import Any

import numpy as np

from ..formats.panels import empty_sum, for_python, inner, square
from ..jit import kernel, summing_kernel
from ..rowwise import rowwise
from ..views import frozen, unsigned
from .packs import row_view, scalar

Array = np.ndarray


@rowwise("x", "y")
@summing_kernel
def dot(x: Array, y: Array) -> Any:
    """xᴴy."""
    xs, ys = row_view(x), row_view(y)
    total = empty_sum(xs)
    for i in range(len(x)):
        total += inner(xs[i], ys[i])
    return for_python(total)


@rowwise("x")
@summing_kernel
def squared_norm(x: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += square(x[i])
    return total


@rowwise("y", "b")
@summing_kernel
def subtract_from(b: Array, y: Array) -> float:
    """y ← b - y. Gives ‖y‖²."""
    total = 0.0
    for i in range(len(y)):
        y[i] = b[i] - y[i]
        total += square(y[i])
    return total


@rowwise("y", "c", "x")
@summing_kernel
def add_and_compare(c: Array, y: Array, x: Array) -> float:
    """y ← y + c. Gives ‖y - x‖²."""
    total = 0.0
    for i in range(len(y)):
        value = y[i] + c[i]
        y[i] = value
        total += square(value - x[i])
    return total


@rowwise("y", "x")
@summing_kernel
def axpy(alpha: Any, x: Array, y: Array) -> None:
    """y ← y + alpha·x."""
    a = y.dtype.type(alpha)
    for i in range(len(y)):
        y[i] += a * x[i]


@rowwise("x", "indices")
@kernel
def fill_random(indices: Array, seed: int, x: Array) -> None:
    """Uniform values in [-1, 1) that depend only on the seed and the global index (SplitMix64)."""
    stream = np.uint64(seed + 1) * np.uint64(0xD1342543DE82EF95)
    for i in range(len(x)):
        z = stream + np.uint64(indices[i]) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        x[i] = ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-52 - 1.0


def magnitude(x: Array) -> float:
    """The largest real or imaginary part, in absolute value; NaN if there is one."""
    parts = frozen(x).reshape(-1).view(x.real.dtype)
    if parts.dtype.kind != "f":
        return float(max(int(parts.max(initial=0)), -int(parts.min(initial=0))))
    bits = unsigned(parts)
    return float(bits.dtype.type(_largest_size(bits)).view(parts.dtype))


@rowwise("bits", largest=True)
@kernel
def _largest_size(bits: Array) -> Any:
    """Without their signs, floats rise as their bits do, and NaN comes last. This vectorises."""
    mask = bits.dtype.type(np.uint64(np.iinfo(bits.dtype).max) >> np.uint64(1))
    top = bits.dtype.type(0)
    for i in range(len(bits)):
        top = max(top, bits.dtype.type(bits[i] & mask))
    return top


@rowwise("y", "x")
@summing_kernel
def axpby(alpha: Any, x: Array, beta: Any, y: Array) -> Any:
    """y ← alpha·x + beta·y. Gives ‖y‖²."""
    a, b, xs, ys = scalar(alpha, y), scalar(beta, y), row_view(x), row_view(y)
    total = empty_sum(ys)
    for i in range(len(y)):
        ys[i] = value = a * xs[i] + b * ys[i]
        total += square(value)
    return for_python(total)


@rowwise("x", "y")
@summing_kernel
def dot_and_norm(x: Array, y: Array) -> tuple[Any, Any]:
    """xᴴy and ‖x‖²."""
    xs, ys = row_view(x), row_view(y)
    product = norm = empty_sum(xs)
    for i in range(len(x)):
        product += inner(xs[i], ys[i])
        norm += square(xs[i])
    return for_python(product), for_python(norm)


@rowwise("x", "y", "z")
@summing_kernel
def two_dots(x: Array, y: Array, z: Array) -> tuple[Any, Any]:
    """xᴴy and xᴴz."""
    first = second = 0.0
    for i in range(len(x)):
        first += inner(x[i], y[i])
        second += inner(x[i], z[i])
    return first, second


@rowwise("z", "x", "y")
@summing_kernel
def recur(first: Any, x: Array, second: Any, y: Array, third: Any, z: Array) -> None:
    """z ← first·x + second·y + third·z."""
    a, b, c = scalar(first, z), scalar(second, z), scalar(third, z)
    xs, ys, zs = row_view(x), row_view(y), row_view(z)
    for i in range(len(z)):
        zs[i] = a * xs[i] + b * ys[i] + c * zs[i]


@rowwise("y", "x")
@summing_kernel
def combine(alpha: Any, x: Array, beta: Any, y: Array) -> None:
    """y ← alpha·x + beta·y."""
    a, b = y.dtype.type(alpha), y.dtype.type(beta)
    for i in range(len(y)):
        y[i] = a * x[i] + b * y[i]


@rowwise("out", "positions")
@kernel
def gather(x: Array, positions: Array, out: Array) -> None:
    """out ← x[positions]."""
    xs, taken = row_view(x), row_view(out)
    for k in range(len(positions)):
        taken[k] = xs[np.uint64(positions[k])]


@rowwise("positions", "values")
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


@rowwise("positions", "before")
@summing_kernel
def dot_of_change(x: Array, y: Array, positions: Array, before: Array) -> Any:
    """How much xᵀy has grown since y held ``before`` at ``positions``."""
    xs, ys, old = row_view(x), row_view(y), row_view(before)
    total = empty_sum(xs)
    for k in range(len(positions)):
        i = np.uint64(positions[k])
        total += inner(xs[i], ys[i] - old[k])
    return for_python(total)
