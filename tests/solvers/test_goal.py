"""Success means a right answer, however the system is written."""

import dask
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import hama_dask as hd
from tests.solvers import forms
from tests.solvers.problems import LAYOUTS, convection, grid

PROBLEMS = {
    "heat": lambda: forms.heat(11),
    "convection": lambda: forms.heat(11, drift=30),
    "steel": lambda: forms.steel(4),
    "stokes": lambda: forms.stokes(3),
}


def solved(form, expected, **layout):
    """The result, and its error in the units of the plain form."""
    result = hd.solve(hd.partition(form.A, **layout), form.b)
    error = np.linalg.norm(form.back(result.x.compute()) - expected) / np.linalg.norm(expected)
    return result, error


def check_every_form(problem, rng, count, **layout):
    plain = forms.condensed(problem)
    expected = sla.spsolve(plain.A.tocsc(), plain.b)
    usual, least = solved(plain, expected, **layout)
    for name, form in forms.rewritten(problem, rng, count):
        result, error = solved(form, expected, **layout)
        assert error <= 100 * max(least, 1e-8), name
        assert result.backward_error < 1e-6, name
        # Jacobi may finish within its trial for one form, and give way to multigrid for another.
        assert "fixed" not in name or result.iterations <= max(2 * usual.iterations, 55), name


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_form_of_a_system_is_solved_by_iterating(name, no_factoring, rng):
    check_every_form(PROBLEMS[name](), rng, 20, parts=2)


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_form_is_solved_with_defaults(name, rng):
    check_every_form(PROBLEMS[name](), rng, 10, **LAYOUTS[1])


def test_every_form_on_workers(cluster, rng):
    check_every_form(forms.heat(11), rng, 4, parts=3)


def test_every_form_from_disk(rng):
    problem = forms.heat(22, drift=5)
    with dask.config.set({"hama.memory": "3MB"}):
        assert "on disk" in repr(hd.partition(forms.condensed(problem).A, 2))
        check_every_form(problem, rng, 3, parts=2)


def test_fixed_rows_leave_the_work_to_cg(no_factoring, rng):
    problem = forms.steel(4)
    for form in forms.identity_rows(problem), forms.penalty(problem, 1e30):
        assert {stage.method for stage in hd.solve(form.A, form.b).stages} == {"cg"}


def test_a_penalty_through_a_boundary_mass_matrix(no_factoring, rng):
    A, g = grid(30, 30), rng.uniform(1, 2, 30)
    edge = sp.block_diag([abs(grid(1, 30)), sp.csr_array((870, 870))])
    expected = sla.spsolve(A[30:, 30:].tocsc(), -A[30:, :30] @ g)
    x = hd.solve(A + 1e25 * edge, 1e25 * edge @ np.r_[g, np.zeros(870)]).x.compute()
    np.testing.assert_allclose(x, np.r_[g, expected], atol=1e-5)


def test_a_negative_definite_matrix_goes_to_cg(no_factoring, rng):
    A, x = -grid(40, 40), rng.standard_normal(1600)
    result = hd.solve(A, A @ x)
    np.testing.assert_allclose(result.x, x, atol=1e-5)
    assert {stage.method for stage in result.stages} == {"cg"}


def test_the_backward_error_shows_a_wrong_row_in_any_units(rng):
    A, b, rows = grid(9, 9), rng.standard_normal(81), 10.0 ** rng.uniform(-9, 9, 81)
    x = sla.spsolve(A.tocsc(), b) + 1e-3 * (np.arange(81) == 40)
    expected = (abs(b - A @ x) / (abs(A).sum(axis=1) * abs(x).max() + abs(b))).max()
    for scale in np.ones(81), rows:
        result = hd.solve(sp.diags_array(scale) @ A, scale * b, x0=x, maxiter=0, check=False)
        assert result.backward_error == pytest.approx(expected) and not result.converged


@pytest.mark.parametrize("method", ["cg", "auto"])
def test_single_precision_follows_small_changes_of_a_large_value(method, anywhere):
    L = 1e-2 * grid(20, 20)
    A, wall = sp.csr_array(sp.eye_array(400) + L, dtype="f4"), (L @ np.full(400, 293)).astype("f4")
    bump = np.sin(np.pi * np.arange(1, 21) / 21)
    u = expected = (293 + 10 * np.outer(bump, bump).ravel()).astype("f4")
    solver, exact = hd.Solver(A, method), sla.splu(sp.csc_array(A, dtype=float))
    for _ in range(6):
        u, expected = (
            solver.solve(u + wall, x0=u).x.compute(),
            exact.solve(expected + 1.0 * wall.astype(float)),
        )
    assert u.dtype == np.float32 and 302.9 < expected.max() + 0.06 < 303
    np.testing.assert_allclose(u, expected, atol=2e-4, rtol=0)


def test_single_precision_iterates_too():
    B, c = np.float32(0.5 * np.eye(3)), np.float32([150, 150, 150.01])
    np.testing.assert_allclose(hd.iterate(B, c, x0=np.full(3, 300, "f4")).x, 2 * c, rtol=2e-7)


def neumann(rng):
    A = sp.csr_array(sp.csgraph.laplacian(abs(grid(30, 30))))
    return A, np.ones((900, 1))


def two_islands(rng):
    one, _ = neumann(rng)
    units = sp.diags_array(rng.uniform(1, 3, 1800))
    null = np.kron(np.eye(2), np.ones((900, 1))) / units.diagonal()[:, None]
    return sp.csr_array(units @ sp.block_diag([one, one]) @ units), null


@pytest.mark.parametrize("method", ["auto", "cg", "minres", "direct"])
@pytest.mark.parametrize("system", [neumann, two_islands])
def test_a_load_outside_the_range_is_named_early(system, method, rng):
    A, null = system(rng)
    consistent = A @ rng.standard_normal(A.shape[0])
    b = consistent + 1e-6 * np.linalg.norm(consistent) * null[:, 0] / np.linalg.norm(null[:, 0])
    op = hd.partition(A, 2)
    usual = hd.solve(op, consistent, method).iterations
    with pytest.raises(hd.ConvergenceError, match="not in its range") as caught:
        hd.solve(op, b, method)
    best = caught.value.result
    assert best.reason == "singular" and best.iterations <= 4 * usual + 100
    assert np.linalg.norm(b - A @ best.x.compute()) == pytest.approx(best.residual, rel=1e-2)
    # Multigrid magnifies the part outside the range, so CG turns away from the answer sooner.
    assert best.relative_residual < (1e-3 if best.preconditioner == "amg" else 2e-5)
    assert best.residual < 3 * best.history.min() or best.relative_residual < 2e-5


@pytest.mark.parametrize("system", [neumann, two_islands])
def test_a_null_space_gives_the_shortest_least_squares_answer(system, anywhere, rng):
    A, null = system(rng)
    b, Q = rng.standard_normal(A.shape[0]), np.linalg.qr(null)[0]
    expected = np.linalg.solve(A.toarray() + Q @ Q.T, b - Q @ (Q.T @ b))
    result = hd.solve(hd.partition(A, 3), b, nullspace="constant" if system is neumann else null)
    np.testing.assert_allclose(result.x, expected, atol=1e-5)
    assert result.discarded == pytest.approx(np.linalg.norm(Q.T @ b))


def test_a_wrong_null_space_is_refused(rng):
    with pytest.raises(hd.InputError, match="constant vector is not zero"):
        hd.solve(grid(5, 5), np.ones(25), nullspace="constant")


def test_a_small_shift_is_not_taken_for_a_singular_matrix(no_factoring, rng):
    A, b = neumann(rng)[0] + 1e-10 * sp.eye_array(900), rng.standard_normal(900) + 0.1
    np.testing.assert_allclose(hd.solve(A, b).x, sla.spsolve(A.tocsc(), b), rtol=1e-4)


def test_a_singular_matrix_that_is_not_symmetric(rng):
    A = sp.csr_array(sp.csgraph.laplacian(abs(convection(20)), use_out_degree=True))
    b = A @ rng.standard_normal(400)
    assert np.linalg.norm(b - A @ hd.solve(A, b).x.compute()) <= 1e-8 * np.linalg.norm(b)
    with pytest.raises(hd.ConvergenceError, match="not in its range"):
        hd.solve(A, b + 1e-3)
