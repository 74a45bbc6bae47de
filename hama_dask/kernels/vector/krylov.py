"""The fused sweeps of the short recurrences, for a vector or a pack.

``scale`` is a diagonal preconditioner, or None.
"""

from typing import Any

import numpy as np

from ..formats.panels import empty_sum, for_python, inner, square
from ..jit import summing_kernel
from ..rowwise import rowwise
from .packs import row_view, scalar

Array = np.ndarray


@rowwise("r", "q", "scale")
@summing_kernel
def cg_residual(alpha: Any, q: Array, r: Array, scale: Array | None) -> tuple[Any, Any]:
    """r ← r - alpha·q. Gives ‖r‖² and rᴴz, where z = scale·r."""
    a, qs, rs = scalar(alpha, r), row_view(q), row_view(r)
    rr = rz = empty_sum(rs)
    for i in range(len(r)):
        rs[i] = value = rs[i] - a * qs[i]
        size = square(value)
        rr += size
        if scale is not None:
            rz += scale[i].real * size
    return for_python(rr), for_python(rr if scale is None else rz)


@rowwise("x", "r", "p", "scale")
@summing_kernel
def cg_direction(alpha: Any, beta: Any, r: Array, p: Array, x: Array, scale: Array | None) -> None:
    """x ← x + alpha·p, then p ← scale·r + beta·p."""
    a, b, rs, ps, xs = scalar(alpha, x), scalar(beta, x), row_view(r), row_view(p), row_view(x)
    for i in range(len(x)):
        old = ps[i]
        xs[i] += a * old
        if scale is None:
            ps[i] = rs[i] + b * old
        else:
            ps[i] = scale[i] * rs[i] + b * old


@rowwise("r", "v", "scale", "z")
@summing_kernel
def bicgstab_half(alpha: Any, v: Array, r: Array, scale: Array | None, z: Array) -> None:
    """r ← r - alpha·v, and z ← scale·r."""
    a, vs, rs, zs = scalar(alpha, r), row_view(v), row_view(r), row_view(z)
    for i in range(len(r)):
        rs[i] = value = rs[i] - a * vs[i]
        if scale is not None:
            zs[i] = scale[i] * value


@rowwise("r", "t", "shadow")
@summing_kernel
def bicgstab_residual(omega: Any, t: Array, r: Array, shadow: Array) -> tuple[Any, Any]:
    """r ← r - omega·t. Gives shadowᴴr and ‖r‖²."""
    w, ts, rs, shadows = scalar(omega, r), row_view(t), row_view(r), row_view(shadow)
    rho = norm = empty_sum(rs)
    for i in range(len(r)):
        rs[i] = value = rs[i] - w * ts[i]
        rho += inner(shadows[i], value)
        norm += square(value)
    return for_python(rho), for_python(norm)


@rowwise("x", "r", "v", "t", "p", "scale", "y")
@summing_kernel
def bicgstab_direction(
    alpha: Any, omega: Any, beta: Any, r: Array, v: Array, t: Array, p: Array, x: Array,
    scale: Array | None, y: Array,
) -> None:  # fmt: skip
    """x ← x + scale·(alpha·p + omega·s), with s = r + omega·t; then the next p, and y = scale·p."""
    a, w, b = scalar(alpha, x), scalar(omega, x), scalar(beta, x)
    rs, vs, ts, ps, xs, ys = (
        row_view(r),
        row_view(v),
        row_view(t),
        row_view(p),
        row_view(x),
        row_view(y),
    )
    for i in range(len(x)):
        change = a * ps[i] + w * (rs[i] + w * ts[i])
        ps[i] = value = rs[i] + b * (ps[i] - w * vs[i])
        if scale is None:
            xs[i] += change
        else:
            xs[i] += scale[i] * change
            ys[i] = scale[i] * value


@rowwise("y", "q", "old", "scale")
@summing_kernel
def minres_lanczos(
    first: Any, q: Array, second: Any, y: Array, third: Any, old: Array, scale: Array | None
) -> Any:
    """old ← first·q + second·y + third·old, and q ← scale·old. Gives oldᴴ·scale·old."""
    a, b, c = scalar(first, y), scalar(second, y), scalar(third, y)
    qs, ys, olds = row_view(q), row_view(y), row_view(old)
    total = empty_sum(ys)
    for i in range(len(y)):
        olds[i] = value = a * qs[i] + b * ys[i] + c * olds[i]
        if scale is None:
            total += square(value)
        else:
            qs[i] = scale[i] * value
            total += scale[i].real * square(value)
    return for_python(total)


@rowwise("x", "z", "w", "old")
@summing_kernel
def minres_direction(
    first: Any, z: Array, second: Any, w: Array, third: Any, old: Array, phi: Any, x: Array
) -> None:
    """old ← first·z + second·w + third·old, and x ← x + phi·old."""
    a, b, c, length = scalar(first, x), scalar(second, x), scalar(third, x), scalar(phi, x)
    zs, ws, olds, xs = row_view(z), row_view(w), row_view(old), row_view(x)
    for i in range(len(x)):
        olds[i] = value = a * zs[i] + b * ws[i] + c * olds[i]
        xs[i] += length * value


@rowwise("z", "d", "r", "q", "scale")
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
