"""What sparse and dense factors share: solving with refinement, and noticing a singular matrix."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..kernels.direct import refinement
from ..kernels.direct.pivoting import survey_pivots
from ..kernels.team import launch, strip_count
from ..kernels.views import frozen
from ..once import once

Array = np.ndarray
_Measure = Callable[[Array, Array, Array, bool], Array]

#: The backward error at which refinement stops. Rounding the residual alone gives nearly this.
_EXACT = 4e-15
_MOST_REFINEMENTS = 12
#: The same where each equation is held to the sizes of its own terms.
_EXACT_BY_ENTRY = 1e-13
# A panel of columns has this many real numbers in a row, and takes about as long as two columns.
_LANES, _PANEL_COST = 8, 2
# With no smaller pivot, a scaled matrix is taken to be regular without a test.
_SUSPECT = 1e-8
# Where a solve magnifies a vector this much, rounding alone keeps the matrix from being singular.
_SINGULAR = 1e15
# A first solve that magnifies less than this needs no second to confirm it.
_HARMLESS = 1e6
# Factors that needed pivoting have larger errors, which can bring that magnification down to this.
_BLURRED = 1e10
# A null vector's backward error, as one equation may gather the rounding of all the others.
_NEARLY_EXACT = 1e-12
# Each step of refinement must leave at most this share of a random error, until it is this small.
_SLOWEST_RATE, _VANISHED = 0.1, 1e-3


class EquationSizes(NamedTuple):
    """A or Aᵀ, as refinement sees it."""

    #: The scale of its unknowns; and the 1-norms of its rows, as they are and with that scale.
    scale: Array
    norms: Array


class BlockDiagonal(NamedTuple):
    """The block diagonal D of the scaled matrix, in the order of elimination."""

    diagonal: Array
    #: D[k + 1, k].
    coupling: Array

    def survey(self) -> tuple[float, bool]:
        """See ``pivoting.survey_pivots``."""
        diagonal, coupling = (frozen(np.ascontiguousarray(x)) for x in self)
        return survey_pivots(diagonal, coupling, len(diagonal))


class Factors:
    """Of a square matrix, whose rows were multiplied by ``row_scale`` and columns by the other."""

    size: int
    dtype: np.dtype
    row_scale: Array
    column_scale: Array
    #: Whether A = Aᵀ, and whether A = Aᴴ, by the way in which it was factored.
    symmetric: bool
    hermitian: bool
    #: Those of the factors that are stored.
    entries: int
    nbytes: int
    #: Whether they are of single precision. Vectors, and so ``dtype``, are always of double.
    single = False

    def substitute(self, b: Array, turned: bool) -> Array:
        """A⁻¹b, or A⁻ᵀb if ``turned``. b is contiguous, and one column or one panel."""
        raise NotImplementedError

    def residual(self, b: Array, x: Array, turned: bool) -> Array:
        raise NotImplementedError

    def row_sizes(self, turned: bool) -> EquationSizes:
        raise NotImplementedError

    def errors_by_entry(self, b: Array, x: Array, r: Array, turned: bool) -> Array:
        """For each column, the largest |r| / (|A||x| + |b|). Only single precision needs it."""
        raise NotImplementedError

    def pivots(self) -> BlockDiagonal:
        raise NotImplementedError

    def smallest_pivot(self) -> float:
        return self.pivots().survey()[0]

    def exchanges(self) -> int:
        """A number that is odd if the rows were permuted oddly against the columns."""
        raise NotImplementedError

    def correlated(self, z: Array) -> Array:
        """Bz, where BBᴴ = A⁻¹ for a definite A. z is as b in ``substitute``."""
        raise NotImplementedError

    def apply(self, b: Array, trans: str = "N") -> Array:
        """A⁻¹b, A⁻ᵀb or A⁻ᴴb as the factors give it, with no refinement. b may have columns."""
        return self._in_panels(self.substitute, b, trans)

    def solve(self, b: Array, trans: str = "N") -> tuple[Array, float]:
        """As ``apply``, but refined. Also gives the largest backward error."""
        errors = [0.0]

        def refined(panel: Array, turned: bool) -> Array:
            x, error = self._refined(panel, turned)
            errors.append(error)
            return x

        return self._in_panels(refined, b, trans), max(errors)

    def sample(self, z: Array) -> Array:
        return self._in_panels(lambda panel, _: self.correlated(panel), z, "N")

    def _in_panels(self, function: Any, b: Array, trans: str) -> Array:
        """``function(panel, turned)`` for all of b. It need only tell A from Aᵀ."""
        if self.hermitian or self.symmetric:
            conjugated, turned = trans == ("T" if self.hermitian else "H"), False
        else:
            conjugated, turned = trans == "H", trans != "N"
        conjugated &= self.dtype.kind == "c"
        dtype = np.result_type(self.dtype, b.dtype)
        columns = np.ascontiguousarray(b.conj() if conjugated else b, dtype)
        # To real factors, a complex column is two real ones.
        columns = columns.reshape(self.size, math.prod(b.shape[1:])).view(self.dtype)
        width, count = _LANES * 8 // self.dtype.itemsize, columns.shape[1]
        if count == 1 and self.size:
            x = function(np.require(columns[:, 0], requirements=["C", "W"]), turned)
        else:
            x, left, panel = np.empty_like(columns), 0, np.empty((self.size, width), self.dtype)
            while left < count and self.size:
                taken = min(width, count - left)
                if taken > _PANEL_COST:
                    panel[:, taken:] = 0
                    _copy_columns(columns, left, panel, 0, taken)
                    _copy_columns(function(panel, turned), 0, x, left, taken)
                else:
                    x[:, left], taken = function(columns[:, left].copy(), turned), 1
                left += taken
        x = x.view(dtype).reshape(b.shape)
        return x.conj() if conjugated else x

    def _refined(self, b: Array, turned: bool) -> tuple[Array, float]:
        """Iterative refinement in working precision (Skeel, 1980)."""
        x = self.substitute(b, turned)
        r = self.residual(b, x, turned)
        x, r, errors = self._while_gaining(b, x, r, turned, self._backward_errors, _EXACT)
        if self.single:  # Entries of x that are far below the largest still have few digits.
            x, r, _ = self._while_gaining(b, x, r, turned, self.errors_by_entry, _EXACT_BY_ENTRY)
        return x, float(errors.max())

    def _while_gaining(
        self, b: Array, x: Array, r: Array, turned: bool, measure: _Measure, enough: float
    ) -> tuple[Array, Array, Array]:
        """Gives x, its residual r, and the ``measure`` of each column."""
        errors = measure(b, x, r, turned)
        for _ in range(_MOST_REFINEMENTS):
            if errors.max() <= enough:
                break
            trial = x + self.substitute(r, turned)
            left = self.residual(b, trial, turned)
            found = measure(b, trial, left, turned)
            gaining = ((errors > enough) & (found <= errors / 2)).any()
            if (worse := ~(found < errors)).any():
                trial, left = np.where(worse, x, trial), np.where(worse, r, left)
            x, r, errors = trial, left, np.fmin(found, errors)
            if not gaining:
                break
        return x, r, errors

    def _backward_errors(self, b: Array, x: Array, r: Array, turned: bool) -> Array:
        """For each column, the largest |rᵢ| / (‖aᵢ‖₁·‖x‖∞ + |bᵢ|), scaled or not."""
        b, x, r = (v if v.ndim == 2 else v[:, None] for v in (b, x, r))
        (scale, norms), strips = self.row_sizes(turned), strip_count(b.size)
        largest, errors = np.zeros((strips, 2, b.shape[1])), np.zeros((strips, b.shape[1]))
        launch(refinement.largest_entries, strips, strips, x, scale, largest)
        launch(refinement.largest_errors, strips, strips, r, b, norms, largest.max(axis=0), errors)
        return errors.max(axis=0)

    def refinement_converges(self) -> bool:
        """Whether it takes any error to zero, quickly. If so, A is regular and has their inertia.

        A random error has a part of about 1 along each direction, so none can hide in it.
        """
        error = np.random.default_rng(0).standard_normal(self.size).astype(self.dtype)
        size, zeros = _norm(error), np.zeros_like(error)
        with np.errstate(all="ignore"):
            while size > _VANISHED:
                r = self.residual(zeros, error * self.column_scale, False)
                error += self.substitute(r, False) / self.column_scale
                size, before = _norm(error), size
                if not size < _SLOWEST_RATE * before:
                    return False
        return True

    def magnification(self, row_scale: Array, column_scale: Array) -> tuple[float, int]:
        """How much a solve magnifies a vector in these units, and the unknown that grows most."""
        x = np.random.default_rng(0).uniform(0.5, 1.5, self.size).astype(self.dtype)
        with np.errstate(all="ignore"):
            for _ in range(2):  # Inverse iteration.
                x = self.substitute(x / row_scale, False) / column_scale
                sizes = np.nan_to_num(np.abs(x), nan=np.inf, posinf=np.inf)
                if not _HARMLESS < sizes.max() < _SINGULAR:
                    break
                x /= sizes.max()
        return float(sizes.max()), int(sizes.argmax())

    @once
    def own_magnification(self) -> tuple[float, int]:
        """In the units of the factors. It is taken to be 1 unless some pivot is small."""
        if self.smallest_pivot() >= _SUSPECT:
            return 1.0, 0
        return self.magnification(self.row_scale, self.column_scale)

    def undetermined(self, thorough: bool = False) -> int | None:
        """If A is singular to within rounding, the unknown that is largest in a null vector.

        Unless A is definite, its pivots need not show that. A ``thorough`` test then costs a solve.
        """
        growth, unknown = self.own_magnification
        if thorough and growth == 1 and self.size and not (self.single or self.is_definite()):
            growth, unknown = self.magnification(self.row_scale, self.column_scale)
        is_singular = growth >= _SINGULAR or (growth > _BLURRED and self._has_null_vector())
        return unknown if is_singular else None

    def _has_null_vector(self) -> bool:
        """Whether refining a random answer to Ax = 0 stalls at one that is nearly exact."""
        x = np.random.default_rng(0).standard_normal(self.size) * self.column_scale
        x, zeros = x.astype(self.dtype), np.zeros(self.size, self.dtype)
        with np.errstate(all="ignore"):
            for _ in range(3):
                before = _norm(x / self.column_scale)
                x += self.substitute(self.residual(zeros, x, False), False)
            error = self._backward_errors(zeros, x, self.residual(zeros, x, False), False)[0]
        return bool(_norm(x / self.column_scale) > before / 2 and error <= _NEARLY_EXACT)

    def _determinants(self) -> tuple[Array, Array, Array]:
        """Those of the 1 × 1 and of the 2 × 2 pivots, and the latter's first diagonal entries."""
        diagonal, coupling = (x.astype(self.dtype, copy=False) for x in self.pivots())
        pairs = np.flatnonzero(coupling)
        below = coupling[pairs]
        above = below.conj() if self.hermitian else below
        determinants = diagonal[pairs] * diagonal[pairs + 1] - below * above
        return np.delete(diagonal, np.r_[pairs, pairs + 1]), determinants, diagonal[pairs]

    def negative_eigenvalues(self) -> int:
        """Of a Hermitian matrix, by Sylvester's law of inertia."""
        singles, determinants, firsts = (x.real for x in self._determinants())
        in_pairs = (determinants < 0) + 2 * ((determinants > 0) & (firsts < 0))
        return int(np.count_nonzero(singles < 0) + in_pairs.sum())

    def is_definite(self) -> bool:
        """Whether these are Cholesky's factors, but for the roots of the pivots."""
        raise NotImplementedError

    def slogdet(self) -> tuple[Any, float]:
        values = np.concatenate(self._determinants()[:2])
        sizes = np.abs(values)
        sign = np.prod(values / sizes) * (-1) ** (self.exchanges() % 2)
        scales = np.log2(self.row_scale).sum() + np.log2(self.column_scale).sum()
        return sign / abs(sign), np.log(sizes).sum() - scales * math.log(2)


def _copy_columns(source: Array, left: int, target: Array, place: int, width: int) -> None:
    strips, source = strip_count(width * len(source)), frozen(np.ascontiguousarray(source))
    launch(refinement.copy_columns, strips, strips, source, left, target, place, width)


def _norm(x: Array) -> float:
    """Without BLAS, whose threads would go on spinning beside the team's."""
    return math.sqrt(np.square(x.view(np.float64)).sum())
