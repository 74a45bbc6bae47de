"""How far a small change of a matrix moves its eigenvalues.

A small residual shows only that a value is exact for some matrix near A. If A is far from normal,
that value may be nowhere near any of A's own (Trefethen and Embree, 2005). Arnoldi's small matrix
inherits the sensitivity, so we disturb that and watch. Unlike a condition number, this also suits
repeated and defective values.
"""

import numpy as np

Array = np.ndarray
#: The least change that rounding makes to a matrix, as a share of its norm.
ROUNDING = 1e-15
_TRIALS = 2


def sensitivities(t: Array, values: Array, change: float) -> Array:
    """How far each of these eigenvalues of t moves, over the ``change`` of t that moves it."""
    change = max(change, ROUNDING * float(np.linalg.norm(t))) or 1.0
    noise = np.random.default_rng(0).standard_normal((_TRIALS, *t.shape)) / np.sqrt(len(t))
    moved = np.linalg.eigvals(t + change * noise)
    return abs(moved[:, :, None] - values).min(axis=1).max(axis=0) / change
