"""All that is decided before a sparse matrix is factored, and what the factors will take."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..kernels.direct.front import GENERAL
from ..kernels.direct.tree import ALONE, ENTRIES, HEIGHT, LABELS, STACK, UPDATE
from ..kernels.team import team_size
from ..once import once
from .branch import Rule, TooManyDelays
from .form import Form, Rows, form_of
from .in_memory import InMemory, Watch
from .ordering import Limit, Ordering, TooMuchFill, estimate, ordered, working_bytes
from .sparse import Branches, SparseFactors
from .tree import AssemblyTree, assembly_tree

# A pivot must be at least this share of the largest entry in its column; or the second, if the
# first has lost too many digits.
_THRESHOLD, _STRICT_THRESHOLD = 0.01, 0.3
# Once delays make a branch this many times its planned size, the rows are matched after all.
_MOST_GROWTH = 2.5
# Bytes for each unknown, beside the entries of L: its labels, pivots, scales and norms.
_UNKNOWN_BYTES = 80
# Nanoseconds of one core, for a real symmetric matrix: to order an unknown, and an entry of A; for
# an entry of L and an operation, where the fronts are not known yet; and in a solve, for an
# unknown and for an entry of L.
_ORDER_UNKNOWN, _ORDER_ENTRY = 300.0, 15.0
_FACTOR_ENTRY, _FACTOR_OPERATION = 9.0, 0.03
_SOLVE_UNKNOWN, _SOLVE_ENTRY = 15.0, 1.0


class Demand(NamedTuple):
    """What factors take, if no pivot is delayed."""

    #: Nanoseconds, added up over the threads: what is left to do to make them, and one solve.
    time: float
    solve_time: float
    #: Their bytes, and the most that are in use while they are made in one process.
    nbytes: float
    peak: float


@dataclass(eq=False)
class Analysis:
    """Each step is taken when it is first needed, with the team of the calling thread."""

    rows: Rows
    #: Whether to make L and U even if the matrix is symmetric.
    general: bool = False
    #: Ordering gives up once the factors are seen to need more bytes than this.
    room: float = math.inf
    #: See ``form_of``.
    careful: bool = False
    threshold: float = _THRESHOLD

    @once
    def form(self) -> Form:
        return form_of(self.rows, self.general, self.careful)

    @property
    def entry_bytes(self) -> int:
        """For an entry of L, and the one of U that faces it."""
        return self.rows.A.dtype.itemsize * (2 if self.form.symmetry == GENERAL else 1)

    @once
    def _ordering(self) -> Ordering | TooMuchFill:
        try:
            limit = Limit(self.room / self.entry_bytes)
            return ordered(self.form.matched.graph, limit, self.form.partners)
        except TooMuchFill as refusal:
            return refusal.with_traceback(None)

    @property
    def ordering(self) -> Ordering:
        if isinstance(self._ordering, TooMuchFill):
            raise TooMuchFill(*self._ordering.args)
        return self._ordering

    @once
    def tree(self) -> AssemblyTree:
        return assembly_tree(self.ordering, team_size())

    def estimate(self) -> Demand:
        """To within about twice, in the time of a few products."""
        entries, operations = estimate(self.form.matched.graph)
        ordering = _ORDER_UNKNOWN * self.rows.A.shape[0] + _ORDER_ENTRY * self.rows.A.nnz
        factoring = self._weight * (_FACTOR_ENTRY * entries + _FACTOR_OPERATION * operations)
        # Where there is no fill to speak of, there is little to order.
        return self._demand(entries, factoring + min(ordering, factoring), 1.5 * entries)

    @once
    def demand(self) -> Demand:
        """From the count of the entries. If they cannot fit in ``room``, it takes for ever."""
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
    def _weight(self) -> int:
        """How many times as long it takes as a real symmetric matrix."""
        return (3 if self.rows.A.dtype.kind == "c" else 1) * (1 + (self.form.symmetry == GENERAL))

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
        return working_bytes(self.rows.A.indptr)

    def with_values(self, rows: Rows, room: float) -> "Analysis":
        """For another matrix. If it has the same pattern, it is not ordered again."""
        new = replace(self, rows=rows, room=room)
        a, b = self.form.matched.A, new.form.matched.A
        if np.array_equal(a.indptr, b.indptr) and np.array_equal(a.indices, b.indices):
            new._ordering, new.tree = self._ordering, self.tree
        return new

    def factored(self, run: "Runner | None" = None, shift: float = 0.0) -> SparseFactors:
        """The factors, with ``shift`` added to the scaled diagonal."""
        form, A = self.form, self.rows.A
        growth = math.inf if self.careful else _MOST_GROWTH
        rule = Rule(A.shape[0], A.dtype, form.symmetry, self.threshold, shift, growth)
        try:
            tree, branches = (run or in_memory)(self, rule)
        except TooManyDelays:
            pass
        else:
            return SparseFactors(form, tree, branches)
        self.careful = True
        for step in "form", "_ordering", "tree", "demand":
            vars(self).pop(step, None)
        return self.factored(run, shift)

    def tighten(self) -> bool:
        """Ask for more stable pivots from now on. Gives whether that is a change."""
        before, self.threshold = self.threshold, _STRICT_THRESHOLD
        return before != self.threshold


#: Factors the branches of a tree that it makes for an analysis.
Runner = Callable[[Analysis, Rule], tuple[AssemblyTree, Branches]]


def in_memory(
    analysis: Analysis, rule: Rule, watch: Watch | None = None
) -> tuple[AssemblyTree, Branches]:
    return analysis.tree, InMemory(analysis.form, analysis.tree, rule, watch)
