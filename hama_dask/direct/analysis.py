"""All that is decided before a sparse matrix is factored, and what the factors will take."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..kernels.direct.front import GENERAL
from ..kernels.direct.tree import ALONE, ENTRIES, HEIGHT, LABELS, STACK, UPDATE
from ..kernels.sparse.csr import have_one_pattern
from ..kernels.team import team_size
from ..once import once
from .band import BandFactors, narrow_reach
from .branch import NeedsDouble, Rule, TooManyDelays
from .factors import Factors
from .form import CsrRows, ScaledForm, form_of
from .graph import Adjacency
from .in_memory import BranchesInMemory, OnProgress
from .ordering import LEAST_SAMPLED, Limit, Ordering, TooMuchFill, estimate, ordered, working_bytes
from .sparse import Branches, SparseFactors
from .tree import AssemblyTree, assembly_tree

# A pivot must be at least this share of the largest entry in its column; or the second, if the
# first has lost too many digits.
_THRESHOLD, _STRICT_THRESHOLD = 0.01, 0.3
# Once delays make a branch this many times its planned size, the rows are matched after all.
_MOST_GROWTH = 2.5
# Scaling by the diagonal or a matching undoes any units, but can spoil a matrix whose own were
# good, such as a lattice with a tiny diagonal. So factors that magnify errors this much are made
# again if the given units would be this many times better.
_LOSSY, _MUCH_BETTER = 1e10, 1e3
# Bytes for each unknown, beside the entries of L: its labels, pivots, scales and norms.
_UNKNOWN_BYTES = 80
# Nanoseconds of one core, for a real symmetric matrix: to order an unknown, and an entry of A; for
# an entry of L and an operation, where the fronts are not known yet; and in a solve, for an
# unknown and for an entry of L.
_ORDER_UNKNOWN, _ORDER_ENTRY = 300.0, 15.0
_FACTOR_ENTRY, _FACTOR_OPERATION = 10.0, 0.042
_SOLVE_UNKNOWN, _SOLVE_ENTRY = 12.0, 1.2
# Single precision saves this share of the time to factor, counting the attempts that fail. It takes
# the time of this many more solves to check such factors, and then to refine each solution.
_SINGLE_SAVING, _CHECKING_SOLVES, _REFINING_SOLVES = 0.35, 2.5, 3.5
# A gain of fewer nanoseconds would never pay for compiling the kernels a second time.
_LEAST_GAIN = 3e7


class Demand(NamedTuple):
    """What factors take, if no pivot is delayed."""

    #: Nanoseconds, added up over the threads: what is left to do to make them, and one solve.
    time: float
    solve_time: float
    #: Their bytes, and the most that are in use while they are made in one process.
    nbytes: float
    peak: float


@dataclass(eq=False)
class FactorAnalysis:
    """Each step is taken when it is first needed, with the team of the calling thread.

    The first attempt at factors is the quickest that usually works. They are made again:

    - in double precision, if single proves too rough;
    - with matched rows and a new order, if too many pivots are delayed;
    - in the given units, if scaling has spoilt the matrix;
    - with larger pivots, if the caller finds that refinement stalls (``improve_on``).
    """

    rows: CsrRows
    #: Whether to make L and U even if the matrix is symmetric.
    general: bool = False
    #: Ordering gives up once the factors are seen to need more bytes than this.
    room: float = math.inf
    #: And once one front is seen to need more than this.
    front_room: float = math.inf
    #: How many right-hand sides are expected. For few, factors of single precision can be quicker.
    solves: float = math.inf
    #: See ``form_of``.
    careful: bool = False
    threshold: float = _THRESHOLD
    _most_time: float = math.inf

    @once
    def form(self) -> ScaledForm:
        return form_of(self.rows, self.general, self.careful)

    @property
    def entry_bytes(self) -> int:
        """For an entry of L, and the one of U that faces it."""
        return self.rows.A.dtype.itemsize * (2 if self.form.symmetry == GENERAL else 1)

    @once
    def _band(self) -> BandFactors | None:
        """Those of a narrow band are made at once, since that is quicker than any plan for them."""
        if (reach := narrow_reach(self.rows)) is None or self.form.row_order is not None:
            return None
        nbytes = self.rows.A.shape[0] * (_UNKNOWN_BYTES + reach * self.entry_bytes)
        if nbytes + self.rows.nbytes > min(self.room, self.front_room):
            return None
        factors = BandFactors(self.form, reach, self.threshold)
        return factors if factors.stable and factors.own_magnification[0] <= _LOSSY else None

    @once
    def _ordering(self) -> Ordering | TooMuchFill:
        try:
            height = min(
                math.sqrt(self.front_room / self.rows.A.dtype.itemsize),
                math.cbrt(3 * self._most_time / (self._weight * _FACTOR_OPERATION)),
            )
            limit = Limit(self.room / self.entry_bytes, height)
            return ordered(self.form.matched.graph, limit, self.form.partners)
        except TooMuchFill as refusal:
            return refusal.with_traceback(None)
        finally:
            vars(self.form.matched).pop("graph", None)  # It can be as large as A.

    @property
    def ordering(self) -> Ordering:
        if isinstance(self._ordering, TooMuchFill):
            raise TooMuchFill(*self._ordering.args)
        return self._ordering

    @property
    def front_bytes(self) -> float:
        """Of the largest front; or at least so many, if the ordering gave up."""
        found = self._ordering
        height = found.height if isinstance(found, TooMuchFill) else found.heights.max(initial=0)
        return float(height) ** 2 * self.rows.A.dtype.itemsize

    @once
    def tree(self) -> AssemblyTree:
        return assembly_tree(self.ordering, team_size())

    def estimate(self) -> Demand:
        """To within about twice, in the time of a few products."""
        if self.rows.A.shape[0] < LEAST_SAMPLED or "_ordering" in vars(self) or self._band:
            return self.demand
        entries, operations = estimate(self.form.matched.graph)
        ordering = _ORDER_UNKNOWN * self.rows.A.shape[0] + _ORDER_ENTRY * self.rows.A.nnz
        factoring = self._weight * (_FACTOR_ENTRY * entries + _FACTOR_OPERATION * operations)
        # Where there is no fill to speak of, there is little to order.
        demand = self._at_best_precision(self._demand(entries, factoring, 1.5 * entries))
        return demand._replace(time=demand.time + min(ordering, factoring))

    @property
    def demand(self) -> Demand:
        """From the count of the entries. If they cannot fit in ``room``, it takes for ever.

        Its bytes are those of double precision, which may always turn out to be needed.
        """
        return self._at_best_precision(self._in_double)

    def demand_within(self, most_time: float) -> Demand:
        """As ``demand``; and it takes for ever if one front is seen to take longer than this."""
        self._most_time = most_time
        try:
            return self.demand
        finally:
            self._most_time = math.inf

    def _at_best_precision(self, double: Demand) -> Demand:
        added = (_CHECKING_SOLVES + _REFINING_SOLVES * self.solves) * double.solve_time
        gain = _SINGLE_SAVING * double.time - added
        return double._replace(time=double.time - gain) if _LEAST_GAIN < gain < math.inf else double

    @property
    def solves_worth_double(self) -> float:
        """How many refinements in single precision take as long as factors of double."""
        return self._in_double.time / max(1, _REFINING_SOLVES * self._in_double.solve_time)

    @once
    def _in_double(self) -> Demand:
        if self._band:
            nbytes = self._band.nbytes + _UNKNOWN_BYTES * self._band.size
            return Demand(0.0, _SOLVE_UNKNOWN * self._band.size, nbytes, nbytes)
        if isinstance(self._ordering, TooMuchFill):
            return self._demand(self._ordering.entries, math.inf, self._ordering.entries)
        measures, made, waiting, peak = self.tree.measures, 0.0, 0.0, 0.0
        square = 1 if self.form.symmetry == GENERAL else 2  # A front has room for both triangles.
        for stage in self.tree.stages:
            made += measures[stage, ENTRIES].sum()
            working = square * measures[stage, HEIGHT] ** 2 / 2 + measures[stage, STACK]
            leaving = measures[stage, UPDATE].sum()
            peak = max(peak, made + waiting + leaving + np.sort(working)[-team_size() :].sum())
            below = [child for number in stage for child in self.tree.branches[number].children]
            waiting += leaving - measures[below, UPDATE].sum()
        labels = measures[:, LABELS].sum() * 4 / self.rows.A.dtype.itemsize
        return self._demand(made + labels, self._weight * measures[:, ALONE].sum(), peak + labels)

    @property
    def _weight(self) -> float:
        """How many times as long it takes as a real symmetric matrix."""
        return (3.5 if self.rows.A.dtype.kind == "c" else 1) * (1 + (self.form.symmetry == GENERAL))

    def _demand(self, entries: float, time: float, most_entries: float) -> Demand:
        size, itemsize = self.rows.A.shape[0], self.rows.A.dtype.itemsize
        solve_time = (_SOLVE_UNKNOWN * size + _SOLVE_ENTRY * entries) * itemsize / 8
        nbytes, peak = (self.fixed_bytes + x * self.entry_bytes for x in (entries, most_entries))
        return Demand(time, solve_time, nbytes, max(peak, self.ordering_bytes))

    @property
    def fixed_bytes(self) -> int:
        """What stays in this process beside A, wherever the branches are."""
        turned = (self.form.symmetry == GENERAL) * self.rows.nbytes
        return _UNKNOWN_BYTES * self.rows.A.shape[0] + turned

    @once
    def ordering_bytes(self) -> int:
        A = self.rows.A
        return working_bytes(Adjacency.of(A.indptr, A.indices), self.rows.mirroring[1])

    def with_values(
        self, rows: CsrRows, room: float, front_room: float = math.inf
    ) -> "FactorAnalysis":
        """For another matrix. If it has the same pattern, it is not ordered again."""
        new = replace(self, rows=rows, room=room, front_room=front_room)
        if not self._band and have_one_pattern(new.form.matched.A, self.form.matched.A):
            new._ordering, new.tree = self._ordering, self.tree
        return new

    def factored(self, run: "Runner | None" = None, shift: float = 0.0) -> Factors:
        """The factors, with ``shift`` added to the scaled diagonal."""
        if shift or self.threshold != _THRESHOLD:
            self._band = None
            vars(self).pop("_in_double", None)
        if self._band:
            return self._band
        while True:
            try:
                return self._attempt(run or in_memory, shift)
            except NeedsDouble:
                self.solves = math.inf
            except TooManyDelays:
                self.careful = True
                for step in "form", "_ordering", "tree", "_in_double":
                    vars(self).pop(step, None)

    def _attempt(self, run: "Runner", shift: float) -> SparseFactors:
        form, A = self.form, self.rows.A
        single = self.demand.time < self._in_double.time
        dtype = np.dtype(np.complex64 if A.dtype.kind == "c" else np.float32) if single else A.dtype
        growth = math.inf if self.careful else _MOST_GROWTH
        rule = Rule(A.shape[0], dtype, form.symmetry, self.threshold, shift, growth)
        factors = SparseFactors(form, *run(self, rule), single)
        if single and not factors.refinement_converges():
            raise NeedsDouble
        if factors.own_magnification[0] > _LOSSY:
            plain = form.in_given_units()
            growth = factors.magnification(plain.row_scale, plain.column_scale)[0]
            if growth < factors.own_magnification[0] / _MUCH_BETTER:
                del factors
                self.form = plain
                return SparseFactors(plain, *run(self, rule), single)
        return factors

    def improve_on(self, factors: Factors) -> bool:
        """Make later factors more exact, if possible: in double, or else with larger pivots."""
        self.solves = math.inf
        if factors.single:
            return True
        before, self.threshold = self.threshold, _STRICT_THRESHOLD
        return before != self.threshold


#: Factors the branches of a tree that it makes for an analysis.
Runner = Callable[[FactorAnalysis, Rule], tuple[AssemblyTree, Branches]]


def in_memory(
    analysis: FactorAnalysis, rule: Rule, watch: OnProgress | None = None
) -> tuple[AssemblyTree, Branches]:
    return analysis.tree, BranchesInMemory(analysis.form, analysis.tree, rule, watch)
