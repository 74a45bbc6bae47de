"""When an iteration stops, and why."""

import enum
import math
from dataclasses import dataclass
from typing import Any

from ..space import Space

# After growing this much, an iterate holds no correct digit of the solution.
_DIVERGED = 2.0**52


class Reason(enum.StrEnum):
    """Why an iteration stopped."""

    CONVERGED = "converged"
    LIMIT = "limit"
    DIVERGENCE = "divergence"
    BREAKDOWN = "breakdown"
    NOT_POSITIVE_DEFINITE = "not positive definite"
    NOT_HERMITIAN = "not Hermitian"
    NAN = "NaN"
    STAGNATION = "stagnation"
    STALL = "stall"


@dataclass(frozen=True)
class Stopping:
    """The caller's rule: ‖b - Ax‖ ≤ max(rtol·‖b‖, atol), within ``maxiter`` iterations."""

    rtol: float
    atol: float
    maxiter: int


class Monitor:
    """Judges a method's residuals, which are those of the system divided by ``unit``.

    They go into the space's history from place ``first`` on.
    """

    def __init__(
        self, space: Space, stopping: Stopping, b_norm: float, unit: float, first: int
    ) -> None:
        self.space, self.stopping, self.unit, self.first = space, stopping, unit, first
        self.tolerance = max(stopping.rtol * b_norm, stopping.atol / unit)
        self.b_norm = b_norm
        #: What a checkpoint keeps beside the method's own state.
        self.kept: dict[str, Any] = {}
        self.allow(math.inf, math.inf)

    @property
    def iterations(self) -> int:
        return len(self.space.history) - self.first - 1

    def allow(self, patience: float, most: float) -> None:
        """Call it a stall after ``most`` more steps, or ``patience`` that halve no residual."""
        self._patience, self._mark = patience, math.inf
        self._deadline = self._end = self.iterations + most

    def start(self, residual: float) -> Reason | None:
        """Judge the first iterate, and record it unless an earlier attempt has."""
        return self.step(residual) if self.iterations < 0 else self.judge(residual)

    def step(self, residual: float, **state: Any) -> Reason | None:
        """Record one more iterate, and judge it. ``state`` is what a checkpoint keeps."""
        self.space.step(residual * self.unit, **(self.kept | state))
        if residual < 0.5 * self._mark:
            self._mark = residual
            self._deadline = min(self.iterations + self._patience, self._end)
        return self.judge(residual)

    def judge(self, residual: float) -> Reason | None:
        """Why to stop at this residual, or None to go on."""
        if not math.isfinite(residual):
            return Reason.NAN
        if residual <= self.tolerance:
            return Reason.CONVERGED
        if residual > _DIVERGED * max(self.b_norm, self.space.history[self.first] / self.unit):
            return Reason.DIVERGENCE
        iterations = self.iterations
        if iterations >= self.stopping.maxiter:
            return Reason.LIMIT
        return Reason.STALL if iterations >= self._deadline else None
