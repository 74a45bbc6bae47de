"""Where Arnoldi's method has shown that no eigenvalue can hide.

Values on the edge of a complex spectrum converge in no particular order, and a restart can damp
the best of them. But the last vector of the basis is always q(A)v, for the start vector v and a
polynomial q. Its roots are all the Ritz values, those that restarts dropped included, and its
leading coefficient is one over the product of the steps' β. If y is a left eigenvector of the
value z, then |q(z)|·|yᴴv| ≤ 1. A random v has enough of every y, so no eigenvalue lies where q is
large. Away from its roots |q| is least on a region's boundary, so only that has to be probed.
"""

import math

import numpy as np

from .lanczos import RISK

Array = np.ndarray
#: The stretches of a boundary. It is a prime, so that a power keeps their points apart.
PROBES = 127


class Exclusion:
    """The polynomial q of one round, for a matrix with n rows."""

    def __init__(self, n: int, probes: int) -> None:
        self._dropped = np.empty(0, complex)
        #: The logarithm of the leading coefficient times the least likely |yᴴv|.
        self._scale = math.log(RISK / math.sqrt(n))
        #: The probes at which q has not been large yet. Once is enough.
        self.open = np.ones(probes, bool)

    def step(self, beta: float) -> None:
        self._scale -= math.log(beta or np.finfo(float).tiny)

    def drop(self, values: Array) -> None:
        self._dropped = np.append(self._dropped, values)

    def look(self, ritz_values: Array, points: Array, probes: Array) -> None:
        """Close each probe at all of whose points q is large. ``probes`` gives each point's."""
        points, probes = points[self.open[probes]], probes[self.open[probes]]
        distances = abs(points[:, None] - np.append(self._dropped, ritz_values))
        large = self._scale + np.log(distances).sum(axis=1) > 0
        self.open[:] = False
        self.open[probes[~large]] = True


def boundary(which: str, merit: float, rivals: Array, size: float) -> tuple[Array, Array]:
    """Points that have this merit, and the number of the probe that each belongs to.

    Each probe has a point of its own. q dips near the ``rivals``, which are Ritz values, so it also
    has the nearest point to each rival in its stretch. ``size`` is about that of the spectrum.
    """
    # The offset keeps the points off the axes, where the wanted values themselves often lie.
    own = (np.arange(PROBES) + 1 / np.pi) / PROBES - 0.5
    if which == "LM":
        places = np.append(own, np.angle(rivals) / (2 * np.pi))
        points = merit * np.exp(2j * np.pi * places)
    else:
        outward = {"LR": 1, "SR": -1, "LI": 1j, "SI": -1j}[which]
        places = np.append(own, np.arctan2((rivals / outward).imag, size) / np.pi)
        points = (merit + 1j * size * np.tan(np.pi * places)) * outward
    return points, np.minimum((places + 0.5) * PROBES, PROBES - 1).astype(int)
