"""A matrix's factors, and learning what they cost without paying more for that than need be."""

import math
from typing import Any

import numpy as np

from ...errors import BudgetError
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ...preconditioners.factorisation import Factorisation, planning_cost
from ...preconditioners.setting import Setting
from . import costs
from .analysis import Analysis
from .character import Character
from .choices import Preferences

# An estimate can be far too low for a graph with hubs, whose ordering then takes minutes. So that
# ends once it sees factors that cost this many times more than they may.
_ORDERED_BEYOND = 4


class Factoring:
    """Each of three looks costs more than the last: a bound, an estimate, and an ordering."""

    def __init__(
        self,
        analysis: Analysis,
        character: Character,
        preferences: Preferences,
        hints: dict[str, Any],
    ) -> None:
        """``hints`` pass costs and the ordering on to a matrix with new values. Communicates."""
        self._analysis, self._room, self._hints = analysis, preferences.process_room, hints
        self._character = character
        self._like = hints.pop("factor analysis", None)
        # Whoever asks for factors by name expects every digit, and so double precision.
        self._solves = math.inf if preferences.method == "direct" else preferences.solves
        self._factors: Factorisation | None = None
        #: A⁻¹, once there are factors.
        self.inverse: LinOp | None = None
        #: As far as known: the cost of making factors, and of one solve with them.
        known = np.array(hints.get("factor costs", (planning_cost(analysis.A), 0)), float)
        self._making, self._solving = analysis.comm.agreed(known).tolist()
        self._estimated = False
        #: The bytes that they would need, if those were found to be too many.
        self._lacking = 0.0

    def cost_at_most(self, allowance: float, solves: float) -> bool:
        """Whether factors fit, and cost at most so much with these solves. Communicates."""

        def affordable() -> bool:
            return not self._lacking and self._making + solves * self._solving <= allowance

        if not affordable():
            return False
        if not self._estimated:
            little_at_stake = allowance < costs.worth_an_estimate(self._analysis.A)
            if little_at_stake and not self._character.is_banded:
                return False
            self._estimated, estimate = True, self._planned().estimate
            self._making, self._solving = estimate.time, estimate.solve_time
            if estimate.time == math.inf:  # Only an ordering may refuse them.
                self._making = costs.FACTOR_BYTE * estimate.nbytes
            if not affordable():
                self._hints["factor costs"] = self._making, self._solving
                self._factors = None  # It holds a copy of the matrix's graph.
                return False
        self._order(_ORDERED_BEYOND * allowance)
        return affordable()

    def factors(self) -> LinOp:
        """Communicates."""
        if self.inverse is None:
            self._order(math.inf)
            if self._lacking:
                raise BudgetError(
                    f'method="direct" cannot run: {self.lack}. Use "auto", which iterates where '
                    "factors do not fit"
                )
            self.inverse = factors = self._planned()
            factors.factor()
            self._hints["factor analysis"] = factors.analysis
        return self.inverse

    def borrow(self, other: "Factoring") -> None:
        """Use the factors of the adjoint matrix."""
        self.inverse = _Adjoint(other.factors())

    @property
    def singular(self) -> bool:
        return self._factors is not None and self._factors.singular

    @property
    def nbytes(self) -> float:
        """What the factors hold."""
        return self._factors.demand.nbytes if self._factors and self.inverse else 0

    @property
    def lack(self) -> str | None:
        """If factors were found not to fit, a clause that says so."""
        if not self._lacking:
            return None
        return (
            f"factors need at least {_megabytes(self._lacking)} in one process, where the budget "
            f"(hama.memory) leaves {_megabytes(self._room)}"
        )

    def _planned(self) -> Factorisation:
        if self._factors is None:
            setting = Setting(self._analysis.dtype, False, process_room=self._room)
            like, self._like = self._like, None
            self._factors = Factorisation(self._analysis.A, setting, self._solves, like)
        return self._factors

    def _order(self, most_cost: float) -> None:
        self._planned().give_up_beyond(most_cost)
        demand = self._planned().demand
        if demand.time < math.inf:
            self._making, self._solving = demand.time, demand.solve_time
        elif demand.peak <= self._room and most_cost < math.inf:
            self._making, self._factors = most_cost, None
        else:
            self._lacking, self._factors = demand.peak, None


class _Adjoint(LinOp):
    def __init__(self, A: LinOp) -> None:
        super().__init__(A.domain, A.range, A.dtype)
        self._A = A

    def apply(self, x: Vector, y: Vector) -> None:
        self._A.apply_adjoint(x, y)


def _megabytes(nbytes: float) -> str:
    return f"{max(0, nbytes) / 1e6:,.{0 if nbytes > 1e7 else 1}f} MB"
