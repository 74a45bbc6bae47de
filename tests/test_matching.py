"""Wherever two labelled axes meet, shuffling one changes nothing, and others are refused."""

import anndata
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from click.testing import CliRunner
from sklearn.decomposition import PCA

import hama_dask as hd
from hama_dask import sklearn as estimators
from hama_dask.cli import main

N = 6
LABELS = {
    "names": pd.Index(list("fbdace")),
    "integers": pd.Index([7, 3, 2**40, 0, 1, -5]),
    "dates": pd.date_range("2020-01-01", periods=N, freq="12h"),
    "zoned": pd.date_range("2020-01-01", periods=N, tz="Europe/Oslo"),
    "reals": pd.Index([0.5, 1.5, np.nan, 3, 4, 5]),
    "pairs": pd.MultiIndex.from_product([["x", "y"], [1, 2, 3]]),
}
TYPES = {
    "frame": lambda frame: frame,
    "dense": hd.asmatrix,
    "sparse": lambda frame: hd.asmatrix(frame, chunks=4).to_sparse(),
    "xarray": xr.DataArray,
    "anndata": anndata.AnnData,
    "dask array": lambda frame: hd.partition(hd.asmatrix(frame)) @ hd.asmatrix(unit(frame)),
}


def unit(frame):
    return pd.DataFrame(np.eye(frame.shape[1]), frame.columns, frame.columns)


def op(A):
    return hd.partition(A, parts=2)


def product_step(peer, A, u, v=0):
    return {"u": A @ u + v}, 0


# Each takes a Matrix and a second operand, of which the listed axes meet the first one's.
PAIRS = {
    "+": (lambda A, B: A + B, (0, 1)),
    "-": (lambda A, B: A - B, (0, 1)),
    "*": (lambda A, B: A * B, (0, 1)),
    "<": (lambda A, B: A < B, (0, 1)),
    "maximum": (lambda A, B: A.maximum(B), (0, 1)),
    "where": (lambda A, B: np.where(A > 0.5, A, B), (0, 1)),
    "add": (lambda A, B: hd.add(A, B, weights=[2, 3]), (0, 1)),
    "stack": (lambda A, B: hd.stack([A, B]), (0, 1)),
    "vstack": (lambda A, B: hd.vstack([A, B]), (1,)),
    "hstack": (lambda A, B: hd.hstack([A, B]), (0,)),
    "concatenate": (lambda A, B: np.concatenate([A, hd.asmatrix(B)], 1), (0,)),
    "@": (lambda A, B: A @ B, (0,)),
    "matmul": (lambda A, B: hd.matmul(B, A), (1,)),
    "top_k": (lambda A, B: hd.matmul(A, B, top_k=2), (0,)),
    "mask": (lambda A, B: hd.matmul(A, A, mask=hd.asmatrix(B) > 0.5), (0, 1)),
    "~mask": (lambda A, B: hd.matmul(A, A, mask=~(hd.asmatrix(B).to_sparse() > 0.5)), (0, 1)),
    "exclude": (lambda A, B: hd.matmul(A, A, exclude=hd.asmatrix(B) > 0.5), (0, 1)),
    "queries": (lambda A, B: hd.kneighbors(A, 2, B)[0], (1,)),
    "pairs": (lambda A, B: hd.kneighbors(A, 1, exclude=hd.asmatrix(B) > 0.7)[1], (0, 1)),
    "transform": (lambda A, B: hd.pca(A, 2).transform(B), (1,)),
    "lstsq": (lambda A, B: hd.lstsq(A, B).x, (0,)),
    "solve": (lambda A, B: hd.solve(A, B).x, (0,)),
    "factor": (lambda A, B: hd.factor(A).solve(B), (0,)),
    "factor, transposed": (lambda A, B: hd.factor(A).solve(B, "T"), (0,)),
    "refactor": (lambda A, B: hd.factor(A).with_values(B).solve(np.arange(N)), (0, 1)),
    "run": (lambda A, B: hd.run(product_step, A, {"u": B}, steps=2)["u"], (0,)),
    "op @": (lambda A, B: op(A) @ B, (0,)),
    "@ op": (lambda A, B: hd.asmatrix(B) @ op(A), (1,)),
    "like": (lambda A, B: hd.partition(B, like=op(A)) @ np.arange(N), (0, 1)),
    "with_values": (lambda A, B: hd.Solver(A).with_values(B).solve(np.arange(N)).x, (0, 1)),
    "x0": (lambda A, B: hd.lstsq(A[:3], np.ones((3, N)), x0=B).x, (0,)),
    "expm": (lambda A, B: hd.expm_multiply(A, B), (0,)),
    "M": (lambda A, B: hd.eigsh(A, 2, "SA", M=B)[0], (0, 1)),
    "op +": (lambda A, B: (op(A) + B) @ np.arange(N), (0, 1)),
}


def table(rng, index):
    values = rng.random((N, N))
    return pd.DataFrame(values + values.T + N * np.eye(N), index, index) / 2


def dense(result):
    values = result.compute()
    return values.toarray() if sp.issparse(values) else np.asarray(values)


def shuffled(rng, frame, axes):
    for axis in axes:
        frame = frame.take(np.roll(np.arange(N), rng.integers(1, N)), axis)
    return frame


def check(rng, name, wrap, index):
    (function, axes), a, b = PAIRS[name], table(rng, index), table(rng, index)
    A = hd.asmatrix(a)
    expected = dense(function(A.without_labels(), b.to_numpy()))
    found = dense(function(A, wrap(shuffled(rng, b, axes))))
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("name", PAIRS)
def test_a_shuffled_operand_is_aligned(rng, name, kind):
    check(rng, name, TYPES[kind], LABELS["names"])


@pytest.mark.parametrize("labels", LABELS)
def test_any_index_is_a_label(rng, labels):
    for name in "+", "@", "vstack":
        check(rng, name, TYPES["frame"], LABELS[labels])
        check(rng, name, TYPES["dense"], LABELS[labels])


@pytest.mark.parametrize("name", PAIRS)
def test_foreign_and_repeated_labels_are_refused(rng, name):
    (function, axes), a = PAIRS[name], table(rng, LABELS["names"])
    for axis in axes:
        for labels in list("fbdacz"), list("bfdacc"):
            with pytest.raises(ValueError, match=r"'e'.*reindex.*without_labels"):
                function(hd.asmatrix(a), a.set_axis(labels, axis=axis))


def test_equal_labels_may_repeat_and_one_side_may_have_none(rng):
    a = table(rng, pd.Index(list("aabbcc")))
    A = hd.asmatrix(a)
    for other in a, a.to_numpy(), pd.DataFrame(a.to_numpy()):
        np.testing.assert_array_equal((A + other).compute(), 2 * a)
    with pytest.raises(hd.InputError, match="repeats 'a'"):
        A + a[::-1]


@pytest.mark.parametrize(
    "wrap",
    [
        pd.Series,
        xr.DataArray,
        lambda v: dd.from_pandas(v, 2, sort=False),
        lambda v: hd.asmatrix(v.to_frame()).sum(axis=1),
        lambda v: hd.diags(v).diagonal(),
        lambda v: hd.asmatrix(v.sort_index().to_frame())[list(v.index), 0],
    ],
)
def test_vectors_are_aligned(rng, wrap):
    a = table(rng, LABELS["names"])
    A, v = hd.asmatrix(a), a["b"]
    given = wrap(v[::-1])
    np.testing.assert_allclose(A @ given, a @ v)
    np.testing.assert_allclose(hd.matmul(given, A), v @ a)
    np.testing.assert_allclose(op(A) @ given, a @ v)
    np.testing.assert_allclose((A * given).compute(), a * v)
    np.testing.assert_allclose((A @ hd.diags(given)).compute()[:, ::-1], a * v)
    np.testing.assert_allclose(A.matvec(given), a @ v)
    np.testing.assert_allclose(hd.solve(A, given).x, np.linalg.solve(a, v), atol=1e-7)


@pytest.mark.parametrize(
    "combine",
    [
        lambda A, B: (A / B.sum(axis=1)[:, None]).compute(),
        lambda A, B: A[B.sum(axis=1) > 6].compute(),
        lambda A, B: hd.solve(A, 2 * B[:, 0]).x.compute(),
        lambda A, B: np.column_stack([A, B]),
        lambda A, B: np.linalg.solve(A, B),
    ],
)
def test_what_cannot_be_aligned_is_refused_in_another_order(rng, combine):
    a = table(rng, LABELS["names"])
    A, plain = hd.asmatrix(a), hd.asmatrix(a.to_numpy())
    np.testing.assert_allclose(combine(A, hd.asmatrix(a)), combine(plain, plain))
    with pytest.raises(hd.InputError, match=r"reindex.*without_labels"):
        combine(A, hd.asmatrix(a[::-1]))


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("kind", TYPES)
def test_an_estimator_aligns_its_columns(rng, kind):
    a = table(rng, LABELS["names"])
    fitted = estimators.PCA(2).fit(hd.asmatrix(a))
    found = fitted.transform(TYPES[kind](shuffled(rng, a, [1])))
    np.testing.assert_allclose(found, fitted.transform(a.to_numpy()))


def test_a_runs_vectors_are_aligned_with_each_other(rng):
    a = table(rng, LABELS["names"])
    found = hd.run(product_step, a.to_numpy(), {"u": a["a"], "v": a["b"][::-1]}, steps=1)
    np.testing.assert_allclose(found["u"], a @ a["a"] + a["b"])


def test_a_cube_is_aligned(rng):
    a, cube = table(rng, LABELS["names"]), rng.random((2, N, 3))
    given = xr.DataArray(cube, {"k": LABELS["names"]}, ["i", "k", "j"])[:, ::-1]
    np.testing.assert_allclose(hd.asmatrix(a) @ given, a.to_numpy() @ cube)
    assert hd.unstack(given)[0].row_labels.tolist() == list(a.index[::-1])


def test_partitioned_matrices_in_two_orders_are_refused(rng):
    a = table(rng, LABELS["names"])
    first, second = op(a), op(a.iloc[::-1, ::-1])
    for combine in (lambda x: first + x, lambda x: first @ x):
        with pytest.raises(hd.InputError, match="reindex"):
            combine(second)
        assert combine(second.without_labels()).shape == (N, N)


def test_a_graph_takes_its_columns_in_the_order_of_its_rows(rng):
    a = table(rng, LABELS["names"])
    np.testing.assert_allclose(hd.graph.pagerank(a.iloc[:, ::-1]), hd.graph.pagerank(a.to_numpy()))


@pytest.mark.parametrize(
    "result",
    [
        lambda A: hd.solve(A, np.arange(N)).x,
        lambda A: hd.factor(A).solve(np.arange(N)),
        lambda A: hd.lstsq(A, np.arange(N)).x,
        lambda A: hd.eigsh(A, 2)[1],
        lambda A: hd.eigs(A, 1)[1],
        lambda A: hd.svds(A, 2)[0],
        lambda A: hd.kneighbors(A, 2)[0],
        lambda A: hd.norm(A, axis=1),
        lambda A: hd.graph.shortest_paths(A, 0),
        lambda A: A[:, 0],
        hd.graph.pagerank,
        hd.graph.components,
        hd.graph.degrees,
    ],
)
def test_results_remember_their_labels(rng, tmp_path, result):
    a = table(rng, LABELS["names"])
    hd.write(result(hd.asmatrix(a)), tmp_path / "x.zarr")
    assert hd.read(tmp_path / "x.zarr").row_labels.tolist() == list(a.index)


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_results_reach_their_own_cells(rng, tmp_path, suffix):
    values, order, path = rng.random((40, 6)), rng.permutation(40), tmp_path / f"cells.{suffix}"
    getattr(anndata.AnnData(values), f"write_{suffix}")(path)
    X = hd.read(path).persist()[order]
    scores = hd.pca(X, 2).scores
    results = {
        "obsm/scores": (scores, PCA(2).fit_transform(values)),
        "obsm/totals": (X.sum(axis=1), values.sum(axis=1, keepdims=True)),
        "obsm/series": (pd.Series(values[order, 0], X.row_labels), values[:, :1]),
        "layers/twice": (2 * X[:, ::-1], 2 * values),
    }
    for key, (result, expected) in results.items():
        hd.write(result, path, key=key)
        np.testing.assert_allclose(hd.read(path, key).compute(), expected)
    with pytest.raises(hd.InputError, match="row_labels"):
        hd.write(scores[:, :1] * 2, path, key="obsm/derived")
    hd.write(scores[:, :1], path, key="obsm/first", row_labels=X.row_labels)
    np.testing.assert_allclose(
        hd.read(path, "obsm/first").compute(), results["obsm/scores"][1][:, :1]
    )


@pytest.mark.parametrize("sparse", [False, True])
def test_reindex(anywhere, rng, sparse):
    a = table(rng, LABELS["names"])
    A = hd.asmatrix(a, chunks=4).to_sparse() if sparse else hd.asmatrix(a, chunks=4)
    wanted = {"index": list("zcacy"), "columns": list("eqf")}
    found = A.reindex(wanted["index"], wanted["columns"])
    assert found.is_sparse == sparse
    pd.testing.assert_frame_equal(found.to_dense().to_frame(), a.reindex(**wanted, fill_value=0))
    with pytest.raises(hd.InputError, match="no row labels"):
        A.without_labels().reindex(["a"])


def test_labels_from_text_match_numbers_and_dates(rng, tmp_path):
    for index in LABELS["integers"], LABELS["dates"]:
        a = table(rng, index)
        a.iloc[::-1, ::-1].to_csv(tmp_path / "a.csv")
        B = hd.read(tmp_path / "a.csv", header=True, index_col=0)
        np.testing.assert_array_equal((hd.asmatrix(a) + B).compute(), 2 * a)
        hd.write(a[::-1], tmp_path / "a.zarr", overwrite=True)
        np.testing.assert_array_equal(
            (hd.asmatrix(a) + hd.read(tmp_path / "a.zarr")).compute(), 2 * a
        )


def test_commands_follow_the_rule(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a = table(rng, LABELS["names"])
    for name, frame in {"a": a, "b": a[::-1], "c": a.rename({"a": "z"})}.items():
        frame.to_csv(f"{name}.csv")
    run = CliRunner().invoke
    assert run(main, "add a.csv b.csv --out sum.zarr").exit_code == 0
    np.testing.assert_array_equal(hd.read("sum.zarr").compute(), 2 * a)
    for command in "add a.csv c.csv --out x.zarr", "spmv a.csv c.csv --out y.zarr":
        assert "--without-labels" in run(main, command).output
        assert run(main, command + " --without-labels").exit_code == 0


def test_frames_with_bool_and_nullable_columns():
    frame = pd.DataFrame({"a": [1.5, 2], "b": [True, False], "c": pd.array([1, None], "Int64")})
    expected = [[1.5, 1, 1], [2, 0, np.nan]]
    for given in frame, frame.convert_dtypes(dtype_backend="pyarrow"), dd.from_pandas(frame, 2):
        np.testing.assert_array_equal(hd.asmatrix(given).compute(), expected)
    assert hd.asmatrix(frame[["b", "c"]][:1]).dtype == np.int64
    np.testing.assert_array_equal(hd.eye(2) @ frame["c"], [1, np.nan])
