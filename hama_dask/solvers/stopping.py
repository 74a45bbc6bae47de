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
    NAN = "NaN"
    STAGNATION = "stagnation"


ADVICE = {
    Reason.LIMIT: "it reached the iteration limit. Raise maxiter, loosen rtol, or go on from "
    "the last iterate with x0",
    Reason.DIVERGENCE: "the residual diverged. Check that the method suits the matrix: CG needs "
    "a Hermitian positive definite one, and x ← Bx + c a spectral radius below 1",
    Reason.BREAKDOWN: "the recurrence had a breakdown. The matrix may be singular; check that "
    "the system has a solution, or try another method or preconditioner",
    Reason.NOT_POSITIVE_DEFINITE: "the matrix is not positive definite, which this method "
    "needs. Check its sign, or choose another method",
    Reason.NAN: "NaN or infinity arose. Check the matrix for such values, or for a scale that "
    "overflows",
    Reason.STAGNATION: "the residual stagnated: rounding keeps it from falling further. Loosen "
    "rtol, or use double precision",
}


@dataclass(frozen=True)
class Stopping:
    """The caller's rule: ‖b - Ax‖ ≤ max(rtol·‖b‖, atol), within ``maxiter`` iterations."""

    rtol: float
    atol: float
    maxiter: int


class Monitor:
    """Judges a method's residuals, which are those of the system divided by ``unit``."""

    def __init__(self, space: Space, stopping: Stopping, b_norm: float, unit: float) -> None:
        self.space, self.maxiter, self.unit = space, stopping.maxiter, unit
        self.tolerance = max(stopping.rtol * b_norm, stopping.atol / unit)
        self._b_norm = b_norm

    @property
    def iterations(self) -> int:
        return len(self.space.history) - 1

    def step(self, residual: float, **state: Any) -> Reason | None:
        """Record one more iterate, and judge it. ``state`` is what a checkpoint keeps."""
        self.space.step(residual * self.unit, **state)
        return self.judge(residual)

    def judge(self, residual: float) -> Reason | None:
        """Why to stop at this residual, or None to go on."""
        if not math.isfinite(residual):
            return Reason.NAN
        if residual <= self.tolerance:
            return Reason.CONVERGED
        if residual > _DIVERGED * max(self._b_norm, self.space.history[0] / self.unit):
            return Reason.DIVERGENCE
        return Reason.LIMIT if self.iterations >= self.maxiter else None
