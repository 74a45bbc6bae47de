"""How far an iterate is from the answer, which a small residual alone does not tell.

Behind a seal of 1e-7, an error of 1 leaves a residual of 1e-7. So every method is held to this:

- While the residual falls tenfold, x moves by about the error that it had. From that, and from how
  fast the movements shrink, follows the error that is left.
- Factors, and multigrid on a matrix that suits it, turn any error into movement. At the end, M⁻¹
  times the true residual shows what rounding has left.
- Other preconditioners are *local*, and can leave a whole region at rest on the wrong level. With
  them the residual must bound the error, or else fall until rounding hides it.
"""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...kernels.vector.errors import movement, over_rows
from ...operators.linop import LinOp
from ...operators.vector import Vector
from .system import System

# The error that success allows: as a share of max|x|, and of the largest change from x0.
_OF_SIZE, _OF_CHANGE = 1e-5, 1e-3
# An estimate must be this many times smaller than that, since it is no bound.
_CAUTION = 10
# Shares of max|x| in a residual whose rows are divided by their sizes. A method's own residual is
# driven down to the first. One that is computed afresh is mere rounding below the second.
_FLOOR, _ROUNDED = 1e-15, 4e-15
# Movements are first measured when the residual is this many times its tolerance.
_NEAR = 1e3
# Rounding errors differ in sign, so only about this share of their greatest effect remains.
_UNCANCELLED = 0.3
# Before two movements can be compared, the error is taken to fall this many times less than the
# residual. It is always taken to fall to at most the second share.
_FIRST_LAG, _SLOWEST_FALL = 3.0, 0.99
# With no rounding in sight, an estimate has no ground if the bound is this many times larger.
_GROUNDLESS = 100
_EPS = float(np.finfo(np.float64).eps)


class Reach(enum.Enum):
    """How much of an error a preconditioner sees."""

    LOCAL = enum.auto()
    GLOBAL = enum.auto()
    EXACT = enum.auto()


@dataclass
class Sensitivity:
    """What a matrix's residuals say of the error. It is kept from solve to solve."""

    #: A row's size is ``unit`` / (``inverse_scale``·|``weights``|); see ``Analysis``.
    unit: float
    inverse_scale: Vector | None = None
    weights: Vector | None = None
    #: Each row's sum of absolute values, if known. A dominant row's is below twice its size.
    sums: Vector | None = None
    #: The most that the error can be for a scaled residual of 1. Until a solve with a random
    #: right-hand side has shown it, this is the most that double precision can reveal.
    magnification: float = _OF_SIZE / _FLOOR
    is_known: bool = False
    #: The most that it has been in any solve. It starts from the contrast among the rows.
    seen: float = 0.0
    #: The same for the residual that factors leave, once it has been seen.
    after_factors: float | None = None

    def measure(self, r: Vector, left: Vector | None = None) -> tuple[float, float]:
        """The scaled residual, and a bound on the error. r has been multiplied by ``left``.

        In a row with a dominant diagonal, the error is at most the residual over the margin of
        dominance (Varah, 1975).
        """
        rows = self.unit, self.inverse_scale, self.weights, self.sums, 1 / self.magnification
        scaled, bound = r.map.comm.largest(over_rows, r, left, *rows)
        return scaled, bound


class _Rates(NamedTuple):
    """Each of these over the residual's progress, with which they are taken to fall."""

    error: float = math.inf
    scaled: float = math.inf
    bound: float = math.inf


class ErrorWatch:
    """Follows one iterate under one preconditioner. Errors are in the units of x."""

    def __init__(self, system: System, sensitivity: Sensitivity, reach: Reach, goal: float) -> None:
        """``goal`` is the progress at which the residual will be small enough."""
        self.system, self.sensitivity, self.reach, self._goal = system, sensitivity, reach, goal
        self._comm, self._before = system.A.comm, system.x.zeros()
        #: How far x last moved from a true residual, where that shows the error that x had before.
        self._step = math.inf
        self._size = self._change = 0.0
        #: The error that was last confirmed; and how many times too large that was.
        self._error = self.shortfall = math.inf
        #: That over max|x|, or NaN if there is no ground for it.
        self.estimate = math.nan
        #: The largest error seen so far, for a scaled residual of 1.
        self._magnification = 0.0
        self._rates, self._rounded = _Rates(), False
        #: The progress now, and when x was copied; and at which x is next looked at.
        self._progress = self._copied = self._due = math.inf
        #: The error over the progress, as the last movement showed it.
        self._seen = math.nan

    def begin(self, x: Vector, r: Vector, progress: float) -> None:
        """A method starts from x, whose true residual is r."""
        self._look(x, self._before)
        self._progress = self._copied = progress
        self._due = progress / 10
        if self.reach is not Reach.LOCAL:  # Otherwise early movements show the magnification.
            self._due = min(self._due, _NEAR * self._goal)
        error = 0.0 if self.reach is Reach.EXACT else _over(self._error, progress)
        self._rates = self._rates._replace(error=error)
        self._bound(r, None, progress)

    def follow(
        self,
        progress: float,
        small: bool,
        iterate: Callable[[], tuple[Vector, Vector]] | None,
        left: Vector | None = None,
    ) -> bool:
        """Whether a method may stop after this step. ``small`` says that its residual allows that.

        ``iterate`` gives x and r, if the method keeps them up to date. Otherwise it must stop for x
        to be seen.
        """
        self._progress, due = progress, progress <= self._due
        if iterate is None:
            unseen = due and math.isinf(self._rates.error)
            return small and (unseen or self._shortfall() <= 1)
        if self.reach is Reach.EXACT:
            self._step = self._look(iterate()[0], self._before)
        elif due:
            x, r = iterate()
            self._measure_movement(x)
            self._bound(r, left, progress)
        elif small and self.reach is Reach.LOCAL and 0 < self._shortfall() <= 1:
            self._bound(iterate()[1], left, progress)
        elif small and self.reach is Reach.GLOBAL and math.isinf(self._rates.error):
            self._judge_good_start(iterate()[0])
        return small and self._shortfall() <= 1

    def needs_no_step(self, r: Vector) -> bool:
        """After ``begin``: whether the error is bounded already, or r too small to show any."""
        if self.is_rounding(r):
            self._rates, self._rounded = self._rates._replace(error=0.0), True
        return self._shortfall() <= 1

    def confirm(self, x: Vector, r: Vector, progress: float, M: LinOp, left: Vector | None) -> None:
        """Set ``estimate`` and ``shortfall``, given the true residual r."""
        if self._progress <= self._copied / 10 and self.reach is not Reach.EXACT:
            self._measure_movement(x)
            self._bound(r, None, progress)
        elif not self._size:
            self._look(x, None)
        error = self._rates.error * self._progress if self._progress else 0.0
        if self.reach is Reach.LOCAL:
            self.shortfall, error = self._shortfall(), self._local_error(error)
        else:
            error = max(error, self._correction(r, M, left))
            self._rounded = _CAUTION * error > self._allowed() and self.is_rounding(r)
            self.shortfall = _over(_CAUTION * error, self._allowed())
        if not self.system.monitor.stopping.judges_error:
            self.shortfall = 0.0
        self._error = math.inf if math.isnan(error) else error
        share = _over(error, self._size)
        least = float(np.finfo(self.system.precision).eps) / 2
        self.estimate = max(share, least) if math.isfinite(share) else math.nan

    def teach(self, r: Vector, margin: float) -> None:
        """Keep what a solve with a random right-hand side has shown. r is its true residual."""
        sensitivity = self.sensitivity
        if self.reach is Reach.EXACT and (scaled := sensitivity.measure(r)[0]):
            sensitivity.after_factors = self._error / scaled
        elif 0 < margin * self._magnification < sensitivity.magnification:
            sensitivity.magnification, sensitivity.is_known = margin * self._magnification, True

    def is_rounding(self, r: Vector) -> bool:
        """Whether a true residual is too small to show anything."""
        return self.sensitivity.measure(r)[0] <= _ROUNDED * self._size

    def _allowed(self) -> float:
        if self.system.x0 is None or self._rounded:
            return _OF_SIZE * self._size
        unseen = max(10 * _ROUNDED, float(np.finfo(self.system.precision).eps) / 2) * self._size
        return min(_OF_SIZE * self._size, max(_OF_CHANGE * self._change, unseen))

    def _shortfall(self) -> float:
        """How many times the residual must yet fall."""
        if not (self._progress and self.system.monitor.stopping.judges_error):
            return 0.0
        error, scaled, bound = (rate * self._progress for rate in self._rates)
        allowed = self._allowed()
        if self.reach is not Reach.LOCAL:
            return _over(_CAUTION * error, allowed)
        floor = (_ROUNDED if self._rounded else _FLOOR) * self._size
        settled = max(_over(_CAUTION * error, allowed), _over(scaled, floor))
        return min(_over(bound, allowed), settled)

    def _local_error(self, error: float) -> float:
        _, scaled, bound = (rate * self._progress for rate in self._rates)
        if math.isnan(self._seen):  # Nothing has moved, so only the bound is known.
            return bound if bound < self._size else math.nan
        rounding = _UNCANCELLED * _EPS * self.sensitivity.seen * self._size
        error = max(min(error, bound), rounding)
        hidden = scaled > _ROUNDED * self._size and bound > max(
            _OF_SIZE * self._size, _GROUNDLESS * error
        )
        return math.nan if hidden else error

    def _correction(self, r: Vector, M: LinOp, left: Vector | None) -> float:
        """max|M⁻¹r|. The last step, or with factors an earlier solve, may vouch for it."""
        if _CAUTION * self._step < self._allowed():
            return self._step
        if self.reach is Reach.EXACT and (known := self.sensitivity.after_factors) is not None:
            likely = known * self.sensitivity.measure(r)[0]
            if _CAUTION**2 * likely <= self._allowed():
                return likely
        z = self._before  # That copy has served, and ``begin`` makes it anew.
        M.apply(r if left is None else r.map.make(np.multiply, left, r), z)
        return float(self._comm.largest(movement, z, None, None, 0.0)[0])

    def _look(self, x: Vector, before: Vector | None) -> float:
        """Gives how far x is from ``before``, and copies it there."""
        system = self.system
        found = self._comm.largest(movement, x, before, system.x0, 1 / system.monitor.unit)
        self._size, moved, self._change = found
        return float(moved)

    def _judge_good_start(self, x: Vector) -> None:
        """The residual is small before it has fallen tenfold, as in a time step.

        So few steps show less of the error than such a fall would, and need a wider margin.
        """
        self._look(x, None)
        moved = float(self._comm.largest(movement, x, None, self._before, 1.0)[2])
        if _CAUTION**2 * moved <= self._allowed():
            self._step, self._rates = moved, _Rates(_over(moved, self._progress))

    def _bound(self, r: Vector, left: Vector | None, progress: float) -> None:
        if self.reach is Reach.LOCAL:
            scaled, bound = (_over(value, progress) for value in self.sensitivity.measure(r, left))
            self._rates = self._rates._replace(scaled=scaled, bound=bound)

    def _measure_movement(self, x: Vector) -> None:
        progress = self._progress
        moved, fall = self._look(x, self._before), _over(progress, self._copied)
        seen, earlier = _over(moved, self._copied), self._seen
        # An error that lagged behind the residual will go on doing so. After a steep fall of the
        # residual, the error is trusted to have gained only half as many digits.
        lag = _FIRST_LAG if math.isnan(earlier) else max(1.0, _over(seen, earlier))
        share = min(_SLOWEST_FALL, max(lag * fall, math.sqrt(fall / 10)))
        self._rates = self._rates._replace(error=_over(2 * moved * share / (1 - share), progress))
        self._magnification = max(_over(seen, self._rates.scaled), self._magnification)
        self.sensitivity.seen = max(self.sensitivity.seen, self._magnification)
        self._seen, self._copied, self._due = seen, progress, progress / 10


def _over(value: float, divisor: float) -> float:
    return value / divisor if divisor else value and math.inf
