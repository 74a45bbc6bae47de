import gc
import time
from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd
from hama_dask.bsp import streamed
from hama_dask.bsp.streamed import Streamed
from hama_dask.kernels.formats.batch import Batch
from hama_dask.kernels.formats.choice import Encoder
from hama_dask.shuffle.scratch import Scratch
from tests.support import random_sparse


@pytest.fixture
def tight():
    with dask.config.set({"hama.memory": "1MB"}):
        yield


def definite(rng, size=3000):
    a = random_sparse(rng, (size, size), 0.01)
    return (a + a.T + 40 * sp.eye_array(size)).tocsr()


@pytest.mark.parametrize("scheme", ["rows", "columns", "cartesian", "auto"])
def test_parts_beyond_the_budget_multiply_and_solve(anywhere, tight, scheme, rng):
    a, x = definite(rng), rng.standard_normal((3000, 2))
    op = hd.partition(a, 4, scheme)
    assert op.operator.streamed
    assert op.nbytes < 1e6
    np.testing.assert_allclose((op @ x).compute(), a @ x, atol=1e-11)
    np.testing.assert_allclose((op.T @ x).compute(), a.T @ x, atol=1e-11)
    np.testing.assert_allclose(hd.solve(op, a @ x[:, 0], "cg").x.compute(), x[:, 0], atol=1e-6)
    assert op.owners().entries.nnz == a.nnz


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_many_pieces_are_streamed_both_ways(kind, rng):
    a = sp.diags_array([rng.random(20_000 - k) for k in (0, 1, 90)], offsets=(0, 1, 90)).tocsr()
    a = {"dense": rng.random((500, 400)), "sparse": a}[kind]
    with dask.config.set({"hama.memory": "1MB"}):
        op = hd.partition(a, 2, "rows")
    assert op.operator.streamed
    y, x = (rng.standard_normal(size) for size in a.shape)
    np.testing.assert_allclose((op @ x).compute(), a @ x, atol=1e-11)
    np.testing.assert_allclose((op.T @ y).compute(), a.T @ y, atol=1e-11)


@pytest.mark.parametrize("symmetric", [False, True])
def test_the_formats_of_large_batches_are_streamed(symmetric, rng):
    n = 60_000
    a = sp.diags_array([rng.random(n - k) for k in (0, 1, 90)], offsets=(0, 1, 90)).tocsr()
    a = sp.csr_array(a + a.T) if symmetric else a
    lead, _ = Encoder(n, True).encode(Batch(np.arange(n), a.indptr, a.indices, a.data))
    assert (type(lead).__name__, lead.mirrored) == ("Runs", symmetric)
    piece = replace(Streamed.put(lead, file := Scratch()), file=file)
    x, y, v = rng.standard_normal(n), np.empty(n), np.zeros(n)
    piece.multiply(x, y)
    piece.multiply_transposed(x, v)
    np.testing.assert_allclose([y, v], [a @ x, a.T @ x], atol=1e-11)


def test_scratch_goes_with_the_matrix(anywhere, tight, rng):
    def count():
        gc.collect()
        return sum(anywhere.run(scratch_files).values()) if anywhere else scratch_files()

    def scratch_files():
        from hama_dask.shuffle.scratch import Scratch

        return sum(type(o) is Scratch and not o.closed for o in gc.get_objects())

    def settles_at(expected):
        deadline = time.monotonic() + 20
        while count() != expected and time.monotonic() < deadline:
            time.sleep(0.1)
        return count() == expected

    assert settles_at(0)
    op = hd.partition(definite(rng), 2, "rows")
    result = hd.solve(op, np.ones(3000), "cg")
    assert settles_at(2)
    del op
    assert settles_at(0)
    assert result.x.compute().shape == (3000,)


def test_a_lazy_matrix_beyond_the_budget_is_made_only_once(tight, rng):
    a, made = definite(rng), []

    def make(block_id):
        made.append(block_id)
        return a[100 * block_id[0] : 100 * block_id[0] + 100]

    lazy = da.map_blocks(make, chunks=((100,) * 30, (3000,)), meta=sp.csr_array((0, 0)))
    x = rng.standard_normal(3000)
    np.testing.assert_allclose((hd.partition(lazy, 3) @ x).compute(), a @ x, atol=1e-11)
    assert len(made) == 30


def test_a_layout_that_shares_too_many_lines_is_refused_and_auto_finds_another(anywhere):
    wide = hd.random((64, 100_000), 0.2, seed=0)
    with dask.config.set({"hama.memory": "16MB"}):
        with pytest.raises(hd.BudgetError, match="planning"):
            hd.partition(wide, 16, "rows")
        assert hd.partition(wide, 16).scheme == "columns"


def test_a_streamed_part_is_not_decoded_to_find_its_diagonal(tight, monkeypatch, rng):
    a = definite(rng) + sp.diags_array(rng.random(3000))
    monkeypatch.delattr(streamed.Streamed, "triples")
    assert hd.solve(a, np.ones(3000), "cg", "jacobi").converged


def test_a_matrix_that_fits_is_not_streamed(rng):
    with dask.config.set({"hama.memory": "10MB"}):
        assert not hd.partition(definite(rng), 2).operator.streamed


def test_vectors_that_cannot_fit_are_refused_at_once():
    with (
        dask.config.set({"hama.memory": "100MB"}),
        pytest.raises(hd.BudgetError, match=r"needs 411\.99 MiB.* 95\.37 MiB"),
    ):
        hd.partition(hd.gallery.poisson((300, 300, 300)))
