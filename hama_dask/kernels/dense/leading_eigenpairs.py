"""The largest eigenvalues of a dense, positive semidefinite matrix, and their vectors."""

import numpy as np
import scipy.linalg
import scipy.sparse.linalg as sla
from scipy.linalg import blas, lapack

Array = np.ndarray
# Lanczos is tried from this order up, for at most one value in this many.
# See ``benchmarks.special_paths``.
_LEAST_ORDER, _FEW = 800, 25
# Below this share of the largest value, rounding could decide the test for a missed one.
_LEAST_SHARE = 1e-9


def leading_eigenpairs(square: Array, k: int) -> tuple[Array, Array]:
    """The k largest, ascending."""
    n = len(square)
    if square.dtype == np.float64 and n >= max(_LEAST_ORDER, _FEW * k):
        found = _by_lanczos(square, k)
        if found is not None and _none_missed(square, *found):
            return found
    values, vectors = scipy.linalg.eigh(square, subset_by_index=(n - k, n - 1))
    if len(values) < k:  # LAPACK may find too few where k cuts through a cluster.
        values, vectors = scipy.linalg.eigh(square)
    return values[-k:], vectors[:, -k:]


def _by_lanczos(square: Array, k: int) -> tuple[Array, Array] | None:
    """None if it takes n / 2 products, by when it has cost half as much as LAPACK would."""
    n, basis, scale = len(square), 3 * k + 20, square.diagonal().max()
    if not 1e-100 < scale < 1e100:  # Dividing by it could leave the range.
        return None
    # ARPACK's test is absolute for small values, so the matrix is scaled. The product uses SciPy's
    # BLAS, as ARPACK does, since the idle threads of NumPy's would compete with it.
    product = sla.LinearOperator((n, n), lambda x: blas.dsymv(1 / scale, square.T, x), dtype=float)
    start, restarts = np.random.default_rng(0).standard_normal(n), n // 2 // (basis - k)
    try:
        values, vectors = sla.eigsh(product, k, which="LA", v0=start, ncv=basis, maxiter=restarts)
    except sla.ArpackError:
        return None
    return values * scale, vectors


def _none_missed(square: Array, values: Array, vectors: Array) -> bool:
    """Whether every other eigenvalue is below these. Lanczos can miss copies of a repeated one.

    That is so if the least of them times I, less what is left of the matrix, has a Cholesky factor.
    """
    if values[0] <= _LEAST_SHARE * values[-1]:
        return False
    gap = blas.dsyrk(1.0, vectors * np.sqrt(values), -1.0, square.T)
    gap[np.diag_indices(len(gap))] += values[0]
    return lapack.dpotrf(gap, overwrite_a=True, clean=False)[1] == 0
