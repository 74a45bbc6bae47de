"""Where a Krylov method has shown that no eigenvalue can hide.

The last vector of the basis is always q(A)v, however it was restarted, for the start vector v and a
polynomial q. Its roots are all the Ritz values, those that restarts dropped included, and its
leading coefficient is one over the product of the steps' β. If y is a left eigenvector of the
value z, then |q(z)|·|yᴴv| ≤ 1. A random v has enough of every y, so no eigenvalue lies where q is
large. Away from its roots |q| is least on a region's boundary, so only that has to be probed.
"""

import math

import numpy as np

Array = np.ndarray
#: The chance that a random vector has too little of a given eigenvector for us to notice it.
RISK = 1e-5
# The stretches of a boundary. It is a prime, so that a power keeps their points apart.
_PROBES = 127


class Exclusion:
    """The polynomial q of one round, for a matrix with n rows."""

    def __init__(self, n: int) -> None:
        self._dropped = np.empty(0, complex)
        #: The logarithm of the leading coefficient times the least likely |yᴴv|.
        self._scale = math.log(RISK / math.sqrt(n))
        #: Marks the probes at which q has been large. Once is enough.
        self._closed = np.empty(0, bool)

    def step(self, beta: float) -> None:
        self._scale -= math.log(beta or np.finfo(float).tiny)

    def drop(self, values: Array) -> None:
        self._dropped = np.append(self._dropped, values)

    def look(self, ritz_values: Array, points: Array, probes: Array) -> bool:
        """Close each probe at all of whose points q is large, and say whether all are closed.

        ``probes`` has the number of each point's probe.
        """
        if len(self._closed) != probes.max() + 1:
            self._closed = np.zeros(probes.max() + 1, bool)
        distances = abs(points[:, None] - np.append(self._dropped, ritz_values))
        large = self._scale + np.log(distances).sum(axis=1) > 0
        self._closed |= np.bincount(probes, ~large, len(self._closed)) == 0
        return bool(self._closed.all())


def boundary(which: str, merit: float, rivals: Array, size: float) -> tuple[Array, Array]:
    """Points that have this merit, and the number of the probe that each belongs to.

    Each probe has a point of its own. q dips near the ``rivals``, which are Ritz values, so it also
    has the nearest point to each rival in its stretch. ``size`` is about that of the spectrum.
    """
    # The offset keeps the points off the axes, where the wanted values themselves often lie.
    own = (np.arange(_PROBES) + 1 / np.pi) / _PROBES - 0.5
    if which == "LM":
        places = np.append(own, np.angle(rivals) / (2 * np.pi))
        points = merit * np.exp(2j * np.pi * places)
    else:
        outward = {"LR": 1, "SR": -1, "LI": 1j, "SI": -1j}[which]
        places = np.append(own, np.arctan2((rivals / outward).imag, size) / np.pi)
        points = (merit + 1j * size * np.tan(np.pi * places)) * outward
    return points, np.minimum((places + 0.5) * _PROBES, _PROBES - 1).astype(int)
