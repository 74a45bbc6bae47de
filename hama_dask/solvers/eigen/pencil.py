"""The two matrices of Kx = λMx, and what a few products tell of their rows.

Boundary values come in two forms. A *penalty* row has a huge diagonal entry, and is part of the
problem. A *constraint* is a row that fixes its unknown and cannot be part of a Hermitian problem:
its column was left in place, or it has no mass. Those unknowns are held at zero.
"""

import math
from typing import NoReturn

import numpy as np
import scipy.sparse as sp

from ...errors import InputError
from ...kernels.vector.vectors import fill_random
from ...operators.composed import Diagonal, RowScaled, Sum
from ...operators.linop import LinOp
from ...operators.row_matrix import RowMatrix, joined
from ...operators.vector import IndexMap, Vector
from ..linear.analysis import Analysis
from ..symmetry import asymmetry, rounding
from .mass import INDEFINITE, require_semidefinite

# A row that fixes its unknown is a penalty if it is this much stiffer than all that do not.
_PENALTY = 1e3


class Pencil:
    """``K`` and ``M`` are the caller's, scaled into a safe range and with constraints zeroed.

    The caller's eigenvalues are ours times ``unit``.
    """

    def __init__(self, K: LinOp, M: LinOp | None, dtype: np.dtype, constrain: bool) -> None:
        self.map, self.comm, self.dtype = K.range, K.comm, dtype
        self.has_entries = K.has_entries and (M is None or M.has_entries)
        #: The share of its size by which a row must be lifted to outweigh its rounding errors.
        self.lift = max(1e-13, 4 * _eps(K))
        mass, sizes = self._diagonal_of(M), self._row_sizes(K)
        analysis = Analysis(K)
        analysis.examine(False, 0)
        loose = analysis.free()
        #: False for the unknowns that are held at zero; or None if there are none.
        self.free: Vector | None = None
        #: What is left of the matrices' asymmetry, as a share of their norms.
        self.skew = self._find_constraints(analysis, M, mass, constrain)
        #: The unknowns that are free and have mass: no fewer than the finite eigenvalues.
        self.rank = self.comm.total(lambda m, f: int(((m > 0) & f).sum()), mass, self.free or True)
        if self.rank:
            stiff, heavy = (_safe_factor(self._largest(x, loose)) for x in (sizes, mass))
        else:
            stiff = heavy = 1.0
        self.unit, self.length = heavy / stiff, math.sqrt(heavy)
        self.K, self.M = self._scaled(K, stiff), M and self._scaled(M, heavy)
        for own, factor in ((sizes, stiff), (mass, heavy)):
            self.comm.each(np.multiply, own, factor, own)
        if self.M is not None:
            free_mass = self.map.make(np.multiply, mass, self.free or 1)
            require_semidefinite(self.M, free_mass, dtype, max(1e-12, 30 * _eps(M or K)))
        # A huge negative entry is no penalty: it gives the lowest eigenvalue.
        negative = self.map.make(lambda d: d.real < 0, K.diagonal()) if K.has_entries else False
        loose = self.map.make(
            lambda at, n, free: at | (n & free), loose, negative, self.free or True
        )
        self._weigh(sizes, mass, loose)
        massless = self.map.make(
            lambda m, s, f: (m == 0) & (s > 0) & f, mass, sizes, self.free or True
        )
        #: The values of ``which`` that unknowns without mass put at infinity.
        self.unbounded = self._unbounded_ends(massless) if self.has_entries else ()
        #: Whether K's diagonal allows it to be positive semidefinite.
        self.positive = not K.has_entries or not self._largest(
            self.map.make(lambda d, s: (d.real <= 0) * s, K.diagonal(), sizes), self.free or True
        )

    def _diagonal_of(self, M: LinOp | None) -> Vector:
        if M is None:
            return self.map.make(np.ones_like, self.map.indices, float)
        sizes = self._row_sizes(M)
        if not M.has_entries:
            return sizes
        mass = self.map.make(lambda own: own.real.astype(float), M.diagonal())
        if self.comm.largest(lambda m, s: bool(((m <= 0) & (s > 0)).any()), mass, sizes):
            raise InputError(INDEFINITE)
        return mass

    def _row_sizes(self, A: LinOp) -> Vector:
        """About the length of each row, from a few random vectors."""
        image = self.map.columns(self.dtype, 4)
        A.apply(random_columns(self.map, self.dtype, 4, 0), image)
        sizes = self.map.make(lambda own: abs(own) @ np.full(4, 0.5), image)
        if not math.isfinite(self._largest(sizes)):
            raise InputError("the matrix holds NaN or infinity, or values whose sums overflow")
        return sizes

    def _largest(self, values: Vector, among: Vector | bool = True) -> float:
        return self.comm.largest(lambda own, at: own.max(initial=0, where=at), values, among)

    def _unbounded_ends(self, massless: Vector) -> tuple[str, ...]:
        """A zero on K's diagonal, as a Lagrange multiplier has, opens both ends."""
        above, below = self.comm.largest(
            lambda d, at: (float((d[at].real >= 0).any()), float((d[at].real <= 0).any())),
            self.K.diagonal(),
            massless,
        )
        return tuple(
            end for end, open_ in (("LA", above), ("SA", below), ("LM", above + below)) if open_
        )

    def _find_constraints(
        self, analysis: Analysis, M: LinOp | None, mass: Vector, constrain: bool
    ) -> float:
        """Set ``free``, and refuse what is not Hermitian on it. Gives the asymmetry."""
        K, dtype, loose = analysis.A, self.dtype, analysis.free()
        named = [("", K)] if M is None else [("", K), ("M", M)]
        # Weights make small rows count beside large ones.
        fixing = analysis.fixed and analysis.inverse_scale
        weights = self.map.make(np.sqrt, fixing) if fixing else None
        skews = [asymmetry(A, dtype, weights if A is K else None) for _, A in named]
        limits = [rounding(A, dtype) for _, A in named]
        if analysis.fixed and constrain:
            if any(skew > limit for skew, limit in zip(skews, limits, strict=True)):
                self.free = loose
                skews = [analysis.skew] + ([asymmetry(M, dtype, loose)] if M else [])
            elif self.comm.largest(lambda m, at: bool((m[~at] == 0).any()), mass, loose):
                self.free = self.map.make(lambda m, at: at | (m > 0), mass, loose)
        for (name, _), skew, limit in zip(named, skews, limits, strict=True):
            if skew > limit:
                refuse_asymmetry(skew, name or "A")
        return max(skews)

    def _scaled(self, A: LinOp, factor: float) -> LinOp:
        if self.free is not None:
            return RowScaled(self.map.make(np.multiply, self.free, factor), A)
        return A if factor == 1 else Sum([(factor, A)])

    def _weigh(self, sizes: Vector, mass: Vector, loose: Vector) -> None:
        make, comm = self.map.make, self.comm
        # A row's *ratio* is its size over its mass: the eigenvalue that it would have by itself.
        ratios = make(lambda s, m: np.divide(s, m, out=np.zeros_like(s), where=m > 0), sizes, mass)
        lowest = -comm.largest(lambda r: -r.min(initial=np.inf, where=r > 0), ratios)
        #: The lowest ratio that is not zero, and the highest that is not a penalty's.
        self.lowest = lowest if lowest < math.inf else 1.0
        self.highest = self._largest(ratios, loose) or self.lowest
        sums = comm.total(lambda s, m, at: (s[at & (m > 0)].sum(), m[at].sum()), sizes, mass, loose)
        #: The mean ratio, by mass.
        self.typical = sums[0] / sums[1] if sums[0] else self.lowest
        #: One over each penalty row's size, zero in other rows; or None if there are none.
        self.penalties: Vector | None = None
        stiff = make(lambda r, at: ~at & (r > _PENALTY * self.highest), ratios, loose)
        if self.has_entries and comm.largest(np.count_nonzero, stiff):
            self.penalties = make(lambda d, at: at / np.where(at, d, 1), self.K.diagonal(), stiff)
        #: Each unknown's mass. One that has none gets as much as its stiffness suggests.
        self.mass = make(lambda s, m: np.where(m > 0, m, s / self.highest + (s == 0)), sizes, mass)
        #: Each row's ratio, or ``lowest`` if that is more.
        self.ratios = make(lambda s, m: np.maximum(s / m, self.lowest), sizes, self.mass)

    def shifted(self, shift: float, lift: float = 0) -> LinOp:
        """K + shift·M, with the share ``lift`` of each row's size added to its diagonal entry.

        Constraints keep rows of their own.
        """
        terms = [(1.0, self.K)]
        if shift:
            terms.append((shift, self.M or _DiagonalMatrix(self.map, self.free)))
        if lift or self.free is not None:
            shares = self.map.make(np.where, self.free or True, lift, 1)
            added = self.map.make(lambda s, m, r: s * m * r, shares, self.mass, self.ratios)
            terms.append((1.0, _DiagonalMatrix(self.map, added)))
        return Sum(terms) if len(terms) > 1 else self.K

    def tame(self, block: Vector) -> None:
        """Scale the rows of start vectors, so that penalties do not dominate their energy."""
        factors = self.map.make(
            lambda r, free: free * np.minimum(1, self.highest / r), self.ratios, self.free or 1
        )
        Diagonal(self.map, factors).apply(block, block)

    def random(self, count: int, seed: int, low: bool = False) -> Vector:
        """Columns in which all unknowns have about the same mass, or if ``low`` the same energy."""
        block = random_columns(self.map, self.dtype, count, seed)
        factors = self.map.make(lambda m, free: free / np.sqrt(m), self.mass, self.free or 1)
        if low:
            for own, ratios in zip(factors, self.ratios, strict=True):
                own *= np.sqrt(np.maximum(self.lowest / ratios, 1e-20))
            self.tame(block)
        Diagonal(self.map, factors).apply(block, block)
        return block

    def mass_times(self, x: Vector, room: Vector) -> Vector:
        """Mx, which is written to ``room`` unless it is x."""
        if self.M is None:
            return x
        self.M.apply(x, room)
        return room


class _DiagonalMatrix(Diagonal):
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


def random_columns(index_map: IndexMap, dtype: np.dtype, count: int, seed: int) -> Vector:
    """The same whatever the layout."""
    block = index_map.columns(dtype, count)
    for own, segment in zip(index_map.owned, block, strict=True):
        places = own.astype(np.int64)[:, None] * count + np.arange(count)
        fill_random(places.ravel(), seed, segment.reshape(-1))
    return block


def refuse_asymmetry(skew: float, name: str = "A") -> NoReturn:
    raise InputError(
        f"eigsh needs a symmetric or Hermitian matrix, but ‖{name} - {name}ᴴ‖ is about "
        f"{skew:.1g}·‖{name}‖; use ({name} + {name}.H) / 2 if that is rounding, or else "
        "eigs or svds"
    )


def _eps(A: LinOp) -> float:
    return float(np.finfo(A.dtype if A.dtype.kind in "fc" else np.float64).eps)


def _safe_factor(size: float) -> float:
    """A power of four, which is 1 unless powers of ``size`` might overflow."""
    exponent = min(1000, max(-1000, math.frexp(size)[1]))
    return 4.0 ** -(exponent // 2) if abs(exponent) > 60 else 1.0
