"""What is set up once for a matrix: its analysis, preconditioner or factors, and trend."""

from functools import partial
from typing import Any

import numpy as np

from ...errors import InputError
from ...once import once
from ...operators.composed import Diagonal, Product, RowScaled
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ...preconditioners.blocks import BlockSolves
from ...preconditioners.multigrid.grouping import Grouping
from ...preconditioners.multigrid.hierarchy import Multigrid, set_up_bytes
from ...preconditioners.multigrid.stiff import has_stiff_fields
from ...preconditioners.saddle import SaddlePoint
from ...preconditioners.setting import Setting, Unsuitable
from .accuracy import Reach
from .analysis import Analysis
from .attempt import Route
from .character import Character
from .choices import DIRECT, GIVEN, METHODS, Choice, Preferences
from .factoring import Factoring
from .nullspace import NullSpace, Projected
from .trend import DIRECTIONS, Trend

# Beyond this spread of the rows' scales, methods that minimise a residual need the rows balanced.
_UNBALANCED = 1e4
# A trend with fewer directions is not worth keeping.
_FEWEST_DIRECTIONS = 4
_CYCLES = Multigrid, SaddlePoint


class Equipment:
    """It holds one preconditioner at a time, within the budget."""

    def __init__(
        self,
        preferences: Preferences,
        A: LinOp,
        hints: list[dict[str, Any]],
        M: LinOp | None = None,
        nullspace: Vector | str | None = None,
        near_nullspace: Vector | None = None,
    ) -> None:
        self.preferences, self._given = preferences, M
        self._hints = hints if preferences.reused else []
        factoring = preferences.method == "direct" or preferences.preconditioner == "ilu"
        if (factoring or preferences.blocks is not None) and not A.has_entries:
            raise InputError(
                '"direct", "ilu" and BlockPreconditioner need a matrix, or a sum of matrices'
            )
        self.near_nullspace = near_nullspace
        if near_nullspace is None and isinstance(nullspace, Vector):
            self.near_nullspace = nullspace
        self.analysis = analysis = Analysis(A)
        self.character, self.sensitivity = Character(analysis), analysis.sensitivity()
        first_hints = self._hints[0] if self._hints else {}
        self.factoring = Factoring(analysis, self.character, preferences, first_hints)
        self.null = null = NullSpace.find(analysis, nullspace, self.examine)
        inexact = null is not None and (null.given or A.dtype != analysis.dtype)
        #: The matrix whose residual counts.
        self.A = Projected(A, null) if null is not None and inexact and null.left else A
        self._trend: Trend | None = None
        self._made: tuple[Any, LinOp] | None = None

    def examine(self) -> None:
        """Complete the analysis, for iterating. Communicates."""
        analysis, preferences = self.analysis, self.preferences
        # The caller's preconditioner, and a solve that factors began, need the rows as they are.
        own = preferences.preconditioner != GIVEN and not self.factoring.inverse
        before = analysis.inverse_scale
        analysis.examine(own, preferences.room)
        if analysis.inverse_scale is not before or analysis.weights:
            self.sensitivity = analysis.sensitivity()

    @property
    def singular(self) -> bool:
        return self.null is not None or self.factoring.singular

    @property
    def cycle(self) -> Multigrid | SaddlePoint | None:
        """The preconditioner, if that is multigrid."""
        made = self._made and self._made[1]
        return made if isinstance(made, _CYCLES) else None

    @property
    def visited(self) -> int:
        """The entries that a cycle visits, or 0 without multigrid."""
        return self.cycle.visited if self.cycle else 0

    @property
    def has_nodes(self) -> bool:
        """Whether multigrid has found several unknowns at each point."""
        return not getattr(self.cycle, "scalar", True)

    @property
    def nbytes(self) -> float:
        """Of the levels, the factors and the trend."""
        held = self.cycle, self.factoring, self._trend
        return sum(thing.nbytes for thing in held if thing is not None)

    def suits_multigrid(self) -> bool:
        """Whether multigrid knows the motions that cost little energy. Communicates."""
        return self.near_nullspace is not None or self.character.is_like_diffusion

    @once
    def favours_multigrid(self) -> bool:
        """Whether it should beat ILU: where it can find the smooth vectors. Communicates."""
        A, analysis = self.analysis.A, self.analysis
        if self.suits_multigrid() or not (analysis.positive and A.has_entries and A.sparse):
            return True
        # With no room to look at the rows, there is none for ILU either.
        if self.character.has_smooth_constants or set_up_bytes(A) > self.preferences.room:
            return True
        rows, symmetric = A.rows(), analysis.hermitian and A.dtype.kind != "c"
        if symmetric and has_stiff_fields(rows, A.diagonal()):
            return True
        return not Grouping.finest(A.range, rows.inner, None, analysis.hermitian).scalar

    def reach(self, choice: Choice) -> Reach:
        """Communicates."""
        if choice.preconditioner == "amg" and (self.analysis.saddle or self.suits_multigrid()):
            blind_to_rotations = self.has_nodes and self.near_nullspace is None
            return Reach.LOCAL if blind_to_rotations else Reach.GLOBAL
        return Reach.EXACT if choice == DIRECT else Reach.LOCAL

    def bounds_errors(self) -> bool:
        """Whether a residual bounds the error before it has become rounding. Communicates."""
        return self.sensitivity.is_known or self.analysis.coupling() < 1

    def has(self, choice: Choice) -> bool:
        """Whether the choice's set-up has been paid for."""
        return self._made is not None and self._made[0][0] == choice.preconditioner

    def route(self, choice: Choice, dtype: np.dtype) -> Route:
        """How a choice sees the system, with vectors of ``dtype``."""
        analysis, method = self.analysis, METHODS[choice.method]
        M = self.preconditioner(choice, dtype)
        left = None if choice == DIRECT else analysis.weights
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
        A = self.A if left is None else RowScaled(left, self.A)
        return Route(improve or method.improve, A, M, self.reach(choice), left, method.current)

    def preconditioner(self, choice: Choice, dtype: np.dtype) -> LinOp:
        """It may raise ``Unsuitable``."""
        if choice == DIRECT:
            self._made = self._trend = None
            return self.factoring.factors()
        if self._given is not None:
            return self._given
        analysis, preferences = self.analysis, self.preferences
        definite = METHODS[choice.method].hermitian
        key = choice.preconditioner, dtype, definite and preferences.blocks is None
        if self._made is None or self._made[0] != key:
            self._made = self._trend = None  # The new one may need their room.
            if preferences.blocks is not None:
                made: LinOp = BlockSolves(analysis.A, preferences.blocks)
            else:
                setting = self._setting(dtype, definite, choice.vectors * preferences.vector)
                made = choice.preconditioning.make(analysis.system, setting)
            flat = isinstance(made, _CYCLES) and not made.coarsened
            if flat and preferences.preconditioner == "auto":
                raise Unsuitable(InputError("multigrid finds no aggregates in this matrix"))
            self._made = key, made
        return self._made[1]

    def spare_bytes(self, choice: Choice) -> float:
        """What a choice and all that is held leave of the budget."""
        return self.preferences.room - self.preferences.need(choice) - self.nbytes

    def trend(self, choice: Choice, dtype: np.dtype, skewed: bool) -> Trend | None:
        """What earlier solves tell of the next. It takes at most half of the spare room."""
        analysis = self.analysis
        if not self.preferences.reused or choice == DIRECT or self.singular:
            return None
        if self._trend is None or self._trend.dtype != dtype:
            self._trend, vector = None, dtype.itemsize * max(1, self.A.shape[0])
            capacity = int(min(DIRECTIONS, self.spare_bytes(choice) / (4 * vector)))
            weights = self.A.range.make(np.sqrt, analysis.inverse_scale) if skewed else None
            if weights is not None and analysis.weights is not None:
                self.A.comm.each(np.multiply, weights, analysis.weights, weights)
            self._trend = (
                Trend(self.A, dtype, weights, capacity) if capacity >= _FEWEST_DIRECTIONS else None
            )
        return self._trend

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
            self._hints,
            self.null is not None,
        )
