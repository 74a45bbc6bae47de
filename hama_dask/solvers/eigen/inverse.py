"""Lanczos with solves, for the values near a shift or at an end of the spectrum.

(K - σM)⁻¹M is Hermitian in the inner product of M, and has the eigenvalues θ = 1 / (λ - σ)
(Ericsson and Ruhe, 1980). A ``census`` then proves that no value was missed. Last, inverse
iteration with the same factors makes the residuals of Kx = λMx itself small.

That is accurate for values that lie around σ. A search from one side can be spoilt: by a value just
behind σ, by a σ that is far off, or by an ill-conditioned M. Its values are then sought again, as
those nearest to a shift in their middle.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from ...errors import InputError
from ...kernels.vector.basis import as_columns
from ...kernels.vector.columns import mix, products
from ...operators.composed import Diagonal, Product, Sum
from ...operators.journal import Journal, State
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Reason
from .accuracy import Accuracy, Pairs
from .census import run_and_count
from .factorer import Factorer
from .lanczos import Lanczos
from .mass import Mass
from .mass_basis import MassBasis
from .request import EigenRequest, Place, Wanted, block_width
from .rounds import FAR, Ritz
from .shifted import Shifted, nearer

Array = np.ndarray
# The most steps of inverse iteration. They have only the solves' errors to undo.
_REFINEMENTS = 5
# A shift with values below it moves down, first by this share of a typical value. Each step costs a
# factorisation, so they grow quickly.
_FIRST_STEP, _STEP_GROWTH = 1e-8, 30
# If a step of this many times the largest value is not enough, there is no lowest value.
_BOTTOMLESS = 1e30
# A second search reaches back before the first value by these shares of the values' spread, and of
# the way to where the first search began.
_OF_SPREAD, _OF_THE_WAY = 0.3, 1e-3


@dataclass
class _SecondSearch(State):
    #: Where the first began, and the number of eigenvalues below there.
    origin: float
    below: int
    #: Its own shift, and how it ranks the values around that.
    sigma: float
    which: str = "LM"

    @classmethod
    def amid(cls, values: Array, origin: float, below: int) -> "_SecondSearch":
        """At a place whose nearest values are these, even if they are a little wrong."""
        near, far = float(abs(values - origin).min()), float(abs(values - origin).max())
        back = min(near / 2, _OF_SPREAD * (far - near) + _OF_THE_WAY * near)
        middle = math.copysign((near - back + far) / 2, values[0] - origin)
        return cls(float(origin), below, float(origin + middle))

    def confirms(self, values: Array, shifted: Shifted) -> bool:
        """Whether these take in just the eigenvalues between the two shifts."""
        passed = (values < shifted.sigma) == (self.origin < shifted.sigma)
        return abs(shifted.factors.negative - self.below) == passed.sum() * (self.which == "LM")


class Inversion:
    def __init__(
        self,
        journal: Journal,
        mass: Mass,
        request: EigenRequest,
        factorer: Factorer,
        v0: Vector | None,
    ) -> None:
        self.journal, self.mass, self.pencil, self.request = journal, mass, mass.pencil, request
        self.factorer, self.v0, self.wanted = factorer, v0, request.wanted
        #: Whether the last search is known to have missed no value, even if it spoilt some.
        self._complete = False

    def run(self, place: Place) -> Pairs:
        if (second := self.journal.resume(_SecondSearch)) is None:
            found, second = self._first_search(place)
            if found.reason is not Reason.STAGNATION or second is None:
                return found
            del found
        shifted = Shifted(self.pencil, self.factorer, self.journal.keep(second).sigma)
        found = self._nearest(shifted, replace(self.wanted, which=second.which))
        right = second.confirms(found.values, shifted)
        return found if right else found._replace(reason=Reason.STAGNATION)

    def _first_search(self, place: Place) -> tuple[Pairs, _SecondSearch | None]:
        """What it finds, and what could follow if that is spoilt."""
        pencil, wanted = self.pencil, self.wanted
        if self.request.sigma is not None:
            shifted = Shifted(pencil, self.factorer, self.request.sigma / pencil.unit)
            found = self._nearest(shifted, wanted)
            return found, self._after_shift(found.values, shifted.sigma, shifted.factors.negative)
        if wanted.which == "SA":
            found = self._lowest(place)
            return found, _SecondSearch.amid(found.values, -(place.shift or 0), 0)
        # The eigenvalues of M⁻¹K are those of the pencil.
        found = self._by_lanczos(self.mass.inverse(), pencil.K, wanted, None)
        values, beyond = found.values, 2 * abs(found.values).max()
        if wanted.which == "LA" or (values > 0).all():
            return found, _SecondSearch.amid(values, beyond, pencil.rows.rank)
        return found, _SecondSearch.amid(values, -beyond, 0) if (values < 0).all() else None

    def _after_shift(self, values: Array, sigma: float, below: int) -> _SecondSearch | None:
        which = self.wanted.which
        if which == "LM":
            one_sided = self._complete and not np.ptp(np.sign(values - sigma))
            return _SecondSearch.amid(values, sigma, below) if one_sided else None
        if ((gaps := self.wanted.merit(values - sigma)) > 0).all():
            return _SecondSearch.amid(values, sigma, below)
        # That side has fewer than k, and the rest come from the far end. So they have no middle.
        step = gaps.min(where=gaps > 0, initial=abs(gaps).max()) / 2
        return _SecondSearch(sigma, below, float(sigma + self.wanted.merit(step)), which)

    def _nearest(self, shifted: Shifted, wanted: Wanted) -> Pairs:
        M = self.pencil.mass_matrix
        if self.request.buckling:
            # Here all θ are near -1/σ, so we work with what they have beyond it: (K - σM)⁻¹K/σ.
            M = Sum([(1 / shifted.sigma, self.pencil.K)])
            wanted = replace(wanted, centre=1 / shifted.sigma)
        return self._by_lanczos(shifted.factors, M, wanted, shifted)

    def _lowest(self, place: Place) -> Pairs:
        """They are the nearest above a shift that lies below them all, but not far below."""
        pencil, wanted = self.pencil, replace(self.wanted, which="LA")
        sigma = -(pencil.first_shift() if place.shift is None else place.shift)
        typical = pencil.rows.typical
        step = _FIRST_STEP * max(typical, abs(sigma))

        def moves_nearer(ritz: Ritz, full: bool) -> bool:
            """Move σ up, if the wanted values are slow because they cluster far above it."""
            nonlocal sigma, step
            if not (full and ritz.need == wanted.k and ritz.shortfall > FAR):
                return False
            first, last = (1 / ritz.values[: block_width(wanted.k)][[0, -1]]).tolist()
            below = nearer(first, last - first) if _FIRST_STEP * typical < first < last else None
            if not below:
                return False
            sigma, step = sigma + first - below, below
            return True

        while step < _BOTTOMLESS * pencil.rows.highest:
            place.shift, shifted = -sigma, Shifted(pencil, self.factorer, sigma, nudged=True)
            if shifted.factors.negative:
                sigma, step = sigma - step, _STEP_GROWTH * step
            else:
                M = pencil.mass_matrix
                found = self._by_lanczos(shifted.factors, M, wanted, shifted, moves_nearer)
                if found.reason is not Reason.STALL:
                    return found
                del found
            del shifted
        raise InputError("the unknowns that have no mass give values of minus infinity")

    def _by_lanczos(
        self,
        T: LinOp,
        B: LinOp,
        wanted: Wanted,
        shifted: Shifted | None,
        gives_way: Callable[[Ritz, bool], bool] = lambda *_: False,
    ) -> Pairs:
        """On TB, where T inverts the ``shifted`` matrix, or else M."""
        pencil = self.pencil
        if pencil.free is not None:
            T = Product(Diagonal(pencil.map, pencil.free), T)
        A, basis = Product(T, B), MassBasis(pencil, self.mass.lift, wanted.capacity)
        lanczos = Lanczos(self.journal, A.apply, basis, wanted.with_solves(), math.inf)
        lanczos.start_from(self.v0)
        lanczos.gives_way = gives_way
        reason = run_and_count(lanczos, shifted) if shifted else lanczos.run()
        self._complete = reason is Reason.CONVERGED
        x = pencil.map.make(as_columns, basis.vectors.rows(slice(wanted.k)))
        del lanczos, basis
        if not shifted:
            return Accuracy(pencil, wanted.rtol, math.inf).judged(reason, self._rotate(x), x)
        # One more product clears what the inner product cannot see: massless and penalty rows.
        A.apply(x.copy(), x)
        accuracy = Accuracy(pencil, wanted.rtol)
        found = accuracy.judged(reason, self._rotate(x), x)
        # Inverse iteration draws vectors to the nearest values, so none may be passed over.
        nearest = wanted.which == "LM" or (wanted.which == "LA" and not shifted.factors.negative)
        for _ in range(_REFINEMENTS if nearest else 0):
            if found.reason is reason:
                break
            # As a correction, the step is free of the solve's errors.
            T.apply(accuracy.residuals(found.values, x), correction := x.zeros())
            pencil.comm.each(np.subtract, x, correction, x)
            found = accuracy.judged(reason, self._rotate(x), x)
        return found

    def _rotate(self, x: Vector) -> Array:
        """Turn the columns into the Ritz vectors of their span, and give their values."""
        pencil, comm = self.pencil, self.pencil.comm
        pencil.K.apply(x, kx := x.zeros())
        stiffness, mass = comm.total(products, x, kx, pencil.mass_times(x, x.zeros()))
        try:
            mixing = scipy.linalg.eigh(stiffness, mass)[1]
        except (np.linalg.LinAlgError, ValueError):
            mixing = np.full_like(mass, np.nan)
        if np.isnan(mixing := comm.agreed(mixing)).any() and self.mass.lift:
            raise InputError(f"k is {len(mass)}, but M has fewer independent rows")
        comm.each(mix, x, mixing, x)
        # LAPACK's own values have errors in proportion to the largest.
        return comm.agreed((mixing.conj() * (stiffness @ mixing)).sum(axis=0).real)
