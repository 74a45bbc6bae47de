"""Systems that get a path of their own, solved on worker processes."""

import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd
from benchmarks.other_systems.networks import frame


@pytest.mark.parametrize("upper", [-1.0, -0.6])
@pytest.mark.parametrize("parts", [1, 2])
def test_a_band_is_factored_at_once(cluster, parts, upper, rng):
    n = 30_000
    diagonals = [-1.0, -1.0, 4.1 + rng.random(n), upper, upper]
    A = sp.diags_array(diagonals, offsets=range(-2, 3), shape=(n, n), format="csr")
    x = rng.standard_normal(n)
    result = hd.solve(hd.partition(A, parts), A @ x)
    np.testing.assert_allclose(result.x, x, atol=1e-11)
    assert [stage.method for stage in result.stages] == ["direct"]


@pytest.mark.parametrize("preconditioner", ["auto", "amg"])
def test_a_frame_of_beams_in_millimetres(cluster, preconditioner, rng):
    K = sp.csr_array(frame(12, 10, 11)[0])
    units = sp.diags_array(np.where(np.arange(K.shape[0]) % 6 < 3, 1e-3, 1))
    K, x = units @ K @ units, rng.standard_normal(K.shape[0])
    result = hd.solve(hd.partition(K, 2), K @ x, preconditioner=preconditioner)
    np.testing.assert_allclose(result.x, x, atol=1e-7)
    assert result.stages[-1].iterations < 60
