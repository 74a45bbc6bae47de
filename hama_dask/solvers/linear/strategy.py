"""Solving Ax = b: what is set up once for a matrix, and how one choice gives way to the next.

Costs are rough nanoseconds, from a model and never from a clock, so that runs repeat exactly.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from ...errors import BudgetError, InputError
from ...operators.composed import Diagonal, Product, RowScaled
from ...operators.kept import Kept
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ...preconditioners.blocks import BlockSolves
from ...preconditioners.factorisation import UNNOTICED, Factorisation, least_cost, planning_cost
from ...preconditioners.multigrid.hierarchy import Multigrid
from ...preconditioners.saddle import SaddlePoint
from ...preconditioners.setting import Setting, Unsuitable
from ..stopping import Reason
from .analysis import Analysis
from .choices import DIRECT, GIVEN, METHODS, Choice, Preferences, Traits
from .nullspace import NullSpace, Projected
from .stage import Route
from .trend import DIRECTIONS, Trend

# An asymmetry that no rounding explains, even of values that were written with few digits.
_SKEWED = 1e-3
# Beyond this spread of the rows' scales, methods that minimise a residual need the rows balanced.
_UNBALANCED = 1e4
_CYCLES = Multigrid, SaddlePoint


class Strategy:
    """All that a solver keeps between right-hand sides."""

    def __init__(
        self,
        preferences: Preferences,
        A: LinOp,
        kept: Kept,
        M: LinOp | None,
        nullspace: Vector | str | None,
        near_nullspace: Vector | None,
    ) -> None:
        self.preferences, self.M, self.hints = preferences, M, kept.hints
        factoring = preferences.method == "direct" or preferences.preconditioner == "ilu"
        if (factoring or preferences.blocks is not None) and not A.has_entries:
            raise InputError(
                '"direct", "ilu" and BlockPreconditioner need a matrix, or a sum of matrices'
            )
        own = preferences.preconditioner != GIVEN
        self.analysis = analysis = Analysis(A, own, preferences.room)
        self.null = null = NullSpace.find(analysis, nullspace)
        self.near_nullspace = near_nullspace
        if near_nullspace is None and isinstance(nullspace, Vector):
            self.near_nullspace = nullspace
        inexact = null is not None and (null.given or A.dtype != analysis.dtype)
        #: The matrix whose residual counts.
        self.A = Projected(A, null) if null is not None and inexact and null.left else A
        traits = analysis.hermitian, analysis.positive, analysis.saddle, A.has_entries
        flow = preferences.preconditioner == "auto" and analysis.flow_dominates()
        self.choices = preferences.choices(Traits(A.shape[0], *traits, A.sparse, flow))
        #: The choice that runs. The next right-hand side starts with it.
        self.current = self.choices[0]
        self.may_factor = preferences.may_factor and A.has_entries and not (null and null.left)
        #: Whether the caller named a Hermitian method for another matrix. That can work, so it
        #: only gets less patience.
        self.misfit = preferences.method != "auto" and METHODS[preferences.method].hermitian
        self.misfit &= analysis.skew > _SKEWED
        #: What iterating has cost so far.
        self.spent = 0.0
        self.factorisation: Factorisation | None = None
        #: The allowance below which a factorisation is not looked into.
        self._least_cost = planning_cost(A)
        self._factored = False
        self._trend: Trend | None = None
        self._preconditioner: tuple[Any, LinOp] | None = None
        if preferences.start in self.choices:
            self.current = preferences.start
        #: The choice to go on with if a factorisation fails.
        self._place = self.current
        if preferences.start == DIRECT and self.worth_factoring(math.inf):
            self.current = DIRECT

    @property
    def singular(self) -> bool:
        return self.null is not None or bool(self.factorisation and self.factorisation.singular)

    @property
    def unpromising(self) -> bool:
        """Whether iterating is unlikely to work, so that a costlier factorisation is worth it."""
        return not (self.analysis.hermitian or self.analysis.positive)

    def patience(self, choice: Choice, doubtful: bool = False) -> float:
        usual = max(200, 5 * math.sqrt(self.A.shape[0]))
        return 10 + (min(choice.patience, usual) if self.misfit or doubtful else choice.patience)

    @property
    def has_one_choice(self) -> bool:
        return len(self.choices) == 1 and not self.may_factor

    @property
    def may_move_on(self) -> bool:
        """Whether the current choice gives way if it is slow."""
        return self.current != DIRECT and (self.current.trial or self.may_factor)

    def move_on(self, reason: Reason) -> Reason | None:
        """The current choice has failed. Choose the next, or give the reason to stop trying."""
        failed = self.current
        if failed == DIRECT:
            self.may_factor, self.current = False, self._place
            if self.singular and (self.analysis.hermitian or reason is Reason.STALL):
                return Reason.SINGULAR
            return reason if reason in (Reason.STAGNATION, Reason.SINGULAR, Reason.NAN) else None
        # No other iteration is more accurate than CG where that works.
        final = reason is Reason.SINGULAR or (reason is Reason.STAGNATION and failed.method == "cg")
        final |= reason is Reason.NOT_HERMITIAN
        # A choice that gives way to a factorisation may yet be needed.
        factoring = self.worth_factoring(20 if final else 2)
        if not final and not (factoring and reason is Reason.SLOW and not failed.trial):
            at = self.choices.index(failed) + 1
            following = self.choices[at:] + self.choices[:at]
            if reason is Reason.NOT_POSITIVE_DEFINITE and not self.misfit:
                following = [c for c in following if c.method != "cg"]
                if not following:
                    return reason
            self.current = following[0]
        if factoring:
            self._place, self.current = self.current, DIRECT
        return reason if final and not factoring else None

    def set_up(self, dtype: np.dtype) -> Choice:
        """Make the current choice's preconditioner, passing over those that prove unsuitable."""
        while True:
            try:
                self.preconditioner(self.current, dtype)
                return self.current
            except Unsuitable as problem:
                kind, at = self.current.preconditioner, self.choices.index(self.current)
                following = self.choices[at:] + self.choices[:at]
                if not (others := [c for c in following if c.preconditioner != kind]):
                    raise problem.error from None
                self.choices = [c for c in self.choices if c in others]
                self.current = others[0]

    def step_cost(self, choice: Choice) -> float:
        A = self.analysis.A
        products = METHODS[choice.method].products * (1 + choice.preconditioning.products)
        return products * (0.6 * A.entries + 3 * A.shape[0] + 3e4)

    def worth_factoring(self, boldness: float = 2, most: float = math.inf) -> bool:
        """Whether factors fit, and cost at most ``boldness`` times what iterating has so far."""
        earned = min(boldness * max(self.spent, 1), most)
        allowance = max(UNNOTICED * (30 if self.unpromising else 1), earned)
        if not self.may_factor or self._least_cost > allowance:
            return False
        if self.factorisation is None:
            cost = least_cost(self.analysis.system, self._factor_setting, allowance)
            if cost > allowance:
                self._least_cost = 2 * cost  # Asking again costs something too.
                return False
        cost = self._planned().cost
        return cost < math.inf and cost <= allowance

    @property
    def _factor_setting(self) -> Setting:
        analysis = self.analysis
        return self._setting(analysis.dtype, analysis.hermitian and analysis.positive, 0)

    def _planned(self) -> Factorisation:
        if self.factorisation is None:
            self.factorisation = Factorisation(self.analysis.system, self._factor_setting)
        return self.factorisation

    def route(self, choice: Choice, dtype: np.dtype) -> Route:
        """How a choice sees the system, with vectors of ``dtype``."""
        analysis, method = self.analysis, METHODS[choice.method]
        M, left = self.preconditioner(choice, dtype), analysis.weights
        minimising = not method.hermitian and method.improve is not METHODS["jacobi"].improve
        if minimising and choice.preconditioner and analysis.spread > _UNBALANCED:
            rows = M.range
            root = rows.make(np.sqrt, analysis.inverse_scale)
            left, back = rows.make(np.multiply, root, left or 1), rows.make(np.reciprocal, root)
            if M.entrywise:
                M = Diagonal(rows, rows.make(np.multiply, M.factors or 1, back).astype(dtype))
            else:
                M = Product(M, Diagonal(rows, back))
        improve = partial(method.improve, restart=choice.restart) if choice.restart else None
        # Without a preconditioner, MINRES uses r as one of its own vectors.
        current = method.current and not (choice.method == "minres" and _is_identity(M))
        A = self.A if left is None else RowScaled(left, self.A)
        return Route(improve or method.improve, A, M, left, current)

    def preconditioner(self, choice: Choice, dtype: np.dtype) -> LinOp:
        if choice == DIRECT:
            return self._factors()
        if self.M is not None:
            return self.M
        analysis, preferences = self.analysis, self.preferences
        definite = METHODS[choice.method].hermitian
        key = choice.preconditioner, dtype, definite and preferences.blocks is None
        if self._preconditioner is None or self._preconditioner[0] != key:
            self._preconditioner = self._trend = None  # The new one may need their room.
            if preferences.blocks is not None:
                made: LinOp = BlockSolves(analysis.A, preferences.blocks)
            else:
                setting = self._setting(dtype, definite, choice.vectors * preferences.vector)
                made = choice.preconditioning.make(analysis.system, setting)
            if (
                preferences.preconditioner == "auto"
                and isinstance(made, _CYCLES)
                and not made.coarsened
            ):
                raise Unsuitable(InputError("multigrid finds no aggregates in this matrix"))
            self._preconditioner = key, made
        return self._preconditioner[1]

    def spare_bytes(self) -> float:
        """What the current choice, its preconditioner and the trend leave of the budget."""
        made, preferences = self._preconditioner and self._preconditioner[1], self.preferences
        levels = made.nbytes if isinstance(made, _CYCLES) else 0
        trend = self._trend.nbytes if self._trend else 0
        return preferences.room - preferences.need(self.current) - levels - trend

    def trend(self, dtype: np.dtype, skewed: bool) -> Trend | None:
        """What earlier solves tell of the next. It takes at most half of the spare room."""
        analysis, preferences = self.analysis, self.preferences
        if not preferences.reused or self.current == DIRECT or self.singular:
            return None
        if self._trend is None or self._trend.dtype != dtype:
            self._trend, vector = None, dtype.itemsize * max(1, self.A.shape[0])
            capacity = int(min(DIRECTIONS, self.spare_bytes() / (4 * vector)))
            weights = self.A.range.make(np.sqrt, analysis.inverse_scale) if skewed else None
            if weights is not None and analysis.weights is not None:
                self.A.comm.each(np.multiply, weights, analysis.weights, weights)
            self._trend = Trend(self.A, dtype, weights, capacity) if capacity >= 4 else None
        return self._trend

    def _factors(self) -> Factorisation:
        factors = self._planned()
        if factors.cost == math.inf:
            raise BudgetError(
                'method="direct" needs more memory for its factors than the budget (hama.memory) '
                'leaves in one process; use "auto", which iterates where factors do not fit'
            )
        if not self._factored:
            self._preconditioner = self._trend = None
            factors.factor()
            self._factored = True
        return factors

    def _setting(self, dtype: np.dtype, definite: bool, taken: float) -> Setting:
        analysis, preferences = self.analysis, self.preferences
        return Setting(
            dtype,
            definite,
            analysis.inverse_scale,
            analysis.unit,
            analysis.saddle,
            self.near_nullspace,
            preferences.room - taken,
            preferences.process_room,
            self.hints,
            self.null is not None,
        )

    def describe(self) -> list[str]:
        """Lines for ``print(solver)``."""
        analysis, choice = self.analysis, self.current
        facts = {
            "Hermitian": analysis.hermitian,
            "saddle point": analysis.saddle,
            "rows that fix an unknown": analysis.fixed,
            "rows reweighted": analysis.weights,
            "singular": self.singular,
        }
        lines = [f"found: {', '.join(name for name, holds in facts.items() if holds) or 'general'}"]
        if choice == DIRECT and self.factorisation is not None:
            return [*lines, f"method: direct, at most {self.factorisation.nbytes:,.0f} bytes"]
        lines.append(f"method: {choice.method} with {choice.preconditioner or 'no preconditioner'}")
        made = self._preconditioner and self._preconditioner[1]
        return lines + (made.describe() if isinstance(made, _CYCLES) else [])


def _is_identity(M: LinOp) -> bool:
    return M.entrywise and M.factors is None
