"""The matrix of ``pca``, whose columns are centred inside each product."""

import math

import numpy as np

from ...kernels.summaries.moments import EPS, add_deviations, beyond_rounding, deviation
from ...kernels.vector.vectors import dot
from ...operators.dist_matrix import DistMatrix
from ...operators.vector import Vector
from ..scaling.safe_range import Scaled, near_one

Array = np.ndarray
# Taking the means from a product cancels digits. Its errors are within this share of the means.
_NOISE = 100 * EPS
# A column is constant if all but this share of its squared deviations were the error of its mean.
_CONSTANT = 1e-6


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
        units = A.domain.make(near_one, self._deviations(A, self._v, plain, np.abs).rows(1))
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
        self.noise = _NOISE * math.sqrt(rows * shift)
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
    return np.where(squares <= _CONSTANT * uncorrected, 0, beyond_rounding(squares, mean, rows))
