import numpy as np
import pytest

from hama_dask.kernels.blas import single_threaded_blas
from hama_dask.kernels.dense import leading_eigenpairs as module

N = 800  # Large enough for Lanczos to be tried.
SPECTRA = {
    "falling": 0.9 ** np.arange(N),
    "repeated": np.r_[[2.0] * 5, 0.9 ** np.arange(N - 5)],
    "cut cluster": np.r_[[2.0] * 20, np.ones(N - 20)],
    "low rank": np.r_[3.0, 2, 1, np.zeros(N - 3)],
    "crowded": 1 + 1e-6 * np.arange(N)[::-1],
}


@pytest.fixture(autouse=True)
def _one_blas_thread():
    with single_threaded_blas():  # On busy cores, BLAS's threads make small products crawl.
        yield


def with_spectrum(rng, values):
    q = np.linalg.qr(rng.standard_normal((len(values),) * 2))[0]
    return (q * values) @ q.T, q


@pytest.mark.parametrize("name", SPECTRA)
def test_known_spectra(rng, name):
    a = with_spectrum(rng, SPECTRA[name])[0]
    for unit in 1, 1e-60, 1e200:
        values, vectors = module.leading_eigenpairs(a * unit, 8)
        np.testing.assert_allclose(values / unit, SPECTRA[name][7::-1], atol=1e-13)
        np.testing.assert_allclose(a @ vectors, vectors * (values / unit), atol=1e-13)
        np.testing.assert_allclose(vectors.T @ vectors, np.eye(8), atol=1e-13)


def test_a_missed_value_is_noticed(rng):
    values = SPECTRA["falling"]
    a, q = with_spectrum(rng, values)
    assert module._none_missed(a, values[[2, 1, 0]], q[:, [2, 1, 0]])
    assert not module._none_missed(a, values[[3, 2, 0]], q[:, [3, 2, 0]])
