"""The matrix as Krylov methods apply it: scaled into a safe range, or with centred columns."""

import math

import numpy as np

from ..errors import InputError
from ..kernels.summaries.moments import EPS, add_deviations, beyond_rounding, deviation
from ..kernels.vector.vectors import dot, fill_random, magnitude
from ..operators.dist_matrix import DistMatrix
from ..operators.linop import LinOp
from ..operators.vector import Vector

Array = np.ndarray


class Scaled(LinOp):
    """A times ``factor``: a power of two, which is 1 unless fourth powers would overflow."""

    #: The rounding error of a product with a unit vector, where it is beyond ε‖A‖.
    noise = 0.0

    def __init__(self, A: LinOp, dtype: np.dtype) -> None:
        super().__init__(A.range, A.domain, dtype)
        self.A, self.entries, self.has_adjoint, comm = A, A.entries, A.has_adjoint, A.comm
        v, u = A.domain.zeros(dtype), A.range.zeros(dtype)
        comm.each(fill_random, A.domain.indices, 0, v)
        A.apply(v, u)
        size = comm.largest(magnitude, u)
        if not math.isfinite(size):
            raise InputError("the matrix holds NaN or infinity, or values whose sums overflow")
        exponent = min(1000, max(-1000, math.frexp(size)[1]))
        self.factor = 2.0**-exponent if abs(exponent) > 100 else 1.0

    def apply(self, v: Vector, u: Vector) -> None:
        self.A.apply(v, u)
        self._scale(u)

    def apply_adjoint(self, u: Vector, v: Vector) -> None:
        self.A.apply_adjoint(u, v)
        self._scale(v)

    def _scale(self, x: Vector) -> None:
        if self.factor != 1:
            self.comm.each(np.multiply, x, self.factor, x)


class Centred(Scaled):
    """(A - 1μᵀ)·W for a real A, never formed. W is 0 for constant columns, which are all noise."""

    def __init__(self, A: DistMatrix, dtype: np.dtype, standardise: bool) -> None:
        super().__init__(A, dtype)
        rows, comm = A.shape[0], A.comm
        self.mean, self._v = A.domain.zeros(dtype), A.domain.zeros(dtype)
        ones = A.range.zeros(dtype)
        comm.each(np.ndarray.fill, ones, 1)
        super().apply_adjoint(ones, self.mean)
        comm.each(np.divide, self.mean, rows, self.mean)
        squares = A.domain.make(_squares, self.mean, self._deviations(A), rows)
        #: What each centred column is divided by.
        self.scale = A.domain.make(deviation, squares, rows, standardise, self.factor)
        self.weights = A.domain.make(_weights, squares, self.scale, standardise, self.factor)
        #: The squared Frobenius norm.
        self.squared = comm.total(lambda s, w: float(s @ w**2), squares, self.weights)
        shift = comm.total(lambda m, w: float(m**2 @ w**2), self.mean, self.weights)
        self.noise = 100 * EPS * math.sqrt(rows * shift)
        #: Singular values over this are those of the caller's centred, and maybe scaled, matrix.
        self.unit = 1.0 if standardise else self.factor

    def _deviations(self, A: DistMatrix) -> Vector:
        """For each column: its stored entries, and Σd and Σd² of their distances from the mean."""
        sums, partial = A.domain.columns(np.float64, 3), []
        borrowed = A.column_exchange.fan_out(self.mean)
        for own, other, pieces, out in zip(self.mean, borrowed, A.triples(), sums, strict=True):
            means = np.concatenate([own, other])
            table = np.zeros((len(means), 3))
            for _, columns, values in pieces:
                add_deviations(columns, values, self.factor, means, table)
            out[...] = table[: len(own)]
            partial.append(table[len(own) :])
        A.column_exchange.fan_in(partial, sums)
        return A.domain.make(np.transpose, sums)

    def apply(self, v: Vector, u: Vector) -> None:
        comm = self.comm
        comm.each(np.multiply, v, self.weights, self._v)
        super().apply(self._v, u)
        comm.each(np.subtract, u, comm.total(dot, self.mean, self._v), u)

    def apply_adjoint(self, u: Vector, v: Vector) -> None:
        comm = self.comm
        super().apply_adjoint(u, v)
        comm.each(np.multiply, self.mean, comm.total(np.sum, u), self._v)
        comm.each(np.subtract, v, self._v, v)
        comm.each(np.multiply, v, self.weights, v)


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
