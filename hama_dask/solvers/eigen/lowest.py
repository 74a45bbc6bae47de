"""The lowest values of a pencil without factors: LOBPCG, and its preconditioner.

That stands for the inverse of K + sM. The shift s starts at zero. It grows if K has negative
eigenvalues, until the sum is positive definite, and falls if the wanted values are a cluster far
above zero.
"""

import math
from dataclasses import replace

import numpy as np

from ...operators.composed import Diagonal
from ...operators.journal import Journal
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ...preconditioners.blocks import BlockSolves
from ...preconditioners.multigrid.hierarchy import Multigrid
from ...preconditioners.setting import Setting, Unsuitable
from ..linear.choices import PRECONDITIONERS
from ..stopping import Reason
from .accuracy import Accuracy, Pairs
from .lobpcg import Lobpcg, starting_block
from .pencil import Pencil
from .request import EigenRequest, Place, block_width
from .shifted import nearer

Array = np.ndarray
# The steps after which the shift is considered again: twice what a good preconditioner needs.
_LEG = 60
# LOBPCG stalls after this many steps without progress. With a poor preconditioner its steps grow
# with the side of a mesh, so it may also take so many times √n.
_PATIENCE, _PATIENCE_A_SIDE = 200, 5
# A shift stays this many times the rounding errors below the values, so that it is surely below.
_CLEAR_OF_ROUNDING = 10


class LowestModes:
    """LOBPCG in legs, between which the shift of its preconditioner may move."""

    def __init__(
        self,
        journal: Journal,
        place: Place,
        pencil: Pencil,
        request: EigenRequest,
        given: LinOp | None,
        near_nullspace: Vector | None,
    ) -> None:
        self.journal, self.pencil, self.request = journal, pencil, request
        self.given, self.near_nullspace = given, near_nullspace
        self.automatic = request.preconditioner == "auto" and pencil.has_entries
        self.place, self.shift = place, pencil.first_shift() if place.shift is None else place.shift

    def run(self, v0: Vector | None, until: float) -> Pairs:
        """It stops at step ``until``."""
        journal, pencil, wanted = self.journal, self.pencil, self.request.wanted
        start = starting_block(journal, pencil, wanted, v0)
        method = Lobpcg(journal, Accuracy(pencil, wanted.rtol), wanted.k, start)
        T, leg = self._preconditioner(), _LEG if self.automatic else math.inf
        patience = max(_PATIENCE, _PATIENCE_A_SIDE * math.sqrt(pencil.map.size))
        while True:
            self.place.shift = self.shift
            bound = -math.inf if self.given else -self.shift - pencil.zero
            reason = method.run(T, min(until, len(journal.history) + leg), patience, bound)
            if reason in (Reason.CONVERGED, Reason.NAN):
                return method.pairs(reason)
            if len(journal.history) >= until:
                return method.pairs(Reason.LIMIT)
            if self._move_shift(method.values, reason):
                del T
                T = self._preconditioner()
            elif reason is Reason.STALL:
                return method.pairs(reason)
            else:
                leg *= 2

    def _move_shift(self, values: Array, reason: Reason) -> bool:
        """Put -s a little below these Ritz values. Gives False if it is there already."""
        spread = float(np.ptp(values)) + _CLEAR_OF_ROUNDING * self.pencil.zero
        distance = float(values.min()) + self.shift
        if reason is Reason.NOT_POSITIVE_DEFINITE:
            self.shift -= 2 * distance
        elif self.automatic and (below := nearer(distance, spread)):
            self.shift -= distance - below
        else:
            return False
        return True

    def _setting(self, shifted: LinOp) -> Setting:
        setting = replace(
            self.request.setting(shifted.shape[0]), near_nullspace=self.near_nullspace
        )
        if not shifted.has_entries:
            return setting
        inverses = shifted.range.make(lambda d: 1 / abs(d + (d == 0)), shifted.diagonal())
        return replace(setting, inverse_scale=inverses)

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
