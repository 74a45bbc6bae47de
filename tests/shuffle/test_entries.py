import dask
import numpy as np
import pytest

import hama_dask as hd
from hama_dask.shuffle.entries import RowSample, sampled_heights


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
