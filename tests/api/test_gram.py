import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd
from hama_dask.bsp import resident
from tests.solvers.test_spectral import assert_components, assert_triplets
from tests.support import random_sparse, random_values


@pytest.fixture
def no_lanczos(monkeypatch):
    monkeypatch.delattr(resident, "run")


@pytest.mark.parametrize("dtype", [float, complex])
def test_svds_with_a_short_side(dtype, no_lanczos, anywhere, rng):
    for A in (random_values(rng, (3000, 25), dtype), random_sparse(rng, (900, 25), 0.2, dtype)):
        assert_triplets(A, 4, hd.svds(hd.asmatrix(A, chunks=(400, 10)), 4))
        assert_triplets(A.T, 4, hd.svds(A.T, 4))


@pytest.mark.parametrize("scale", [False, True])
def test_pca_with_large_means_and_constant_columns(scale, no_lanczos, anywhere, rng):
    X = (
        1e6
        + rng.standard_normal((3000, 20)) * np.linspace(1, 3, 20)
        + np.arange(3000)[:, None] / 999
    )
    X[:, 3], X[:, 5] = 0.1, 0
    assert_components(X, 5, scale, hd.pca(hd.asmatrix(X, chunks=(700, -1)), 5, scale))
    counts = sp.csr_array(rng.poisson(np.linspace(0.1, 2, 20), (500, 20)))
    assert_components(counts, 5, scale, hd.pca(counts, 5, scale))


def test_single_precision_is_worked_in_double(no_lanczos, rng):
    X = 1e4 + random_values(rng, (500, 40), np.float32) * np.linspace(1, 3, 40, dtype=np.float32)
    found = hd.pca(X, 5)
    assert found.scores.compute().dtype == found.mean.dtype == np.float32
    assert_components(X, 5, False, found, 1e-4)


def test_what_squares_would_lose_goes_to_lanczos(rng):
    A = rng.standard_normal((200, 8))
    for B in (A * 10.0 ** -np.arange(8) @ A[:8], A[:, [0] * 8], 0 * A):
        assert_triplets(B, 8, hd.svds(B, 8))
    for scale in (1e-200, 1e-160, 1e200):
        np.testing.assert_allclose(hd.svds(A * scale, 2)[1] / scale, hd.svds(A, 2)[1])
        np.testing.assert_allclose(hd.pca(A * scale, 2, True).scores, hd.pca(A, 2, True).scores)
    for method in (hd.svds, hd.pca):
        with pytest.raises(hd.InputError, match="NaN"):
            method(A * np.where(np.arange(8), 1, np.nan), 2)
