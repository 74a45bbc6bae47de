"""Which methods to try on Ax = b, and when to move on to the next."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..preconditioners.base import Preconditioner
from ..preconditioners.chebyshev import Chebyshev
from ..preconditioners.ilu import IncompleteLU
from ..preconditioners.jacobi import Jacobi, extremes
from ..space import Space, Vector
from .bicgstab import bicgstab
from .cg import cg
from .gmres import gmres
from .jacobi import jacobi
from .minres import minres
from .stopping import Reason, Stopping
from .symmetry import asymmetry, rounding
from .system import System, each_system, until_true

#: Each improves x from its residual r, changing both, until the monitor or the recurrence stops
#: it; beside it is the most vectors that it makes, a basis aside.
METHODS: dict[str, tuple[Callable[..., Reason], int]] = {
    "cg": (cg, 2),
    "minres": (minres, 6),
    "bicgstab": (bicgstab, 6),
    "gmres": (gmres, 2),
    "jacobi": (jacobi, 2),
}
PRECONDITIONERS: dict[str | None, tuple[type[Preconditioner], int]] = {
    None: (Preconditioner, 0),
    "jacobi": (Jacobi, 1),
    "ilu": (IncompleteLU, 3),
    "chebyshev": (Chebyshev, 3),
}
_HERMITIAN = "cg", "minres"
_RESTART, _LONG_RESTART = 30, 500
# Up to this size GMRES needs no restart, and is as good as a direct method.
_TINY = 30
# An asymmetry that no rounding explains, even of values that were written with few digits.
_SKEWED = 1e-3


class Choice(NamedTuple):
    method: str
    preconditioner: str | None
    #: The steps that it may take without halving the residual, if there is a reason to doubt it.
    patience: float
    restart: int = 0

    @property
    def vectors(self) -> int:
        return METHODS[self.method][1] + PRECONDITIONERS[self.preconditioner][1] + self.restart


@dataclass(frozen=True)
class Preferences:
    """The caller's arguments, and what the budget leaves for them."""

    method: str
    preconditioner: str | None
    restart: int | None
    #: How many vectors fit, and how many of them incomplete factors would displace.
    room: float = math.inf
    factors: float = 0

    def choices(self, n: int, hermitian: bool, positive: bool) -> list[Choice]:
        """In order. If none fits in the room, the one that needs least."""
        patience = min(n, max(200, 5 * math.sqrt(n)))
        short, long = (min(n, self.restart or size) for size in (_RESTART, _LONG_RESTART))
        # CG's residual may rise for most of n steps and still be on its way.
        listed = [Choice("cg", "jacobi", 2 * n)] if hermitian and positive else []
        listed += [Choice("minres", p, n) for p in ("jacobi", None)] if hermitian else []
        listed += [Choice("gmres", "jacobi", n, short)] if n <= _TINY else []
        listed += [
            Choice("bicgstab", "jacobi", patience / 4),
            Choice("bicgstab", "ilu", patience),
            Choice("gmres", "ilu", patience, short),
            Choice("bicgstab", None, patience),
            Choice("gmres", None, max(patience, 2 * long), long),
        ]
        if self.method in (*_HERMITIAN, "jacobi"):
            listed = [Choice(self.method, "jacobi", patience)]
        elif self.method == "gmres":
            listed = [Choice("gmres", p, patience, short) for p in ("jacobi", "ilu", None)]
        elif self.method == "bicgstab":
            listed = [choice for choice in listed if choice.method == "bicgstab"]
        if self.preconditioner != "auto" and (self.preconditioner or self.method != "jacobi"):
            listed = [choice._replace(preconditioner=self.preconditioner) for choice in listed]
        distinct = {(c.method, c.preconditioner, c.restart): c for c in map(self._fitted, listed)}
        fitting = [choice for choice in distinct.values() if self.need(choice) <= self.room]
        return fitting or [min(distinct.values(), key=self.need)]

    def need(self, choice: Choice) -> float:
        return choice.vectors + (self.factors if choice.preconditioner == "ilu" else 0)

    def _fitted(self, choice: Choice) -> Choice:
        """With a shorter restart, if the budget demands it and the caller named none."""
        excess = self.need(choice) - self.room
        if self.restart is not None or excess <= 0:
            return choice
        return choice._replace(restart=max(min(5, choice.restart), int(choice.restart - excess)))


def solve(
    preferences: Preferences, stopping: Stopping, space: Space, b: Vector, x0: Vector | None = None
) -> dict[str, Any]:
    """Solve until the true residual, not only a method's estimate, meets the tolerance."""
    skew, positive = math.inf, False
    if preferences.method in ("auto", *_HERMITIAN):
        skew, positive = _nature(space, b.dtype)
    hermitian = skew <= rounding(space, b.dtype)
    misfit = preferences.method in _HERMITIAN and skew > _SKEWED
    chain = _Chain(space, preferences.choices(space.shape[0], hermitian, positive), misfit)
    return each_system(chain.solve, stopping, space, b, x0)


def _nature(space: Space, dtype: np.dtype) -> tuple[float, bool]:
    """The matrix's ``asymmetry``, and whether its diagonal is positive."""
    diagonal = space.diagonal()
    highest, lowest, _ = space.largest(extremes, diagonal)
    weights = None
    if highest != -lowest:  # A few huge rows must not hide the asymmetry of the others.
        weights = Vector(space.each(_balance, diagonal, dtype), "u")
    del diagonal
    return asymmetry(space, dtype, weights), -lowest > 0


def _balance(diagonal: np.ndarray, dtype: np.dtype) -> np.ndarray:
    size = np.abs(diagonal.astype(dtype, copy=False))
    size[size == 0] = 1
    return np.reciprocal(np.sqrt(size, out=size), out=size)


class _Chain:
    """Goes round the choices, each from the best iterate so far, while a round gains anything."""

    def __init__(self, space: Space, choices: list[Choice], misfit: bool) -> None:
        """``misfit`` says that the caller named a Hermitian method for another matrix.

        That can work, as with unit rows for a boundary, so it only gets less patience.
        """
        self.space, self.choices, self.misfit = space, choices, misfit
        #: The choice that runs. The next right-hand side starts with it, and its preconditioner.
        self.current = space.resumed.pop("choice", 0) % len(choices)
        self._made: dict[Any, Preconditioner] = {}

    def solve(self, system: System) -> tuple[Reason, float]:
        space, monitor, x, r = self.space, system.monitor, system.x, system.b.zeros()
        system.stages = space.resumed.pop("stages", [])
        self.residual = lowest = at_start = system.residual(r)
        reason = monitor.start(self.residual)
        if self.misfit:
            monitor.allow(self.choices[0].patience + 10, math.inf)
        if reason or len(self.choices) == 1:
            return self._stage(system, r, reason), self.residual
        best = x.copy() if space.largest(np.count_nonzero, x) else None
        number = 0
        while True:
            lap, choice = 4 ** (number // len(self.choices)), self.choices[self.current]
            monitor.allow(lap * (choice.patience + 10), lap * (3 * space.shape[0] + 10))
            reason = self._stage(system, r)
            # No other method is more accurate than CG where that works.
            final = choice.method == "cg" and reason is Reason.STAGNATION
            if final or reason in (Reason.CONVERGED, Reason.LIMIT):
                return reason, self.residual
            if self.residual < lowest:
                best, lowest = x.copy(), self.residual
            else:
                space.each(np.copyto, x, best or 0)
                self.residual = system.residual(r)
            number += 1
            if number % len(self.choices) == 0:
                if not lowest < 0.9 * at_start:
                    return (
                        Reason.STAGNATION if reason is Reason.STAGNATION else Reason.STALL,
                        lowest,
                    )
                at_start = lowest
            if monitor.iterations >= monitor.stopping.maxiter:
                return Reason.LIMIT, lowest
            self.current = (self.current + 1) % len(self.choices)

    def _stage(self, system: System, r: Vector, reason: Reason | None = None) -> Reason:
        """Run the current choice, unless there is a reason not to, and record that."""
        choice, monitor = self.choices[self.current], system.monitor
        monitor.kept.update(choice=self.current, stages=system.stages)

        def verify() -> tuple[Reason | None, float]:
            self.residual = system.residual(r)
            return monitor.judge(self.residual), self.residual

        if reason is None:
            m = self._preconditioner(choice, r.dtype)
            method = partial(METHODS[choice.method][0], self.space, m, system.x, r, monitor)
            improve = partial(method, choice.restart) if choice.restart else method
            reason = until_true(improve, verify, self.residual)
        if self.misfit and reason not in (Reason.CONVERGED, Reason.LIMIT, Reason.NAN):
            reason = Reason.NOT_HERMITIAN
        self.space.resumed.clear()
        iterations = monitor.iterations - sum(stage[2] for stage in system.stages)
        system.stages = [*system.stages, [choice.method, choice.preconditioner, iterations, reason]]
        return reason

    def _preconditioner(self, choice: Choice, dtype: np.dtype) -> Preconditioner:
        key = choice.preconditioner, choice.method in _HERMITIAN
        if key not in self._made:
            self._made.clear()
            self._made[key] = PRECONDITIONERS[key[0]][0](self.space, dtype, key[1])
        return self._made[key]
