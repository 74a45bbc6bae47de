"""LSQR (Paige and Saunders, 1982): minimise ‖b - Ax‖² + damp²‖x‖².

We bidiagonalise the stacked matrix [A; damp·I] itself, at the price of one more vector. Rotating
the damping away, as the paper does, would damp x - x0, so that no run could go on from another.
Columns are scaled inside each product, so x keeps the caller's units.
"""

import math
from collections.abc import Callable

import numpy as np

from ...kernels.vector.krylov import lsqr_direction
from ...kernels.vector.vectors import axpby, axpy, subtract_from
from ...operators.composed import RowScaled
from ...operators.vector import Vector
from ..linear.system import System, until_true
from ..stopping import Reason
from .lengths import inverse, length

Array = np.ndarray
_EPS = float(np.finfo(float).eps)
#: How far the residual with weighted rows may lag behind the plain one.
LAG = 10


class Lsqr:
    """u is (top, bottom), of length beta, and v is of length alpha: neither is normalised.

    With row ``weights``, a residual counts as small only if its weighted form is small too. With
    ``weighted``, that form is also the one that is minimised.
    """

    def __init__(self, system: System, damp: float, weights: Vector | None, weighted: bool) -> None:
        self.system, self.comm, self.damp = system, system.A.comm, damp
        self.weights, self.weighted = weights, weighted
        self.A = RowScaled(weights, system.A) if weights and weighted else system.A
        self.top, self.v, self.bottom = system.b.zeros(), system.x.zeros(), system.x.zeros()
        #: Bounds the cosine of the angle between the residual and the columns.
        self.cosine = system.monitor.stopping.rtol
        self.scale(None, None)

    def scale(self, lengths: Vector | None, factors: Vector | None) -> None:
        """Judge each column by its own length, and iterate on the columns times ``factors``."""
        self.lengths, self.factors, self._lift = lengths, factors, None
        if lengths and factors:
            scaled = lengths.map.make(np.multiply, lengths, factors)
            if self.comm.largest(lambda s: float(((s > 0) & (s < 0.5)).any()), scaled):
                #: What brings the scaled columns that are still short to length 1.
                self._lift = inverse(scaled)
        #: A lower bound of the 2-norm of the stacked and scaled matrix.
        self.norm = 0.0

    def run(self, adjust: Callable[[], None] = lambda: None, most: float = math.inf) -> Reason:
        """Improve x for at most ``most`` steps. ``adjust`` may change x before it is judged."""

        def verify() -> tuple[Reason | None, float]:
            adjust()
            self._begin()
            return self._verdict(), self.gradient

        self.system.monitor.allow(math.inf, most)
        reason, error = verify()
        return reason or until_true(self._improve, verify, error)

    def _begin(self) -> None:
        """Start from the true residual."""
        comm, system, x = self.comm, self.system, self.system.x
        x_norm = length(x)
        if x_norm:
            system.A.apply(x, self.top)
        else:
            comm.each(np.ndarray.fill, self.top, 0)
        self.residual = math.sqrt(comm.total(subtract_from, system.b, self.top))
        #: What the monitor hears: the residual with its damping term, and no weights.
        self.objective = self.beta = math.hypot(self.residual, self.damp * x_norm)
        self._b_norm = system.monitor.b_norm
        self._x_norm = length(x.map.make(np.multiply, x, self.lengths)) if self.lengths else x_norm
        if self.weights:
            self._weigh(self.weights, self.damp * x_norm)
        if self.damp:
            comm.each(np.multiply, x, -self.damp, self.bottom)
        self._adjoint(self.v)
        comm.each(np.divide, self.v, self.beta or 1, self.v)
        self.alpha = length(self.v)
        self.gradient = self.alpha * self.beta * self._lifted(self.alpha)
        if not self.norm and 0 < self.alpha < math.inf:
            step = self._scaled(self.v.map.make(np.divide, self.v, self.alpha), x.zeros())
            self.A.apply(step, image := self.top.zeros())
            self.norm = math.hypot(length(image), self.damp * length(step))

    def _weigh(self, weights: Vector, damping: float) -> None:
        """Set the monitor's goal, and the start, so that large rows do not hide the others."""
        system, monitor, make = self.system, self.system.monitor, weights.map.make
        top, b = (make(np.multiply, weights, y) for y in (self.top, system.b))
        residual, b_norm = length(top), length(b)
        #: The relative residual of the weighted rows.
        self.misfit = residual / (b_norm or 1)
        lag = self.misfit * monitor.b_norm / (self.objective or 1) / (1 if self.weighted else LAG)
        goal = max(monitor.tolerance / max(lag, 1), _EPS * self.objective)
        monitor.gauge.tolerance = goal
        if self.weighted:
            self.top, self.beta, self._b_norm = top, residual, b_norm
        elif system.A.has_entries:
            system.A.apply_magnitudes(system.x.map.make(np.abs, system.x), sizes := weights.zeros())
            self.comm.each(_drop_rounding, system.b, sizes, self.top)
            self.beta = math.hypot(length(self.top), damping)
            self._b_norm, self._x_norm = length(sizes), 0.0

    def _verdict(self) -> Reason | None:
        monitor = self.system.monitor
        reason = monitor.start(self.objective)
        if not math.isfinite(self.gradient + self.norm):
            return Reason.NAN
        # Rounding in r alone leaves this much in Aᴴr.
        floor = _EPS * (self._b_norm + self.norm * self._x_norm)
        if self.gradient <= self.norm * max(self.cosine * self.beta, floor):
            return Reason.CONVERGED
        return reason

    def _scaled(self, v: Vector, out: Vector) -> Vector:
        if self.factors is None:
            return v
        self.comm.each(np.multiply, v, self.factors, out)
        return out

    def _lifted(self, v_length: float) -> float:
        """How much longer v would be if all columns had length 1."""
        if self._lift is None or not v_length:
            return 1.0
        return length(self.v.map.make(np.multiply, self.v, self._lift)) / v_length

    def _adjoint(self, out: Vector) -> None:
        self.A.apply_adjoint(self.top, out)
        if self.damp:
            self.comm.each(axpy, self.damp, self.bottom, out)
        self._scaled(out, out)

    def _improve(self) -> Reason:
        A, comm, monitor, x, v = self.A, self.comm, self.system.monitor, self.system.x, self.v
        image, back = self.top.zeros(), v.zeros()
        # The vectors' lengths are kept near 1 by dividing by the norm.
        alpha, phi_bar, u_length, unit = self.alpha, self.beta, self.beta, self.norm
        comm.each(np.divide, v, alpha, v)
        direction = self._scaled(v, back)
        w, rho_bar, v_length = direction.copy(), alpha, 1.0
        while True:
            A.apply(direction, image)
            new, old = 1 / v_length / unit, -alpha / u_length / unit
            squared = comm.total(axpby, new, image, old, self.top)
            if self.damp:
                squared += comm.total(axpby, self.damp * new, direction, old, self.bottom)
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
            direction = self._scaled(v, back)
            comm.each(
                lsqr_direction, step, 1 / (v_length or 1), direction, -sine * alpha / rho, w, x
            )
            reason = monitor.step(phi_bar / self.beta * self.objective)
            # Below rounding, further steps would only add to x what A does not see.
            bound = self.cosine * self.norm
            if abs(rho_bar) <= max(bound, _EPS * self.norm) and (
                abs(rho_bar) <= _EPS * self.norm or abs(rho_bar) * self._lifted(v_length) <= bound
            ):
                return Reason.CONVERGED
            if reason:
                return reason


def _drop_rounding(b: Array, sizes: Array, r: Array) -> None:
    """Turn ``sizes`` from |A||x| into |A||x| + |b|. Clear it, and r, where r is only rounding."""
    sizes += abs(b)
    exact = abs(r) <= 4 * _EPS * sizes
    r[exact] = sizes[exact] = 0
