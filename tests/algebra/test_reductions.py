import dask
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given

import hama_dask as hd
from tests.algebra.operands import FORMS, assert_matches, in_form, operands
from tests.support import random_sparse

NORMS = 1, np.inf, "fro", "max"


def expected_norm(a, kind):
    a = a if a.dtype.kind in "fc" else a.astype(float)
    if kind == "fro":
        return np.linalg.norm(a)
    return (abs(a) if kind == "max" else abs(a).sum(axis=int(kind != 1))).max(initial=0)


def check_all(A, a):
    for kind in NORMS:
        assert_matches(hd.norm(A, kind), expected_norm(a, kind))
    for axis in None, 0, -1:
        assert_matches(A.sum(axis), a.sum(axis))
        if a.size:
            assert_matches(A.mean(axis), a.mean(axis))
            assert_matches(A.max(axis), a.max(axis))
            assert_matches(A.min(axis, keepdims=True), a.min(axis, keepdims=True))


@given(operands())
def test_norms_sums_and_means(x):
    check_all(x.matrix, x.array)


@pytest.mark.parametrize("form", FORMS[:4])
@pytest.mark.parametrize("sparse", [False, True])
def test_lines_longer_than_the_budget_allows(anywhere, rng, form, sparse):
    a = random_sparse(rng, (3, 140_000), 0.3).toarray()
    with dask.config.set({"hama.memory": "2MB"}):
        A = in_form(a, sparse, form, (2, 140_000))
        assert len(A.sum(axis=0).chunks[0]) > 1
        results = dask.compute(A.sum(0), A.mean(1), *(hd.norm(A, kind) for kind in NORMS))
    expected = a.sum(0), a.mean(1), *(expected_norm(a, kind) for kind in NORMS)
    for result, value in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, value)


def test_one_norm_is_by_columns():
    A = hd.asmatrix([[1, -2], [-3, 4]])
    assert dask.compute(hd.norm(A, 1), A.max_abs_column_sum()) == (6, 6)
    assert dask.compute(hd.norm(A, np.inf), A.max_abs_row_sum()) == (7, 7)


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
@pytest.mark.parametrize("form", ["memory", "lazy"])
@pytest.mark.parametrize(
    "value", [np.int8(100), np.int8(-128), 1e200, 1e-200, 5e-324, np.complex64(1e30j)]
)
def test_norms_neither_overflow_nor_vanish(kind, form, value):
    A = in_form(np.full((2, 2), value), kind is sp.csr_array, form, 1)
    size = abs(complex(value))
    results = dask.compute(*(hd.norm(A, kind) for kind in NORMS))
    assert results == pytest.approx((2 * size, 2 * size, 2 * size, size), rel=1e-7, abs=0)


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
@pytest.mark.parametrize("sparse", [False, True])
def test_nan_and_inf_reach_every_norm(rng, bad, sparse):
    a = rng.random((6, 70))
    a[0, 0], a[4, 33] = np.inf, bad
    for kind in NORMS:
        assert_matches(hd.norm(in_form(a, sparse, "lazy", (3, 40)), kind), np.abs(bad))


def test_single_precision_sums_keep_their_digits():
    A = hd.full((3_000_000, 2), np.float32(0.1))
    np.testing.assert_allclose(A.sum(axis=0).compute(), 300_000, rtol=1e-6)


@pytest.mark.parametrize(
    "work", [lambda A: hd.norm(A, 3), lambda A: hd.norm(A, [1]), lambda A: A.sum(2)]
)
def test_unknown_orders_and_axes_are_refused(work):
    with pytest.raises(hd.InputError, match="must be"):
        work(hd.eye(2))


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200, 0])
def test_the_two_norm_is_the_largest_singular_value(rng, scale):
    a = random_sparse(rng, (30, 20), 0.3)
    expected = np.linalg.norm(a.toarray(), 2) * scale
    assert hd.norm(a * scale, 2).compute() == pytest.approx(expected, rel=1e-8, abs=0)


def test_the_two_norm_of_nothing_and_of_nan():
    assert_matches(hd.norm(np.ones((0, 3), np.float32), 2), np.float32(0))
    assert_matches(hd.norm([[1, np.nan]], 2), np.nan)


@pytest.mark.parametrize("order", [1, 2, np.inf])
def test_norms_of_vectors_and_of_lines(rng, order):
    a = random_sparse(rng, (7, 9), 0.4).toarray()
    A = in_form(a, True, "lazy", 4)
    assert_matches(hd.norm(A @ a[0], order), np.linalg.norm(a @ a[0], order))
    assert_matches(hd.norm(a[1], order, keepdims=True), np.linalg.norm(a[1], order, keepdims=True))
    for axis in 0, 1:
        assert_matches(hd.norm(A, order, axis, True), np.linalg.norm(a, order, axis, True))


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_long_integers_keep_every_digit(kind, dtype):
    a = np.array([[1700000000000000001, 2, 0], [0, 1700000000000000003, 4]], dtype)
    A, ones = hd.asmatrix(kind(a), (1, 2)), np.ones(3, dtype)
    for axis in None, 0, 1:
        assert_matches(A.sum(axis), a.sum(axis))
        assert_matches(A.max(axis), a.max(axis))
    assert_matches(A.trace(), a.trace())
    assert_matches(A @ ones, a @ ones)
    assert_matches(ones[:2] @ A, ones[:2] @ a)
    assert_matches(A @ hd.eye(3, dtype=dtype) + A + A * 2, 4 * a)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("unit", [1, 1j])
def test_norms_of_lines_neither_overflow_nor_vanish(sparse, unit):
    scales = np.array([1e200, 1e-200, 1, 0, 1e-310])
    A = in_form(np.outer(scales, [3, 0, 4]) * unit, sparse, "lazy", 2)
    for found in hd.norm(A, axis=1), hd.norm(A.T.rechunk(3), axis=0):
        np.testing.assert_allclose(found, 5 * scales, rtol=1e-12)
    single = in_form(np.float32([[3e30, 4e30]]), sparse, "memory", None)
    np.testing.assert_allclose(hd.norm(single, axis=1), [5e30], rtol=1e-6)


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_complex_magnitudes_of_any_size(unit):
    a = np.array([[3 + 4j, 0], [5 - 12j, 1j]])
    assert float(hd.norm(a * unit, 1)) / unit == pytest.approx(18)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("unit", [1e-290, 1e-160, 5e153, 1e290, np.float32(1e30), 1e200j])
def test_deviations_in_extreme_units(rng, sparse, unit):
    a = rng.random((40, 9)) * (rng.random((40, 9)) < 0.7)
    A = hd.asmatrix(a.astype(type(unit)) * unit, chunks=(7, 4))
    A = A.to_sparse() if sparse else A
    for axis in 0, 1, None:
        np.testing.assert_allclose(A.std(axis).compute() / abs(unit), a.std(axis), 1e-6)
        if (
            type(unit) is float and unit == 5e153
        ):  # The sum of squares overflows, but the variance does not.
            np.testing.assert_allclose(A.var(axis).compute() / unit**2, a.var(axis))
