import numpy as np
import pytest
import scipy.sparse as sp
import skfem
from scipy.sparse.csgraph import reverse_cuthill_mckee
from skfem.helpers import dot
from skfem.models import laplace

import hama_dask as hd
from hama_dask.kernels.preconditioning.downwind import downwind_order
from hama_dask.kernels.team import team
from hama_dask.preconditioners import ilu
from tests.solvers.problems import LAYOUTS, assert_solved, dominant, grid, shared_matrix


def dense_ilu(A):
    """The textbook ILU(0), as the product LU."""
    lu, pattern = A.copy(), A != 0
    for i in range(len(A)):
        for k in np.flatnonzero(pattern[i, :i]):
            lu[i, k] /= lu[k, k]
            lu[i, k + 1 :] -= lu[i, k] * lu[k, k + 1 :] * pattern[i, k + 1 :]
    return (np.tril(lu, -1) + np.eye(len(A))) @ np.triu(lu)


@pytest.mark.parametrize("layout", [*LAYOUTS, {"parts": 3, "scheme": "columns"}])
def test_factors_the_whole_diagonal_block_of_each_part(layout, rng):
    A, b = abs(dominant(rng, 60) + dominant(rng, 60)), rng.standard_normal(60)
    op = hd.partition(A := A + 0.7 * A.T, **layout)  # No coupling runs one way.
    owner = op.owners().u
    M = dense_ilu(A.toarray() * (owner[:, None] == owner))
    # One step of the Jacobi iteration from zero is M⁻¹b.
    x = hd.solve(op, b, "jacobi", "ilu", maxiter=1, check=False).x
    np.testing.assert_allclose(x, np.linalg.solve(M, b), atol=1e-12)


@pytest.mark.parametrize("threads", [2, 3])
def test_a_team_factors_even_strips_and_then_odd_ones(threads, monkeypatch, rng):
    monkeypatch.setattr(ilu, "strip_count", lambda work: threads)
    A, b = abs(dominant(rng, 60) + dominant(rng, 60)), rng.standard_normal(60)
    cuts = ilu._cuts(A := sp.csr_array(A + 0.7 * A.T), threads)
    strip = np.repeat(np.arange(2 * threads), np.diff(cuts))
    kept = (strip[:, None] == strip) | ((strip[:, None] + strip) % 2 == 1)
    order = np.argsort(strip % 2, kind="stable")
    M = dense_ilu((A.toarray() * kept)[order][:, order])
    with team(threads):
        ilu._BlockFactors(A.sorted_indices(), cuts, A.dtype, False).solve(b, x := np.empty(60))
    np.testing.assert_allclose(x[order], np.linalg.solve(M, b[order]), atol=1e-12)


def transport(n, diffusion, rng):
    """Upwind differences in a wind that follows neither the numbering nor its reverse."""
    along = sp.eye_array(n) - sp.eye_array(n, k=-1)
    A = sp.kronsum(along, along.T) + diffusion * grid(n, n)
    return sp.csr_array(sp.diags_array(rng.uniform(1, 2, n * n)) @ A)


@pytest.mark.parametrize("dtype", [np.float32, complex])
def test_is_exact_for_transport_in_any_numbering(dtype, rng):
    order = rng.permutation(400)
    A, b = transport(20, 0, rng)[order][:, order].astype(dtype), rng.standard_normal(400)
    x = hd.solve(hd.partition(A, 1), b, "jacobi", "ilu", maxiter=1).x
    np.testing.assert_allclose(x, np.linalg.solve(A.toarray().astype(complex), b), atol=1e-9)


@pytest.mark.parametrize("diffusion", [0, 0.02])
def test_auto_follows_a_strong_flow(diffusion, no_factoring, rng):
    A, X = transport(150, diffusion, rng), rng.standard_normal((150**2, 9))
    result = hd.solve(hd.partition(A, 3), A @ X)
    np.testing.assert_allclose(result.x, X, atol=1e-5)
    assert "amg" not in {stage.preconditioner for stage in result.stages}
    assert result.iterations < 25


def test_unstable_factors_are_steadied(rng):
    """Streamline diffusion gives a matrix with positive entries off the diagonal."""
    mesh = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, 400)] * 2)
    basis = skfem.Basis(mesh, skfem.ElementTriP1())

    @skfem.BilinearForm
    def form(u, v, w):
        wind = np.array([1 + np.sin(7 * w.x[1]) / 2, -np.cos(3 * w.x[0])])
        return 1e-5 * dot(u.grad, v.grad) + dot(wind, u.grad) * (v + dot(wind, v.grad) / 800)

    A = skfem.condense(form.assemble(basis), D=basis.get_dofs(), expand=False)
    x = rng.standard_normal(A.shape[0])
    result = hd.solve(hd.partition(A, 2, "rows"), A @ x, "bicgstab", "ilu", rtol=1e-8, maxiter=60)
    np.testing.assert_allclose(result.x, x, atol=1e-5)


def test_a_full_row_and_column(rng):
    A, b = dominant(rng, 300).toarray(), rng.standard_normal(300)
    A[3], A[:, 3] = rng.random((2, 300)) / 9
    A[3, 3] = 20
    x = hd.solve(sp.csr_array(A), b, "jacobi", "ilu", maxiter=1, check=False).x
    np.testing.assert_allclose(x, np.linalg.solve(dense_ilu(A), b), atol=1e-12)


def test_shifts_where_incomplete_cholesky_fails(rng):
    kershaw = np.array([[3.0, -2, 0, 2], [-2, 3, -2, 0], [0, -2, 3, -2], [2, 0, -2, 3]])
    assert np.linalg.eigvalsh(dense_ilu(kershaw))[0] < 0 < np.linalg.eigvalsh(kershaw)[0]
    A, b = sp.block_diag([kershaw] * 5, format="csr"), rng.standard_normal(20)
    A.eliminate_zeros()
    assert_solved(A, b, hd.solve(A, b, "cg", "ilu"))


@pytest.mark.parametrize("preconditioner", ["ilu", "chebyshev"])
@pytest.mark.parametrize("name", ["grid", "1138_bus", "bcsstk08"])
def test_saves_iterations(name, preconditioner, rng):
    A = grid(40, 40) if name == "grid" else shared_matrix(name)
    b = rng.standard_normal(A.shape[0])
    result = hd.solve(A, b, "cg", preconditioner)
    assert_solved(A, b, result)
    assert result.iterations < 0.45 * hd.solve(A, b, "cg", "jacobi").iterations


@pytest.mark.parametrize("strength, flows", [(0.1, False), (10, True)])
def test_only_a_flow_that_dominates_sets_the_order(strength, flows, rng):
    along = sp.eye_array(20) - sp.eye_array(20, k=-1)
    A = sp.kronsum(along + along.T, strength * along)
    order = rng.permutation(400)
    A = sp.csr_array(A)[order][:, order].sorted_indices()
    found, new_order = downwind_order(A, np.array([0, 400]))
    assert found == flows and (new_order is not None) == flows


def test_a_mesh_that_is_numbered_by_refinement_takes_no_more_steps_than_one_in_order(rng):
    basis = skfem.Basis(skfem.MeshTri.init_circle(6), skfem.ElementTriP1())
    A = sp.csr_array(skfem.condense(laplace.assemble(basis), D=basis.get_dofs(), expand=False))
    order, b = reverse_cuthill_mckee(A), rng.standard_normal(A.shape[0])
    assert_solved(A, b, result := hd.solve(A, b, "cg", "ilu"))
    assert result.iterations < 1.3 * hd.solve(A[order][:, order], b[order], "cg", "ilu").iterations
