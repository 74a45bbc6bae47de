import pickle
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest

import hama_dask as hd
from hama_dask.blocks.counts import Certainty, Counts
from tests.algebra.operands import assert_matches, in_form
from tests.support import random_sparse


def test_a_vector_of_ours_is_a_dask_array_like_any_other(rng):
    a = rng.random((9, 9))
    v, plain, sums = in_form(a, False, "lazy", 4).sum(axis=1), da.ones(9), a.sum(axis=1)
    assert_matches(plain - v, 1 - sums)
    assert_matches(plain < v, sums > 1)
    assert_matches(plain @ v, sums.sum())
    assert_matches(np.concatenate([plain, v]), np.concatenate([np.ones(9), sums]))
    assert_matches(pickle.loads(pickle.dumps(v)), sums)
    assert f"{hd.norm(a):.3e}" == f"{np.linalg.norm(a):.3e}"
    v[2] = sums[2] = 0
    assert_matches(v, sums)


@pytest.mark.parametrize("spare", [[0, 0, 0], [0, 2, 0], [1, 0, 3]])
def test_blocks_may_fall_short_of_their_bounds(rng, spare):
    a = random_sparse(rng, (9, 9), 0.5)
    blocks = hd.asmatrix(a, (3, 9)).blocks
    bounds = blocks.nnz + np.c_[spare]
    assert_matches(hd.Matrix(replace(blocks, counts=Counts(bounds, Certainty.BOUND))), a.toarray())
