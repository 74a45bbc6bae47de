import dask
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import hama_dask as hd
from hama_dask.algebra.layout.rechunk import row_blocks
from hama_dask.blocks.running import needed
from tests.algebra.operands import assert_matches, in_form, operands, ragged
from tests.support import random_sparse, random_values


@given(operands(), st.data())
def test_transposed_and_rechunked(x, data):
    A, a = x.matrix, x.array
    assert A.T.chunks == A.chunks[::-1]
    assert_matches(A.T, a.T)
    assert_matches(A.H, a.conj().T)
    assert_matches(hd.Matrix(row_blocks(A.T.blocks)), a.T)
    chunks = tuple(data.draw(ragged(size)) for size in a.shape)
    assert A.rechunk(chunks).chunks == chunks
    assert_matches(A.rechunk(chunks), a)


@pytest.mark.parametrize("dtype", [np.int8, np.float64, np.complex128])
def test_a_computed_dense_transpose_is_laid_out(rng, dtype):
    a = random_values(rng, (333, 210), dtype)
    for chunks in None, (200, 130):
        result = in_form(a, False, "lazy" if chunks else "memory", chunks).T.compute()
        assert result.flags.c_contiguous
        np.testing.assert_array_equal(result, a.T)


@pytest.mark.parametrize("form", ["memory", "lazy", "window"])
def test_a_sparse_transpose_is_regrouped_into_row_blocks(anywhere, rng, form):
    a = random_sparse(rng, (700, 500), 0.1).toarray()
    with dask.config.set({"hama.memory": "2MB"}):
        T = in_form(a, True, form, (300, 400)).T
        rows = hd.Matrix(row_blocks(T.blocks))
        assert rows.blocks.grid > (3, 1)
        assert_matches(rows, a.T)
        assert_matches(T, a.T)


def test_crowded_columns_get_blocks_of_their_own(rng):
    a = sp.hstack([random_sparse(rng, (2000, 50), 0.9), random_sparse(rng, (2000, 5000), 0.001)])
    with dask.config.set({"hama.memory": "2MB"}):
        rows = hd.Matrix(row_blocks(hd.asmatrix(a).T.blocks)).persist()
    assert rows.blocks.nnz.max() < a.nnz / 8


def test_consumers_do_not_lay_a_transpose_out(rng):
    A = in_form(rng.random((6, 6)), False, "lazy", 3)
    graph = (A.T @ A + A.T).blocks.graph
    used = needed(graph, [key for key in graph if key[0].startswith("add")])
    assert not any(key[0].startswith("transpose") for key in used)


def test_a_kept_sparse_transpose_has_one_set_of_row_pointers(rng):
    a = sp.diags_array(rng.random(100_000), format="csr")
    [kept] = dask.persist(hd.asmatrix(a, (2500, -1)).T)
    assert len(kept.chunks[1]) == 1
    assert (kept.compute() != a).nnz == 0


def test_a_block_at_an_odd_address(rng):
    a = np.zeros(8 * 200 * 300 + 1, np.uint8)[1:].view(float).reshape(200, 300)
    a[...] = rng.random(a.shape)
    A = hd.asmatrix(a)
    np.testing.assert_array_equal(A.T.compute(), a.T)
    np.testing.assert_allclose(A.var(axis=0), a.var(axis=0))
