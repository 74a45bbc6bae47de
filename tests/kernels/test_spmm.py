import numpy as np
import pytest
import scipy.sparse as sp

from hama_dask.kernels.sparse.spmm import add_sparse_product
from hama_dask.kernels.sparse.transpose import transposed
from hama_dask.kernels.team import team
from hama_dask.kernels.views import is_scattered
from tests.support import random_sparse, random_values


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("columns", [300, 300_000])
@pytest.mark.parametrize("width", [1, 2, 7, 31, 32])
def test_every_mix_of_lanes_with_and_without_asking_ahead(rng, dtype, columns, width):
    a, x = (
        random_sparse(rng, (500, columns), 41 / columns, dtype),
        random_values(rng, (columns, width), dtype),
    )
    assert is_scattered(a, x[0].nbytes) == (columns > 300)
    out = np.full((500, width), np.nan, dtype)
    for times in 1, 2:
        add_sparse_product(a, x, out, times == 1)
        np.testing.assert_allclose(out, times * (a @ x), atol=300 * np.finfo(dtype).eps)


def test_a_scattered_block_is_transposed_alike(rng):
    a = random_sparse(rng, (500, 20_000), 0.002)
    assert is_scattered(a, 128)
    assert (transposed(a) != a.T).nnz == 0


@pytest.mark.parametrize("dtype", [np.float64, np.int8])
@pytest.mark.parametrize("threads", [1, 3])
def test_uneven_rows_times_a_vector(rng, dtype, threads):
    a = sp.vstack([random_sparse(rng, (n, 90), d, dtype) for n, d in [(20_001, 0.05), (9, 0.9)]])
    x, out = random_values(rng, (90, 1), dtype), np.ones((a.shape[0], 1), dtype)
    with team(threads):
        add_sparse_product(a, x, out, True)
    np.testing.assert_allclose(out, a @ x, atol=1e-13)
