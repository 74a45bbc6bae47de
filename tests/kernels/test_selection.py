import numpy as np
import pytest
import scipy.sparse as sp

from hama_dask.kernels.sparse import selection
from tests.support import random_sparse


def assert_same(block, expected):
    expected = sp.csr_array(expected).sorted_indices()
    assert block.shape == expected.shape
    for name in "data", "indices", "indptr":
        np.testing.assert_array_equal(getattr(block, name), getattr(expected, name))


@pytest.mark.parametrize("density", [0, 0.004, 0.6])
def test_selections_are_scipys_with_their_stored_zeros(rng, density):
    a = random_sparse(rng, (60, 300), density)
    a.data[::5] = 0
    rows, columns = rng.integers(60, size=90), rng.integers(300, size=400)
    assert_same(selection.take_rows(a, rows), a[rows])
    assert_same(selection.take_columns(a, columns), a[:, columns])
    for span in slice(0, 1), slice(70, 201), slice(299, 300), slice(9, 9):
        assert_same(selection.cut_columns(a, span), a[:, span])
    assert_same(selection.side_by_side([a, a[:, :0], a[:, 5:]]), sp.hstack([a, a[:, 5:]]))
    np.testing.assert_array_equal(selection.entry_rows(a), a.tocoo().row)
    for dense in rng.random(a.shape), np.broadcast_to(rng.random(300), a.shape):
        np.testing.assert_array_equal(selection.values_at(a, dense), dense[a.tocoo().coords])
