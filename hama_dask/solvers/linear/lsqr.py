"""LSQR (Paige and Saunders, 1982): minimise ‖b - Ax‖² + damp²‖x‖².

We bidiagonalise the stacked matrix [A; damp·I] itself, at the price of one more vector. Rotating
the damping away, as the paper does, would damp x - x0, so that no run could go on from another.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from ...kernels.krylov import lsqr_direction
from ...kernels.vectors import axpby, axpy, magnitude, squared_norm
from ...operators.journal import Journal
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Reason, Stopping
from .system import System, each_system, until_true


def lsqr(
    damp: float, stopping: Stopping, journal: Journal, A: LinOp, b: Vector, x0: Vector | None = None
) -> dict[str, Any]:
    return each_system(partial(_solve, damp), stopping, journal, A, b, x0)


def _solve(damp: float, system: System) -> tuple[Reason, float]:
    run = _Bidiagonalisation(system, damp)
    run.begin()
    reason = system.monitor.start(run.beta)
    if reason in (None, Reason.LIMIT):
        reason = run.verdict() or until_true(run.improve, run.verify, run.alpha * run.beta)
    return reason, run.residual


def _length(x: Vector) -> float:
    """‖x‖, for a vector on the scale of A or its inverse, whose squares may be out of range."""
    comm = x.map.comm
    size = comm.largest(magnitude, x) or 1.0
    return size * math.sqrt(comm.total(lambda segment: squared_norm(segment / size), x))


class _Bidiagonalisation:
    """u is (top, bottom), of length beta, and v is of length alpha: neither is normalised."""

    def __init__(self, system: System, damp: float) -> None:
        self.system, self.A, self.comm, self.damp = system, system.A, system.A.comm, damp
        self.top, self.v = system.b.zeros(), system.x.zeros()
        self.bottom = system.x.zeros()
        #: A lower bound of the stacked matrix's 2-norm.
        self.norm = system.monitor.journal.resumed.pop("norm", 0.0)

    def begin(self) -> None:
        """Start from the true residual."""
        A, comm, x = self.A, self.comm, self.system.x
        self.residual = self.system.residual(self.top)
        self.x_norm = _length(x)
        self.beta = math.hypot(self.residual, self.damp * self.x_norm)
        if self.damp:
            comm.each(np.multiply, x, -self.damp, self.bottom)
        self._adjoint(self.v)
        comm.each(np.divide, self.v, self.beta or 1, self.v)
        self.alpha = _length(self.v)
        if not self.norm and 0 < self.alpha < math.inf:
            image = self.top.zeros()
            A.apply(A.domain.make(np.divide, self.v, self.alpha), image)
            self.norm = math.hypot(_length(image), self.damp)

    def verdict(self) -> Reason | None:
        monitor, gradient = self.system.monitor, self.alpha * self.beta
        if not math.isfinite(gradient + self.norm):
            return Reason.NAN
        # Rounding in r alone leaves this much in Aᴴr.
        floor = float(np.finfo(self.v.dtype).eps) * (monitor.b_norm + self.norm * self.x_norm)
        if gradient <= self.norm * max(monitor.stopping.rtol * self.beta, floor):
            return Reason.CONVERGED
        return monitor.judge(self.beta)

    def verify(self) -> tuple[Reason | None, float]:
        self.begin()
        return self.verdict(), self.alpha * self.beta

    def _adjoint(self, out: Vector) -> None:
        self.A.apply_adjoint(self.top, out)
        if self.damp:
            self.comm.each(axpy, self.damp, self.bottom, out)

    def improve(self) -> Reason:
        A, comm, monitor, x, v = self.A, self.comm, self.system.monitor, self.system.x, self.v
        image, back = self.top.zeros(), v.zeros()
        # The vectors' lengths are kept near 1 by dividing by the norm.
        alpha, phi_bar, u_length, unit = self.alpha, self.beta, self.beta, self.norm
        comm.each(np.divide, v, alpha, v)
        w, rho_bar, v_length = v.copy(), alpha, 1.0
        while True:
            A.apply(v, image)
            new, old = 1 / v_length / unit, -alpha / u_length / unit
            squared = comm.total(axpby, new, image, old, self.top)
            if self.damp:
                squared += comm.total(axpby, self.damp * new, v, old, self.bottom)
            u_length = math.sqrt(squared)
            beta = u_length * unit
            self.norm = max(self.norm, math.hypot(alpha, beta))
            self._adjoint(back)
            new, old = 1 / (u_length or 1) / unit, -beta / v_length / unit
            v_length = math.sqrt(comm.total(axpby, new, back, old, v))
            alpha, rho = v_length * unit, math.hypot(rho_bar, beta)
            if not rho:
                return Reason.CONVERGED
            cosine, sine = rho_bar / rho, beta / rho
            step, phi_bar, rho_bar = cosine * phi_bar / rho, sine * phi_bar, -cosine * alpha
            comm.each(lsqr_direction, step, 1 / (v_length or 1), v, -sine * alpha / rho, w, x)
            reason = monitor.step(phi_bar, norm=self.norm)
            if abs(rho_bar) <= monitor.stopping.rtol * self.norm:
                return Reason.CONVERGED
            if reason:
                return reason
