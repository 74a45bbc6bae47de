"""x ← Bx + c, which solves (I - B)x = c when B's spectral radius is below 1."""

import math
from typing import Any

import numpy as np

from ...kernels.vector.vectors import add_and_compare
from ...operators.journal import Journal
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Reason, Stopping
from .system import System, each_system


def fixed_point(
    stopping: Stopping, journal: Journal, A: LinOp, b: Vector, x0: Vector | None = None
) -> dict[str, Any]:
    return each_system(_iterate, stopping, journal, A, b, x0, "c")


def _iterate(system: System) -> tuple[Reason, float]:
    A, x, following = system.A, system.x, system.x.zeros()
    del system.monitor.journal.history[-1:]  # A resumed iterate is judged again.
    while True:
        # The next step is the true residual of this iterate, so this iterate is the answer.
        A.apply(x, following)
        residual = math.sqrt(A.comm.total(add_and_compare, system.b, following, x))
        if reason := system.monitor.step(residual, x=x):
            A.comm.each(np.copyto, system.x, x)
            return reason, residual
        x, following = following, x
