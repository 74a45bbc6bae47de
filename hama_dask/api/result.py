"""What the linear solvers give back, and how they fail."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from ..errors import ConvergenceError
from ..solvers.stopping import Reason

ADVICE = {
    Reason.LIMIT: "it reached the iteration limit. Raise maxiter, or loosen rtol",
    Reason.DIVERGENCE: "the residual diverged. Check that the method suits the matrix: CG needs "
    "a Hermitian positive definite one, Jacobi a dominant diagonal, and x ← Bx + c a spectral "
    "radius below 1",
    Reason.BREAKDOWN: "the recurrence had a breakdown. The matrix may be singular; check that "
    "the system has a solution, or try another method or preconditioner",
    Reason.NOT_POSITIVE_DEFINITE: "the matrix is not positive definite, which this method "
    "needs. Check its sign, or choose another method",
    Reason.INDEFINITE_PRECONDITIONER: "the preconditioner is not positive definite, which this "
    "method needs. Choose another preconditioner, or a method such as gmres",
    Reason.NOT_HERMITIAN: "the matrix is not Hermitian (for real values, symmetric), which this "
    "method needs. Choose auto, bicgstab or gmres",
    Reason.NAN: "NaN or infinity arose. Check the matrix for such values, or for a scale that "
    "overflows",
    Reason.STAGNATION: "the residual stagnated: rounding keeps it from falling. Loosen rtol",
    Reason.STALL: "the method stalled. The matrix may be singular with b not in its range, which "
    "lstsq allows; or too hard for these preconditioners, and then a longer restart may help",
    Reason.SINGULAR: "the matrix is singular, and b is not in its range, so there is no solution. "
    "Look for a missing boundary condition, or loads that do not balance. To drop the part of b "
    'that no x can explain, pass nullspace= (for example "constant"), or use lstsq',
}


class Stage(NamedTuple):
    """One stretch of a solve, with one method and preconditioner."""

    method: str
    preconditioner: str | None
    iterations: int
    reason: Reason

    def __str__(self) -> str:
        name = self.method
        if name != "direct":
            name += f" with {self.preconditioner or 'no preconditioner'}"
        return f"{name} ({self.iterations:,} iterations, {self.reason})"


@dataclass(frozen=True)
class Result:
    """What an iterative method found.

    For several right-hand sides, ``iterations`` is the most that one took, and norms are over
    all of them together.
    """

    #: The answer, or else the best iterate. It stays where it was computed until you ask for it.
    x: da.Array = field(repr=False)
    iterations: int
    #: ‖b - Ax‖, computed afresh from x.
    residual: float
    #: That over ‖b‖, which is what ``rtol`` bounds.
    relative_residual: float
    #: An estimate of max|x - exact| / max|exact|, for the worst column. It is NaN where there is no
    #: ground for one.
    error_estimate: float
    #: The largest |rᵢ| / (‖aᵢ‖₁·‖x‖∞ + |bᵢ|): the share by which some equation would have to
    #: change for x to be exact. It does not depend on the rows' units. None if A has no entries to
    #: read, and for ``lstsq`` and ``iterate``.
    backward_error: float | None
    converged: bool
    reason: Reason
    #: What ran last.
    method: str
    preconditioner: str | None
    #: The residual at the start and after each iteration, as the method estimated it.
    history: np.ndarray = field(repr=False)
    #: The residual that was asked for: max(rtol·‖b‖, atol).
    tolerance: float = field(repr=False)
    #: The length of the part of b that lies outside the range of a singular A, as far as known.
    discarded: float = field(repr=False)
    #: All that ran, in order.
    stages: tuple[Stage, ...] = field(repr=False)
    #: What the budget ruled out, if that forced a weaker method.
    limits: tuple[str, ...] = ()


def conclude(found: dict[str, Any], method: str, check: bool) -> Result:
    """The result of ``each_system`` for the caller; with ``check``, if converged."""
    ended, reason = found["ended"], found["reason"]
    history = np.zeros(max(outcome["end"] - outcome["first"] for outcome in ended))
    for outcome in ended:
        own = found["history"][outcome["first"] : outcome["end"]]
        history = np.hypot(history, np.pad(own, (0, len(history) - len(own)), "edge"))
    stages = tuple(s for outcome in ended for s in _stages(outcome, method))
    b_norm, tolerance = (math.hypot(*(o[name] for o in ended)) for name in ("b_norm", "tolerance"))
    errors = [outcome.get("backward_error") for outcome in ended]
    result = Result(
        x=found["x"],
        iterations=len(history) - 1,
        residual=float(history[-1]),
        relative_residual=float(history[-1]) / (b_norm or 1),
        error_estimate=float(np.max([o.get("error_estimate", math.nan) for o in ended])),
        backward_error=None if None in errors else max(errors),
        discarded=math.hypot(*(outcome.get("discarded", 0) for outcome in ended)),
        converged=reason is Reason.CONVERGED,
        reason=reason,
        method=stages[-1].method,
        preconditioner=stages[-1].preconditioner,
        history=history,
        tolerance=tolerance,
        stages=stages,
        limits=tuple(found.get("limits", ())),
    )
    if check and not result.converged:
        limits = f" More memory would help: {'; '.join(result.limits)}." if result.limits else ""
        raise ConvergenceError(_complaint(ended, reason, method) + limits, result)
    return result


def _stages(outcome: dict[str, Any], method: str) -> list[Stage]:
    whole = method, None, outcome["end"] - outcome["first"] - 1, outcome["reason"]
    return [Stage(m, p, steps, Reason(why)) for m, p, steps, why in outcome["stages"] or [whole]]


def _complaint(ended: list[dict[str, Any]], reason: Reason, method: str) -> str:
    column = next(c for c, outcome in enumerate(ended) if outcome["reason"] == reason)
    outcome, stages = ended[column], _stages(ended[column], method)
    where = f" on column {column} of b" if len(ended) > 1 else ""
    tried = f" It tried {', '.join(map(str, stages))}." if len(stages) > 1 else ""
    reached, asked = (
        outcome[name] / (outcome["b_norm"] or 1) for name in ("residual", "tolerance")
    )
    missed = f"not {asked:.3g}" if not reached <= asked else "but x may still be far from right"
    return (
        f"{stages[-1].method} stopped{where} after {sum(s.iterations for s in stages):,} "
        f"iterations with relative residual {reached:.3g}, {missed}: "
        f"{ADVICE[reason]}.{tried}"
    )
