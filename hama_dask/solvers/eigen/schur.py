"""The small matrix of a Krylov basis as z·t·zᴴ, with the Ritz values in a chosen order.

Each peer decomposes it, but signs and order must be the same everywhere, so all take the first's.
"""

import numpy as np
import scipy.linalg

from ...operators.comm import Comm

Array = np.ndarray


class Schur:
    """A real t has a 2 × 2 block for each conjugate pair. ``images`` are t's eigenvalues."""

    def __init__(self, comm: Comm, matrix: Array) -> None:
        self._comm = comm
        self._adopt(*scipy.linalg.schur(matrix, check_finite=False))

    def _adopt(self, t: Array, z: Array) -> None:
        self.t, self.z = self._comm.agreed(np.array([t, z]))
        gaps = np.sqrt(abs(self.t.diagonal(1))) * np.sqrt(abs(self.t.diagonal(-1)))
        self.images = self.t.diagonal() + 1j * (np.r_[gaps, 0] - np.r_[0, gaps])

    def lead_with(self, chosen: Array) -> int:
        """Move the values at these places to the front. Gives their count, partners included."""
        marks = np.isin(np.arange(len(self.t)), chosen).astype(np.int32)
        reorder = scipy.linalg.get_lapack_funcs("trsen", (self.t,))
        t, z, *_, count, _, _, _ = reorder(marks, self.t, self.z, job="N")
        self._adopt(t, z)
        # Values too close to be swapped stay where they are, and must not be split either.
        return count + bool(0 < count < len(t) and self.t[count, count - 1])


class DiagonalSchur(Schur):
    """Of a real symmetric matrix, of which only the lower triangle is read."""

    def __init__(self, comm: Comm, matrix: Array) -> None:
        found = comm.agreed(np.vstack(np.linalg.eigh(matrix)))
        self.images, self.z, self.t = found[0], found[1:], np.diag(found[0])

    def lead_with(self, chosen: Array) -> int:
        order = np.r_[chosen, np.delete(np.arange(len(self.t)), chosen)]
        self.images, self.z = self.images[order], self.z[:, order]
        self.t = np.diag(self.images)
        return len(chosen)
