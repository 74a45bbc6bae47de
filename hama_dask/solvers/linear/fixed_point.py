"""x ← Bx + c, which solves (I - B)x = c when B's spectral radius is below 1."""

import math
from typing import Any

import numpy as np

from ...kernels.vector.vectors import add_and_compare
from ...operators.composed import Diagonal
from ...operators.journal import Journal
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Gauge, Reading, Reason, Stopping
from .accuracy import ErrorWatch, Reach, Sensitivity
from .system import Iterate, System, each_system

# After so many steps with no smaller residual, rounding may be the cause.
_RESTING = 10


def fixed_point(
    stopping: Stopping, journal: Journal, A: LinOp, b: Vector, x0: Vector | None = None
) -> dict[str, Any]:
    return each_system(_iterate, stopping, journal, A, b, x0, "c")


def _iterate(system: System) -> tuple[Reason, float]:
    A, monitor, x, following = system.A, system.monitor, system.x, system.x.zeros()
    del monitor.journal.history[-1:]  # A resumed iterate is judged again.
    monitor.gauge = gauge = _ErrorGauge(system)
    while True:
        # The next step is the true residual of this iterate, so this iterate is the answer.
        A.apply(x, following)
        residual = math.sqrt(A.comm.total(add_and_compare, system.b, following, x))
        gauge.pair = x, following
        if reason := monitor.step(residual, Iterate(x)):
            gauge.conclude(residual, reason)
            A.comm.each(np.copyto, system.x, x)
            return reason, residual
        x, following = following, x


class _ErrorGauge(Gauge):
    """Holds the iteration to the rule of ``accuracy.py``."""

    #: An iterate, and the next.
    pair: tuple[Vector, Vector]

    def __init__(self, system: System) -> None:
        super().__init__(system.monitor.tolerance, system.monitor.b_norm)
        B, sums = system.A, None
        if B.has_entries:  # These are at least the row sums of I - B.
            B.apply_magnitudes(
                ones := B.range.make(np.ones_like, B.range.indices, float), sums := ones.zeros()
            )
            B.comm.each(np.add, sums, ones, sums)
        self._accuracy = ErrorWatch(
            system, Sensitivity(1.0, sums=sums), Reach.LOCAL, self.tolerance
        )
        self._system, self._r, self._steps = system, system.x.zeros(), 0
        #: The least residual so far, and its step.
        self._least = math.inf, 0

    def read(self, estimate: float) -> Reading:
        accuracy, small = self._accuracy, estimate <= self.tolerance
        if self._steps:
            met = accuracy.follow(estimate, small, self._iterate)
        else:
            accuracy.begin(*self._iterate(), estimate)
            met = small and bool(self._system.accepted or accuracy.needs_no_step(self._r))
        self._steps += 1
        self._least = min(self._least, (estimate, self._steps))
        # These residuals are true ones, so rounding can stop their fall.
        if small and not met and self._steps > self._least[1] + _RESTING:
            met = accuracy.is_rounding(self._iterate()[1])
        return Reading(estimate, estimate, met)

    def conclude(self, residual: float, reason: Reason) -> None:
        system = self._system
        if converged := reason is Reason.CONVERGED:
            self._accuracy.confirm(*self._iterate(), residual, Diagonal(system.A.range), None)
        system.facts["error_estimate"] = system.accepted or self._accuracy.estimate
        system.facts["judged"] = converged and system.monitor.stopping.judges_error

    def _iterate(self) -> tuple[Vector, Vector]:
        x, following = self.pair
        x.map.comm.each(np.subtract, following, x, self._r)
        return x, self._r
