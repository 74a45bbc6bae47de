"""A head start for several real right-hand sides: one pass over the matrix and one message for all.

The short recurrences take a pack (``kernels/vector/packs.py``) as they take a vector. Each column
is copied out when it meets its target, and ignored from then on. The usual solve then judges it,
finishes it if need be, and names the cause if it fails.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...kernels.vector.packs import WIDTH
from ...operators.journal import Journal
from ...operators.vector import Vector
from ..stopping import Monitor, Reason
from .choices import METHODS
from .goal import Goal, Norms
from .stage import Route
from .strategy import Strategy
from .system import System, Systems

# Beside a choice's own vectors: x, r, and one for the coarse levels of multigrid.
_VECTORS = 3
# The iterates are copied out this often, so that a checkpoint can keep them.
_STRETCH = 50
# A column whose residual has risen this far is given up.
_RISEN = 1e6


def route_for_pack(strategy: Strategy, systems: Systems) -> Route | None:
    """A pack cannot change its method, so that must be the only choice, or have just worked."""
    ended, dtype = systems.ended, systems.x.dtype
    trusted = ended[-1]["reason"] == Reason.CONVERGED if ended else strategy.has_one_choice
    if not trusted or dtype.kind != "f" or strategy.singular:
        return None
    choice = strategy.set_up(dtype)
    need = WIDTH * (choice.vectors + _VECTORS) * strategy.preferences.vector
    if not METHODS[choice.method].takes_packs or need > strategy.spare_bytes():
        return None
    route = strategy.route(choice, dtype)
    return route if route.A.takes_columns and route.M.takes_columns else None


@dataclass
class _Column:
    x: Vector
    #: The residual that the system's history begins with.
    given: float
    #: What turns the method's residuals into the caller's, whose rows it may have scaled.
    to_plain: float
    target: float
    #: The method's residual at the start and after each step.
    trail: list[float]
    #: The step whose iterate x holds.
    kept: int = 0

    def stalled(self, patience: int) -> bool:
        earlier = min(self.trail[:-patience], default=math.inf)
        return not min(self.trail[-patience:]) < earlier / 2


class Pack(Monitor):
    """Up to ``WIDTH`` systems side by side. It is also the monitor of their method."""

    alone = False

    def __init__(self, route: Route, systems: Systems, patience: float) -> None:
        """A column is given up after ``patience`` steps that do not halve its residual."""
        super().__init__(Journal(route.A.comm), systems.stopping, 0)
        self.route, self.comm, self.pause = route, route.A.comm, systems.pause
        self.patience = math.ceil(patience)
        self.x, self.r = (route.A.range.columns(float, WIDTH) for _ in range(2))
        self.columns: list[_Column] = []
        self.going: dict[int, _Column] = {}

    def add(self, system: System, goal: Goal, r: Vector, found: Norms) -> None:
        """Take in a system whose residual r has these norms. It may change r."""
        place, left, start = len(self.columns), self.route.left, found.plain
        if left is not None:
            self.comm.each(np.multiply, left, r, r)
            start = goal.length(r)
        for own, packed in (system.x, self.x), (r, self.r):
            self.comm.each(np.copyto, packed.rows(np.s_[:, place]), own)
        given = system.monitor.journal.history[0] / system.monitor.unit
        target = start * goal.reduction(found, margin=1 if left is None else 0.5)
        self.columns.append(_Column(system.x, given, found.plain / (start or 1), target, [start]))
        if start > target and self.stopping.maxiter:
            self.going[place] = self.columns[place]

    def advance(self) -> list[list[float]]:
        """Improve each system's x. Gives the history of each."""
        if self.going:
            self.route.improve(self.route.A, self.route.M, self.x, self.r, self)
        return [
            [own.given, *(own.to_plain * residual for residual in own.trail[1 : own.kept + 1])]
            for own in self.columns
        ]

    def step(self, estimate: Any, **state: Any) -> Reason | None:
        self.journal.step(math.nan)
        steps = len(self.journal.history)
        stretch = steps % _STRETCH == 0
        for place, own in list(self.going.items()):
            own.trail.append(residual := float(estimate[place]))
            done = residual <= own.target or steps >= self.stopping.maxiter
            if (done or stretch) and residual < own.trail[own.kept]:
                self.comm.each(np.copyto, own.x, self.x.rows(np.s_[:, place]))
                own.kept = steps
            risen = not residual < _RISEN * own.trail[0]
            if done or risen or (stretch and own.stalled(self.patience)):
                del self.going[place]
        if stretch:
            self.pause()
        return None if self.going else Reason.CONVERGED
