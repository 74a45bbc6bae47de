"""The program of ``eigsh``: which method serves a request, and what follows if it fails.

1. With no M and no shift, Lanczos goes first, since it needs no set-up. But its errors are in
   proportion to the largest eigenvalue, and its steps to the root of the condition number. Where
   either shows, the lowest values go on to rule 2.
2. The lowest values are found with factors (``inverse``) if those are cheap. Otherwise LOBPCG runs
   (``lowest``), until it has cost half as much as factors would.
3. Other values need solves: with the factors of K - σM, or for the largest with M.

The largest values of a mostly negative matrix are sought as the lowest of its negation, so that
these rules serve them too.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import BudgetError, InputError
from ...kernels.vector.basis import as_columns, as_rows
from ...kernels.vector.vectors import axpby, dot, magnitude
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
from .accuracy import EVIDENT, SKEW_LOOSE, Accuracy, Pairs
from .constraints import refuse_asymmetry
from .factorer import Factorer
from .inverse import Inversion
from .lanczos import Lanczos
from .lowest import LowestModes
from .mass import Mass
from .pencil import Pencil
from .request import EigenRequest, Place, block_bytes, block_width
from .rounds import FLOOR, Ritz, product_cost
from .singular import finished, signs_of

Array = np.ndarray
# Multigrid beats Lanczos on values below this share of the norm.
_LOW = 1 / 6000
# LOBPCG costs about this many products for each vector of its block. Lanczos makes as many before
# it asks what factors would cost.
_PRODUCTS = 1000
# The steps that LOBPCG takes where multigrid suits the matrix.
_STEPS = 30
# What a product, and a step of LOBPCG, cost beside their entries, in rough nanoseconds.
_PRODUCT_COST, _STEP_COST = 1e5, 1e6
# For each vector, a step of LOBPCG reads K three times (K, M and a cycle) and makes ten sweeps.
_STEP_PRODUCTS, _STEP_SWEEPS = 3, 10
# Values up to this many times those of the stiffest ordinary row are far below a penalty's own.
_BELOW_PENALTIES = 10
# Lanczos leaves components of a few roundings in its vectors.
_NEGLIGIBLE = 2e-15
# LOBPCG needs this many unknowns for each vector of its block.
_SMALLEST = 5
# The stages, in the order in which one may follow another.
_LANCZOS, _LOBPCG, _FACTORS = range(3)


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
        return Pencil(self.A, self.M, request.wide, constrain, request.buckling)

    @once
    def _factors_cost(self) -> float:
        """Of finding the lowest values with factors, if the caller leaves that choice to us."""
        if self.request.preconditioner != "auto":
            return math.inf
        pencil = self.pencil
        return self.factorer.search_cost(pencil.K if pencil.has_entries else pencil.shifted(1))

    def _enter(self, stage: int) -> bool:
        """Whether to run this stage: not if a checkpoint shows that it has already failed."""
        self.place.stage = max(stage, self.place.stage)
        return self.place.stage == stage

    def run(self) -> Pairs:
        suitable = self.standard and not (self.lowest and self._lanczos_is_unsuitable())
        if suitable and self._enter(_LANCZOS):
            found, may_go_on = self._by_lanczos(), self.lowest and self.blocks_fit
            if not (may_go_on and found.reason in (Reason.STALL, Reason.STAGNATION)):
                return found
            del found
        return self._restored(self._on_the_pencil())

    def _lanczos_is_unsuitable(self) -> bool:
        """It cannot hold unknowns at zero, is slow with penalties, and takes no preconditioner."""
        pencil, named = self.pencil, self.request.preconditioner != "auto"
        return bool(pencil.free or (self.blocks_fit and (pencil.rows.penalties or named)))

    def _limit(self, lanczos: Lanczos) -> None:
        """Make it give way where multigrid is better, or once it has cost as much as factors."""
        A, k = self.A, self.wanted.k
        multigrid = A.sparse and self.pencil.may_be_positive()

        def gives_way(ritz: Ritz, _: bool) -> bool:
            unconverged = multigrid and not len(lanczos.values)
            if unconverged and 0 <= ritz.values[k - 1] < _LOW * abs(ritz.values).max():
                return True
            if multigrid and lanczos.products > 2 * _PRODUCTS * block_width(k):
                return True
            spent = lanczos.products * (_PRODUCT_COST + A.entries)
            return lanczos.products > _PRODUCTS and spent > self._factors_cost

        lanczos.gives_way = gives_way

    def _by_lanczos(self) -> Pairs:
        """Rule 1. It stalls if it gives way to another method."""
        A, wanted, wide = self.A, self.wanted, self.request.wide
        matrix, skew = Scaled(A, wide), self.pencil.skew if self.lowest else asymmetry(A, wide)
        if skew > rounding(A, wide):
            refuse_asymmetry(skew)
        basis = Basis(A.range, wide, wanted.capacity)
        basis.negligible = _NEGLIGIBLE
        lanczos = Lanczos(self.journal, matrix.apply, basis, wanted, product_cost(A))
        lanczos.start_from(self.v0)
        if self.lowest and self.blocks_fit:
            self._limit(lanczos)
        reason = lanczos.run()
        values, residuals = np.transpose([_measured(matrix, basis, i) for i in range(wanted.k)])
        block = A.range.make(as_columns, basis.vectors.rows(slice(wanted.k)))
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
        pencil, request, wanted, sigma = self.pencil, self.request, self.wanted, self.request.sigma
        if wanted.k > (rank := pencil.rows.rank):
            raise InputError(f"k is {wanted.k}, but only {rank} unknowns are free and have mass")
        mass = Mass(pencil, self.factorer, request.buckling)
        if sigma is None and wanted.which in pencil.infinite_ends():
            raise InputError(
                "at the end of the spectrum that is asked for, the unknowns that have no mass give "
                "infinite eigenvalues. Give a sigma instead: sigma=0 finds those nearest to zero"
            )
        if not self._may_iterate():
            return self._by_solves(mass)
        each = _STEP_PRODUCTS * pencil.K.entries + _STEP_SWEEPS * self.n
        steps = self._factors_cost / (_STEP_COST + block_width(wanted.k) * each)
        if steps > _STEPS and self._enter(_LOBPCG):
            found = self._by_lobpcg(max(steps / 2, _STEPS))
            if not self._is_above_the_shift(found):
                return self._by_solves(mass)
            late = len(self.journal.history) >= wanted.maxiter
            if found.reason is Reason.CONVERGED or late or request.preconditioner != "auto":
                return found
            self.v0 = pencil.map.make(np.transpose, found.vectors)
            del found
        try:
            return self._by_solves(mass)
        except BudgetError:  # Only now is it known whether the factors fit.
            self.place.stage = _LOBPCG
            if self._is_above_the_shift(found := self._by_lobpcg(math.inf)):
                return found
            raise

    def _may_iterate(self) -> bool:
        """Whether LOBPCG can serve. With nothing below a shift, the nearest are the lowest."""
        pencil, request, wanted = self.pencil, self.request, self.wanted
        tiny = pencil.rows.rank < _SMALLEST * block_width(wanted.k)
        if tiny or request.buckling or request.preconditioner == "direct":
            return False
        if request.sigma is None:
            return self.lowest
        return request.sigma <= 0 and wanted.which != "SA" and pencil.may_be_positive()

    def _is_above_the_shift(self, found: Pairs) -> bool:
        sigma, pencil = self.request.sigma, self.pencil
        return sigma is None or found.values.min() >= sigma / pencil.unit - pencil.zero

    def _by_lobpcg(self, steps: float) -> Pairs:
        method = LowestModes(self.journal, self.place, self.pencil, self.request, *self.aids)
        return method.run(self.v0, min(self.wanted.maxiter, len(self.journal.history) + steps))

    def _by_solves(self, mass: Mass) -> Pairs:
        self._enter(_FACTORS)
        return Inversion(self.journal, mass, self.request, self.factorer, self.v0).run(self.place)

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


def _measured(A: Scaled, basis: Basis, i: int) -> tuple[float, float]:
    """The Rayleigh quotient of a vector of the basis, and its residual."""
    # Beside a huge value, even a rounding error's worth of that one's vector would spoil both.
    basis.extend(i)
    x = basis[i]
    A.apply(x, image := x.zeros())
    value = A.comm.total(dot, x, image).real
    return value / A.factor, math.sqrt(A.comm.total(axpby, -value, x, 1.0, image)) / A.factor
