"""The rules of "auto", over the costs of ``costs.py``.

1. Before a choice starts, factor instead if that costs less than the choice is expected to.
2. Otherwise run the first of the ``candidates``, and watch its rate.
3. As soon as the steps to come would cost more than factors that fit, or a stronger
   preconditioner, change to that.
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

    def __init__(self, equipment: Equipment, solves: int) -> None:
        """For so many right-hand sides at first. Communicates."""
        self.equipment, self._A = equipment, equipment.analysis.A
        self._character, preferences = equipment.character, equipment.preferences
        unfactorable = not self._A.has_entries or bool(equipment.null and equipment.null.left)
        self._may_factor = preferences.may_factor and not unfactorable
        #: The iterative choices, once they are needed; and the one that runs unless factors do.
        self.choices, self._iterative = list[Choice](), DIRECT
        #: Those that the budget has ruled out or cut short, each with those that follow it.
        self._denied: list[tuple[Choice, list[Choice]]] = []
        #: The choices that have failed in this solve; and those that have had a ``rehearsal``.
        self._tried, self.rehearsed = set[Choice](), set[Choice]()
        #: For those that have given way, what a solve seemed about to cost.
        self._left_off: dict[Choice, float] = {}
        self.current, self._why = DIRECT, "it was asked for"
        #: The solves that have been served; and those that are expected, this one included.
        self.served = 0
        self._solves = self._foreseen(solves)
        #: What the current choice has cost in this solve, and in earlier ones; and their number.
        self._spent, self._earlier, self._earlier_solves = 0.0, 0.0, 0
        self._effort = costs.Effort(self._A)
        if preferences.method != "direct" and not self._factor_at_once():
            self._list_choices()

    def _factor_at_once(self) -> bool:
        """Rule 1, before the analysis that only iterating needs."""
        equipment = self.equipment
        if equipment.factoring.inverse is not None:
            self._take_factors("the adjoint has factors")
            return True
        if equipment.preferences.start == DIRECT:
            return self._factor_within(math.inf, "it served the earlier values")
        products = costs.EASY if equipment.character.may_be_easy else costs.UNSUITED
        allowance = max(costs.NEGLIGIBLE, self._solves * products * costs.product(self._A))
        return self._factor_within(allowance, "factors cost less than iterating would")

    def _list_choices(self) -> None:
        """Rule 2."""
        A, analysis, preferences = self._A, self.equipment.analysis, self.equipment.preferences
        self.equipment.examine()
        facts = analysis.hermitian, analysis.positive, analysis.saddle, A.has_entries, A.sparse
        traits = Traits(A.shape[0], *facts)
        if preferences.preconditioner == "auto":
            traits = traits._replace(
                flow_dominates=self._character.flow_dominates,
                favours_multigrid=self.equipment.favours_multigrid,
                slow_for_jacobi=self._character.is_slow_for_jacobi,
            )
        wanted = candidates(preferences, traits)
        self.choices = within_budget(preferences, wanted)
        self._denied = [(c, wanted[k + 1 :]) for k, c in enumerate(wanted) if c not in self.choices]
        if preferences.start in self.choices:
            self._take(preferences.start, "it served the earlier values")
        else:
            first = self.choices[0]
            why = "it needs little set-up, and is fast enough" if first.trial else "it suits best"
            self._take(first, why if len(wanted) > 1 else "it was asked for")

    @property
    def is_fixed(self) -> bool:
        """Whether there is nothing to choose."""
        return len(self.choices) <= 1 and not self._may_factor

    @property
    def misfit(self) -> bool:
        """Whether the caller named a Hermitian method for another matrix. That can work, so it
        only gets less patience."""
        named = METHODS.get(self.equipment.preferences.method)
        return named is not None and named.hermitian and self.equipment.analysis.skew > _SKEWED

    def begin(self, solves: int) -> None:
        """Get ready for the first of so many right-hand sides."""
        self._solves, self._tried = self._foreseen(solves), set()
        self._effort = costs.Effort(self._A)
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
            if not self.equipment.has(self.current):
                self._effort.add(costs.set_up(self._A, self.current))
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
        return costs.patience(self._A, choice, self.equipment.visited)

    def gives_way(self, trail: list[float], target: float) -> bool:
        """Rule 3, after each step. ``trail`` has the progress so far. Communicates."""
        choice, A, analysis = self.current, self._A, self.equipment.analysis
        if choice == DIRECT or self.is_fixed:
            return False
        self._spent += (step := costs.step(A, choice, self.equipment.visited))
        self._effort.add(step, trail[-1])
        if not (left := step * costs.steps_left(analysis, choice, trail, target)):
            return False
        foreseen, later = self._spent + left, max(0, self._solves - 1)
        if not choice.trial:
            left = min(left, costs.MOST_FORESEEN * self._effort.total)
        ahead = left + (later and later * (self._spent + left))
        if (rival := self._rival()) and ahead > self._expected(rival):
            early = choice.trial and self._spent < costs.TANGLED * costs.product(A)
            if early and self._character.is_like_diffusion and self._character.is_tangled:
                return False
            self._left_off[choice] = foreseen
            return True
        return self._factor_within(ahead, f"{choice} was too slow")

    def _rival(self) -> Choice | None:
        """What the current choice would give way to, if anything.

        A trial gives way to the next real choice. Multigrid and ILU can each do so to the other.
        """
        choice, others = self.current, (c for c in self._following() if not c.trial)
        if choice.trial:
            return next(others, None)
        # Beyond diffusion, a Hermitian matrix's early rate says little of which of them wins.
        equipment, analysis = self.equipment, self.equipment.analysis
        definite = analysis.hermitian and analysis.positive
        if equipment.has_nodes or (definite and not equipment.suits_multigrid()):
            return None
        if not equipment.favours_multigrid:
            return None
        pair = Choice(choice.method, "amg", choice.restart), choice._replace(preconditioner="ilu")
        return next((c for c in others if c in pair and choice in pair), None)

    def move_on(self, failed: Choice, reason: Reason, nearly: bool) -> Reason | None:
        """Rule 4: choose what runs next, or give the reason to stop. Communicates.

        ``nearly`` says that the residual is small, so that only the error is in doubt.
        """
        if failed == DIRECT:
            return self._after_factors(reason)
        if self.current == DIRECT:
            return None
        if reason is Reason.SLOW:
            self._give_way()
            return None
        self._tried |= {failed, failed._replace(trial=False)}
        following = self._following()
        if reason is Reason.NOT_POSITIVE_DEFINITE and not self.misfit:
            self._tried |= {c for c in following if c.method == "cg"}
        # No other iteration mends these, and none is more accurate than CG where that works.
        final = reason in (Reason.SINGULAR, Reason.NOT_HERMITIAN)
        final |= reason is Reason.STAGNATION and failed.method == "cg"
        why = f"{failed} failed ({reason})"
        if not (final or self._effort.is_futile) and (following := self._following()):
            self._take(following[0], why)
            self._consider_factors()
            return None
        allowance = costs.HARD * costs.product(self._A) if final and not nearly else math.inf
        return None if self._factor_within(allowance, why) else reason

    def _give_way(self) -> None:
        slow = self.current
        rival = self._following()[0] if slow.trial else self._rival()
        assert rival is not None
        if rival in self._left_off:  # It has had its turn, so there is no going to and fro.
            self._tried.add(slow)
        self._take(rival, f"{slow} was too slow")
        self._consider_factors()

    def _after_factors(self, reason: Reason) -> Reason | None:
        """Only factors that make no headway on a regular matrix leave iterating a chance."""
        if self.equipment.singular and reason is not Reason.NAN:
            return Reason.SINGULAR
        if not self._may_factor or reason not in (Reason.STALL, Reason.DIVERGENCE):
            return reason
        self._may_factor = False
        if not self.choices:
            self._list_choices()
        self._take(self._iterative, f"factors failed ({reason})")
        return None

    def _foreseen(self, solves: int) -> float:
        served = max(1, self.served) if self.equipment.preferences.reused else 0
        return solves + costs.SOLVES_TO_COME * served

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
        equipment = self.equipment
        multigrid = costs.HARD
        if choice.preconditioner == "amg" and equipment.favours_multigrid:
            multigrid = costs.SUITED if equipment.suits_multigrid() else costs.UNSUITED
        each = self._left_off.get(choice) or costs.expected(self._A, choice, multigrid)
        if choice == self.current and self._earlier_solves:
            each = self._earlier / self._earlier_solves
        return self._solves * each + (0 if equipment.has(choice) else costs.set_up(self._A, choice))

    def _consider_factors(self) -> None:
        """Rule 1."""
        if self._may_factor and self.current != DIRECT:
            choice = self.current
            why = f"factors cost less than {choice} would"
            if self._earlier_solves:
                why += f", after {self.served:,} solves"
            self._factor_within(max(costs.NEGLIGIBLE, self._expected(choice)), why)

    def _factor_within(self, allowance: float, why: str) -> bool:
        cheap = self._may_factor and self.equipment.factoring.cost_at_most(allowance, self._solves)
        if cheap:
            self._take_factors(why)
        return cheap

    def _take_factors(self, why: str) -> None:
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
        if getattr(self.equipment.cycle, "cramped", False):
            found.append("the budget (hama.memory) leaves multigrid fewer and coarser levels")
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
