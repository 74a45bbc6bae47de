"""Reordering starts once x outgrows the cache, so these matrices are not tiny."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order

import hama_dask as hd
from hama_dask.bsp.setup.build import lay_out
from hama_dask.bsp.setup.search import Request
from hama_dask.kernels.sparse.ordering import breadth_first
from hama_dask.kernels.team import team


def test_a_shuffled_mesh_is_reordered_unseen(anywhere, rng):
    side = 300
    order = rng.permutation(side**2)
    weights = sp.diags_array(rng.uniform(1, 2, side**2))
    a = (weights @ hd.gallery.poisson((side, side)).compute() + sp.eye_array(side**2)).tocsr()
    a = (a + a.T + 9 * sp.eye_array(side**2))[order][:, order]
    op, b = hd.partition(a, 2), rng.standard_normal(side**2)
    assert op.scheme == "reordered rows"
    assert op.cost.volume < 2.1 * side
    assert op.nbytes < 0.8 * (a.data.nbytes + 4 * a.nnz)
    np.testing.assert_allclose((op @ b).compute(), a @ b, atol=1e-12)
    np.testing.assert_allclose(a @ hd.solve(op, b, "cg").x.compute(), b, atol=1e-6)


@pytest.mark.parametrize(
    ("shift", "maxiter", "pays"), [(0, 999, True), (0, 5, False), (4, 999, False)]
)
def test_a_short_solve_does_not_pay_for_reordering(shift, maxiter, pays, rng):
    order = rng.permutation(90_000)
    a = (hd.gallery.poisson((300, 300)).compute() + shift * sp.eye_array(90_000))[order][:, order]
    request = Request(shared=True, reuse=False, maxiter=maxiter)
    assert lay_out(hd.asmatrix(a).blocks, request).reordered == pays


@pytest.mark.parametrize("rows", [None, 100_000])
def test_a_skewed_matrix_is_sorted_by_degree_unseen(rows, rng):
    order = rng.permutation(2**17)
    a = hd.gallery.rmat(17, edge_factor=3).compute()[order[:rows]][:, order]
    op = hd.partition(a, 2, "rows")
    assert not op.operator.outlines["u"].direct
    x, y = rng.standard_normal((2**17, 2)), rng.standard_normal(a.shape[0])
    np.testing.assert_allclose((op @ x).compute(), a @ x, atol=1e-10)
    np.testing.assert_allclose((op.T @ y).compute(), a.T @ y, atol=1e-10)


@pytest.mark.parametrize("per_row", [3, 200])
def test_a_search_finds_the_same_order_on_any_team(per_row, rng):
    a = sp.random_array((5000, 5000), density=per_row / 5000, format="csr", rng=rng)
    with team(3):
        order = breadth_first(a.indptr, a.indices, False)
    first = breadth_first_order(a, 0, return_predecessors=False)
    assert (order[: len(first)] == first).all() and len(set(order)) == 5000
    assert (order == breadth_first(a.indptr, a.indices, False)).all()


@pytest.mark.parametrize("height", [90_000, 70_000])
def test_one_part_is_reordered_unseen(height, rng):
    order = rng.permutation(2**17)[:90_000]
    skewed = hd.gallery.rmat(17, edge_factor=6).compute()[order[:height]][:, order]
    order = rng.permutation(90_000)
    for a in skewed, hd.gallery.poisson((300, 300)).compute()[order][:, order]:
        op, x, y = hd.partition(a), rng.standard_normal(90_000), rng.standard_normal(a.shape[0])
        assert op.parts == 1 and op.operator.reordered
        np.testing.assert_allclose((op @ da.from_array(x, 40_000)).compute(), a @ x, atol=1e-10)
        np.testing.assert_allclose((op.T @ y).compute(), a.T @ y, atol=1e-10)
        np.testing.assert_allclose((hd.partition(2 * a, like=op) @ x).compute(), 2 * a @ x, 1e-8)
