"""Thick-restart Lanczos (Wu and Simon, 2000), in rounds that find repeated eigenvalues.

One Krylov space holds one eigenvector of each eigenvalue. So we lock what a round finds, and start
another from a random vector orthogonal to it, until a round shows that nothing is missing. To show
that, we follow the component that a further copy of each locked eigenvalue would have in the
basis. It obeys the Lanczos recurrence and cannot exceed 1; once it would have, there is no copy.
That is soon if the rest of the spectrum is far off, so the next best Ritz vectors are kept out of
the search too.

The two ends of a spectrum converge at different rates. So where the largest in magnitude are
wanted, a value just beyond the mirror image of the k-th is ruled out in the same way.

A round that is slow starts again on a Chebyshev polynomial of the matrix.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ...kernels.vector.vectors import combine, fill_random, magnitude
from ...operators.journal import Journal
from ...operators.vector import IndexMap, Vector
from ..basis import Basis
from ..stopping import Reason
from .filter import Filter, Product
from .request import Wanted

Array = np.ndarray
#: Residuals need not fall below this share of the norm.
FLOOR = 1e-12
#: The chance that a random vector has too little of a given eigenvector for us to notice it.
RISK = 1e-5
# With ``Wanted.graded``, a value below this share of a round's largest waits for a later round.
_GRADE = 1e-4
# Values at opposite ends whose sizes differ by less than this share are equally good.
_TIE = 1e-6


class _Ritz(NamedTuple):
    """Best first. Values and residuals are of the matrix, and images of its polynomial."""

    values: Array
    images: Array
    vectors: Array
    residuals: Array
    tolerances: Array
    #: How many of them belong among the k best so far.
    need: int

    @property
    def shortfall(self) -> float:
        """The worst residual over its tolerance, of those needed or else of the best."""
        return float((self.residuals / self.tolerances)[: self.need or 1].max())


class _Copies:
    """The components in the basis that further copies of some eigenvalues would at least have."""

    def __init__(self, images: Array, size: int, n: int) -> None:
        self.images, self.components = images, np.zeros((size + 1, len(images)))
        self.components[0] = RISK / math.sqrt(n)
        self._impossible = np.zeros(len(images), bool)
        #: Whether there were some to look for, and each would have been too long by now.
        self.ruled_out = False

    def step(self, row: Array, beta: float) -> bool:
        """Follow the recurrence in this row of T. Gives whether that has just ruled them out."""
        j, known = len(row), self.ruled_out
        earlier = self.components[:j]
        self.components[j] = (self.images * earlier[-1] - row @ earlier) / (beta or 1e-99)
        self._impossible |= np.linalg.norm(self.components[: j + 1], axis=0) > 1
        self.ruled_out = bool(len(self.images) and self._impossible.all())
        return self.ruled_out and not known

    def rotate(self, mixing: Array) -> None:
        self.components[: mixing.shape[1]] = mixing.T @ self.components


class Lanczos:
    """Leaves the wanted eigenvectors at the start of ``basis``. ``gram`` says that A is BᴴB."""

    def __init__(
        self,
        journal: Journal,
        product: Product,
        index_map: IndexMap,
        dtype: np.dtype,
        wanted: Wanted,
        gram: bool,
        cost: float,
        basis: Basis | None = None,
    ) -> None:
        """A product has this ``cost``, in entries read."""
        self.journal, self.product, self.wanted, self.gram = journal, product, wanted, gram
        self.n, self._cost, comm = index_map.size, cost, journal.comm
        self.basis = basis or Basis(index_map, dtype, wanted.capacity)
        self.spare = [index_map.zeros(dtype) for _ in range(2)]
        resumed = journal.resumed
        #: The locked eigenvalues, best first.
        self.values: Array = resumed.get("values", np.empty(0))
        self.filter = Filter(*resumed.get("filter", ()))
        #: Safe bounds of the spectrum, and a lower bound of its radius.
        self.low, self.high, self.norm = resumed.get("bounds", (math.inf, -math.inf, 0.0))
        #: The sum of the wanted Ritz vectors at the last restart; its Krylov space holds them all.
        self.start: Vector = resumed.get("start") or index_map.zeros(dtype)
        self.warm = resumed.get("warm", False) and len(self.values) < wanted.k
        if "locked" in resumed:
            for i in range(len(self.values)):
                comm.each(np.copyto, self.basis[i], resumed["locked"].rows(i))
                self.basis.extend(i)
        #: How many Ritz vectors follow the locked ones in the basis, to be kept out of a search.
        self._aside = 0
        self._may_filter, self._products = True, resumed.get("products", 0)
        resumed.clear()

    def start_from(self, given: Vector | None) -> None:
        """Start from a vector, or the sum of several rows, unless a checkpoint is being resumed."""
        if given is None or self._products:
            return
        comm = self.journal.comm
        total = given.map.make(lambda rows: np.atleast_2d(rows).sum(axis=0), given)
        if size := comm.largest(magnitude, total):
            # Some noise stays, since the given vector may have nothing of a wanted one.
            comm.each(fill_random, given.map.indices, self.wanted.seed, self.start)
            comm.each(combine, 1 / size, total, 1e-4, self.start)
            self.warm = True

    def run(self) -> Reason:
        while len(self.values) < self.wanted.k or (
            len(self.values) < self.n and len(self._suspects()) + len(self._mirror())
        ):
            if reason := self._round():
                return reason
        return Reason.CONVERGED

    def _tolerances(self, values: Array, norm: float) -> Array:
        # Deflation leaves BᴴB with errors of ε‖B‖ times what remains of ‖B‖.
        floor = max(FLOOR * norm, 1e-14 * math.sqrt(norm * self.norm)) if self.gram else 0
        if self.wanted.graded:
            floor = max(FLOOR * norm, 1e-30 * self.norm)
        floor = floor or FLOOR * self.norm or 1e-300
        return np.maximum(self.wanted.rtol * abs(values), floor) / 4

    def _suspects(self) -> Array:
        """The locked eigenvalues of which another copy would change the answer."""
        merit = self.wanted.merit(self.values)
        tolerances = self._tolerances(self.values, abs(self.values[-1]))
        return self.values[merit > merit[-1] + tolerances]

    def _mirror(self) -> Array:
        """The least value at the other end that would beat the last one, if there may be one."""
        last = self.values[-1:]
        if self.wanted.which != "LM" or abs(last[0]) <= FLOOR * self.norm:
            return np.empty(0)
        mirror = -last * (1 + max(_TIE, self.wanted.rtol))
        return mirror if self.low > self.high or self.low < mirror[0] < self.high else np.empty(0)

    def _round(self) -> Reason | None:
        """Lock more pairs, or change the filter; or else give a reason to end."""
        journal, basis, wanted = self.journal, self.basis, self.wanted
        first, missing = len(self.values) + self._aside, wanted.k - len(self.values)
        size = min(wanted.capacity - 1, self.n) - first
        fresh, self.warm = not self.warm, self.warm and missing > 0
        journal.comm.each(np.copyto, basis[first], self.start)
        if fresh or not basis.extend(first)[1]:
            self._randomise(first)
        t = np.zeros((size + 1, size + 1))
        suspects = mirror = np.empty(0)
        if fresh and not missing:
            suspects, mirror = self._suspects(), self._mirror()
        copies = _Copies(self.filter.image(np.append(suspects, mirror)), size, self.n)
        # Looking at the Ritz values should cost a small part of the steps between.
        stride = 1 + int((size**3 + 1e5) * 10 / (self.n * size + self._cost * self.filter.degree))
        j, wait, residual = 0, stride, None
        while True:
            self.filter.apply(self.product, basis[first + j], basis[first + j + 1], self.spare)
            h, beta = basis.extend(first + j + 1)
            if not math.isfinite(beta):
                return Reason.NAN
            if first + j + 1 == self.n:
                beta = 0.0
            elif not beta:
                self._randomise(first + j + 1)
            t[j, j], t[j, j + 1], t[j + 1, j] = h[-1].real, beta, beta
            wait = 0 if copies.step(t[j, : j + 1], beta) else wait - 1
            j += 1
            self._step(beta * abs(self.filter.half) if residual is None else residual)
            if self._products > wanted.most_products:
                return Reason.STALL
            late = len(journal.history) > wanted.maxiter
            if j < missing or not (j == size or wait <= 0 or late):
                continue

            ritz = self._ritz(t[:j, :j], beta, fresh and j >= min(size, 20))
            residual = float(ritz.residuals[: ritz.need or 1].max())
            if abs(ritz.images).max() > 1e6 and self.filter.degree > 1:  # A bound was wrong.
                self.filter, self._may_filter, self.warm = Filter(), False, False
                self._aside = 0
                return None
            if not ritz.need and (copies.ruled_out or (ritz.shortfall <= 1 and not len(mirror))):
                return Reason.CONVERGED
            if self._aside and (ritz.need or late):  # A copy can converge only in the whole space.
                basis.combine(ritz.vectors[:, : ritz.need or 1].sum(axis=1), self.start, first)
                self._aside, self.warm = 0, True
                return None
            if ritz.need and ritz.shortfall <= 1:
                self._lock(ritz, ritz.need, beta)
                return None
            if late:
                self._lock(ritz, max(ritz.need, missing), math.inf)
                return Reason.LIMIT
            if not first and 0 <= ritz.values[missing - 1] < wanted.least_share * self.norm:
                return Reason.STALL
            # A step seldom gains more than two digits.
            wait = max(stride, int(math.log10(min(ritz.shortfall, 1e12)) / 2))
            if j == size:
                j = self._restart(ritz, t, copies)
                if ritz.need and ritz.shortfall > 1e3 and self._sharpen(ritz):
                    return None

    def _randomise(self, row: int) -> None:
        self.basis.extend_randomly(
            row, (self.wanted.seed << 32) + 2 * len(self.journal.history) + row
        )

    def _step(self, residual: float) -> None:
        self._products += self.filter.degree
        self.journal.step(
            residual,
            locked=self.basis.vectors.rows(slice(len(self.values) + 1)),
            values=self.values,
            start=self.start,
            warm=self.warm,
            products=self._products,
            filter=list(self.filter),
            bounds=[self.low, self.high, self.norm],
        )

    def _ritz(self, t: Array, beta: float, bounding: bool) -> _Ritz:
        # Each peer decomposes t, but signs and rotations must be the same everywhere.
        found = self.journal.comm.agreed(np.vstack(np.linalg.eigh(t)))
        wanted, values = self.wanted, self.filter.source(found[0])
        if bounding and self.filter.degree == 1:
            margin = 0.04 * (values[-1] - values[0])
            self.low = min(self.low, float(values[0] - margin - beta * abs(found[-1, 0])))
            self.high = max(self.high, float(values[-1] + margin + beta * abs(found[-1, -1])))
        order = np.argsort(-wanted.merit(values), kind="stable")
        values, images, vectors = values[order], found[0, order], found[1:, order]
        norm = float(abs(values).max())
        self.norm = max(self.norm, norm)
        tolerances = self._tolerances(values, norm)
        residuals = beta * abs(vectors[-1]) * self.filter.slack(images)
        to_beat = wanted.merit(values) - tolerances
        ahead = (wanted.merit(self.values) >= to_beat[:, None]).sum(axis=1)
        admitted = np.arange(len(values)) + ahead < wanted.k
        # Small values are left to a round in which the large ones, and their errors, are locked.
        if self.gram and norm > 1e-26 * self.norm:
            admitted &= values >= _GRADE * values[0]
        elif wanted.graded:
            admitted &= np.logical_and.accumulate(abs(values) >= _GRADE * abs(values[0]))
        return _Ritz(values, images, vectors, residuals, tolerances, int(admitted.sum()))

    def _restart(self, ritz: _Ritz, t: Array, copies: _Copies) -> int:
        """Keep the best Ritz vectors and the last Lanczos vector. Gives how many are Ritz's."""
        size, first = len(ritz.values), len(self.values) + self._aside
        keep = min(size - 1, ritz.need + max(1, 2 * (size - ritz.need) // 5))
        mixing = np.zeros((size + 1, keep + 1))
        mixing[:size, :keep], mixing[size, keep] = ritz.vectors[:, :keep], 1
        self.basis.rotate(first, mixing)
        copies.rotate(mixing)
        coupling = t[size, size - 1] * ritz.vectors[-1, :keep]
        t[...] = 0
        t[:keep, :keep] = np.diag(ritz.images[:keep])
        t[keep, :keep] = t[:keep, keep] = coupling
        if ritz.need:
            self.basis.combine(np.ones(ritz.need), self.start, first)
            self.warm = True
        return keep

    def _sharpen(self, ritz: _Ritz) -> bool:
        """Take a much stronger filter, if the Ritz values allow one."""
        wanted = self.wanted
        if not self._may_filter or self.low > self.high or len(ritz.values) < ritz.need + 8:
            return False
        known = np.concatenate([self.values, ritz.values[: ritz.need + 4]])
        known = known[np.argsort(-wanted.merit(known), kind="stable")]
        if len(known) <= wanted.k:
            return False
        # Ritz values lie inside the eigenvalues of their rank, so nothing wanted is cut off.
        best, last, cut = known[[0, wanted.k - 1, min(wanted.k + 3, len(known) - 1)]].tolist()
        upward = best > 0 if wanted.which == "LM" else wanted.which == "LA"
        far: float | None = (0.0 if self.gram else self.low) if upward else self.high
        if wanted.which == "LM" and (self.low < -abs(cut) if upward else self.high > abs(cut)):
            best, last, cut, far = abs(best), abs(last), abs(cut), None
        sharper = Filter.design(best, last, cut, far)
        if sharper.degree < max(wanted.least_degree, 2.5 * self.filter.degree):
            return False
        self.filter = sharper
        return True

    def _lock(self, ritz: _Ritz, count: int, beta: float) -> None:
        first = len(self.values)
        values = np.concatenate([self.values, ritz.values[:count]])
        order = np.argsort(-self.wanted.merit(values), kind="stable")[: self.wanted.k]
        self.values, self.warm = values[order], False
        self._aside = self._harmless(ritz, count, beta)
        mixing = scipy.linalg.block_diag(np.eye(first), ritz.vectors)
        self.basis.rotate(0, mixing[:, np.r_[order, len(values) + np.arange(self._aside)]])
        if self.wanted.graded:
            self._purify(float(abs(ritz.values).max()))
        if len(order) < self.wanted.k:
            self.filter = Filter()

    def _harmless(self, ritz: _Ritz, count: int, beta: float) -> int:
        """How many Ritz vectors after the first ``count`` can be kept out of a search for copies.

        One with residual r, at a distance d from a copy's value, moves that by at most r²/d.
        """
        wanted, suspects = self.wanted, self._suspects()
        if wanted.graded or len(self.values) < wanted.k or not len(suspects):
            return 0
        suspect, last = abs(self.filter.image(np.array([suspects[-1], self.values[-1]])))
        rest = slice(count, count + (min(wanted.capacity - 1, self.n) - wanted.k) // 3)
        distances = np.maximum(abs(suspect - abs(ritz.images[rest])), 1e-300)
        with np.errstate(all="ignore"):
            moves = np.cumsum((beta * ritz.vectors[-1, rest]) ** 2 / distances)
        if len(self._mirror()):
            moves[np.logical_or.accumulate(ritz.values[rest] * self.values[-1] < 0)] = np.inf
        return int((moves <= abs(suspect - last) / 10).sum())

    def _purify(self, norm: float) -> None:
        """Multiply the dominant locked vectors by the matrix. What errors they keep would come
        back in later rounds, magnified by their values."""
        for i, value in enumerate(self.values):
            if abs(value) > _GRADE * norm:
                self.product(self.basis[i], self.spare[0])
                self.journal.comm.each(np.divide, self.spare[0], value, self.basis[i])
            self.basis.extend(i)
