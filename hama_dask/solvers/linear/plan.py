"""The rules of "auto", over the costs of ``costs.py``.

1. Before a choice starts, factor instead if that costs less than the choice is expected to.
2. Otherwise run the first of the ``candidates``. A trial gives way once the next looks cheaper.
3. As soon as the steps to come would cost more than factors that fit, factor.
4. If a choice fails, go on to the next, by rule 1. When none is left, factor at any cost, or stop.

Every cost counts the right-hand sides that are still to come, and for a ``Solver`` those that it
can expect from how many it has served.
"""

import math

import numpy as np

from ...errors import BudgetError
from ...preconditioners.setting import Unsuitable
from ..stopping import Reason
from . import costs
from .candidates import Traits, candidates, within_budget
from .choices import DIRECT, METHODS, Choice
from .equipment import Equipment

# An asymmetry that no rounding explains, even of values that were written with few digits.
_SKEWED = 1e-3
# Factors that are right leave nothing to refine after a few steps.
_REFINEMENTS = 10


class Plan:
    """Which choice runs, and why. It is kept from solve to solve."""

    def __init__(self, equipment: Equipment) -> None:
        self.equipment, analysis, preferences = equipment, equipment.analysis, equipment.preferences
        A, null = analysis.A, equipment.null
        self.costs = costs.Costs(equipment)
        flow = preferences.preconditioner == "auto" and analysis.flow_dominates()
        traits = analysis.hermitian, analysis.positive, analysis.saddle, A.has_entries, A.sparse
        wanted = candidates(preferences, Traits(A.shape[0], *traits, flow))
        self.choices = within_budget(preferences, wanted)
        #: The choices that the budget has ruled out or cut short, each with the one that follows.
        self._denied = [(c, wanted[k + 1 :]) for k, c in enumerate(wanted) if c not in self.choices]
        self._may_factor = preferences.may_factor and A.has_entries and not (null and null.left)
        #: Whether the caller named a Hermitian method for another matrix. That can work, so it
        #: only gets less patience.
        self.misfit = preferences.method != "auto" and METHODS[preferences.method].hermitian
        self.misfit &= analysis.skew > _SKEWED
        #: The choice that runs; and the iterative one, which differs only while factors serve.
        self.current = self._iterative = self.choices[0]
        self._why = "it suits this matrix best" if len(wanted) > 1 else "it was asked for"
        #: The solves that have been served; and those that are expected, this one included.
        self.served, self._solves = 0, 1.0
        #: What the current choice has cost in this solve, and in earlier ones; and their number.
        self._spent, self._earlier, self._earlier_solves = 0.0, 0.0, 0
        #: The choices that have failed in this solve; and those that have had a ``rehearsal``.
        self._tried, self.rehearsed = set[Choice](), set[Choice]()
        if preferences.start in self.choices:
            self._take(preferences.start, "it served the earlier values")
        elif preferences.start == DIRECT:
            self._factor_within(math.inf, "it served the earlier values")

    @property
    def is_fixed(self) -> bool:
        """Whether there is nothing to choose."""
        return len(self.choices) == 1 and not self._may_factor

    def begin(self, solves: int) -> None:
        """Get ready for the first of so many right-hand sides."""
        served = max(1, self.served) if self.equipment.preferences.reused else 0
        self._solves, self._tried = solves + costs.SOLVES_TO_COME * served, set()
        self._consider_factors()

    def resume(self, choice: Choice) -> None:
        self._take(choice, "a checkpoint was using it")

    def end(self) -> None:
        """A right-hand side has been served."""
        self.served, self._earlier_solves = self.served + 1, self._earlier_solves + 1
        self._earlier, self._spent = self._earlier + self._spent, 0.0

    def set_up(self, dtype: np.dtype) -> Choice:
        """Make the current choice's preconditioner, passing over those that prove unsuitable."""
        while True:
            try:
                self.equipment.preconditioner(self.current, dtype)
                return self.current
            except Unsuitable as problem:
                failed, following = self.current, self._following()
                others = [c for c in following if c.preconditioner != failed.preconditioner]
                if not others:
                    raise problem.error from None
                if isinstance(problem.error, BudgetError):
                    self._denied.append((failed, others))
                self.choices = [c for c in self.choices if c.preconditioner != failed[1]]
                self._take(others[0], f"{failed} cannot run: {problem.error}")
                self._consider_factors()

    def patience(self) -> float:
        """The steps that the current choice may take without halving the residual."""
        choice, named = self.current, self.equipment.preferences.method != "auto"
        if choice == DIRECT:
            return _REFINEMENTS
        # A named method that has nothing to give way to may take all the steps that it is allowed.
        last = len(self.choices) == 1 or (
            METHODS[choice.method].hermitian and not self._following()
        )
        if named and last and not self.misfit:
            return math.inf
        return costs.patience(choice, self.equipment.A.shape[0])

    def gives_way(self, trail: list[float], target: float) -> bool:
        """Rules 2 and 3, after each step. ``trail`` has the progress so far. Communicates."""
        choice, model = self.current, self.costs
        if choice == DIRECT or not (choice.trial or self._may_factor):
            return False
        self._spent += model.step(choice)
        left, spent, later = model.remaining(choice, trail, target), self._spent, self._solves - 1
        if not left:
            return False
        if choice.trial and (rival := next((c for c in self._following() if not c.trial), None)):
            return left + later * (spent + left) > self._expected(rival)
        left = min(left, costs.MOST_FORESEEN * (model.set_up(choice) + spent))
        why = f"{choice} was too slow"
        return self._factor_within(left + later * (spent + left), why)

    def move_on(self, failed: Choice, reason: Reason, nearly: bool) -> Reason | None:
        """Rule 4: choose what runs next, or give the reason to stop. Communicates.

        ``nearly`` says that the residual is small, so that only the error is in doubt.
        """
        if failed == DIRECT:
            return self._after_factors(reason)
        if self.current == DIRECT:
            return None
        self._tried.add(failed)
        following = self._following()
        if reason is Reason.NOT_POSITIVE_DEFINITE and not self.misfit:
            self._tried |= {c for c in following if c.method == "cg"}
        elif reason is not Reason.SLOW:  # It would fail in the same way after its trial.
            self._tried.add(failed._replace(trial=False))
        # No other iteration mends these, and none is more accurate than CG where that works.
        final = reason in (Reason.SINGULAR, Reason.NOT_HERMITIAN)
        final |= reason is Reason.STAGNATION and failed.method == "cg"
        why = f"{failed} " + ("was too slow" if reason is Reason.SLOW else f"failed ({reason})")
        if not final and (following := self._following()):
            self._take(following[0], why)
            self._consider_factors()
            return None
        allowance = self.costs.hard if final and not nearly else math.inf
        return None if self._factor_within(allowance, why) else reason

    def _after_factors(self, reason: Reason) -> Reason | None:
        singular, named = self.equipment.singular, self.choices == [DIRECT]
        self._may_factor, self.current = False, self._iterative
        if singular and reason is not Reason.NAN:
            return Reason.SINGULAR
        self._why = f"factors failed ({reason})"
        return reason if named or reason is not Reason.STALL else None

    def _following(self) -> list[Choice]:
        """The other choices that this solve has not tried, from the current one on."""
        at = self.choices.index(self._iterative)
        earlier = [choice for choice in self.choices[:at] if not choice.trial]
        return [c for c in self.choices[at + 1 :] + earlier if c not in self._tried]

    def _take(self, choice: Choice, why: str) -> None:
        self.current = self._iterative = choice
        self._why, self._spent, self._earlier, self._earlier_solves = why, 0.0, 0.0, 0

    def _expected(self, choice: Choice) -> float:
        """For all the solves to come."""
        known = choice == self.current and self._earlier_solves
        each = self._earlier / self._earlier_solves if known else self.costs.expected(choice)
        return self._solves * each + (
            0 if self.equipment.has(choice) else self.costs.set_up(choice)
        )

    def _consider_factors(self) -> None:
        """Rule 1."""
        if self._may_factor and self.current != DIRECT:
            why = f"factors cost less than {self.current} would"
            if self._earlier_solves:
                why += f", after {self.served:,} solves"
            self._factor_within(max(costs.NEGLIGIBLE, self._expected(self.current)), why)

    def _factor_within(self, allowance: float, why: str) -> bool:
        if self._may_factor and self.equipment.factoring.cost_at_most(allowance, self._solves):
            self.take_factors(why)
        return self.current == DIRECT

    def take_factors(self, why: str) -> None:
        self.current, self._why = DIRECT, why

    def limits(self) -> list[str]:
        """What the budget has ruled out that would have run otherwise."""
        if self.current == DIRECT:
            return []
        passed = [
            c for c, later in self._denied if self.current in later or c[:2] == self.current[:2]
        ]
        found = [
            f"the budget (hama.memory) leaves no room for {choice}"
            + (f" and restart={choice.restart}" if choice.restart else "")
            for choice in passed
        ]
        lack = self.equipment.factoring.lack
        return list(dict.fromkeys([*found, lack] if lack else found))

    def describe(self) -> list[str]:
        """Lines for ``print(solver)``."""
        equipment, analysis = self.equipment, self.equipment.analysis
        facts = {
            "Hermitian": analysis.hermitian,
            "positive diagonal": analysis.positive and analysis.A.has_entries,
            "saddle point": analysis.saddle,
            "rows that fix an unknown": analysis.fixed,
            "rows reweighted": analysis.weights,
            "singular": equipment.singular,
        }
        found = ", ".join(name for name, holds in facts.items() if holds) or "general"
        held = f", at most {equipment.factoring.nbytes:,.0f} bytes" * (self.current == DIRECT)
        lines = [f"found: {found}", f"method: {self.current}{held}", f"because: {self._why}"]
        lines += [f"limited: {limit}" for limit in self.limits()]
        return lines + (equipment.cycle.describe() if equipment.cycle else [])
