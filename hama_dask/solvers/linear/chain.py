"""One right-hand side's way from choice to choice, each from the best iterate so far."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ...operators.journal import State
from ..stopping import Reason
from .accuracy import ErrorWatch, Reach
from .attempt import Attempt
from .choices import DIRECT, Choice
from .goal import Goal
from .nullspace import remove
from .plan import Plan
from .system import System
from .trend import Trend

# About the share of the residual that is left when a local preconditioner has found its floor.
_DEEPEST = 1e-14
# The part of b that no x explains uses up some of the tolerance, but leaves at least this share.
_LEAST_SHARE = 0.1
_ENDINGS = Reason.CONVERGED, Reason.LIMIT


@dataclass
class _Running(State):
    """The fields of the choice that is running, and the ``System.stages`` before it."""

    running: list[Any] = field(default_factory=list)
    stages: list[Any] = field(default_factory=list)


class Chain:
    def __init__(self, plan: Plan, system: System) -> None:
        self.plan, self.system, self.monitor = plan, system, system.monitor
        self.x, self.r, self.comm = system.x, system.b.zeros(), system.A.comm
        equipment, stopping = plan.equipment, self.monitor.stopping
        null = equipment.null
        self.discarded = 0.0 if null is None else remove(null.left, system.b)
        #: The length of the part of b that no x can explain, unless the caller expects one.
        self.unexplained = 0.0 if null is None or null.given else self.discarded
        if 0 < self.unexplained < self.monitor.tolerance:
            share = math.sqrt(
                max(_LEAST_SHARE**2, 1 - (self.unexplained / self.monitor.tolerance) ** 2)
            )
            stopping = replace(stopping, rtol=share * stopping.rtol, atol=share * stopping.atol)
        if system.precision != system.b.dtype:  # Rounding x will add to the residual.
            stopping = replace(stopping, rtol=stopping.rtol / 2, atol=stopping.atol / 2)
        self.goal = Goal(equipment.analysis, equipment.A, system.b, stopping, self.monitor.unit)
        before, self.found = self.goal.begin(self.x, self.r, system.from_zero)
        if self.monitor.iterations < 0:
            self.monitor.journal.step(before * self.monitor.unit)
        #: That of the last stage.
        self.accuracy: ErrorWatch | None = None

    def run(self, finished: ErrorWatch | None = None) -> tuple[Reason, float]:
        """Gives the reason to stop, and the true residual.

        ``finished`` has followed x through a pack, to what the method takes for the end.
        """
        system, goal, null = self.system, self.goal, self.plan.equipment.null
        self._resume()
        estimate = math.nan
        if (reason := self._verdict_at_once()) is not None:
            self._record(self.plan.current, reason)
            estimate = math.nan if self.found.plain else float(np.finfo(system.precision).eps) / 2
            estimate = system.accepted or estimate
        else:
            reason = self._solve(finished)
            estimate = self.accuracy.estimate if self.accuracy else math.nan
        noise = 4 * float(np.finfo(system.precision).eps) * self.monitor.b_norm
        if self.unexplained > max(self.monitor.tolerance, noise) and reason is not Reason.NAN:
            reason, estimate = Reason.SINGULAR, math.nan
        if given := null is not None and null.given:
            remove(null.right, self.x)
        if system.round() or given:
            goal.refresh(self.x, self.r)
        system.facts.update(
            error_estimate=estimate,
            judged=reason is Reason.CONVERGED and self.monitor.stopping.judges_error,
            backward_error=goal.backward_error(self.x, self.r),
            discarded=self.discarded * self.monitor.unit,
        )
        return reason, math.hypot(goal.residual, self.unexplained)

    def new_accuracy(self, reach: Reach) -> ErrorWatch:
        return ErrorWatch(self.system, self.plan.equipment.sensitivity, reach, self.goal.target)

    def stage(self, finished: ErrorWatch | None = None) -> Reason:
        """Run the current choice."""
        plan, monitor = self.plan, self.monitor
        choice = plan.set_up(self.x.dtype)
        monitor.journal.keep(_Running(list(choice), self.system.stages))
        monitor.allow(plan.patience())
        route = plan.equipment.route(choice, self.x.dtype)
        if finished is not None and finished.reach is not route.reach:
            finished = None
        self.accuracy, target = finished or self.new_accuracy(route.reach), self._target(choice)
        too_slow = partial(plan.gives_way, target=target)
        attempt = Attempt(route, self.goal, self.accuracy, self.r, too_slow)
        reason, self.found = attempt.run(self.found, finished is not None)
        if plan.misfit and reason not in (*_ENDINGS, Reason.NAN, Reason.SLOW):
            reason = Reason.NOT_HERMITIAN
        self._record(choice, reason)
        return reason

    def _verdict_at_once(self) -> Reason | None:
        """A reason to stop that needs no set-up."""
        goal, monitor = self.goal, self.monitor
        if not math.isfinite(goal.progress(self.found)):
            return Reason.NAN
        small, exact = goal.excess(self.found) <= 1, not self.found.plain
        if exact or (small and (self.system.accepted or not monitor.stopping.judges_error)):
            return Reason.CONVERGED
        return (
            Reason.LIMIT if not small and monitor.iterations >= monitor.stopping.maxiter else None
        )

    def _solve(self, finished: ErrorWatch | None) -> Reason:
        plan = self.plan
        if finished is None:
            plan.begin(self.system.remaining)
        trend = self._follow_trend()
        reason = self._go_through_choices(finished)
        if trend is not None and reason is Reason.CONVERGED and plan.current != DIRECT:
            trend.learn(self.x)
        if finished is None:
            plan.end()
        return reason

    def _follow_trend(self) -> Trend | None:
        """A caller who gives x0 may be stepping in time, so start where earlier solves point."""
        goal, monitor, plan = self.goal, self.monitor, self.plan
        if self.system.from_zero or monitor.iterations or monitor.journal.resuming:
            return None
        trend = plan.equipment.trend(plan.current, self.x.dtype, goal.skewed)
        if trend is not None and trend.predict(self.x, self.r):
            self.found = goal.refresh(self.x, self.r)
        return trend

    def _resume(self) -> None:
        """Take up the choice of a checkpoint. Only that choice may use its recurrence."""
        plan, journal = self.plan, self.monitor.journal
        place = journal.resume(_Running) or _Running()
        self.system.stages = place.stages
        if (running := tuple(place.running)) in plan.choices:
            plan.resume(Choice(*running))
        elif len(plan.choices) > 1:
            journal.drop_resumed()

    def _go_through_choices(self, finished: ErrorWatch | None) -> Reason:
        plan, goal, x = self.plan, self.goal, self.x
        lowest, fixed = goal.progress(self.found), plan.equipment.analysis.fixed
        best = None if plan.is_fixed or (self.system.from_zero and not fixed) else x.copy()
        while True:
            choice = plan.set_up(x.dtype)
            reason, finished = self.stage(finished), None
            if reason in _ENDINGS:
                return reason
            if plan.is_fixed:
                pass
            elif goal.progress(self.found) < lowest:
                best, lowest = x.copy(), goal.progress(self.found)
            elif reason is not Reason.SLOW or choice.method != "cg":  # CG's error has still fallen.
                self.comm.each(np.copyto, x, best or 0)
                self.found, self.accuracy = goal.refresh(x, self.r), None
            if self.monitor.iterations >= self.monitor.stopping.maxiter:
                return Reason.LIMIT
            small = goal.excess(self.found) <= 1
            if verdict := plan.move_on(choice, reason, small):
                # If rounding or a null space stops all progress, no better answer exists.
                hopeless = verdict in (Reason.SINGULAR, Reason.STAGNATION)
                return Reason.CONVERGED if small and hopeless else verdict

    def _target(self, choice: Choice) -> float:
        """The progress at which a choice is likely to end."""
        goal, equipment = self.goal, self.plan.equipment
        local = equipment.reach(choice) is Reach.LOCAL and self.monitor.stopping.judges_error
        if local and not equipment.bounds_errors():
            return _DEEPEST * goal.progress(goal.reference)
        return max(goal.target, _DEEPEST * goal.progress(self.found))

    def _record(self, choice: Choice, reason: Reason) -> None:
        system = self.system
        self.monitor.journal.drop_resumed()
        iterations = self.monitor.iterations - sum(stage[2] for stage in system.stages)
        system.stages = [*system.stages, [choice.method, choice.preconditioner, iterations, reason]]
