"""When an iteration stops, and why."""

import enum
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..operators.journal import Journal, State
from ..operators.vector import Vector

DEFAULT_RTOL = 1e-8
# After growing this much, an iterate holds no correct digit of the solution.
_DIVERGED = 2.0**52


class Reason(enum.StrEnum):
    """Why an iteration stopped."""

    CONVERGED = "converged"
    LIMIT = "limit"
    DIVERGENCE = "divergence"
    BREAKDOWN = "breakdown"
    NOT_POSITIVE_DEFINITE = "not positive definite"
    INDEFINITE_PRECONDITIONER = "preconditioner not definite"
    NOT_HERMITIAN = "not Hermitian"
    NAN = "NaN"
    STAGNATION = "stagnation"
    STALL = "stall"
    SINGULAR = "singular"
    #: Only of eigenvalues, which rounding alone would move too far.
    SENSITIVE = "sensitive"
    #: Only of a stage that gave way to a choice that promised to be faster.
    SLOW = "too slow"


@dataclass(frozen=True)
class Stopping:
    """The caller's rule: ‖b - Ax‖ ≤ max(rtol·‖b‖, atol), within ``maxiter`` iterations."""

    rtol: float
    atol: float
    maxiter: int
    #: Whether the caller named ``rtol``. If not, an answer as good as rounding allows will do.
    strict: bool = True

    @property
    def judges_error(self) -> bool:
        """Whether x must be right too. A caller who names a looser tolerance has chosen speed."""
        return not self.atol and (not self.strict or self.rtol < DEFAULT_RTOL)


class Reading(NamedTuple):
    """What is known of an iterate's residual."""

    #: Its length, which goes into the history.
    residual: float
    #: Its length in the norm by which stalls and divergence are judged.
    progress: float
    #: Whether it is small enough.
    met: bool


class Gauge:
    """Turns a method's estimate of its residual into a reading. This one takes it as it is."""

    def __init__(self, tolerance: float, reference: float) -> None:
        self.tolerance = tolerance
        #: The progress at the start, or that of a zero iterate if that is larger.
        self.reference = reference

    def read(self, estimate: float) -> Reading:
        return Reading(estimate, estimate, estimate <= self.tolerance)

    def foresee(self, estimate: float) -> None:
        """The next iterate will have this residual, but x has not moved yet."""

    def suspect_singular(self) -> None:
        """The method's residual now lies almost wholly in the matrix's null space."""

    def is_null(self, p: Vector, curvature: float) -> bool:
        """Whether this pᴴAp may be mere rounding. Communicates."""
        return True

    def objection(self) -> Reason | None:
        """A reason of its own to stop after the last reading."""
        return None


class Monitor:
    """Judges a method's residuals, which are those of the system divided by ``unit``.

    They go into the journal's history from place ``first`` on.
    """

    #: Whether it watches one vector. With a pack, a method goes on whatever befalls a column.
    alone = True

    def __init__(
        self, journal: Journal, stopping: Stopping, b_norm: float, unit: float = 1, first: int = 0
    ) -> None:
        self.journal, self.stopping, self.unit, self.first = journal, stopping, unit, first
        self.tolerance = max(stopping.rtol * b_norm, stopping.atol / unit)
        self.b_norm = b_norm
        self.gauge = Gauge(self.tolerance, b_norm)
        self.allow(math.inf, math.inf)

    @property
    def iterations(self) -> int:
        return len(self.journal.history) - self.first - 1

    def allow(self, patience: float, most: float = math.inf) -> None:
        """Call it a stall after ``most`` more steps, or ``patience`` that halve no residual.

        A method that has been gaining for longer than that may rest for as long again.
        """
        self._patience, self._mark, self._since = patience, math.inf, self.iterations
        self._deadline = self._end = self.iterations + most

    def start(self, residual: float) -> Reason | None:
        """Judge the first iterate, and record it unless an earlier attempt has."""
        self.gauge.reference = max(self.gauge.reference, residual)
        return self.step(residual) if self.iterations < 0 else self.judge(residual)

    def step(self, estimate: Any, *states: State) -> Reason | None:
        """Record one more iterate, and judge it. ``states`` are what a checkpoint keeps."""
        reading = self.gauge.read(estimate)
        self.journal.step(reading.residual * self.unit, *states)
        if self.iterations == 0:
            self.gauge.reference = max(self.gauge.reference, reading.progress)
        if reading.progress < 0.5 * self._mark:
            self._mark = reading.progress
            rest = max(self._patience, self.iterations - self._since)
            self._deadline = min(self.iterations + rest, self._end)
        return self.verdict(reading) or self.gauge.objection()

    def judge(self, estimate: float) -> Reason | None:
        """Why to stop at this residual, or None to go on."""
        return self.verdict(self.gauge.read(estimate))

    def verdict(self, reading: Reading) -> Reason | None:
        if not math.isfinite(reading.progress):
            return Reason.NAN
        if reading.met:
            return Reason.CONVERGED
        if reading.progress > _DIVERGED * self.gauge.reference:
            return Reason.DIVERGENCE
        iterations = self.iterations
        if iterations >= self.stopping.maxiter:
            return Reason.LIMIT
        return Reason.STALL if iterations >= self._deadline else None
