"""Lanczos with factors, for the values near a shift or at an end of the spectrum.

(K - σM)⁻¹M is Hermitian in the inner product of M, and has the eigenvalues θ = 1 / (λ - σ)
(Ericsson and Ruhe, 1980). A ``census`` then proves that no value was missed. Last, a few steps of
LOBPCG with the same factors make the residuals of Kx = λMx itself small.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...errors import InputError
from ...kernels.vector.basis import as_columns
from ...operators.composed import Diagonal, Product, Sum
from ...operators.journal import Journal
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..stopping import Reason
from .accuracy import Accuracy, Pairs
from .census import run_and_count
from .factorer import Factorer
from .lanczos import Lanczos
from .lobpcg import Lobpcg, saved_block
from .mass_basis import MassBasis
from .pencil import Pencil
from .request import EigenRequest, Place, Wanted, block_width
from .rounds import FAR, Ritz
from .shifted import Shifted, nearer

Array = np.ndarray
# The steps of LOBPCG that may pass without progress.
_PATIENCE = 10
# A shift with values below it moves down, first by this share of a typical value. Each step costs a
# factorisation, so they grow quickly.
_FIRST_STEP, _STEP_GROWTH = 1e-8, 30
# If a step of this many times the largest value is not enough, there is no lowest value.
_BOTTOMLESS = 1e30


class Inversion:
    def __init__(
        self,
        journal: Journal,
        pencil: Pencil,
        request: EigenRequest,
        factorer: Factorer,
        v0: Vector | None,
    ) -> None:
        self.journal, self.pencil, self.request = journal, pencil, request
        self.factorer, self.v0, self.wanted = factorer, v0, request.wanted

    def nearest(self, sigma: float, place: Place) -> Pairs:
        """The values nearest to σ, or nearest on one side of it.

        A value just across σ on the other side magnifies every solve's errors. If the search then
        stalls, the shift moves halfway to the nearest wanted value, which keeps their order.
        """
        found = self._nearest(sigma + place.inward)
        side = {"LA": 1, "SA": -1}.get(self.wanted.which, 0)
        gaps = side * (found.values - sigma)
        if found.reason is not Reason.STALL or place.inward or not (gaps > 0).any():
            return found
        place.inward = side * float(gaps[gaps > 0].min()) / 2
        del found
        return self._nearest(sigma + place.inward)

    def _nearest(self, sigma: float) -> Pairs:
        pencil, wanted = self.pencil, self.wanted
        shifted, M = Shifted(pencil, self.factorer, sigma), pencil.mass_matrix
        if self.request.buckling:
            # Here all θ are near -1/σ, so we work with what they have beyond it: (K - σM)⁻¹K/σ.
            M = Sum([(1 / shifted.sigma, pencil.K)])
            wanted = replace(wanted, centre=1 / shifted.sigma)
        reason, block = self._by_lanczos(Product(shifted.factors, M), wanted, shifted)
        return self._polished(reason, block, shifted.factors)

    def lowest(self, place: Place) -> Pairs:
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
                inverse = Product(shifted.factors, pencil.mass_matrix)
                reason, block = self._by_lanczos(inverse, wanted, shifted, moves_nearer)
                if reason is not Reason.STALL:
                    return self._polished(reason, block, shifted.factors)
                del inverse, block
            del shifted
        raise InputError("the unknowns that have no mass give values of minus infinity")

    def outermost(self) -> Pairs:
        """The eigenvalues of M⁻¹K are those of the pencil."""
        factors = self.factorer.inverse_mass(self.pencil.held_mass())
        reason, block = self._by_lanczos(Product(factors, self.pencil.K), self.wanted, None)
        return self._polished(reason, block, factors)

    def _by_lanczos(
        self,
        A: LinOp,
        wanted: Wanted,
        shifted: Shifted | None,
        gives_way: Callable[[Ritz, bool], bool] = lambda *_: False,
    ) -> tuple[Reason, Vector]:
        """A's eigenvectors as columns, unless a checkpoint has them already."""
        journal, pencil = self.journal, self.pencil
        if block := saved_block(journal):
            return Reason.CONVERGED, block
        if pencil.free is not None:
            A = Product(Diagonal(pencil.map, pencil.free), A)
        basis = MassBasis(pencil, wanted.capacity)
        lanczos = Lanczos(journal, A.apply, basis, wanted.with_solves(), math.inf)
        lanczos.start_from(self.v0)
        lanczos.gives_way = gives_way
        reason = run_and_count(lanczos, shifted) if shifted else lanczos.run()
        found = pencil.map.make(as_columns, basis.vectors.rows(slice(wanted.k)))
        del lanczos, basis
        # One more product clears what the inner product cannot see: massless and penalty rows.
        A.apply(found, block := found.zeros())
        return reason, block

    def _polished(self, reason: Reason, block: Vector, T: LinOp) -> Pairs:
        """T inverts the shifted matrix, or else M."""
        wanted, shifted = self.wanted, self.request.low
        accuracy = Accuracy(self.pencil, wanted.rtol, None if shifted else math.inf)
        method = Lobpcg(self.journal, accuracy, wanted.k, block, _most_alike)
        unpolished = method.pairs(reason)
        polished = method.run(T, wanted.maxiter, _PATIENCE, inverting=shifted)
        if polished is Reason.STALL and reason is Reason.CONVERGED:
            # With an ill-conditioned M, the steps' own rounding can spoil vectors that would do.
            found = accuracy.judged(reason, unpolished.values, unpolished.vectors)
            if found.reason is Reason.CONVERGED:
                return found
        return method.pairs(polished if reason is Reason.CONVERGED else reason)


def _most_alike(values: Array, shares: Array) -> Array:
    """Inside the spectrum, a poor vector can have any Ritz value, so those are no guide."""
    return np.argsort(-shares, kind="stable")
