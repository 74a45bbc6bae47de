import dask
import numpy as np
import pytest

import hama_dask as hd
from hama_dask.kernels import gemm
from tests.algebra.operands import assert_matches, in_form
from tests.support import random_values


def tasks(matrix, label):
    layers = matrix.blocks.graph.layers
    return sum(len(layer) for name, layer in layers.items() if name.startswith(label))


@pytest.mark.parametrize("method", ["blocks", "rows"])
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
    a, work, call = rng.standard_normal((400, 600)), [], gemm._call

    def counting(name, dtype, *arguments):
        sizes = arguments[2:5] if name == "gemm" else (arguments[2] / 2, *arguments[2:4])
        work.append(np.prod(sizes))
        call(name, dtype, *arguments)

    monkeypatch.setattr(gemm, "_call", counting)
    with dask.config.set({"hama.memory": memory}):
        A = in_form(a, False, form, 250)
        for result, expected in (A.T @ A, a.T @ a), (A @ A.T, a @ a.T):
            work.clear()
            np.testing.assert_allclose(result.compute(), expected, atol=1e-10)
            assert sum(work) == a.size * len(expected) / 2


def test_large_integers_are_exact(rng):
    a = rng.integers(-(2**40), 2**40, (20, 20))
    assert_matches(hd.asmatrix(a) @ a, a @ a)


def test_strided_and_repeated_memory(rng):
    a = rng.random((40, 60))
    for left in a[::2, ::3], a[19::-1, :20], np.broadcast_to(a[0, :20], (20, 20)):
        assert_matches(hd.asmatrix(left) @ left, left @ left)
