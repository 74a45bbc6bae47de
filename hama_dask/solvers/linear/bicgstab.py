"""BiCGStab (van der Vorst, 1992), preconditioned on the right so that r is the true residual.

A step is two products. When the shadow residual becomes orthogonal to r or to v, we start again
with a random one, and call it a breakdown only if that fails at once.
"""

import cmath
import math

import numpy as np

from ...kernels.vector import krylov
from ...kernels.vector.vectors import dot, dot_and_norm, fill_random, recur
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Monitor, Reason
from .scalars import or_one


def bicgstab(A: LinOp, M: LinOp, x: Vector, r: Vector, monitor: Monitor) -> Reason:
    shadow = r.copy()
    reason = _recur(A, M, x, r, shadow, monitor)
    while reason is Reason.BREAKDOWN:
        before = monitor.iterations
        A.comm.each(fill_random, A.range.indices, before, shadow)
        reason = _recur(A, M, x, r, shadow, monitor)
        if monitor.iterations <= before + 1:
            break
    return reason


def _recur(A: LinOp, M: LinOp, x: Vector, r: Vector, shadow: Vector, monitor: Monitor) -> Reason:
    p, v, t = r.copy(), r.zeros(), r.zeros()
    y, z = p, r  # M⁻¹p and M⁻¹s
    if not M.entrywise or M.factors is not None:
        y = r.zeros()
        z = y if M.entrywise else r.zeros()
        if M.entrywise:
            M.apply(p, y)
    rho = A.comm.total(dot, shadow, r)
    tiny = float(np.finfo(r.dtype).eps) ** 2
    while True:
        if not M.entrywise:
            M.apply(p, y)
        A.apply(y, v)
        sigma = A.comm.total(dot, shadow, v)
        if monitor.alone and not cmath.isfinite(sigma + rho):
            return Reason.NAN
        if monitor.alone and not (rho and sigma):
            return Reason.BREAKDOWN
        alpha, previous = rho / sigma, rho
        A.comm.each(krylov.bicgstab_half, alpha, v, r, M.factors, z)
        if not M.entrywise:
            M.apply(r, z)
        A.apply(z, t)
        along, length = A.comm.total(dot_and_norm, t, r)
        omega = along / or_one(length)
        rho, squared = A.comm.total(krylov.bicgstab_residual, omega, t, r, shadow)
        beta = rho / previous * (alpha / or_one(omega))
        if M.entrywise:
            A.comm.each(krylov.bicgstab_direction, alpha, omega, beta, r, v, t, p, x, M.factors, y)
        else:
            A.comm.each(recur, alpha, y, omega, z, 1.0, x)
            A.comm.each(recur, 1.0, r, -beta * omega, v, beta, p)
        if reason := monitor.step(squared.real**0.5):
            return reason
        if monitor.alone and (not omega or math.hypot(rho.real, rho.imag) < tiny * squared.real):
            return Reason.BREAKDOWN
