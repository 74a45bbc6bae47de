"""What a solver learns of a square matrix before it starts, from a few products.

The aim is a description that does not depend on how the system was written: in which units its
equations and unknowns are, and whether boundary values were condensed out or left in as rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...kernels.vector.residuals import describe_rows
from ...kernels.vector.vectors import fill_random, magnitude
from ...operators.composed import RowScaled
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..scaling.symmetrising import row_weights
from ..symmetry import asymmetry, mirror_factor, rounding
from .accuracy import Sensitivity

Array = np.ndarray
# A row fixes its unknown if its neighbours can move that by no more than this share.
_FIXING = 1e-6
#: Row sums of a well-scaled matrix stay below this, once its diagonal is scaled to 1.
BALANCED = 12.0
# The asymmetry that weights from a chain of ratios may leave.
_REWEIGHTED = 1e-10
# A wider spread of the rows' sizes is more likely one of units than of materials.
_MOST_CONTRAST = 1e8
# Constraints mirror their columns if the factor between the two is this near 1.
_MIRRORED = 0.01
# The widest angle that a half plane holds, beyond doubt from rounding.
_HALF_TURN = 3.1


class _Extremes(NamedTuple):
    """Of the rows that fix no unknown: the extreme real parts, and the extreme sizes."""

    highest: float
    lowest: float
    largest: float
    smallest: float


class Analysis:
    """Methods work on ``system``, which is A with each row multiplied by its entry of ``weights``.

    Those undo the difference between the units of the rows and of the columns, where that shows.
    At first only the rows' sizes are known. ``examine`` finds the rest, which factors do not need.
    """

    def __init__(self, A: LinOp) -> None:
        self.A, self.comm, self.system = A, A.comm, A
        self.dtype = np.result_type(A.dtype, np.float64)
        self.weights: Vector | None = None
        #: Whether the weights do more than change signs.
        self.reweighted = False
        #: For each of our parts, the rows that fix an unknown and their diagonal entries; or None.
        self.fixed: list[tuple[Array, Array]] | None = None
        #: The sum of the absolute values in each row of A.
        self.sums: Vector | None = None
        #: A size for each row of ``system``: that of its diagonal entry, or for a constraint that
        #: of the Schur complement's. It is stored as ``unit`` / size, or None if all are alike.
        self.inverse_scale: Vector | None = None
        self.unit, self.spread = 1.0, 1.0
        #: Whether the diagonal is positive; or else whether rows where it is not are constraints.
        self.positive, self.saddle = not A.has_entries, False
        self.maybe_singular = True
        #: ``sums``, raised where a row's size is more than its diagonal entry.
        self._raised_sums: Vector | None = None
        self._coupling: float | None = None
        #: The factor of modulus 1 that gives a complex diagonal positive real parts.
        self.phase: complex = 1
        #: Where the matrix is not Hermitian: the constraints' rows over their columns.
        self._mirror: float | None = None
        #: About ‖A - Aᴴ‖ / ‖A‖ for ``system``, and whether that is rounding; once examined.
        self.skew, self.hermitian = math.nan, False
        #: The diagonal and its extremes, until then.
        self._unexamined: tuple[Vector, _Extremes] | None = None
        #: Whether the diagonal is negative, so that turning A over would make it positive.
        self.negative = False
        if A.has_entries:
            extremes = self._find_fixed_rows(diagonal := A.diagonal())
            self._find_sizes(diagonal, extremes)
            self._unexamined, self.negative = (diagonal, extremes), extremes.highest < 0

    def examine(self, reweight: bool, spare_bytes: float) -> None:
        """Test for symmetry, once. Without ``reweight`` the rows stay as they are. Communicates."""
        A, tolerance = self.A, rounding(self.A, self.dtype)
        if self._unexamined is None:
            if not A.has_entries and math.isnan(self.skew):
                self.skew = asymmetry(A, self.dtype)
                self.hermitian = self.skew <= tolerance
            return
        (diagonal, extremes), self._unexamined = self._unexamined, None
        self._test_symmetry(diagonal, tolerance)
        may_turn = self.dtype.kind == "c" and not (self.hermitian or self.positive)
        if may_turn and (turned := self._turned(diagonal)):
            diagonal, extremes = turned, self._extremes(turned)
            self._find_sizes(diagonal, extremes)
        if not reweight or (weights := self._weights(diagonal, extremes, spare_bytes)) is None:
            return
        self.weights, self.system = weights, RowScaled(weights, A)
        self.reweighted = not self.hermitian
        diagonal = A.range.make(np.multiply, weights, diagonal)
        self._find_sizes(diagonal, self._extremes(diagonal))
        self._test_symmetry(diagonal, max(_REWEIGHTED, tolerance))

    def free(self, dtype: Any = bool) -> Vector:
        """True, or 1, for each row that fixes no unknown."""
        mask = self.A.range.make(np.ones_like, self.A.range.indices, dtype)
        for own, (rows, _) in zip(mask, self.fixed or (), strict=False):
            own[rows] = False
        return mask

    def sensitivity(self) -> Sensitivity:
        """Communicates."""
        if self.A.has_entries:
            rows = self.unit, self.inverse_scale, self.weights, self._raised_sums
            return Sensitivity(*rows, seen=min(self.spread, _MOST_CONTRAST))
        # Without entries, the image of a random vector shows how large the rows are.
        x, image = (self.A.range.zeros(self.dtype) for _ in range(2))
        self.comm.each(fill_random, self.A.range.indices, 0, x)
        self.A.apply(x, image)
        return Sensitivity(self.comm.largest(magnitude, image) or 1.0)

    def coupling(self) -> float:
        """The most that a row's other entries add up to, over its diagonal. Communicates."""
        if self._raised_sums is None:
            return math.inf
        if self._coupling is None:
            self._coupling = self.sensitivity().measure(self._raised_sums)[0] - 1
        return self._coupling

    def _find_fixed_rows(self, diagonal: Vector) -> _Extremes:
        A, comm = self.A, self.comm
        ones, self.sums = A.range.make(np.ones_like, A.range.indices, float), A.range.zeros(float)
        A.apply_magnitudes(ones, self.sums)
        marks = A.range.zeros(bool)
        *found, marked, dominant = comm.largest(describe_rows, diagonal, self.sums, _FIXING, marks)
        self.maybe_singular = not dominant
        if not marked:
            return _Extremes(found[0], -found[1], found[2], -found[3])
        # An unknown in huge units makes its row look fixed too. The test that tells them apart is
        # how much of a change in the unknown comes back to it through its neighbours.
        echo, size = ones, A.range.make(np.abs, diagonal)
        A.apply_magnitudes(marks.astype(float), echo)
        moved = A.range.make(lambda e, d, m: np.where(m | (d == 0), 0, e / d), echo, size, marks)
        A.apply_magnitudes(moved, echo)
        rows = comm.each(lambda m, e, d: np.flatnonzero(m & (e <= _FIXING * d)), marks, echo, size)
        if comm.largest(len, Vector(rows, A.range)):
            self.fixed = [(at, own[at]) for at, own in zip(rows, diagonal, strict=True)]
        return self._extremes(diagonal)

    def _turned(self, diagonal: Vector) -> Vector | None:
        """A complex diagonal with its real parts made positive, if it lies in one half plane."""
        free = self.free()
        mean = self.comm.total(lambda d, at: complex(np.sign(d[at]).sum()), diagonal, free) or 1

        def angles(own: Array, free: Array) -> Array:
            found = np.where(own[free] == 0, np.pi, np.angle(own[free] / mean))
            return np.array([found.max(initial=0), -found.min(initial=0)])

        above, below = self.comm.largest(angles, diagonal, free)
        if not above + below < _HALF_TURN:
            return None
        self.phase = complex(np.exp(-1j * (np.angle(mean) + (above - below) / 2)))
        return diagonal.map.make(np.multiply, diagonal, self.phase)

    def _extremes(self, diagonal: Vector) -> _Extremes:
        def of_part(own: Array, free: Array) -> Array:
            real, size = own.real[free], np.abs(own[free])
            found = real.max(initial=-np.inf), -real.min(initial=np.inf)
            return np.array([*found, size.max(initial=0), -size.min(initial=np.inf)], float)

        found = self.comm.largest(of_part, diagonal.astype(self.dtype), self.free())
        return _Extremes(*(found * [1, -1, 1, -1]).tolist())

    def _find_sizes(self, diagonal: Vector, extremes: _Extremes) -> None:
        """Of the rows of ``system``."""
        S, self._coupling = self.system, None
        self.positive = extremes.lowest > 0
        self.saddle = extremes.lowest <= 0 < extremes.highest
        smallest, largest, scale = extremes.smallest, extremes.largest, None
        if self.saddle or not smallest:
            scale = self._with_schur_complement(diagonal)
            _, _, largest, smallest = self._extremes(scale)
        self._raised_sums = self.sums
        if scale is not None:  # Twice a row's size less its sum is then still its dominance.
            rows = self.sums, scale, diagonal, self.weights or 1
            self._raised_sums = S.range.make(
                lambda s, c, d, w: s + 2 * (c - abs(d)) / abs(w), *rows
            )
        if 0 < smallest <= largest < math.inf:
            self.unit, self.spread = math.sqrt(smallest) * math.sqrt(largest), largest / smallest
        self.inverse_scale = None
        if self.spread > 1 or self.fixed or self.reweighted or scale is not None:
            self.inverse_scale = size = S.range.make(np.abs, scale or diagonal).astype(np.float64)
            self.comm.each(np.divide, self.unit, size, size)

    def _test_symmetry(self, diagonal: Vector, tolerance: float) -> None:
        S, probe = self.system, self.inverse_scale and self.balancing()
        self.skew = asymmetry(S, self.dtype, probe)
        self.hermitian = self.skew <= tolerance
        if self.saddle and not self.hermitian:
            first = S.range.make(lambda own, d: own * (d.real > 0), probe, diagonal)
            second = S.range.make(np.subtract, probe, first)
            self._mirror = mirror_factor(S, self.dtype, first, second)
            self.saddle = abs((self._mirror or 0) - 1) < _MIRRORED

    def _with_schur_complement(self, diagonal: Vector) -> Vector:
        """|d|, plus Σⱼ aᵢⱼ²/dⱼ in rows where d is zero, or negative among positive ones."""
        S = self.system
        size = S.range.make(np.abs, diagonal.astype(self.dtype))
        primal = S.range.make(lambda d: d.real > 0 if self.saddle else d != 0, diagonal)
        inverse = S.range.make(
            lambda d, own, free: np.where(own & free, 1 / d, 0), size, primal, self.free()
        )
        schur, roots, sums = size.zeros(), size.zeros(), size.zeros()
        S.apply_magnitudes(inverse, schur, 2)
        S.apply_magnitudes(S.range.make(np.sqrt, inverse), roots)
        S.apply_magnitudes(S.range.make(np.ones_like, size), sums)

        def combined(size: Array, primal: Array, schur: Array, roots: Array, sums: Array) -> Array:
            # Where the entries' squares are out of range, the square of a sum stands in for them.
            schur = np.where(np.isfinite(schur) & (schur > 0), schur, roots**2)
            found = np.where(primal | ~np.isfinite(schur), size, size + schur)
            return np.where(found > 0, found, np.where(sums > 0, sums, 1))

        return S.range.make(combined, size, primal, schur, roots, sums)

    def _weights(self, diagonal: Vector, extremes: _Extremes, spare_bytes: float) -> Vector | None:
        A = self.A
        if not math.isfinite(self.skew):
            return None
        # Constraints that mirror their columns show that rows and columns are in the same units.
        if not (self.hermitian or self._mirror):
            if self.positive and self._imbalance() <= BALANCED:
                return None
            if found := row_weights(A, diagonal, self.free(), spare_bytes, _REWEIGHTED):
                return found
        # A negative definite matrix, or a saddle point written that way up, is turned over.
        if extremes.highest <= 0 and extremes.lowest < 0:
            return A.range.make(
                lambda d, free: np.where(free, -1.0, np.sign(d.real)), diagonal, self.free()
            )
        if (factor := self._mirror) and not self.saddle:
            return A.range.make(lambda d: np.where(d.real > 0, 1, 1 / factor), diagonal)
        return None

    def balancing(self) -> Vector:
        """Factors for rows and columns that make the diagonal ``unit``, and clear fixed rows."""
        rows = self.A.range
        root = rows.make(np.sqrt, self.inverse_scale or rows.make(np.ones_like, self.sums))
        for own, (fixed, _) in zip(root, self.fixed or (), strict=False):
            own[fixed] = 0
        return root

    def _imbalance(self) -> float:
        """The largest row sum among free rows and columns, with the diagonal scaled to 1."""
        A, sums = self.A, self.sums
        assert sums is not None
        if self.inverse_scale is None:
            return self.comm.largest(lambda own: own.max(initial=0), sums) / self.unit
        root = self.balancing()
        A.apply_magnitudes(root, image := root.zeros())
        return self.comm.largest(lambda a, b: (a * b).max(initial=0), root, image) / self.unit
