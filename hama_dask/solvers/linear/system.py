"""What every linear solver does around its recurrence: scale, start, and check the answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ...errors import InputError
from ...kernels.vectors import magnitude, squared_norm, subtract_from
from ...operators.journal import Journal
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Monitor, Reason, Stopping

# Restarts in a row that may fail to gain a tenth on the true residual.
_PATIENCE = 5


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
    journal: Journal,
    A: LinOp,
    b: Vector,
    x0: Vector | None,
    name: str = "b",
) -> dict[str, Any]:
    """``solve``, which gives its reason and true residual, for each right-hand side in turn."""
    comm, count = A.comm, len(b[0]) if b[0].ndim == 2 else None
    columns: list[Any] = [...] if count is None else list(range(count))
    sizes = [_finite_size(b.rows(c), name) for c in columns]
    wide, exponent = np.result_type(b.dtype, np.float64), np.finfo(b.dtype).maxexp - 2
    scale = partial(np.multiply, dtype=wide)
    units = [2.0 ** max(-exponent, min(math.frexp(size)[1], exponent)) for size in sizes]
    resumed, from_zero = journal.resumed.pop("x", None), x0 is None
    x = resumed.astype(wide) if resumed else A.domain.zeros(wide, count)
    if resumed and comm.largest(magnitude, x):
        from_zero = False
    elif x0 is not None:
        _finite_size(x0, "x0")
        for c, size, unit in zip(columns, sizes, units, strict=True):
            if size:  # x = 0 solves b = 0 exactly, as no other start would
                comm.each(scale, x0.rows(c), 1 / unit, x.rows(c))

    # Without a record of whose they were, earlier iterations count only for a lone system.
    first = journal.resumed.pop("first", 0 if count is None else len(journal.history))
    ended = journal.resumed.pop("ended", [])
    for c, unit in list(zip(columns, units, strict=True))[len(ended) :]:
        scaled = b.map.make(scale, b.rows(c), 1 / unit)
        b_norm = math.sqrt(comm.total(squared_norm, scaled))
        monitor = Monitor(journal, stopping, b_norm, unit, first)
        monitor.saved.update(x=x, first=first, ended=ended)
        system = System(A, scaled, x.rows(c), monitor, b.dtype, from_zero)
        reason, residual = solve(system)
        if system.round():
            residual = system.residual(scaled.zeros())
        if reason is Reason.CONVERGED and _overflows(system.x, unit, b.dtype):
            reason, residual = Reason.NAN, math.inf
        outcome = {"reason": reason, "residual": residual * unit, "stages": system.stages}
        outcome.update(b_norm=b_norm * unit, tolerance=monitor.tolerance * unit)
        outcome.update(first=first, end=len(journal.history), **system.facts)
        ended, first = [*ended, outcome], len(journal.history)
        journal.resumed.clear()

    history = list(journal.history)
    for c, unit, outcome in zip(columns, units, ended, strict=True):
        comm.each(np.multiply, x.rows(c), unit, x.rows(c))
        history[outcome["end"] - 1] = outcome["residual"]
    missed = (Reason(o["reason"]) for o in ended if o["reason"] != Reason.CONVERGED)
    reason = next(missed, Reason.CONVERGED)
    return {"x": x.astype(b.dtype), "reason": reason, "history": history, "ended": ended}


def _overflows(x: Vector, unit: float, dtype: np.dtype) -> bool:
    return not x.map.comm.largest(magnitude, x) * unit <= float(np.finfo(dtype).max)


def _finite_size(x: Vector, name: str) -> float:
    size = x.map.comm.largest(magnitude, x)
    if not math.isfinite(size):
        raise InputError(f"{name} holds NaN or infinity")
    return size
