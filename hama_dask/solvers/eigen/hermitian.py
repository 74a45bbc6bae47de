"""The program of ``eigsh``: which method serves a request, and what follows if it fails.

1. With no M and no shift, Lanczos goes first, since it needs no set-up. But its errors are in
   proportion to the largest eigenvalue, and its steps to the root of the condition number. Where
   either shows, the lowest values go on to rule 2, and others to LAPACK or to graded Lanczos.
2. Values at an end of the spectrum are found with factors (``inverse``) if those are cheap.
   Otherwise LOBPCG runs (``ends``), until it has cost half as much as factors would.
3. Values inside the spectrum need factors.

A problem that is tiny beside k goes to LAPACK. The largest values of a mostly negative matrix are
sought as the lowest of its negation, so that these rules serve them too.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import BudgetError, InputError
from ...kernels.vector.basis import as_columns, as_rows, components, rotate
from ...kernels.vector.vectors import axpby, magnitude
from ...once import once
from ...operators.composed import Sum
from ...operators.journal import Journal
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..basis import Basis
from ..linear.choices import GIVEN
from ..scaling.safe_range import Scaled
from ..stopping import Reason
from ..symmetry import asymmetry, rounding
from . import dense, ends
from .accuracy import EVIDENT, SKEW_LOOSE, Accuracy, Pairs
from .constraints import refuse_asymmetry
from .factorer import Factorer
from .inverse import Inversion
from .lanczos import Lanczos
from .mass import mass_lift
from .pencil import Pencil, refuse_indefinite
from .request import EigenRequest, Place, Wanted, block_bytes, block_width
from .rounds import CHECKED_FLOOR, FLOOR, Ritz, product_cost
from .singular import finished, signs_of

Array = np.ndarray
# Multigrid beats Lanczos on values below this share of the norm.
_LOW = 1 / 6000
# The products of Lanczos that cost twice as much as LOBPCG does, for each vector of its block.
_PRODUCTS = 2000
# The steps that LOBPCG takes where multigrid suits the matrix.
_STEPS = 30
# What a product, and a step of LOBPCG, cost beside their entries, in rough nanoseconds.
_PRODUCT_COST, _STEP_COST = 1e5, 1e6
# For each vector, a step of LOBPCG reads K three times (K, M and a cycle) and makes ten sweeps.
_STEP_PRODUCTS, _STEP_SWEEPS = 3, 10
# Values up to this many times those of the stiffest ordinary row are far below a penalty's own.
_BELOW_PENALTIES = 10
# Lanczos leaves components of a few roundings in its vectors, unless small values are at stake.
_NEGLIGIBLE = 2e-15
# LOBPCG needs this many unknowns for each vector of its block.
_SMALLEST = 5
# The stages, in the order in which one may follow another.
_LANCZOS, _LAPACK, _GRADED, _LOBPCG, _FACTORS = range(5)


def eigenpairs(
    request: EigenRequest,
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
        raise InputError(
            "a named preconditioner needs the matrices' entries, which a product or a "
            "LinearOperator does not have"
        )
    if negated := request.wanted.which == "LA" and request.sigma is None and _is_mostly_negative(A):
        A, request = Sum([(-1.0, A)]), replace(request, wanted=replace(request.wanted, which="SA"))
    search = _ChoiceOfMethod(request, journal, A, M, v0, (preconditioner, near_nullspace))
    found = search.run()
    if negated:
        found = found._replace(values=-found.values)
    if request.buckling:
        found = found._replace(values=1 / found.values)
    order = np.argsort(found.values, kind="stable")
    vectors = A.range.make(as_rows, found.vectors, order)
    return {
        "reason": found.reason,
        "history": journal.history,
        "residual": found.residual,
        "tolerance": found.tolerance,
        "values": found.values[order],
        "vectors": finished(vectors, signs_of(vectors), request.dtype),
    }


def _is_mostly_negative(A: LinOp) -> bool:
    """Whether its largest diagonal entry in size is negative."""
    if not A.has_entries:
        return False
    above, below = A.comm.largest(_reach, A.diagonal())
    return below > above


def _reach(diagonal: Array) -> tuple[float, float]:
    return float(diagonal.real.max(initial=0)), -float(diagonal.real.min(initial=0))


class _ChoiceOfMethod:
    """Each ``_by_...`` method is a stage. ``run`` goes from one to the next by the rules above."""

    def __init__(
        self,
        request: EigenRequest,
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
        self.journal, self.place = journal, journal.keep(journal.resume(Place) or Place())
        self.factorer = Factorer(request, self.n, hermitian=True)
        #: Whether the lowest values are wanted, and whether the problem is Ax = λx with no shift.
        self.lowest = self.wanted.which == "SA" and request.sigma is None
        self.standard = M is None and request.sigma is None
        self.blocks_fit = block_bytes(self.wanted.k, self.n, request.dtype) <= request.room

    @once
    def pencil(self) -> Pencil:
        """Made at first use, since Lanczos alone seldom needs it."""
        request, constrain = self.request, self.lowest or not self.standard
        pencil = Pencil(self.A, self.M, request.wide, constrain, request.buckling)
        if self.wanted.k > pencil.rank:
            raise InputError(
                f"k is {self.wanted.k}, but only {pencil.rank} unknowns are free and have mass"
            )
        if (lift := mass_lift(pencil, self.factorer)) is None:
            refuse_indefinite(request.buckling)
        pencil.mass_lift = lift
        return pencil

    def _enter(self, stage: int) -> bool:
        """Whether to run this stage: not if a checkpoint shows that it has already failed."""
        self.place.stage = max(stage, self.place.stage)
        return self.place.stage == stage

    def run(self) -> Pairs:
        if self.standard and not (self.lowest and self._lanczos_is_unsuitable()):
            return self._lanczos_first()
        return self._restored(self._on_the_pencil())

    def _lanczos_is_unsuitable(self) -> bool:
        """It cannot hold unknowns at zero, is slow with penalties, and takes no preconditioner."""
        pencil, named = self.pencil, self.request.preconditioner != "auto"
        return bool(pencil.free or (self.blocks_fit and (pencil.rows.penalties or named)))

    def _lanczos_first(self) -> Pairs:
        """Rule 1."""
        found = self._by_lanczos(self.wanted) if self._enter(_LANCZOS) else None
        if found is not None and found.reason is not Reason.STAGNATION:
            return found
        # Lanczos has either given way, or found values that rounding may have spoilt.
        if self.lowest and self.blocks_fit:
            if found is not None and found.residual <= EVIDENT * abs(found.values).max():
                self.v0 = self.A.range.make(np.transpose, found.vectors)
            del found
            return self._restored(self._on_the_pencil())
        if found is None and self._enter(_LAPACK) and dense.fits(self.n, self.request):
            found = self._restored(self._by_lapack())
            if found.reason is Reason.CONVERGED:
                return found
        self._enter(_GRADED)
        found = self._by_lanczos(replace(self.wanted, graded=True))
        assert found is not None
        return found

    def _limit(self, lanczos: Lanczos) -> None:
        """Make it give way once it has cost as much as LAPACK, or where multigrid is better."""
        A, k, most = self.A, self.wanted.k, math.inf
        if dense.fits(self.n, self.request):
            most = max(_PRODUCTS / 2, dense.lapack_cost(self.n) / (_PRODUCT_COST + A.entries))
        multigrid = self.lowest and self.blocks_fit and A.sparse and self.pencil.positive
        if multigrid:
            most = min(most, _PRODUCTS * block_width(k))

        def gives_way(ritz: Ritz, _: bool) -> bool:
            unconverged = multigrid and not len(lanczos.values)
            low = unconverged and 0 <= ritz.values[k - 1] < _LOW * abs(ritz.values).max()
            return low or lanczos.products > most

        lanczos.gives_way = gives_way

    def _by_lanczos(self, wanted: Wanted) -> Pairs | None:
        """None if it gives way to another method."""
        A, wide = self.A, self.request.wide
        matrix, skew = Scaled(A, wide), self.pencil.skew if self.lowest else asymmetry(A, wide)
        if skew > rounding(A, wide):
            refuse_asymmetry(skew)
        basis = Basis(A.range, wide, wanted.capacity)
        basis.negligible = 0 if wanted.graded else _NEGLIGIBLE
        lanczos = Lanczos(self.journal, matrix.apply, basis, wanted, product_cost(A))
        lanczos.start_from(self.v0)
        if not wanted.graded:
            self._limit(lanczos)
        if (reason := lanczos.run()) is Reason.STALL:
            return None
        values, residuals, block = _rayleigh_ritz(matrix, basis, wanted)
        floor = max(FLOOR, SKEW_LOOSE * skew) * lanczos.norm / matrix.factor
        del lanczos, basis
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

    def _on_the_pencil(self) -> Pairs:
        """Rules 2 and 3, in the pencil's units."""
        pencil, request, wanted = self.pencil, self.request, self.wanted
        if pencil.rank < _SMALLEST * block_width(wanted.k) and dense.fits(self.n, request):
            return self._by_lapack()
        if request.sigma is None and wanted.which in pencil.infinite_ends():
            raise InputError(
                "at the end of the spectrum that is asked for, the unknowns that have no mass give "
                "infinite eigenvalues. Give a sigma instead: sigma=0 finds those nearest to zero"
            )
        found = self._by_lobpcg()
        if found is None:
            return self._by_factors()
        unfinished = found.reason in (Reason.LIMIT, Reason.STALL)
        steps_left = len(self.journal.history) < wanted.maxiter
        if unfinished and steps_left and request.preconditioner == "auto":
            self.v0 = self.A.range.make(np.transpose, found.vectors)
            with suppress(BudgetError):
                return self._by_factors()
            # The factors' estimate fitted the budget, but they do not.
            self.place.stage = _LOBPCG
            return self._by_lobpcg(to_the_end=True) or found
        return found

    def _by_lobpcg(self, to_the_end: bool = False) -> Pairs | None:
        """None where factors are needed, or cost less."""
        pencil, request, sigma = self.pencil, self.request, self.request.sigma
        # With nothing below the shift, the nearest values are the lowest.
        at_an_end = sigma is None or (sigma <= 0 and self.wanted.which != "SA" and pencil.positive)
        if request.buckling or request.preconditioner == "direct" or not at_an_end:
            return None
        steps = math.inf if to_the_end else self._steps_that_factors_cost()
        if (steps <= _STEPS and self.place.stage != _LOBPCG) or not self._enter(_LOBPCG):
            return None
        until = min(self.wanted.maxiter, len(self.journal.history) + max(steps / 2, _STEPS))
        if not request.low:
            return ends.outermost(self.journal, pencil, request, self.v0, until)
        method = ends.LowestModes(self.journal, self.place, pencil, request, *self.aids)
        found = method.run(self.v0, until)
        above = sigma is None or found.values.min() >= sigma / pencil.unit - pencil.zero
        return found if above else None

    def _steps_that_factors_cost(self) -> float:
        pencil = self.pencil
        if self.request.preconditioner != "auto":
            return math.inf
        each = _STEP_PRODUCTS * pencil.K.entries + _STEP_SWEEPS * self.n
        step = _STEP_COST + block_width(self.wanted.k) * each
        matrix = pencil.K if self.request.low else pencil.mass_matrix
        return self.factorer.search_cost(matrix if pencil.has_entries else pencil.shifted(1)) / step

    def _by_factors(self) -> Pairs:
        self._enter(_FACTORS)
        inversion = Inversion(self.journal, self.pencil, self.request, self.factorer, self.v0)
        if self.request.sigma is not None:
            return inversion.nearest(self.request.sigma / self.pencil.unit, self.place)
        return inversion.lowest(self.place) if self.lowest else inversion.outermost()

    def _by_lapack(self) -> Pairs:
        most = None if self.request.low else math.inf
        accuracy = Accuracy(self.pencil, max(self.wanted.rtol, CHECKED_FLOOR), most)
        return accuracy.judged(Reason.CONVERGED, *dense.dense_pairs(self.pencil, self.request))

    def _restored(self, found: Pairs) -> Pairs:
        """In the caller's units, and with each penalty row solved for its own unknown."""
        pencil, x, values = self.pencil, found.vectors, found.values
        rows = pencil.rows
        # Only a value far below a penalty's own leaves that row's equation to the penalty.
        if rows.penalties is not None and abs(values).max() < _BELOW_PENALTIES * rows.highest:
            pencil.K.apply(x, kx := x.zeros())
            mx, diagonal = pencil.mass_times(x, x.zeros()), pencil.K.diagonal()
            for own, k, m, d, at in zip(x, kx, mx, diagonal, rows.penalties, strict=True):
                own[at] -= (k[at] - m[at] * values) / d[at, None]
        pencil.comm.each(np.multiply, x, pencil.length, x)
        unit = pencil.unit
        return Pairs(found.reason, values * unit, x, found.residual * unit, found.tolerance * unit)


def _rayleigh_ritz(A: Scaled, basis: Basis, wanted: Wanted) -> tuple[Array, Array, Vector]:
    """The values, true residuals and vectors (as columns) in the span of the basis's first k."""
    comm, k = A.comm, wanted.k
    vectors, images = basis.vectors.rows(slice(k)), basis.vectors.rows(slice(k, 2 * k))
    for i in range(k):
        A.apply(basis[i], basis[k + i])
    projected = np.nan_to_num(comm.total(components, vectors, images))
    values = projected.diagonal().real
    if not wanted.graded:  # Rotating would spread the errors of large values over small ones.
        rotation = comm.agreed(np.vstack(np.linalg.eigh(projected)))
        values = rotation[0].real
        for rows in (vectors, images):
            comm.each(rotate, rows, rotation[1:])
    squares = [comm.total(axpby, -values[i], basis[i], 1.0, basis[k + i]) for i in range(k)]
    block = A.range.make(as_columns, vectors)
    return values / A.factor, np.sqrt(squares) / A.factor, block
