"""The fused sweeps of the short recurrences. ``scale`` is a diagonal preconditioner, or None."""

from typing import Any

import numpy as np

from .jit import kernel, summing_kernel
from .vectors import square

Array = np.ndarray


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
def combine(alpha: float, x: Array, beta: float, y: Array) -> float:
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
def bicgstab_half(alpha: Any, v: Array, r: Array, scale: Array | None, z: Array) -> None:
    """r ← r - alpha·v, and z ← scale·r."""
    a = r.dtype.type(alpha)
    for i in range(len(r)):
        value = r[i] - a * v[i]
        r[i] = value
        if scale is not None:
            z[i] = scale[i] * value


@summing_kernel
def bicgstab_residual(omega: Any, t: Array, r: Array, shadow: Array) -> tuple[Any, float]:
    """r ← r - omega·t. Gives shadowᴴr and ‖r‖²."""
    w = r.dtype.type(omega)
    rho = norm = 0.0
    for i in range(len(r)):
        value = r[i] - w * t[i]
        r[i] = value
        rho += np.conj(shadow[i]) * 1.0 * value
        norm += square(value)
    return rho, norm


@summing_kernel
def bicgstab_direction(
    alpha: Any, omega: Any, beta: Any, r: Array, v: Array, t: Array, p: Array, x: Array,
    scale: Array | None, y: Array,
) -> None:  # fmt: skip
    """x ← x + scale·(alpha·p + omega·s), with s = r + omega·t; then the next p, and y = scale·p."""
    a, w, b = x.dtype.type(alpha), x.dtype.type(omega), x.dtype.type(beta)
    for i in range(len(x)):
        change = a * p[i] + w * (r[i] + w * t[i])
        value = r[i] + b * (p[i] - w * v[i])
        p[i] = value
        if scale is None:
            x[i] += change
        else:
            x[i] += scale[i] * change
            y[i] = scale[i] * value


@summing_kernel
def recur(first: Any, x: Array, second: Any, y: Array, third: Any, z: Array) -> None:
    """z ← first·x + second·y + third·z."""
    a, b, c = z.dtype.type(first), z.dtype.type(second), z.dtype.type(third)
    for i in range(len(z)):
        z[i] = a * x[i] + b * y[i] + c * z[i]


@summing_kernel
def minres_lanczos(
    first: float, q: Array, second: float, y: Array, third: float, old: Array,
    scale: Array | None,
) -> float:  # fmt: skip
    """old ← first·q + second·y + third·old, and q ← scale·old. Gives oldᴴ·scale·old."""
    a, b, c = y.dtype.type(first), y.dtype.type(second), y.dtype.type(third)
    total = 0.0
    for i in range(len(y)):
        value = a * q[i] + b * y[i] + c * old[i]
        old[i] = value
        if scale is None:
            total += square(value)
        else:
            q[i] = scale[i] * value
            total += square(value) * scale[i].real
    return total


@summing_kernel
def minres_direction(
    first: float, z: Array, second: float, w: Array, third: float, old: Array,
    phi: float, x: Array,
) -> None:  # fmt: skip
    """old ← first·z + second·w + third·old, and x ← x + phi·old."""
    a, b, c = x.dtype.type(first), x.dtype.type(second), x.dtype.type(third)
    length = x.dtype.type(phi)
    for i in range(len(x)):
        value = a * z[i] + b * w[i] + c * old[i]
        old[i] = value
        x[i] += length * value


@summing_kernel
def lsqr_direction(phi: float, first: float, v: Array, second: float, w: Array, x: Array) -> None:
    """x ← x + phi·w, then w ← first·v + second·w."""
    length, a, b = x.dtype.type(phi), x.dtype.type(first), x.dtype.type(second)
    for i in range(len(x)):
        x[i] += length * w[i]
        w[i] = a * v[i] + b * w[i]


@summing_kernel
def chebyshev_step(
    first: float, d: Array, second: float, r: Array, q: Array, scale: Array | None, z: Array
) -> None:
    """d ← first·d + second·scale·(r - q), and z ← z + d."""
    a, b = z.dtype.type(first), z.dtype.type(second)
    for i in range(len(z)):
        change = b * (r[i] - q[i])
        if scale is not None:
            change *= scale[i]
        d[i] = a * d[i] + change
        z[i] += d[i]
