"""Thick-restart Lanczos (Wu and Simon, 2000): the ``rounds`` of a Hermitian matrix.

Values converge from each end of the spectrum inwards, so only copies can be missed. But the two
ends converge at different rates. So where the largest in magnitude are wanted, the mirror image of
the k-th value is ruled out as a copy is.

A further eigenvalue would change the answer only at those places, which are the *rivals*. To rule
them out in few steps, the next best Ritz vectors are set ``aside``, after the locked ones.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from ...kernels.vector.vectors import combine, fill_random, magnitude
from ...operators.journal import Journal, State
from ...operators.vector import Vector
from ..basis import Basis
from ..scaling.lengths import length
from ..stopping import Reason
from .accuracy import TINY
from .aside import Aside
from .exclusion import Exclusion
from .filter import Filter, Multiply
from .request import Wanted
from .rounds import FLOOR, SAFETY, Ritz, Rounds
from .schur import DiagonalSchur

Array = np.ndarray
# Values below this share of a round's best wait until those, and their errors, are out of the way.
_GRADE = 1e-4
# Locking leaves BᴴB with errors of ε‖B‖ times what remains of ‖B‖. This is about 50ε over FLOOR.
_GRAM_ERROR = 0.01
# A look at the Ritz values costs as much as reading this many entries, and so many times size³.
_LOOK_COST, _LOOK_COST_CUBED = 2e5, 2
# Values at opposite ends whose sizes differ by less than this share are equally good.
_TIE = 1e-6
# A given start vector gets this much noise, since it may have nothing of a wanted one.
_NOISE = 1e-4
# After so many steps from a random vector, the spectrum reaches at most this share of its width
# beyond the Ritz values and their residuals.
_BOUNDING_STEPS, _MARGIN = 20, 0.04
# A filter is designed to squeeze all but this many values beyond the wanted ones.
_GUARDS = 4
# A new filter loses the basis, so it must have this many times the degree of the last.
_SHARPER = 2.5
# A filter's image of this size shows a value beyond the bounds for which it was designed.
_RUNAWAY = 1e6
# Vectors that are set aside may take this share of the basis beyond the locked ones.
_ASIDE_ROOM = 0.5


@dataclass
class _Spectrum(State):
    filter: list[Any]
    bounds: list[float]


class Lanczos(Rounds):
    """Leaves the wanted eigenvectors at the start of ``basis``, best first."""

    polynomial: Filter

    def __init__(
        self,
        journal: Journal,
        product: Multiply,
        basis: Basis,
        wanted: Wanted,
        cost: float,
        gram: bool = False,
    ) -> None:
        """``gram`` says that the matrix is BᴴB."""
        super().__init__(journal, product, basis, wanted, cost)
        saved = journal.resume(_Spectrum) or _Spectrum([], [math.inf, -math.inf, 0.0])
        self.polynomial, self._may_filter, self._gram = Filter(*saved.filter), True, gram
        #: The locked values, and the ones that better values have displaced.
        self.ever_locked = self.values
        #: Safe bounds of the spectrum, and a lower bound of its radius.
        self._low, self._high, self.norm = saved.bounds
        #: A lower bound of the radius of what is left, once the values that dwarf it are locked.
        self._left = 0.0
        self._aside = Aside()

    @property
    def first(self) -> int:
        return len(self.values) + len(self._aside.values)

    def _saved(self) -> State:
        return _Spectrum(list(self.polynomial), [self._low, self._high, self.norm])

    def start_from(self, given: Vector | None) -> None:
        """Start from a vector, or the sum of several rows, unless a checkpoint is being resumed."""
        if given is None or self.products:
            return
        total = given.map.make(lambda rows: np.atleast_2d(rows).sum(axis=0), given)
        if size := self.comm.largest(magnitude, total):
            self.comm.each(fill_random, given.map.indices, self.wanted.seed, self.start)
            self.comm.each(combine, 1 / size, total, _NOISE, self.start)

    def run(self) -> Reason:
        reason = self.find_enough()
        while not reason and len(self.values) < self.n and len(self._rivals()):
            reason = self.round()
        return reason or Reason.CONVERGED

    def find_enough(self) -> Reason | None:
        """Lock k values, which need not yet be the best; or else give a reason to end."""
        while len(self.values) < self.wanted.k:
            if reason := self.round():
                return reason
        return None

    def _begin(self) -> None:
        self._shows_bounds = not length(self.start) and not len(self._aside.values)
        super()._begin()

    def _must_exclude(self) -> bool:
        return len(self.values) == self.wanted.k

    def _tolerances(self, values: Array) -> Array:
        errors = _GRAM_ERROR * math.sqrt(self._left * self.norm) if self._gram else 0
        floor = FLOOR * max(self._left, errors) or TINY
        return SAFETY * np.maximum(self.wanted.rtol * abs(values), floor)

    def _look_cost(self, size: int) -> float:
        return _LOOK_COST + _LOOK_COST_CUBED * size**3

    def _look(self, h: Array, beta: float) -> Ritz:
        schur = DiagonalSchur(self.comm, h.real)
        long_enough = len(h) >= min(self._room(), _BOUNDING_STEPS)
        if self._shows_bounds and long_enough and self.polynomial.degree == 1:
            ends, residuals = schur.images[[0, -1]], beta * abs(schur.z[-1, [0, -1]])
            low, high = ends + (residuals + _MARGIN * (ends[1] - ends[0])) * [-1, 1]
            self._low, self._high = min(self._low, float(low)), max(self._high, float(high))
        order, values = self._ranked(schur)
        schur.lead_with(order)
        # The largest size of each value and those after it.
        rest = np.maximum.accumulate(abs(values[::-1]))[::-1]
        self.norm, self._left = max(self.norm, float(rest[0])), max(self._left, float(rest[0]))
        need = min(self._need(values), int((rest >= _GRADE * rest[0]).sum()))
        residuals = beta * abs(schur.z[-1]) * self.polynomial.slack(schur.images)
        worst = np.array([residuals, residuals / self._tolerances(values)])[:, : need or 1]
        return Ritz(schur, beta, values, need, *worst.max(axis=1).tolist())

    def _mirror(self) -> Array:
        """The least value at the other end that would beat the last one, if there may be one."""
        last, centre = self.values[-1:], self.wanted.centre
        if self.wanted.which != "LM" or abs(last[0]) <= FLOOR * self.norm:
            return np.empty(0)
        mirror = centre - (last - centre) * (1 + max(_TIE, self.wanted.rtol))
        possible = self._low > self._high or self._low < mirror[0] < self._high
        return mirror if possible else np.empty(0)

    def _rivals(self) -> Array:
        """As images."""
        return self.polynomial.image(np.append(self._suspects(), self._mirror()))

    def _shows_no_more(self, ritz: Ritz, exclusion: Exclusion) -> bool:
        if ritz.shortfall <= 1 and not len(self._mirror()):
            return True  # The best of the rest has converged, and is not good enough.
        points = self._aside.moved(self._rivals())
        return bool(len(points)) and self._excludes(exclusion, ritz, points, np.arange(len(points)))

    def _abandons(self, ritz: Ritz) -> bool:
        images, aside = ritz.schur.images, self._aside
        if self.polynomial.degree > 1 and abs(images).max() > _RUNAWAY:
            self.polynomial, self._may_filter = Filter(), False
            self.comm.each(np.ndarray.fill, self.start, 0)
        elif len(aside.values) and (ritz.need or aside.may_hide(self._rivals(), images)):
            # A value can converge only in the whole space.
            self.basis.combine(ritz.schur.z[:, 0], self.start, self.first)
        else:
            return False
        self._aside = Aside()
        return True

    def _sharpen(self, ritz: Ritz) -> bool:
        wanted, low, high = self.wanted, self._low, self._high
        if not self._may_filter or low > high or len(ritz.values) < ritz.need + 2 * _GUARDS:
            return False
        known = np.concatenate([self.values, ritz.values[: ritz.need + _GUARDS]])
        known = known[np.argsort(-wanted.merit(known), kind="stable")][: wanted.k + _GUARDS]
        if len(known) <= wanted.k:
            return False
        # Ritz values lie inside the eigenvalues of their rank, so nothing wanted is cut off.
        best, last, cut = known[[0, wanted.k - 1, -1]].tolist()
        upward = best > 0 if wanted.which == "LM" else wanted.which == "LA"
        far: float | None = (0.0 if self._gram else low) if upward else high
        if wanted.which == "LM" and (low < -abs(cut) if upward else high > abs(cut)):
            best, last, cut, far = abs(best), abs(last), abs(cut), None
        sharper = Filter.design(best, last, cut, far)
        if sharper.degree < max(wanted.least_degree, _SHARPER * self.polynomial.degree):
            return False
        self.polynomial = sharper
        return True

    def _lock(self, ritz: Ritz, count: int) -> None:
        values = np.concatenate([self.values, ritz.values[:count]])
        order = np.argsort(-self.wanted.merit(values), kind="stable")[: self.wanted.k]
        mixing = scipy.linalg.block_diag(np.eye(self.first, len(self.values)), ritz.schur.z)
        self.values, self._aside = values[order], Aside()
        residuals = ritz.beta * abs(ritz.schur.z[-1])
        if len(order) == self.wanted.k:
            rest = slice(count, count + int(_ASIDE_ROOM * self._room()))
            self._aside = Aside.chosen(ritz.schur.images[rest], residuals[rest], self._rivals())
        aside = len(values) + np.arange(len(self._aside.values))
        self.basis.rotate(0, mixing[:, np.append(order, aside)])
        self.ever_locked = np.append(self.ever_locked, ritz.values[:count])
        if len(order) < self.wanted.k:
            self.polynomial, self._left = Filter(), 0.0
            if not self._gram:
                self._purify(float(abs(ritz.values).max()))

    def _purify(self, norm: float) -> None:
        """Multiply the dominant locked vectors by the matrix. What errors they keep would come
        back in the search for smaller values, magnified by their own."""
        for i, value in enumerate(self.values):
            if abs(value) > _GRADE * norm:
                self.product(self.basis[i], self.spare[0])
                self.comm.each(np.divide, self.spare[0], value, self.basis[i])
            self.basis.extend(i)
