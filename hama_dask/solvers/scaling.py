"""The matrix as eigenvalue methods apply it: scaled into a safe range, or with centred columns."""

import math

import numpy as np

from ..errors import InputError
from ..kernels.moments import EPS, add_deviations, beyond_rounding, deviation
from ..kernels.vectors import dot, fill_random, magnitude, scatter_add
from ..space import Space, Vector

Array = np.ndarray


class Scaled:
    """A times ``factor``: a power of two, which is 1 unless fourth powers would overflow."""

    #: The rounding error of a product with a unit vector, where it is beyond ε‖A‖.
    noise = 0.0

    def __init__(self, space: Space, dtype: np.dtype) -> None:
        self.space = space
        v, u = space.zeros("v", dtype), space.zeros("u", dtype)
        space.each(fill_random, space.indices("v"), 0, v)
        space.multiply(v, u)
        size = space.largest(magnitude, u)
        if not math.isfinite(size):
            raise InputError("the matrix holds NaN or infinity, or values whose sums overflow")
        exponent = min(1000, max(-1000, math.frexp(size)[1]))
        self.factor = 2.0**-exponent if abs(exponent) > 100 else 1.0

    def forward(self, v: Vector, u: Vector) -> None:
        self.space.multiply(v, u)
        self._scale(u)

    def adjoint(self, u: Vector, v: Vector) -> None:
        self.space.multiply_adjoint(u, v)
        self._scale(v)

    def _scale(self, x: Vector) -> None:
        if self.factor != 1:
            self.space.each(np.multiply, x, self.factor, x)


class Centred(Scaled):
    """(A - 1μᵀ)·W for a real A, never formed. W is 0 for constant columns, which are all noise."""

    def __init__(self, space: Space, dtype: np.dtype, standardise: bool) -> None:
        super().__init__(space, dtype)
        rows = space.shape[0]
        self.mean, self._v = space.zeros("v", dtype), space.zeros("v", dtype)
        ones = space.zeros("u", dtype)
        space.each(np.ndarray.fill, ones, 1)
        super().adjoint(ones, self.mean)
        space.each(np.divide, self.mean, rows, self.mean)
        squares = Vector(space.each(_squares, self.mean, self._deviations(), rows), "v")
        #: What each centred column is divided by.
        self.scale = Vector(space.each(deviation, squares, rows, standardise, self.factor), "v")
        self.weights = Vector(
            space.each(_weights, squares, self.scale, standardise, self.factor), "v"
        )
        #: The squared Frobenius norm.
        self.squared = space.total(lambda s, w: float(s @ w**2), squares, self.weights)
        shift = space.total(lambda m, w: float(m**2 @ w**2), self.mean, self.weights)
        self.noise = 100 * EPS * math.sqrt(rows * shift)
        #: Singular values over this are those of the caller's centred, and maybe scaled, matrix.
        self.unit = 1.0 if standardise else self.factor

    def _deviations(self) -> Vector:
        """For each column: its stored entries, and Σd and Σd² of their distances from the mean."""
        space, sums, partial = self.space, self.space.zeros("v", np.float64, 3), []
        borrowed = space.fan_out(self.mean)
        for own, other, pieces, out in zip(self.mean, borrowed, space.entries(), sums, strict=True):
            means = np.concatenate([own, other])
            table = np.zeros((len(means), 3))
            for _, columns, values in pieces:
                add_deviations(columns, values, self.factor, means, table)
            out[...] = table[: len(own)].T
            partial.append(table[len(own) :].T)
        space.fan_in(partial, sums, scatter_add)
        return sums

    def forward(self, v: Vector, u: Vector) -> None:
        space = self.space
        space.each(np.multiply, v, self.weights, self._v)
        super().forward(self._v, u)
        space.each(np.subtract, u, space.total(dot, self.mean, self._v), u)

    def adjoint(self, u: Vector, v: Vector) -> None:
        space = self.space
        super().adjoint(u, v)
        space.each(np.multiply, self.mean, space.total(np.sum, u), self._v)
        space.each(np.subtract, v, self._v, v)
        space.each(np.multiply, v, self.weights, v)


def _squares(mean: Array, sums: Array, rows: int) -> Array:
    """Each column's sum of squared deviations, by the corrected two-pass rule. Refines ``mean``."""
    absent = rows - sums[0]
    drift = (sums[1] - absent * mean) / rows
    uncorrected = sums[2] + absent * mean**2
    squares = uncorrected - rows * drift**2
    mean += drift
    return np.where(squares <= 1e-6 * uncorrected, 0, beyond_rounding(squares, mean, rows))


def _weights(squares: Array, scale: Array, standardise: bool, factor: float) -> Array:
    return (squares > 0) / (scale * (factor if standardise else 1))
