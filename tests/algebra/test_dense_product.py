import tracemalloc

import dask
import numpy as np
import pytest
from dask.callbacks import Callback
from dask.utils import key_split
from distributed import get_task_stream

import hama_dask as hd
from hama_dask.kernels.dense import gemm
from tests.algebra.operands import assert_matches, in_form
from tests.support import random_values


def tasks(matrix, label):
    layers = matrix.blocks.graph.layers
    return sum(len(layer) for name, layer in layers.items() if name.startswith(label))


@pytest.mark.parametrize("method", ["auto", "blocks", "rows"])
@pytest.mark.parametrize("dtype", [np.float32, np.complex128, np.int64])
def test_tiles_follow_the_budget_and_not_the_chunks(rng, method, dtype):
    a, b = random_values(rng, (500, 300), dtype), random_values(rng, (300, 450), dtype)
    with dask.config.set({"hama.memory": "2MB"}):
        C, D = (
            hd.matmul(in_form(a, False, "persisted", n), in_form(b, False, "flipped", n), method)
            for n in (70, 500)
        )
    assert C.chunks == D.chunks
    assert max(C.chunks[0]) * max(C.chunks[1]) * C.dtype.itemsize < 400_000
    assert (len(C.chunks[1]) == 1) == (method == "rows")
    assert_matches(C, a @ b)


@pytest.mark.parametrize("form", ["memory", "lazy", "persisted"])
def test_a_long_inner_dimension_is_shared_among_threads(anywhere, rng, form):
    x, y = rng.standard_normal((60_000, 20)), rng.standard_normal((60_000, 30))
    with dask.config.set(num_workers=2):
        C = in_form(x, False, form, (9_000, 20)).T @ in_form(y, False, form, (7_000, 30))
    assert tasks(C, "multiply-blocks") >= 2
    np.testing.assert_allclose(C.compute(), x.T @ y, atol=1e-9)


@pytest.mark.parametrize("form", ["memory", "lazy"])
@pytest.mark.parametrize("memory", ["2MB", "1GB"])
def test_a_gram_matrix_takes_one_triangle(rng, monkeypatch, form, memory):
    a, work, call = rng.standard_normal((400, 600)), [], gemm.call_routine

    def counting(name, dtype, *arguments):
        sizes = arguments[2:5] if name == "gemm" else (arguments[2] / 2, *arguments[2:4])
        work.append(np.prod(sizes))
        call(name, dtype, *arguments)

    monkeypatch.setattr(gemm, "call_routine", counting)
    with dask.config.set({"hama.memory": memory}):
        A = in_form(a, False, form, 250)
        for result, expected in (A.T @ A, a.T @ a), (A @ A.T, a @ a.T):
            work.clear()
            np.testing.assert_allclose(result.compute(), expected, atol=1e-10)
            assert sum(work) == a.size * len(expected) / 2


@pytest.mark.parametrize("threads", [9, 64])
@pytest.mark.parametrize("shape", [(900, 1100, 1000), (100, 500, 12_000), (200, 20_000, 150)])
def test_further_threads_join_the_tasks(rng, shape, threads):
    a, b = rng.standard_normal(shape[:2]), rng.standard_normal(shape[1:])
    A, B = hd.asmatrix(a), hd.asmatrix(b)
    with dask.config.set({"num_workers": threads, "hama.memory": "64GB"}):
        assert tasks(A @ B, "multiply-blocks") <= 6
        np.testing.assert_allclose((A @ B).compute(), a @ b, atol=1e-9)
        np.testing.assert_allclose((A @ A.T).compute(), a @ a.T, atol=1e-9)


def test_blocks_collects_multiplies_and_sums(anywhere, rng):
    a, b = rng.random((4, 6)), rng.random((6, 4))
    C = hd.matmul(hd.asmatrix(a, 2), hd.asmatrix(b, 2), "blocks")
    stages = "collect-blocks", "multiply-blocks", "sum-products"
    assert [tasks(C, stage) for stage in stages] == [12, 12, 4]
    assert_matches(C, a @ b)


@pytest.mark.parametrize("method", ["auto", "blocks", "rows"])
def test_workers_share_a_product_whose_operands_are_on_one(cluster, method):
    A = hd.full((700, 700), 1.0).persist()
    assert A.blocks.grid == (1, 1)
    with get_task_stream(cluster) as stream:
        assert_matches(hd.matmul(A, A, method), np.full((700, 700), 700.0))
    products = [task for task in stream.data if key_split(task["key"]).startswith("multiply")]
    assert len({task["worker"] for task in products}) == 2


def test_many_small_blocks_are_merged_before_they_move(cluster, rng):
    a = rng.random((400, 400))
    A = hd.asmatrix(a, 40).persist()
    C = A @ A
    assert all(
        len(task.dependencies) <= 2 for task in C.blocks.graph.layers[C.blocks.name].values()
    )
    assert_matches(C, a @ a)


def test_rows_finishes_a_block_row_before_it_starts_the_next(rng):
    a, b, order = rng.random((6, 4)), rng.random((4, 4)), []
    C = hd.matmul(hd.asmatrix(a, 2), hd.asmatrix(b, 2), "rows")
    with Callback(pretask=lambda key, *_: order.append(key_split(key))):
        np.testing.assert_allclose(C.compute(), a @ b)
    order = [stage for stage in order if stage in ("multiply-rows", "sum-row")]
    assert order == ["multiply-rows", "multiply-rows", "sum-row"] * 3


@pytest.mark.parametrize("method", ["blocks", "rows"])
def test_named_methods_keep_to_the_budget(method):
    with dask.config.set({"hama.memory": "8MB", "num_workers": 2}):
        A = hd.random((1200, 1200), seed=1)
        C = hd.matmul(A, A.T + 1, method)
        expected = float(hd.matmul(A, A.T + 1).sum().compute())
        tracemalloc.start()
        try:
            assert float(C.sum().compute()) == pytest.approx(expected)
            assert tracemalloc.get_traced_memory()[1] < 8e6
        finally:
            tracemalloc.stop()


def test_large_integers_are_exact(rng):
    a = rng.integers(-(2**40), 2**40, (20, 20))
    assert_matches(hd.asmatrix(a) @ a, a @ a)


def test_strided_and_repeated_memory(rng):
    a = rng.random((40, 60))
    for left in a[::2, ::3], a[19::-1, :20], np.broadcast_to(a[0, :20], (20, 20)):
        assert_matches(hd.asmatrix(left) @ left, left @ left)
