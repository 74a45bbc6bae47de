"""Preconditioned conjugate gradients (Hestenes and Stiefel, 1952).

A step is three sweeps: the product with pᴴAp, the residual with both its norms, and the new
direction. We depart from the usual order only in updating x in that last sweep, which reads p
anyway. Where the preconditioner varies, each direction is made conjugate to the last one explicitly
(Notay, 2000).

A step keeps its two reductions. The forms with one converge later on ill-conditioned systems.
"""

import math
from dataclasses import dataclass

from ...kernels.vector.krylov import cg_direction, cg_residual
from ...kernels.vector.vectors import axpy, dot, two_dots
from ...operators.journal import State
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Monitor, Reason

# A direction whose curvature is this share of the largest so far lies in the null space.
_FLAT = 1e-14
# Rounding can take such a curvature this far below zero.
_ROUNDED = 1e-10
# A saved direction is used only if it fits the preconditioner this closely.
_SAME = 1e-5


@dataclass
class _Direction(State):
    p: Vector


def cg(A: LinOp, M: LinOp, x: Vector, r: Vector, monitor: Monitor) -> Reason:
    comm, q, p = A.comm, r.zeros(), r.zeros()
    z = r if M.entrywise else r.zeros() if M.varying else q
    M.apply(r, p)
    # ``length`` is pᴴMp, by which a curvature becomes an eigenvalue's estimate.
    length = rho = comm.total(dot, r, p).real
    if (saved := monitor.journal.resume(_Direction)) is not None:
        # In CG, rᴴp = rᴴM⁻¹r. That fails if M has changed, as it does with other parts.
        earlier = saved.p.astype(r.dtype)
        p = earlier if abs(comm.total(dot, r, earlier) - rho) <= _SAME * rho else p
    steepest = 0.0
    while True:
        curvature = A.apply_dot(p, q).real
        if monitor.alone:
            if reason := _fault(rho, curvature, steepest * length):
                # A poor preconditioner can make a direction look flat, too.
                mistaken = reason is Reason.SINGULAR and not monitor.gauge.is_null(p, curvature)
                return Reason.BREAKDOWN if mistaken else reason
            steepest = max(steepest, curvature / length)
        alpha, previous = rho / curvature, rho
        squared, rho = comm.total(cg_residual, alpha, q, r, M.factors)
        residual, beta, judged = squared**0.5, rho / previous, False
        if monitor.alone and not M.entrywise:
            monitor.gauge.foresee(residual)  # With a strong preconditioner, one step can lose much.
            # What may be the last step is judged first, since it then needs no preconditioner.
            if judged := residual <= monitor.gauge.tolerance:
                comm.each(axpy, alpha, p, x)
                if reason := monitor.step(residual):
                    return reason
        if not M.entrywise:
            M.apply(r, z)
            if M.varying:
                rho, overlap = (value.real for value in comm.total(two_dots, z, r, q))
                beta = -overlap / curvature
            else:
                rho = comm.total(dot, z, r).real
                beta = rho / previous
        comm.each(cg_direction, 0.0 if judged else alpha, beta, z, p, x, M.factors)
        length = rho + beta * beta * length
        if not judged and (reason := monitor.step(residual, _Direction(p))):
            return reason


def _fault(rho: float, curvature: float, steepest: float) -> Reason | None:
    """``steepest`` is what the curvature would be if this direction were the steepest so far."""
    if not math.isfinite(curvature + rho):
        return Reason.NAN
    if rho > 0 and -_ROUNDED < curvature / (steepest or math.nan) < _FLAT:
        return Reason.SINGULAR
    if curvature < 0:  # That proves it of the matrix, whatever the preconditioner is.
        return Reason.NOT_POSITIVE_DEFINITE
    if rho < 0:
        return Reason.INDEFINITE_PRECONDITIONER
    return Reason.BREAKDOWN if curvature == 0 or rho == 0 else None
