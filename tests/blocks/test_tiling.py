import dask
import numpy as np
import pytest

import hama_dask as hd
from hama_dask.blocks.sizes import block_count
from tests.algebra.operands import assert_matches, in_form
from tests.support import random_sparse


@pytest.mark.parametrize("form", ["memory", "persisted"])
@pytest.mark.parametrize("sparse", [False, True])
def test_tiny_blocks_are_merged(anywhere, rng, form, sparse):
    a = random_sparse(rng, (40, 40), 0.3).toarray()
    A = in_form(a, sparse, "memory", (2, 10))
    if form == "persisted":
        A = A.persist(optimize_graph=False)
    pairs = (-A, -a), (A + A.T, a + a.T), (A[3:, 5:], a[3:, 5:]), (hd.vstack([A]), a)
    for result, expected in pairs:
        assert np.prod(result.blocks.grid) < 4
        assert_matches(result, expected)
    assert_matches(A.diagonal(1), a.diagonal(1))
    assert_matches(A @ a[0], a @ a[0])
    assert_matches(a[0] @ A, a[0] @ a)


def test_tasks_for_many_threads_grow_as_the_root_of_the_work():
    with dask.config.set({"num_workers": 64, "hama.memory": "256GiB"}):
        counts = [block_count(megabytes << 20) for megabytes in (4, 8, 128, 512, 2048)]
    assert counts == [1, 2, 16, 32, 64]
