"""What dense and sparse factors share: scaling the matrix, and noticing that it is singular."""

from typing import Any

import numpy as np

from ..operators.central import WholeMap

Array = np.ndarray
# Where a solve magnifies a vector this much, rounding alone keeps the matrix from being singular.
_SINGULAR = 3e14
# With this added to its diagonal, a singular matrix still solves systems that have a solution.
_SHIFT = 1e-9


class Factors:
    """A subclass multiplies the rows of its ``A`` by ``left``, and the columns by ``right``."""

    def __init__(self, A: Any, values: Array, inverse_scale: Array | None) -> None:
        self.A, self._finite = A, bool(np.isfinite(values).all())
        n = A.shape[0]
        self.right = np.ones(n) if inverse_scale is None else inverse_power(inverse_scale**-0.5)
        self.left = self.right.copy()
        self.singular = self.indefinite = False

    def factored(self, shift: float, signs: bool) -> WholeMap | None:
        """The solve with A + shift·I, or None if a pivot is exactly zero.

        With ``signs``, it also sets ``indefinite``.
        """
        raise NotImplementedError

    def inverse(self, signs: bool) -> WholeMap:
        """The solve with the matrix as it was given. Sets ``singular``."""
        if not self._finite:
            return lambda b: b * np.nan
        found = self.factored(0, signs)
        self.singular = found is None or not self._magnification(found) < _SINGULAR
        if self.singular:
            del found
            found = self.factored(_SHIFT, signs)
        solve, left, right, real = found or np.copy, self.left, self.right, self.A.dtype.kind != "c"

        def whole(b: Array) -> Array:
            if real and b.dtype.kind == "c":
                return whole(b.real) + 1j * whole(b.imag)
            return (solve((b.T * left).T).T * right).T

        return whole

    def _magnification(self, solve: WholeMap) -> float:
        """About ‖A⁻¹‖, from two steps of inverse iteration."""
        x = np.random.default_rng(0).uniform(0.5, 1.5, len(self.left)).astype(self.A.dtype)
        growth = 1.0
        for _ in range(2):
            x = solve(x / growth)
            growth = float(np.abs(x).max(initial=0))
        return growth


def inverse_power(sizes: Array) -> Array:
    """Powers of two that bring these sizes near 1. Multiplying by them is exact."""
    return np.ldexp(1.0, -np.frexp(np.where(np.isfinite(sizes), sizes, 1))[1])
