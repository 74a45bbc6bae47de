import anndata
import dask
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import decomposition, neighbors
from sklearn.utils.estimator_checks import check_estimator

import hama_dask as hd
from hama_dask.sklearn import PCA, KNeighborsTransformer, TruncatedSVD


@pytest.mark.parametrize("estimator", [PCA(), TruncatedSVD(), KNeighborsTransformer()], ids=repr)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert not [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]


@pytest.mark.parametrize("wrap", [np.asarray, sp.csr_matrix, hd.asmatrix])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (PCA(3), decomposition.PCA(3)),
        (PCA(0.8, whiten=True), decomposition.PCA(0.8, whiten=True)),
        (TruncatedSVD(3), decomposition.TruncatedSVD(3, algorithm="arpack")),
    ],
)
def test_projections_equal_scikit_learns(rng, wrap, ours, theirs):
    X, Y = rng.random((2, 40, 7))
    np.testing.assert_allclose(ours.fit_transform(wrap(X)), theirs.fit_transform(X), atol=1e-8)
    np.testing.assert_allclose(ours.transform(wrap(Y)), scores := theirs.transform(Y), atol=1e-8)
    np.testing.assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores))
    for name in "explained_variance_", "explained_variance_ratio_", "singular_values_":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_neighbours_equal_scikit_learns(rng, mode, metric):
    X, Y = rng.random((2, 40, 7))
    ours, theirs = (
        kind(n_neighbors=4, mode=mode, metric=metric)
        for kind in (KNeighborsTransformer, neighbors.KNeighborsTransformer)
    )
    for method, rows in ("fit_transform", X), ("transform", Y):
        found, expected = (getattr(x, method)(rows) for x in (ours, theirs))
        np.testing.assert_array_equal(found.indices, expected.indices)
        np.testing.assert_allclose(found.data, expected.data, atol=1e-7)


def test_a_stored_matrix_beyond_the_budget_is_matched_by_label(anywhere, rng, tmp_path):
    X = rng.random((30_000, 20)) * np.arange(1, 21)
    hd.write(X, tmp_path / "a.zarr", column_labels=[f"g{k}" for k in range(20)])
    with dask.config.set({"hama.memory": "3MB"}):
        A = hd.read(tmp_path / "a.zarr")
        found = PCA(2).fit(A).transform(A[:, ::-1])
    np.testing.assert_allclose(found, decomposition.PCA(2).fit_transform(X), atol=1e-7)


def test_scanpy_takes_the_neighbours(rng):
    import scanpy as sc

    ours, theirs = (anndata.AnnData(X) for X in [rng.random((60, 5))] * 2)
    # UMAP's own weights would take half a minute to compile.
    sc.pp.neighbors(ours, 6, transformer=KNeighborsTransformer(n_neighbors=6), method="gauss")
    sc.pp.neighbors(
        theirs, 6, transformer=neighbors.KNeighborsTransformer(n_neighbors=6), method="gauss"
    )
    np.testing.assert_allclose(ours.obsp["distances"].toarray(), theirs.obsp["distances"].toarray())
