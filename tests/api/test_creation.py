import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats

import hama_dask as hd
from tests.algebra.operands import assert_matches, values


@pytest.mark.parametrize("lazy", ["none", "all", "values", "unknown sizes"])
def test_triples_add_up_across_chunks(anywhere, rng, lazy):
    parts = (
        rng.integers(90, size=30_000),
        rng.integers(70, size=30_000, dtype=np.uint8),
        rng.random(30_000),
    )
    expected = sp.coo_array((parts[2], parts[:2]), (95, 70)).toarray()
    if lazy == "unknown sizes":
        parts = [da.from_array(part, 9000)[da.ones(30_000, chunks=9000) > 0] for part in parts]
    elif lazy != "none":
        first = 0 if lazy == "all" else 2
        parts = [da.from_array(p, 7000 + n) if n >= first else p for n, p in enumerate(parts)]
    with dask.config.set({"hama.memory": "2MB" if lazy != "unknown sizes" else "1GB"}):
        A = hd.from_triples(*parts, (95, 70))
    assert len(A.chunks[0]) > 1
    assert_matches(A, expected)


def test_triples_may_be_none_or_zero_or_far_apart():
    assert_matches(hd.from_triples([], [], [], (2, 0)), np.zeros((2, 0)))
    assert hd.from_triples([0, 0], [1, 1], [1, -1], (1, 2)).nnz == 1
    wide = hd.from_triples([0, 1, 1], [2**40, 5, 2**40], [2.0, 3.0, 4.0], (2, 2**41))
    product = (hd.asmatrix(sp.csr_array([[1.0, 1.0]])) @ wide + wide[:1]).compute()
    assert (product.indices.tolist(), product.data.tolist()) == ([5, 2**40], [3, 8])


def test_lazy_triples_are_checked_by_their_tasks():
    A = hd.from_triples(da.from_array(np.array([0, -1])), [0, 0], [1.0, 1.0], (2, 2))
    with pytest.raises(hd.FormatError, match="row index -1"):
        A.compute()


@pytest.mark.parametrize("chunks", [None, (2, 3)])
def test_constant_and_banded_matrices(anywhere, rng, chunks):
    assert_matches(hd.eye(5, 7, -2, int, chunks=chunks), np.eye(5, 7, -2, int))
    assert_matches(hd.eye(4, k=9, chunks=chunks), np.zeros((4, 4)))
    assert_matches(hd.zeros((5, 7), chunks=chunks), np.zeros((5, 7)))
    assert_matches(hd.full((5, 7), 2j, chunks=chunks), np.full((5, 7), 2j))
    lines = [rng.random(5), np.array([1.0, 0, 2]), 4.0]
    expected = sp.diags_array(lines, offsets=[1, -2, 0], shape=(5, 7)).toarray()
    assert_matches(hd.diags(lines, [1, -2, 0], (5, 7), chunks=chunks), expected)
    assert_matches(hd.diags(da.from_array(lines[0], 2), -1, chunks=chunks), np.diag(lines[0], -1))
    assert hd.diags(lines[1]).nnz == 2


def test_a_large_identity_has_a_handful_of_blocks():
    with dask.config.set({"num_workers": 4, "hama.memory": "4GB"}):
        assert hd.eye(10**7).blocks.grid == (4, 1)


@pytest.mark.parametrize("density", [None, 0.1, 1])
def test_one_seed_gives_one_matrix(anywhere, density):
    with dask.config.set(scheduler="sync"):
        a = values(hd.random((60, 50), density, seed=3))
    assert_matches(hd.random((60, 50), density, seed=3, chunks=(25, 20)), a)
    assert_matches(hd.random((60, 50), density, seed=3)[7:, 9:], a[7:, 9:])
    assert not np.array_equal(values(hd.random((60, 50), density, seed=4)), a)
    unseeded = hd.random((60, 50), density)
    assert_matches(unseeded, values(unseeded))


def test_random_values_and_positions_are_uniform():
    dense, thin = (
        hd.random((300, 300), seed=0).compute(),
        hd.random((20_000, 10**12), 5e-12, seed=0).compute(),
    )
    for sample in dense.ravel(), thin.data, thin.indices / 1e12:
        assert stats.kstest(sample, "uniform").pvalue > 0.001
    lengths = np.diff(thin.indptr)
    assert (lengths.mean(), lengths.var()) == pytest.approx((5, 5), rel=0.04)
    assert abs(np.corrcoef(dense) - np.eye(300)).max() < 0.3


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: hd.from_triples([2], [0], [1.0], (2, 2)), "row index 2"),
        (lambda: hd.from_triples([0], [0.5], [1.0], (2, 2)), "integers"),
        (lambda: hd.from_triples([0], [0, 1], [1.0], (2, 2)), "length"),
        (lambda: hd.zeros((2, -1)), "shape"),
        (lambda: hd.eye(2.5), "shape"),
        (lambda: hd.full((2, 2), "a"), "number"),
        (lambda: hd.full((2, 2), 300, np.int8), "int8"),
        (lambda: hd.diags([[1, 2], [1, 2]], [0, 1]), "diagonal 1"),
        (lambda: hd.diags([[1], [1]], [0, 0]), "distinct"),
        (lambda: hd.random((2, 2), 1.5), "density"),
        (lambda: hd.random((2, 2), seed=-1), "seed"),
    ],
)
def test_bad_arguments_are_refused_at_once(work, message):
    with pytest.raises(hd.HamaError, match=message):
        work()


@pytest.mark.parametrize("shape", [(700, 900), (900, 300)])
def test_long_diagonals(rng, shape):
    offsets = [-650, -3, 0, 1, 280]
    lines = [rng.integers(3, size=len(np.empty(shape).diagonal(k))) * 1.0 for k in offsets]
    expected = sp.diags_array(lines, offsets=offsets, shape=shape).toarray()
    for chunks in None, (400, 250):
        result = hd.diags(lines, offsets, shape, chunks=chunks).compute()
        assert result.nnz == np.count_nonzero(expected)
        np.testing.assert_array_equal(result.toarray(), expected)
