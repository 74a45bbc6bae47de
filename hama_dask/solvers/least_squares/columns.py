"""The matrix that LSQR iterates on: [A; damp·I], with its columns scaled and its rows weighted.

Columns are scaled only if their lengths differ much. Scaling changes which minimiser is shortest,
so a search for a null space must follow it, and that costs another solve.
"""

from dataclasses import dataclass

import numpy as np

from ...kernels.vector.vectors import magnitude
from ...operators.composed import Diagonal, RowScaled
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..scaling.lengths import column_lengths, column_sums, inverse, largest, length, spread

# Columns are scaled if their lengths differ by more than this. The search that follows can double
# the products, but on lengths spread evenly over a factor of 12, scaling saves two thirds of them.
_UNEVEN = 10
# Columns within this factor of the longest count as long: LSQR gets on with them unscaled.
_LONG = 30


class Columns:
    """The lengths of the columns of [A; damp·I]. If there are ``weights``, A's rows have them."""

    def __init__(self, A: LinOp, damp: float, weights: Vector | None = None) -> None:
        self.A, self.damp, self.weights = RowScaled(weights, A) if weights else A, damp, weights
        # Sums cost less than lengths, and are enough to show that the columns are alike.
        sums = column_sums(self.A)
        self.lengths = A.domain.make(np.hypot, sums, damp) if damp else sums
        if self.differ():
            self.lengths = A.domain.make(np.hypot, column_lengths(self.A, sums), damp)
        self.longest = A.comm.largest(magnitude, self.lengths)

    def differ(self) -> bool:
        return spread(self.lengths) > _UNEVEN

    def long_ones_may_do(self) -> bool:
        """Whether there are more long columns than rows, so that short ones may not be needed."""
        least = self.longest / _LONG
        return self.A.comm.total(lambda d: int((d > least).sum()), self.lengths) > self.A.shape[0]

    def unscaled(self) -> "ColumnScaling":
        return ColumnScaling(self, self.damp, None, None)

    def scaled(self, sharing: Vector | bool = False) -> "ColumnScaling":
        """Each column gets length 1, except that those marked as ``sharing`` get one factor."""
        make, lengths = self.lengths.map.make, self.lengths
        top = largest(lengths, sharing)
        factors = inverse(make(np.where, sharing, top, lengths))
        lift = None if sharing is False else inverse(make(np.multiply, lengths, factors))
        return ColumnScaling(self, self.damp, factors, lift)


@dataclass(frozen=True)
class ColumnScaling:
    """LSQR iterates on the columns times ``factors``, but judges each by its own length."""

    columns: Columns
    damp: float
    factors: Vector | None
    #: What brings the scaled columns to length 1, if some are still short.
    lift: Vector | None

    def of(self, v: Vector, out: Vector) -> Vector:
        """v times the factors. That is written to ``out``, unless there are none."""
        if self.factors is None:
            return v
        Diagonal(v.map, self.factors).apply(v, out)
        return out

    def lifted(self, v: Vector, v_length: float) -> float:
        """How many times longer v would be if all columns had length 1."""
        if not (self.lift and v_length):
            return 1.0
        return length(v.map.make(np.multiply, v, self.lift)) / v_length

    def size(self, x: Vector) -> float:
        """The length of an iterate, in the units of the scaled columns."""
        return length(x.map.make(np.multiply, x, self.columns.lengths) if self.factors else x)
