import dask
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import hama_dask as hd
from tests.algebra.operands import assert_matches, in_form, operands
from tests.support import random_sparse


def indices(size):
    masks = st.lists(st.booleans(), min_size=size, max_size=size).map(lambda m: np.array(m, bool))
    if not size:
        return st.slices(0) | masks
    position = st.integers(-size, size - 1)
    return st.slices(size) | st.lists(position, max_size=30) | masks | position


@settings(max_examples=120)
@given(operands(dtype=np.float64), st.data())
def test_any_index(x, data):
    A, a = x.matrix, x.array
    rows, columns = (data.draw(indices(size)) for size in a.shape)
    assert_matches(A[rows], a[rows])
    assert_matches(A[..., columns], a[..., columns])
    if np.ndim(rows) == np.ndim(columns) == 1:
        assert_matches(A[np.ix_(rows, columns)], a[np.ix_(rows, columns)])
    else:
        assert_matches(A[rows, columns], a[rows, columns])


@given(operands(), st.integers(-13, 13))
def test_diagonals(x, offset):
    assert_matches(x.matrix.diagonal(offset), x.array.diagonal(offset))
    assert_matches(x.matrix.trace(), x.array.trace())


@pytest.mark.parametrize("sparse", [False, True])
def test_rows_shuffled_between_blocks(anywhere, rng, sparse):
    a, rows = random_sparse(rng, (900, 80), 0.5).toarray(), rng.integers(900, size=1000)
    with dask.config.set({"hama.memory": "2MB"}):
        A = in_form(a, sparse, "lazy", (150, 80))
        assert len(A[rows].chunks[0]) > 2
        assert_matches(A[rows], a[rows])
        assert_matches(A[rows, rows % 80], a[rows, rows % 80])
        assert_matches(A[100:700, 5:][::-3, [7, 2]], a[100:700, 5:][::-3, [7, 2]])


@pytest.mark.parametrize("sparse", [False, True])
def test_ascending_rows_stay_in_their_blocks(anywhere, rng, sparse):
    a, mask = random_sparse(rng, (900, 80), 0.5).toarray(), rng.random(900) < 0.3
    mask[250:650] = False
    with dask.config.set({"hama.memory": "2MB"}):
        kept = in_form(a, sparse, "lazy", (150, 80))[mask]
        assert not any(name.startswith("exchange") for name in kept.blocks.graph.layers)
        assert_matches(kept, a[mask])
        assert_matches(kept[5:-5, 3:].T @ kept[5:-5], a[mask][5:-5, 3:].T @ a[mask][5:-5])


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (3, "row 3 is out of range"),
        ((0, [-5]), "column -5"),
        ((0, 0, 0), "at most 2"),
        ([0.5], "integer"),
        (None, "integer"),
        ([True], "mask has 1"),
        (slice(0, 2, 0), "zero"),
        (([0, 1], [0, 1, 2]), "ix_"),
    ],
)
def test_bad_indices_are_refused_at_once(key, message):
    with pytest.raises(IndexError, match=message):
        hd.eye(3, 4)[key]


def test_a_few_columns_of_a_huge_width_take_little_memory():
    A = hd.from_triples([0, 1, 2, 2], [5, 2**40, 7, 2**41], [1, 2, 3, 4], (3, 2**42))
    assert A[:, [2**41, 5, 5]].toarray().tolist() == [[0, 1, 1], [0, 0, 0], [4, 0, 0]]


@pytest.mark.parametrize("sparse", [False, True])
def test_rows_longer_than_the_budget_allows(anywhere, rng, sparse):
    n = 800_000
    a = random_sparse(rng, (3, n), 0.05).toarray()
    order, v = rng.permutation(n), rng.random(n) + 1
    with dask.config.set({"hama.memory": "8MB"}):
        A = in_form(a, sparse, "lazy", (1, n if sparse else n // 8))
        np.testing.assert_array_equal(A[[2, 0, 2]].toarray(), a[[2, 0, 2]])
        np.testing.assert_array_equal(A[:, order].toarray(), a[:, order])
        np.testing.assert_array_equal((A / v)[:, 9:-9].toarray(), (a / v)[:, 9:-9])
        stacked = hd.vstack([hd.hstack([A[:, 9:], A[:, :9]]), A])
        np.testing.assert_array_equal(stacked.toarray(), np.vstack([np.roll(a, -9, 1), a]))
        np.testing.assert_array_equal((hd.eye(2, 3, 1) @ A).toarray(), a[1:])
        np.testing.assert_allclose(A.var(axis=0), a.var(axis=0))


def test_what_cannot_fit_is_refused_at_once():
    with dask.config.set({"hama.memory": "20MB"}):
        with pytest.raises(hd.BudgetError, match="choosing 5,000,000 rows"):
            hd.eye(10**7)[::2]
        with pytest.raises(hd.BudgetError, match="joining rows"):
            hd.full((2, 3_000_000), 1.0).to_dask(format="csr")


@pytest.mark.parametrize("sparse", [False, True])
def test_a_function_of_values_sees_only_those_that_are_selected(rng, sparse):
    a = rng.random((30, 20)) + 0.1
    a[:, 7] = -5  # Its logarithm would warn.
    A = hd.asmatrix(sp.csr_array(a) if sparse else a, (8, 6))
    with np.errstate(all="raise"), dask.config.set(scheduler="sync"):
        found = np.log1p(2 * A)[3:, [9, 1, 8]].toarray()
    np.testing.assert_allclose(found, np.log1p(2 * a[3:, [9, 1, 8]]))
