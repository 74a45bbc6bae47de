"""One right-hand side as LSQR sees it, and the test of its x from the true residual."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...kernels.vector.vectors import axpy, subtract_from
from ...operators.vector import Vector
from ..linear.system import System
from ..scaling.lengths import length
from ..stopping import Reason
from .columns import ColumnScaling
from .rows import LAG

Array = np.ndarray
EPS = float(np.finfo(float).eps)
# A row's residual is mere rounding if it is within this share of its terms.
_ROW_ROUNDING = 4 * EPS


class Start(NamedTuple):
    """Where a run of LSQR begins: u = (top, bottom) of length beta, and v of length alpha."""

    top: Vector
    bottom: Vector | None
    beta: float
    v: Vector
    alpha: float
    #: What the monitor hears: the residual with its damping term, and no weights.
    objective: float
    #: The length of Aᴴr, and how much of that rounding in r could explain.
    gradient: float
    rounding: float


@dataclass(eq=False)
class Problem:
    """A system, the scaling under which LSQR is to solve it, and how far."""

    system: System
    scaling: ColumnScaling
    #: x will do once the cosine of the angle between its residual and the columns is below this.
    cosine: float
    #: How far LSQR's own estimates must fall first. They are free of the rounding errors that keep
    #: the true residual from showing as much. Once a run has got there, it is infinite.
    aim: float = math.inf
    #: With these, a residual counts as small only if it is small with weighted rows too.
    weights: Vector | None = None
    #: Lower bounds of the scaled matrix's norm, and of 1/σ for its least σ that is not zero.
    norm: float = 0.0
    inverse_norm: float = 1.0
    #: Why the last run ended, and ‖b - Ax‖ then.
    reason: Reason | None = None
    residual: float = math.inf

    def judged(self) -> Start:
        """Set ``reason`` if x will do, or if no step is left."""
        start = self.start()
        self.reason = self.verdict(self.system.monitor.start(start.objective), start.objective)
        allowed = self.norm * min(self.cosine, self.aim) * start.beta
        if not math.isfinite(start.gradient + self.norm):
            self.reason = Reason.NAN
        elif start.gradient <= max(allowed, start.rounding if self.aim == math.inf else 0):
            self.reason = Reason.CONVERGED
        return start

    def verdict(self, reason: Reason | None, residual: float) -> Reason | None:
        """The monitor's, except that a small residual goes on to ``aim`` while steps are left."""
        monitor = self.system.monitor
        stopping, aiming = monitor.stopping, self.aim < math.inf
        if reason is Reason.CONVERGED and aiming and monitor.iterations < stopping.maxiter:
            wanted = monitor.gauge.tolerance * self.aim / stopping.rtol
            return reason if residual <= max(wanted, stopping.atol / monitor.unit) else None
        return reason

    def start(self) -> Start:
        """From the true residual of x."""
        system, scaling = self.system, self.scaling
        x, damp, comm = system.x, scaling.damp, system.A.comm
        top, x_norm = system.b.zeros(), length(x)
        if x_norm:
            system.A.apply(x, top)
        self.residual = math.sqrt(comm.total(subtract_from, system.b, top))
        objective = beta = math.hypot(self.residual, damp * x_norm)
        b_norm, x_size = system.monitor.b_norm, scaling.size(x)
        if self.weights:
            weighted, b = (top.map.make(np.multiply, self.weights, y) for y in (top, system.b))
            self._tighten(length(weighted) / (length(b) or 1), objective)
            if scaling.columns.weights:
                top, beta, b_norm = weighted, length(weighted), length(b)
            elif system.A.has_entries:
                # The rounding errors of heavy rows would drown what is left in the light ones.
                system.A.apply_magnitudes(x.map.make(np.abs, x), sizes := self.weights.zeros())
                comm.each(_drop_rounding, system.b, sizes, top)
                beta, b_norm, x_size = math.hypot(length(top), damp * x_norm), length(sizes), 0.0
        bottom = x.map.make(np.multiply, x, -damp) if damp else None
        v, alpha = self._first_direction(top, bottom, beta)
        gradient, rounding = alpha * beta * scaling.lifted(v, alpha), b_norm + self.norm * x_size
        return Start(top, bottom, beta, v, alpha, objective, gradient, EPS * self.norm * rounding)

    def _tighten(self, misfit: float, objective: float) -> None:
        """Lower the monitor's tolerance by as much as this weighted residual lags behind."""
        monitor, allowed = self.system.monitor, 1 if self.scaling.columns.weights else LAG
        lag = misfit * monitor.b_norm / (objective or 1) / allowed
        monitor.gauge.tolerance = max(monitor.tolerance / max(lag, 1), EPS * objective)

    def _first_direction(
        self, top: Vector, bottom: Vector | None, beta: float
    ) -> tuple[Vector, float]:
        """v and its length. Its image also gives a first ``norm``."""
        scaling, v = self.scaling, self.system.x.zeros()
        A, damp = scaling.columns.A, scaling.damp
        A.apply_adjoint(top, v)
        if bottom:
            A.comm.each(axpy, damp, bottom, v)
        A.comm.each(np.divide, scaling.of(v, v), beta or 1, v)
        alpha = length(v)
        if not self.norm and 0 < alpha < math.inf:
            step = scaling.of(v.map.make(np.divide, v, alpha), v.zeros())
            A.apply(step, image := top.zeros())
            self.norm = math.hypot(length(image), damp * length(step))
        return v, alpha


def _drop_rounding(b: Array, sizes: Array, r: Array) -> None:
    """Turn ``sizes`` from |A||x| into |A||x| + |b|. Clear it, and r, where r is only rounding."""
    sizes += abs(b)
    exact = abs(r) <= _ROW_ROUNDING * sizes
    r[exact] = sizes[exact] = 0
