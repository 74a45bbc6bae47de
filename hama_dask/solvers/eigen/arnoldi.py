"""The ``rounds`` of a matrix that need not be Hermitian.

A real matrix keeps a real basis, in which conjugate values stay together. Values on the edge of a
complex spectrum converge in no particular order, so the first round goes on until no better one can
be hiding. And a small residual does not show that a value is right: see ``sensitivity``.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...kernels.vector.basis import components
from ...kernels.vector.vectors import magnitude
from ...operators.journal import Journal, State
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..basis import Basis
from ..scaling.lengths import sampled, typical
from ..stopping import Reason
from .accuracy import TINY
from .exclusion import Exclusion, boundary
from .power import Power
from .request import Wanted
from .rounds import FLOOR, SAFETY, Ritz, Rounds, product_cost
from .schur import Schur
from .sensitivity import ROUNDING, sensitivities

Array = np.ndarray
# A value may be wrong by a share of it, so many times rtol of it, and a share of ‖A‖.
_SHARE, _TIMES_RTOL, _SHARE_OF_NORM = 1e-6, 100, 1e-7
# The small matrix can understate a sensitivity, so values with more than this are found twice.
_SENSITIVE = 1e4
# Rows over this many times the typical one are penalties, which must not excuse errors.
_PENALTY = 1e3
# How often locked values may prove to have too large a residual before the search gives up.
_REFINEMENTS = 3
# The least residual that is asked of an inverse, over its norm. That norm comes from the value
# nearest to the shift, and the others need digits far below it.
_FLOOR_WITH_SOLVES = ROUNDING / 10
# A look at the Ritz values costs as much as reading this many entries, and so many times size³.
_LOOK_COST, _LOOK_COST_CUBED = 3e5, 40
# In entries of vectors read: a step for each vector of the basis, and a product for each entry of
# the matrix, which has an index too.
_BASIS_COST, _ENTRY_COST = 4, 1.5


class Locked(NamedTuple):
    """The best eigenpairs in the span of the locked vectors, with their true residuals."""

    values: Array
    #: Each eigenvector, as a column of weights for the locked vectors.
    mixing: Array
    residuals: Array
    tolerances: Array


@dataclass
class _Evidence(State):
    #: Whether no power of A has yet misled the search.
    may_use_power: bool
    power: list[Any] = field(default_factory=list)
    #: Whether a round has shown that no other value is better than the k-th that it found.
    complete: bool = False
    #: The most that a value has been seen to move, over the change of A that moved it.
    sensitivity: float = 1.0
    #: The merits that a first search found, while a second is checking them.
    earlier: Array | None = None


class Arnoldi(Rounds):
    """Leaves its answer in ``pairs``."""

    polynomial: Power

    def __init__(self, journal: Journal, A: LinOp, wanted: Wanted, solves: bool) -> None:
        """If A ``solves`` with factors, its products are too inexact to check the pairs by."""
        basis, cost = Basis(A.range, A.dtype, wanted.longest), product_cost(A)
        super().__init__(journal, A.apply, basis, wanted, cost)
        self._solves, self._entries = solves, A.entries
        # No power pays for an operator whose products may cost anything.
        self._seen = journal.resume(_Evidence) or _Evidence(bool(A.entries) and not solves)
        self.polynomial = Power(*self._seen.power)
        rows = sampled(A, False, 1)
        #: About ‖A‖.
        self._size = min(2 * self.comm.largest(magnitude, rows), _PENALTY * typical(rows))
        if len(self.values):
            self._keep_best(len(self.values))

    def _saved(self) -> State:
        self._seen.power = list(self.polynomial)
        return self._seen

    def run(self) -> Reason:
        """Sensitive values are sought twice: rounding may spoil them, but not twice alike."""
        reason = self._search()
        while reason is Reason.CONVERGED and self._seen.sensitivity > _SENSITIVE:
            merits = self._merit(self.pairs.values)
            if self._seen.earlier is not None:
                alike = abs(merits - self._seen.earlier) <= self._errors(self.pairs.values)
                return reason if alike.all() else Reason.SENSITIVE
            self._seen.earlier, self.values, self._seen.complete = merits, self.values[:0], False
            reason = self._search()
        if reason is Reason.NAN:
            self._keep_best(max(len(self.values), 1))
        return reason

    def _search(self) -> Reason:
        failures, k = 0, self.wanted.k
        while len(self.values) < k or (len(self.values) < self.n and len(self._suspects())):
            if reason := self.round():
                return reason
            if self.wanted.which != "LM" and not self.polynomial.inverts(self.values):
                # The power made a value look better than it is, and would do so again.
                self._seen.complete = False
            elif len(self.values) and (self.pairs.residuals > self.pairs.tolerances).any():
                # A power can blur values that A itself keeps apart, so A refines what it found.
                if (failures := failures + 1) > _REFINEMENTS:
                    return Reason.STAGNATION
                self.basis.combine(np.ones(len(self.values)), self.start)
            else:
                continue
            self.values, self.polynomial = self.values[:0], Power()
            self._seen.may_use_power = False
        return Reason.CONVERGED

    def _merit(self, values: Array) -> Array:
        paired = self.basis[0].dtype.kind == "f" and self.wanted.which == "LI"
        return abs(values.imag) if paired else self.wanted.merit(values)

    def _tolerances(self, values: Array) -> Array:
        floor = _FLOOR_WITH_SOLVES if self._solves else FLOOR
        return np.maximum(self.wanted.rtol * abs(values), floor * self._size)

    def _errors(self, values: Array) -> Array:
        """How wrong each may be."""
        share = max(_SHARE, _TIMES_RTOL * self.wanted.rtol)
        floor = FLOOR if self._solves else _SHARE_OF_NORM
        return np.maximum(share * abs(values), floor * self._size)

    def _look_cost(self, size: int) -> float:
        return _LOOK_COST + _LOOK_COST_CUBED * size**3

    def _look(self, h: Array, beta: float) -> Ritz:
        schur, power = Schur(self.comm, h), self.polynomial
        order, values = self._ranked(schur)
        need = self._need(values)
        count = schur.lead_with(order[: need or 1])
        residual = coupling = beta * float(np.linalg.norm(schur.z[-1, :count]))
        leading = power.source(images := schur.images[:count])
        if power.degree > 1:
            residual *= float((abs(leading - power.centre) / (abs(images) + TINY)).max())
        tolerance = SAFETY * float(self._tolerances(leading).min())
        if need and residual <= tolerance:
            moves = self.comm.agreed(sensitivities(schur.t, images, coupling))
            self._seen.sensitivity = max(self._seen.sensitivity, float(moves.max()))
            safe = SAFETY * float(self._errors(leading).min()) / self._seen.sensitivity
            tolerance = min(tolerance, max(safe, ROUNDING * self._size))
        return Ritz(schur, beta, values, need and count, residual, residual / (tolerance or TINY))

    def _must_exclude(self) -> bool:
        return bool(len(self.values)) or not self._seen.complete

    def _may_lock(self, ritz: Ritz, exclusion: Exclusion) -> bool:
        if not self._seen.complete:
            values = self.polynomial.source(ritz.schur.images)
            last = values[[np.argmin(self._merit(values[: ritz.need]))]]
            merit = float((self._merit(last) + self._errors(last))[0]) or TINY**0.5
            edge, probes = boundary(self.wanted.which, merit, values[ritz.need :], self._size)
            images = self.polynomial.image(edge)
            self._seen.complete = self._excludes(exclusion, ritz, images, probes)
        return self._seen.complete

    def _shows_no_more(self, ritz: Ritz, exclusion: Exclusion) -> bool:
        suspects = self.polynomial.image(self._suspects())
        return self._excludes(exclusion, ritz, suspects, np.arange(len(suspects)))

    def _sharpen(self, ritz: Ritz) -> bool:
        if len(self.values) or self.polynomial.degree > 1 or not self._seen.may_use_power:
            return False
        # The degree at which products cost as much as the rest of a step.
        most = _BASIS_COST * self.wanted.capacity / (2 + _ENTRY_COST * self._entries / self.n)
        self.polynomial = Power.design(ritz.values, self.wanted.k, self.wanted.which, most)
        return self.polynomial.degree > 1

    def _lock(self, ritz: Ritz, count: int) -> None:
        self.basis.rotate(len(self.values), ritz.schur.z[:, : max(count, 1)])
        self._keep_best(len(self.values) + max(count, 1))

    def _keep_best(self, count: int) -> None:
        """Lock the best of A's Schur vectors in the span of the first ``count`` of the basis."""
        basis, comm, k, image = self.basis, self.comm, self.wanted.k, self.spare[0]
        t, rows = np.empty((count, count), image.dtype), basis.vectors.rows(slice(count))
        for i in range(count):
            self.product(basis[i], image)
            t[:, i] = comm.total(components, rows, image)
        schur = Schur(comm, np.nan_to_num(t))
        count = schur.lead_with(np.argsort(-self._merit(schur.images), kind="stable")[:k])
        basis.rotate(0, schur.z[:, :count])
        self.values, t = schur.images[:count], schur.t[:count, :count]

        found = comm.agreed(np.vstack(np.linalg.eig(t)).astype(complex))
        found = found[:, np.lexsort((-found[0].imag, -self._merit(found[0])))[:k]]
        residuals = np.zeros(found.shape[1]) if self._solves else self._residuals(t, found[1:])
        self.pairs = Locked(found[0], found[1:], residuals, self._tolerances(found[0]))

    def _residuals(self, t: Array, mixing: Array) -> Array:
        """Of these combinations of the locked vectors, onto which A projects as t."""
        basis, count, image = self.basis, len(t), self.spare[0]
        for i in range(count):
            self.product(basis[i], image)
            basis.combine(t[:, i], basis[count + i])
            self.comm.each(np.subtract, image, basis[count + i], basis[count + i])
        return combined_lengths(basis.vectors.rows(slice(count, 2 * count)), mixing)


def combined_lengths(rows: Vector, mixing: Array) -> Array:
    """Of the combinations of these rows that ``mixing`` has as columns."""
    gram = rows.map.comm.total(components, rows, rows)
    return np.sqrt(abs(np.einsum("ij,ij->j", mixing.conj(), gram @ mixing)))
