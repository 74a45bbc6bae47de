"""A Krylov basis that is orthonormal in the inner product of M.

If M is singular, Lanczos would let what a vector has of its null space grow unseen, until rounding
spoils the rest. So a trace of M's diagonal is added.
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
# A pass that leaves less than this share of a vector has lost digits, and is made again.
_KEPT = 0.5
_MOST_PASSES = 4


class MassBasis(Basis):
    """By classical Gram-Schmidt. In Lanczos, nearly all that a new vector has of the basis lies
    along its last two. Once those are taken out, one pass over the whole is usually enough."""

    def __init__(self, pencil: Pencil, capacity: int) -> None:
        super().__init__(pencil.map, pencil.dtype, capacity)
        self.pencil, self._image = pencil, pencil.map.zeros(pencil.dtype)
        self.dimension, self._M = pencil.rank, pencil.M
        if pencil.M is not None and pencil.mass_lift:
            trace = pencil.mass_lift, Diagonal(pencil.map, pencil.rows.mass)
            self._M = Sum([(1.0, pencil.M), trace])

    def extend(self, count: int) -> tuple[Array, float]:
        comm, w = self.comm, self[count]
        components, (image, length) = np.zeros(count, w.dtype), self._measured(w)
        for done in range(_MOST_PASSES if count else 0):
            span = slice(0 if done else max(count - 2, 0), count)
            change = comm.total(sweeps.components, rows := self.vectors.rows(span), image)
            comm.each(sweeps.subtract, rows, change, w)
            components[span] += change
            before, (image, length) = length, self._measured(w)
            if done and length > _KEPT * before:
                break
        else:
            length = 0.0 if count else length
        if length:
            comm.each(np.multiply, w, 1 / length, w)
        return components, length

    def _measured(self, w: Vector) -> tuple[Vector, float]:
        """Mw, and the length of w."""
        image = w
        if self._M is not None:
            self._M.apply(w, image := self._image)
        return image, math.sqrt(max(self.comm.total(dot, w, image).real, 0))

    def extend_randomly(self, count: int, seed: int) -> None:
        self.comm.each(np.copyto, self[count], self.pencil.random(1, seed).rows(np.s_[:, 0]))
        self.extend(count)
