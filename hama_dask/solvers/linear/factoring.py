"""A matrix's factors, and learning what they cost without paying more for that than need be."""

import math

from ...errors import BudgetError
from ...operators.linop import LinOp
from ...preconditioners.factorisation import Factorisation, least_cost, planning_cost
from ...preconditioners.setting import Setting


class Factoring:
    def __init__(self, A: LinOp, setting: Setting) -> None:
        self._A, self._setting = A, setting
        #: The factors, once the matrix has been ordered; and whether they have their values.
        self._factors: Factorisation | None = None
        self.made = False
        #: Below this allowance, the factors are not looked into.
        self._least = planning_cost(A)

    def cost_at_most(self, allowance: float, solves: float) -> bool:
        """Whether factors fit, and cost at most so much with these solves. Communicates."""
        if self._least > allowance:
            return False
        if self._factors is None:
            estimate = least_cost(self._A, self._setting, allowance)
            if estimate > allowance:
                self._least = estimate
                return False
        factors = self._ordered()
        cost = factors.cost + solves * getattr(factors, "solve_cost", 0)
        return cost < math.inf and cost <= allowance

    def factors(self) -> Factorisation:
        """Communicates."""
        factors = self._ordered()
        if factors.cost == math.inf:
            raise BudgetError(
                f'method="direct" cannot run: {self.lack}. Use "auto", which iterates where '
                "factors do not fit"
            )
        if not self.made:
            factors.factor()
            self.made = True
        return factors

    @property
    def singular(self) -> bool:
        return self._factors is not None and self._factors.singular

    @property
    def nbytes(self) -> float:
        """What the factors hold."""
        return self._factors.nbytes if self._factors is not None and self.made else 0

    @property
    def lack(self) -> str | None:
        """If factors were found not to fit, a clause that says so."""
        factors = self._factors
        if not math.isinf(self._least if factors is None else factors.cost):
            return None
        room = _megabytes(self._setting.process_room)
        need = "more memory"
        if factors is not None and factors.nbytes < math.inf:
            need = f"about {_megabytes(factors.nbytes)}"
        return f"factors need {need} in one process, where the budget (hama.memory) leaves {room}"

    def _ordered(self) -> Factorisation:
        if self._factors is None:
            self._factors = Factorisation(self._A, self._setting)
        return self._factors


def _megabytes(nbytes: float) -> str:
    return f"{max(0, nbytes) / 1e6:,.{0 if nbytes > 1e7 else 1}f} MB"
