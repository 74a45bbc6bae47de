import numpy as np
import pandas as pd
import pytest
import scipy.linalg

import hama_dask as hd

#: Each call takes a matrix and a vector, and is paired with what NumPy would do.
CALLS = {
    "solve": (lambda A, b: hd.solve(A, b).x, np.linalg.solve),
    "lstsq": (lambda A, b: hd.lstsq(A, b).x, np.linalg.solve),
    "Solver": (lambda A, b: hd.Solver(A).solve(b).x, np.linalg.solve),
    "with_values": (lambda A, b: hd.Solver(2 * A).with_values(A).solve(b).x, np.linalg.solve),
    "iterate": (
        lambda A, b: hd.iterate(A / 20, b).x,
        lambda A, b: np.linalg.solve(np.eye(4) - A / 20, b),
    ),
    "expm_multiply": (hd.expm_multiply, lambda A, b: scipy.linalg.expm(A) @ b),
    "product": (lambda A, b: hd.partition(A, 2) @ b, np.matmul),
    "composed": (
        lambda A, b: (2 * (op := hd.partition(A, 2)).T @ op + hd.eye(4)) @ b,
        lambda A, b: 2 * A.T @ A @ b + b,
    ),
}


@pytest.fixture
def table(rng):
    return pd.DataFrame(rng.random((4, 4)) + 3 * np.eye(4), list("abcd"), list("abcd"))


@pytest.mark.parametrize("name", CALLS)
def test_a_series_is_matched_by_label(name, table, rng):
    ours, theirs = CALLS[name]
    b = pd.Series(rng.standard_normal(4), table.index)
    expected = theirs(table.to_numpy(), b.to_numpy())
    np.testing.assert_allclose(ours(table, b[list("cadb")]), expected, atol=1e-6)


def test_rows_and_columns_keep_their_own_labels(table, rng):
    X = table.iloc[:, :2].set_axis(["y", "x"], axis=1)
    fit = hd.lstsq(X, (2 * X.y - X.x)[::-1])
    np.testing.assert_allclose(fit.x, [2, -1])
    op, w = hd.partition(X), pd.Series({"x": 1.0, "y": 5.0})
    np.testing.assert_allclose(op @ w, X @ w)
    np.testing.assert_allclose(op.T @ X.y[::-1], X.T @ X.y)
    np.testing.assert_allclose((op + X.iloc[::-1, ::-1]) @ w, 2 * X @ w)


@pytest.mark.parametrize("name", CALLS)
def test_a_masked_vector_is_refused(name, table):
    with pytest.raises(hd.UnsupportedTypeError, match="masked"):
        CALLS[name][0](table, np.ma.array([1, 1e20, 3, 4], mask=[0, 1, 0, 0]))


def test_a_callback_must_be_callable(table):
    with pytest.raises(hd.UnsupportedTypeError, match="callback"):
        hd.solve(table, np.ones(4), callback=3)


@pytest.mark.parametrize(
    "call",
    [
        hd.diags,
        lambda values: hd.from_triples([0, 1], [0, 1], values),
        lambda values: hd.write(values, "memory://masked.npy"),
    ],
)
def test_masked_values_make_no_matrix(call):
    with pytest.raises(hd.UnsupportedTypeError, match="masked"):
        call(np.ma.array([1, 1e20], mask=[0, 1]))


@pytest.mark.parametrize("first", [hd.asmatrix, lambda table: table])
def test_functions_of_several_tables_match_them_by_label(first, table):
    A, a, order = first(table), table.to_numpy(), list("cadb")
    rows, columns, both = table.loc[order], table[order], table.loc[order, order]
    for found, expected in [
        (hd.add(A, both), 2 * a),
        (hd.vstack([A, columns]), np.vstack([a, a])),
        (hd.hstack([A, rows]), np.hstack([a, a])),
        (hd.stack([A, both]), np.stack([a, a])),
        (hd.matmul(A, rows), a @ a),
        (hd.matmul(A, rows, top_k=4).toarray(), a @ a),
        (hd.matmul(table.a[order], A), a[:, 0] @ a),
        (np.vstack([hd.asmatrix(A), columns]), np.vstack([a, a])),
        (np.where(hd.asmatrix(A) > 1, both, table.a[order]), np.where(a > 1, a, a[:, 0])),
    ]:
        np.testing.assert_allclose(found, expected)
