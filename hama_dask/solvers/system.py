"""What every linear solver does around its recurrence: scale, start, and check the answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import InputError
from ..kernels.vectors import magnitude, squared_norm, subtract_from
from ..space import Space, Vector
from .stopping import Monitor, Reason, Stopping

# Restarts in a row that may fail to gain a tenth on the true residual.
_PATIENCE = 5


@dataclass
class System:
    """A right-hand side and an iterate, divided by a power of two so that no norm overflows."""

    space: Space
    b: Vector
    x: Vector
    monitor: Monitor
    #: The method, preconditioner, iterations and reason of each stage that has ended.
    stages: list[Any] = field(default_factory=list)

    def residual(self, r: Vector) -> float:
        """r ← b - Ax. Gives its norm."""
        self.space.multiply(self.x, r)
        return math.sqrt(self.space.total(subtract_from, self.b, r))


def until_true(
    improve: Callable[[], Reason], verify: Callable[[], tuple[Reason | None, float]], best: float
) -> Reason:
    """Call ``improve`` again while it claims a success that ``verify`` does not confirm.

    ``verify`` judges the iterate afresh, and gives its error, which was ``best`` at the start.
    """
    setbacks = 0
    while setbacks < _PATIENCE:
        claim = improve()
        reason, error = verify()
        if reason is not Reason.CONVERGED and claim is not Reason.CONVERGED:
            return claim
        if reason is not None:
            return reason
        setbacks = 0 if error < 0.9 * best else setbacks + 1
        best = min(best, error)
    return Reason.STAGNATION


def each_system(
    solve: Callable[[System], tuple[Reason, float]],
    stopping: Stopping,
    space: Space,
    b: Vector,
    x0: Vector | None,
    name: str = "b",
) -> dict[str, Any]:
    """``solve``, which gives its reason and true residual, for each right-hand side in turn."""
    count = len(b[0]) if b[0].ndim == 2 else None
    columns: list[Any] = [...] if count is None else list(range(count))
    sizes = [_finite_size(space, b.rows(c), name) for c in columns]
    exponent = np.finfo(b.dtype).maxexp - 2
    units = [2.0 ** max(-exponent, min(math.frexp(size)[1], exponent)) for size in sizes]
    x = space.resumed.pop("x", None) or space.zeros("v", b.dtype, count)
    if x0 is not None and not space.largest(magnitude, x):
        _finite_size(space, x0, "x0")
        for c, size, unit in zip(columns, sizes, units, strict=True):
            if size:  # x = 0 solves b = 0 exactly, as no other start would
                space.each(np.multiply, x0.rows(c), 1 / unit, x.rows(c))

    # Without a record of whose they were, earlier iterations count only for a lone system.
    first = space.resumed.pop("first", 0 if count is None else len(space.history))
    ended = space.resumed.pop("ended", [])
    for c, unit in list(zip(columns, units, strict=True))[len(ended) :]:
        scaled = Vector(space.each(np.multiply, b.rows(c), 1 / unit), b.side)
        b_norm = math.sqrt(space.total(squared_norm, scaled))
        monitor = Monitor(space, stopping, b_norm, unit, first)
        monitor.kept.update(x=x, first=first, ended=ended)
        system = System(space, scaled, x.rows(c), monitor)
        reason, residual = solve(system)
        if reason is Reason.CONVERGED and _overflows(space, system.x, unit):
            reason, residual = Reason.NAN, math.inf
        outcome = {"reason": reason, "residual": residual * unit, "stages": system.stages}
        outcome.update(b_norm=b_norm * unit, tolerance=monitor.tolerance * unit)
        outcome.update(first=first, end=len(space.history))
        ended, first = [*ended, outcome], len(space.history)
        space.resumed.clear()

    history = list(space.history)
    for c, unit, outcome in zip(columns, units, ended, strict=True):
        space.each(np.multiply, x.rows(c), unit, x.rows(c))
        history[outcome["end"] - 1] = outcome["residual"]
    missed = (Reason(o["reason"]) for o in ended if o["reason"] != Reason.CONVERGED)
    return {"x": x, "reason": next(missed, Reason.CONVERGED), "history": history, "ended": ended}


def _overflows(space: Space, x: Vector, unit: float) -> bool:
    return not space.largest(magnitude, x) * unit <= float(np.finfo(x.dtype).max)


def _finite_size(space: Space, x: Vector, name: str) -> float:
    size = space.largest(magnitude, x)
    if not math.isfinite(size):
        raise InputError(f"{name} holds NaN or infinity")
    return size
