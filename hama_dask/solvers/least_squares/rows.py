"""Rows in different units, of which the large ones hide the residual of the small."""

import numpy as np

from ...kernels.vector.vectors import squared_norm
from ...operators.composed import RowScaled
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..linear.system import System
from ..scaling.lengths import (
    column_lengths,
    column_sums,
    inverse,
    largest,
    length,
    row_sums,
    spread,
)

# Rows whose sizes differ by less than this can hide only so many times the tolerance.
_UNEVEN = 1e3
# This share of a sparse matrix's rows may be light by chance.
_FEW = 0.02
#: How far the residual with weighted rows may lag behind the plain one.
LAG = 10
# Weights that undo real units leave the columns at least this share as even as they were.
_AS_EVEN = 0.9
# A relative residual of this many roundings counts as solved, whatever the tolerance.
_ROUNDINGS = 10


class UnevenRows:
    def __init__(self, A: LinOp, sizes: Vector) -> None:
        self.A = A
        #: Factors that give all rows one size.
        self.weights = inverse(sizes)
        least = largest(sizes) / _UNEVEN
        self._light = A.range.make(lambda own: (own > 0) & (own < least), sizes)

    @classmethod
    def of(cls, A: LinOp) -> "UnevenRows | None":
        """None if the rows are alike."""
        return cls(A, sizes) if spread(sizes := row_sums(A)) > _UNEVEN else None

    def few_are_light(self) -> bool:
        return self.A.comm.total(np.count_nonzero, self._light) <= _FEW * self.A.shape[0]

    def have_own_units(self) -> bool:
        """Rows of a sparse matrix also differ in size because they meet different columns.

        Weighting those makes each column's entries less even. Undoing real units does not.
        """
        A = self.A
        if not A.has_entries:
            return True
        return _evenness(RowScaled(self.weights, A)) >= _AS_EVEN * _evenness(A)

    def are_overlooked(self, system: System) -> bool:
        """Whether x may have passed only because some rows are so light."""
        residual, allowed = system.residual(r := system.b.zeros()), _solved(system)
        if length(r.map.make(np.multiply, r, self._light)) > residual / 2:
            return True
        passed = residual <= allowed * system.monitor.b_norm
        return passed and self._misfit(r, system.b) > LAG * allowed

    def are_all_met(self, system: System) -> bool:
        """Whether x solves Ax = b, in light rows as in heavy ones."""
        system.residual(r := system.b.zeros())
        return self._misfit(r, system.b) <= _solved(system)

    def _misfit(self, r: Vector, b: Vector) -> float:
        """The relative residual of the weighted rows."""
        residual, size = (length(y.map.make(np.multiply, y, self.weights)) for y in (r, b))
        return residual / (size or 1)


def _evenness(A: LinOp) -> float:
    """About how many entries are not dwarfed by another in their column."""
    factors = inverse(column_lengths(A, sums := column_sums(A)))
    return A.comm.total(lambda s, f: squared_norm(s * f), sums, factors)


def _solved(system: System) -> float:
    """The relative residual at which a system counts as solved."""
    monitor, eps = system.monitor, float(np.finfo(system.precision).eps)
    return max(monitor.tolerance / (monitor.b_norm or 1), _ROUNDINGS * eps)
