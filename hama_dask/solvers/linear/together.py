"""A head start for several real right-hand sides: one pass over the matrix and one message for all.

The short recurrences take a pack (``kernels/vector/packs.py``) as they take a vector. Each column
is copied out when it meets its target, and ignored from then on. The usual solve then judges it,
finishes it if need be, and names the cause if it fails.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...kernels.vector.packs import WIDTH
from ...operators.journal import Journal, State
from ...operators.vector import Vector
from ..stopping import Monitor, Reason
from . import costs
from .accuracy import ErrorWatch
from .attempt import Route
from .choices import METHODS, Choice
from .goal import Goal, Norms
from .plan import Plan
from .system import Systems

# Beside a choice's own vectors: x, r, b, an earlier x, and one for the coarse levels of multigrid.
_VECTORS = 5
# The iterates are copied out this often, so that a checkpoint can keep them.
_STRETCH = 50
# A column whose residual has risen this far is given up.
_RISEN = 1e6


def route_for_pack(plan: Plan, systems: Systems) -> Route | None:
    """A pack cannot change its method, so that must be the only choice, or have just worked."""
    ended, dtype, equipment = systems.ended, systems.x.dtype, plan.equipment
    trusted = ended[-1]["reason"] == Reason.CONVERGED if ended else plan.is_fixed
    if not trusted or dtype.kind != "f" or equipment.singular:
        return None
    plan.begin(len(systems.rows) - len(ended))
    choice = plan.set_up(dtype)
    need = WIDTH * (choice.vectors + _VECTORS) * equipment.preferences.vector
    if not METHODS[choice.method].takes_packs or need > equipment.spare_bytes(choice):
        return None
    route = equipment.route(choice, dtype)
    return route if route.A.takes_columns and route.M.takes_columns else None


@dataclass
class _PackedSystem:
    accuracy: ErrorWatch
    #: The residual that the system's history begins with.
    given: float
    #: What turns the method's residuals into the caller's, whose rows it may have scaled.
    to_plain: float
    to_progress: float
    target: float
    #: The method's residual at the start and after each step.
    trail: list[float]
    #: The step whose iterate x holds.
    kept: int = 0
    finished: bool = False

    def stalled(self, patience: int) -> bool:
        earlier = min(self.trail[:-patience], default=math.inf)
        return not min(self.trail[-patience:]) < earlier / 2


class Pack(Monitor):
    """Up to ``WIDTH`` systems side by side. It is also the monitor of their method."""

    alone = False

    def __init__(self, route: Route, systems: Systems, choice: Choice) -> None:
        super().__init__(Journal(route.A.comm), systems.stopping, 0)
        self.route, self.comm, self.pause = route, route.A.comm, systems.pause
        #: A column is given up after so many steps that do not halve its residual.
        self.patience = math.ceil(costs.patience(route.A, choice))
        self.x, self.r = (route.A.range.columns(float, WIDTH) for _ in range(2))
        self.columns: list[_PackedSystem] = []
        self.going: dict[int, _PackedSystem] = {}

    def add(self, goal: Goal, accuracy: ErrorWatch, r: Vector, found: Norms) -> None:
        """Take in a system whose residual r has these norms. It may change r."""
        place, left = len(self.columns), self.route.left
        start, system = found.plain, accuracy.system
        accuracy.begin(system.x, r, progress := goal.progress(found))
        done = goal.excess(found) <= 1 and (system.accepted or accuracy.needs_no_step(r))
        if left is not None:
            self.comm.each(np.multiply, left, r, r)
            start = goal.length(r)
        for column, own in zip(self._column(place), (system.x, r), strict=True):
            self.comm.each(np.copyto, column, own)
        given = system.monitor.journal.history[0] / system.monitor.unit
        target = start * goal.reduction(found, exact=left is None)
        to_plain, to_progress = (length / (start or 1) for length in (found.plain, progress))
        self.columns.append(_PackedSystem(accuracy, given, to_plain, to_progress, target, [start]))
        if self.stopping.maxiter and not done:
            self.going[place] = self.columns[place]

    def advance(self) -> list[tuple[list[float], ErrorWatch | None]]:
        """Improve each system's x. Gives the history of each; and its accuracy, if it finished."""
        if self.going:
            self.route.improve(self.route.A, self.route.M, self.x, self.r, self)
        return [
            (
                [own.given, *(own.to_plain * residual for residual in own.trail[1 : own.kept + 1])],
                own.accuracy if own.finished else None,
            )
            for own in self.columns
        ]

    def step(self, estimate: Any, *states: State) -> Reason | None:
        self.journal.step(math.nan)
        steps = len(self.journal.history)
        stretch, last = steps % _STRETCH == 0, steps >= self.stopping.maxiter
        for place, own in list(self.going.items()):
            own.trail.append(residual := float(estimate[place]))
            progress, iterate = own.to_progress * residual, partial(self._column, place)
            small = residual <= own.target
            own.finished = own.accuracy.follow(progress, small, iterate, self.route.left)
            if own.finished or ((last or stretch) and residual < own.trail[own.kept]):
                self.comm.each(np.copyto, own.accuracy.system.x, iterate()[0])
                own.kept = steps
            risen = not residual < _RISEN * own.trail[0]
            if own.finished or last or risen or (stretch and own.stalled(self.patience)):
                del self.going[place]
        if stretch:
            self.pause()
        return None if self.going else Reason.CONVERGED

    def _column(self, place: int) -> tuple[Vector, Vector]:
        """Views of one column of x and of r."""
        return self.x.rows(np.s_[:, place]), self.r.rows(np.s_[:, place])
