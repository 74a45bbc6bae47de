import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import hama_dask as hd
from tests.algebra.operands import FORMS, assert_matches, extents, in_form, operands
from tests.support import random_sparse, random_values

pairs = st.tuples(extents, extents, extents).flatmap(
    lambda sizes: st.tuples(operands(sizes[:2]), operands(sizes[1:]))
)


@settings(max_examples=120)
@given(pairs, st.sampled_from(["auto", "blocks", "rows"]))
def test_any_two_operands(pair, method):
    (A, a), (B, b) = ((x.matrix, x.array) for x in pair)
    C = hd.matmul(A, B, method)
    assert C.is_sparse == (A.is_sparse and B.is_sparse)
    assert_matches(C, a @ b)


@given(operands())
def test_with_its_own_transpose_and_with_vectors(x):
    A, a = x.matrix, x.array
    assert_matches(A @ A.T, a @ a.T)
    assert_matches(A.T @ A, a.T @ a)
    left, right = (random_values(np.random.default_rng(1), n, a.dtype) for n in a.shape)
    assert_matches(A @ right, a @ right)
    assert_matches(left @ A, left @ a)
    assert_matches(A @ da.from_array(right, 3), a @ right)
    assert_matches(da.from_array(left, 3) @ A, left @ a)


@pytest.mark.parametrize("chunks", [None, 2])
@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
def test_a_square_matrix_is_not_taken_for_its_transpose(anywhere, rng, kind, chunks):
    a = rng.random((5, 5))
    A = hd.asmatrix(kind(a), chunks)
    for result, expected in (A @ A, a @ a), (A @ A.T, a @ a.T), (A + A.T, a + a.T):
        assert_matches(result, expected)
    assert_matches(A @ hd.asmatrix(kind(a.T), chunks), a @ a.T)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kinds", ["dd", "sd", "ds", "ss"])
def test_operands_that_a_small_budget_cuts_up(anywhere, rng, form, kinds):
    a, b = (
        random_sparse(rng, (420, 500), 0.4).toarray(),
        random_sparse(rng, (500, 460), 0.4).toarray(),
    )
    with dask.config.set({"hama.memory": "3MB"}):
        A, B = in_form(a, kinds[0] == "s", form, (200, 300)), in_form(b, kinds[1] == "s", form, 270)
        np.testing.assert_allclose((A @ B).to_dense().compute(), a @ b, atol=1e-10)


def test_other_libraries_hand_their_products_to_us(rng):
    a = random_sparse(rng, (4, 4), 0.5)
    for left in a, a.toarray(), da.from_array(a.toarray()), a.toarray().tolist():
        assert_matches(left @ hd.asmatrix(a), (a @ a).toarray())


@pytest.mark.parametrize("kinds", ["dd", "sd", "ss"])
def test_bool_products_are_logical(rng, kinds):
    a = rng.random((12, 300)) < 0.05
    A, B = (
        in_form(x, kind == "s", "memory", None)
        for x, kind in zip((a, a.T.copy()), kinds, strict=True)
    )
    assert_matches(A @ B, a @ a.T)


def test_nan_spreads_only_through_stored_entries():
    a, x = sp.csr_array([[1.0, 0], [0, 2]]), np.array([[np.nan, 1], [np.inf, 1]])
    assert_matches(hd.asmatrix(a) @ x, a @ x)
    assert_matches(x @ hd.asmatrix(a), x @ a)
    assert_matches(hd.asmatrix(a) @ sp.csr_array(x), a @ x)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda A: A @ A, r"\(2, 3\) and \(2, 3\)"),
        (lambda A: A @ np.ones(2), r"\(2, 3\) and \(2,\)"),
        (lambda A: np.ones((1, 1, 7)) @ A, "inner sizes"),
        (lambda A: hd.matmul(A, A.T, "fast"), "method"),
        (lambda A: hd.matmul(A, A.T, top_k=-1), "top_k"),
        (lambda A: hd.matmul(A, A.T, threshold=np.nan), "threshold"),
        (lambda A: hd.matmul(A * 1j, A.T, top_k=1), "complex"),
        (lambda A: hd.matmul(A, A.T, mask=A), "mask has shape"),
    ],
)
def test_bad_operands_are_refused_at_once(work, message):
    with pytest.raises(hd.HamaError, match=message):
        work(hd.eye(2, 3))


@pytest.mark.parametrize("memory", ["1GB", "200kB"])
@pytest.mark.parametrize("sparse", [False, True])
def test_the_best_of_what_is_not_yet_seen(anywhere, rng, sparse, memory):
    a, seen = (
        abs(random_sparse(rng, (300, 900), 0.1)).toarray(),
        random_sparse(rng, (300, 300), 0.4),
    )
    a[7] = np.nan if not sparse else a[7]
    scores = np.where(seen.toarray(), 0, a @ a.T)
    ranked = np.nan_to_num(scores)
    best = np.where(ranked >= np.sort(ranked)[:, -3:-2], ranked, 0)
    with dask.config.set({"hama.memory": memory}):
        A, S = in_form(a, sparse, "window", 70), hd.asmatrix(seen)
        for options in {"exclude": seen}, {"mask": ~(S != 0)}, {"mask": a @ a.T, "exclude": S}:
            assert_matches(hd.matmul(A, A.T, top_k=3, **options), best)
        assert_matches(hd.matmul(A, A.T, exclude=S), scores)
