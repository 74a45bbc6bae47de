"""Jacobi: M is the diagonal of A."""

import numpy as np

from ..space import Space, Vector
from .base import Preconditioner


class Jacobi(Preconditioner):
    """Rows whose diagonal entry is zero are left unscaled."""

    def __init__(self, space: Space, dtype: np.dtype) -> None:
        super().__init__(space, dtype)
        diagonal = space.diagonal()
        highest, lowest, imaginary = space.largest(_extremes, diagonal)
        # A positive multiple of I changes no iterate, and would cost a vector read a sweep.
        if imaginary or not highest == -lowest > 0:
            self.scale = Vector(space.each(_invert, diagonal, dtype), diagonal.side)


def _extremes(diagonal: np.ndarray) -> tuple[float, float, float]:
    real = diagonal.real.astype(np.float64, copy=False)
    return real.max(initial=-np.inf), -real.min(initial=np.inf), float(diagonal.imag.any())


def _invert(diagonal: np.ndarray, dtype: np.dtype) -> np.ndarray:
    diagonal = diagonal.astype(dtype)
    diagonal[diagonal == 0] = 1
    return 1 / diagonal
