"""The gallery's matrices as users might hand them over, against dense LAPACK."""

import os
import subprocess
import sys
from pathlib import Path

import dask
import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd
from tests.direct.matrices import HARD, backward_error, filled, mesh, scattered

SIZE = 330
# The others are ill-conditioned, or in awkward units already.
PLAIN = "saddle", "shuffled saddle", "bipartite", "shifted", "small diagonal", "skew", "circuit"


def in_phases(rng, A, mirror):
    """A complex matrix that is Hermitian, or symmetric, if A is symmetric."""
    phases = sp.diags_array(np.exp(6j * rng.random(A.shape[0])))
    return phases @ A @ mirror(phases)


DISGUISES = {
    "real": lambda rng, A: A,
    "Hermitian": lambda rng, A: in_phases(rng, A, np.conj),
    "complex symmetric": lambda rng, A: in_phases(rng, A, lambda phases: phases),
}


@pytest.mark.filterwarnings("ignore:.*encountered in slogdet")
@pytest.mark.parametrize("disguise", DISGUISES)
@pytest.mark.parametrize("name", PLAIN)
def test_numbering_and_units_change_no_answer(name, disguise, rng):
    plain = sp.csr_array(DISGUISES[disguise](rng, HARD[name](rng, SIZE)))
    size = plain.shape[0]
    order = rng.permutation(size)
    plain = plain[order][:, order]
    dense, F = plain.toarray(), hd.factor(plain)
    units = 10 ** rng.uniform(-12, 12, size)
    A = sp.csr_array(sp.diags_array(units) @ plain @ sp.diags_array(units))
    G = F.with_values(A)
    x = rng.standard_normal((size, 3))
    for trans, B in {"N": A, "T": A.T, "H": A.conj().T}.items():
        b = B @ (x / units[:, None])
        found = G.solve(b, trans).compute()
        assert backward_error(B, found, b) < 1e-14
        np.testing.assert_allclose(found * units[:, None], x, atol=1e-7)
    sign, logarithm = np.linalg.slogdet(dense)
    np.testing.assert_allclose(G.slogdet(), (sign, logarithm + 2 * np.log(units).sum()), atol=1e-7)
    if np.allclose(dense, dense.conj().T):
        negative = np.count_nonzero(np.linalg.eigvalsh(dense) < 0)
        assert G.inertia == F.inertia == (negative, 0, size - negative)


@pytest.mark.parametrize("threads", [16, 64])
def test_many_threads_solve_an_indefinite_solid(threads, rng):
    A = sp.csr_array(mesh(18, 18, 18) - 1.37 * sp.eye_array(18**3))
    x = rng.standard_normal(A.shape[0])
    line = 2 - 2 * np.cos(np.arange(1, 19) * np.pi / 19)
    with dask.config.set(num_workers=threads):
        F = hd.factor(A)
        np.testing.assert_allclose(F.matvec(A @ x), x, atol=1e-9)
        assert F.inertia[0] == np.count_nonzero(sum(np.ix_(line, line, line)) < 1.37)


@pytest.mark.parametrize("value", [0.0, 1e-17])
def test_entries_that_face_none_leave_a_matrix_symmetric(value, rng):
    A, places = mesh(30, 30).tocoo(), np.arange(50)
    rows, columns = np.r_[A.row, 400 + 7 * places], np.r_[A.col, places]
    A = sp.csr_array((np.r_[A.data, np.full(50, value)], (rows, columns)))
    F, x = hd.factor(A), rng.standard_normal(900)
    assert F.kind == "cholesky"
    np.testing.assert_allclose(F.matvec(A @ x), x, atol=1e-11)


def odd_skew(rng):
    upper = sp.triu(scattered(rng, (601, 601), 6), 1) + sp.eye_array(601, k=1)
    return upper - upper.T


def dependent_row(rng):
    A = sp.lil_array(filled(rng, scattered(rng, (600, 600), 4), "general", float))
    A[7] = 0.3 * A[[90]] + 0.7 * A[[120]]
    return A


@pytest.mark.parametrize("singular", [odd_skew, dependent_row])
def test_pivoting_hides_no_singular_matrix(singular):
    for seed in range(10):
        with pytest.raises(hd.SingularMatrixError):
            hd.factor(singular(np.random.default_rng(seed)))


CHECKED = """
import numpy as np, hama_dask as hd
from hama_dask.direct import dissection, ordering
from tests.direct.matrices import HARD, backward_error
dissection.LEAF_VERTICES = ordering.LEAF_VERTICES = 50
rng = np.random.default_rng(0)
for build in HARD.values():
    A = build(rng, 600).tocsr().real
    b = A @ rng.standard_normal(A.shape[0])
    assert backward_error(A, hd.factor(A).matvec(b), b) < 1e-14
"""


@pytest.mark.timeout(300)
def test_no_index_is_out_of_bounds(tmp_path):
    """Numba's cache does not tell checked code from the rest, so this has a folder of its own."""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command, root = [sys.executable, "-c", CHECKED], Path(__file__).parents[2]
    subprocess.run(command, env=environment, cwd=root, check=True)
