import re

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from hypothesis import given
from hypothesis import strategies as st

import hama_dask as hd
from tests.algebra.operands import assert_matches, extents, in_form, operands
from tests.support import random_sparse

real_pairs = st.tuples(extents, extents).flatmap(
    lambda shape: st.tuples(operands(shape, np.float64), operands(shape, np.float64))
)


@given(operands(), st.sampled_from([None, 0, -1, (0, 1)]))
def test_reductions(x, axis):
    names = ["sum", "any", "all", "count_nonzero"]
    names += ["mean", "var", "std", "max", "min"] if x.array.size else []
    names += ["argmax", "argmin"] if x.array.size and axis != (0, 1) else []
    for function in (getattr(np, name) for name in names):
        assert_matches(function(x.matrix, axis=axis), function(x.array, axis=axis))


@given(real_pairs)
def test_maps(pair):
    (A, a), (B, b) = ((x.matrix, x.array) for x in pair)
    works = [
        lambda A, B: np.where(A > 0, A, B),
        lambda A, B: np.where(A > 0, 2.0, 0),
        lambda A, B: np.clip(A, -0.5, 1).round(1),
        lambda A, B: ((A > 0) & (B < 0)) | ((A < 0) ^ ~(B > 0)),
        lambda A, B: np.hypot(A, B),
        lambda A, B: np.triu(A, 1) + np.tril(B, -2),
        lambda A, B: np.kron(A, B[:3, :2]),
        lambda A, B: np.vstack([A, B]),
    ]
    for work in works:
        assert_matches(work(A, B), work(a, b))
    for found, expected in zip(A.nonzero(), a.nonzero(), strict=True):
        assert_matches(found, expected)
    assert np.array_equal(A, A) and np.array_equal(a, A) and np.allclose(A, A * (1 + 1e-9))
    assert np.array_equal(A, B) == np.array_equal(a, b)


@pytest.mark.parametrize("sparse", [False, True])
def test_nan_and_a_large_mean(anywhere, rng, sparse):
    a = 1e9 + rng.standard_normal((40, 5))
    a[7, 1] = a[30, 1] = np.nan
    a[3, 2] = 0
    A = in_form(a, sparse, "lazy", (6, 3))
    np.testing.assert_allclose(A.var(0, ddof=1), a.var(0, ddof=1), rtol=1e-6)
    assert_matches(A.argmax(0), a.argmax(0))
    assert_matches(A.argmin(), a.argmin())
    assert_matches(np.nan_to_num(A), np.nan_to_num(a))
    assert np.array_equal(A, A, equal_nan=True) and not np.array_equal(A, A)


def test_a_kronecker_product_in_many_blocks(anywhere, rng):
    a, b = random_sparse(rng, (7, 30), 0.6), random_sparse(rng, (53, 20), 0.6)
    with dask.config.set({"hama.memory": "1MB"}):
        assert_matches(hd.kron(a, b), np.kron(a.toarray(), b.toarray()))


def test_scipy_spellings(rng):
    a = random_sparse(rng, (9, 9), 0.4)
    A = hd.asmatrix(a)
    for work in (lambda A: A.dot(a), lambda A: A.multiply(a).power(2), lambda A: A.maximum(-a)):
        np.testing.assert_allclose(work(A).toarray(), work(a).toarray())
    assert type(A.to_dense().tocsr()) is sp.csr_array
    operator, x = scipy.sparse.linalg.aslinearoperator(A), rng.random((9, 2))
    np.testing.assert_allclose(operator @ x, a @ x)
    np.testing.assert_allclose(operator.H @ x[:, 0], a.T @ x[:, 0])


CONVERSIONS = "todense", "tocsc", "tocoo", "tolil", "todok", "conjugate", "copy"


@pytest.mark.parametrize("name", [*CONVERSIONS, "data", "indices", "indptr", "size", "getnnz"])
@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
def test_every_hint_works(name, kind):
    A = hd.asmatrix(kind(np.eye(2)))
    with pytest.raises(AttributeError) as caught:
        getattr(A, name)
    assert eval(re.search("use ([^,]*)", str(caught.value))[1], {"A": A}) is not None


def test_other_functions_load_a_dense_matrix_if_it_fits(rng):
    a = rng.random((4, 4))
    np.testing.assert_allclose(np.linalg.solve(hd.asmatrix(a), a[0]), np.linalg.solve(a, a[0]))
    with dask.config.set({"hama.memory": "10MB"}), pytest.raises(hd.BudgetError, match="to_dask"):
        np.cumsum(hd.random((10_000, 10_000)))


@pytest.mark.parametrize("memory", ["1GB", "1MB"])
@pytest.mark.parametrize("kind", [np.array, lambda x: da.from_array(x, (2, 25, 30))])
def test_operands_of_more_than_two_axes(anywhere, rng, kind, memory):
    w, cube = random_sparse(rng, (7, 90), 0.3), rng.random((5, 90, 90))
    with dask.config.set({"hama.memory": memory}):
        assert_matches(hd.asmatrix(w) @ kind(cube), w.toarray() @ cube)
        assert_matches(kind(cube) @ hd.asmatrix(w.toarray()).T, cube @ w.toarray().T)


@pytest.mark.parametrize(("n", "memory"), [(5, "1GB"), (600_000, "8MB")])
def test_a_reused_buffer_changes_nothing(rng, n, memory):
    v, at, scalar = rng.random(n), np.arange(n)[::-1].copy(), np.array(2.0)
    with dask.config.set({"hama.memory": memory}):
        A, row = hd.eye(n), hd.full((1, n), 0.0)
        vectors = [A @ v, v @ A, (A * v).diagonal(), (row + v)[0], hd.diags(v).diagonal()]
        vectors += [hd.from_triples(at, at, v[::-1], (n, n)).diagonal(), (A @ v[:, None])[:, 0]]
        vectors += [(hd.vstack([v[None]]) / scalar)[0] * 2, hd.diags(v)[at].sum(axis=1)[::-1]]
        length, expected = hd.norm(v), v.copy()
        v[:], at[:], scalar[...] = 0, 0, 0
        for vector in vectors:
            np.testing.assert_array_equal(vector, expected)
        assert length.compute() == pytest.approx(np.linalg.norm(expected))


def test_python_rounds_a_matrix_and_numpy_names_our_norm():
    A = hd.asmatrix([[0.26, 0], [1.5, -0.04]]).to_sparse()
    np.testing.assert_array_equal(round(A, 1).toarray(), [[0.3, 0], [1.5, 0]])
    with pytest.raises(hd.UnsupportedTypeError, match=r"hd\.norm"):
        np.linalg.norm(A)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_operand_is_copied_whole(rng, order):
    x = np.asarray(rng.random((1201, 1003)), order=order)
    lazy, expected = hd.zeros(x.shape).to_dense() + x, x.copy()
    x[...] = 0
    np.testing.assert_array_equal(lazy.compute(), expected)


@pytest.mark.parametrize(
    "write",
    [
        lambda A: np.fill_diagonal(A, 0),
        lambda A: np.copyto(A, 0),
        lambda A: np.put(A, [0], 1),
        lambda A: np.putmask(A, np.eye(3, dtype=bool), 1),
        lambda A: np.cumsum(np.eye(3), 0, out=A),
        lambda A: np.nan_to_num(A, copy=False),
    ],
)
def test_writing_into_a_matrix_is_refused(rng, write):
    with pytest.raises(TypeError, match="never changes"):
        write(hd.asmatrix(rng.random((3, 3))))


def test_a_matrix_can_be_copied_into_an_array(rng):
    a, out = rng.random((3, 3)), np.empty((3, 3))
    np.copyto(out, hd.asmatrix(a))
    np.testing.assert_array_equal(out, a)


@pytest.mark.parametrize("shape", [(3, 3, 3), (2, 4, 3, 5)])
def test_dot_orders_many_axes_as_numpy_does(rng, shape):
    a, cube = rng.random((3, 3)), rng.random(shape)
    for found in np.dot(hd.asmatrix(a), cube), hd.asmatrix(a).dot(cube):
        np.testing.assert_allclose(found.compute(), np.dot(a, cube))


def test_integers_round_to_tens(rng):
    a = rng.integers(-500, 500, (5, 4))
    for A in hd.asmatrix(a, chunks=2), hd.asmatrix(sp.csr_array(a)):
        np.testing.assert_array_equal(A.round(-1).toarray(), a.round(-1), strict=True)


def test_tolerances_may_be_arrays(rng):
    a, b, atol = rng.random((4, 4)), rng.random((4, 4)), rng.random(4)
    A = hd.asmatrix(da.from_array(a, chunks=2))
    np.testing.assert_array_equal(
        np.isclose(A, b, atol=atol).compute(), np.isclose(a, b, atol=atol)
    )
    assert np.allclose(A, b, atol=abs(a - b))


def test_where_copies_an_array_of_no_axes(rng):
    a, other = rng.random((3, 3)), np.array(1.0)
    result = np.where(hd.asmatrix(a) > 0.5, a, other)
    other[()] = 7
    np.testing.assert_array_equal(result.compute(), np.where(a > 0.5, a, 1))
