import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import sparse as pydata
from hypothesis import given
from hypothesis import strategies as st

import hama_dask as hd
from tests.algebra.operands import FORMS, assert_matches, dtypes, extents, in_form, operands, values
from tests.support import random_sparse

pairs = st.tuples(extents, extents).flatmap(
    lambda shape: st.tuples(operands(shape), operands(shape))
)


@given(pairs)
def test_two_operands(pair):
    (A, a), (B, b) = ((x.matrix, x.array) for x in pair)
    assert_matches(A + B, a + b)
    assert_matches(A - B, a - b)
    assert_matches(A * B, a * b)
    assert_matches(2 * A + B - A * 3 + A, 2 * a + b - a * 3 + a)
    assert (A + B).is_sparse == (A.is_sparse and B.is_sparse)
    assert (A * B).is_sparse == (A.is_sparse or B.is_sparse)


@given(operands(), dtypes)
def test_one_operand(x, dtype):
    A, a = x.matrix, x.array
    assert_matches(abs(A), abs(a))
    assert_matches(-A.conj(), -a.conj())
    assert_matches(np.float32(2.5) * A / 4, np.float32(2.5) * a / 4)
    assert_matches(A**2, a**2)
    assert_matches(abs(A).astype(dtype), abs(a).astype(dtype))
    assert_matches(1 - A.to_dense(), 1 - a)
    assert_matches(A.to_sparse(), a)


@given(pairs)
def test_comparisons(pair):
    (A, a), (B, b) = ((x.matrix.real, x.array.real) for x in pair)
    assert_matches(A != B, a != b)
    assert_matches(A < B, a < b)
    assert_matches(A.to_dense() == B, a == b)
    assert_matches(np.maximum(A, B), np.maximum(a, b))
    assert_matches(A > 0.5, a > 0.5)
    assert not A.is_sparse or np.count_nonzero(a > 0.5) == (A > 0.5).nnz


@given(operands())
def test_ufuncs(x):
    A, a = x.matrix, x.array
    assert_matches(np.log1p(abs(A)), np.log1p(abs(a), dtype=np.result_type(a.real, np.float32)))
    assert_matches(np.cos(A.to_dense() / 2), np.cos(a / 2))
    assert_matches(A.imag, a.imag)


@pytest.mark.parametrize("kind", [np.array, da.from_array, sp.csr_array, pydata.COO.from_numpy])
def test_other_libraries_hand_over(rng, kind):
    a, b = (random_sparse(rng, (6, 6), 0.5).toarray() for _ in "ab")
    left, B = kind(a), hd.asmatrix(sp.csr_array(b))
    if not isinstance(left, pydata.COO):  # Its product never asks the other operand.
        assert_matches(left @ B, a @ b)
    assert_matches(left * B, a * b)
    assert_matches(left - B, a - b)


def test_nan_times_a_missing_entry_is_as_in_scipy():
    a, b = sp.csr_array([[np.nan, 0, 2, 0, np.inf]]), sp.csr_array([[0, np.inf, 3, 1, 0]])
    assert_matches(hd.asmatrix(a) * b, (a * b).toarray())


def test_scaling_the_columns_of_a_huge_sparse_matrix_takes_few_tasks(rng):
    v = rng.random(2_000_000)
    scaled = hd.eye(len(v)) * v
    assert len(scaled.blocks.graph) < 100
    np.testing.assert_array_equal(scaled.diagonal().compute(), v)


@given(operands(dtype=np.float64))
def test_vectors_are_repeated(x):
    A, a = x.matrix, x.array
    row, column = np.arange(1.0, a.shape[1] + 1), np.arange(1.0, a.shape[0] + 1)[:, None]
    assert_matches(A - A.sum(axis=0), a - a.sum(axis=0))
    assert_matches(column * A / row, column * a / row)
    assert_matches(A * A.sum(), a * a.sum())


@pytest.mark.parametrize("count", [1, 2, 5, 8, 17])
@pytest.mark.parametrize("sparse", [False, True])
def test_weighted_sum_of_many(anywhere, rng, count, sparse):
    arrays = [random_sparse(rng, (9, 1100), 0.2).toarray() for _ in range(count)]
    weights = rng.standard_normal(count)
    terms = [in_form(a, sparse, FORMS[n % 6], (5, 1100 - n)) for n, a in enumerate(arrays)]
    expected = sum(w * a for w, a in zip(weights, arrays, strict=True))
    np.testing.assert_array_equal(values(hd.add(*terms, weights=weights)), expected)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, complex])
def test_a_sum_of_terms_with_one_pattern(rng, dtype):
    a = random_sparse(rng, (30, 20), 0.3)
    a.data = rng.integers(1, 4, a.nnz).astype(dtype)
    b = a.copy()
    b.data = rng.permutation(a.data)
    weights = [True] * 3 if dtype is bool else [2, -1, -1]
    found = hd.add(a, b, a, weights=weights).compute()
    expected = weights[0] * a + weights[1] * b + weights[2] * a
    np.testing.assert_array_equal(found.toarray(), expected.toarray())
    assert found.nnz == expected.count_nonzero()


def test_a_chain_of_sums_is_one_pass_and_a_long_one_stays_shallow(rng):
    a = rng.random((3, 3))
    A = hd.asmatrix(a)
    layers = (A + 2 * A - A + A).blocks.graph.layers
    assert [name.split("-")[0] for name in layers] == ["matrix", "add"]
    X = A
    for _ in range(150):
        X = abs(X + X) / 2
    assert_matches(X, a)


def test_sums_and_products_drop_zeros_and_conversions_keep_them():
    A = hd.asmatrix(sp.csr_array(([0.0, 2.0], [0, 1], [0, 2]), shape=(1, 3)))
    assert [X.nnz for X in (A + A, A - A, A * A, A * np.ones(3), hd.add(A))] == [1, 0, 1, 1, 1]
    assert [X.compute().nnz for X in (A.T, A.astype(int), A.rechunk(1), A[:, ::-1])] == [2] * 4


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
def test_dtypes_that_numpy_treats_specially(kind):
    flags, small = np.array([[True, False, True]]), np.array([[1, 200, 0]], np.uint8)
    F, S = hd.asmatrix(kind(flags)), hd.asmatrix(kind(small))
    assert_matches(F + F[:, [1, 1, 2]], flags + flags[:, [1, 1, 2]])
    assert_matches(S - S[:, ::-1], small - small[:, ::-1])
    assert_matches(S + S + S / 1, small + small + small / 1)
    infinite = np.array([[np.inf + 1j, 2]], np.complex64)
    assert_matches(hd.asmatrix(kind(infinite)) - hd.asmatrix(kind(-infinite)), infinite + infinite)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda A: A + A.T, r"\(2, 3\) and \(3, 2\)"),
        (lambda A: A * np.ones(2), r"v\[:, None\]"),
        (lambda A: A == A, "A != B"),
        (lambda A: A >= 0, "to_dense"),
        (lambda A: np.cos(A), "to_dense"),
        (lambda A: bool(A != A), "neither true nor false"),
        (lambda A: np.inner(A, np.ones(3)), "use @"),
        (lambda A: np.asarray(A, float), "compute"),
        (lambda A: np.asarray(A) * np.ones(3), "compute"),
        (lambda A: sp.csr_matrix((2, 3)) * A, "use @"),
        (lambda A: hd.add([A, A]), "one by one"),
        (lambda A: A + 1, "to_dense"),
        (lambda A: 1 / A, "to_dense"),
        (lambda A: A / A, "to_dense"),
        (lambda A: A.astype(np.int8) * 300, "astype"),
        (lambda A: A.astype(bool) - A.astype(bool), "astype"),
        (lambda A: hd.add(A, A, weights=[1]), "one number for each"),
        (lambda A: hd.add(A, weights=["a"]), "numbers"),
        (lambda A: hd.add(), "at least one"),
    ],
)
def test_bad_operands_are_refused_at_once(work, message):
    with pytest.raises(hd.HamaError, match=message):
        work(hd.eye(2, 3))


@pytest.mark.parametrize("ufunc", [np.maximum, np.minimum, np.fmax, np.less, np.not_equal])
def test_nan_in_either_sparse_operand_acts_as_in_numpy(ufunc):
    a, b = np.meshgrid(*[[0, 1, -1, np.nan, np.inf]] * 2)
    found = ufunc(*(hd.asmatrix(sp.csr_array(x)) for x in (a, b)))
    np.testing.assert_array_equal(found.toarray(), ufunc(a, b))
