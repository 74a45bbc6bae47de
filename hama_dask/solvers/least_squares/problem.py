"""One right-hand side as LSQR sees it, and the test of its x from the true residual."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...kernels.vector.vectors import axpy, subtract_from
from ...operators.composed import Diagonal, RowScaled
from ...operators.vector import Vector
from ..lengths import inverse, length
from ..linear.system import System
from ..stopping import Reason

Array = np.ndarray
EPS = float(np.finfo(float).eps)
#: How far the residual with weighted rows may lag behind the plain one.
LAG = 10
# A nearly dependent column shows in the residual and in its cosine only times its singular value.
# So by default both must fall this far, which is about where QR calls a column dependent.
_RESOLVED = 1e-14


class Scaling(NamedTuple):
    """LSQR iterates on the columns times ``factors``, but judges each by its own length."""

    lengths: Vector
    factors: Vector
    #: What brings the scaled columns that are still short to length 1, if there are any.
    lift: Vector | None

    @classmethod
    def of(cls, lengths: Vector, factors: Vector) -> "Scaling":
        scaled = lengths.map.make(np.multiply, lengths, factors)
        short = lengths.map.comm.largest(lambda s: float(((s > 0) & (s < 0.5)).any()), scaled)
        return cls(lengths, factors, inverse(scaled) if short else None)


class Problem:
    """``judged`` leaves LSQR's start: u = (top, bottom) of length beta, and v of length alpha.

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
        single = system.A.dtype in (np.float32, np.complex64)
        #: How far LSQR's own estimates must fall first, where the caller has named no tolerance.
        #: They are free of the rounding errors that keep the true residual from showing as much.
        self.aim = math.inf if single or system.monitor.stopping.strict else _RESOLVED
        #: May change x before it is judged.
        self.adjust: Callable[[], None] = lambda: None
        self.scale(None)

    def scale(self, scaling: Scaling | None) -> None:
        self.scaling = scaling
        #: A lower bound of the 2-norm of the stacked and scaled matrix.
        self.norm = 0.0
        #: Whether a run of LSQR has yet to reach ``aim``.
        self.unresolved = self.aim < math.inf

    def scaled(self, v: Vector, out: Vector) -> Vector:
        """v times the factors. That is written to ``out``, unless there are none."""
        if self.scaling is None:
            return v
        Diagonal(v.map, self.scaling.factors).apply(v, out)
        return out

    def lifted(self, v: Vector, v_length: float) -> float:
        """How many times longer v would be if all columns had length 1."""
        if not (self.scaling and self.scaling.lift and v_length):
            return 1.0
        return length(v.map.make(np.multiply, v, self.scaling.lift)) / v_length

    def judged(self) -> tuple[Reason | None, float]:
        """Why to stop at x, or None to go on; and the length of the gradient Aᴴr."""
        self.adjust()
        self._take_residual()
        self._take_gradient()
        gradient = self.alpha * self.beta * self.lifted(self.v, self.alpha)
        reason = self.verdict(self.system.monitor.start(self.objective), self.objective)
        # Rounding in r alone leaves this much in Aᴴr.
        floor = EPS * (self._b_norm + self.norm * self._x_norm)
        if not math.isfinite(gradient + self.norm):
            reason = Reason.NAN
        elif self.unresolved:
            if gradient <= self.norm * min(self.cosine, self.aim) * self.beta:
                reason = Reason.CONVERGED
        elif gradient <= self.norm * max(self.cosine * self.beta, floor):
            reason = Reason.CONVERGED
        return reason, gradient

    def verdict(self, reason: Reason | None, residual: float) -> Reason | None:
        """The monitor's, except that a small residual goes on to ``aim`` while steps are left."""
        monitor = self.system.monitor
        stopping = monitor.stopping
        if reason is Reason.CONVERGED and self.unresolved and monitor.iterations < stopping.maxiter:
            wanted = monitor.gauge.tolerance * self.aim / stopping.rtol
            return reason if residual <= max(wanted, stopping.atol / monitor.unit) else None
        return reason

    def _take_residual(self) -> None:
        comm, system, x = self.comm, self.system, self.system.x
        self._x_norm = x_norm = length(x)
        if x_norm:
            system.A.apply(x, self.top)
        else:
            comm.each(np.ndarray.fill, self.top, 0)
        self.residual = math.sqrt(comm.total(subtract_from, system.b, self.top))
        #: What the monitor hears: the residual with its damping term, and no weights.
        self.objective = self.beta = math.hypot(self.residual, self.damp * x_norm)
        self._b_norm = system.monitor.b_norm
        if self.scaling:
            self._x_norm = length(x.map.make(np.multiply, x, self.scaling.lengths))
        if self.weights:
            self._weigh(self.weights, self.damp * x_norm)
        if self.damp:
            comm.each(np.multiply, x, -self.damp, self.bottom)

    def _take_gradient(self) -> None:
        v = self.v
        self.A.apply_adjoint(self.top, v)
        if self.damp:
            self.comm.each(axpy, self.damp, self.bottom, v)
        self.comm.each(np.divide, self.scaled(v, v), self.beta or 1, v)
        self.alpha = length(v)
        if not self.norm and 0 < self.alpha < math.inf:
            step = self.scaled(v.map.make(np.divide, v, self.alpha), v.zeros())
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
        monitor.gauge.tolerance = max(monitor.tolerance / max(lag, 1), EPS * self.objective)
        if self.weighted:
            self.top, self.beta, self._b_norm = top, residual, b_norm
        elif system.A.has_entries:
            system.A.apply_magnitudes(system.x.map.make(np.abs, system.x), sizes := weights.zeros())
            self.comm.each(_drop_rounding, system.b, sizes, self.top)
            self.beta = math.hypot(length(self.top), damping)
            self._b_norm, self._x_norm = length(sizes), 0.0


def _drop_rounding(b: Array, sizes: Array, r: Array) -> None:
    """Turn ``sizes`` from |A||x| into |A||x| + |b|. Clear it, and r, where r is only rounding."""
    sizes += abs(b)
    exact = abs(r) <= 4 * EPS * sizes
    r[exact] = sizes[exact] = 0
