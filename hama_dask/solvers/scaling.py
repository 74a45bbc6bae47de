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
# Numbers within this power of two leave room for products of a dozen of them.
_SAFE_EXPONENT = 60


def safe_factor(size: float) -> float:
    """A power of four that brings ``size`` near 1; or 1, if none of its powers will overflow."""
    exponent = min(1000, max(-1000, math.frexp(size)[1]))
    return 4.0 ** -(exponent // 2) if abs(exponent) > _SAFE_EXPONENT else 1.0


class Scaled(LinOp):
    """A times its ``safe_factor``."""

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
        self.factor = safe_factor(size)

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
        if standardise:  # The weights then bring each column into range by itself.
            self.factor = 1.0
        self.mean, self._v = A.domain.zeros(dtype), A.domain.zeros(dtype)
        ones = A.range.zeros(dtype)
        comm.each(np.ndarray.fill, ones, 1)
        super().apply_adjoint(ones, self.mean)
        comm.each(np.divide, self.mean, rows, self.mean)
        # Each column's squares are taken in a unit of its own, so that none overflows or vanishes.
        plain = A.domain.make(np.ones_like, self.mean)
        units = A.domain.make(_units, self._deviations(A, self._v, plain, np.abs))
        comm.each(np.multiply, self.mean, units, self.mean)
        squares = A.domain.make(_squares, self.mean, self._deviations(A, self.mean, units), rows)
        comm.each(np.divide, self.mean, units, self.mean)
        #: What each centred column is divided by.
        self.scale = A.domain.make(deviation, squares, rows, standardise, units)
        self.weights = A.domain.make(lambda s, scale: (s > 0) / scale, squares, self.scale)
        #: The squared Frobenius norm.
        self.squared = comm.total(
            lambda s, w, unit: float(s @ (w / unit) ** 2), squares, self.weights, units
        )
        shift = comm.total(lambda m, w: float((m * w) @ (m * w)), self.mean, self.weights)
        self.noise = 100 * EPS * math.sqrt(rows * shift)
        #: Singular values over this are those of the caller's centred, and maybe scaled, matrix.
        self.unit = self.factor

    def _deviations(
        self, A: DistMatrix, mean: Vector, units: Vector, function: np.ufunc = np.positive
    ) -> Vector:
        """For each column: its stored entries, Σd and Σd², where d = function(a·unit) - mean."""
        sums, partial = A.domain.columns(np.float64, 3), []
        held = (
            [np.concatenate(pair) for pair in zip(x, A.column_exchange.fan_out(x), strict=True)]
            for x in (mean, units)
        )
        for means, scales, pieces, out in zip(*held, A.triples(), sums, strict=True):
            table = np.zeros((len(means), 3))
            for _, columns, values in pieces:
                scaled = function(np.multiply(values, self.factor, dtype=float) * scales[columns])
                add_deviations(columns, scaled, 1.0, means, table)
            out[...] = table[: len(out)]
            partial.append(table[len(out) :])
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


def _units(sums: Array) -> Array:
    """For each column, the power of two that brings the sum of its entries' sizes near 1."""
    return np.ldexp(1.0, -np.frexp(sums[1])[1].clip(-1000, 1000))
