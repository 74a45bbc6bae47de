"""Success means that x is right, and ``error_estimate`` says how right."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import hama_dask as hd
from benchmarks.hard_cases import KINDS, Case, Reference, diffusion
from tests.solvers.problems import grid


def assert_right(case, result):
    reference = Reference(case.A, case.b)
    error = reference.error(result.x.compute())
    assert result.converged and error <= reference.allowed(case.x0)
    assert error <= 100 * result.error_estimate


def sealed(leak=1.0, side=48):
    k = np.ones((side, side))
    k[10:14], k[30:34] = 1e-8, 1e-8 * leak
    return Case(*diffusion(k))


def after_a_leak():
    old = sealed()
    return sealed(3)._replace(x0=Reference(old.A, old.b).exact)


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_hard_cases_are_right_without_factors(kind, parts, no_factoring):
    case = kind(4000, np.random.default_rng([parts, KINDS.index(kind)]))
    if case.earlier is None:
        assert_right(case, hd.solve(hd.partition(case.A, parts), case.b, x0=case.x0))
    else:
        solver = hd.Solver(hd.partition(case.earlier, parts))
        assert_right(case, solver.with_values(case.A).solve(case.b))


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        ("auto", "auto"),
        ("direct", "auto"),
        *((method, "amg") for method in ("cg", "minres", "bicgstab", "gmres")),
        *(("cg", name) for name in ("jacobi", "ilu", "chebyshev")),
        ("minres", "jacobi"),
        ("bicgstab", "ilu"),
    ],
)
def test_every_method_sees_behind_a_seal(names, warm):
    case = after_a_leak() if warm else sealed()
    assert_right(case, hd.solve(case.A, case.b, *names, x0=case.x0))


def test_a_warm_start_on_workers(cluster):
    case = after_a_leak()
    assert_right(case, hd.solve(hd.partition(case.A, 3), case.b, "cg", "amg", x0=case.x0))


@pytest.mark.parametrize("preconditioner", ["amg", "jacobi"])
def test_columns_that_advance_together_see_behind_a_seal(preconditioner, rng):
    case, scales = after_a_leak(), rng.uniform(1, 2, 8)
    result = hd.solve(
        case.A, np.outer(case.b, scales), "cg", preconditioner, np.outer(case.x0, scales)
    )
    exact = Reference(case.A, case.b).exact
    np.testing.assert_allclose(result.x, np.outer(exact, scales), atol=1e-5, rtol=0)


def test_a_method_that_cannot_reach_the_answer_says_so():
    case = after_a_leak()
    with pytest.raises(hd.ConvergenceError, match="x may still be far from right"):
        hd.solve(case.A, case.b, "jacobi", x0=case.x0, maxiter=200)


@pytest.mark.parametrize("names", [(), ("cg", "jacobi"), ("cg", "amg")])
def test_small_changes_on_a_large_background_add_up(names):
    K, _ = diffusion(np.ones((60, 60)), walls=0)
    A, heat = sp.eye_array(3600) + 0.01 * K, 5e-5 * (np.arange(3600) == 1830)
    solver, u = hd.Solver(A, *names), np.full(3600, 300.0)
    for _ in range(20):
        u = solver.solve(u + heat, x0=u).x.compute()
    assert (u - 300).sum() == pytest.approx(20 * heat.sum(), rel=1e-2)


def test_a_start_that_earlier_solves_foretell_takes_one_step_unless_it_hides_an_error(anywhere):
    A, b = sealed()[:2]
    solver, u, steps = hd.Solver(A, "cg", "amg"), np.zeros(len(b)), []
    hidden = 1e-12 * abs(b).max() * (np.arange(len(b)) // 48 == 20)
    for time in range(1, 9):
        case = Case(A, time * b + (time == 8) * hidden, u)
        assert_right(case, result := solver.solve(case.b, x0=u))
        u, steps = result.x.compute(), [*steps, result.iterations]
    assert min(steps) <= 1 < steps[-1]


def test_iterate_follows_a_small_change_and_refuses_a_hidden_error():
    B, c = sp.diags_array([0.5, 0.9]), np.array([150, 30 + 1e-7])
    result = hd.iterate(B, c, x0=[300.0, 300])
    assert result.x.compute()[1] - 300 == pytest.approx(1e-6, rel=1e-3)
    assert result.error_estimate < 1e-10
    assert not hd.iterate(sp.diags_array([0.5, 1 - 1e-9]), [1, 1e-9], check=False).converged


def test_a_named_tolerance_decides_alone_unless_it_is_tighter():
    case = after_a_leak()
    for loose in {"rtol": 1e-6}, {"atol": 1e-6}:
        result = hd.solve(case.A, case.b, "cg", x0=case.x0, **loose)
        assert result.iterations == 0 and np.isnan(result.error_estimate)
    assert_right(case, hd.solve(case.A, case.b, "cg", x0=case.x0, rtol=9e-9))


def test_a_solver_learns_that_no_error_can_hide(rng):
    A, b = grid(20, 20), rng.standard_normal(400)
    result = hd.Solver(A, "cg", "jacobi").solve(b)
    assert_right(Case(A, b), result)
    assert result.iterations < 0.8 * hd.solve(A, b, "cg", "jacobi").iterations


def test_an_operator_is_held_to_the_same_rule():
    case = sealed(side=40)
    scaled = sla.aslinearoperator(sp.diags_array(1 / case.A.diagonal()))
    assert_right(case, hd.solve(sla.aslinearoperator(case.A), case.b, preconditioner=scaled))


@pytest.mark.parametrize("method", ["cg", "minres"])
def test_the_matrix_is_not_blamed_for_the_preconditioner(method, rng):
    M = sp.diags_array(rng.choice([-1.0, 1], 400))
    result = hd.solve(grid(20, 20), rng.standard_normal(400), method, M, check=False)
    assert result.reason == "preconditioner not definite"
