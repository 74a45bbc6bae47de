"""How often a file is read."""

import dask
import numpy as np
import pytest

import hama_dask as hd
from hama_dask.io.arrays import Compressed
from tests.support import random_sparse


@pytest.fixture
def counted(rng, tmp_path, monkeypatch):
    """A stored matrix, its values, and a function that gives the passes since it was last asked."""
    a, rows, block = abs(random_sparse(rng, (2000, 300), 0.3)), [], Compressed.block

    def counting(self, data, indices, indptr):
        rows.append(len(indptr) - 1)
        return block(self, data, indices, indptr)

    def passes():
        count, rows[:] = sum(rows), []
        return count / a.shape[0]

    monkeypatch.setattr(Compressed, "block", counting)
    with dask.config.set({"hama.memory": "4MB"}):
        hd.write(a, tmp_path / "a.zarr")
        yield hd.read(tmp_path / "a.zarr"), a.toarray(), passes


def test_results_that_are_computed_together_read_once(counted):
    X, x, passes = counted

    def results(X):
        logs = np.log1p(X / X.sum(axis=1, keepdims=True))
        sums = X.sum(0), X.sum(1), (X > 0).sum(0), X.T.max(0), X.sum(), X @ np.ones(300)
        return *sums, logs.var(0), logs.mean(0) / 2

    for found, expected in zip(dask.compute(*results(X)), results(x), strict=True):
        np.testing.assert_allclose(found, expected)
    assert passes() == 1
    dask.compute(X * 2, abs(X))
    assert passes() == 1


@pytest.mark.parametrize(
    "work",
    [
        lambda X: X / X.sum(axis=1, keepdims=True),
        lambda X: X * (1e4 / (X.mean(axis=1) + 1))[:, None],
        lambda X: X / hd.norm(X, axis=1, keepdims=True),
        lambda X: X / X.std(axis=1, keepdims=True) / X.max(axis=1, keepdims=True),
    ],
)
def test_a_result_by_rows_needs_only_its_rows(counted, work):
    X, _, passes = counted
    work(X)[:10].compute()
    assert passes() < 0.2
    for block in work(X).to_dask(format="csr").blocks:
        block.compute()
    assert passes() <= 2
