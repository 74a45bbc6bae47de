import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd
from tests.support import random_sparse


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("vectors", ["shared", "free"])
def test_the_cartesian_cost_of_a_full_matrix(convert, vectors):
    cost = hd.partition(convert(np.ones((64, 64))), 16, "cartesian", vectors, block_size=1).cost
    assert (cost.volume, cost.h_fanout, cost.h_fanin) == (384, 12, 12)


@pytest.mark.parametrize("vectors", ["shared", "free"])
def test_messages_keep_to_the_grid_even_without_a_diagonal(vectors, rng):
    op = hd.partition(
        random_sparse(rng, (900, 900), 0.003), grid=(4, 5), block_size=1, vectors=vectors
    )
    assert op.cost.messages <= 20 * (3 + 4)


def test_the_cartesian_layout_is_hamas():
    owners = hd.partition(np.ones((20, 20)), scheme="cartesian", grid=(2, 3), block_size=2).owners()
    d = np.arange(20) // 2 % 6
    np.testing.assert_array_equal(owners.entries.compute() - 1, d[:, None] % 2 + 2 * (d // 2))
    np.testing.assert_array_equal(owners.u, d)


@pytest.mark.parametrize("scheme", ["rows", "columns"])
def test_blocks_are_balanced_by_entries(scheme, rng):
    assert (
        hd.partition(sp.tril(random_sparse(rng, (900, 900), 0.1)), 5, scheme).cost.imbalance < 0.02
    )


def test_auto_cuts_a_matrix_across_its_long_side(rng):
    wide = random_sparse(rng, (30, 5000), 0.3)
    assert hd.partition(wide, 4).cost.volume == hd.partition(wide.T, 4).cost.volume == 30 * 3


def test_auto_keeps_a_band_whole():
    assert hd.partition(hd.gallery.poisson((4000,)), 4).cost.volume == 6


def test_auto_cuts_a_mesh_into_compact_regions_rather_than_thin_slabs(rng):
    a, x = hd.gallery.poisson((128, 128)).compute(), rng.standard_normal(128**2)
    op = hd.partition(a, 64)
    assert op.cost.volume < 0.4 * hd.partition(a, 64, "rows").cost.volume
    np.testing.assert_allclose((op @ x).compute(), a @ x, atol=1e-12)


def test_auto_does_not_search_where_the_vectors_outweigh_the_exchange(rng):
    places = rng.integers(400_000, size=(2, 40_000))
    op = hd.partition(sp.coo_array((rng.random(40_000), places), (400_000,) * 2), 2)
    assert op.scheme == "rows"


def test_auto_splits_a_row_that_outweighs_a_part():
    size = 3000
    arrow = sp.vstack([np.ones((1, size)), sp.eye_array(size, format="csr")[1:]])
    cost = hd.partition(arrow, 8).cost
    assert cost.imbalance <= 0.03
    assert cost.volume < 16


@pytest.mark.parametrize("scheme", ["auto", "hypergraph"])
@pytest.mark.parametrize("vectors", ["shared", "free"])
def test_a_mesh_numbered_at_random_exchanges_only_its_surfaces(anywhere, scheme, vectors, rng):
    order = rng.permutation(1600)
    a = hd.gallery.poisson((40, 40)).compute()[order][:, order]
    op, x = hd.partition(hd.asmatrix(a, (700, -1)), 4, scheme, vectors), rng.standard_normal(1600)
    # Four squares exchange 160 words.
    assert op.cost.volume <= (160 if scheme == "hypergraph" else 260)
    assert op.cost.imbalance <= 0.03
    np.testing.assert_allclose((op @ x).compute(), a @ x, atol=1e-12)
