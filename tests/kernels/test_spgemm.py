import numpy as np
import pytest
import scipy.sparse as sp

from hama_dask.kernels.sparse.csr import canonical
from hama_dask.kernels.sparse.spgemm import Pruning, multiply, prune
from tests.support import random_sparse


def check(a, b, **options):
    a, b = canonical(a), canonical(b)
    c, expected = multiply(a, b, a.dtype, **options), (a @ b).sorted_indices()
    np.testing.assert_array_equal(c.indptr, expected.indptr)
    np.testing.assert_array_equal(c.indices, expected.indices)
    np.testing.assert_allclose(c.data, expected.data, atol=1e-12)


@pytest.mark.parametrize("width", [1, 63, 64, 4097, 300_000, 10**9])
def test_rows_come_out_sorted_at_any_width(rng, width):
    b = sp.coo_array(
        (rng.random(80_000), (rng.integers(900, size=80_000), rng.integers(width, size=80_000))),
        (900, width),
    )
    a = random_sparse(rng, (60, 900), 0.01)
    if width < 10**9:  # SciPy's accumulator is as wide as the result.
        check(a, b)
    else:
        c = multiply(a, canonical(b), a.dtype)
        assert sp.csr_array((c.data, c.indices, c.indptr)).has_canonical_format
        np.testing.assert_allclose(c.sum(axis=1), a @ b.tocsr().sum(axis=1))


def test_rows_that_almost_repeat_the_pattern_above(rng):
    """Whole values cancel often, and a few changed entries break the runs."""
    for repeats in 1, 3:
        band = sp.diags_array([1.0] * 4, offsets=[-20, -1, 0, 1], shape=(300, 300))
        pattern = sp.csr_array(sp.kron(band, np.ones((repeats, repeats))))
        a, b = (
            pattern + random_sparse(rng, pattern.shape, 10 / pattern.shape[0] ** 2) for _ in "ab"
        )
        a.data, b.data = rng.choice([-1.0, 1.0], a.nnz), rng.choice([-1.0, 1.0], b.nnz)
        check(a, b)


def test_room_grows_when_the_guess_is_low(rng):
    check(random_sparse(rng, (400, 30), 0.05), random_sparse(rng, (30, 900), 0.2), guess=1)


def test_pruning_never_keeps_nan():
    row = sp.csr_array([[5.0, np.nan, 7, -np.inf, np.nan, np.inf]])
    assert prune(row, Pruning(3)).indices.tolist() == [0, 2, 5]
    assert prune(row, Pruning(1)).indices.tolist() == [5]
    assert prune(row, Pruning(9)).nnz == 4
    assert prune(row, Pruning(None, 5)).indices.tolist() == [2, 5]
