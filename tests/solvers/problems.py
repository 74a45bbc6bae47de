"""Systems for the solvers' tests, and the check that they all make."""

import numpy as np
import scipy.io
import scipy.sparse as sp

from tests.support import random_sparse, shared

POSITIVE_DEFINITE = ["1138_bus", "bcsstk08", "Dubcova1", "gr_30_30", "mhd4800b", "nos3"]


def shared_matrix(name):
    [path] = shared("matrices").glob(f"{name}.mtx*")
    return sp.csr_array(scipy.io.mmread(path))


def laplacian(n):
    return sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n)).tocsr()


def grid(rows, columns):
    return sp.csr_array(sp.kronsum(laplacian(rows), laplacian(columns)))


def dominant(rng, n, dtype=np.float64, hermitian=False, signs=1):
    """A random matrix whose uneven diagonal outweighs the rest of each row."""
    A = random_sparse(rng, (n, n), min(1, 4 / n), dtype)
    A = A + A.conj().T if hermitian else A
    diagonal = signs * (abs(A).sum(axis=1) + rng.uniform(0.5, 3, n))
    return sp.csr_array(A + sp.diags_array(diagonal), dtype=dtype)


def assert_solved(A, b, result, rtol=1e-8):
    x = result.x.compute()
    residual = np.linalg.norm(b - A @ x, axis=0)
    assert result.converged and result.reason == "converged"
    assert x.shape == b.shape
    assert (residual <= 1.01 * rtol * np.linalg.norm(b, axis=0)).all()
    assert abs(result.residual - np.linalg.norm(residual)) <= 0.05 * rtol * np.linalg.norm(b)
    assert len(result.history) == result.iterations + 1
    return x
