"""Restarted GMRES (Saad and Schultz, 1986), preconditioned on the right.

It then minimises the caller's own residual. x changes only at the end of a cycle.
"""

import math

import numpy as np
from scipy.linalg import solve_triangular

from ..kernels.vectors import axpy
from ..preconditioners.base import Preconditioner
from ..space import Space, Vector
from .basis import Basis
from .stopping import Monitor, Reason


def gmres(
    space: Space, m: Preconditioner, x: Vector, r: Vector, monitor: Monitor, restart: int
) -> Reason:
    restart = min(restart, space.shape[0])
    basis = Basis(space, "u", r.dtype, restart + 1)
    z = r if m.diagonal else r.zeros()
    while True:
        space.each(np.copyto, basis[0], r)
        _, before = basis.extend(0)
        if not before:
            return Reason.CONVERGED
        reason, y, left = _cycle(space, m, basis, r, before, restart, monitor)
        if len(y):
            basis.combine(y, r)
            m.apply(r, z)
            space.each(axpy, 1.0, z, x)
        if reason:
            return reason
        # A cycle that gains nothing would be repeated exactly.
        if np.linalg.norm(left) > (1 - 1e-9) * before:
            return Reason.STALL
        basis.combine(left, r)


def _cycle(
    space: Space, m: Preconditioner, basis: Basis, z: Vector, beta: float, restart: int,
    monitor: Monitor,
) -> tuple[Reason | None, np.ndarray, np.ndarray]:  # fmt: skip
    """Why to stop, if at all; and the step and the remaining residual, in terms of the basis."""
    dtype, eps = np.result_type(z.dtype, np.float64), float(np.finfo(z.dtype).eps)
    # The Hessenberg matrix is QᴴR. Keeping Q whole applies all its rotations in one product.
    q, triangle = np.eye(restart + 1, dtype=dtype), np.zeros((restart, restart), dtype)
    reason, size = None, 0
    while reason is None and size < restart:
        j, source = size, basis[size]
        if not m.diagonal or m.scale is not None:
            m.apply(source, source := z)
        space.multiply(source, basis[j + 1])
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
