"""Every method with every preconditioner, and the choice among them."""

import dask
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import hama_dask as hd
from hama_dask.solvers.linear import choices
from tests.solvers.problems import (
    LAYOUTS,
    POSITIVE_DEFINITE,
    assert_solved,
    convection,
    dominant,
    grid,
    interrupt,
    shared_matrix,
)
from tests.support import random_values, shared

METHODS = ["cg", "minres", "bicgstab", "gmres", "jacobi"]
GENERAL = ["add32", "memplus", "orsirr_1", "sherman5", "cage5", "young1c"]
NONSINGULAR = [*POSITIVE_DEFINITE, *GENERAL, "bips98_606", "gemat11", "mhd1280b", "west0479"]


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_with_each_preconditioner(method, dtype, rng):
    signs = rng.choice([-1, 1], 90) if method == "minres" else 1
    A = dominant(rng, 90, dtype, hermitian=method not in ("bicgstab", "gmres"), signs=signs)
    b, op = random_values(rng, 90, dtype), hd.partition(A, **LAYOUTS[1])
    for preconditioner in (None, "jacobi", "ilu", "chebyshev"):
        result = hd.solve(op, b, method, preconditioner)
        assert_solved(A, b, result)
        assert result.method == method
        # No restart was needed to repair a wrong estimate. Small rows may take a few steps more.
        assert (result.history[:-4] > 1e-9 * np.linalg.norm(b)).all()
    for preconditioner in ("jacobi", "ilu"):
        assert_solved(A.T, b, hd.solve(op.T, b, method, preconditioner))
        assert_solved(A.conj().T, b, hd.solve(op.H, b, method, preconditioner))


@pytest.mark.parametrize("method", METHODS[1:])
def test_workers_give_the_same_bits_as_threads(method, cluster, rng):
    A, b = dominant(rng, 90, hermitian=method == "minres"), rng.standard_normal((90, 2))
    for layout in LAYOUTS:
        x = assert_solved(A, b, hd.solve(hd.partition(A, **layout), b, method, "ilu"))
        with dask.config.set(scheduler="threads"):
            np.testing.assert_array_equal(
                hd.solve(hd.partition(A, **layout), b, method, "ilu").x, x
            )


@pytest.mark.parametrize("method", ["minres", "bicgstab", "gmres"])
def test_iterates_are_scipys(method, rng):
    A = grid(9, 9) - 0.7 * sp.eye_array(81) if method == "minres" else convection(9)
    b = rng.standard_normal(81)
    limit = {"restart": 4, "maxiter": 3} if method == "gmres" else {"maxiter": 12}
    expected, _ = getattr(sla, method)(A, b, rtol=1e-14, **limit)
    options = {"restart": 4} if method == "gmres" else {}
    result = hd.solve(A, b, method, None, maxiter=12, check=False, **options)
    np.testing.assert_allclose(result.x, expected, atol=1e-7)


@pytest.mark.parametrize("name", [*POSITIVE_DEFINITE, *GENERAL])
def test_iterative_methods_solve_real_matrices(name, rng):
    A = shared_matrix(name)
    b = np.column_stack([A @ np.ones(A.shape[0]), rng.standard_normal(A.shape[0])])
    method = "cg" if name in POSITIVE_DEFINITE else "bicgstab"
    assert_solved(A, b[:, 0], hd.solve(A, b[:, 0], method))
    assert_solved(A, b, hd.solve(hd.partition(A, parts=2), b, method))


def test_memplus_with_its_own_right_hand_side():
    A, b = shared_matrix("memplus"), scipy.io.mmread(shared("rhs/memplus_rhs1.mtx.gz"))
    assert_solved(A, b, hd.solve(A, b))


@pytest.mark.parametrize("name", NONSINGULAR)
def test_defaults_solve_every_real_matrix_about_as_well_as_superlu(name, rng):
    A = shared_matrix(name)
    x = rng.standard_normal(A.shape[0])
    b = A @ x
    direct = np.linalg.norm(sla.spsolve(sp.csc_array(A), b) - x)
    error = np.linalg.norm(hd.solve(A, b).x.compute() - x)
    assert error <= max(1e-6 * np.linalg.norm(x), 10 * direct)


def test_a_method_that_is_added_is_the_one_that_runs(monkeypatch, rng):
    calls = []

    def counted(*arguments):
        calls.append(1)
        return choices.METHODS["cg"].improve(*arguments)

    monkeypatch.setitem(choices.METHODS, "mine", choices.Method(counted, 2, hermitian=True))
    result = hd.solve(grid(9, 9), rng.standard_normal(81), "mine")
    assert calls and {stage.method for stage in result.stages} == {"mine"}


def test_auto_moves_on_and_says_what_ran(no_factoring, rng):
    A, b = grid(12, 12) - 1.3 * sp.eye_array(144), rng.standard_normal(144)
    result = hd.solve(A, b)
    assert_solved(A, b, result)
    assert [(s.method, s.reason) for s in result.stages] == [
        ("cg", "not positive definite"),
        ("minres", "converged"),
    ]
    assert sum(s.iterations for s in result.stages) == result.iterations


def test_a_huge_row_does_not_hide_asymmetry(no_factoring, rng):
    A = convection(8).tolil()
    A[0, 0] = 1e20
    assert hd.solve(A, rng.standard_normal(64)).stages[0].method == "bicgstab"


@pytest.mark.parametrize("method", ["auto", *METHODS])
def test_edge_cases(method, no_factoring, rng):
    A, b = dominant(rng, 40, hermitian=True), rng.standard_normal(40)
    result = hd.solve(A, np.zeros(40), method, x0=b)
    assert result.iterations == 0 and not result.x.compute().any()
    for maxiter in (0, 1):
        result = hd.solve(A, b, method, maxiter=maxiter, check=False)
        assert (result.reason, result.iterations) == ("limit", maxiter)
        assert result.residual == pytest.approx(np.linalg.norm(b - A @ result.x.compute()))
    assert hd.solve(3 * sp.eye_array(40), b, method).iterations == 0
    assert hd.solve(np.zeros((0, 0)), np.zeros(0), method).x.shape == (0,)
    for scale in (1e-200, 1e200):
        assert_solved(A * scale, b, hd.solve(A * scale, b, method))
    small = dominant(rng, 3, hermitian=True)
    assert_solved(small, b[:3], hd.solve(hd.partition(small, parts=5), b[:3], method, "ilu"))
    with pytest.raises(hd.ConvergenceError):
        hd.solve([[1.0, 1], [1, 1]], [1.0, 0], method)


@pytest.mark.parametrize("method", ["auto", "minres", "bicgstab", "gmres"])
def test_singular_but_consistent_and_zero_diagonal(method, rng):
    A = sp.csgraph.laplacian(abs(grid(7, 7)))
    b = A @ rng.standard_normal(49)
    assert_solved(A, b, hd.solve(A, b, method))
    swap = np.array([[0.0, 2], [2, 0]])
    np.testing.assert_allclose(hd.solve(swap, [2.0, 0], method).x, [0, 1], atol=1e-8)


def test_failure_of_auto_lists_the_attempts(no_factoring, rng):
    A = sp.csgraph.laplacian(abs(convection(7)))
    with pytest.raises(hd.ConvergenceError, match=r"It tried bicgstab with jacobi .* with ilu"):
        hd.solve(A, rng.standard_normal(49))


def test_single_precision_and_dense(rng):
    A, b = dominant(rng, 70, np.float32).toarray(), random_values(rng, 70, np.float32)
    for method in ("auto", "gmres"):
        assert assert_solved(A, b, hd.solve(A, b, method), 1e-4).dtype == np.float32
    A, b = A.astype(float), b.astype(float)
    assert_solved(A, b, hd.solve(hd.partition(A, **LAYOUTS[1]), b, preconditioner="ilu"))


def test_columns_meet_their_own_tolerances(no_factoring, rng):
    A, b = convection(8), rng.standard_normal((64, 3)) * [1e-9, 0, 1e9]
    result = hd.solve(A, b)
    assert hd.solve(A, b, x0=assert_solved(A, b, result)).iterations == 0
    with pytest.raises(hd.ConvergenceError, match="column 0 of b"):
        hd.solve(A, b, maxiter=2)


@pytest.mark.parametrize("method", ["auto", *METHODS])
def test_goes_on_from_the_state_of_any_step(method, no_factoring, monkeypatch, rng):
    A = grid(12, 12) + (-1.3 if method == "auto" else 0.5) * sp.eye_array(144)
    op, b = hd.partition(A, parts=3), rng.standard_normal((144, 2))
    names = method, "auto" if method == "auto" else "jacobi"
    whole = hd.solve(op, b, *names)
    steps = sum(stage.iterations for stage in whole.stages)
    second = interrupt(monkeypatch, at=steps * 4 // 5)
    result = hd.solve(op, b, *names)
    assert_solved(A, b, result)
    assert second[0] < 0.7 * steps
    assert [s.method for s in result.stages] == [s.method for s in whole.stages]


def test_the_budget_shortens_the_restart_or_refuses(rng):
    A, b = convection(100, wind=0.1) + sp.eye_array(10_000), rng.standard_normal(10_000)
    op = hd.partition(A)
    with dask.config.set({"hama.memory": "2MB"}):
        assert_solved(A, b, hd.solve(op, b, "gmres"))
        with pytest.raises(hd.BudgetError, match="gmres"):
            hd.solve(op, b, "gmres", restart=100)
        with pytest.raises(hd.BudgetError, match="ilu"):
            hd.solve(op, b, preconditioner="ilu")


def test_a_checkpoint_carries_on(tmp_path, rng):
    A, b = convection(12), rng.standard_normal((144, 2))
    hd.solve(A, b, "gmres", None, maxiter=20, check=False, checkpoint=tmp_path)
    result = hd.solve(A, b, "gmres", None, checkpoint=tmp_path)
    assert_solved(A, b, result)
    assert result.history[0] < 0.5 * np.linalg.norm(b)


def test_a_dominant_diagonal_keeps_jacobi_through_a_slow_start(no_factoring, rng):
    n = 20_000
    rows = np.repeat(np.arange(n), rng.integers(1, 18, n))
    columns = (rows + rng.integers(-700, 700, len(rows))) % n
    W = sp.csr_array((rng.random(len(rows)), (rows, columns)), (n, n))
    A = sp.csr_array(sp.diags_array(1.003 * (W + W.T).sum(axis=1)) - W - W.T)
    assert hd.solve(A, rng.random(n) - 0.5, rtol=1e-4).preconditioner == "jacobi"
