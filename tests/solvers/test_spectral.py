import dask
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import hama_dask as hd
from tests.solvers.problems import LAYOUTS, grid, interrupt, laplacian, shared_matrix
from tests.support import random_sparse, random_values


def svds(A, k):
    """A partitioned matrix always goes to Lanczos."""
    return hd.svds(hd.partition(A, parts=1), k)


def pca(A, k, scale=False):
    return hd.pca(hd.partition(A, parts=1), k, scale)


def assert_eigenpairs(A, k, which, found, spectrum=None):
    w, V = dask.compute(*found)
    if spectrum is None:
        spectrum = np.linalg.eigvalsh(A.toarray() if sp.issparse(A) else A)
    merit = {"LM": abs, "LA": np.positive, "SA": np.negative}[which]
    norm = abs(spectrum).max()
    assert (np.diff(w) >= 0).all()
    np.testing.assert_allclose(np.sort(merit(w)), np.sort(merit(spectrum))[-k:], atol=1e-10 * norm)
    np.testing.assert_allclose(V.conj().T @ V, np.eye(k), atol=1e-11)
    assert (np.linalg.norm(A @ V - V * w, axis=0) <= 1e-10 * abs(w) + 2e-12 * norm).all()


def assert_triplets(A, k, found):
    (U, s, Vt), A = dask.compute(*found), A.toarray() if sp.issparse(A) else A
    expected = scipy.linalg.svdvals(A)[:k]
    np.testing.assert_allclose(s, expected, rtol=1e-9, atol=1e-13 * expected[0])
    np.testing.assert_allclose(U.conj().T @ U, np.eye(k), atol=1e-11)
    np.testing.assert_allclose(Vt @ Vt.conj().T, np.eye(k), atol=1e-11)
    np.testing.assert_allclose(A @ Vt.conj().T, U * s, atol=1e-10 * s[0])
    np.testing.assert_allclose(U.conj().T @ A, s[:, None] * Vt, atol=1e-10 * s[0])


def test_hamas_example():
    w, _ = hd.eigsh([[4, 3, 2, 1], [3, 4, 3, 2], [2, 3, 4, 3], [1, 2, 3, 4]], k=4)
    expected = [0.5857864376269036, 0.9009804864072157, 3.4142135623730945, 11.099019513592786]
    np.testing.assert_allclose(w, expected, rtol=1e-13)


@pytest.mark.parametrize("which", ["LM", "LA", "SA"])
@pytest.mark.parametrize(("layout", "dtype"), [(LAYOUTS[0], complex), (LAYOUTS[1], float)])
def test_eigsh_matches_lapack(layout, dtype, which, anywhere, rng):
    A = random_sparse(rng, (150, 150), 0.05, dtype)
    A = A + A.conj().T
    assert_eigenpairs(A, 5, which, hd.eigsh(hd.partition(A, **layout), 5, which))


@pytest.mark.parametrize("which", ["LM", "LA", "SA"])
@pytest.mark.parametrize("shift", [0, 6, 6.01, 12])
def test_repeated_eigenvalues_of_a_cube(shift, which):
    line = np.linalg.eigvalsh(laplacian(16).toarray())
    spectrum = (line[:, None, None] + line[:, None] + line).ravel() - shift
    A = sp.kronsum(grid(16, 16), laplacian(16)) - shift * sp.eye_array(16**3)
    assert_eigenpairs(A, 12, which, hd.eigsh(A, 12, which), spectrum)


@pytest.mark.parametrize("copies", [2, 5, 9])
def test_copies_that_rounding_does_not_reveal(copies, rng):
    spectrum = np.concatenate([[1.0] * copies, np.linspace(0, 0.999, 3000)])
    A = sp.diags_array(rng.permutation(spectrum))
    assert_eigenpairs(A, 6, "LA", hd.eigsh(A, 6, "LA"), spectrum)


@pytest.mark.parametrize("k", [1, 3])
def test_the_end_that_converges_slowly_may_be_the_larger(k):
    spectrum = np.r_[1.0, 1.2, 1.4][:k], -(np.linspace(0, 1, 3000) ** 0.1) * 1.0001
    A = sp.diags_array(spectrum := np.concatenate(spectrum))
    assert_eigenpairs(A, k, "LM", hd.eigsh(A, k), spectrum)


def test_each_component_of_a_graph_gives_a_zero():
    A = sp.csgraph.laplacian(sp.block_diag([abs(grid(5, size)) for size in range(2, 9)]))
    assert_eigenpairs(A, 9, "SA", hd.eigsh(A, 9, "SA"))


@pytest.mark.parametrize("n", [1, 2, 7, 40])
def test_small_and_degenerate_matrices(n, rng):
    B = rng.standard_normal((n, n))
    few = np.diag(rng.integers(-2, 3, n) * 1.0)
    for A in (np.zeros((n, n)), np.eye(n), np.ones((n, n)), few, B + B.T):
        for k in {1, (n + 1) // 2, n}:
            assert_eigenpairs(A, k, "LA", hd.eigsh(A, k, "LA"))
            assert_triplets(A, k, svds(A, k))


@pytest.mark.parametrize(
    ("name", "which"), [("1138_bus", "SA"), ("bcsstk08", "LM"), ("nos3", "SA")]
)
def test_real_matrices(name, which):
    A = shared_matrix(name)
    assert_eigenpairs(A, 4, which, hd.eigsh(A, 4, which))


def test_failures_are_named(rng):
    A = grid(30, 30)
    with pytest.raises(hd.ConvergenceError, match="Raise maxiter") as caught:
        hd.eigsh(A, 3, maxiter=5)
    assert caught.value.result[1].shape == (900, 3)
    with pytest.raises(hd.InputError, match="symmetric"):
        hd.eigsh(sp.triu(A), 3)
    for method in (hd.eigsh, svds, pca):
        with pytest.raises(hd.InputError, match="NaN"):
            method(A * np.nan, 2)
        for k in (0, 901):
            with pytest.raises(hd.InputError, match=r"^k "):
                method(A, k)
        with dask.config.set({"hama.memory": "1MB"}), pytest.raises(hd.BudgetError, match="k=200"):
            method(A, 200)
    with pytest.raises(hd.ShapeError):
        hd.eigsh(np.ones((3, 4)), 1)


@pytest.mark.parametrize(("shape", "dtype"), [((120, 80), complex), ((70, 130), float)])
def test_svds_matches_lapack(shape, dtype, anywhere, rng):
    A = random_sparse(rng, shape, 0.1, dtype)
    op = hd.partition(A, **LAYOUTS[1])
    assert_triplets(A, 5, hd.svds(op, 5))
    assert_triplets(A.conj().T, 5, hd.svds(op.H, 5))


def test_svds_of_operators(rng):
    A = random_sparse(rng, (60, 60), 0.1)
    op = hd.partition(A, parts=2)
    assert_triplets(A @ A - A.T, 3, hd.svds(op @ op - op.T, 3))
    assert_triplets(A[:40], 3, hd.svds(aslinearoperator(A[:40]), 3))
    for method, argument in (hd.svds, 3), (hd.lstsq, np.ones(60)):
        with pytest.raises(hd.InputError, match="rmatvec"):
            method(LinearOperator(A.shape, A.dot), argument)


def test_singular_values_far_below_the_largest(rng):
    U, V = (np.linalg.qr(rng.standard_normal((size, 12)))[0] for size in (300, 200))
    A = (U * 10.0 ** -np.arange(12)) @ V.T
    assert_triplets(A, 15, svds(A, 15))


def test_clustered_and_repeated_singular_values():
    A = grid(30, 30)
    assert_triplets(A, 6, svds(A, 6))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales(scale):
    A = grid(6, 7)
    expected = np.linalg.eigvalsh(A.toarray())[-2:] * scale
    np.testing.assert_allclose(hd.eigsh(A * scale, 2)[0], expected)
    np.testing.assert_allclose(svds(A * scale, 2)[1], expected[::-1])
    np.testing.assert_allclose(
        pca(A * scale, 2, scale=True).explained_variance, pca(A, 2, True).explained_variance
    )


def assert_components(X, k, scale, found, tolerance=1e-7):
    X = np.asarray(X.toarray() if sp.issparse(X) else X, float)
    scaler = StandardScaler(with_std=scale)
    exact = PCA(k, svd_solver="full")
    scores = exact.fit_transform(scaler.fit_transform(X))
    for name in ("explained_variance", "explained_variance_ratio", "singular_values"):
        np.testing.assert_allclose(getattr(found, name), getattr(exact, f"{name}_"), rtol=tolerance)
    np.testing.assert_allclose(found.components, exact.components_, atol=tolerance)
    np.testing.assert_allclose(found.scores, scores, atol=tolerance * abs(scores).max())
    np.testing.assert_allclose(found.mean, scaler.mean_, rtol=tolerance, atol=1e-14)
    np.testing.assert_allclose(found.scale, scaler.scale_ if scale else 1, rtol=tolerance)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("shape", [(200, 90), (60, 150)])
def test_pca_matches_scikit_learn_with_constant_columns(shape, scale, anywhere, rng):
    X = abs(random_sparse(rng, shape, 0.2)).tolil()
    X[:, 3], X[:, 5] = 1e6 + 0.1, 0
    assert_components(X, 6, scale, hd.pca(hd.partition(X, **LAYOUTS[1]), 6, scale))


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
def test_pca_in_single_precision_with_a_large_mean(kind, rng):
    X = 1e4 + random_values(rng, (500, 40), np.float32) * np.linspace(1, 3, 40, dtype=np.float32)
    found = pca(kind(X), 5)
    assert found.scores.dtype == found.explained_variance.dtype == np.float32
    assert_components(X, 5, False, found, 1e-4)


def test_pca_of_columns_in_very_different_units(rng):
    X = 1e3 + rng.standard_normal((300, 8)) * 10.0 ** np.arange(4, -4, -1)
    assert_components(X, 8, False, pca(X, 8), 1e-6)
    assert not pca(np.full((9, 4), 0.1), 2).explained_variance.compute().any()


@pytest.mark.parametrize("share", [0.5, 0.7, 0.9])
def test_goes_on_from_its_saved_state(share, monkeypatch):
    A, steps = grid(25, 25), []
    op = hd.partition(A, parts=3)
    hd.eigsh(op, 4, "LA", callback=lambda *step: steps.append(step))
    second = interrupt(monkeypatch, at=int(share * len(steps)))
    assert_eigenpairs(A, 4, "LA", hd.eigsh(op, 4, "LA"))
    assert second[0] < 0.9 * len(steps)
