"""One stage of a solve: one method with one preconditioner, until the true residual is judged."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...kernels.vector.vectors import axpby, magnitude
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Gauge, Monitor, Reading, Reason
from .goal import Goal, Norms

# Restarts in a row that may fail to gain a tenth on the true residual.
_PATIENCE = 5
# A recurrence whose residual has fallen this far from its peak no longer follows the true one.
_EXHAUSTED = 1e-15
# An answer at the rounding level has settled if solving for its residual changes it this little.
_SETTLED = 1e-2


@dataclass
class Route:
    """How a method sees the system."""

    #: ``improve(A, M, x, r, monitor)``.
    improve: Callable[..., Reason]
    A: LinOp
    M: LinOp
    #: The rows of this A, and of its residual, are the caller's times these.
    left: Vector | None
    #: Whether x and r are up to date after each step.
    current: bool


class Stage(Gauge):
    """It is also the gauge of its method's steps, from which it keeps the best iterate."""

    def __init__(
        self,
        route: Route,
        goal: Goal,
        x: Vector,
        r: Vector,
        monitor: Monitor,
        too_slow: Callable[[list[float]], bool],
    ) -> None:
        """``too_slow`` is given the progress at the start and after each step."""
        super().__init__(goal.tolerance, goal.progress(goal.reference))
        self.route, self.goal, self.x, self.r, self.monitor = route, goal, x, r, monitor
        self._too_slow, self._trail = too_slow, list[float]()
        self._best: Vector | None = None
        self._best_progress = self._lowest = self._peak = math.inf
        #: The step by which a suspicion that the matrix is singular must have been dispelled.
        self._suspected: int | None = None
        self._to_plain = self._to_progress = 1.0

    def run(self, found: Norms) -> tuple[Reason, Norms]:
        """From x and its residual r, of these norms. It leaves the best x, and its residual."""
        goal = self.goal
        self.reference = max(self.reference, goal.progress(found))
        self._trail.append(goal.progress(found))
        self.monitor.gauge = self
        reason, found = self._until_true(found)
        if reason is not Reason.CONVERGED and self._best is not None:
            # At the limit the last iterate is the one to go on from, unless it is far worse.
            margin = 10 if reason is Reason.LIMIT else 1
            singular = self._suspected is not None and reason is not Reason.LIMIT
            if singular or not goal.progress(found) <= margin * self._best_progress:
                goal.comm.each(np.copyto, self.x, self._best)
                reason, found = (
                    Reason.SINGULAR if singular else reason,
                    goal.refresh(self.x, self.r),
                )
        self.monitor.gauge = Gauge(self.tolerance, self.reference)
        return reason, found

    def _until_true(self, found: Norms) -> tuple[Reason, Norms]:
        """Start again while the method claims a success that the true residual does not show."""
        goal, x, r = self.goal, self.x, self.r
        least, setbacks, unsettled = goal.excess(found), 0, None
        while setbacks < _PATIENCE:
            claim = self._improve(found, unsettled is not None)
            found = goal.refresh(x, r)
            if (reason := self.monitor.verdict(goal.reading(found))) is Reason.CONVERGED:
                return reason, found
            if claim is not Reason.CONVERGED or reason is Reason.NAN:
                return (Reason.NAN if claim is Reason.CONVERGED else claim), found
            if self._suspected is not None and not goal.progress(found) < self._best_progress / 2:
                break
            self._suspected, clipped = None, goal.beyond_rounding(x, r)
            rest = goal.norms(clipped, x)
            if goal.excess(rest) > 1:
                goal.comm.each(np.copyto, r, clipped)
                found, unsettled = rest, None
            elif goal.met_in_some_norm(found):
                return Reason.CONVERGED, found
            elif unsettled is not None:
                # A singular system reaches the rounding level too, but its x goes on growing.
                return Reason.CONVERGED if _settled(unsettled, x) else Reason.SINGULAR, found
            elif not self.monitor.stopping.strict:
                unsettled = x.copy()
            if reason is not None:
                return reason, goal.refresh(x, r)
            setbacks = 0 if goal.excess(found) < 0.9 * least else setbacks + 1
            least = min(least, goal.excess(found))
        return Reason.STAGNATION, goal.refresh(x, r)

    def _improve(self, found: Norms, confirming: bool) -> Reason:
        goal, route, r = self.goal, self.route, self.r
        start = found.plain
        if route.left is not None:
            goal.comm.each(np.multiply, route.left, r, r)
            start = goal.length(r)
        self._to_plain, self._to_progress = (
            (length / start if start else 1.0) for length in (found.plain, goal.progress(found))
        )
        self._lowest = self._peak = goal.progress(found)
        self._measuring = route.current and goal.uneven and not confirming
        self.tolerance = goal.tolerance
        if confirming:
            self.tolerance = 1e-3 * start
        elif route.left is not None or (goal.uneven and not route.current):
            self.tolerance = start * goal.reduction(found, margin=0.5)
        return route.improve(route.A, route.M, self.x, r, self.monitor)

    def read(self, estimate: float) -> Reading:
        goal = self.goal
        plain, progress = estimate * self._to_plain, estimate * self._to_progress
        met = estimate <= self.tolerance
        if self._measuring and (met or goal.skewed):
            plain, progress, met = goal.reading(goal.norms(self.r, self.x, self.route.left))
        self._keep_if_rising(progress, progress)
        self._lowest, self._peak = min(self._lowest, progress), max(self._peak, progress)
        self._trail.append(progress)
        return Reading(plain, progress, met or progress <= _EXHAUSTED * self._peak)

    def foresee(self, estimate: float) -> None:
        if not self.goal.skewed:
            self._keep_if_rising(self._trail[-1], estimate * self._to_progress)

    def _keep_if_rising(self, progress: float, latest: float) -> None:
        """x, of this ``progress``, is copied only when the residual rises, which is seldom."""
        risen = latest > 1.5 * self._lowest and self._suspected is None
        if risen and progress < 0.5 * self._best_progress and self.route.current:
            self._keep(progress)

    def _keep(self, progress: float) -> None:
        self._best, self._best_progress = self._best or self.x.zeros(), progress
        self.goal.comm.each(np.copyto, self._best, self.x)

    def suspect_singular(self) -> None:
        if self._suspected is None:
            self._suspected = 2 * len(self._trail) + 50
            self._keep(self._trail[-1])

    def objection(self) -> Reason | None:
        overdue = self._suspected is not None and len(self._trail) > self._suspected
        if overdue and self._trail[-1] > self._best_progress / 2:
            return Reason.SINGULAR
        return Reason.SLOW if self._too_slow(self._trail) else None


def _settled(before: Vector, x: Vector) -> bool:
    """Whether x is close to ``before``, which this overwrites."""
    comm = x.map.comm
    comm.each(axpby, 1.0, x, -1.0, before)
    return comm.largest(magnitude, before) <= _SETTLED * comm.largest(magnitude, x)
