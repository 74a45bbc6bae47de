import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import hama_dask as hd
from tests.solvers.problems import (
    POSITIVE_DEFINITE,
    assert_solved,
    convection,
    dominant,
    grid,
    shared_matrix,
)
from tests.support import random_values


@pytest.mark.parametrize("name", POSITIVE_DEFINITE)
def test_takes_about_as_many_iterations_as_scipy(name, rng):
    A = shared_matrix(name)
    b = A @ rng.standard_normal(A.shape[0])
    for preconditioner, M in [("jacobi", sp.diags_array(1 / A.diagonal())), (None, None)]:
        if name == "mhd4800b" and M is None:
            continue  # Neither converges in reasonable time.
        steps = []
        assert sla.cg(A, b, rtol=1e-8, M=M, callback=steps.append)[1] == 0
        result = hd.solve(A, b, "cg", preconditioner, rtol=1e-8)
        assert_solved(A, b, result)
        # Rows that are small beside the others must converge too, which SciPy does not ask.
        most = 1.5 if preconditioner else 2.5
        assert 0.9 * len(steps) - 2 <= result.iterations <= most * len(steps) + 2


@pytest.mark.parametrize(
    ("matrix", "vector", "expected"),
    [
        ("float32", "float32", "float32"),
        ("float32", "float64", "float64"),
        ("complex128", "float64", "complex128"),
        ("float64", "complex128", "complex128"),
    ],
)
def test_dtypes(matrix, vector, expected, rng):
    A, b = dominant(rng, 60, matrix, hermitian=True), random_values(rng, 60, vector)
    result = hd.solve(A, b, "cg")
    assert result.x.dtype == expected
    assert_solved(A, b, result, 1e-4 if expected == "float32" else 1e-8)


@pytest.mark.parametrize("method", ["cg", "minres"])
def test_a_matrix_that_is_not_symmetric_is_named_soon(method, rng):
    result = hd.solve(convection(30, 5.0), rng.standard_normal(900), method, "none", check=False)
    assert result.reason == "not Hermitian" and result.iterations < 900


def test_unit_rows_for_a_boundary_do_no_harm(rng):
    A, b = grid(9, 9).tolil(), rng.standard_normal(81)
    A[0], b[0] = np.eye(81)[0], 0
    result = hd.solve(A, b, "cg")
    assert_solved(A, b, result)
    assert result.relative_residual == pytest.approx(result.residual / np.linalg.norm(b))


def test_integers_are_solved_in_double_precision():
    x = hd.solve(np.array([[4, 1], [1, 3]]), [1, 2], "cg").x.compute()
    np.testing.assert_allclose(x, [1 / 11, 7 / 11])


@pytest.mark.parametrize(
    ("A", "reason"),
    [
        ([[1.0, 1], [1, -5]], "not positive definite"),
        ([[0.0, 0], [0, 0]], "singular"),
        ([[1.0, 0], [0, np.nan]], "NaN"),
    ],
)
def test_says_why_it_failed(A, reason):
    with pytest.raises(hd.ConvergenceError, match=reason) as caught:
        hd.solve(A, [1.0, 1.0], "cg", None)
    assert caught.value.result.reason == reason
    assert not hd.solve(A, [1.0, 1.0], "cg", None, check=False).converged
