import dask
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import hama_dask as hd
from tests.solvers import forms
from tests.solvers.problems import assert_solved, grid


def assert_right(A, b, result):
    x, expected = assert_solved(A, b, result), sla.spsolve(sp.csc_array(A), b)
    assert np.linalg.norm(x - expected) <= 1e-5 * np.linalg.norm(expected)
    assert result.preconditioner == "amg"


def test_auto_finds_the_blocks(no_factoring):
    steps = []
    for refinements in 4, 5:
        A, b, _ = forms.condensed(forms.stokes(refinements))
        result = hd.solve(A, b)
        np.testing.assert_allclose(result.x, sla.spsolve(A.tocsc(), b), atol=1e-2)
        assert (result.method, result.preconditioner) == ("minres", "amg")
        steps.append(result.iterations)
    assert steps[1] <= 1.4 * steps[0]


@pytest.mark.parametrize("name", forms.SADDLE_POINTS)
def test_each_kind_takes_few_steps(name, anywhere):
    A, b, _ = forms.condensed(forms.SADDLE_POINTS[name](5))
    result = hd.solve(hd.partition(A, 3), b, preconditioner="amg", rtol=1e-9)
    assert_right(A, b, result)
    assert result.iterations <= (160 if name in ("Stokes", "Oseen") else 100)


@pytest.mark.parametrize("name", forms.SADDLE_POINTS)
def test_the_way_it_is_written_does_not_matter(name, no_factoring, rng):
    problem = forms.SADDLE_POINTS[name](4)
    plain = forms.condensed(problem)
    expected, steps = sla.spsolve(plain.A.tocsc(), plain.b), hd.solve(plain.A, plain.b).iterations
    ones, field = np.ones(len(expected)), np.where(plain.A.diagonal() > 0, 1e6, -1e-3)
    order = rng.permutation(len(expected))
    for A, b, back in (
        forms.identity_rows(problem),
        forms.penalty(problem, 1e30),
        forms.in_units(plain, -ones, ones),
        forms.in_units(plain, field, ones),
        forms.in_units(plain, field, field),
        (plain.A[order][:, order], plain.b[order], lambda x: x[np.argsort(order)]),
    ):
        result = hd.solve(A, b)
        error = back(result.x.compute()) - expected
        assert np.linalg.norm(error) <= 1e-5 * np.linalg.norm(expected)
        # Rows that are magnified need more digits to meet the same tolerance.
        assert result.preconditioner == "amg" and result.iterations <= 3 * steps


@pytest.mark.parametrize("name", ["Darcy", "Oseen", "ties"])
def test_complex_matrices_and_several_columns(name, rng):
    A = forms.condensed(forms.SADDLE_POINTS[name](4)).A
    X = rng.standard_normal((A.shape[0], 9))
    result = hd.solve(hd.partition(A, 2), A @ X, preconditioner="amg", rtol=1e-11)
    np.testing.assert_allclose(result.x, X, atol=1e-4)
    phases = sp.diags_array(np.exp(1j * rng.uniform(0, 6, A.shape[0])))
    A = phases.conj() @ A @ phases
    result = hd.solve(hd.partition(A, 2), A @ X[:, 0], preconditioner="amg", rtol=1e-11)
    np.testing.assert_allclose(result.x, X[:, 0], atol=1e-4)
    assert len(result.stages) == 1


@pytest.mark.parametrize("reynolds", [0, 50])
def test_a_pressure_that_is_free_by_a_constant(reynolds, no_factoring, rng):
    problem = forms.stokes(4, reynolds)
    A = forms.condensed(problem._replace(fixed=problem.fixed[:-1])).A
    x, velocity = rng.standard_normal(A.shape[0]), A.diagonal() > 0
    error = hd.solve(A, A @ x, rtol=1e-10).x.compute() - x
    assert abs(error[velocity]).max() < 1e-6 and np.ptp(error[~velocity]) < 1e-3
    assert abs(error).max() < 100


def test_a_product_that_would_fill_is_left_out(rng):
    B = sp.random_array((600, 2000), density=0.06, rng=rng)
    A = sp.block_array([[sp.diags_array(rng.uniform(1, 2, 2000)), B.T], [B, None]], format="csr")
    solver, b = hd.Solver(A, preconditioner="amg"), rng.standard_normal(2600)
    assert str(solver).count("complexity") == 1
    assert_right(A, b, solver.solve(b))


def test_it_is_kept_in_a_budget_that_holds_it(no_factoring):
    K, D = grid(250, 250), sp.eye_array(250) - sp.eye_array(250, k=1)
    B = sp.hstack([sp.kron(sp.eye_array(250), D), sp.kron(D, sp.eye_array(250))])
    A = sp.block_array([[sp.block_diag([K, K]), B.T], [B, None]], format="csr")
    with dask.config.set({"hama.memory": "120MB"}):
        result = hd.solve(A, b := np.ones(A.shape[0]), maxiter=300)
    assert_solved(A, b, result)
    assert result.preconditioner == "amg"


def test_it_is_refused_where_it_does_not_fit():
    A, b, _ = forms.condensed(forms.darcy(7))
    with dask.config.set({"hama.memory": "30MB"}), pytest.raises(hd.BudgetError, match="amg"):
        hd.solve(A, b, "minres", "amg")


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_entries_whose_squares_are_out_of_range(factor, no_factoring, rng):
    A = factor * forms.condensed(forms.stokes(4, step=1e-5)).A
    x = rng.standard_normal(A.shape[0])
    assert np.linalg.norm(hd.solve(A, A @ x).x.compute() - x) <= 1e-4 * np.linalg.norm(x)
