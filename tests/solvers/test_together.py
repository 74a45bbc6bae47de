"""Several right-hand sides advance together, and each gets the answer that it would alone."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import hama_dask as hd
from hama_dask.operators.dist_matrix import DistMatrix
from hama_dask.solvers.linear import together
from tests.solvers.problems import LAYOUTS, assert_solved, convection, dominant, grid


@pytest.fixture
def products(monkeypatch):
    """The number of axes of each product's operand."""
    calls, product = [], DistMatrix._product
    monkeypatch.setattr(
        DistMatrix, "_product", lambda *a: calls.append(a[2][0].ndim) or product(*a)
    )
    return calls


def system_for(method, rng):
    if method == "minres":
        return dominant(rng, 900, hermitian=True, signs=rng.choice([-1, 1], 900))
    base = grid(30, 30) if method == "cg" else convection(30)
    return sp.csr_array(base + sp.diags_array(rng.random(900) / 9))


@pytest.mark.parametrize(
    ("method", "preconditioner"),
    [
        *(("cg", name) for name in (None, "jacobi", "amg", "ilu")),
        *(("bicgstab", name) for name in (None, "jacobi", "amg")),
        *(("minres", name) for name in (None, "jacobi")),
    ],
)
def test_each_column_stops_by_itself(method, preconditioner, anywhere, rng):
    A = system_for(method, rng)
    X = rng.standard_normal((900, 14)) * 10.0 ** rng.integers(-9, 9, 14)
    X[:, 3], start = 0, np.zeros_like(X)
    start[:, 5] = X[:, 5]
    op, B = hd.partition(A, **LAYOUTS[preconditioner == "jacobi"]), A @ X
    result = hd.solve(op, B, method, preconditioner, x0=start)
    errors = np.linalg.norm(assert_solved(A, B, result) - X, axis=0)
    assert (errors <= 1e-6 * np.linalg.norm(X, axis=0)).all()
    steps = [stage.iterations for stage in result.stages]
    alone = hd.solve(op, B[:, 7], method, preconditioner).iterations
    slack = 1 if method == "cg" else 1 + alone // 10  # The others' steps follow rounding more.
    assert steps[3] == steps[5] == 0 and abs(steps[7] - alone) <= slack


@pytest.mark.parametrize("method", ["cg", "bicgstab", "minres"])
def test_columns_share_their_products(method, products, rng):
    A = system_for(method, rng)
    result = hd.solve(hd.partition(A, 1), rng.standard_normal((900, 16)), method, "jacobi")
    assert result.iterations > 20 and products.count(1) < 3 * 16


def test_a_column_beyond_the_last_full_pack_goes_alone(products, rng):
    result = hd.solve(grid(40, 40), rng.standard_normal((1600, 17)), "cg", "jacobi", rtol=1e-8)
    assert len(products) < 4 * result.iterations


def test_auto_settles_on_one_column_and_then_shares(products, rng):
    A = hd.gallery.convection((30, 30, 30)).compute()
    X = rng.standard_normal((A.shape[0], 9))
    result = hd.solve(A, A @ X)
    np.testing.assert_allclose(result.x.compute(), X, atol=1e-5)
    assert 2 in products


def test_rows_in_other_units(products, rng):
    A = sp.diags_array(10.0 ** rng.integers(-6, 6, 900)) @ system_for("bicgstab", rng)
    X = rng.standard_normal((900, 8))
    np.testing.assert_allclose(hd.solve(A, A @ X, "bicgstab", "jacobi").x.compute(), X, atol=1e-5)
    assert products.count(2) > products.count(1) / 8


def test_a_column_that_fails_is_named_and_spares_the_others(rng):
    A = sp.block_diag([grid(20, 20), convection(10, 30.0)], format="csr")
    B = rng.standard_normal((500, 6))
    B[400:, :5] = 0
    result = hd.solve(A, B, "cg", None, check=False)
    assert result.reason == "not Hermitian"
    x = result.x.compute()
    np.testing.assert_allclose(x[:, :5], sla.spsolve(A.tocsc(), B[:, :5]), atol=1e-5)
    assert np.isfinite(x).all()


@pytest.mark.parametrize("maxiter", [0, 7])
def test_the_limit_holds_for_each_column(maxiter, rng):
    B = rng.standard_normal((900, 8))
    result = hd.solve(grid(30, 30), B, "cg", "jacobi", maxiter=maxiter, check=False)
    assert result.reason == "limit" and {s.iterations for s in result.stages} == {maxiter}


def test_a_scipy_operator_is_given_one_vector_at_a_time(rng):
    d, B = rng.uniform(1, 9, 200), rng.standard_normal((200, 8))
    A = sla.LinearOperator((200, 200), lambda v: d * v, dtype=float)
    np.testing.assert_allclose(hd.solve(A, B, "cg").x.compute(), B / d[:, None], atol=1e-6)


def test_a_pack_takes_only_the_room_that_the_trend_leaves(monkeypatch, rng):
    spare, route_for_pack = [], together.route_for_pack
    monkeypatch.setattr(
        "hama_dask.solvers.linear.programs.route_for_pack",
        lambda plan, systems: (
            spare.append(plan.equipment.spare_bytes(plan.current)) or route_for_pack(plan, systems)
        ),
    )
    solver, B = hd.Solver(hd.partition(grid(30, 30), 1), "cg", "jacobi"), rng.random((900, 8))
    solver.solve(B)
    solver.solve(B[:, 0], x0=B[:, 1])
    solver.solve(B)
    assert spare[0] - spare[-1] == 33 * B[:, 0].nbytes
