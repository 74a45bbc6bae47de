import dask
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp

import hama_dask as hd
from tests.solvers.problems import LAYOUTS, assert_solved, dominant, grid
from tests.support import random_values


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("n", [60, 400])
def test_a_matrix_with_no_diagonal(n, dtype, anywhere, rng):
    A, x = dominant(rng, n, dtype)[rng.permutation(n)], random_values(rng, (n, 2), complex)
    for method in "direct", "auto":
        result = hd.solve(hd.partition(A.T, **LAYOUTS[1]).T, A @ x, method)
        np.testing.assert_allclose(result.x, x, atol=1e-12)
        assert result.method == "direct"


@pytest.mark.parametrize("diagonal", [1e-3, 1e-14])
def test_an_indefinite_matrix_with_a_positive_diagonal(diagonal, rng):
    A, b = grid(25, 36) - (4 - diagonal) * sp.eye_array(900), rng.standard_normal(900)
    np.testing.assert_allclose(
        assert_solved(A, b, hd.solve(A, b)), np.linalg.solve(A.toarray(), b), rtol=1e-5
    )


def dense_system(kind, dtype, rng, n=170):
    G = random_values(rng, (n, n), dtype)
    gram = G @ G.conj().T
    A = G if kind == "general" else gram + gram.conj().T + np.eye(n)
    if kind == "indefinite":
        A -= A.diagonal().real.min() / 2 * np.eye(n)
    if kind == "identity rows":
        A[::9] = np.eye(n)[::9]
    return A


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("kind", ["general", "definite", "indefinite", "identity rows"])
def test_dense_matrices_and_their_sums(kind, dtype, anywhere, rng):
    A, x = dense_system(kind, dtype, rng), random_values(rng, (170, 2), complex)
    for layout in LAYOUTS:
        op = hd.partition(A, **layout)
        for form, dense in (op, A), (op.H, A.conj().T), (2 * op + hd.eye(170), 2 * A + np.eye(170)):
            result = hd.solve(form, dense @ x, "direct")
            np.testing.assert_allclose(result.x, x, atol=1e-8)
            assert result.iterations == 1


@pytest.mark.parametrize("method", ["auto", "direct"])
def test_a_dense_matrix_in_mixed_units(method, no_factoring, rng):
    rows, columns = 10.0 ** rng.integers(-8, 8, (2, 170))
    A = rows[:, None] * (dense_system("definite", float, rng) + 99 * np.eye(170)) * columns
    x = rng.standard_normal(170)
    result = hd.solve(hd.partition(A, 3), A @ (x / columns), method)
    np.testing.assert_allclose(result.x * columns, x, atol=1e-6)
    assert result.method == ("cg" if method == "auto" else method)


def test_a_dense_semidefinite_matrix(rng):
    G = rng.standard_normal((170, 90))
    A, b = G @ G.T, G @ rng.standard_normal(90)
    assert_solved(A, b, hd.solve(A, b, "direct"))
    assert hd.solve(A, b + 1, "direct", check=False).reason == "singular"


def test_an_answer_at_the_rounding_level_succeeds_unless_rtol_asks_for_more(rng):
    A, b = scipy.linalg.hilbert(9), rng.standard_normal(9)
    result = hd.solve(A, b)
    np.testing.assert_allclose(result.x, scipy.linalg.invhilbert(9) @ b, rtol=1e-3)
    assert result.relative_residual > 1e-8 and result.backward_error < 1e-15
    assert hd.solve(A, b, rtol=1e-9, check=False).reason == "stagnation"


def test_factors_that_do_not_fit_are_never_made(monkeypatch, rng):
    A, b = dominant(rng, 6000), rng.standard_normal(6000)
    monkeypatch.delattr("hama_dask.direct.branch.Bench.factor")
    with dask.config.set({"hama.memory": "20MB"}):
        with pytest.raises(hd.BudgetError, match="direct"):
            hd.solve(A, b, "direct")
        assert_solved(A, b, hd.solve(A, b))


def test_auto_does_not_order_a_matrix_whose_factors_cannot_pay(monkeypatch, rng):
    """Couplings at random within a band fill all of it."""
    n = 40_000
    monkeypatch.delattr("hama_dask.direct.analysis.ordered")
    rows = np.repeat(np.arange(n), 8)
    columns = (rows + rng.integers(1, 900, len(rows))) % n
    W = sp.csr_array((rng.random(len(rows)), (rows, columns)), (n, n))
    A = sp.csr_array(sp.diags_array(1.01 * (W + W.T).sum(axis=1)) - W - W.T)
    B = random_values(rng, (n, 10), complex)  # These go in turn, and each reconsiders factoring.
    assert_solved(A, B, hd.solve(A, B, rtol=1e-4), 1e-4)


def test_all_peers_agree_that_factors_pay(anywhere, rng):
    A, b = grid(210, 210) - 0.5 * sp.eye_array(210**2), rng.standard_normal(210**2)
    result = hd.solve(hd.partition(A, 3), b)
    assert_solved(A, b, result)
    assert result.method == "direct" and result.stages[0].iterations < 1000
