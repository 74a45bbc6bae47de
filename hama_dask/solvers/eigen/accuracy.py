"""When an eigenpair is right, relative to its own value.

The residual r = Kx - λMx is measured in two norms, with rows weighted so that their units do not
matter. In the first, which is about that of M⁻¹, ‖r‖ bounds the error of λ. The second divides
each row by the root of its stiffness too, so that the rounding errors of stiff rows do not hide
what is wrong in soft ones. In each, r may be as large as the rounding errors of Kx.
"""

import itertools
from typing import NamedTuple

import numpy as np

from ...kernels.vector.columns import products, residuals
from ...operators.composed import Diagonal
from ...operators.vector import Vector
from ..stopping import Reason
from .pencil import Pencil, random_columns

Array = np.ndarray
#: The residual that rounding explains, as a share of the terms of Kx: what methods aim for, and
#: what will do if they cannot get there.
TIGHT, LOOSE = 1e-14, 1e-12
#: In the same two cases, the residual that asymmetry explains, over that asymmetry.
SKEW_TIGHT, SKEW_LOOSE = 3, 30
#: A residual of this share of the value shows that the value is right, whatever the rounding.
EVIDENT = 1e-6
#: Stands in for a zero that something is divided by.
TINY = 1e-300


class Pairs(NamedTuple):
    """What a method found. The vectors are columns, and orthonormal under M."""

    reason: Reason
    values: Array
    vectors: Vector
    #: Of the pair that is furthest from its tolerance.
    residual: float = 0.0
    tolerance: float = 0.0


class Accuracy:
    """Measures residuals, and says how large they may be.

    A table of *lengths* has a column for each pair. Its four rows are ‖r‖ and ‖Mx‖ in the first
    norm, and then the same in the second.
    """

    def __init__(self, pencil: Pencil, rtol: float, most: float | None = None) -> None:
        """Rows whose stiffness over mass exceeds ``most`` count less: by default, penalties."""
        self.pencil, self.rtol, make = pencil, rtol, pencil.map.make
        rows, most = pencil.rows, most or pencil.rows.highest
        self._weights = (
            make(lambda m, r: (m * np.maximum(1, r / most)) ** -0.5, rows.mass, rows.ratios),
            make(lambda m, r: (m * (r / rows.lowest)) ** -0.5, rows.mass, rows.ratios),
        )
        self._seeds = itertools.count(1)

    def lengths(self, kx: Vector, mx: Vector, values: Array) -> Array:
        """The table of lengths. kx becomes the residuals."""
        return np.sqrt(self.pencil.comm.total(residuals, kx, mx, values, *self._weights))

    def residuals(self, values: Array, x: Vector) -> Vector:
        self.pencil.K.apply(x, kx := x.zeros())
        self.lengths(kx, self.pencil.mass_times(x, x.zeros()), values)
        return kx

    def terms(self, x: Vector, room: Vector, values: Array) -> Array:
        """The lengths that Kx and λMx would have if no terms cancelled. Overwrites both blocks."""
        # Random factors can by chance leave some cancellation, so each call draws its own.
        noise = random_columns(x.map, self.pencil.dtype, 1, next(self._seeds))
        Diagonal(x.map, x.map.make(lambda own: 2 * own[:, 0].real, noise)).apply(x, x)
        total = np.zeros((2, len(values)))
        for matrix, factors in (self.pencil.K, 1), (self.pencil.M, abs(values)):
            if matrix is not None:
                matrix.apply(x, room)
                total += factors * self.lengths(room, x, np.zeros(len(values)))[::2]
        return total

    def tolerances(self, values: Array, lengths: Array, terms: Array, floor: float) -> Array:
        """For the residuals in both norms. ``floor`` is TIGHT or LOOSE."""
        pencil, mass = self.pencil, lengths[1::2]
        floor = max(floor, pencil.skew * (SKEW_TIGHT if floor == TIGHT else SKEW_LOOSE))
        shares = np.array([[self.rtol], [max(self.rtol, EVIDENT)]])
        # A vector on rows of zeros has no terms, and is compared with the softest other row.
        rounding = floor * np.maximum(terms, pencil.rows.lowest * mass)
        allowed = np.maximum(shares * abs(values) * mass, rounding) + TINY
        # The second norm only matters where the first does not yet show that the value is right.
        allowed[1, lengths[0] <= shares[1] * abs(values) * mass[0]] = np.inf
        return allowed

    def judged(self, reason: Reason, values: Array, x: Vector) -> Pairs:
        """The pairs, with STAGNATION in place of a success that their residuals do not show."""
        self.pencil.K.apply(x, kx := x.zeros())
        self.lengths(kx, mx := self.pencil.mass_times(x, x.zeros()), values)
        # What lies along another of the vectors moves a value only by its square over their gap.
        along = self.pencil.comm.total(products, x, kx, kx)[0]
        self.pencil.comm.each(lambda r, mx: np.subtract(r, mx @ along, out=r), kx, mx)
        gaps = np.maximum(abs(values - values[:, None]), abs(along) + TINY)
        lengths = self.lengths(kx, mx, np.zeros(len(values)))
        lengths[::2] += np.linalg.norm(abs(along) * (abs(along) / gaps), axis=0) * lengths[1::2]
        allowed = self.tolerances(values, lengths, self.terms(x.copy(), kx, values), LOOSE)
        if reason is Reason.CONVERGED and not (lengths[::2] <= allowed).all():
            reason = Reason.STAGNATION
        return Pairs(reason, values, x, *worst(lengths, allowed))


def worst(lengths: Array, allowed: Array) -> tuple[float, float]:
    """The residual that is furthest from its tolerance, and that tolerance, over ‖Mx‖."""
    at = np.argmax(lengths[::2] / allowed)
    mass = lengths[1::2].flat[at] or 1.0
    return float(lengths[::2].flat[at] / mass), float(allowed.flat[at] / mass)
