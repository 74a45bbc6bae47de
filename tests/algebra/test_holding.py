"""Lazy operands far over the budget are not held in memory while they wait to be used."""

import tracemalloc
import weakref
from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from dask.callbacks import Callback

import hama_dask as hd
from hama_dask.blocks.counts import Counts
from tests.support import random_sparse

WORKS = {
    "plus its transpose": lambda A: A + A.T,
    "times its column sums": lambda A: A * A.sum(axis=0),
    "square": lambda A: A @ A,
    "Gram": lambda A: A.T @ A,
    "normal equations": lambda A: A @ (A.T @ np.ones((A.shape[0], 2))),
}


@pytest.mark.parametrize("work", WORKS)
@pytest.mark.parametrize("sparse", [False, True])
def test_blocks_do_not_pile_up(rng, work, sparse):
    a = random_sparse(rng, (800, 800), 0.3).toarray()
    alive, counts = weakref.WeakValueDictionary(), []

    def make(block):
        block = sp.csr_array(block) if sparse else block.copy()
        array = block.data if sparse else block
        alive[len(counts)] = array if array.base is None else array.base
        counts.append(len(alive))
        return block

    meta = sp.csr_array((0, 0)) if sparse else np.empty((0, 0))
    lazy = da.from_array(a, (20, 800), name=False).map_blocks(make, meta=meta)
    with dask.config.set({"hama.memory": "1MB", "num_workers": 2}):
        A = hd.asmatrix(lazy)
        if sparse:
            A = hd.Matrix(replace(A.blocks, counts=Counts(np.full((40, 1), 4800))))
        total = hd.norm(WORKS[work](A)).compute()
    assert total == pytest.approx(np.linalg.norm(WORKS[work](a)))
    assert max(counts) < 15


@pytest.mark.parametrize("direct", [True, False])
def test_two_regrouped_operands_are_made_in_step(rng, direct):
    triples = [(*rng.integers(3000, size=(2, 200_000)), rng.random(200_000)) for _ in "ab"]
    held = []

    def count(key, result, graph, state, worker):
        held.append(sum(map(sp.issparse, state["cache"].values())))

    with dask.config.set({"hama.memory": "2MB", "num_workers": 2}), Callback(posttask=count):
        A, B = (hd.from_triples(*parts, (3000, 3000)) for parts in triples)
        total = hd.norm((A if direct else abs(A)) - B).compute(optimize_graph=False)
    a, b = (sp.csr_array((values, at), (3000, 3000)) for *at, values in triples)
    assert total == pytest.approx(np.linalg.norm((a - b).data))
    assert max(held) < 10 < len(A.chunks[0]) / 3


SMALL_RESULTS = {
    "a range of sparse columns": (0.1, lambda A, eye: A[:, :3]),
    "chosen sparse columns": (0.1, lambda A, eye: A[:, [0, -1]].T),
    "chosen dense columns": (None, lambda A, eye: A[:, ::300].T @ A[:, ::300]),
    "sparse times dense": (None, lambda A, eye: eye(A.shape[0]) * A),
}


@pytest.mark.parametrize("work", SMALL_RESULTS)
def test_a_small_result_of_a_large_matrix_is_made_a_few_blocks_at_a_time(work):
    density, make = SMALL_RESULTS[work]
    with dask.config.set({"hama.memory": "4MB", "num_workers": 2}):
        A = hd.random((4000, 4000) if density else (1500, 1500), density, seed=1)
        result = make(A, hd.eye)
        result.compute()  # Compiling takes memory too.
        tracemalloc.start()
        try:
            found, peak = result.compute(), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < 4e6 < A.blocks.nbytes / 4
    assert abs(found - make(A.compute(), sp.eye_array)).max() < 1e-9


@pytest.mark.parametrize("columns", [slice(20), [*range(20), 99_999]])
def test_a_few_full_columns_are_not_taken_for_an_even_share(rng, columns):
    a = sp.hstack([sp.csr_array(rng.random((300, 20))), sp.csr_array((300, 99_980))], "csr")
    assert hd.asmatrix(a, (7, -1))[:, columns].blocks.entries >= a.nnz
