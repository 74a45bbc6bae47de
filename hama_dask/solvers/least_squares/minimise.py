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
from .. import lengths
from ..linear.system import System, Systems
from ..stopping import Monitor, Reason, Stopping
from .dependence import Dependence
from .problem import LAG, Problem, Scaling
from .together import Course, Outcome, solve_in_groups

# Columns whose lengths differ by less than this gain too little from scaling to pay for it.
_UNEVEN = 30
# With damping of at least this share of the longest column, LSQR itself clears the null space.
_FIRM = 1e-4
# A cosine below this, divided by the condition number, leaves the least residual to eight digits.
_LEAST = 1e-4
# This share of a sparse matrix's rows may be tiny by chance, so they are weighted only if need be.
_FEW = 0.02


def minimise(
    damp: float,
    width: int,
    room: float,
    stopping: Stopping,
    journal: Journal,
    A: LinOp,
    b: Vector,
    x0: Vector | None = None,
) -> dict[str, Any]:
    """Up to ``width`` rows of b advance together. A null space's basis may take ``room`` bytes."""
    systems = Systems(stopping, journal, A, b, x0, "b")
    minimiser = _Minimiser(A, damp, room, stray=bool(damp and x0))
    # With damping, the answer has nothing in the null space, wherever it started.
    anchors = [None if x0 is None or damp else x0.rows(row) for row in systems.rows]
    solve_in_groups(systems, width, lambda i, system: minimiser.course(system, anchors[i]))
    return systems.results()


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
        self._scalings: dict[str, Scaling] = {}

    def long_ones_may_do(self) -> bool:
        """Whether there are more long columns than rows, so that short ones may not be needed."""
        least = self.longest / _UNEVEN
        return self.A.comm.total(lambda d: int((d > least).sum()), self.lengths) > self.A.shape[0]

    def scaling(self, shared: str = "none") -> Scaling:
        """Each column gets length 1, except that "none", "all" or the "dependent" ones share the
        factor of the longest among them."""
        if shared not in self._scalings:
            marks: Vector | bool = shared == "all"
            if shared == "dependent" and self.dependence:
                marks = self.dependence.involved
            top = self.A.comm.largest(lambda d, m: d.max(initial=0, where=m), self.lengths, marks)
            factors = lengths.inverse(self.A.domain.make(np.where, marks, top, self.lengths))
            self._scalings[shared] = Scaling.of(self.lengths, factors)
        return self._scalings[shared]


class _Minimiser:
    """Its courses leave marks in ``monitor.saved``, from which a resumed one finds its place."""

    def __init__(self, A: LinOp, damp: float, room: float, stray: bool) -> None:
        self.A, self.comm, self.damp, self.room = A, A.comm, damp, room
        #: Whether x may start with a part in the null space, which the damped answer lacks.
        self.stray = stray
        self.columns, self.weights = _Columns(A, damp), lengths.evening_weights(A)
        self.light = self.weights and lengths.light_rows(self.weights)
        #: The columns once the rows are weighted, if the rows have proved to need that.
        self.weighted: _Columns | None = None

    def course(self, system: System, x0: Vector | None) -> Course[Outcome]:
        if x0 and not system.monitor.b_norm:
            _start_without_b(system, x0)
        light = self.light
        few = not light or self.comm.total(np.count_nonzero, light) <= _FEW * self.A.shape[0]
        if few and "consistent" not in system.monitor.journal.resumed:
            problem = Problem(system, self.damp, None, False)
            reason = yield from self._nearest(problem, x0, self.columns)
            if not (light and reason is Reason.CONVERGED and self._overlooked(problem, light)):
                return reason, problem.residual
        return (yield from self._with_uneven_rows(system, x0))

    def _overlooked(self, problem: Problem, light: Vector) -> bool:
        """Whether the residual may have passed only because some rows are so light."""
        system, weights, make = problem.system, self.weights, light.map.make
        system.residual(r := system.b.zeros())
        if lengths.length(make(np.multiply, r, light)) > problem.residual / 2:
            return True
        misfit, size = (lengths.length(make(np.multiply, y, weights)) for y in (r, system.b))
        allowed = _consistent(system)
        return problem.residual <= allowed * system.monitor.b_norm and misfit > LAG * allowed * size

    def _with_uneven_rows(self, system: System, x0: Vector | None) -> Course[Outcome]:
        A, weights, monitor = self.A, self.weights, system.monitor
        assert weights is not None
        untried = not (self.weighted or self.damp)
        if untried and lengths.rows_are_to_blame(A, weights, self.columns.sums):
            self.weighted = _Columns(RowScaled(weights, A), 0)
        if self.weighted and monitor.journal.resumed.pop("consistent", True):
            monitor.saved.update(consistent=True, shared=False)
            problem = Problem(system, 0, weights, True)
            reason = yield from self._nearest(problem, x0, self.weighted)
            if reason is not Reason.CONVERGED or problem.misfit <= _consistent(system):
                return reason, problem.residual
        monitor.saved.update(consistent=False, shared=False)
        problem = Problem(system, self.damp, weights, False)
        reason = yield from self._nearest(problem, x0, self.columns, self.weighted)
        return reason, problem.residual

    def _nearest(
        self,
        problem: Problem,
        x0: Vector | None,
        columns: _Columns,
        weighted: _Columns | None = None,
    ) -> Course[Reason]:
        """Bring x to the minimiser that is nearest to x0.

        With ``weighted``, the rows are in different units and the problem leaves them so.
        """
        monitor, resumed = problem.system.monitor, problem.system.monitor.journal.resumed
        firm = (firmness := self.damp / (columns.longest or 1)) >= _FIRM
        # No singular value of the stacked matrix lies below the damping.
        problem.aim = max(problem.aim, _LEAST * firmness)
        # An error in the null space shows in the gradient only times firmness².
        strict = problem.cosine * min(1, 100 * firmness**2)
        if firm and self.stray:
            problem.cosine = strict
        plain = not weighted and (firm or not self.stray)
        if plain and columns.spread <= _UNEVEN:
            return (yield _limited(problem))
        if plain and "scaled" not in resumed and columns.long_ones_may_do():
            problem.scale(columns.scaling("all"))
            if (reason := (yield _limited(problem, _half_left(monitor)))) is not Reason.STALL:
                return reason
        # A checkpoint marked "shared" was taken while dependent columns shared one factor.
        monitor.saved["scaled"], resuming = True, resumed.pop("shared", False)
        monitor.saved["shared"] = resuming
        problem.scale(columns.scaling())
        if firm:
            problem.cosine = strict
            return (yield _limited(problem))
        reason = Reason.CONVERGED if resuming else (yield _limited(problem))
        if reason not in (Reason.CONVERGED, Reason.LIMIT) or not (monitor.iterations or self.stray):
            return reason
        if columns.dependence is None:
            factors, most = columns.scaling().factors, 4 * monitor.iterations + 500
            columns.dependence = Dependence(columns.A, factors, problem.system.x.dtype, most)
        dependence = columns.dependence
        if weighted and dependence.hides_rows(weighted.A, weighted.lengths):
            return Reason.STAGNATION if reason is Reason.CONVERGED else reason
        if weighted:
            problem.cosine = min(problem.cosine, _LEAST / dependence.condition)
        if not dependence.nullity:
            return (yield _limited(problem))
        problem.cosine = max(problem.cosine, dependence.rounding)
        return (yield from self._without_null_space(problem, x0, columns, resuming))

    def _without_null_space(
        self, problem: Problem, x0: Vector | None, columns: _Columns, resuming: bool
    ) -> Course[Reason]:
        monitor, x, dependence = problem.system.monitor, problem.system.x, columns.dependence
        assert dependence is not None
        involved, affordable = dependence.involved, dependence.affordable(self.room)
        spread = lengths.spread(x.map.make(np.multiply, columns.lengths, involved))
        if spread <= 1 + 1e-12 and not (resuming or self.stray):
            return (yield _limited(problem))
        anchor = x.map.make(np.divide, x0.astype(x.dtype), monitor.unit) if x0 else x.zeros()
        if not (affordable and dependence.nullity < spread and dependence.find_basis(self.room)):
            if monitor.iterations >= monitor.stopping.maxiter:
                return Reason.LIMIT
            if not resuming:
                self.comm.each(lambda x, a, m: np.copyto(x, a, where=m), x, anchor, involved)
            monitor.saved["shared"] = True
            problem.scale(columns.scaling("dependent"))
            most = min(_half_left(monitor), dependence.nullity * dependence.steps)
            reason = yield _limited(problem, most if affordable else math.inf)
            if reason not in (Reason.STALL, Reason.STAGNATION):
                return reason
            if not dependence.find_basis(self.room):
                return (yield _limited(problem))
            monitor.saved["shared"] = False
            problem.scale(columns.scaling())
        problem.adjust = partial(dependence.shorten, x, anchor)
        return (yield _limited(problem))


def _start_without_b(system: System, x0: Vector) -> None:
    """With b = 0, the answer is x0's part in the null space, and Ax0 sets the tolerance."""
    comm, monitor, start = system.A.comm, system.monitor, x0.astype(system.x.dtype)
    system.A.apply(start, image := system.b.zeros())
    monitor.b_norm = lengths.length(image)
    monitor.tolerance = max(monitor.tolerance, monitor.stopping.rtol * monitor.b_norm)
    monitor.gauge.tolerance = monitor.tolerance
    if not comm.largest(magnitude, system.x):
        comm.each(np.copyto, system.x, start)


def _limited(problem: Problem, most: float = math.inf) -> Problem:
    """The problem, whose next run stalls after ``most`` steps."""
    problem.system.monitor.allow(math.inf, most)
    return problem


def _half_left(monitor: Monitor) -> float:
    return (monitor.stopping.maxiter - monitor.iterations) / 2


def _consistent(system: System) -> float:
    """The relative residual at which a system counts as solved."""
    monitor = system.monitor
    return max(
        monitor.tolerance / (monitor.b_norm or 1), 10 * float(np.finfo(system.precision).eps)
    )
