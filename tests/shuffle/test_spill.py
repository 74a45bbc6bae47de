import dask
import numpy as np
import pytest

import hama_dask as hd
from hama_dask.algebra.layout.rechunk import rechunk
from hama_dask.kernels.sparse.blocks import densify
from hama_dask.shuffle.spill import spilled
from tests.shuffle.watching import assert_scratch_goes
from tests.support import random_sparse


@pytest.mark.parametrize("sparse", [True, False])
def test_any_range_of_a_spilled_matrix(anywhere, rng, sparse):
    a = random_sparse(rng, (1500, 700), 0.5) if sparse else rng.random((1500, 700))
    with dask.config.set({"hama.memory": "1MB"}):
        aside = spilled(hd.asmatrix(a, chunks=(1000, 600)).blocks)
        got = hd.Matrix(rechunk(aside, ((333, 0, 900, 267), (50, 650)))).compute()
    np.testing.assert_array_equal(densify(got), densify(a))
    assert_scratch_goes(anywhere)
