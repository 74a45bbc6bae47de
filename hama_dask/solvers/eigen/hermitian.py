"""The program of ``eigsh``: which method serves a request, and what follows if it fails.

Lanczos needs no set-up and the fewest passes over vectors, so it goes first where it applies. But
its errors are in proportion to the largest eigenvalue, and its steps to the root of the condition
number. Where either shows, the lowest values go to LOBPCG, and other values of a small matrix to
LAPACK. The last resort is Lanczos again, with large values locked before small ones are sought.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import InputError
from ...kernels.vector.basis import rotate
from ...kernels.vector.vectors import axpby, magnitude
from ...operators.composed import Diagonal
from ...operators.journal import Journal
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..basis import Basis
from ..linear.choices import GIVEN
from ..scaling import Scaled
from ..stopping import Reason
from ..symmetry import asymmetry, rounding
from . import dense
from .accuracy import EVIDENT, Accuracy, Pairs
from .lanczos import FLOOR, Lanczos
from .lobpcg import Lobpcg, block_width
from .lowest import LowestModes, block_bytes, starting_block
from .pencil import Pencil, refuse_asymmetry
from .request import Request, StagedJournal, Wanted
from .shift_invert import nearest_pairs
from .singular import finished, signs_of

Array = np.ndarray
# Multigrid beats Lanczos on values below this share of the norm.
_LOW = 1 / 6000
# The products of Lanczos that cost twice as much as LOBPCG does, for each vector of its block.
_PRODUCTS = 2000
# Up to this size, a problem that cannot be factored, or on which LOBPCG stalls, goes to LAPACK.
_GATHERED = 3000
# What a product costs beside its entries, in rough nanoseconds.
_PRODUCT_COST = 1e5
_NEEDS_ENTRIES = "needs the matrices' entries, which a product or a LinearOperator does not have"
# The stages, in the order in which one may follow another.
_LANCZOS, _LAPACK, _GRADED, _LOWEST, _NEAREST = range(5)


def eigenpairs(
    request: Request,
    journal: Journal,
    A: LinOp,
    M: LinOp | None = None,
    preconditioner: LinOp | None = None,
    v0: Vector | None = None,
    near_nullspace: Vector | None = None,
) -> dict[str, Any]:
    for name, given in (("v0", v0), ("near_nullspace", near_nullspace)):
        if given is not None and not math.isfinite(A.comm.largest(magnitude, given)):
            raise InputError(f"{name} holds NaN or infinity")
    reads = request.blocks or request.preconditioner not in ("auto", None, GIVEN)
    if reads and not (A.has_entries and (M or A).has_entries):
        raise InputError(f"a named preconditioner {_NEEDS_ENTRIES}")
    search = _Search(request, journal, A, M, v0, (preconditioner, near_nullspace))
    found = search.run()
    order = np.argsort(found.values, kind="stable")
    vectors = A.range.make(lambda block: block.T[order], found.vectors)
    return {
        "reason": found.reason,
        "history": journal.history,
        "residual": found.residual,
        "tolerance": found.tolerance,
        "values": found.values[order],
        "vectors": finished(vectors, signs_of(vectors), request.dtype),
    }


class _Search:
    def __init__(
        self,
        request: Request,
        journal: Journal,
        A: LinOp,
        M: LinOp | None,
        v0: Vector | None,
        aids: tuple[LinOp | None, Vector | None],
    ) -> None:
        self.request, self.wanted, self.n = request, request.wanted, A.shape[0]
        self.A, self.M, self.v0 = A, M, v0
        #: The caller's preconditioner and near null space.
        self.aids = aids
        self.journal = StagedJournal(journal, "stage", "shift", "spent")
        self._pencil: Pencil | None = None
        #: Whether the lowest values are wanted, and whether the problem is Ax = λx with no shift.
        self.low = self.wanted.which == "SA" and request.sigma is None
        self.standard = M is None and request.sigma is None
        self.blocks_fit = block_bytes(self.wanted.k, self.n, request.dtype) <= request.room

    @property
    def pencil(self) -> Pencil:
        """It is made on first use, which communicates."""
        if self._pencil is None:
            constrain = self.low or not self.standard
            self._pencil = pencil = Pencil(self.A, self.M, self.request.wide, constrain)
            if self.wanted.k > pencil.rank:
                raise InputError(
                    f"k is {self.wanted.k}, but only {pencil.rank} unknowns are free and have mass"
                )
        return self._pencil

    def _enter(self, stage: int) -> bool:
        """Whether to run this stage: not if a checkpoint shows that it has already failed."""
        saved = self.journal.saved
        saved["stage"] = max(stage, saved.get("stage", 0))
        return saved["stage"] == stage

    def run(self) -> Pairs:
        if self.standard and not (self.low and self._lanczos_is_unsuitable()):
            return self._lanczos_first()
        return self._by_blocks_or_lapack()

    def _lanczos_is_unsuitable(self) -> bool:
        """It cannot hold unknowns at zero, crawls beside penalties, and takes no preconditioner."""
        pencil, named = self.pencil, self.request.preconditioner != "auto"
        return bool(pencil.free or (self.blocks_fit and (pencil.penalties or named)))

    def _lanczos_first(self) -> Pairs:
        wanted, lapack_fits = self._until_another_is_cheaper(), dense.fits(self.n, self.request)
        found = self._by_lanczos(wanted) if self._enter(_LANCZOS) else None
        if found is not None and found.reason is not Reason.STAGNATION:
            return found
        # Lanczos has either given way, or found values that rounding may have spoilt.
        spoilt = found is not None or self.journal.saved["stage"] == _LOWEST
        if self.low and self.blocks_fit and (spoilt or wanted.least_share or not lapack_fits):
            if found is not None and found.residual <= EVIDENT * abs(found.values).max():
                self.v0 = self.A.range.make(np.transpose, found.vectors)
            del found
            return self._by_blocks_or_lapack()
        if found is None and self._enter(_LAPACK) and lapack_fits:
            found = self._restored(self._by_lapack())
            if found.reason is Reason.CONVERGED:
                return found
        self._enter(_GRADED)
        found = self._by_lanczos(replace(self.wanted, graded=True))
        assert found is not None
        return found

    def _until_another_is_cheaper(self) -> Wanted:
        """What is wanted, with the limits at which Lanczos gives way to LAPACK or to multigrid."""
        wanted, n, A = self.wanted, self.n, self.A
        if dense.fits(n, self.request):
            most = max(1000, dense.lapack_cost(n) / (_PRODUCT_COST + A.entries))
            wanted = replace(wanted, most_products=most)
        if self.low and self.blocks_fit and A.sparse and self.pencil.positive:
            most = min(wanted.most_products, _PRODUCTS * block_width(wanted.k))
            wanted = replace(wanted, least_share=_LOW, most_products=most)
        return wanted

    def _by_lanczos(self, wanted: Wanted) -> Pairs | None:
        """None if it gives way to another method."""
        A, wide = self.A, self.request.wide
        matrix = Scaled(A, wide)
        skew = self._pencil.skew if self._pencil else asymmetry(A, wide)
        if skew > rounding(A, wide):
            refuse_asymmetry(skew)
        cost = A.entries + 8 * self.n
        lanczos = Lanczos(self.journal, matrix.apply, A.range, wide, wanted, False, cost)
        lanczos.start_from(self.v0)
        if (reason := lanczos.run()) is Reason.STALL:
            return None
        values, residuals, block = _rayleigh_ritz(matrix, lanczos.basis, wanted)
        floor = max(FLOOR, 30 * skew) * lanczos.norm / matrix.factor
        del lanczos
        allowed = np.maximum(wanted.rtol * abs(values), floor)
        at = np.argmax(residuals - allowed)
        if reason is Reason.CONVERGED and residuals[at] > allowed[at]:
            reason = Reason.STAGNATION
        evident = max(wanted.rtol, EVIDENT)
        if reason is not Reason.CONVERGED or (residuals <= evident * abs(values)).all():
            return Pairs(reason, values, block, residuals[at], allowed[at])
        # Some value is tiny beside the norm, so its own rounding errors must explain its residual.
        accuracy, unit = Accuracy(self.pencil, evident, math.inf), self.pencil.unit
        found = accuracy.judged(reason, values / unit, block)
        return Pairs(found.reason, values, block, found.residual * unit, found.tolerance * unit)

    def _by_blocks_or_lapack(self) -> Pairs:
        found = self._by_blocks()
        if found.reason is Reason.STALL and self._can_gather():
            rescued = self._by_lapack()
            found = rescued if rescued.reason is Reason.CONVERGED else found
        return self._restored(found)

    def _can_gather(self) -> bool:
        return self.n <= _GATHERED and dense.fits(self.n, self.request)

    def _by_blocks(self) -> Pairs:
        """In the pencil's units."""
        journal, pencil, request, k = self.journal, self.pencil, self.request, self.wanted.k
        if pencil.rank < 5 * block_width(k) and dense.fits(self.n, request):
            return self._by_lapack()
        if request.sigma is None and self.wanted.which in pencil.unbounded:
            raise InputError(
                f'with which="{self.wanted.which}", the unknowns that have no mass give infinite '
                "eigenvalues. Give a sigma instead: sigma=0 finds the values nearest to zero"
            )
        if self.low:
            self._enter(_LOWEST)
            return LowestModes(journal, pencil, request, *self.aids).run(self.v0)
        if request.sigma is None:
            return self._outermost()
        # With nothing below the shift, the nearest values are the lowest, which need no factors.
        below = request.sigma <= 0 and self.wanted.which != "SA" and pencil.positive
        if below and self._enter(_LOWEST):
            modes = LowestModes(journal, pencil, request, *self.aids)
            found = modes.run(self.v0)
            if found.values.min() >= request.sigma / pencil.unit - modes.zero:
                return found
        self._enter(_NEAREST)
        if not pencil.has_entries:
            if self._can_gather():
                return self._by_lapack()
            raise InputError(f"a sigma inside the spectrum {_NEEDS_ENTRIES}")
        return nearest_pairs(journal, pencil, request, self.v0)

    def _by_lapack(self) -> Pairs:
        pencil, low = self.pencil, self.low or self.request.sigma is not None
        accuracy = Accuracy(pencil, max(self.wanted.rtol, 1e-10), None if low else math.inf)
        return accuracy.judged(Reason.CONVERGED, *dense.dense_pairs(pencil, self.request))

    def _outermost(self) -> Pairs:
        """The largest values, with a mass matrix. Its diagonal is the preconditioner."""
        pencil, wanted = self.pencil, self.wanted

        def prefer(values: Array, shares: Array) -> Array:
            order = np.argsort(-wanted.merit(values), kind="stable")
            # One guard watches the other end of the spectrum, which may yet prove the larger.
            ends = [end for end in (0, len(values) - 1) if end not in order[: wanted.k]]
            ends = ends if wanted.which == "LM" else []
            return np.array(list(dict.fromkeys([*order[: wanted.k], *ends, *order])))

        start = starting_block(self.journal, pencil, self.request, self.v0)
        method = Lobpcg(
            self.journal, Accuracy(pencil, wanted.rtol, math.inf), wanted.k, start, prefer
        )
        T = Diagonal(pencil.map, pencil.map.make(np.reciprocal, pencil.mass))
        return method.pairs(method.run(T, wanted.maxiter, max(200, 5 * math.sqrt(self.n))))

    def _restored(self, found: Pairs) -> Pairs:
        """In the caller's units, and with each penalty row solved for its own unknown."""
        pencil, x, values = self.pencil, found.vectors, found.values
        if pencil.penalties is not None and abs(values).max() < 10 * pencil.highest:
            pencil.K.apply(x, r := x.zeros())
            mx = pencil.mass_times(x, x.zeros())
            for own, kx, mass, inverse in zip(x, r, mx, pencil.penalties, strict=True):
                at = np.flatnonzero(inverse)
                own[at] -= inverse[at, None] * (kx[at] - mass[at] * values)
        pencil.comm.each(np.multiply, x, pencil.length, x)
        unit = pencil.unit
        return Pairs(found.reason, values * unit, x, found.residual * unit, found.tolerance * unit)


def _rayleigh_ritz(A: Scaled, basis: Basis, wanted: Wanted) -> tuple[Array, Array, Vector]:
    """The values, true residuals and vectors (as columns) in the span of the basis's first k."""
    comm, k = A.comm, wanted.k
    vectors, images = basis.vectors.rows(slice(k)), basis.vectors.rows(slice(k, 2 * k))
    for i in range(k):
        A.apply(basis[i], basis[k + i])
    projected = np.nan_to_num(comm.total(lambda v, w: v.conj() @ w.T, vectors, images))
    values = projected.diagonal().real
    if not wanted.graded:  # Rotating would spread the errors of large values over small ones.
        rotation = comm.agreed(np.vstack(np.linalg.eigh(projected)))
        values = rotation[0].real
        for rows in (vectors, images):
            comm.each(rotate, rows, rotation[1:])
    squares = [comm.total(axpby, -values[i], basis[i], 1.0, basis[k + i]) for i in range(k)]
    block = A.range.make(lambda rows: rows.T.copy(), vectors)
    return values / A.factor, np.sqrt(squares) / A.factor, block
