"""CG for several real right-hand sides at once: one pass over the matrix and one message for all.

Each column has its own recurrence, as in ``cg``, and stops by itself.
"""

from collections.abc import Callable

import numpy as np

from ...kernels.vector import krylov_columns as columns
from ...operators.linop import LinOp
from ...operators.vector import Vector

Array = np.ndarray
#: The columns that advance together. A row of them fills a cache line.
WIDTH = 8
#: The vectors that it needs for each column, multigrid's included.
VECTORS = 6
# x is brought up to date this often, so that a checkpoint can keep it.
_STRETCH = 50
# A column whose residual has risen this far is left to a method that can tell why.
_RISEN = 1e3


def cg_columns(
    A: LinOp, M: LinOp, x: Vector, r: Vector, targets: Array, most: int, pause: Callable[[], None]
) -> list[list[float]]:
    """Improve the rows of x, whose residuals are the first of the ``WIDTH`` columns of r.

    Gives each one's residual after each of its steps, which end at its target or after ``most``.
    """
    comm, lanes = A.comm, (0,) * WIDTH
    change, p, q = r.zeros(), r.zeros(), r.zeros()
    M.apply(r, p)
    rho, lowest = (comm.total(columns.dots, lanes, r, other) for other in (p, r))
    squared_targets = np.pad(targets, (0, WIDTH - len(targets))) ** 2
    active, trails = lowest > squared_targets, [list[float]() for _ in targets]
    for step in range(1, most + 1):
        if not active.any():
            break
        A.apply(p, q)
        curvature = comm.total(columns.dots, lanes, p, q)
        active &= (curvature > 0) & (rho > 0)
        alpha, previous = np.where(active, rho / curvature, 0), rho
        squared, rho = comm.total(columns.update_residuals, lanes, alpha, q, r, M.factors)
        if not M.entrywise:
            M.apply(r, q)
            rho = comm.total(columns.dots, lanes, r, q)
        beta = np.where(active, rho / previous, 0)
        z = r if M.entrywise else q
        comm.each(columns.update_directions, lanes, alpha, beta, z, p, change, M.factors)
        for c in np.flatnonzero(active):
            trails[c].append(float(np.sqrt(squared[c])))
        lowest = np.minimum(lowest, squared)
        active &= (squared > squared_targets) & (squared < _RISEN**2 * lowest)
        if step % _STRETCH == 0:
            comm.each(columns.move_to_rows, change, x)
            pause()
    comm.each(columns.move_to_rows, change, x)
    return trails
