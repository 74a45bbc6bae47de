"""Jacobi: M is the diagonal of A, or its absolute value where M must be positive definite."""

import numpy as np

from ..space import Space, Vector
from .base import Preconditioner


class Jacobi(Preconditioner):
    """Rows whose diagonal entry is zero are left unscaled."""

    def __init__(self, space: Space, dtype: np.dtype, definite: bool) -> None:
        super().__init__(space, dtype, definite)
        diagonal = space.diagonal()
        highest, lowest, imaginary = space.largest(extremes, diagonal)
        # A positive multiple of I changes no iterate, and would cost a vector read a sweep.
        # Far from 1 it is still worth that, since it keeps squares in range.
        if not imaginary and 1e-9 < highest == -lowest < 1e9:
            self.factor = 1 / highest
        else:
            self.scale = Vector(space.each(_invert, diagonal, dtype, definite), diagonal.side)


def extremes(diagonal: np.ndarray) -> tuple[float, float, float]:
    """The highest real part, minus the lowest, and whether any entry is not real."""
    real = diagonal.real.astype(np.float64, copy=False)
    return real.max(initial=-np.inf), -real.min(initial=np.inf), float(diagonal.imag.any())


def _invert(diagonal: np.ndarray, dtype: np.dtype, definite: bool) -> np.ndarray:
    diagonal = diagonal.astype(dtype)
    if definite:
        np.abs(diagonal, out=diagonal)
    diagonal[diagonal == 0] = 1
    return np.reciprocal(diagonal, out=diagonal)
