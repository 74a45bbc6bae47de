"""Right-hand sides that advance together, and what a checkpoint keeps of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...operators.journal import Journal, State
from ..linear.system import System, Systems
from ..stopping import Monitor, Reason
from .lsqr import Recurrence, lsqr
from .problem import Problem

# So many restarts in a row may fail to bring the true gradient down to this share of its best.
_PATIENCE, _PROGRESS = 5, 0.9


@dataclass
class PlaceInRules(State):
    """Where a system is in the rules of ``minimise``. Users' checkpoints hold these names."""

    #: Whether it is taken to have an exact solution. That is None, True and False in steps 1, 2
    #: and 3 of the rules for rows.
    consistent: bool | None = None
    #: Whether its columns have been scaled, so that x may have a part in the null space.
    scaled: bool = False
    #: Whether that part has been cleared, and the dependent columns now share one factor.
    shared: bool = False


@dataclass
class _Others(State):
    #: The place (as "marks") and the "history" of each system of a group but the first.
    others: list[dict[str, Any]]


class Group:
    """The next ``width`` systems. The first has the run's journal, which saves the others too."""

    def __init__(self, systems: Systems, width: int) -> None:
        self._all, journal, first = systems, systems.journal, len(systems.ended)
        fresh = [
            {"marks": PlaceInRules().named(), "history": []} for _ in systems.rows[first:][1:width]
        ]
        self.systems = [systems.system(first, journal, systems.first)]
        place = journal.keep(journal.resume(PlaceInRules) or PlaceInRules())
        self._places = {self.systems[0].monitor: place}
        for number, saved in enumerate((journal.resume(_Others) or _Others(fresh)).others, 1):
            own = Journal(journal.comm)
            own.history += saved["history"]
            self.systems.append(systems.system(first + number, own, 0))
            place = PlaceInRules.taken_from(saved["marks"]) or PlaceInRules()
            self._places[self.systems[-1].monitor] = place
        self._last: dict[Monitor, Problem] = {}

    def place(self, system: System) -> PlaceInRules:
        return self._places[system.monitor]

    def run(
        self,
        problems: list[Problem],
        adjust: Callable[[System], None] = lambda _: None,
        on_trial: bool = False,
    ) -> None:
        """Run LSQR until each has its ``reason``. ``adjust`` may change x before it is judged.

        A problem ``on_trial`` stalls once it has used half of the steps that are left.
        """
        waiting: dict[Problem, Recurrence] = {}

        def judge(problem: Problem) -> tuple[Reason | None, float]:
            adjust(problem.system)
            start = problem.judged()
            if not problem.reason:
                waiting[problem] = Recurrence(problem, start)
            return problem.reason, start.gradient

        def verified(problem: Problem, best: float) -> Reason:
            """One that claims a success which its true residual does not show goes on alone."""
            setbacks = 0
            while setbacks < _PATIENCE:
                [claim] = lsqr([waiting.pop(problem)], self._pause)
                reason, gradient = judge(problem)
                if Reason.CONVERGED not in (reason, claim):
                    return claim
                if reason is not None:
                    return reason
                setbacks = 0 if gradient < _PROGRESS * best else setbacks + 1
                best = min(best, gradient)
            return Reason.STAGNATION

        for monitor in (problem.system.monitor for problem in problems):
            left = monitor.stopping.maxiter - monitor.iterations
            monitor.allow(math.inf, left / 2 if on_trial else math.inf)
        self._pause()
        verdicts = [judge(problem) for problem in problems]
        lsqr(list(waiting.values()), self._pause)
        for problem, (reason, gradient) in zip(problems, verdicts, strict=True):
            problem.reason = reason or verified(problem, gradient)
            self._last[problem.system.monitor] = problem

    def reason(self, system: System) -> Reason | None:
        """Why its last run ended, if it has had one."""
        last = self._last.get(system.monitor)
        return last.reason if last else None

    def end(self) -> None:
        """Record each system's outcome."""
        for monitor in (system.monitor for system in self.systems):
            outcome = self._last[monitor].reason, self._last[monitor].residual
            history = [] if monitor.journal is self._all.journal else monitor.journal.history
            trail = [residual / monitor.unit for residual in history]
            self._all.solve_next(lambda _, known=outcome: known, trail)  # type: ignore[misc]

    def _pause(self) -> None:
        others = [
            {"marks": place.named(), "history": [float(r) for r in monitor.journal.history]}
            for monitor, place in list(self._places.items())[1:]
        ]
        self._all.journal.keep(_Others(others))
        self._all.journal.pause()
