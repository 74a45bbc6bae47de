"""The Jacobi iteration x ← x + M⁻¹(b - Ax). With another M than the diagonal, Richardson's."""

import math

from ..kernels.krylov import cg_direction, cg_residual
from ..kernels.vectors import axpy
from ..preconditioners.base import Preconditioner
from ..space import Space, Vector
from .stopping import Monitor, Reason


def jacobi(space: Space, m: Preconditioner, x: Vector, r: Vector, monitor: Monitor) -> Reason:
    q, z = r.zeros(), r.zeros()
    m.apply(r, z)
    while True:
        space.multiply(z, q)
        squared, _ = space.total(cg_residual, m.factor, q, r, None)
        if m.diagonal:
            space.each(cg_direction, m.factor, 0.0, r, z, x, m.scale)
        else:
            space.each(axpy, m.factor, z, x)
            m.apply(r, z)
        if reason := monitor.step(math.sqrt(squared)):
            return reason
