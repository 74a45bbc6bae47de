"""What every linear solver does around its recurrence: scale, start, and check the answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ...errors import InputError
from ...kernels.vector.vectors import magnitude, squared_norm, subtract_from
from ...operators.journal import Journal, State
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Monitor, Reason, Stopping


@dataclass
class System:
    """A right-hand side and an iterate, divided by a power of two so that no norm overflows."""

    A: LinOp
    b: Vector
    x: Vector
    monitor: Monitor
    #: The dtype of the answer. b and x are in double precision, whatever that is.
    precision: np.dtype
    from_zero: bool
    #: How many right-hand sides are still to be solved, this one included.
    remaining: int = 1
    #: The caller's start, in the caller's units.
    x0: Vector | None = None
    #: The error estimate with which an earlier run accepted that start.
    accepted: float | None = None
    #: What the result says of this system, beside the usual.
    facts: dict[str, Any] = field(default_factory=dict)
    #: The method, preconditioner, iterations and reason of each stage that has ended.
    stages: list[Any] = field(default_factory=list)

    def residual(self, r: Vector) -> float:
        """r ← b - Ax. Gives its norm."""
        self.A.apply(self.x, r)
        return math.sqrt(self.A.comm.total(subtract_from, self.b, r))

    def round(self) -> bool:
        """Round x to the answer's precision. Gives whether that was still to do."""
        if pending := self.precision != self.x.dtype:
            self.A.comm.each(np.copyto, self.x, self.x.astype(self.precision))
            self.precision = self.x.dtype
        return pending


@dataclass
class Iterate(State):
    #: For all the right-hand sides, one a row, each divided by its unit.
    x: Vector


@dataclass
class Progress(State):
    """How far a call has come through its right-hand sides."""

    #: The place in the history where the present one began.
    first: int
    #: The outcomes of those before it.
    ended: list[dict[str, Any]]


@dataclass
class Verdicts(State):
    """Saved with an answer, so that the same call need not judge it again."""

    #: For each right-hand side, the error estimate with which it was accepted, if it was.
    accepted: list[float | None]


#: Gives its reason to stop, and the true residual.
Solve = Callable[[System], tuple[Reason, float]]


class Systems:
    """The right-hand sides of one call, one a row, with their iterates and the outcomes so far."""

    def __init__(
        self,
        stopping: Stopping,
        journal: Journal,
        A: LinOp,
        b: Vector,
        x0: Vector | None,
        name: str,
    ) -> None:
        self.stopping, self.journal, self.A, self.b = stopping, journal, A, b
        count = len(b[0]) if b[0].ndim == 2 else None
        self.rows: list[Any] = [...] if count is None else list(range(count))
        sizes = [_finite_size(b.rows(row), name) for row in self.rows]
        wide, exponent = np.result_type(b.dtype, np.float64), np.finfo(b.dtype).maxexp - 2
        self._scale = partial(np.multiply, dtype=wide)
        #: The power of two by which each system is divided.
        self.units = [2.0 ** max(-exponent, min(math.frexp(size)[1], exponent)) for size in sizes]
        resumed, self._from_zero = journal.resume(Iterate), x0 is None
        self.x = resumed.x.astype(wide) if resumed else A.domain.zeros(wide, count)
        if resumed and A.comm.largest(magnitude, self.x):
            self._from_zero = False
        elif x0 is not None:
            _finite_size(x0, "x0")
            for row, size, unit in zip(self.rows, sizes, self.units, strict=True):
                if size:  # x = 0 solves b = 0 exactly, as no other start would
                    A.comm.each(self._scale, x0.rows(row), 1 / unit, self.x.rows(row))
        # Without a record of whose they were, earlier iterations count only for a lone system.
        fresh = Progress(0 if count is None else len(journal.history), [])
        progress, verdicts = journal.resume(Progress) or fresh, journal.resume(Verdicts)
        self.first, self.ended = progress.first, progress.ended
        self._x0, self._accepted = x0, verdicts.accepted if verdicts else None

    def system(self, number: int, journal: Journal, first: int) -> System:
        """Its residuals go into this journal's history from place ``first`` on."""
        row, unit = self.rows[number], self.units[number]
        scaled = self.b.map.make(self._scale, self.b.rows(row), 1 / unit)
        b_norm = math.sqrt(self.A.comm.total(squared_norm, scaled))
        monitor = Monitor(journal, self.stopping, b_norm, unit, first)
        journal.keep(Iterate(self.x))
        journal.keep(Progress(first, self.ended))
        x, remaining = self.x.rows(row), len(self.rows) - number
        x0 = self._x0 and self._x0.rows(row)
        accepted = self._accepted[number] if self._accepted else None
        facts = self.b.dtype, self._from_zero, remaining, x0, accepted
        return System(self.A, scaled, x, monitor, *facts)

    def pause(self) -> None:
        """Allow a checkpoint while no one system is being solved."""
        self.journal.pause(Iterate(self.x), Progress(self.first, self.ended))

    def solve_next(self, solve: Solve, trail: list[float]) -> None:
        """``trail`` has its residuals so far, if it has had a head start."""
        journal = self.journal
        system = self.system(len(self.ended), journal, self.first)
        monitor, unit = system.monitor, system.monitor.unit
        journal.history += [residual * unit for residual in trail]
        system.from_zero &= not trail
        reason, residual = solve(system)
        if system.round():
            residual = system.residual(system.b.zeros())
        if reason is Reason.CONVERGED and _overflows(system.x, unit, self.b.dtype):
            reason, residual = Reason.NAN, math.inf
        outcome = {"reason": reason, "residual": residual * unit, "stages": system.stages}
        outcome.update(b_norm=monitor.b_norm * unit, tolerance=monitor.tolerance * unit)
        outcome.update(first=self.first, end=len(journal.history), **system.facts)
        self.ended, self.first = [*self.ended, outcome], len(journal.history)
        journal.drop_resumed()
        journal.drop_kept()

    def results(self) -> dict[str, Any]:
        history, x, ended = self.journal.history, self.x, self.ended
        for row, unit, outcome in zip(self.rows, self.units, ended, strict=True):
            self.A.comm.each(np.multiply, x.rows(row), unit, x.rows(row))
            history[outcome["end"] - 1] = outcome["residual"]
        missed = (Reason(o["reason"]) for o in ended if o["reason"] != Reason.CONVERGED)
        reason = next(missed, Reason.CONVERGED)
        found = {"x": x.astype(self.b.dtype), "reason": reason, "history": history, "ended": ended}
        accepted = [o.get("error_estimate") if o.get("judged") else None for o in ended]
        return {**found, "verdicts": Verdicts(accepted)}


def each_system(
    solve: Solve,
    stopping: Stopping,
    journal: Journal,
    A: LinOp,
    b: Vector,
    x0: Vector | None,
    name: str = "b",
) -> dict[str, Any]:
    """``solve`` each right-hand side in turn."""
    systems = Systems(stopping, journal, A, b, x0, name)
    for _ in range(len(systems.ended), len(systems.rows)):
        systems.solve_next(solve, [])
    return systems.results()


def _overflows(x: Vector, unit: float, dtype: np.dtype) -> bool:
    return not x.map.comm.largest(magnitude, x) * unit <= float(np.finfo(dtype).max)


def _finite_size(x: Vector, name: str) -> float:
    size = x.map.comm.largest(magnitude, x)
    if not math.isfinite(size):
        raise InputError(f"{name} holds NaN or infinity")
    return size
