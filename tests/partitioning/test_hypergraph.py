import sys

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import hama_dask as hd
from tests.support import random_sparse, shared


@pytest.mark.parametrize(("name", "optimum"), [("mhd4800b.mtx.gz", 2), ("west0479.mtx", 33)])
def test_it_comes_within_a_tenth_of_the_proven_optimum(name, optimum):
    a = scipy.io.mmread(shared(f"matrices/{name}"))
    cost = hd.partition(a, 2, "hypergraph", "free").cost
    assert optimum <= cost.volume <= 1.1 * optimum
    assert cost.imbalance <= 0.03


@pytest.mark.parametrize("parts", [1, 2, 5, 40])
@pytest.mark.parametrize(
    "a",
    [np.zeros((4, 4)), np.eye(30), np.ones((1, 50)), np.ones((9, 9)), np.eye(25)[::-1]],
    ids=np.shape,
)
def test_degenerate_matrices_are_balanced_and_multiply(a, parts, rng):
    op, x = hd.partition(a, parts, "hypergraph"), rng.standard_normal(a.shape[1])
    assert op.cost.work <= max(-(-op.nnz // parts), 1.03 * op.nnz / parts)
    np.testing.assert_allclose((op @ x).compute(), a @ x)


def test_one_seed_gives_one_partition(rng):
    a = random_sparse(rng, (60, 80), 0.05)
    first, second = (
        hd.partition(a, 3, "hypergraph", seed=4).owners().entries.compute() for _ in "12"
    )
    assert (first != second).nnz == 0


def test_it_refuses_a_matrix_past_its_limit():
    with pytest.raises(hd.InputError, match="at most 5,000,000 entries"):
        hd.partition(sp.eye_array(5_000_001, dtype=bool, format="csr"), 2, "hypergraph")


def test_without_the_extra_it_says_what_to_install_and_auto_still_works(monkeypatch, rng):
    monkeypatch.setitem(sys.modules, "mtkahypar", None)
    a = random_sparse(rng, (200, 200), 0.02)
    with pytest.raises(ImportError, match=r"pip install .*\[hypergraph\]"):
        hd.partition(a, 4, "hypergraph")
    assert hd.partition(a, 4).cost.volume < hd.partition(a, 4, "rows").cost.volume
