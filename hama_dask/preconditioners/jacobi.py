"""Jacobi: M is the diagonal of A, or its absolute value where M must be positive definite."""

import numpy as np

from ..operators.composed import Diagonal
from ..operators.linop import LinOp
from .setting import Setting

Array = np.ndarray
# A common factor of the diagonal may be left out if it is within this factor of 1.
_MODERATE = 1e9


class Jacobi(Diagonal):
    """A row with a zero on the diagonal takes the diagonal of the Schur complement."""

    def __init__(self, A: LinOp, setting: Setting) -> None:
        super().__init__(A.range)
        #: A positive factor of M⁻¹ that ``apply`` leaves out. Krylov methods do not notice it.
        self.omitted = 1.0
        if not A.has_entries:
            return
        moderate = 1 / _MODERATE < setting.unit < _MODERATE
        if setting.definite and setting.inverse_scale is not None and moderate:
            self.factors, self.omitted = (
                setting.inverse_scale.astype(setting.dtype),
                1 / setting.unit,
            )
            return
        diagonal = A.diagonal()
        highest, lowest, imaginary = A.comm.largest(_extremes, diagonal)
        # A positive multiple of I changes no iterate, and would cost a vector read a sweep.
        # Far from 1 it is still worth that, since it keeps squares in range.
        if not imaginary and 1 / _MODERATE < highest == -lowest < _MODERATE:
            self.omitted = 1 / highest
        else:
            self.factors = A.range.make(_invert, diagonal, setting.inverse_scale or 1.0, setting)


def _extremes(diagonal: Array) -> tuple[float, float, float]:
    """The highest real part, minus the lowest, and whether any entry is not real."""
    real = diagonal.real.astype(np.float64, copy=False)
    return real.max(initial=-np.inf), -real.min(initial=np.inf), float(diagonal.imag.any())


def _invert(diagonal: Array, inverse_scale: Array | float, setting: Setting) -> Array:
    inverse = np.empty(len(diagonal), setting.dtype)
    inverse[...] = inverse_scale / setting.unit
    if not setting.definite:
        np.divide(1, diagonal, out=inverse, where=diagonal != 0, dtype=setting.dtype)
    return inverse
