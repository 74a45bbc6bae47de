"""The Jacobi iteration x ← x + M⁻¹(b - Ax). With another M than the diagonal, Richardson's."""

from ...kernels.vector.krylov import cg_direction, cg_residual
from ...kernels.vector.vectors import axpby
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ...preconditioners.jacobi import Jacobi
from ..stopping import Monitor, Reason


def jacobi(A: LinOp, M: LinOp, x: Vector, r: Vector, monitor: Monitor) -> Reason:
    factor = M.omitted if isinstance(M, Jacobi) else 1.0
    q, z = r.zeros(), r.zeros()
    if M.entrywise:
        M.apply(r, z)
    while True:
        if not M.entrywise:
            M.apply(r, z)
        A.apply(z, q)
        squared, _ = A.comm.total(cg_residual, factor, q, r, None)
        if M.entrywise:
            A.comm.each(cg_direction, factor, 0.0, r, z, x, M.factors)
        else:
            A.comm.each(axpby, factor, z, 1.0, x)
        if reason := monitor.step(squared**0.5):
            return reason
