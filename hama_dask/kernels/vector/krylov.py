"""The fused sweeps of the short recurrences. ``scale`` is a diagonal preconditioner, or None."""

from typing import Any

import numpy as np

from ..jit import summing_kernel
from .vectors import square

Array = np.ndarray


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
