"""What every linear solver does around its recurrence: scale, start, and check the answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError
from ..kernels import vectors
from ..preconditioners.base import Preconditioner
from ..space import Space, Vector
from .stopping import Monitor, Reason, Stopping

#: Improves x from its residual r, changing both, until the monitor or the recurrence stops it.
Method = Callable[[Space, Preconditioner, Vector, Vector, Monitor], Reason]

# Restarts in a row that may fail to gain a tenth on the true residual.
_PATIENCE = 5


@dataclass
class System:
    """A right-hand side and an iterate, divided by a power of two so that no norm overflows."""

    space: Space
    b: Vector
    x: Vector
    monitor: Monitor

    @classmethod
    def start(
        cls, space: Space, stopping: Stopping, b: Vector, x0: Vector | None, name: str = "b"
    ) -> "System":
        size = _finite_size(space, b, name)
        if x0 is not None:
            _finite_size(space, x0, "x0")
        exponent = np.finfo(b.dtype).maxexp - 2
        unit = 2.0 ** max(-exponent, min(math.frexp(size)[1], exponent))
        b = _scaled(space, b, 1 / unit)
        if "x" in space.resumed:
            x = space.resumed.pop("x")
        elif x0 is None or not size:  # x = 0 solves b = 0 exactly, as no other start would
            x = space.zeros("v", b.dtype)
        else:
            x = _scaled(space, x0, 1 / unit)
        b_norm = math.sqrt(space.total(vectors.squared_norm, b))
        return cls(space, b, x, Monitor(space, stopping, b_norm, unit))

    def residual(self, r: Vector) -> float:
        """r ← b - Ax. Gives its norm."""
        self.space.multiply(self.x, r)
        return math.sqrt(self.space.total(vectors.subtract_from, self.b, r))

    def outcome(self, reason: Reason, residual: float) -> dict[str, Any]:
        unit = self.monitor.unit
        x = _scaled(self.space, self.x, unit)
        if reason is Reason.CONVERGED and not math.isfinite(self.space.largest(_size, x)):
            reason, residual = Reason.NAN, math.inf
        return {
            "x": x,
            "reason": reason,
            "history": [*self.space.history[:-1], residual * unit],
            "tolerance": self.monitor.tolerance * unit,
        }


def solve(
    method: Method,
    preconditioner: type[Preconditioner],
    stopping: Stopping,
    space: Space,
    b: Vector,
    x0: Vector | None = None,
) -> dict[str, Any]:
    """Run ``method`` until the true residual, not only its own estimate, meets the tolerance."""
    system = System.start(space, stopping, b, x0)
    monitor, m, r = system.monitor, preconditioner(space, b.dtype), b.zeros()
    best = residual = system.residual(r)
    reason = monitor.judge(residual) if space.history else monitor.step(residual, x=system.x)
    setbacks = 0
    while reason is None:
        claim = method(space, m, system.x, r, monitor)
        residual = system.residual(r)
        reason = monitor.judge(residual)
        if reason is not Reason.CONVERGED and claim is not Reason.CONVERGED:
            reason = claim
        setbacks = 0 if residual < 0.9 * best else setbacks + 1
        best = min(best, residual)
        if reason is None and setbacks >= _PATIENCE:
            reason = Reason.STAGNATION
    return system.outcome(reason, residual)


def _size(x: np.ndarray) -> float:
    parts = x.view(x.real.dtype)
    return float(np.maximum(parts.max(initial=0), -parts.min(initial=0)))


def _finite_size(space: Space, x: Vector, name: str) -> float:
    size = space.largest(_size, x)
    if not math.isfinite(size):
        raise InputError(f"{name} holds NaN or infinity")
    return size


def _scaled(space: Space, x: Vector, factor: float) -> Vector:
    return Vector(space.each(np.multiply, x, factor), x.side)
