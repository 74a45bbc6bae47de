"""One method with one preconditioner, until the true residual is judged. It is a result's stage."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Gauge, Reading, Reason
from .accuracy import ErrorWatch, Reach
from .goal import Goal, Norms

# So many restarts in a row may fail to bring the true residual down to this share.
_PATIENCE, _GAIN = 5, 0.9
# At the limit, an earlier iterate replaces the last if its residual is this many times smaller.
_FAR_BETTER = 10
# A residual has risen once it is this many times its lowest. x is then copied, if it is at least
# twice as good as the last copy.
_RISEN = 1.5
# A matrix that looks singular gets as many steps again, and these, to halve its residual.
_GRACE = 50
# A recurrence whose residual has fallen this far from its peak no longer follows the true one.
_EXHAUSTED = 1e-16
# If rounding alone moves x by more than this share, the matrix is as good as singular.
_SETTLED = 1e-2
# Rounding can explain a curvature of this share of what the diagonal alone would give.
_NULL = 1e-9


@dataclass
class Route:
    """How a method sees the system."""

    #: ``improve(A, M, x, r, monitor)``.
    improve: Callable[..., Reason]
    A: LinOp
    M: LinOp
    reach: Reach
    #: The rows of this A, and of its residual, are the caller's times these.
    left: Vector | None
    #: Whether x and r are up to date after each step.
    current: bool


class Attempt(Gauge):
    """It is also the gauge of its method's steps, from which it keeps the best iterate."""

    def __init__(
        self,
        route: Route,
        goal: Goal,
        accuracy: ErrorWatch,
        r: Vector,
        too_slow: Callable[[list[float]], bool],
    ) -> None:
        """``too_slow`` is given the progress at the start and after each step."""
        super().__init__(goal.tolerance, goal.progress(goal.reference))
        self.route, self.goal, self.accuracy, self.r = route, goal, accuracy, r
        self.x, self.monitor = accuracy.system.x, accuracy.system.monitor
        self._too_slow, self._trail = too_slow, list[float]()
        self._best: Vector | None = None
        self._best_progress = self._lowest = self._peak = math.inf
        #: The step by which a suspicion that the matrix is singular must have been dispelled.
        self._suspected: int | None = None
        self._to_plain = self._to_progress = 1.0

    def run(self, found: Norms, finished: bool = False) -> tuple[Reason, Norms]:
        """From x and its residual r, of these norms. It leaves the best x, and its residual.

        ``finished`` says that the method has run already, in a pack, and claims success.
        """
        goal = self.goal
        self.reference = max(self.reference, goal.progress(found))
        self._trail.append(goal.progress(found))
        self.monitor.gauge = self
        reason, found = self._until_true(found, finished)
        if reason is not Reason.CONVERGED and self._best is not None:
            # At the limit the last iterate is the one to go on from, unless it is far worse.
            margin = _FAR_BETTER if reason is Reason.LIMIT else 1
            singular = self._suspected is not None and reason is not Reason.LIMIT
            if singular or not goal.progress(found) <= margin * self._best_progress:
                goal.comm.each(np.copyto, self.x, self._best)
                found, self.accuracy.estimate = goal.refresh(self.x, self.r), math.nan
                reason = Reason.SINGULAR if singular else reason
        self.monitor.gauge = Gauge(self.tolerance, self.reference)
        return reason, found

    def _until_true(self, found: Norms, finished: bool) -> tuple[Reason, Norms]:
        """Start again while the method claims a success that the true residual does not show."""
        goal, accuracy, x, r = self.goal, self.accuracy, self.x, self.r
        least, setbacks, before = goal.excess(found), 0, (math.inf, math.inf)
        while setbacks < _PATIENCE:
            claim, found = (Reason.CONVERGED, found) if finished else self._improve(found)
            finished, accuracy.estimate = False, math.nan
            if not math.isfinite(goal.progress(found)):
                return Reason.NAN, found
            small = goal.excess(found) <= 1
            if not small and claim not in (Reason.CONVERGED, Reason.LIMIT):
                return claim, found
            accuracy.confirm(x, r, goal.progress(found), self.route.M, self.route.left)
            if small and accuracy.shortfall <= 1:
                return Reason.CONVERGED, found
            if claim is not Reason.CONVERGED:
                return claim, found
            if self._suspected is not None and not goal.progress(found) < self._best_progress / 2:
                break
            self._suspected, now = None, (accuracy.shortfall, goal.progress(found))
            if not small and (rest := self._beyond_rounding()):
                found = rest
            elif accuracy.shortfall <= 1 or not np.less(now, np.divide(before, 2)).any():
                # The residual is as small as it can be, and solving for it again gains nothing.
                if verdict := self._at_rounding(found):
                    return verdict, found
            else:
                before, setbacks = (min(now[0], before[0]), min(now[1], before[1])), -1
            if self.monitor.iterations >= self.monitor.stopping.maxiter:
                return Reason.LIMIT, goal.refresh(x, r)
            setbacks = 0 if goal.excess(found) < _GAIN * least else setbacks + 1
            least = min(least, goal.excess(found))
        return Reason.STAGNATION, goal.refresh(x, r)

    def _beyond_rounding(self) -> Norms | None:
        """If r is too long even without the rows that rounding explains, clear those."""
        goal = self.goal
        rest = goal.norms(clipped := goal.beyond_rounding(self.x, self.r), self.x)
        if goal.excess(rest) <= 1:
            return None
        goal.comm.each(np.copyto, self.r, clipped)
        return rest

    def _at_rounding(self, found: Norms) -> Reason | None:
        if self.goal.met_in_some_norm(found):
            return Reason.CONVERGED
        if self.monitor.stopping.strict:
            return None
        # A singular system reaches the rounding level too, but its x goes on growing.
        return Reason.SINGULAR if self.accuracy.estimate > _SETTLED else Reason.CONVERGED

    def _improve(self, found: Norms) -> tuple[Reason, Norms]:
        """Run the method once. Gives its claim, and the norms of the true residual."""
        goal, route, r, monitor = self.goal, self.route, self.r, self.monitor
        start, small = found.plain, goal.excess(found) <= 1
        self.accuracy.begin(self.x, r, goal.progress(found))
        if small and len(self._trail) == 1 and self.accuracy.needs_no_step(r):
            self._trail.append(self._trail[0])
            return Reason.CONVERGED, found
        if monitor.iterations >= monitor.stopping.maxiter:
            return Reason.LIMIT, found
        if route.left is not None:
            goal.comm.each(np.multiply, route.left, r, r)
            start = goal.length(r)
        self._to_plain, self._to_progress = (
            (length / start if start else 1.0) for length in (found.plain, goal.progress(found))
        )
        self._lowest = self._peak = goal.progress(found)
        self._measuring, self.tolerance = route.current and goal.uneven, goal.tolerance
        if route.left is not None or (goal.uneven and not route.current):
            self.tolerance = start * goal.reduction(found, exact=False)
        claim = route.improve(route.A, route.M, self.x, r, monitor)
        return claim, goal.refresh(self.x, r)

    def read(self, estimate: float) -> Reading:
        goal, route = self.goal, self.route
        plain, progress = estimate * self._to_plain, estimate * self._to_progress
        small = estimate <= self.tolerance
        if self._measuring and goal.skewed:
            plain, progress, small = goal.reading(goal.norms(self.r, self.x, route.left))
        iterate = (lambda: (self.x, self.r)) if route.current else None
        met = self.accuracy.follow(progress, small, iterate, route.left)
        if met and self._measuring and not goal.skewed:
            met = goal.excess(goal.norms(self.r, self.x, route.left)) <= 1
        self._keep_if_rising(progress, progress)
        self._lowest, self._peak = min(self._lowest, progress), max(self._peak, progress)
        self._trail.append(progress)
        return Reading(plain, progress, met or progress <= _EXHAUSTED * self._peak)

    def foresee(self, estimate: float) -> None:
        if not self.goal.skewed:
            self._keep_if_rising(self._trail[-1], estimate * self._to_progress)

    def _keep_if_rising(self, progress: float, latest: float) -> None:
        """x, of this ``progress``, is copied only when the residual rises, which is seldom."""
        risen = latest > _RISEN * self._lowest and self._suspected is None
        if risen and progress < self._best_progress / 2 and self.route.current:
            self._keep(progress)

    def _keep(self, progress: float) -> None:
        self._best, self._best_progress = self._best or self.x.zeros(), progress
        self.goal.comm.each(np.copyto, self._best, self.x)

    def suspect_singular(self) -> None:
        if self._suspected is None:
            self._suspected = 2 * len(self._trail) + _GRACE
            self._keep(self._trail[-1])

    def is_null(self, p: Vector, curvature: float) -> bool:
        analysis = self.goal.analysis
        if not analysis.A.has_entries:
            return True
        balanced = p.map.make(lambda own, s: own / np.sqrt(s), p, analysis.inverse_scale or 1)
        return abs(curvature) <= _NULL * analysis.unit * self.goal.length(balanced) ** 2

    def objection(self) -> Reason | None:
        overdue = self._suspected is not None and len(self._trail) > self._suspected
        if overdue and self._trail[-1] > self._best_progress / 2:
            return Reason.SINGULAR
        return Reason.SLOW if self._too_slow(self._trail) else None
