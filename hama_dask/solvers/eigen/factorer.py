"""The factorisations of one call of an eigensolver, within its budget."""

import math
from dataclasses import replace

from ...direct.analysis import FactorAnalysis
from ...errors import BudgetError
from ...operators.linop import LinOp
from ...preconditioners.factorisation import Factorisation
from .request import EigenRequest

#: A shift that is an eigenvalue is moved by this share of the matrix's typical size.
NUDGE = 1e-12
# Lanczos on the inverse takes about this many solves, and so many more for each value.
_SOLVES, _SOLVES_EACH = 20, 4


class Factorer:
    """Factors one matrix after another. Those of one pattern share an ordering."""

    def __init__(self, request: EigenRequest, n: int, hermitian: bool) -> None:
        self._k, self._setting, self._hermitian = request.wanted.k, request.setting(n), hermitian
        self._last: FactorAnalysis | None = None

    def search_cost(self, A: LinOp) -> float:
        """To factor a matrix like A twice, once to count, and to find the values by solving."""
        guess = self._planned(A, 0).estimate
        return 2 * guess.time + (_SOLVES + _SOLVES_EACH * self._k) * guess.solve_time

    def factored(self, A: LinOp, held: float = 0) -> Factorisation:
        """They must fit beside ``held`` bytes of other factors."""
        factors = self._planned(A, held)
        if factors.cost == math.inf:
            dense = "" if A.has_entries else " (a product or a LinearOperator is factored as dense)"
            raise BudgetError(
                f"this needs a factorisation{dense}, and its factors need more memory than the "
                "budget (hama.memory) leaves in one process"
            )
        factors.factor(signs=self._hermitian)
        self._last = factors.analysis
        return factors

    def _planned(self, A: LinOp, held: float) -> Factorisation:
        room = replace(self._setting, process_room=self._setting.process_room - held)
        return Factorisation(A, room, like=self._last, hermitian=self._hermitian)
