import itertools

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import hama_dask as hd
from tests.support import random_sparse, shared


def marked(rng, shape, density, parts):
    a = random_sparse(rng, shape, density)
    return sp.csr_array((rng.integers(1, parts + 1, a.nnz), a.indices, a.indptr), shape)


def test_the_published_partition_gets_the_optimal_distribution(anywhere):
    a = scipy.io.mmread(shared("partitions/arc130-4.mtx"))
    cost = hd.partition(a, owners=a, vectors="free").cost
    assert (cost.volume, cost.h_fanout, cost.h_fanin) == (56, 6, 9)


@pytest.mark.parametrize("seed", range(12))
def test_free_owners_are_within_one_word_of_the_best_of_all(seed):
    a = marked(np.random.default_rng(seed), (6, 8), 0.45, 3)
    holders = [set(column[column > 0]) for column in a.toarray().T]
    holders = [parts for parts in holders if len(parts) > 1]

    def h(owners):
        pairs = list(zip(owners, holders, strict=True))
        sends = (sum(len(parts) - 1 for o, parts in pairs if o == p) for p in (1, 2, 3))
        receives = (sum(p in parts and o != p for o, parts in pairs) for p in (1, 2, 3))
        return max(*sends, *receives)

    best = min(map(h, itertools.product(*holders)))
    assert best <= hd.partition(a, 3, owners=a).cost.h_fanout <= best + 1


@pytest.mark.parametrize("vectors", ["free", "shared"])
def test_an_owner_holds_its_lines_wherever_some_part_does(vectors, rng):
    a = marked(rng, (80, 80), 0.03, 5)
    owners = hd.partition(a, owners=a, vectors=vectors).owners()
    for row, column, u, v in zip(a.toarray(), a.toarray().T, owners.u, owners.v, strict=True):
        row, column = set(row[row > 0] - 1), set(column[column > 0] - 1)
        if vectors == "shared":
            row = column = row & column or row | column
        assert u in row or not row
        assert v in column or not column


def test_row_blocks_need_no_fan_in_even_without_a_diagonal(rng):
    a = random_sparse(rng, (200, 200), 0.03)
    assert hd.partition(a, 7, "rows").cost.h_fanin == 0
    assert hd.partition(a, 7, "columns").cost.h_fanout == 0
