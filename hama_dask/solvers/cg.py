"""Preconditioned conjugate gradients (Hestenes and Stiefel, 1952).

A step is three sweeps: the product with pᴴAp, the residual with both its norms, and the new
direction. We depart from the usual order only in updating x in that last sweep, which reads p
anyway.
"""

import math

from ..kernels.krylov import cg_direction, cg_residual
from ..kernels.vectors import dot
from ..preconditioners.base import Preconditioner
from ..space import Space, Vector
from .stopping import Monitor, Reason


def cg(space: Space, m: Preconditioner, x: Vector, r: Vector, monitor: Monitor) -> Reason:
    q, p = r.zeros(), r.zeros()
    m.apply(r, p)
    rho = space.total(dot, r, p).real
    p = space.resumed.pop("p", p)
    while True:
        curvature = space.multiply_dot(p, q).real
        if not math.isfinite(curvature + rho):
            return Reason.NAN
        if curvature < 0 or rho < 0:
            return Reason.NOT_POSITIVE_DEFINITE
        if curvature == 0 or rho == 0:
            return Reason.BREAKDOWN
        alpha, previous = rho / curvature, rho
        squared, rho = space.total(cg_residual, alpha, q, r, m.scale)
        z = r
        if not m.diagonal:
            z = q
            m.apply(r, z)
            rho = space.total(dot, r, z).real
        space.each(cg_direction, alpha, rho / previous, z, p, x, m.scale)
        if reason := monitor.step(math.sqrt(squared), p=p):
            return reason
