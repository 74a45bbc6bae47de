"""The factors of a sparse matrix, wherever its branches are kept."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ..kernels.direct import refinement
from ..kernels.team import launch, strip_count
from ..once import once
from .branch_factors import BranchFactors, Upward, as_panels
from .factors import BlockDiagonal, EquationSizes, Factors
from .form import ScaledForm
from .tree import AssemblyTree

Array = np.ndarray


class Branches(Protocol):
    """The factors of all the branches of a tree."""

    #: Each one's ``summary``.
    summaries: list[Any]

    def each(self, function: Callable[[BranchFactors], Any]) -> list[Any]: ...

    def sweep(self, upward: Upward, given: list[Array], turned: bool, x: Array) -> None:
        """Go up the tree, with each branch's array of ``given``, and down it into x, by labels."""


class ScaledFactors(Factors):
    """What the factors of a sparse matrix get from its form, however they are stored."""

    def __init__(self, form: ScaledForm) -> None:
        self.form, self.size, self.dtype = form, form.given.A.shape[0], form.given.A.dtype
        self.row_scale, self.column_scale = form.row_scale, form.column_scale
        self.symmetric, self.hermitian = form.symmetric, form.hermitian

    def residual(self, b: Array, x: Array, turned: bool) -> Array:
        rows, r = self.form.given.turned if turned else self.form.given, np.empty_like(b)
        for at, matrix in rows.stretches():
            vectors = as_panels(x, b[at], r[at])
            launch(refinement.residual, rows.strips, rows.strips, matrix, *vectors)
        return r

    def errors_by_entry(self, b: Array, x: Array, r: Array, turned: bool) -> Array:
        rows = self.form.given.turned if turned else self.form.given
        b, x, r = (v.reshape(self.size, -1) for v in (b, x, r))
        strips, errors = rows.strips, np.zeros((rows.strips, b.shape[1]))
        for at, matrix in rows.stretches():
            launch(refinement.errors_by_entry, strips, strips, matrix, x, b[at], r[at], errors)
        return errors.max(axis=0)

    def row_sizes(self, turned: bool) -> EquationSizes:
        return self._turned if turned else EquationSizes(self.column_scale, self.form.norms)

    @once
    def _turned(self) -> EquationSizes:
        return EquationSizes(self.row_scale, self.form.given.turned.norms(self.row_scale))


class SparseFactors(ScaledFactors):
    def __init__(
        self, form: ScaledForm, tree: AssemblyTree, branches: Branches, single: bool
    ) -> None:
        super().__init__(form)
        self.tree, self.branches, self.single = tree, branches, single
        self.entries = sum(summary.entries for summary in branches.summaries)
        self.nbytes = sum(summary.nbytes for summary in branches.summaries)
        self._ways: dict[bool, tuple[tuple[Array, Array], tuple[Array, Array]]] = {}

    def _way(self, turned: bool) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """The places and scales by which b is gathered into labels, and x out of them."""
        if turned not in self._ways:
            order, label_of, moved = self.tree.order, self.tree.label_of, self.form.row_order
            rows = order if moved is None else moved[order].astype(order.dtype)
            if not turned:
                way = (rows, self.row_scale[rows]), (label_of, self.column_scale)
            else:
                label_of = np.empty_like(order)
                label_of[rows] = np.arange(self.size)
                way = (order, self.column_scale[order]), (label_of, self.row_scale)
            self._ways[turned] = way
        return self._ways[turned]

    def substitute(self, b: Array, turned: bool) -> Array:
        by_label = _gathered(b, *self._way(turned)[0])
        given = [by_label[branch.labels] for branch in self.tree.branches]
        return self._swept(BranchFactors.forward, given, turned, by_label)

    def correlated(self, z: Array) -> Array:
        counts = [summary.pivots for summary in self.branches.summaries]
        given = np.split(z, np.cumsum(counts)[:-1])
        return self._swept(BranchFactors.scaled_noise, given, False, np.empty_like(z))

    def _swept(self, upward: Upward, given: list[Array], turned: bool, room: Array) -> Array:
        self.branches.sweep(upward, given, turned, room)
        x = _gathered(room, *self._way(turned)[1])
        return np.conj(x, out=x) if self.hermitian and self.dtype.kind == "c" else x

    def pivots(self) -> BlockDiagonal:
        found = self.branches.each(attrgetter("pivots")) or [(np.empty(0), np.empty(0))]
        return BlockDiagonal(*map(np.concatenate, zip(*found, strict=True)))

    def smallest_pivot(self) -> float:
        return min((summary.smallest for summary in self.branches.summaries), default=np.inf)

    def is_definite(self) -> bool:
        return self.hermitian and all(summary.positive for summary in self.branches.summaries)

    def exchanges(self) -> int:
        if self.symmetric or self.hermitian:
            return 0
        row_of_column, rows = np.empty(self.size, np.int64), self._way(False)[0][0]
        for row_labels, column_labels in self.branches.each(BranchFactors.pivot_labels):
            row_of_column[self.tree.order[column_labels]] = rows[row_labels]
        links = np.ones(self.size, bool), row_of_column, np.arange(self.size + 1)
        cycles = connected_components(sp.csr_array(links, (self.size,) * 2), directed=False)[0]
        return self.size - cycles


def _gathered(x: Array, places: Array, scale: Array) -> Array:
    out, strips = np.empty_like(x), strip_count(x.size)
    source, target = as_panels(x, out)
    launch(refinement.gather_scaled, strips, strips, source, places, scale, target)
    return out
