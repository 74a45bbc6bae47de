import dask
import numpy as np
import pytest

import hama_dask as hd
from hama_dask.algebra.layout.rechunk import row_blocks
from hama_dask.shuffle.entries import RowSample, sampled_heights
from tests.io.checks import assert_same
from tests.support import random_sparse


def test_blocks_follow_a_skewed_sample(rng):
    rows = (10**6 * rng.random(3 * 10**6) ** 6).astype(int)
    samples = [RowSample(), RowSample()]
    for k, part in enumerate(np.array_split(rows, 30)):
        samples[k % 7 == 0].add(part)
    sample, count = RowSample.joined(samples)
    with dask.config.set({"hama.memory": "200MB"}, num_workers=2):
        heights, _ = sampled_heights(sample, count, (10**6, 99), np.dtype(float))
    nbytes = 12 * np.histogram(rows, np.cumsum([0, *heights]))[0] + 4 * np.array(heights)
    assert count == len(rows) and len(heights) > 5 and nbytes.max() < 1.5 * nbytes.mean()


def test_a_row_that_cannot_fit_is_refused():
    size = 2_000_000
    with dask.config.set({"hama.memory": "8MB"}), pytest.raises(hd.BudgetError, match="needs"):
        hd.from_triples(np.zeros(size, int), np.arange(size), np.ones(size), (2, size)).compute()


def test_hundreds_of_blocks_go_by_way_of_groups(anywhere, rng):
    a = random_sparse(rng, (3000, 5000), 0.04)
    with dask.config.set({"hama.memory": "1MB"}):
        A = hd.Matrix(row_blocks(hd.asmatrix(a).T.blocks))
        assert A.blocks.grid[0] > 100 and len(A.blocks.graph) < 6 * A.blocks.grid[0]
        assert sum(name.startswith("exchange") for name in A.blocks.graph.layers) == 2
        assert_same(A, a.T)
