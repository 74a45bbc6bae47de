"""A complete LU factorisation, by SuperLU or LAPACK, on the one part that gathers the matrix.

The fill is bounded first, so that a factorisation is never what exhausts memory. Costs are rough
nanoseconds.
"""

import math
import warnings
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from scipy.sparse.csgraph import maximum_bipartite_matching

from ..kernels.preconditioning.fill import count_fill
from ..operators.central import Central, WholeMap
from ..operators.linop import LinOp
from .setting import Setting

Array = np.ndarray
#: Nobody notices a factorisation of this many nanoseconds, and it gives every digit that there is.
UNNOTICED = 3e7
# Bytes for each entry of the matrix on its way to one part, and for each entry of sparse factors.
# SuperLU grows its arrays by copying them.
_GATHERED, _FACTORED = 80, 30
# Where a solve magnifies a vector this much, rounding alone keeps the matrix from being singular.
_SINGULAR = 3e14
# With this added to its diagonal, a singular matrix still solves systems that have a solution.
_SHIFT = 1e-9


def planning_cost(A: LinOp) -> float:
    """What it costs to learn the cost of factors. For a dense matrix that is known, so included."""
    n = A.shape[0]
    if _is_dense(n, A.entries):
        return 300 * n + 100 * A.entries + _lapack_cost(n)
    return 300 * n + 200 * A.entries


def _lapack_cost(n: int) -> float:
    return n**3 / 20


def _is_dense(n: int, entries: int) -> bool:
    return n <= 150 or 8 * entries > n * n


class Factorisation(Central):
    """M⁻¹ = A⁻¹, once ``factor`` has been called. Until then it only knows what that will take."""

    def __init__(self, A: LinOp, setting: Setting) -> None:
        """``setting.definite`` says that A is Hermitian with a positive diagonal."""
        super().__init__(A.range, np.result_type(A.dtype, np.float64), None)
        self.nbytes, self.cost = float(_GATHERED * A.entries), math.inf
        #: Whether A is singular to within rounding, so that a shifted copy was factored.
        self.singular = False
        #: Whether a Hermitian A has a negative eigenvalue, if ``factor`` was asked for ``signs``.
        self.indefinite = False
        self._plan: _Plan | None = None
        if self.nbytes > setting.process_room:
            return
        whole, found = A.rows().gathered(), np.zeros(2)
        scale = None if setting.inverse_scale is None else self.gather(setting.inverse_scale)
        if whole is not None:
            self._plan = _Plan(whole.astype(self.dtype), scale, setting)
            found[:] = self._plan.nbytes + self.nbytes, self._plan.cost
        self.nbytes, cost = self.comm.agreed(found).tolist()
        self.cost = cost if self.nbytes <= setting.process_room else math.inf

    def factor(self, signs: bool = False) -> None:
        if self._plan is not None:
            self._plan.signs = signs
            self.function, self.singular = self._plan.factor()
            self.indefinite = self._plan.indefinite
        found = self.comm.agreed(np.array([self.singular, self.indefinite]))
        self._plan, (self.singular, self.indefinite) = None, map(bool, found)


class _Plan:
    def __init__(self, A: sp.csr_array, inverse_scale: Array | None, setting: Setting) -> None:
        A.eliminate_zeros()
        n, self.pivoting = A.shape[0], not setting.definite
        self.signs = self.indefinite = False
        self.finite = bool(np.isfinite(A.data).all())
        self.left, self.right = _equilibrated(A, inverse_scale, self.pivoting)
        self.A, self.order, factor = A, None, 4 if A.dtype.kind == "c" else 1
        self.nbytes = 2.0 * n * n * A.dtype.itemsize
        self.cost = factor * _lapack_cost(n) + 20 * n * n
        if _is_dense(n, A.nnz):
            return
        each = _FACTORED * A.dtype.itemsize / 8
        self._most = most = setting.process_room / each / 2
        fill, squares = math.inf, math.inf
        if self.pivoting:
            self.order = _order(A, "COLAMD")
            fill, squares = count_fill(*_normal_pattern(A[:, self.order]), most)
        # Long rows make that bound useless. Pivots that stay on the diagonal avoid it.
        if not fill < 30 * A.nnz and A.diagonal().all():
            both = sp.csr_array(abs(A) + abs(A.T))
            # Minimum degree takes quadratic time on rows that are nearly full.
            short_rows = np.diff(both.indptr).max() <= 1000
            order = _order(both, "MMD_AT_PLUS_A" if short_rows else "COLAMD")
            both = both[order][:, order]
            steady = count_fill(both.indptr, both.indices, most)
            if steady[0] < fill / 10:
                (fill, squares), self.order, self.pivoting = steady, order, False
        # Pivoting seldom makes more than half of the fill that it might.
        likely = 0.5 if self.pivoting else 1
        self.nbytes = each * (2 * fill + n) + 400 * n
        self.cost = factor * (0.5 * likely**2 * squares + 50 * likely * fill) + 500 * n

    def factor(self) -> tuple[WholeMap, bool]:
        """The solve, and whether the matrix is singular."""
        if not self.finite:
            return (lambda b: b * np.nan), False
        solve = self._factored(self.A)
        if not self.pivoting and self.order is not None and not _accurate(solve, self.A):
            order = _order(self.A, "COLAMD")
            if count_fill(*_normal_pattern(self.A[:, order]), self._most)[0] < math.inf:
                self.order, self.pivoting, solve = order, True, None
                solve = self._factored(self.A)
        singular = solve is None or not _magnification(solve, self.A) < _SINGULAR
        if singular:
            del solve
            solve = self._factored(self.A + _SHIFT * sp.eye_array(self.A.shape[0])) or np.copy
        left, right, real = self.left, self.right, self.A.dtype.kind != "c"

        def whole(b: Array) -> Array:
            if real and b.dtype.kind == "c":
                return whole(b.real) + 1j * whole(b.imag)
            return (solve((b.T * left).T).T * right).T

        return whole, singular

    def _factored(self, A: sp.csr_array) -> Any:
        """The solve, or None if a pivot is exactly zero."""
        if (order := self.order) is None:
            if self.signs:
                balanced = A.toarray() * (self.right / self.left)[:, None]
                self.indefinite = (
                    scipy.linalg.get_lapack_funcs("potrf", [balanced])(balanced)[1] > 0
                )
            with warnings.catch_warnings(action="ignore", category=scipy.linalg.LinAlgWarning):
                lu = scipy.linalg.lu_factor(A.toarray("F"), overwrite_a=True, check_finite=False)
            exact = lu[0].diagonal().all()
            return (lambda b: scipy.linalg.lu_solve(lu, b, check_finite=False)) if exact else None
        options = {"SymmetricMode": not self.pivoting}
        try:
            factors = sla.splu(
                sp.csc_array(A[order][:, order]), "NATURAL", float(self.pivoting), options=options
            )
        except RuntimeError:
            return None
        # With pivots on the diagonal, their signs are those of the eigenvalues.
        self.indefinite = self.signs and bool((factors.U.diagonal().real < 0).any())
        back = np.argsort(order)
        return lambda b: factors.solve(b[order])[back]


def _equilibrated(A: sp.csr_array, inverse_scale: Array | None, fully: bool) -> tuple[Array, Array]:
    """Scale A's rows and columns in place by powers of two, which are exact. Gives those."""

    def power(sizes: Array) -> Array:
        return np.ldexp(1.0, -np.frexp(np.where(np.isfinite(sizes), sizes, 1))[1])

    rows = np.repeat(np.arange(A.shape[0]), np.diff(A.indptr))
    right = np.ones(A.shape[0]) if inverse_scale is None else power(inverse_scale**-0.5)
    left = right.copy()
    A.data *= left[rows] * right[A.indices]
    for side, lines in ((left, rows), (right, A.indices))[: 1 + fully]:
        largest = np.zeros(len(side))
        np.maximum.at(largest, lines, np.abs(A.data))
        side *= (factors := power(largest))
        A.data *= factors[lines]
    return left, right


def _order(A: sp.csr_array, method: str) -> Array:
    """An order of the columns. SciPy gives it only with factors, so we ask for empty ones."""
    n = A.shape[0]
    pattern = sp.csr_array((np.ones(A.nnz), A.indices, A.indptr), A.shape)
    # Those need a full diagonal. Exchanging rows does not change the order, but new entries would.
    if not A.diagonal().all() and (rows := maximum_bipartite_matching(pattern)).min() >= 0:
        pattern = pattern[rows]
    pattern = pattern + n * sp.eye_array(n)
    factors = sla.spilu(
        sp.csc_array(pattern),
        drop_tol=1,
        fill_factor=1,
        permc_spec=method,
        diag_pivot_thresh=0,
        options={"SymmetricMode": method != "COLAMD"},
    )
    return np.argsort(factors.perm_c)


def _normal_pattern(A: sp.csr_array) -> tuple[Array, Array]:
    """A pattern with the same Cholesky factor as AᵀA, which bounds L and U under any row
    exchanges (George and Ng, 1985). It joins each entry's column to its row's first."""
    first = np.full(A.shape[0], A.shape[0])
    rows = np.repeat(np.arange(A.shape[0]), np.diff(A.indptr))
    np.minimum.at(first, rows, A.indices)
    joined = sp.coo_array((np.ones(A.nnz, bool), (A.indices, first[rows])), A.shape).tocsr()
    return joined.indptr, joined.indices


def _accurate(solve: WholeMap | None, A: sp.csr_array) -> bool:
    """Whether factors that were made without pivoting have kept most of their digits."""
    if solve is None:
        return False
    x = solve(b := np.random.default_rng(0).standard_normal(A.shape[0]).astype(A.dtype))
    return bool(np.abs(b - A @ x).max() <= 1e-11 * np.abs(x).max())


def _magnification(solve: WholeMap, A: sp.csr_array) -> float:
    """About ‖A⁻¹‖, from two steps of inverse iteration."""
    x, growth = np.random.default_rng(0).uniform(0.5, 1.5, A.shape[0]).astype(A.dtype), 1.0
    for _ in range(2):
        x = solve(x / growth)
        growth = float(np.abs(x).max(initial=0))
    return growth
