"""Factors of a sparse matrix in one process, by SuperLU, with their fill bounded beforehand."""

import math

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from scipy.sparse.csgraph import maximum_flow

from ..kernels.preconditioning.fill import count_fill
from ..operators.central import WholeMap
from .factors import Factors, inverse_power
from .setting import Setting

Array = np.ndarray
# Bytes for each entry of the factors. SuperLU grows its arrays by copying them.
_FACTORED = 30


class SparseFactors(Factors):
    def __init__(self, A: sp.csr_array, inverse_scale: Array | None, setting: Setting) -> None:
        A.eliminate_zeros()
        super().__init__(A, A.data, inverse_scale)
        n, self.pivoting = A.shape[0], not setting.definite
        self._equilibrate()
        each = _FACTORED * A.dtype.itemsize / 8
        self._most = most = setting.process_room / each / 2
        fill, squares, self.order = math.inf, math.inf, np.arange(n)
        if self.pivoting:
            self.order = _order(A, "COLAMD")
            fill, squares = count_fill(*_normal_pattern(A[:, self.order]), most)
        # Pivots that stay on the diagonal make far less fill on a mesh, or beside long rows. If
        # they prove to lose digits, ``factored`` goes back to exchanging rows.
        if not fill < 10 * A.nnz and A.diagonal().all():
            both = sp.csr_array(abs(A) + abs(A.T))
            # Minimum degree takes quadratic time on rows that are nearly full.
            short_rows = np.diff(both.indptr).max() <= 1000
            order = _order(both, "MMD_AT_PLUS_A" if short_rows else "COLAMD")
            both = both[order][:, order]
            steady = count_fill(both.indptr, both.indices, most)
            if steady[0] < fill / 2:
                (fill, squares), self.order, self.pivoting = steady, order, False
        # Pivoting seldom makes more than half of the fill that it might.
        likely = 0.5 if self.pivoting else 1
        #: What the factors will take, in bytes and in rough nanoseconds.
        self.nbytes = each * (2 * fill + n) + 400 * n
        work = 4 if A.dtype.kind == "c" else 1
        self.cost = work * (0.5 * likely**2 * squares + 50 * likely * fill) + 500 * n

    def _equilibrate(self) -> None:
        A = self.A
        rows = np.repeat(np.arange(A.shape[0]), np.diff(A.indptr))
        A.data *= self.left[rows] * self.right[A.indices]
        for side, lines in ((self.left, rows), (self.right, A.indices))[: 1 + self.pivoting]:
            largest = np.zeros(len(side))
            np.maximum.at(largest, lines, np.abs(A.data))
            side *= (factors := inverse_power(largest))
            A.data *= factors[lines]

    def factored(self, shift: float, signs: bool) -> WholeMap | None:
        A = self.A + shift * sp.eye_array(len(self.order)) if shift else self.A
        solve = self._by_superlu(A, signs)
        if not (shift or self.pivoting or _accurate(solve, A)):
            order = _order(A, "COLAMD")
            if count_fill(*_normal_pattern(A[:, order]), self._most)[0] < math.inf:
                self.order, self.pivoting, solve = order, True, None
                solve = self._by_superlu(A, signs)
        return solve

    def _by_superlu(self, A: sp.csr_array, signs: bool) -> WholeMap | None:
        order, options = self.order, {"SymmetricMode": not self.pivoting}
        try:
            factors = sla.splu(
                sp.csc_array(A[order][:, order]), "NATURAL", float(self.pivoting), options=options
            )
        except RuntimeError:
            return None
        # With pivots on the diagonal, their signs are those of the eigenvalues.
        self.indefinite = signs and bool((factors.U.diagonal().real < 0).any())
        back = np.argsort(order)
        return lambda b: factors.solve(b[order])[back]


def _order(A: sp.csr_array, method: str) -> Array:
    """An order of the columns. SciPy gives it only with factors, so we ask for empty ones."""
    n = A.shape[0]
    pattern = sp.csr_array((np.ones(A.nnz), A.indices, A.indptr), A.shape)
    # Those need a full diagonal. Exchanging rows does not change the order, but new entries would.
    if not A.diagonal().all() and len(rows := _matched_rows(pattern)) == n:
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


def _matched_rows(A: sp.csr_array) -> Array:
    """A row with an entry in each column, and no row twice; or fewer, if that cannot be done.

    SciPy's ``maximum_bipartite_matching`` can run for minutes on a small Stokes matrix, so this
    is a flow from a source, through the rows and then the columns, to a sink.
    """
    n, source, sink = A.shape[0], 2 * A.shape[0], 2 * A.shape[0] + 1
    targets = np.concatenate([A.indices + n, np.full(n, sink), np.arange(n)], dtype=np.int32)
    ends = np.concatenate(
        [A.indptr, A.nnz + np.arange(1, n + 1), [len(targets)] * 2], dtype=np.int32
    )
    graph = sp.csr_array((np.ones(len(targets), np.int32), targets, ends), (sink + 1,) * 2)
    graph.sort_indices()
    return (maximum_flow(graph, source, sink).flow[n:source, :n] < 0).indices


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
