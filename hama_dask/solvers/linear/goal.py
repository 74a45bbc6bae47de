"""When the residual of Ax = b is small. ``accuracy.py`` judges the error.

‖b - Ax‖ ≤ rtol·‖b‖ sees only the rows with the largest numbers. So the residual must also be small
with each row divided by its scale, and by the root of its scale. Between them, the three norms see
every row, whether the units differ among the equations, among the unknowns, or both.

Rows that fix an unknown are solved first. What they leave of b is the right-hand side of the
condensed system, and that is what the residual is compared with.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.vector.residuals import clip_rounding, weighted_norms, worst_row
from ...kernels.vector.vectors import magnitude, squared_norm, subtract_from
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Reading, Stopping
from .analysis import Analysis

# The scaled norms may miss rtol by this factor, so a well-scaled system never waits for them.
_SLACK = 4.0
# Beyond this spread of the rows' scales, the plain norm says little about progress.
_SKEWED = 1e6
# Rounding explains a residual of this share of |A||x| + |b| in each row (Oettli and Prager, 1964).
_ROUNDING = 4 * float(np.finfo(np.float64).eps)
# A row that fixes its unknown has been solved by adding a correction, which rounds again.
_FIXED_ROUNDING = 16 * _ROUNDING
# If fixed values put this many times ‖b‖ into the other rows, rtol·‖b‖ is no sensible demand.
_DWARFED = 1e3


class Norms(NamedTuple):
    """A residual's length: as it is, over the root of each row's scale, and over that scale."""

    plain: float
    half: float
    full: float
    #: The length of x, in the units of ``full``.
    x: float = 0.0


class Goal:
    def __init__(
        self, analysis: Analysis, A: LinOp, b: Vector, stopping: Stopping, unit: float
    ) -> None:
        """b, and so x and the residuals, are the caller's divided by ``unit``."""
        self.analysis, self.A, self.b, self.comm = analysis, A, b, A.comm
        self.rtol, self.atol = stopping.rtol, stopping.atol / unit
        reweighted = analysis.reweighted
        #: Whether the scaled norms can differ much from the plain one.
        self.uneven = analysis.spread > _SLACK or reweighted
        self.skewed = analysis.spread > _SKEWED or reweighted
        #: The length of the last residual that was computed afresh, with nothing left out.
        self.residual = 0.0
        self.reference = self.norms(b, b)
        if analysis.fixed:
            x, r, whole = b.zeros(), b.copy(), self.reference.plain
            self._solve_fixed_rows(x, r)
            self.reference = condensed = self.refresh(x, r)
            if whole < condensed.plain < _DWARFED * whole:
                self.reference = condensed._replace(plain=whole)

    def length(self, r: Vector) -> float:
        return math.sqrt(self.comm.total(squared_norm, r))

    def norms(self, r: Vector, x: Vector, left: Vector | None = None) -> Norms:
        """Of a residual that has been multiplied by ``left``."""
        analysis = self.analysis
        if not self.uneven:
            return Norms(*[self.length(r)] * 3)
        arguments = r, x, analysis.unit, left, analysis.weights, analysis.inverse_scale
        return Norms(*map(math.sqrt, self.comm.total(weighted_norms, *arguments)))

    def refresh(self, x: Vector, r: Vector) -> Norms:
        """r ← b - Ax, less the rounding in fixed rows, which can dwarf all the others."""
        self.A.apply(x, r)
        self.residual = math.sqrt(self.comm.total(subtract_from, self.b, r))
        for own, b, (rows, _) in zip(r, self.b, self.analysis.fixed or (), strict=False):
            own[rows[abs(own[rows]) <= _FIXED_ROUNDING * abs(b[rows])]] = 0
        if self.uneven or self.analysis.fixed:
            return self.norms(r, x)
        return Norms(*[self.residual] * 3)

    def begin(self, x: Vector, r: Vector, zero: bool) -> tuple[float, Norms]:
        """Solve the fixed rows, and ``refresh``. Also gives the residual's length before that."""
        if zero:
            self.comm.each(np.copyto, r, self.b)
            found = self.norms(r, x) if self.analysis.fixed else self.reference._replace(x=0)
            self.residual = found.plain
        else:
            found = self.refresh(x, r)
        before = self.residual
        if self.analysis.fixed and self._solve_fixed_rows(x, r):
            found = self.refresh(x, r)
        return before, found

    def _solve_fixed_rows(self, x: Vector, r: Vector) -> bool:
        """Gives whether that changed x."""
        changed = []
        for own, residual, (rows, diagonal) in zip(x, r, self.analysis.fixed or (), strict=True):
            own[rows] += residual[rows] / diagonal
            changed.append(int(residual[rows].any()))
        return bool(self.comm.reduce(changed, np.maximum))

    @property
    def tolerance(self) -> float:
        """For the plain norm."""
        return max(self.rtol * self.reference.plain, self.atol)

    @property
    def target(self) -> float:
        """About the ``progress`` at which the residual is small enough."""
        return max(self.rtol * self.progress(self.reference), self.atol)

    def excess(self, found: Norms) -> float:
        """How many times too long a residual is, in the norm where that is worst."""
        if found.plain <= self.atol:
            return 0.0
        plain, half, full, _ = self.reference
        # The last norm estimates the error of x, and so is compared with x, once there is one.
        full = min(max(_SLACK * full, found.x), _SLACK * (found.x or full))
        bounds = plain, _SLACK * half, full
        return float(
            np.max([_ratio(a, self.rtol * b) for a, b in zip(found, bounds, strict=False)])
        )

    def reduction(self, found: Norms, exact: bool) -> float:
        """The share of a residual that may remain, if all its norms fall alike.

        Unless the method's norm is ``exact``, which is to be the caller's, it is half of that.
        """
        if not (excess := self.excess(found)):
            return 1.0
        return max((1 if exact else 0.5) / excess, self.atol / found.plain)

    def met_in_some_norm(self, found: Norms) -> bool:
        return any(a <= self.rtol * b for a, b in zip(found[:3], self.reference, strict=False))

    def progress(self, found: Norms) -> float:
        return found.half if self.skewed else found.plain

    def reading(self, found: Norms) -> Reading:
        return Reading(found.plain, self.progress(found), self.excess(found) <= 1)

    def beyond_rounding(self, x: Vector, r: Vector) -> Vector:
        """A copy of r with zeros in the rows where rounding explains it."""
        A, clipped = self.analysis.A, r.copy()
        if A.has_entries:
            A.apply_magnitudes(x.map.make(np.abs, x), sizes := A.range.zeros(float))
            self.comm.each(clip_rounding, clipped, self.b, sizes, _ROUNDING)
        return clipped

    def backward_error(self, x: Vector, r: Vector) -> float | None:
        """The largest |rᵢ| / (‖aᵢ‖₁·‖x‖∞ + |bᵢ|), which does not depend on how rows are scaled."""
        if self.analysis.sums is None:
            return None
        size = self.comm.largest(magnitude, x)
        return self.comm.largest(worst_row, r, self.b, self.analysis.sums, size)


def _ratio(length: float, bound: float) -> float:
    return length / bound if bound else length and math.inf
