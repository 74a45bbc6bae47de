"""The factors of a dense matrix, by LAPACK."""

from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import get_lapack_funcs

from ..kernels.direct.inspection import ROUNDING
from ..kernels.direct.pivoting import NEGLIGIBLE
from ..once import once
from .equilibration import equilibrated, near_inverse, power_of_two
from .factors import BlockDiagonal, EquationSizes, Factors
from .form import NotFinite

Array = np.ndarray

# Passes over a matrix go by this many rows, so that they need no copy of it.
_STRIP = 256
# So many unknowns take LAPACK about a millisecond, and the sparse kernels need not be compiled.
_SMALL = 200


def suits_lapack(size: int, entries: int) -> bool:
    """Whether a matrix is so small or so full that it is best factored as a dense one."""
    return 0 < size <= _SMALL or 8 * entries > size**2


class DenseFactors(Factors):
    """Cholesky's if that works; or else LDLᵀ if A is symmetric or Hermitian; or else LU."""

    def __init__(self, A: Array, general: bool = False, shift: float = 0.0) -> None:
        """A is of double precision, and is kept. ``shift`` is added to the scaled diagonal."""
        self.A, self.size, self.dtype = A, len(A), A.dtype
        if not np.isfinite(self._norms(A, np.ones(len(A)))[2]).all():
            raise NotFinite
        self.hermitian = not general and _mirrors(A, np.conj)
        self.symmetric = not (general or self.hermitian) and _mirrors(A, np.asarray)
        self._shift, self._order = shift, None
        if not (self.hermitian and self._by_cholesky()):
            self._by_pivoting()
        self.entries = A.size if self._family == "ge" else len(A) * (len(A) + 1) // 2
        self.nbytes = self._factors.nbytes

    def _scaled(self) -> Array:
        """A new array, stored by columns as LAPACK wants it."""
        scaled = np.multiply(self.A, self.row_scale[:, None], order="F")
        scaled *= self.column_scale
        scaled[np.diag_indices(self.size)] += self._shift
        return scaled

    def _call(self, name: str, *arguments: Any, **options: Any) -> Any:
        return get_lapack_funcs(name, dtype=self.dtype)(*arguments, **options)

    def _by_cholesky(self) -> bool:
        if not (diagonal := self.A.diagonal().real).min(initial=1) > 0:
            return False
        self.row_scale = self.column_scale = power_of_two(1 / np.sqrt(diagonal))
        self._factors, failed = self._call("potrf", self._scaled(), 1, 0, overwrite_a=1)
        return not failed

    def _by_pivoting(self) -> None:
        self._factors, ones = np.empty(0), np.ones(self.size)
        if self.hermitian or self.symmetric:
            scales = equilibrated(self.size, lambda scale: self._norms(self.A, scale)[2], None)
            self.row_scale, self.column_scale = scales
            length = int(self._call(f"{self._family}trf_lwork", self.size, lower=1)[0].real)
            options = {"lower": 1, "lwork": length}
        else:
            self.row_scale = near_inverse(self._norms(self.A, ones)[2])
            self.column_scale = near_inverse(self._norms(self.A.T, self.row_scale)[2])
            options = {}
        found = self._call(f"{self._family}trf", self._scaled(), overwrite_a=1, **options)
        self._factors, self._order = found[:2]
        zeros = np.flatnonzero((self._factors.diagonal() == 0) & (self._order >= 0))
        self._factors[zeros, zeros] = NEGLIGIBLE

    @property
    def _family(self) -> str:
        """How LAPACK's routines for this kind of matrix begin."""
        if self.hermitian:
            return "he" if self.dtype.kind == "c" else "sy"
        return "sy" if self.symmetric else "ge"

    def substitute(self, b: Array, turned: bool) -> Array:
        first, last = (self.row_scale, self.column_scale)[:: -1 if turned else 1]
        columns = (b if b.ndim == 2 else b[:, None]) * first[:, None]
        if self._order is None:
            x = self._call("potrs", self._factors, columns, lower=1)[0]
        else:
            options = {"trans": int(turned)} if self._family == "ge" else {"lower": 1}
            x = self._call(f"{self._family}trs", self._factors, self._order, columns, **options)[0]
        return np.multiply(x, last[:, None], order="C").reshape(b.shape)

    def correlated(self, z: Array) -> Array:
        x = scipy.linalg.solve_triangular(self._factors, z, "C", lower=True, check_finite=False)
        return np.ascontiguousarray((x.T * self.column_scale).T)

    def residual(self, b: Array, x: Array, turned: bool) -> Array:
        return b - (self.A.T if turned else self.A) @ x

    def row_sizes(self, turned: bool) -> EquationSizes:
        return self._turned if turned else self._straight

    @once
    def _straight(self) -> EquationSizes:
        return EquationSizes(self.column_scale, self._norms(self.A, self.column_scale))

    @once
    def _turned(self) -> EquationSizes:
        return EquationSizes(self.row_scale, self._norms(self.A.T, self.row_scale))

    @staticmethod
    def _norms(A: Array, scale: Array) -> Array:
        """As ``CsrRows.norms``."""
        norms = np.empty((3, len(A)))
        for top in range(0, len(A), _STRIP):
            rows = slice(top, top + _STRIP)
            norms[0, rows] = (sizes := np.abs(A[rows])).sum(axis=1)
            sizes *= scale
            norms[1, rows], norms[2, rows] = sizes.sum(axis=1), sizes.max(axis=1)
        return norms

    def pivots(self) -> BlockDiagonal:
        diagonal, coupling = self._factors.diagonal(), np.zeros(self.size, self.dtype)
        if self._order is None:
            return BlockDiagonal(diagonal**2, coupling)
        pairs = np.flatnonzero(self._order < 0)[::2]
        coupling[pairs] = self._factors[pairs + 1, pairs]
        return BlockDiagonal(diagonal, coupling)

    def is_definite(self) -> bool:
        return self._order is None

    def exchanges(self) -> int:
        general = self._family == "ge"
        return int(np.count_nonzero(self._order != np.arange(self.size))) if general else 0


def _mirrors(A: Array, mirror: Any) -> bool:
    diagonal = np.abs(A.diagonal())
    for top in range(0, len(A), _STRIP):
        rows = slice(top, top + _STRIP)
        ours, facing = A[rows, top:], mirror(A[top:, rows].T)
        if (ours == facing).all():
            continue
        sizes = np.maximum(np.abs(ours), np.minimum(diagonal[rows, None], diagonal[top:]))
        if (np.abs(ours - facing) > ROUNDING * sizes).any():
            return False
    return True
