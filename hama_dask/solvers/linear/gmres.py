"""Restarted GMRES (Saad and Schultz, 1986), preconditioned on the right.

It then minimises the caller's own residual. x changes only at the end of a cycle. Where the
preconditioner varies, its results are kept and combined, as in flexible GMRES (Saad, 1993).
"""

import math

import numpy as np
from scipy.linalg import solve_triangular

from ...kernels.vector.vectors import axpy
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..basis import Basis
from ..stopping import Monitor, Reason

# A residual that keeps this share of its length has changed only by rounding.
_UNCHANGED = 1 - 1e-9


def gmres(A: LinOp, M: LinOp, x: Vector, r: Vector, monitor: Monitor, restart: int) -> Reason:
    restart = min(restart, A.shape[0])
    basis = Basis(A.range, r.dtype, restart + 1)
    z = r if M.entrywise else r.zeros()
    directions = Basis(A.range, r.dtype, restart) if M.varying else None
    while True:
        A.comm.each(np.copyto, basis[0], r)
        _, before = basis.extend(0)
        if not before:
            return Reason.CONVERGED
        reason, y, left = _cycle(A, M, basis, directions or r, before, restart, monitor)
        if len(y):
            if directions is None:
                basis.combine(y, r)
                M.apply(r, z)
            else:
                directions.combine(y, z)
            A.comm.each(axpy, 1.0, z, x)
        if reason:
            return reason
        # A cycle that gains nothing would be repeated exactly.
        if np.linalg.norm(left) > _UNCHANGED * before:
            return Reason.STALL
        basis.combine(left, r)


def _cycle(
    A: LinOp, M: LinOp, basis: Basis, z: Vector | Basis, beta: float, restart: int,
    monitor: Monitor,
) -> tuple[Reason | None, np.ndarray, np.ndarray]:  # fmt: skip
    """Why to stop, if at all; and the step and the remaining residual, in terms of the basis."""
    dtype, eps = basis[0].dtype, float(np.finfo(basis[0].dtype).eps)
    # The Hessenberg matrix is QᴴR. Keeping Q whole applies all its rotations in one product.
    q, triangle = np.eye(restart + 1, dtype=dtype), np.zeros((restart, restart), dtype)
    reason, size = None, 0
    while reason is None and size < restart:
        j, source = size, basis[size]
        if not M.entrywise or M.factors is not None:
            M.apply(source, source := z[j] if isinstance(z, Basis) else z)
        A.apply(source, basis[j + 1])
        h, below = basis.extend(j + 1)
        column = q[: j + 1, : j + 1] @ h
        pivot, length = math.hypot(abs(column[j]), below), np.linalg.norm(h)
        if not math.isfinite(pivot + length):
            reason = Reason.NAN
        elif pivot <= eps * length:
            reason = Reason.BREAKDOWN
        else:
            cosine, sine = column[j] / pivot, below / pivot
            q[j : j + 2] = np.array([[np.conj(cosine), sine], [-sine, cosine]]) @ q[j : j + 2]
            triangle[:j, j], triangle[j, j] = column[:j], pivot
            size += 1
            reason = monitor.step(beta * float(abs(q[size, 0])))
    y = solve_triangular(triangle[:size, :size], beta * q[:size, 0], check_finite=False)
    return reason, y, beta * q[size, 0] * q[size, : size + 1].conj()
