import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import hama_dask as hd
from hama_dask.algebra.products.sparse_steps import BlockProduct
from hama_dask.kernels.sparse.spgemm import Pruning
from tests.algebra.operands import assert_matches, extents, in_form, operands
from tests.support import random_sparse


def pruned(c, top_k=None, threshold=None, mask=None):
    keep = (
        (c != 0)
        & (True if mask is None else mask != 0)
        & (True if threshold is None else c > threshold)
    )
    order = np.argsort(np.where(keep, -c.astype(float), np.inf), axis=1, kind="stable")
    return np.where(keep & (np.argsort(order, axis=1) < (np.inf if top_k is None else top_k)), c, 0)


triples = st.tuples(extents, extents, extents).flatmap(
    lambda n: st.tuples(
        operands(n[:2], np.int8), operands(n[1:], np.int8), st.none() | operands(n[::2], np.int8)
    )
)


@given(triples, st.none() | st.integers(0, 5), st.none() | st.sampled_from([-20, 0, 4, 7.5]))
def test_pruning_agrees_with_pruning_afterwards(triple, top_k, threshold):
    a, b, mask = triple
    expected = pruned(a.array @ b.array, top_k, threshold, mask and mask.array)
    options = {"top_k": top_k, "threshold": threshold, "mask": mask and mask.matrix}
    assert_matches(hd.matmul(a.matrix, b.matrix, **options), expected)
    assert_matches(hd.matmul(a.matrix.to_sparse(), b.matrix.to_sparse(), **options), expected)


@pytest.mark.parametrize("form", ["memory", "window", "lazy", "persisted"])
@pytest.mark.parametrize("memory", ["2MB", "1GB"])
def test_similarity_search(anywhere, rng, form, memory):
    a, b = (np.round(random_sparse(rng, (n, 400), 0.2).toarray()) for n in (150, 2500))
    mask = random_sparse(rng, (150, 2500), 0.3)
    with dask.config.set({"hama.memory": memory}):
        A, B = in_form(a, True, form, (80, 400)), in_form(b, True, form, (900, 400))
        for options in {"top_k": 10}, {"threshold": 6}, {"top_k": 3, "mask": mask}:
            C = hd.matmul(A, B.T, **options).compute()
            options["mask"] = mask.toarray() if "mask" in options else None
            np.testing.assert_array_equal(C.toarray(), pruned(a @ b.T, **options))


def test_a_tridiagonal_squared():
    n = 10**6
    T = hd.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(n, n))
    assert (T @ T).nnz == 5 * n - 6


@pytest.mark.parametrize("memory", ["4MB", "1GB"])
@pytest.mark.parametrize(
    "make", [lambda: hd.gallery.poisson((30, 20, 40)), lambda: hd.gallery.rmat(11, 8)]
)
def test_meshes_and_power_laws(anywhere, rng, make, memory):
    a = make().compute()
    a.data = rng.standard_normal(a.nnz)
    with dask.config.set({"hama.memory": memory}):
        for A, expected in (hd.asmatrix(a), a @ a), (make(), make().compute() @ make().compute()):
            C = A @ A
            assert abs(C.compute() - expected).max() < 1e-10
            assert memory == "1GB" or 0.7 < C.blocks.entries / expected.nnz < 3


def test_rows_scattered_over_a_large_b_are_sent_and_not_searched_for(anywhere):
    with dask.config.set({"hama.memory": "4MB"}):
        A = hd.random((60_000, 60_000), 3 / 60_000, seed=1)
        C, a = A @ A, A.compute()
        assert any(name.startswith("rows-of-b") for name in C.blocks.graph.layers)
        assert abs(C.compute() - a @ a).max() < 1e-12


def test_a_long_inner_dimension_is_summed_by_blocks(anywhere):
    with dask.config.set({"hama.memory": "4MB"}):
        X = hd.random((100_000, 40), 0.1, seed=1)
        C, x = X.T @ X, X.compute()
        assert any(name.startswith("sum-products") for name in C.blocks.graph.layers)
        assert_matches(C, (x.T @ x).toarray())
        assert_matches(hd.matmul(X.T, X, top_k=2), pruned(C.compute().toarray(), 2))


@pytest.mark.parametrize("pruning", [Pruning(), Pruning(3)])
def test_rows_of_b_that_do_not_fit_are_taken_in_batches(rng, pruning):
    a, b = random_sparse(rng, (4, 900), 0.5, np.int8), random_sparse(rng, (900, 50), 0.5, np.int8)
    panels = [(slice(at, at + 100), lambda at=at: b[at : at + 100]) for at in range(0, 900, 100)]
    c = BlockProduct(a.dtype, pruning, 0, 100_000, (4, 50)).with_row_panels(a, panels, None)
    np.testing.assert_array_equal(c.toarray(), pruned((a @ b).toarray(), pruning.top_k))


@pytest.mark.parametrize("entries", [1000, 400_000])
def test_no_worker_is_sent_the_blocks_of_a_b_that_is_too_large_for_it(cluster, entries, rng):
    n = 200_000
    B = hd.random((n, n), 10 / n, seed=2, chunks=(n // 8, n)).persist()
    a = random_sparse(rng, (500, n), entries / 500 / n)
    expected = (a @ B.compute()).sum(axis=0)

    def received():
        logs = cluster.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))
        return {key for log in logs.values() for entry in log for key in entry["keys"]}

    with dask.config.set({"hama.memory": "60MB"}):
        np.testing.assert_allclose((hd.asmatrix(a) @ B).sum(axis=0).compute(), expected)
    # Each worker holds four blocks. An idle one may steal a task, and so a block, but never all.
    assert sum(key[0] == B.blocks.name for key in received()) < 4


@pytest.mark.parametrize("form", ["memory", "lazy"])
def test_a_product_that_cannot_fit_says_its_size(anywhere, form):
    column = in_form(np.ones((100_000, 1)), True, form, (50_000, 1))
    C = column @ column.T
    for work in C.compute, C.persist, lambda: dask.compute(C):
        with pytest.raises(hd.BudgetError, match=r"estimated 1\d\d\.\d+ GiB.*top_k"):
            work()
    with pytest.raises(hd.BudgetError, match="estimated"):
        (hd.full((10**6, 1), 1.0) @ hd.full((1, 10**6), 1.0)).compute()


def test_a_block_that_outgrows_its_room_says_so():
    column = sp.csr_array(np.ones((1000, 1)))
    step = BlockProduct(column.dtype, Pruning(), 0, 1 << 20, (10_000, 1000))
    with pytest.raises(hd.BudgetError, match=r"estimated 11\d\.\d+ MiB"):
        step.with_whole(column, column.T.tocsr(), None)


def test_building_a_product_computes_nothing():
    def fail(block):
        raise AssertionError

    A = hd.asmatrix(
        da.zeros((10**6, 10**6), chunks=(10**5, -1)).map_blocks(fail, meta=sp.csr_array((0, 0)))
    )
    assert repr(A @ A) == "<Matrix 1,000,000 × 1,000,000, sparse float64>"
