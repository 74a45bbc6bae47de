"""Krylov-Schur (Stewart, 2001): a few eigenvalues of a matrix that need not be Hermitian.

Arnoldi's basis is restarted on its best Schur vectors. A real matrix keeps a real basis, in which
conjugate values stay together. The first round ends when its values have converged, and no better
one can be hiding (see ``exclusion``). As in ``lanczos``, we lock them, and start further rounds
from random vectors until no copy of a locked value can be missing.

A round that is slow starts again on a power of the matrix.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from ...kernels.vector.vectors import axpy, fill_random
from ...operators.comm import Comm
from ...operators.journal import Journal
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..basis import Basis
from ..lengths import length
from ..scaling import Scaled
from ..stopping import Reason
from .balance import balanced
from .exclusion import PROBES, Exclusion, boundary
from .lanczos import FLOOR
from .power import Power
from .request import Wanted
from .sensitivity import ROUNDING, sensitivities

Array = np.ndarray
# A value's error may be this share of it, or this many times rtol; or that share of ‖A‖.
_SHARE, _TIMES_RTOL, _SHARE_OF_NORM = 1e-6, 100, 1e-7
# Arnoldi's small matrix can understate a sensitivity, so one above this is checked.
_SENSITIVE = 1e4
# The basis grows by a vector for this many steps, so only a slow search pays for a long one.
_STEPS_PER_VECTOR = 10
MERITS: dict[str, Callable[[Array], Array]] = {
    "LM": np.abs,
    "LR": np.real,
    "SR": lambda values: -values.real,
    "LI": np.imag,
    "SI": lambda values: -values.imag,
}


def eigenpairs(wanted: Wanted, dtype: np.dtype, journal: Journal, A: LinOp) -> dict[str, Any]:
    matrix = Scaled(A, np.result_type(dtype, np.float64))
    B, units = balanced(matrix)
    method = _KrylovSchur(journal, B, wanted)
    reason = method.run()
    pairs = method.pairs
    answer = np.result_type(dtype, np.complex64)
    locked, mixing = method.basis.vectors.rows(slice(len(method.values))), pairs.mixing
    if units:
        A.comm.each(np.multiply, locked, units, locked)
        mixing = mixing / _lengths(locked, mixing)
    worst = np.argmax(pairs.residuals - pairs.tolerances)
    return {
        "reason": reason,
        "history": journal.history,
        "residual": pairs.residuals[worst] / matrix.factor,
        "tolerance": pairs.tolerances[worst] / matrix.factor,
        "values": (pairs.values / matrix.factor).astype(answer),
        "vectors": A.range.make(_mixed, locked, mixing, answer),
    }


def _lengths(rows: Vector, mixing: Array) -> Array:
    """Of the combinations of these rows that ``mixing`` has as columns."""
    gram = rows.map.comm.total(lambda own: own.conj() @ own.T, rows)
    return np.sqrt(abs(np.einsum("ij,ij->j", mixing.conj(), gram @ mixing)))


def _mixed(rows: Array, mixing: Array, dtype: np.dtype) -> Array:
    out = np.empty((mixing.shape[1], rows.shape[1]), dtype)
    for start in range(0, rows.shape[1], 4096):
        out[:, start : start + 4096] = mixing.T @ rows[:, start : start + 4096]
    return out


class _Pairs(NamedTuple):
    """The best eigenpairs in the span of the locked vectors, with their true residuals."""

    values: Array
    mixing: Array
    residuals: Array
    tolerances: Array


class _Schur:
    """A small matrix as z·t·zᴴ. A real t has a 2 × 2 block for each conjugate pair."""

    def __init__(self, comm: Comm, matrix: Array) -> None:
        self.comm = comm
        self._adopt(*scipy.linalg.schur(matrix, check_finite=False))

    def _adopt(self, t: Array, z: Array) -> None:
        # Each peer decomposes the matrix, but signs and order must be the same everywhere.
        self.t, self.z = self.comm.agreed(np.array([t, z]))
        gaps = np.sqrt(abs(self.t.diagonal(1))) * np.sqrt(abs(self.t.diagonal(-1)))
        self.values = self.t.diagonal() + 1j * (np.r_[gaps, 0] - np.r_[0, gaps])

    def lead_with(self, chosen: Array) -> int:
        """Move the values at these places to the front. Gives their count, partners included."""
        marks = np.isin(np.arange(len(self.t)), chosen).astype(np.int32)
        reorder = scipy.linalg.get_lapack_funcs("trsen", (self.t,))
        t, z, *_, count, _, _, _ = reorder(marks, self.t, self.z, job="N")
        self._adopt(t, z)
        # Values too close to be swapped stay where they are, and must not be split either.
        return count + bool(0 < count < len(t) and self.t[count, count - 1])


class _KrylovSchur:
    def __init__(self, journal: Journal, A: LinOp, wanted: Wanted) -> None:
        self.journal, self.A, self.wanted, self.comm = journal, A, wanted, A.comm
        self.n, resumed = A.shape[0], journal.resumed
        self.basis, self.spare = Basis(A.range, A.dtype, wanted.longest), A.range.zeros(A.dtype)
        self.k = wanted.k
        #: Whether a round has shown that no other value is better than the k-th that it found.
        self._complete: bool = resumed.get("complete", False)
        #: The locked eigenvalues, whose Schur vectors lead the basis.
        self.values: Array = resumed.get("values", np.empty(0, complex))
        #: Arnoldi runs on this polynomial of A.
        self.power = Power(*resumed.get("power", ()))
        self._may_raise = resumed.get("may_raise", True)
        #: The sum of the wanted Schur vectors at the last restart.
        self.start: Vector = resumed.get("start") or A.range.zeros(A.dtype)
        self.size = self._size()
        #: The most that a value has been seen to move, over the change of A that moved it.
        self.sensitivity: float = resumed.get("sensitivity", 1.0)
        #: The merits that a first search found, while a second is checking them.
        self._earlier: Array | None = resumed.get("earlier")
        for i in range(len(self.values)):
            self.comm.each(np.copyto, self.basis[i], resumed["locked"].rows(i))
            self.basis.extend(i)
        if len(self.values):
            self._lock(len(self.values))
        resumed.clear()

    def _size(self) -> float:
        """About ‖A‖, but not beyond a multiple of the typical row, lest penalties excuse errors."""
        A, comm, x, y = self.A, self.comm, self.basis[0], self.spare
        comm.each(fill_random, A.domain.indices, 1, x)
        A.apply(x, y)
        logarithms, count = comm.total(lambda y: (np.log(abs(y[y != 0])).sum(), (y != 0).sum()), y)
        largest = 3 * comm.largest(lambda y: float(abs(y).max(initial=0)), y)
        return min(largest, 1e3 * math.exp(logarithms / max(count, 1)))

    def run(self) -> Reason:
        """Rounding can lead a search to sensitive values that are wrong, but not twice alike."""
        while (reason := self._search()) is Reason.CONVERGED and self.sensitivity > _SENSITIVE:
            merits = self._merit(self.pairs.values)
            if self._earlier is not None:
                alike = abs(merits - self._earlier) <= self._errors(self.pairs.values)
                return reason if alike.all() else Reason.SENSITIVE
            self._earlier = merits
            self._forget()
        return reason

    def _forget(self) -> None:
        self.values, self._complete = self.values[:0], False
        self.comm.each(np.ndarray.fill, self.start, 0)

    def _search(self) -> Reason:
        failures, resting = 0, None
        while len(self.values) < self.k or (len(self.values) < self.n and len(self._suspects())):
            power = self.power
            if reason := self._round():
                return reason
            if self.wanted.which != "LM" and not power.inverts(self.values):
                # A value that the power flattered has taken the place of a better one.
                self._forget()
            elif len(self.values) and not (self.pairs.residuals <= self.pairs.tolerances).all():
                # A power can blur values that A itself keeps apart, so A refines what it found.
                if (failures := failures + 1) > 3:
                    return Reason.STAGNATION
                self.basis.combine(np.ones(len(self.values)), self.start)
                resting = self.power if failures == 1 else None
                self.values, self.power, self._may_raise = self.values[:0], Power(), False
            elif resting:  # It still serves the search for further values.
                self.power, resting = resting, None
        return Reason.CONVERGED

    def _merit(self, values: Array) -> Array:
        paired = self.A.dtype.kind == "f" and self.wanted.which == "LI"
        return abs(values.imag) if paired else MERITS[self.wanted.which](values)

    def _tolerances(self, values: Array) -> Array:
        return np.maximum(self.wanted.rtol * abs(values), FLOOR * self.size)

    def _errors(self, values: Array) -> Array:
        """How wrong each may be."""
        share = max(_SHARE, _TIMES_RTOL * self.wanted.rtol)
        return np.maximum(share * abs(values), _SHARE_OF_NORM * self.size)

    def _suspects(self) -> Array:
        """The locked eigenvalues of which another copy would change the answer."""
        merits = self._merit(self.values)
        return self.values[merits > merits.min() + self._tolerances(self.values)]

    def _round(self) -> Reason | None:
        """Lock more values, or raise the power; or else give a reason to end."""
        basis, wanted, first = self.basis, self.wanted, len(self.values)
        size = self._room()
        self._begin(first)
        h = np.zeros((size + 1, size), self.A.dtype)
        suspects = self.power.image(self._suspects()) if first else np.empty(0)
        exclusion = Exclusion(self.n, len(suspects) if first else PROBES)
        j, residual = 0, None
        while True:
            beta = self._extend(first + j, h[: j + 2, j])
            if not math.isfinite(beta):
                self._lock(max(first, 1))
                return Reason.NAN
            exclusion.step(beta)
            j += 1
            self._step(beta if residual is None else residual)
            late = len(self.journal.history) > wanted.maxiter
            if first + j < self.k or (j < size and j % self._stride(size) and not late):
                continue

            schur = _Schur(self.comm, h[:j, :j])
            need, shortfall, residual = self._judge(schur, beta)
            if not need and self._excluded(exclusion, schur, suspects, np.arange(len(suspects))):
                return Reason.CONVERGED
            if need and shortfall <= 1 and not self._complete:
                self._complete = self._excluded(exclusion, schur, *self._frontier(schur, need))
            done = bool(need) and shortfall <= 1 and self._complete
            if done or late:
                basis.rotate(first, schur.z[:, : max(need, 1)])
                self._lock(first + max(need, 1))
                return None if done else Reason.LIMIT
            if j == size:
                j = self._restart(schur, need, h)
                exclusion.drop(schur.values[j:])
                if not first and shortfall > 1e3 and self._raise_power(schur.values):
                    return None
                size = self._room()
                h = np.pad(h, (0, size - h.shape[1]))

    def _begin(self, first: int) -> None:
        """Make vector ``first`` of the basis a round's start."""
        basis = self.basis
        self._randomise(first)
        if first or not (size := length(self.start)):
            return
        if self._complete:
            self.comm.each(np.copyto, basis[0], self.start)
        else:  # Half stays random, since earlier restarts may have damped a wanted vector.
            self.comm.each(axpy, 1 / size, self.start, basis[0])
        basis.extend(0)

    def _frontier(self, schur: _Schur, need: int) -> tuple[Array, Array]:
        """The ``boundary``, as images, of what would beat the first ``need`` Ritz values."""
        values = self.power.source(schur.values)
        last = values[[np.argmin(self._merit(values[:need]))]]
        merit = float((self._merit(last) + self._errors(last))[0]) or 1e-150
        points, probes = boundary(self.wanted.which, merit, values[need:], self.size)
        return self.power.image(points), probes

    def _excluded(self, exclusion: Exclusion, schur: _Schur, images: Array, probes: Array) -> bool:
        exclusion.look(schur.values, images, probes)
        return not self.comm.agreed(exclusion.open).any()

    def _stride(self, size: int) -> int:
        """Looking at the Ritz values should cost a small part of the steps between."""
        step_cost = self.n * size + (self.A.entries + 8 * self.n) * self.power.degree
        return 1 + int((40 * size**3 + 3e5) * 10 / step_cost)

    def _room(self) -> int:
        """The vectors that a round may use now. A search that drags on needs a longer basis."""
        wanted, steps = self.wanted, len(self.journal.history)
        longer = min(steps // _STEPS_PER_VECTOR, len(self.basis) - 1)
        return min(max(wanted.capacity - 1, longer), self.n) - len(self.values)

    def _extend(self, row: int, column: Array) -> float:
        """Add the image of vector ``row`` to the basis, and end ``column`` with its coordinates."""
        self.power.apply(self.A, self.basis[row], self.basis[row + 1], self.spare)
        along, beta = self.basis.extend(row + 1)
        if row + 1 == self.n:
            beta = 0.0
        elif not beta:
            self._randomise(row + 1)
        column[:-1], column[-1] = along[len(self.values) :], beta
        return beta

    def _ranked(self, images: Array) -> tuple[Array, Array]:
        """The places of some Ritz values, best first; and in that order, their values for A."""
        values = self.power.source(images)
        return (order := np.argsort(-self._merit(values), kind="stable")), values[order]

    def _judge(self, schur: _Schur, beta: float) -> tuple[int, float, float]:
        """Move to the front the Ritz values that belong among the best, or else the first.

        Gives how many belong, and the residual of that front over its tolerance and as it is.
        """
        order, values = self._ranked(schur.values)
        to_beat = self._merit(values) - self._tolerances(values)
        ahead = (self._merit(self.values) >= to_beat[:, None]).sum(axis=1)
        need = int((np.arange(len(order)) + ahead < self.k).sum())
        count = schur.lead_with(order[: need or 1])
        coupling = beta * float(np.linalg.norm(schur.z[-1, :count]))
        residual, images = coupling, schur.values[:count]
        values = self.power.source(images)
        if self.power.degree > 1:
            residual *= float((abs(values - self.power.centre) / (abs(images) + 1e-300)).max())
        tolerance = float(self._tolerances(values).min())
        if need and 4 * residual <= tolerance:
            moves = self.comm.agreed(sensitivities(schur.t, images, coupling))
            self.sensitivity = max(self.sensitivity, float(moves.max()))
            safe = float(self._errors(values).min()) / self.sensitivity
            tolerance = min(tolerance, max(safe, 4 * ROUNDING * self.size))
        return need and count, 4 * residual / (tolerance or 1e-300), residual

    def _restart(self, schur: _Schur, need: int, h: Array) -> int:
        """Keep the best Schur vectors and the last Arnoldi vector. Gives how many are Schur's."""
        size, first = h.shape[1], len(self.values)
        if not first:
            self.basis.combine(schur.z[:, :need].sum(axis=1), self.start)
        share = min(size - 2, need + 2 * (size - need) // 5)
        keep = schur.lead_with(self._ranked(schur.values)[0][:share])
        mixing = scipy.linalg.block_diag(schur.z[:, :keep], 1)
        self.basis.rotate(first, mixing)
        coupling = h[size, size - 1] * schur.z[-1, :keep]
        h[...] = 0
        h[:keep, :keep], h[keep, :keep] = schur.t[:keep, :keep], coupling
        return keep

    def _raise_power(self, values: Array) -> bool:
        """Take a power of A, if these Ritz values of A itself allow one."""
        if self.power.degree > 1 or not (self._may_raise and self.A.entries):
            return False
        # The degree at which products cost as much as the rest of a step, in vectors read.
        most = 4 * self.wanted.capacity / (2 + 1.5 * self.A.entries / self.n)
        self.power = Power.design(self._ranked(values)[1], self.k, self.wanted.which, most)
        return self.power.degree > 1

    def _lock(self, count: int) -> None:
        """Keep the best of A's Schur vectors in the span of the first ``count`` of the basis."""
        basis, comm, k = self.basis, self.comm, self.k
        t, rows = np.empty((count, count), self.A.dtype), basis.vectors.rows(slice(count))
        for i in range(count):
            self.A.apply(basis[i], self.spare)
            t[:, i] = comm.total(lambda v, w: (v @ w.conj()).conj(), rows, self.spare)
        schur = _Schur(comm, np.nan_to_num(t))
        if self.wanted.which != "LM" and not self.power.inverts(schur.values):
            # The power made a value look better than it is, and would do so again.
            self.power, self._may_raise = Power(), False
        count = schur.lead_with(np.argsort(-self._merit(schur.values), kind="stable")[:k])
        basis.rotate(0, schur.z[:, :count])
        self.values, t = schur.values[:count], schur.t[:count, :count]

        found = comm.agreed(np.vstack(np.linalg.eig(t)).astype(complex))
        found = found[:, np.lexsort((-found[0].imag, -self._merit(found[0])))[:k]]
        for i in range(count):
            self.A.apply(basis[i], self.spare)
            basis.combine(t[:, i], basis[count + i])
            comm.each(np.subtract, self.spare, basis[count + i], basis[count + i])
        residuals = _lengths(basis.vectors.rows(slice(count, 2 * count)), found[1:])
        self.pairs = _Pairs(found[0], found[1:], residuals, self._tolerances(found[0]))

    def _randomise(self, row: int) -> None:
        seed = (self.wanted.seed << 32) + 2 * len(self.journal.history) + row
        self.basis.extend_randomly(row, seed)

    def _step(self, residual: float) -> None:
        self.journal.step(
            residual,
            locked=self.basis.vectors.rows(slice(len(self.values) + 1)),
            complete=self._complete,
            values=self.values,
            start=self.start,
            power=list(self.power),
            may_raise=self._may_raise,
            sensitivity=self.sensitivity,
            earlier=self._earlier,
        )
