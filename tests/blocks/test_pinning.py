import numpy as np
from distributed import futures_of, wait

import hama_dask as hd


def homes(client, matrix):
    wait(matrix)
    holders = client.who_has(futures_of(matrix))
    return [holders[key] for key in sorted(holders)]


def test_persisted_matrices_have_the_same_rows_on_each_worker(cluster, rng):
    a = rng.random((40, 5))
    A, B = hd.asmatrix(a, (10, -1)).persist(), hd.random((40, 5), seed=0, chunks=(10, -1)).persist()
    first, second, third, fourth = found = homes(cluster, A)
    assert first == second != third == fourth and homes(cluster, B) == found
    np.testing.assert_array_equal((A + B).compute(), a + B.compute())
