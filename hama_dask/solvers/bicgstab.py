"""BiCGStab (van der Vorst, 1992), preconditioned on the right so that r is the true residual.

A step is two products. When the shadow residual becomes orthogonal to r or to v, we start again
with a random one, and call it a breakdown only if that fails at once.
"""

import cmath
import math

import numpy as np

from ..kernels import krylov
from ..kernels.vectors import dot, dot_and_norm, fill_random, recur
from ..preconditioners.base import Preconditioner
from ..space import Space, Vector
from .stopping import Monitor, Reason


def bicgstab(space: Space, m: Preconditioner, x: Vector, r: Vector, monitor: Monitor) -> Reason:
    shadow = r.copy()
    reason = _recur(space, m, x, r, shadow, monitor)
    while reason is Reason.BREAKDOWN:
        before = monitor.iterations
        space.each(fill_random, space.indices("u"), before, shadow)
        reason = _recur(space, m, x, r, shadow, monitor)
        if monitor.iterations <= before + 1:
            break
    return reason


def _recur(
    space: Space, m: Preconditioner, x: Vector, r: Vector, shadow: Vector, monitor: Monitor
) -> Reason:
    p, v, t = r.copy(), r.zeros(), r.zeros()
    y, z = p, r  # M⁻¹p and M⁻¹s
    if not m.diagonal or m.scale is not None:
        y = r.zeros()
        z = y if m.diagonal else r.zeros()
        m.apply(p, y)
    rho = space.total(dot, shadow, r)
    tiny = float(np.finfo(r.dtype).eps) ** 2
    while True:
        space.multiply(y, v)
        sigma = space.total(dot, shadow, v)
        if not cmath.isfinite(sigma + rho):
            return Reason.NAN
        if not rho or not sigma:
            return Reason.BREAKDOWN
        alpha, previous = rho / sigma, rho
        space.each(krylov.bicgstab_half, alpha, v, r, m.scale, z)
        if not m.diagonal:
            m.apply(r, z)
        space.multiply(z, t)
        along, length = space.total(dot_and_norm, t, r)
        omega = along / length if length else along
        rho, squared = space.total(krylov.bicgstab_residual, omega, t, r, shadow)
        beta = rho / previous * (alpha / omega) if omega else omega
        if m.diagonal:
            space.each(krylov.bicgstab_direction, alpha, omega, beta, r, v, t, p, x, m.scale, y)
        else:
            space.each(recur, alpha, y, omega, z, 1.0, x)
            space.each(recur, 1.0, r, -beta * omega, v, beta, p)
            m.apply(p, y)
        if reason := monitor.step(math.sqrt(squared.real)):
            return reason
        if not omega or math.hypot(rho.real, rho.imag) < tiny * squared.real:
            return Reason.BREAKDOWN
