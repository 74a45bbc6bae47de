"""What the linear solvers give back, and how they fail."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from ..errors import ConvergenceError
from ..solvers.stopping import ADVICE, Reason


class Stage(NamedTuple):
    """One stretch of a solve, with one method and preconditioner."""

    method: str
    preconditioner: str | None
    iterations: int
    reason: Reason

    def __str__(self) -> str:
        name = f"{self.method} with {self.preconditioner or 'no preconditioner'}"
        return f"{name} ({self.iterations:,} iterations, {self.reason})"


@dataclass(frozen=True)
class Result:
    """What an iterative method found.

    For several right-hand sides, ``iterations`` is the most that one took, and norms are over
    all of them together.
    """

    #: The last iterate. It stays where it was computed until you ask for it.
    x: da.Array = field(repr=False)
    iterations: int
    #: ‖b - Ax‖, computed afresh from x.
    residual: float
    converged: bool
    reason: Reason
    #: What ran last.
    method: str
    preconditioner: str | None
    #: The residual at the start and after each iteration, as the method estimated it.
    history: np.ndarray = field(repr=False)
    #: All that ran, in order.
    stages: tuple[Stage, ...] = field(default=(), repr=False)


def conclude(found: dict[str, Any], method: str, check: bool) -> Result:
    """The result of ``solvers.system.each_system`` for the caller; with ``check``, if converged."""
    ended, reason = found["ended"], found["reason"]
    history = np.zeros(max(outcome["end"] - outcome["first"] for outcome in ended))
    for outcome in ended:
        own = found["history"][outcome["first"] : outcome["end"]]
        history = np.hypot(history, np.pad(own, (0, len(history) - len(own)), "edge"))
    iterations = len(history) - 1
    stages = tuple(s for outcome in ended for s in _stages(outcome, method))
    result = Result(
        *(found["x"], iterations, float(history[-1]), reason is Reason.CONVERGED, reason),
        *(stages[-1].method, stages[-1].preconditioner, history, stages),
    )
    if check and not result.converged:
        raise ConvergenceError(_complaint(ended, reason, method), result)
    return result


def _stages(outcome: dict[str, Any], method: str) -> list[Stage]:
    whole = method, None, outcome["end"] - outcome["first"] - 1, outcome["reason"]
    return [Stage(m, p, steps, Reason(why)) for m, p, steps, why in outcome["stages"] or [whole]]


def _complaint(ended: list[dict[str, Any]], reason: Reason, method: str) -> str:
    column = next(c for c, outcome in enumerate(ended) if outcome["reason"] == reason)
    outcome, stages = ended[column], _stages(ended[column], method)
    where = f" on column {column} of b" if len(ended) > 1 else ""
    tried = f" It tried {', '.join(map(str, stages))}." if len(stages) > 1 else ""
    return (
        f"{stages[-1].method} stopped{where} after {sum(s.iterations for s in stages):,} "
        f"iterations with residual {outcome['residual']:.3g}, not {outcome['tolerance']:.3g}: "
        f"{ADVICE[reason]}.{tried}"
    )
