"""The least residual, and the minimiser that is nearest to the start.

Rows in very different units:

1. If few are light, solve as they are, and see whether those were overlooked.
2. Give all rows one size. If the system then proves consistent, that has changed no solution.
3. Otherwise go on from there with the rows as they are.

Columns, within each of those steps:

1. LSQR's steps never enter the null space while the columns share one factor. That is how it runs
   if their lengths are alike, and how it first tries if the long ones alone may do.
2. Otherwise each column is scaled to length 1, and the null space is searched for afterwards.
3. If there is one, x is moved within it, at the cost of a solve for each dimension. Where it is too
   large for that, we solve again with one factor for all the columns that depend on others.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...kernels.vector.vectors import magnitude
from ...operators.journal import Journal
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..linear.system import System, Systems
from ..scaling.lengths import length, spread
from ..stopping import Reason, Stopping
from .columns import Columns, ColumnScaling
from .group import Group
from .null_basis import NullBasis
from .null_space import SampledNullSpace
from .problem import Problem
from .rows import UnevenRows

# A nearly dependent column shows in the residual and in its cosine only times its singular value.
# So by default both must fall this far, which is about where QR calls a column dependent.
_RESOLVED = 1e-14
# A cosine below this, divided by the condition number, leaves the least residual to eight digits.
_LEAST = 1e-4
# With damping of at least this share of the longest column, LSQR itself clears the null space.
_FIRM = 1e-4
# What x has in the null space shows in the gradient only times that share squared. It may then be
# left this many times as large as rtol.
_NULL_SLACK = 100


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
    rules = _Rules(A, damp, room, stopping, damps_x0=bool(damp and x0))
    while len(systems.ended) < len(systems.rows):
        group = Group(systems, width)
        for system in group.systems:
            if system.x0 and not damp and not system.monitor.b_norm:
                _start_without_b(system, system.x0)
        rules.solve(group)
        group.end()
    return systems.results()


class _Rules:
    """They record each system's ``PlaceInRules``, from which a resumed run goes on."""

    def __init__(
        self, A: LinOp, damp: float, room: float, stopping: Stopping, damps_x0: bool
    ) -> None:
        self.room, self.rtol = room, stopping.rtol
        single = A.dtype in (np.float32, np.complex64)
        #: See ``Problem.aim``.
        self.aim = math.inf if single or stopping.strict else _RESOLVED
        #: Whether x may start with a part in the null space, which the damped answer lacks.
        self.starts_in_null_space = damps_x0
        self.columns, self.rows = Columns(A, damp), UnevenRows.of(A)
        #: The columns once all rows have one size, if that helps.
        self.weighted: Columns | None = None
        if self.rows and not damp and self.rows.have_own_units():
            self.weighted = Columns(A, 0, self.rows.weights)
        self._null_spaces: dict[Columns, SampledNullSpace] = {}

    def solve(self, group: Group) -> None:
        """The rules for rows."""
        if (rows := self.rows) is None:
            self._solve_columns(group, group.systems, self.columns, None)
            return

        def at_step(consistent: bool | None) -> list[System]:
            return [s for s in group.systems if group.place(s).consistent is consistent]

        def move_on(system: System, consistent: bool) -> None:
            group.place(system).consistent, group.place(system).shared = consistent, False

        if rows.few_are_light():
            self._solve_columns(group, at_step(None), self.columns, None)
        for system in at_step(None):
            reason = group.reason(system)
            if reason is None or (reason is Reason.CONVERGED and rows.are_overlooked(system)):
                move_on(system, bool(self.weighted))
        if self.weighted:
            self._solve_columns(group, at_step(True), self.weighted, rows.weights)
        for system in at_step(True):
            if group.reason(system) is Reason.CONVERGED and not rows.are_all_met(system):
                move_on(system, False)
        self._solve_columns(group, at_step(False), self.columns, rows.weights)

    def _solve_columns(
        self, group: Group, systems: list[System], columns: Columns, weights: Vector | None
    ) -> None:
        """The rules for columns. They bring each x to the minimiser that is nearest to its x0."""
        # No singular value of the stacked matrix lies below the damping.
        firmness = columns.damp / (columns.longest or 1)
        firm, aim = firmness >= _FIRM, max(self.aim, _LEAST * firmness)
        clearing = self.rtol * min(1, _NULL_SLACK * firmness**2) if firm else self.rtol
        # In step 3 of the rules for rows, heavy rows can make a vector seem null that is not.
        heavy_rows = self.weighted if weights and not columns.weights else None

        def problems(systems: list[System], scaling: ColumnScaling, cosine: float) -> list[Problem]:
            return [Problem(system, scaling, cosine, aim, weights) for system in systems]

        if not heavy_rows and (firm or not self.starts_in_null_space):
            cosine = clearing if self.starts_in_null_space else self.rtol
            if not columns.differ():
                group.run(problems(systems, columns.unscaled(), cosine))
                return
            if columns.long_ones_may_do():
                fresh = [system for system in systems if not group.place(system).scaled]
                group.run(trials := problems(fresh, columns.scaled(True), cosine), on_trial=True)
                ended = {p.system.monitor for p in trials if p.reason is not Reason.STALL}
                systems = [system for system in systems if system.monitor not in ended]
        for system in systems:
            group.place(system).scaled = True
        scaled = problems(systems, columns.scaled(), clearing)
        group.run([problem for problem in scaled if not group.place(problem.system).shared])
        usable = [p for p in scaled if p.reason in (None, Reason.CONVERGED, Reason.LIMIT)]
        moved = [p for p in usable if p.system.monitor.iterations or self.starts_in_null_space]
        if moved and not firm:
            self._shorten(group, moved, heavy_rows, aim)

    def _shorten(
        self, group: Group, problems: list[Problem], heavy_rows: Columns | None, aim: float
    ) -> None:
        """Take from each x what scaling has added to it in the null space."""
        columns = problems[0].scaling.columns
        if columns not in self._null_spaces:
            self._null_spaces[columns] = SampledNullSpace(problems[0], self.room)
        null = self._null_spaces[columns]
        if heavy_rows and null.is_doubtful(heavy_rows):
            # x may not be the shortest, so no success is claimed.
            group.run([problem for problem in problems if not problem.reason])
            for problem in problems:
                if problem.reason is Reason.CONVERGED:
                    problem.reason = Reason.STAGNATION
            return
        for problem in problems:
            if heavy_rows:
                problem.cosine = min(problem.cosine, _LEAST / null.inverse_norm)
            if null.dimensions:
                problem.cosine = max(problem.cosine, null.rounding)
        # With one factor for the dependent columns, a solve takes up to this many times the steps.
        slowdown = spread(null.involved.map.make(np.multiply, columns.lengths, null.involved))
        basis = null.basis() if 0 < null.dimensions < slowdown else None
        if basis or not null.dimensions:
            for problem in problems:
                group.place(problem.system).shared = False
            group.run(problems, adjust=partial(_move_to_anchor, basis, columns.damp))
        else:
            _solve_with_one_factor(group, problems, null.involved, aim)


def _solve_with_one_factor(
    group: Group, problems: list[Problem], dependent: Vector, aim: float
) -> None:
    """Start the dependent columns again at the anchor. Their steps then avoid the null space."""
    columns = problems[0].scaling.columns
    problems = [problem for problem in problems if problem.reason is not Reason.LIMIT]
    for system in (problem.system for problem in problems):
        if not group.place(system).shared:
            group.place(system).shared = True
            columns.A.comm.each(_copy_where, dependent, _anchor(system, columns.damp), system.x)
    shared = columns.scaled(dependent)
    group.run([replace(problem, scaling=shared, aim=aim, norm=0.0) for problem in problems])


def _anchor(system: System, damp: float) -> Vector:
    """What x is to be nearest to. With damping that is zero, wherever it started."""
    x, x0 = system.x, system.x0
    if damp or not x0:
        return x.zeros()
    return x.map.make(np.divide, x0.astype(x.dtype), system.monitor.unit)


def _move_to_anchor(basis: NullBasis | None, damp: float, system: System) -> None:
    if basis:
        basis.move_towards(_anchor(system, damp), system.x)


def _copy_where(marks: np.ndarray, source: np.ndarray, target: np.ndarray) -> None:
    np.copyto(target, source, where=marks)


def _start_without_b(system: System, x0: Vector) -> None:
    """With b = 0, the answer is x0's part in the null space, and Ax0 sets the tolerance."""
    comm, monitor, start = system.A.comm, system.monitor, x0.astype(system.x.dtype)
    system.A.apply(start, image := system.b.zeros())
    monitor.b_norm = length(image)
    monitor.tolerance = max(monitor.tolerance, monitor.stopping.rtol * monitor.b_norm)
    monitor.gauge.tolerance = monitor.tolerance
    if not comm.largest(magnitude, system.x):
        comm.each(np.copyto, system.x, start)
