"""MINRES (Paige and Saunders, 1975), for Hermitian matrices that need not be definite.

Lanczos vectors are left unnormalised, with their lengths folded into the next sweep. With a
preconditioner the method minimises another norm than the caller's, so r is updated as well.
"""

import math

import numpy as np

from ...kernels.vector.krylov import minres_direction, minres_lanczos
from ...kernels.vector.vectors import axpby, dot
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Monitor, Reason
from .scalars import or_one

# On a singular system rounding keeps ‖Ar‖ from falling far below this share of ‖A‖·‖r‖.
_NULL = 1e-7


def minres(A: LinOp, M: LinOp, x: Vector, r: Vector, monitor: Monitor) -> Reason:
    identity, y = M.entrywise and M.factors is None, r.copy()
    z = y if identity else r.zeros()  # z = M⁻¹y
    M.apply(y, z)
    q, y_old, w, w_old = (r.zeros() for _ in range(4))
    squared = A.comm.total(dot, y, z).real
    if monitor.alone and squared < 0:
        return Reason.INDEFINITE_PRECONDITIONER
    if monitor.alone and not squared > 0:
        return Reason.NAN if math.isnan(squared) else Reason.BREAKDOWN
    phi_bar = length = length_old = np.sqrt(squared)
    beta = delta_bar = epsilon = sine = norm = 0.0
    cosine, eps = -1.0, float(np.finfo(r.dtype).eps)
    while True:
        alpha = A.apply_dot(z, q).real / squared
        # Dividing by about ‖A‖ keeps the next vector's length near 1.
        norm = np.maximum(norm, np.hypot(alpha, beta))
        unit = or_one(norm)
        weights = 1 / length / unit, -alpha / length / unit, -beta / length_old / unit
        squared = A.comm.total(
            minres_lanczos, weights[0], q, weights[1], y, weights[2], y_old, M.factors
        )
        if not M.entrywise:
            M.apply(y_old, q)
            squared = A.comm.total(dot, y_old, q).real
        if monitor.alone and not math.isfinite(squared + alpha):
            return Reason.NAN
        if monitor.alone and squared < -_NULL:
            return Reason.INDEFINITE_PRECONDITIONER
        length_old, length = length, np.sqrt(np.maximum(squared, 0))
        beta = length * unit

        delta, gamma_bar = cosine * delta_bar + sine * alpha, sine * delta_bar - cosine * alpha
        gamma = np.hypot(gamma_bar, beta)
        # This is ‖Ar‖ / ‖r‖ for the last residual.
        if monitor.alone and math.hypot(gamma_bar, cosine * beta) <= _NULL * norm:
            monitor.gauge.suspect_singular()
        if monitor.alone and gamma <= eps * norm:
            return Reason.BREAKDOWN
        weights = 1 / length_old / gamma, -delta / gamma, -epsilon / gamma
        epsilon, delta_bar = sine * beta, -cosine * beta
        cosine, sine = gamma_bar / gamma, beta / gamma
        phi, phi_bar = cosine * phi_bar, sine * phi_bar
        A.comm.each(minres_direction, weights[0], z, weights[1], w, weights[2], w_old, phi, x)

        y, y_old, w, w_old = y_old, y, w_old, w
        z, q = (y, q) if identity else (q, z)
        weight = -phi_bar * cosine / or_one(length)
        if reason := monitor.step(A.comm.total(axpby, weight, y, sine**2, r) ** 0.5):
            return reason
