"""A complete factorisation, on the one part that gathers the matrix.

Its cost is learnt in steps that each cost more: ``planning_cost``, ``estimate`` and ``demand``.
Costs are rough nanoseconds on two cores, and are infinite for factors that would not fit.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from ..direct.analysis import Demand, FactorAnalysis, in_memory
from ..direct.dense import DenseFactors, suits_lapack
from ..direct.factors import Factors
from ..direct.form import CsrRows, NotFinite
from ..kernels.blas import blas_threads, single_threaded_blas
from ..kernels.direct.front import HERMITIAN
from ..kernels.team import team_size
from ..once import once
from ..operators.central import Central, gathered_array
from ..operators.linop import LinOp
from ..operators.vector import Vector
from .setting import Setting

Array = np.ndarray

# How many times as fast as one core two are.
_SPEED_UP = 1.7
# Nanoseconds to factor a band: in all, for each row and for each entry. Then for a dense matrix: in
# all, for each entry, and times the cube of its rows.
_CALLS, _BAND_ROW, _BAND_ENTRY = 5e5, 50, 10
_DENSE_CALLS, _DENSE_ENTRY, _DENSE_CUBE = 2e5, 20, 1 / 80
# Bytes for each entry of a sparse matrix on its way to one part from others.
_GATHERED = 80
# The copies of a dense matrix that are held at once, on its way and while it is factored.
_SQUARES = 4
# With this added to its scaled diagonal, a singular matrix still solves systems that have a
# solution.
_SHIFT = 1e-9


def _is_dense(A: LinOp) -> bool:
    """An operator without entries is multiplied by the identity."""
    return not A.has_entries or suits_lapack(A.shape[0], A.entries)


def planning_cost(A: LinOp) -> float:
    """The least that factors can cost, which is that of a band. For a dense matrix it is all."""
    n = A.shape[0]
    if not _is_dense(A):
        return _CALLS + _BAND_ROW * n + _BAND_ENTRY * A.entries
    cubic = (4 if A.dtype.kind == "c" else 1) * _DENSE_CUBE * n**3
    return _DENSE_CALLS + _DENSE_ENTRY * n**2 + cubic


class Factorisation(Central):
    """M⁻¹ = A⁻¹, once ``factor`` has been called. Its methods and properties communicate."""

    has_adjoint = takes_columns = True

    def __init__(
        self,
        A: LinOp,
        setting: Setting,
        solves: float = math.inf,
        like: FactorAnalysis | None = None,
        hermitian: bool = False,
    ) -> None:
        """For few ``solves`` the factors may be in single precision, and need refinement.

        ``like`` is the ``analysis`` of other factors. Its ordering serves if A has its pattern.
        With ``hermitian``, any asymmetry of A is averaged away, so that the inertia holds.
        """
        self._like, self._hermitian = like, hermitian
        super().__init__(A.range, np.result_type(A.dtype, np.float64), None)
        self._solves, self._most_time = solves, math.inf
        self._A, self._room = A, setting.process_room
        self._dense = _is_dense(A)
        self._factors: Factors | None = None
        #: Whether A is singular to within rounding, so that a shifted copy was factored.
        self.singular = False
        #: The negative eigenvalues of a Hermitian A, if ``factor`` was asked for ``signs``. If it
        #: is ``singular``, zeros are not among them.
        self.negative = 0

    @once
    def _analysis(self) -> FactorAnalysis | None:
        """For the peer of the first part."""
        whole = self._A.rows().gathered()
        if whole is None:
            return None
        rows = CsrRows(whole := whole.astype(self.dtype, copy=False))
        if self._hermitian and rows.mirroring[0] != HERMITIAN:
            rows = CsrRows(whole / 2 + whole.conj().T / 2)
        analysis, like, self._like = FactorAnalysis(rows, room=self._room), self._like, None
        with suppress(NotFinite):  # ``factor`` meets it again.
            analysis = like.with_values(rows, self._room) if like else analysis
        analysis.solves = self._solves
        return analysis

    @property
    def analysis(self) -> FactorAnalysis | None:
        """For the ``like`` of later factors. It does not keep these alive."""
        return None if self._dense else self._analysis

    def _demand_by(self, ask: Callable[[FactorAnalysis], Demand]) -> Demand:
        A, n = self._A, self.shape[0]
        if self._dense:
            nbytes = n**2 * self.dtype.itemsize
            found = np.array(
                [planning_cost(A), _DENSE_CALLS / 2 + n**2, 2 * nbytes, _SQUARES * nbytes], float
            )
        else:
            found = np.array([0, 0, 0, _GATHERED * A.entries * (len(self.comm.peer_of) > 1)], float)
            if found[-1] <= self._room and self._analysis is not None:
                with suppress(NotFinite):  # ``factor`` then gives NaN, as any other method would.
                    found += ask(self._analysis)
            found = self.comm.agreed(found) / [_SPEED_UP, _SPEED_UP, 1, 1]
        demand = Demand(*found.tolist())
        return demand if demand.peak <= self._room else demand._replace(time=math.inf)

    @once
    def estimate(self) -> Demand:
        """To within about twice, in the time of a few products. Its time includes ordering."""
        return self._demand_by(FactorAnalysis.estimate)

    def give_up_beyond(self, cost: float) -> None:
        """Have ``demand`` end early, with an infinite time, if it sees that it would cost more."""
        self._most_time = _SPEED_UP * cost

    @once
    def demand(self) -> Demand:
        """From ordering the matrix. Its time is what is still to pay."""
        return self._demand_by(lambda analysis: analysis.demand_within(self._most_time))

    @property
    def cost(self) -> float:
        return self.demand.time

    @property
    def nbytes(self) -> float:
        """The most that is in use while the factors are made."""
        return self.demand.peak

    def factor(self, signs: bool = False) -> None:
        found = np.zeros(2, np.int64)
        whole = gathered_array(self._A, self.dtype) if self._dense else self._analysis
        if not self.comm.numbers[0]:
            try:
                self._factors = self._factored(whole, 0)
                if self._factors.undetermined() is not None:
                    self._factors = None
                    self._factors, found[0] = self._factored(whole, _SHIFT), True
                found[1] = signs and self._factors.negative_eigenvalues()
            except NotFinite:
                pass
        singular, self.negative = self.comm.agreed(found).tolist()
        self.singular = bool(singular)

    def _factored(self, whole: Array | FactorAnalysis | None, shift: float) -> Factors:
        if isinstance(whole, FactorAnalysis):
            return whole.factored(partial(in_memory, watch=self._heed), shift)
        assert whole is not None
        if self._hermitian:
            whole += whole.conj().T
            whole /= 2
        with blas_threads(team_size()) if team_size() > 1 else single_threaded_blas():
            return DenseFactors(whole, shift=shift)

    def _heed(self, done: float) -> None:
        self.comm.endpoint.check()

    def apply(self, x: Vector, y: Vector) -> None:
        self._solve(x, y, "N")

    def apply_adjoint(self, x: Vector, y: Vector) -> None:
        self._solve(x, y, "H")

    def _solve(self, x: Vector, y: Vector, trans: str) -> None:
        factors = self._factors
        self.function = (
            (lambda b: b * np.nan) if factors is None else partial(factors.apply, trans=trans)
        )
        super().apply(x, y)
