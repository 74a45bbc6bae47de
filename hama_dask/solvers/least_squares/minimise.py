"""The least residual, and the minimiser that is nearest to the start.

Columns of like lengths need only LSQR, whose steps never enter the null space. Others are scaled,
and then the steps do. If there is a null space, we mend that in one of two ways. With a basis of it
we move x back, which costs a solve for each dimension. Or we solve again with one factor for all
the columns that depend on others, which is slow if their lengths differ much.

Rows in very different units are first given one size. If the system then proves consistent, that
has changed no solution. If not, we go on from there with the rows as they are.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from ...kernels.vector.vectors import magnitude
from ...operators.composed import RowScaled
from ...operators.journal import Journal
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..linear.system import System, each_system
from ..stopping import Monitor, Reason, Stopping
from . import lengths
from .dependence import Dependence
from .lsqr import LAG, Lsqr

# Columns whose lengths differ by less than this gain too little from scaling to pay for it.
_UNEVEN = 30
# Damping of at least this share of the longest column holds the null space down by itself.
_FIRM = 1e-4
# With the tolerance on the cosine at this over the condition number, the residual is the least to
# about eight digits.
_LEAST = 1e-4
# This share of a sparse matrix's rows may be tiny by chance, so they are weighted only if need be.
_FEW = 0.02


def minimise(
    damp: float,
    room: float,
    stopping: Stopping,
    journal: Journal,
    A: LinOp,
    b: Vector,
    x0: Vector | None = None,
) -> dict[str, Any]:
    """``room`` is the bytes that a basis of the null space may take."""
    return each_system(_Minimiser(A, damp, room).solve, stopping, journal, A, b, x0)


class _Columns:
    """What is known of an operator's columns. It serves every right-hand side."""

    def __init__(self, A: LinOp, damp: float) -> None:
        self.A, self.sums = A, lengths.column_sums(A)
        self.lengths = A.domain.make(np.hypot, self.sums, damp) if damp else self.sums
        if lengths.spread(self.lengths) > _UNEVEN:
            self.lengths = A.domain.make(np.hypot, lengths.column_lengths(A, self.sums), damp)
        self.spread = lengths.spread(self.lengths)
        self.longest = A.comm.largest(magnitude, self.lengths)
        self.dependence: Dependence | None = None

    def long_ones_may_do(self) -> bool:
        """Whether there are more long columns than rows, so that short ones may not be needed."""
        least = self.longest / _UNEVEN
        return self.A.comm.total(lambda d: int((d > least).sum()), self.lengths) > self.A.shape[0]

    def factors(self, together: Vector | bool = False) -> Vector:
        """They scale each column to length 1, but those ``together`` as the longest of them."""
        top = self.A.comm.largest(lambda d, m: d.max(initial=0, where=m), self.lengths, together)
        return lengths.inverse(self.A.domain.make(np.where, together, top, self.lengths))


class _Minimiser:
    def __init__(self, A: LinOp, damp: float, room: float) -> None:
        self.A, self.comm, self.damp, self.room = A, A.comm, damp, room
        self.columns, self.weights = _Columns(A, damp), lengths.row_weights(A)
        #: The columns once the rows are weighted, if the rows have proved to need that.
        self.weighted: _Columns | None = None

    def solve(self, system: System) -> tuple[Reason, float]:
        monitor, resumed = system.monitor, system.monitor.journal.resumed
        if self.weights or self.columns.spread > _UNEVEN:
            # The answer differs from the anchor by nothing in the null space. With damping, the
            # answer itself has nothing there.
            anchor = system.x.zeros() if self.damp else resumed.pop("anchor", None)
            monitor.saved["anchor"] = anchor or system.x.copy()
        light = self.weights and lengths.light_rows(self.weights)
        few = not light or self.comm.total(np.count_nonzero, light) <= _FEW * self.A.shape[0]
        if few and "consistent" not in resumed:
            run = Lsqr(system, self.damp, None, False)
            reason = self._shortest(run, self.columns)
            if not (light and reason is Reason.CONVERGED and self._overlooked(run, light)):
                return reason, run.residual
        return self._with_uneven_rows(system)

    def _overlooked(self, run: Lsqr, light: Vector) -> bool:
        """Whether the residual may have passed only because some rows are so light."""
        system, weights, make = run.system, self.weights, light.map.make
        system.residual(r := system.b.zeros())
        if lengths.length(make(np.multiply, r, light)) > run.residual / 2:
            return True
        misfit, size = (lengths.length(make(np.multiply, y, weights)) for y in (r, system.b))
        allowed = _consistent(system)
        return run.residual <= allowed * system.monitor.b_norm and misfit > LAG * allowed * size

    def _with_uneven_rows(self, system: System) -> tuple[Reason, float]:
        A, weights, monitor = self.A, self.weights, system.monitor
        assert weights is not None
        untried = not (self.weighted or self.damp)
        if untried and lengths.rows_are_to_blame(A, weights, self.columns.sums):
            self.weighted = _Columns(RowScaled(weights, A), 0)
        if self.weighted and monitor.journal.resumed.pop("consistent", True):
            monitor.saved.update(consistent=True, together=False)
            run = Lsqr(system, 0, weights, True)
            reason = self._shortest(run, self.weighted)
            if reason is not Reason.CONVERGED or run.misfit <= _consistent(system):
                return reason, run.residual
        monitor.saved.update(consistent=False, together=False)
        run = Lsqr(system, self.damp, weights, False)
        return self._shortest(run, self.columns, self.weighted), run.residual

    def _shortest(self, run: Lsqr, columns: _Columns, weighted: _Columns | None = None) -> Reason:
        """Bring x to the minimiser of ``run`` that is nearest to the anchor.

        With ``weighted``, the rows are in different units and ``run`` leaves them so.
        """
        monitor, resumed = run.system.monitor, run.system.monitor.journal.resumed
        if columns.spread <= _UNEVEN and not weighted:
            return run.run()
        if not weighted and "scaled" not in resumed and columns.long_ones_may_do():
            run.scale(columns.lengths, columns.factors(together=True))
            if (reason := run.run(most=_half_left(monitor))) is not Reason.STALL:
                return reason
        monitor.saved["scaled"], resuming = True, resumed.pop("together", False)
        run.scale(columns.lengths, factors := columns.factors())
        if (firmness := self.damp / columns.longest) >= _FIRM:
            # An error in the null space shows in the gradient only times firmness².
            run.cosine = min(run.cosine, 100 * run.cosine * firmness**2)
            return run.run()
        reason = Reason.CONVERGED if resuming else run.run()
        if reason not in (Reason.CONVERGED, Reason.LIMIT) or not monitor.iterations:
            return reason
        if columns.dependence is None:
            most = 4 * monitor.iterations + 500
            columns.dependence = Dependence(columns.A, factors, run.system.x.dtype, most)
        dependence = columns.dependence
        if weighted and dependence.hides_rows(weighted.A, weighted.lengths):
            return Reason.STAGNATION if reason is Reason.CONVERGED else reason
        if weighted or not monitor.stopping.strict:
            run.cosine = min(run.cosine, _LEAST / dependence.condition)
        if not dependence.nullity:
            return run.run()
        run.cosine = max(run.cosine, dependence.rounding)
        return self._without_null_space(run, columns, dependence, resuming)

    def _without_null_space(
        self, run: Lsqr, columns: _Columns, dependence: Dependence, resuming: bool
    ) -> Reason:
        monitor, x, involved = run.system.monitor, run.system.x, dependence.involved()
        anchor, affordable = monitor.saved["anchor"], dependence.affordable(self.room)
        spread = lengths.spread(x.map.make(np.multiply, columns.lengths, involved))
        if spread <= 1 + 1e-12 and not resuming:
            return run.run()
        if not (affordable and dependence.nullity < spread and dependence.find_basis(self.room)):
            if monitor.iterations >= monitor.stopping.maxiter:
                return Reason.LIMIT
            if not resuming:
                self.comm.each(lambda x, a, m: np.copyto(x, a, where=m), x, anchor, involved)
            monitor.saved["together"] = True
            run.scale(columns.lengths, columns.factors(involved))
            most = min(_half_left(monitor), dependence.nullity * dependence.steps)
            reason = run.run(most=most if affordable else math.inf)
            if reason not in (Reason.STALL, Reason.STAGNATION):
                return reason
            if not dependence.find_basis(self.room):
                return run.run()
            run.scale(columns.lengths, columns.factors())
        return run.run(partial(dependence.shorten, x, anchor))


def _half_left(monitor: Monitor) -> float:
    return (monitor.stopping.maxiter - monitor.iterations) / 2


def _consistent(system: System) -> float:
    """The relative residual at which a system counts as solved."""
    monitor = system.monitor
    return max(
        monitor.tolerance / (monitor.b_norm or 1), 10 * float(np.finfo(system.precision).eps)
    )
