"""Ritz vectors that Lanczos keeps out of its search for missed values.

That search takes few steps if the rest of the spectrum is far from where a missed value would lie.
The best of the unwanted Ritz vectors span most of what is near. They have not converged, so taking
them out moves the eigenvalues, but only by a known amount: one with residual r moves an eigenvalue
at distance d towards its own value by at most r²/d, as the Schur complement shows.

All values here are images, as in ``rounds``.
"""

from typing import NamedTuple

import numpy as np

Array = np.ndarray
# A value may be moved by this share of its distance. Up to 0.6 saved no further steps.
_MOST_MOVE = 0.1


class Aside(NamedTuple):
    values: Array = np.empty(0)
    residuals: Array = np.empty(0)

    @classmethod
    def chosen(cls, values: Array, residuals: Array, rivals: Array) -> "Aside":
        """As many of the first of these Ritz pairs as hardly move the ``rivals``."""
        distances = rivals[:, None] - values
        with np.errstate(all="ignore"):
            moves = np.cumsum(residuals**2 / distances, axis=1)
        harmless = (abs(moves) < _MOST_MOVE * abs(distances)).all(axis=0)
        count = int(np.logical_and.accumulate(harmless).sum())
        return cls(values[:count], residuals[:count])

    def moved(self, rivals: Array) -> Array:
        """The furthest that eigenvalues at ``rivals`` may have moved to."""
        return rivals - (self.residuals**2 / (rivals[:, None] - self.values)).sum(axis=1)

    def may_hide(self, rivals: Array, found: Array) -> bool:
        """Whether one of the values ``found`` could be a rival that has been moved."""
        distances = abs(rivals[:, None] - found).min(axis=1)
        return bool((distances <= abs(rivals - self.moved(rivals))).any())
