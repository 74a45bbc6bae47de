"""Solvers that keep their set-up, composed operators, and the caller's own pieces."""

import gc
import weakref

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import hama_dask as hd
from hama_dask.direct import analysis, ordering
from hama_dask.solvers.linear import equipment, factoring
from tests.bsp.systems import eventually, scheduler_keys
from tests.solvers.problems import LAYOUTS, assert_solved, convection, dominant, grid
from tests.support import random_sparse, random_values


class Exact:
    """A block preconditioner's factory, which notes each call in a file that workers share."""

    def __init__(self, log):
        self.log = log

    def __call__(self, block):
        with self.log.open("a") as file:
            file.write(".")
        return sla.splu(block.tocsc()).solve


def test_a_second_solve_does_no_set_up(anywhere, rng, tmp_path):
    A, log = grid(14, 13), tmp_path / "log"
    solver = hd.Solver(hd.partition(A, 3), preconditioner=hd.BlockPreconditioner(Exact(log)))
    assert log.read_text() == "..."
    for b in rng.standard_normal((3, 182)):
        np.testing.assert_allclose(solver.solve(b).x, sla.spsolve(A, b), atol=1e-6)
    assert log.read_text() == "..."
    assert "cg with given" in str(solver)


@pytest.mark.parametrize("preconditioner", ["auto", "ilu", "chebyshev"])
def test_the_analysis_and_the_preconditioner_are_made_once(preconditioner, monkeypatch, rng):
    A = convection(20)
    solver = hd.Solver(hd.partition(A, 3), preconditioner=preconditioner)
    for module, name in (
        (equipment, "Analysis"),
        (equipment, "Setting"),
        (factoring, "Factorisation"),
    ):
        monkeypatch.delattr(module, name)
    for b in rng.standard_normal((2, 400)):
        assert_solved(A, b, solver.solve(b))


def test_dropping_a_solver_frees_what_it_built(rng):
    made = []

    def factory(block):
        made.append(weakref.ref(inverse := 1 / block.diagonal()))
        return lambda r: inverse * r

    gc.disable()
    try:
        solver = hd.Solver(hd.partition(grid(9, 9), 2), "cg", hd.BlockPreconditioner(factory))
        result = solver.solve(rng.standard_normal(81))
        assert all(inverse() is not None for inverse in made)
        del solver
        assert result.converged and all(inverse() is None for inverse in made)
    finally:
        gc.enable()


def test_dropping_a_solver_leaves_nothing_on_the_cluster(cluster, rng):
    keys = scheduler_keys(cluster)
    hd.Solver(grid(9, 9), nullspace=None, near_nullspace=np.ones(81)).solve(rng.standard_normal(81))
    eventually(lambda: gc.collect() >= 0 and scheduler_keys(cluster) <= keys)


def test_new_values_leave_the_old_solver_as_it_was(anywhere, rng):
    A, b = dominant(rng, 200), rng.standard_normal(200)
    B = sp.csr_array((A.data * rng.uniform(0.9, 1.1, A.nnz), A.indices, A.indptr))
    first = hd.Solver(hd.partition(A, 3), "bicgstab", "ilu")
    second = first.with_values(B)
    assert_solved(B, b, second.solve(b))
    assert_solved(A, b, first.solve(b))
    np.testing.assert_allclose(second.operator @ b, B @ b)
    with pytest.raises(hd.ShapeError, match="new matrix"):
        first.with_values(A[1:, 1:])


def test_new_values_are_factored_in_the_old_order_if_the_pattern_allows(rng, monkeypatch):
    orderings = []
    monkeypatch.setattr(analysis, "ordered", lambda *a: orderings.append(0) or ordering.ordered(*a))
    A, b = grid(60, 60), rng.standard_normal(3600)
    skewed = sp.csr_array((A.data * rng.uniform(0.9, 1.1, A.nnz), A.indices, A.indptr))
    solver = hd.Solver(A, "direct")
    for B, count in (skewed, 1), (1j * skewed, 1), (A @ A, 2), (A @ A + A, 2):
        solver = solver.with_values(B)
        np.testing.assert_allclose(solver.solve(b).x, sla.spsolve(B.tocsc(), b), 1e-6)
        assert len(orderings) == count


def test_new_values_are_factored_on_workers_too(cluster, rng):
    A, b = grid(60, 60), rng.standard_normal(3600)
    skewed = sp.csr_array((A.data * rng.uniform(0.9, 1.1, A.nnz), A.indices, A.indptr))
    solver = hd.Solver(hd.partition(A, 2), "direct")
    for B in skewed, A @ A:
        solver = solver.with_values(B)
        np.testing.assert_allclose(solver.solve(b).x, sla.spsolve(B.tocsc(), b), 1e-6)


@pytest.mark.parametrize("parts", [1, 3])
def test_new_values_with_a_nan_are_refused_as_a_new_solver_refuses_them(parts):
    A, b = grid(60, 60), np.ones(3600)
    solver, B = hd.Solver(hd.partition(A, parts), "direct"), A.copy()
    B.data[7] = np.nan
    for spoilt in solver.with_values(B), hd.Solver(B, "direct"):
        with pytest.raises(hd.ConvergenceError, match="NaN"):
            spoilt.solve(b)


def test_a_failed_call_does_not_spoil_the_solver(rng):
    A, b = grid(9, 9), rng.standard_normal(81)
    solver = hd.Solver(hd.partition(A, 2), "cg", rtol=1e-11)
    with pytest.raises(hd.InputError, match="NaN"):
        solver.solve(b * np.nan)
    assert_solved(A, b, solver.solve(b), 1e-11)
    assert_solved(A, 1j * b, solver.solve(1j * b), 1e-11)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_composed_operators_multiply_and_solve(layout, anywhere, rng):
    k, m = convection(7), dominant(rng, 49, complex)
    K, eye = hd.partition(k, **layout), sp.eye_array(49)
    M, x = hd.partition(m, like=K), random_values(rng, 49, complex)
    for composed, formed in [
        (M + 0.1 * K, m + 0.1 * k),
        ((2j * K - M.T).H / 3, (2j * k - m.T).conj().T / 3),
        (K.T @ K + hd.eye(49), k.T @ k + eye),
        (2 * hd.eye(49) - K @ (-M), 2 * eye + k @ m),
    ]:
        np.testing.assert_allclose(composed @ x, formed @ x)
        np.testing.assert_allclose(x @ composed, x @ formed)
        np.testing.assert_allclose(hd.solve(composed, formed @ x).x, x, atol=1e-5)


def test_every_method_takes_a_composed_operator(rng, tmp_path):
    k, b = random_sparse(rng, (60, 25), 0.3), rng.standard_normal(60)
    K, dense = hd.partition(k, 3), k.toarray()
    expected = np.linalg.lstsq(dense, b)[0]
    np.testing.assert_allclose(hd.solve(K.T @ K, k.T @ b).x, expected, atol=1e-6)
    np.testing.assert_allclose(hd.lstsq(K + K, b).x, expected / 2, atol=1e-6)
    values = np.linalg.svd(dense, compute_uv=False)
    np.testing.assert_allclose(hd.eigsh(K.T @ K, 2)[0], values[1::-1] ** 2)
    np.testing.assert_allclose(hd.svds(3 * K, 2)[1], 3 * values[:2])
    hd.solve(K.T @ K, k.T @ b, checkpoint=tmp_path)
    with pytest.raises(hd.InputError, match="its matrix differs"):
        hd.solve(2 * (K.T @ K), k.T @ b, checkpoint=tmp_path)


def test_operators_that_do_not_fit_are_named():
    K = hd.partition(grid(6, 6), 2)
    with pytest.raises(hd.InputError, match="like=K"):
        K + hd.partition(grid(6, 6), 3)
    with pytest.raises(hd.ShapeError):
        K + hd.eye(5)
    with pytest.raises(hd.InputError, match=r"hd\.eye"):
        K + 2


@pytest.mark.parametrize(
    "options", [("direct",), ("cg", "ilu"), ("cg", hd.BlockPreconditioner(lambda block: np.copy))]
)
def test_what_reads_entries_refuses_a_product(options):
    K = hd.partition(grid(6, 5), 2)
    with pytest.raises(hd.InputError, match="need a matrix, or a sum"):
        hd.solve(K.T @ K, np.ones(30), *options)


def test_a_matrix_as_the_inverse(anywhere, rng):
    A, b = convection(8), rng.standard_normal(64)
    result = hd.solve(hd.partition(A, 3), b, preconditioner=np.linalg.inv(A.toarray()))
    assert_solved(A, b, result)
    assert (result.iterations, result.preconditioner) == (1, "given")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_scipy_operators_work_in_the_callers_order(layout, rng):
    A, b = convection(9), rng.standard_normal(81)
    inverse = sla.LinearOperator(A.shape, sla.splu(A.tocsc()).solve)
    result = hd.solve(hd.partition(A, **layout), b, preconditioner=inverse)
    assert_solved(A, b, result)
    assert result.iterations == 1
    assert_solved(A, b, hd.solve(sla.LinearOperator(A.shape, lambda x: A @ x), b))
    np.testing.assert_allclose(
        hd.lstsq(sla.aslinearoperator(A[:, :30]), A[:, :30] @ b[:30]).x, b[:30], atol=1e-5
    )


def test_scipy_operators_are_refused_on_a_cluster(cluster):
    with pytest.raises(hd.InputError, match="only on threads"):
        hd.solve(sla.aslinearoperator(grid(3, 3)), np.ones(9))
    with dask.config.set(scheduler="threads"):
        assert hd.solve(sla.aslinearoperator(grid(3, 3)), np.ones(9)).converged


@pytest.mark.parametrize("layout", [{"scheme": "rows"}, {"scheme": "columns"}, {"block_size": 3}])
@pytest.mark.parametrize("dtype", [np.float32, complex])
def test_b_may_be_a_lazy_product(anywhere, rng, layout, dtype):
    a, m = (rng.standard_normal((12, 12)) + 9 * np.eye(12) for _ in range(2))
    a, m = a.astype(dtype), (m + 1j * a.T if dtype is complex else m).astype(dtype)
    K = hd.partition(a, 3, **layout)
    M, solver, x = hd.partition(m, like=K), hd.Solver(K), rng.standard_normal(12).astype(dtype)

    def check(b, expected, **options):
        found = solver.solve(b, **options).x
        np.testing.assert_allclose(found, np.linalg.solve(a, expected), rtol=1e-4, atol=1e-5)

    u = da.from_array(x, 5)
    check((M - 0.5 * K) @ u, (m - 0.5 * a) @ x, x0=u)
    check(M.H @ (K @ u), m.conj().T @ a @ x, x0=u)
    changed, earlier = M @ u, M @ u
    changed[:] = 1
    check(changed, np.ones(12))
    u[:] = 2
    check(earlier, m @ x)


@pytest.mark.parametrize("names", [(), ("bicgstab", "amg")])
def test_the_transposed_systems_on_workers(names, cluster, rng):
    test_the_transposed_systems(names, float, rng)


@pytest.mark.parametrize("names", [(), ("direct",), ("bicgstab", "amg"), ("gmres", "ilu")])
@pytest.mark.parametrize("dtype", [float, complex])
def test_the_transposed_systems(names, dtype, rng):
    rows, columns = (sp.diags_array(10.0 ** rng.integers(-3, 3, 400)) for _ in range(2))
    A = sp.csc_array(rows @ (convection(20) + dominant(rng, 400, dtype) / 9) @ columns)
    solver, b = hd.Solver(hd.partition(A, 2), *names), random_values(rng, 400, dtype)
    for trans in "THN":
        expected = sla.splu(A).solve(b, trans)
        found = solver.solve(b, x0=expected / 2, trans=trans).x
        np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max())
    with pytest.raises(hd.InputError, match="trans"):
        solver.solve(b, trans="C")


def test_the_transpose_of_a_hermitian_matrix_needs_no_set_up(monkeypatch, rng):
    A, b = dominant(rng, 300, complex, hermitian=True), random_values(rng, 300, complex)
    solver = hd.Solver(A, "cg", "ilu")
    monkeypatch.delattr(equipment, "Analysis")
    assert_solved(A.T, b, solver.solve(b, trans="T"))
    assert_solved(A, b, solver.solve(b, trans="H"))
