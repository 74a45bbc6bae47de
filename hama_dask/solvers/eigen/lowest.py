"""The lowest modes of Kx = λMx: LOBPCG, and the choice of its preconditioner.

The preconditioner stands for the inverse of K + sM. The shift s starts at zero. It grows if K has
negative eigenvalues, until the sum is positive definite, and falls if the wanted values are a
cluster far above zero. Costs are rough nanoseconds.
"""

import math
from dataclasses import replace

import numpy as np

from ...errors import BudgetError
from ...operators.composed import Diagonal
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ...preconditioners.blocks import BlockSolves
from ...preconditioners.factorisation import UNNOTICED, Factorisation, least_cost, planning_cost
from ...preconditioners.multigrid.hierarchy import Multigrid
from ...preconditioners.setting import Setting, Unsuitable
from ..linear.choices import PRECONDITIONERS
from ..stopping import Reason
from .accuracy import Accuracy, Pairs
from .lobpcg import BLOCKS, Lobpcg, block_width
from .pencil import Pencil
from .request import Request, StagedJournal

Array = np.ndarray
# The steps after which the shift and a factorisation are first considered again.
_LEG = 60
# The vectors that a pencil and its accuracy hold.
_VECTORS = 8
_FINAL = Reason.CONVERGED, Reason.NAN


def block_bytes(k: int, n: int, dtype: np.dtype) -> float:
    """What LOBPCG needs for k modes, beside its preconditioner."""
    return (BLOCKS * block_width(k) + k + _VECTORS) * n * np.result_type(dtype, float).itemsize


def starting_block(
    journal: StagedJournal, pencil: Pencil, request: Request, v0: Vector | None
) -> Vector:
    """That of a checkpoint, or else random columns after those of ``v0``, which has one a row."""
    if "block" in journal.resumed:
        return pencil.map.make(lambda rows: rows.T.copy(), journal.resumed.pop("block"))
    k = request.wanted.k
    low = request.wanted.which == "SA" or request.sigma is not None
    block = pencil.random(block_width(k), request.wanted.seed, low)
    if v0 is not None:
        given = pencil.map.make(lambda rows: np.atleast_2d(rows)[:k].T.copy(), v0)
        if low:
            pencil.tame(given)
        Diagonal(pencil.map, pencil.free).apply(given, given)
        sizes, noise = (pencil.comm.largest(_column_sizes, x) for x in (given, block))
        # A trace of the random columns stays, in case the given ones are not independent.
        for own, columns in zip(block, given, strict=True):
            own[:, : len(sizes)] *= 1e-13 / noise[: len(sizes)]
            own[:, : len(sizes)] += columns / np.where(sizes > 0, sizes, 1)
    return block


def _column_sizes(block: Array) -> Array:
    return abs(block).max(axis=0, initial=0)


def setting_for(A: LinOp, request: Request, definite: bool, taken: float) -> Setting:
    """For a preconditioner or a factorisation of A, beside ``taken`` bytes."""
    share = 1 - taken / request.room if request.room > 0 else 0
    room = Setting(request.wide, definite, room=request.room - taken)
    room = replace(room, process_room=request.process_room * share)
    if not (definite and A.has_entries):
        return room
    return replace(room, inverse_scale=A.range.make(lambda d: 1 / abs(d + (d == 0)), A.diagonal()))


class LowestModes:
    def __init__(
        self,
        journal: StagedJournal,
        pencil: Pencil,
        request: Request,
        given: LinOp | None,
        near_nullspace: Vector | None,
    ) -> None:
        self.journal, self.pencil, self.request = journal, pencil, request
        self.given, self.near_nullspace = given, near_nullspace
        self.automatic = request.preconditioner == "auto" and pencil.has_entries
        self.shift = journal.saved.get("shift", 0.0 if pencil.positive else 4 * pencil.highest)
        #: Values as far below zero as this may be zeros with rounding errors.
        self.zero = pencil.lift * pencil.typical
        #: What iterating has cost so far.
        self.spent = journal.saved.get("spent", 0.0)

    def run(self, v0: Vector | None) -> Pairs:
        journal, pencil, wanted = self.journal, self.pencil, self.request.wanted
        start, n = starting_block(journal, pencil, self.request, v0), pencil.map.size
        method = Lobpcg(journal, Accuracy(pencil, wanted.rtol), wanted.k, start)
        T, leg = self._factors() or self._preconditioner(), _LEG
        while True:
            journal.saved.update(shift=self.shift, spent=self.spent)
            first = len(journal.history)
            until = min(wanted.maxiter, first + leg if self.automatic else math.inf)
            bound = -math.inf if self.given else -self.shift - self.zero
            spread = 100 * self.zero if isinstance(T, Factorisation) else 0
            reason = method.run(T, until, max(200, 5 * math.sqrt(n)), bound, spread)
            if reason in _FINAL or len(journal.history) >= wanted.maxiter:
                return method.pairs(reason if reason in _FINAL else Reason.LIMIT)
            each = method.width * (3 * pencil.K.entries + 10 * n) + 1e6
            self.spent += (len(journal.history) - first) * each
            if self._move_shift(method.values, reason):
                del T
                T = self._factors() or self._preconditioner()
                continue
            if not isinstance(T, Factorisation) and (factors := self._factors()):
                T = factors
            elif reason is Reason.STALL:
                return method.pairs(reason)
            leg *= 2

    def _move_shift(self, values: Array, reason: Reason) -> bool:
        """Put -s a little below these Ritz values. Gives False if it is there already."""
        spread, distance = float(np.ptp(values)), float(values.min()) + self.shift
        if reason is Reason.NOT_POSITIVE_DEFINITE:
            self.shift -= 2 * distance
        elif self.automatic and distance > 10 * spread + 100 * self.zero:
            self.shift -= distance - max(2 * spread, distance / 1000)
        else:
            return False
        return True

    def _setting(self, shifted: LinOp) -> Setting:
        taken = block_bytes(self.request.wanted.k, self.pencil.map.size, self.request.dtype)
        setting = setting_for(shifted, self.request, True, taken)
        return replace(setting, near_nullspace=self.near_nullspace)

    def _factors(self) -> Factorisation | None:
        """A factorisation, if one fits and costs little beside what iterating has so far."""
        allowance, named = max(UNNOTICED, 2 * self.spent), self.request.preconditioner == "direct"
        if not named and not (self.automatic and planning_cost(self.pencil.K) <= allowance):
            return None
        step = 1e-8 * self.pencil.typical
        while True:
            shifted = self.pencil.shifted(self.shift, self.pencil.lift)
            setting = self._setting(shifted)
            if not named and least_cost(shifted, setting, allowance) > allowance:
                return None
            factors = Factorisation(shifted, setting)
            if named and factors.cost == math.inf:
                raise BudgetError("the factors need more memory than the budget (hama.memory)")
            if not named and factors.cost > allowance:
                return None
            factors.factor(signs=True)
            # An exact inverse would hide negative eigenvalues that lie far from zero.
            if not factors.indefinite or self.shift > 1e30 * self.pencil.highest:
                return factors
            self.shift, step = self.shift + step, 10 * step

    def _preconditioner(self) -> LinOp:
        pencil, name = self.pencil, self.request.preconditioner
        if self.given is not None:
            return self.given
        if name == "amg" or (self.automatic and pencil.K.sparse):
            try:
                return self._multigrid()
            except Unsuitable as problem:
                if name == "amg":
                    raise problem.error from None
        shifted = pencil.shifted(self.shift, pencil.lift)
        if self.request.blocks is not None:
            return _EachColumn(BlockSolves(shifted, self.request.blocks))
        setting = self._setting(shifted)
        if name in ("auto", "jacobi", None):
            return Diagonal(pencil.map, setting.inverse_scale if name else None)
        T = PRECONDITIONERS[name].make(shifted, setting)
        return T if T.takes_columns else _EachColumn(T)

    def _multigrid(self) -> LinOp:
        """It allows a singular matrix, so no row is lifted."""
        shifted, request = self.pencil.shifted(self.shift), self.request
        setting = self._setting(shifted)
        # A cycle holds about two blocks of its own.
        held = 2 * block_width(request.wanted.k) * shifted.shape[0] * request.wide.itemsize
        return Multigrid(shifted, replace(setting, room=setting.room - held, singular=True))


class _EachColumn(LinOp):
    """An operator that takes one vector at a time, applied to several."""

    def __init__(self, A: LinOp) -> None:
        super().__init__(A.range, A.domain, A.dtype)
        self.A = A

    def apply(self, x: Vector, y: Vector) -> None:
        source, target = self.domain.zeros(x.dtype), self.range.zeros(x.dtype)
        for j in range(x[0].shape[1]):
            self.comm.each(np.copyto, source, x.rows(np.s_[:, j]))
            self.A.apply(source, target)
            self.comm.each(np.copyto, y.rows(np.s_[:, j]), target)
