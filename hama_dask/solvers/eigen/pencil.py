"""The two matrices of a Hermitian problem Kx = λMx, as the methods of ``eigsh`` see them."""

import math
from typing import NoReturn

import numpy as np
import scipy.sparse as sp

from ...errors import InputError
from ...kernels.vector.vectors import fill_random
from ...operators.comm import Comm
from ...operators.composed import Diagonal, Sum
from ...operators.linop import LinOp
from ...operators.row_matrix import RowMatrix, joined
from ...operators.vector import IndexMap, Vector
from ..scaling.lengths import largest, row_sizes
from ..scaling.safe_range import safe_factor
from .constraints import Held, find_constraints
from .pencil_rows import PencilRows

# The least share of its size by which a row must be lifted to outweigh its rounding errors.
_LIFT = 1e-13
# Or this many times the precision of its entries, if they are of single precision.
_LIFT_TIMES_PRECISION = 4
# A row's 1-norm, which bounds the eigenvalues, is seldom more than this many times its length.
_NORM_OVER_LENGTH = 4


class Pencil:
    """``K`` and ``M`` are the caller's, scaled into a safe range and with constraints zeroed."""

    def __init__(
        self, K: LinOp, M: LinOp | None, dtype: np.dtype, constrain: bool, buckling: bool
    ) -> None:
        """In ``buckling``, M is the caller's stiffness, and so has the rows that fix unknowns."""
        self.map, self.dtype = K.range, dtype
        stiffness, mass = row_sizes(K), _masses(K.range, M, buckling)
        matrices = (M, K) if buckling and M else (K, M)
        loose, self.free, self.skew = find_constraints(*matrices, mass, dtype, constrain)
        stiff, heavy = (safe_factor(largest(x, loose)) for x in (stiffness, mass))
        #: The caller's eigenvalues are ours times ``unit``, and their vectors times ``length``.
        self.unit, self.length = heavy / stiff, math.sqrt(heavy)
        self.K, self.M = self._scaled(K, stiff), M and self._scaled(M, heavy)
        if K.has_entries:  # A huge negative entry is no penalty: it gives the lowest eigenvalue.
            loose = self.map.make(lambda at, d: at | (d.real < 0), loose, self.K.diagonal())
        for sizes, factor in (stiffness, stiff), (mass, heavy):
            self.comm.each(np.multiply, sizes, factor, sizes)
        self.rows = PencilRows.of(stiffness, mass, loose, self.free)

    def _scaled(self, A: LinOp, factor: float) -> LinOp:
        if self.free is not None:
            return Held(self.map.make(np.multiply, self.free, factor), A)
        return A if factor == 1 else Sum([(factor, A)])

    @property
    def comm(self) -> Comm:
        return self.map.comm

    @property
    def mass_matrix(self) -> LinOp:
        """M, or the identity."""
        return self.M or DiagonalMatrix(self.map, self.free)

    @property
    def has_entries(self) -> bool:
        return self.K.has_entries and self.mass_matrix.has_entries

    @property
    def lift(self) -> float:
        """The share of its size by which a row must be lifted to outweigh its rounding errors."""
        return max(_LIFT, _LIFT_TIMES_PRECISION * precision(self.K))

    @property
    def zero(self) -> float:
        """Values as far below zero as this may be zeros with rounding errors."""
        return self.lift * self.rows.typical

    def may_be_positive(self) -> bool:
        """Whether K's diagonal allows it to be positive semidefinite."""
        if not self.K.has_entries:
            return True
        return not self.comm.largest(
            lambda d: bool((d.real <= 0).any()), self._diagonal_where(True)
        )

    def first_shift(self) -> float:
        """A guess at an s that makes K + sM positive semidefinite."""
        return 0.0 if self.may_be_positive() else _NORM_OVER_LENGTH * self.rows.highest

    def infinite_ends(self) -> set[str]:
        """The values of ``which`` that unknowns without mass put at infinity.

        A zero on K's diagonal, as a Lagrange multiplier has, opens both ends.
        """
        if not self.has_entries or self.rows.rank == self.map.size:
            return set()
        diagonal = self._diagonal_where(self.map.make(np.logical_not, self.rows.massive))
        above, below = self.comm.largest(
            lambda d: (float((d.real >= 0).any()), float((d.real <= 0).any())), diagonal
        )
        return {
            end for end, open_ in (("LA", above), ("SA", below), ("LM", above + below)) if open_
        }

    def _diagonal_where(self, marks: Vector | bool) -> Vector:
        """K's diagonal entries in the marked rows that are not empty."""
        ones = self.map.make(np.ones_like, self.rows.mass)
        self.K.apply_magnitudes(ones, sums := ones.zeros())
        return self.map.make(lambda d, s, at: d[at & (s > 0)], self.K.diagonal(), sums, marks)

    def shifted(self, shift: float, lift: float = 0) -> LinOp:
        """K + shift·M, with the share ``lift`` of each row's size added to its diagonal entry.

        Constraints keep rows of their own.
        """
        terms, rows = [(1.0, self.K)], self.rows
        if shift:
            terms.append((shift, self.mass_matrix))
        if lift or self.free is not None:
            shares = self.map.make(np.where, self.free or True, lift, 1)
            added = self.map.make(lambda s, m, r: s * m * r, shares, rows.mass, rows.ratios)
            terms.append((1.0, DiagonalMatrix(self.map, added)))
        return Sum(terms) if len(terms) > 1 else self.K

    def held_mass(self, lift: float = 0) -> LinOp:
        """M, with the share ``lift`` of its diagonal added, and rows for unknowns without mass."""
        rows = self.rows
        added = self.map.make(lambda m, at: m * np.where(at, lift, 1), rows.mass, rows.massive)
        return Sum([(1.0, self.mass_matrix), (1.0, DiagonalMatrix(self.map, added))])

    def mass_times(self, x: Vector, room: Vector) -> Vector:
        """Mx, which is written to ``room`` unless it is x."""
        if self.M is None:
            return x
        self.M.apply(x, room)
        return room

    def soften_penalties(self, block: Vector) -> None:
        """Scale the rows of start vectors, so that penalties do not dominate their energy.

        Unknowns that are held become zero.
        """
        highest, ratios = self.rows.highest, self.rows.ratios
        factors = self.map.make(lambda r, f: f * np.minimum(1, highest / r), ratios, self.free or 1)
        Diagonal(self.map, factors).apply(block, block)

    def random(self, count: int, seed: int) -> Vector:
        """Columns in which all unknowns have about the same mass."""
        block, mass = random_columns(self.map, self.dtype, count, seed), self.rows.mass
        factors = self.map.make(lambda m, free: free / np.sqrt(m), mass, self.free or 1)
        Diagonal(self.map, factors).apply(block, block)
        return block


class DiagonalMatrix(Diagonal):
    """A diagonal matrix with entries, by default the identity, to be added to others."""

    has_entries = True

    def apply_magnitudes(self, x: Vector, y: Vector, power: int = 1) -> None:
        Diagonal(self.range, self.range.make(np.power, self.diagonal(), power)).apply(x, y)

    def diagonal(self) -> Vector:
        ones = self.range.make(np.ones_like, self.range.indices, float)
        return self.range.make(np.multiply, ones, self.factors or 1)

    def rows(self) -> RowMatrix:
        inner = [sp.diags_array(own, format="csr") for own in self.diagonal()]
        return RowMatrix(self.range, inner, [joined([], np.dtype(float)) for _ in inner])


def _masses(index_map: IndexMap, M: LinOp | None, buckling: bool) -> Vector:
    """M's diagonal, or without entries the sizes of its rows."""
    if M is None:
        return DiagonalMatrix(index_map).diagonal()
    sizes = row_sizes(M)
    if not M.has_entries:
        return sizes
    mass = index_map.make(lambda own: own.real.astype(float), M.diagonal())
    if M.comm.largest(lambda m, s: bool(((m <= 0) & (s > 0)).any()), mass, sizes):
        refuse_indefinite(buckling)
    return mass


def refuse_indefinite(buckling: bool) -> NoReturn:
    if buckling:
        raise InputError('mode="buckling" needs a positive semidefinite A, and this one is not')
    raise InputError(
        "M is not positive semidefinite. If A is positive definite and M is a geometric stiffness, "
        'pass mode="buckling" and a sigma'
    )


def random_columns(index_map: IndexMap, dtype: np.dtype, count: int, seed: int) -> Vector:
    """The same whatever the layout."""
    block = index_map.columns(dtype, count)
    for own, segment in zip(index_map.owned, block, strict=True):
        places = own.astype(np.int64)[:, None] * count + np.arange(count)
        fill_random(places.ravel(), seed, segment.reshape(-1))
    return block


def precision(A: LinOp) -> float:
    """The rounding error of an entry, over its size."""
    A = A.A if isinstance(A, Held) else A
    return float(np.finfo(A.dtype if A.dtype.kind in "fc" else np.float64).eps)
