"""The programs for Ax = b. They go round the choices, each from the best iterate so far."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...kernels.vector.packs import WIDTH
from ...kernels.vector.vectors import fill_random
from ...operators.journal import Journal
from ...operators.kept import Kept
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Reason, Stopping
from .choices import DIRECT, METHODS, Choice, Preferences
from .goal import Goal
from .nullspace import remove
from .stage import Stage
from .strategy import Strategy
from .system import System, Systems, each_system
from .together import Pack, route_for_pack
from .trend import Trend

# Up to this size a factorisation costs less than a few steps' calls do.
_TRIVIAL = 150
# A method that is this many steps from the end goes on, whatever a factorisation would cost.
_FEW = 50
# In steps with Jacobi: what a solve with multigrid costs, and what its set-up adds.
_MULTIGRID_SOLVE, _MULTIGRID_SET_UP = 70, 40
# With ILU along a flow, the residual rests for some steps and then falls steeply.
_ILU_TRIAL = 20
_ENDINGS = Reason.CONVERGED, Reason.LIMIT
_LAST_WORDS = Reason.STAGNATION, Reason.NAN, Reason.NOT_HERMITIAN


def solve(
    preferences: Preferences,
    stopping: Stopping,
    journal: Journal,
    A: LinOp,
    b: Vector,
    x0: Vector | None = None,
    **given: Any,
) -> dict[str, Any]:
    """Solve until the true residual, not only a method's estimate, meets the goal."""
    strategy = _strategy(preferences, A, **given)
    one, several = (lambda system: _Chain(strategy, system).run()), partial(_head_start, strategy)
    found = each_system(one, stopping, journal, A, b, x0, together=several)
    return {**found, "description": strategy.describe(), "choice": strategy.current}


def prepare(preferences: Preferences, journal: Journal, A: LinOp, **given: Any) -> dict[str, Any]:
    """Choose and set up without a right-hand side: any trial runs on a random one."""
    strategy = _strategy(preferences, A, **given)
    analysis = strategy.analysis
    if not _factor_first(strategy) and preferences.start is None and strategy.may_move_on:
        b = A.range.zeros(analysis.dtype)
        A.comm.each(fill_random, A.range.indices, 0, b)
        if analysis.inverse_scale is not None:  # Each row gets a value in its own units.
            A.comm.each(_in_row_units, b, analysis.inverse_scale, analysis.weights or 1)
        stopping = Stopping(1e-8, 0, _MULTIGRID_SOLVE // 2)
        each_system(lambda s: _Chain(strategy, s).try_out(), stopping, Journal(A.comm), A, b, None)
    strategy.set_up(analysis.dtype)
    return {"description": strategy.describe(), "choice": strategy.current}


def _strategy(
    preferences: Preferences,
    A: LinOp,
    kept: Kept | None = None,
    M: LinOp | None = None,
    nullspace: Vector | str | None = None,
    near_nullspace: Vector | None = None,
) -> Strategy:
    kept = kept or Kept([{} for _ in A.comm.numbers])
    if Strategy not in kept.built:
        kept.built[Strategy] = Strategy(preferences, A, kept, M, nullspace, near_nullspace)
    return kept.built[Strategy]


def _in_row_units(b: np.ndarray, inverse_scale: np.ndarray, weights: np.ndarray) -> None:
    b /= np.sqrt(inverse_scale) * weights


def _head_start(strategy: Strategy, systems: Systems, first: int) -> list[list[float]]:
    """Advance the next few systems together, if that can work and pays. Gives their residuals."""
    numbers = range(first, min(first + WIDTH, len(systems.units)))
    if 2 * len(numbers) < WIDTH or not (route := route_for_pack(strategy, systems)):
        return []
    pack = Pack(route, systems, strategy.patience(strategy.current, doubtful=True))
    for number in numbers:
        chain = _Chain(strategy, systems.system(number, Journal(route.A.comm), 0))
        pack.add(chain.system, chain.goal, chain.r, chain.found)
    return pack.advance()


def _factor_first(strategy: Strategy) -> bool:
    """Choose a factorisation at once if it is trivial, or if iterating is unlikely to work."""
    if (strategy.A.shape[0] <= _TRIVIAL or strategy.unpromising) and strategy.worth_factoring():
        strategy.current = DIRECT
    return strategy.current == DIRECT


class _Chain:
    """One right-hand side's way through the choices."""

    def __init__(self, strategy: Strategy, system: System) -> None:
        self.strategy, self.system, self.monitor = strategy, system, system.monitor
        self.x, self.r, self.comm = system.x, system.b.zeros(), system.A.comm
        null, stopping = strategy.null, self.monitor.stopping
        self.discarded = 0.0 if null is None else remove(null.left, system.b)
        #: The length of the part of b that no x can explain, unless the caller expects one.
        self.unexplained = 0.0 if null is None or null.given else self.discarded
        if 0 < self.unexplained < self.monitor.tolerance:
            share = math.sqrt(max(0.01, 1 - (self.unexplained / self.monitor.tolerance) ** 2))
            stopping = replace(stopping, rtol=share * stopping.rtol, atol=share * stopping.atol)
        if system.precision != system.b.dtype:  # Rounding x will add to the residual.
            stopping = replace(stopping, rtol=stopping.rtol / 2, atol=stopping.atol / 2)
        self.goal = Goal(strategy.analysis, strategy.A, system.b, stopping, self.monitor.unit)
        before, self.found = self.goal.begin(self.x, self.r, system.from_zero)
        if self.monitor.iterations < 0:
            self.monitor.journal.step(before * self.monitor.unit, **self.monitor.saved)

    def run(self) -> tuple[Reason, float]:
        strategy, system, goal = self.strategy, self.system, self.goal
        self._resume()
        self.monitor.gauge.reference = math.inf
        trend = self._follow_trend()
        if reason := self.monitor.verdict(goal.reading(self.found)):
            self._record(strategy.current, reason)
        else:
            _factor_first(strategy)
            reason = self._go_round()
            if trend is not None and reason is Reason.CONVERGED:
                trend.learn(self.x)
        noise = 4 * float(np.finfo(system.precision).eps) * self.monitor.b_norm
        if self.unexplained > max(self.monitor.tolerance, noise) and reason is not Reason.NAN:
            reason = Reason.SINGULAR
        if given := strategy.null is not None and strategy.null.given:
            remove(strategy.null.right, self.x)
        if system.round() or given:
            goal.refresh(self.x, self.r)
        system.facts["backward_error"] = goal.backward_error(self.x, self.r)
        system.facts["discarded"] = self.discarded * self.monitor.unit
        return reason, math.hypot(goal.residual, self.unexplained)

    def try_out(self) -> tuple[Reason, float]:
        """Run the current choice, and leave a better one current if it gives way."""
        strategy = self.strategy
        self.monitor.allow(math.inf, math.inf)
        if (reason := self._stage()) not in _ENDINGS:
            strategy.move_on(reason)
        return reason, self.goal.residual

    def _follow_trend(self) -> Trend | None:
        """A caller who gives x0 may be stepping in time, so start where earlier solves point."""
        goal, monitor = self.goal, self.monitor
        fresh = not (self.system.from_zero or monitor.iterations or monitor.journal.resumed)
        if not fresh or monitor.verdict(goal.reading(self.found)):
            return None
        trend = self.strategy.trend(self.x.dtype, goal.skewed)
        if trend is not None and trend.predict(self.x, self.r):
            self.found = goal.refresh(self.x, self.r)
        return trend

    def _resume(self) -> None:
        """Take up the choice of a checkpoint. Only that choice may use its recurrence."""
        strategy, resumed = self.strategy, self.monitor.journal.resumed
        self.system.stages = resumed.pop("stages", [])
        named = {(*c[:2], c.restart, c.trial): c for c in strategy.choices}
        if (running := tuple(resumed.pop("running", ()))) in named:
            strategy.current = named[running]
        elif len(named) > 1:
            resumed.clear()

    def _go_round(self) -> Reason:
        """Try choices in turn, and again with more patience while a round gains anything."""
        strategy, goal, monitor, x = self.strategy, self.goal, self.monitor, self.x
        if strategy.has_one_choice:
            return self._only_choice()
        lowest = at_start = goal.progress(self.found)
        best = None if self.system.from_zero and not strategy.analysis.fixed else x.copy()
        tried, lap = 0, 1
        while True:
            choice = strategy.set_up(x.dtype)
            monitor.allow(lap * strategy.patience(choice), lap * (3 * x.map.size + 10))
            reason = self._stage()
            if reason in _ENDINGS:
                return reason
            if goal.progress(self.found) < lowest:
                best, lowest = x.copy(), goal.progress(self.found)
            elif reason is not Reason.SLOW or choice.method != "cg":  # CG's error has still fallen.
                self.comm.each(np.copyto, x, best or 0)
                self.found = goal.refresh(x, self.r)
            if monitor.iterations >= monitor.stopping.maxiter:
                return Reason.LIMIT
            if verdict := strategy.move_on(reason):
                return verdict
            tried += choice != DIRECT
            if tried >= len(strategy.choices) and strategy.current != DIRECT:
                if strategy.worth_factoring(math.inf):
                    strategy.current = DIRECT
                elif strategy.singular:
                    return Reason.SINGULAR if strategy.null else Reason.STALL
                elif not lowest < 0.9 * at_start:
                    return reason if reason in _LAST_WORDS else Reason.STALL
                else:
                    at_start, tried, lap = lowest, 0, 4 * lap

    def _only_choice(self) -> Reason:
        strategy, choice = self.strategy, self.strategy.current
        if choice == DIRECT or strategy.misfit:
            self.monitor.allow(strategy.patience(choice), math.inf)
        reason = self._stage()
        failed = choice == DIRECT and reason not in (*_ENDINGS, Reason.NAN)
        return Reason.SINGULAR if failed and strategy.singular else reason

    def _stage(self) -> Reason:
        strategy, monitor = self.strategy, self.monitor
        choice = strategy.set_up(self.x.dtype)
        running = [*choice[:2], choice.restart, choice.trial]
        monitor.saved.update(running=running, stages=self.system.stages)
        route = strategy.route(choice, self.x.dtype)
        stage = Stage(route, self.goal, self.x, self.r, monitor, self._too_slow)
        reason, self.found = stage.run(self.found)
        if strategy.misfit and reason not in (*_ENDINGS, Reason.NAN, Reason.SLOW):
            reason = Reason.NOT_HERMITIAN
        self._record(choice, reason)
        return reason

    def _record(self, choice: Choice, reason: Reason) -> None:
        system = self.system
        self.monitor.journal.resumed.clear()
        iterations = self.monitor.iterations - sum(stage[2] for stage in system.stages)
        system.stages = [*system.stages, [choice.method, choice.preconditioner, iterations, reason]]

    def _too_slow(self, trail: list[float]) -> bool:
        """Whether the steps still needed, at the recent rate, cost more than another choice."""
        strategy, choice, steps = self.strategy, self.strategy.current, len(trail) - 1
        if not strategy.may_move_on:
            return False
        strategy.spent += strategy.step_cost(choice)
        if steps < (_ILU_TRIAL if choice.trial and choice.preconditioner == "ilu" else 4):
            return False
        window = min(steps // 2, 10)
        now, before = (min(trail[end - window : end]) for end in (steps + 1, steps + 1 - window))
        goal = self.goal
        target = max(goal.rtol * goal.progress(goal.reference), goal.atol, 1e-16 * trail[0])
        if not now > target:
            return False
        gain = math.log(before / now) / window
        products = METHODS[choice.method].products
        left = products * math.log(now / target) / gain if gain > 0 else math.inf
        multigrid = _MULTIGRID_SOLVE + _MULTIGRID_SET_UP * (not strategy.preferences.reused)
        # Where parts exchange much, the graph is no mesh. Multigrid then costs several times as
        # much, and Jacobi often speeds up after a slow start, so it gets longer to show that.
        handicap = 1 + min(3, 10 * strategy.preferences.exchanged) ** 2 / 3
        if choice.trial and left > handicap * multigrid and steps >= 4 * handicap**2 - 1:
            # A dominant diagonal shows that a slow stretch will pass. CG usually beats its bound.
            bound = 0.7 * strategy.analysis.most_jacobi_steps(trail[0] / target)
            if not steps < bound < steps + multigrid:
                return True
        # Factors cannot save more than the steps that are still to come.
        ahead = left / products * strategy.step_cost(choice) * self.system.remaining
        most = math.inf if strategy.preferences.reused else ahead
        return left > _FEW and strategy.worth_factoring(most=most)
