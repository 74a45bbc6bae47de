"""Vector updates, each in one sweep. Reductions accumulate in double precision."""

from typing import Any

import numpy as np

from ..jit import kernel, summing_kernel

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
    parts = x.view(x.real.dtype)
    return float(np.maximum(parts.max(initial=0), -parts.min(initial=0)))


@summing_kernel
def axpby(alpha: float, x: Array, beta: float, y: Array) -> float:
    """y ← alpha·x + beta·y. Gives ‖y‖²."""
    a, b = y.dtype.type(alpha), y.dtype.type(beta)
    total = 0.0
    for i in range(len(y)):
        value = a * x[i] + b * y[i]
        y[i] = value
        total += square(value)
    return total


@summing_kernel
def dot_and_norm(x: Array, y: Array) -> tuple[Any, float]:
    """xᴴy and ‖x‖²."""
    product = norm = 0.0
    for i in range(len(x)):
        product += np.conj(x[i]) * 1.0 * y[i]
        norm += square(x[i])
    return product, norm


@summing_kernel
def two_dots(x: Array, y: Array, z: Array) -> tuple[Any, Any]:
    """xᴴy and xᴴz."""
    first = second = 0.0
    for i in range(len(x)):
        first += np.conj(x[i]) * 1.0 * y[i]
        second += np.conj(x[i]) * 1.0 * z[i]
    return first, second


@summing_kernel
def recur(first: Any, x: Array, second: Any, y: Array, third: Any, z: Array) -> None:
    """z ← first·x + second·y + third·z."""
    a, b, c = z.dtype.type(first), z.dtype.type(second), z.dtype.type(third)
    for i in range(len(z)):
        z[i] = a * x[i] + b * y[i] + c * z[i]


@summing_kernel
def combine(alpha: Any, x: Array, beta: Any, y: Array) -> None:
    """y ← alpha·x + beta·y."""
    a, b = y.dtype.type(alpha), y.dtype.type(beta)
    for i in range(len(y)):
        y[i] = a * x[i] + b * y[i]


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
