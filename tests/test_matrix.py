import numpy as np

import hama_dask as hd
from tests.support import random_sparse


def test_persist_and_compute_give_the_matrix_back(anywhere, rng):
    a = random_sparse(rng, (900, 700), 0.05)
    np.testing.assert_array_equal(hd.asmatrix(a).persist().compute().toarray(), a.toarray())
