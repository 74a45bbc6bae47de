"""A Krylov basis that is orthonormal in the inner product of M.

If M is singular, Lanczos would let what a vector has of its null space grow unseen, until rounding
spoils the rest. So unknowns without mass are cleared, and a trace of M's diagonal is added.
"""

import math

import numpy as np

from ...kernels.vector import basis as sweeps
from ...kernels.vector.vectors import dot
from ...operators.composed import Diagonal, Sum
from ...operators.vector import Vector
from ..basis import Basis
from .pencil import Pencil

Array = np.ndarray


class MassBasis(Basis):
    """By classical Gram-Schmidt."""

    # Rounding in an ill-conditioned M costs digits too, so a pass is repeated much sooner.
    cancelled = 0.6

    def __init__(self, pencil: Pencil, lift: float, capacity: int) -> None:
        """``lift`` is that trace's share of the diagonal."""
        super().__init__(pencil.map, pencil.dtype, capacity)
        self.pencil, self._image = pencil, pencil.map.zeros(pencil.dtype)
        self.dimension, self._M = pencil.rows.rank, pencil.M
        if pencil.M is not None and lift:
            trace = lift, Diagonal(pencil.map, pencil.rows.mass)
            self._M = Sum([(1.0, pencil.M), trace])

    def extend(self, count: int) -> tuple[Array, float]:
        self.comm.each(np.multiply, self[count], self.pencil.rows.massive, self[count])
        return super().extend(count)

    def components(self, count: int) -> Array:
        rows = self.vectors.rows(slice(count))
        return self.comm.total(sweeps.components, rows, self._times_mass(self[count]))

    def _length(self, w: Vector, squares: float) -> float:
        return math.sqrt(max(self.comm.total(dot, w, self._times_mass(w)).real, 0))

    def _times_mass(self, w: Vector) -> Vector:
        if self._M is None:
            return w
        self._M.apply(w, self._image)
        return self._image

    def extend_randomly(self, count: int, seed: int) -> None:
        self.comm.each(np.copyto, self[count], self.pencil.random(1, seed).rows(np.s_[:, 0]))
        self.extend(count)
