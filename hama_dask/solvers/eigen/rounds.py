"""Krylov-Schur (Stewart, 2001) in rounds. ``lanczos`` and ``arnoldi`` are its two cases.

A round extends a Krylov basis until the best Ritz values have converged, and then *locks* them:
their vectors stay at the start of the basis. A full basis is restarted on its best Schur vectors.

One Krylov space holds one eigenvector of each eigenvalue. So further rounds start from random
vectors, until one shows that no copy of a locked value is missing (see ``exclusion``).

A round that is slow starts again on a polynomial of the matrix. The eigenvalues of that are the
*images* of the matrix's own.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ...kernels.vector.vectors import axpy
from ...operators.journal import Journal, State
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..basis import Basis
from ..scaling.lengths import length
from ..stopping import Reason
from .exclusion import Exclusion
from .filter import Filter, Multiply
from .power import Power
from .request import Wanted
from .schur import Schur

Array = np.ndarray
#: Residuals need not fall below this share of the norm.
FLOOR = 1e-12
#: A last check allows this share instead, since its own products add rounding errors.
CHECKED_FLOOR = 100 * FLOOR
#: A round locks values at this share of their tolerance, since later rounds add to residuals.
SAFETY = 0.25
#: A residual this many times its tolerance has so far to go that a fresh start can pay.
FAR = 1e3
# The share of the unwanted Ritz vectors that a restart keeps. More costs time, and saves no steps.
_KEPT = 0.4
# The basis may grow by a vector for this many steps, so only a slow search pays for a long one.
_STEPS_PER_VECTOR = 10
# The steps between two looks at the Ritz values cost this many times as much as a look.
_STEPS_OVER_LOOK = 10
# A long search may also overshoot its end by this share of its steps.
_OVERSHOOT = 0.02
# A step passes over about this many vectors, beside those of the basis.
_VECTORS_A_STEP = 8
# A dense matrix's entry takes this share of the time of a sparse one's.
_DENSE_SHARE = 1 / 3


def product_cost(A: LinOp) -> float:
    """In entries of a sparse matrix: A's own, and those of the vectors on the way."""
    dense = A.entries == A.shape[0] * A.shape[1]
    return A.entries * (_DENSE_SHARE if dense else 1) + _VECTORS_A_STEP * max(A.shape)


class Ritz(NamedTuple):
    """What a look at the small matrix shows. The wanted values lead its Schur form."""

    schur: Schur
    #: The length of what the last step added to the basis.
    beta: float
    #: Those of the matrix itself, best first.
    values: Array
    #: How many of them belong among the k best so far.
    need: int
    #: The largest residual of those, or the best value's if there are none.
    residual: float
    #: The same over its tolerance, so that at most 1 means converged.
    shortfall: float


@dataclass
class _Found(State):
    """The basis beyond the locked vectors is not saved. Most of it comes back from ``start``."""

    locked: Vector
    values: Array
    start: Vector
    products: int


class Rounds(ABC):
    polynomial: Filter | Power

    def __init__(
        self, journal: Journal, product: Multiply, basis: Basis, wanted: Wanted, cost: float
    ) -> None:
        """A product has this ``cost``, in entries read."""
        self.journal, self.product, self.basis, self.wanted = journal, product, basis, wanted
        self.comm, self.n, self.cost = journal.comm, basis.dimension, cost
        self.spare = [basis[0].zeros() for _ in range(2)]
        fresh = _Found(basis.vectors, np.empty(0), basis[0].zeros(), 0)
        found = journal.resume(_Found) or fresh
        #: The locked eigenvalues, and the products made so far.
        self.values, self.products = found.values, found.products
        #: Where the next round begins, unless it is zero: the sum of the wanted vectors so far.
        self.start = found.start
        for i in range(len(self.values)):
            self.comm.each(np.copyto, basis[i], found.locked.rows(i))
            basis.extend(i)
        #: Says whether to give way to another method. It is also told whether the basis is full.
        self.gives_way: Callable[[Ritz, bool], bool] = lambda *_: False

    @property
    def first(self) -> int:
        """The row of the basis at which a round begins. It works orthogonally to those before."""
        return len(self.values)

    def round(self) -> Reason | None:
        """Lock more values, or change the polynomial; or else give a reason to end."""
        first, size, exclusion = self.first, self._room(), Exclusion(self.n)
        self._begin()
        h = np.zeros((size + 1, size), self.basis[0].dtype)
        j, wait, residual = 0, self._stride(1), None
        while True:
            beta = self._extend(first + j, h[: j + 2, j])
            if not math.isfinite(beta):
                return Reason.NAN
            exclusion.step(beta)
            j, wait = j + 1, wait - 1
            self._step(beta if residual is None else residual)
            late = len(self.journal.history) > self.wanted.maxiter
            if first + j < self.wanted.k or not (j == size or wait <= 0 or late):
                continue

            ritz = self._look(h[:j, :j], beta)
            if self._abandons(ritz):
                return None
            if not ritz.need and self._shows_no_more(ritz, exclusion):
                return Reason.CONVERGED
            done = ritz.need and ritz.shortfall <= 1 and self._may_lock(ritz, exclusion)
            if done or late:
                self.comm.each(np.ndarray.fill, self.start, 0)
                self._lock(ritz, ritz.need if done else max(ritz.need, self.wanted.k - first))
                return None if done else Reason.LIMIT
            if self.gives_way(ritz, j == size):
                return Reason.STALL
            residual, wait = ritz.residual, self._stride(j)
            if j == size:
                j = self._restart(ritz, h)
                exclusion.drop(ritz.schur.images[j:])
                if ritz.need and ritz.shortfall > FAR and self._sharpen(ritz):
                    return None
                size = self._room()
                h = np.pad(h, (0, size - h.shape[1]))

    def _room(self) -> int:
        """The vectors that a round may use now."""
        longer = min(len(self.journal.history) // _STEPS_PER_VECTOR, len(self.basis) - 1)
        return min(max(self.wanted.capacity - 1, longer), self.n) - self.first

    def _stride(self, size: int) -> int:
        """The steps from a look at the Ritz values of so many vectors to the next look."""
        step = self.n * size + self.cost * self.polynomial.degree
        cheap = _STEPS_OVER_LOOK * self._look_cost(size) / step
        return 1 + int(max(cheap, _OVERSHOOT * len(self.journal.history)))

    def _begin(self) -> None:
        """Make the round's first vector. To rule values out, it must be at least half random."""
        first, size = self.first, length(self.start)
        if size and not self._must_exclude():
            self.comm.each(np.copyto, self.basis[first], self.start)
        else:
            self._randomise(first)
            self.comm.each(axpy, 1 / (size or 1), self.start, self.basis[first])
        if size and not self.basis.extend(first)[1]:
            self._randomise(first)

    def _randomise(self, row: int) -> None:
        # No two calls of one search may get the same vector.
        seed = (self.wanted.seed << 32) + 2 * len(self.journal.history) + row
        self.basis.extend_randomly(row, seed)

    def _extend(self, row: int, column: Array) -> float:
        """Add the image of vector ``row`` to the basis, and end ``column`` with its coordinates."""
        self.polynomial.apply(self.product, self.basis[row], self.basis[row + 1], self.spare)
        self.products += self.polynomial.degree
        along, beta = self.basis.extend(row + 1)
        if row + 1 == self.n:
            beta = 0.0
        elif not beta:
            self._randomise(row + 1)
        column[:-1], column[-1] = along[self.first :], beta
        return beta

    def _step(self, residual: float) -> None:
        locked = self.basis.vectors.rows(slice(len(self.values) + 1))
        found = _Found(locked, self.values, self.start, self.products)
        self.journal.step(residual, found, self._saved())

    def _ranked(self, schur: Schur) -> tuple[Array, Array]:
        """The places of the Ritz values, best first; and in that order, the values."""
        values = self.polynomial.source(schur.images)
        return (order := np.argsort(-self._merit(values), kind="stable")), values[order]

    def _need(self, values: Array) -> int:
        """How many of these, best first, belong among the k best. A tie goes to a locked value."""
        to_beat = self._merit(values) - self._tolerances(values)
        ahead = (self._merit(self.values) >= to_beat[:, None]).sum(axis=1)
        return int((np.arange(len(values)) + ahead < self.wanted.k).sum())

    def _suspects(self) -> Array:
        """The locked eigenvalues of which another copy would change the answer."""
        merits = self._merit(self.values)
        last = [np.argmin(merits)]
        return self.values[merits > merits[last] + self._tolerances(self.values[last])]

    def _excludes(self, exclusion: Exclusion, ritz: Ritz, images: Array, probes: Array) -> bool:
        """Whether no eigenvalue hides at these images. ``probes`` is as in ``Exclusion.look``."""
        found = exclusion.look(ritz.schur.images, images, probes)
        return bool(self.comm.agreed(np.array([found]))[0])

    def _restart(self, ritz: Ritz, h: Array) -> int:
        """Keep the best Schur vectors and the last of the basis. Gives how many are Schur's."""
        schur, size, first = ritz.schur, h.shape[1], self.first
        self.basis.combine(schur.z[:, : ritz.need].sum(axis=1), self.start, first)
        share = min(size - 2, ritz.need + max(1, int(_KEPT * (size - ritz.need))))
        keep = schur.lead_with(self._ranked(schur)[0][:share])
        self.basis.rotate(first, scipy.linalg.block_diag(schur.z[:, :keep], 1))
        coupling = h[size, size - 1] * schur.z[-1, :keep]
        h[...] = 0
        h[:keep, :keep], h[keep, :keep] = schur.t[:keep, :keep], coupling
        return keep

    def _merit(self, values: Array) -> Array:
        return self.wanted.merit(values)

    def _abandons(self, ritz: Ritz) -> bool:
        """Whether these values show that the round must begin again. If so, prepare for that."""
        return False

    def _may_lock(self, ritz: Ritz, exclusion: Exclusion) -> bool:
        """Whether values that have converged are known to be the best in this Krylov space."""
        return True

    @abstractmethod
    def _look(self, h: Array, beta: float) -> Ritz: ...

    @abstractmethod
    def _look_cost(self, size: int) -> float:
        """In entries read."""

    @abstractmethod
    def _tolerances(self, values: Array) -> Array:
        """For their residuals."""

    @abstractmethod
    def _must_exclude(self) -> bool:
        """Whether the next round is to rule out values that it does not find."""

    @abstractmethod
    def _shows_no_more(self, ritz: Ritz, exclusion: Exclusion) -> bool:
        """Whether a round that has nothing better than the locked values can end the search."""

    @abstractmethod
    def _lock(self, ritz: Ritz, count: int) -> None:
        """Keep the k best of the locked vectors and the first ``count`` Schur vectors."""

    @abstractmethod
    def _sharpen(self, ritz: Ritz) -> bool:
        """Take a stronger polynomial, if these values allow one."""

    @abstractmethod
    def _saved(self) -> State:
        """What else a checkpoint keeps."""
