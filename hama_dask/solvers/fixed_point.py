"""x ← Bx + c, which solves (I - B)x = c when B's spectral radius is below 1."""

import math
from typing import Any

from ..kernels.vectors import add_and_compare
from ..space import Space, Vector
from .stopping import Stopping
from .system import System


def fixed_point(
    stopping: Stopping, space: Space, b: Vector, x0: Vector | None = None
) -> dict[str, Any]:
    system = System.start(space, stopping, b, x0, "c")
    following = system.x.zeros()
    del space.history[-1:]  # A resumed iterate is judged again.
    while True:
        # The next step is the true residual of this iterate, so this iterate is the answer.
        space.multiply(system.x, following)
        residual = math.sqrt(space.total(add_and_compare, system.b, following, system.x))
        if reason := system.monitor.step(residual, x=system.x):
            return system.outcome(reason, residual)
        system.x, following = following, system.x
