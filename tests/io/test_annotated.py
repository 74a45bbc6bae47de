"""Writing .h5ad files, and adding matrices to AnnData files and stores."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import hama_dask as hd
from tests.io.checks import assert_same, small_blocks
from tests.io.limits import file_size_limit
from tests.support import random_sparse, random_values

anndata = pytest.importorskip("anndata")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def load(path):
    return anndata.read_h5ad(path) if path.suffix == ".h5ad" else anndata.read_zarr(path)


@pytest.fixture(params=["c.h5ad", "c2.zarr", "c3.zarr"])
def path(request, rng, tmp_path):
    cells = anndata.AnnData(random_sparse(rng, (600, 200), 0.2, np.float32), uns={"note": "kept"})
    cells.obs_names = [f"cell é{k}" for k in range(600)]
    cells.obs["batch"] = np.arange(600) % 3
    path = tmp_path / request.param
    with anndata.settings.override(zarr_write_format=3 if "3" in path.name else 2):
        cells.write_h5ad(path) if "h5" in path.name else cells.write_zarr(path)
    return path


def test_anndata_opens_a_new_file(anywhere, rng, tmp_path):
    x, names = random_sparse(rng, (600, 200), 0.2), [f"é {k}" for k in range(600)]
    for k, a in enumerate([x, x.toarray()]):
        with small_blocks():
            hd.write(hd.asmatrix(a.T).T * 1, tmp_path / f"{k}.h5ad", row_labels=names)
        cells = load(tmp_path / f"{k}.h5ad")
        assert_same(cells.X, a)
        assert list(cells.obs_names) == names and cells.var_names[-1] == "199"
        assert_same(anndata.read_h5ad(tmp_path / f"{k}.h5ad", backed="r").X[5:90], a[5:90])


@pytest.mark.parametrize("dtype", ["?", "i1", "f4", "c16"])
def test_dtypes_and_empty_matrices(rng, tmp_path, dtype):
    dense, sparse = random_values(rng, (9, 5), dtype), random_sparse(rng, (9, 5), 0.5, dtype)
    for a in dense, sparse, dense[:0], sp.csr_array((3, 4), dtype=dtype):
        hd.write(a, tmp_path / "a.h5ad", overwrite=True)
        assert_same(hd.read(tmp_path / "a.h5ad"), a)
        assert_same(load(tmp_path / "a.h5ad").X, a)


def test_matrices_are_added_and_the_rest_is_kept(anywhere, rng, path):
    x, scores = load(path).X, rng.random((600, 3))
    with small_blocks():
        hd.write(2 * hd.read(path), path, key="layers/twice")
        hd.write(scores[:, :2], path, key="obsm/X_pca")
        with pytest.raises(FileExistsError, match="overwrite"):
            hd.write(scores, path, key="obsm/X_pca")
        hd.write(scores, path, key="obsm/X_pca", overwrite=True)
        hd.write(hd.read(path).to_dense(), path, key="X", overwrite=True)
    cells = load(path)
    assert_same(cells.layers["twice"], 2 * x)
    assert_same(cells.obsm["X_pca"], scores)
    assert_same(cells.X, x.toarray())
    assert cells.uns["note"] == "kept" and cells.obs["batch"].sum() == 600
    assert hd.read(path, "layers/twice").row_labels[-1] == "cell é599"
    assert os.listdir(path.parent) == [path.name]


KILLED = """
import os, sys, dask.array as da, hama_dask as hd
def block(x, block_id=None):
    return os._exit(9) if block_id == (2, 0) else x
ones = da.ones((600, 200), chunks=200)
hd.write(ones.map_blocks(block, meta=ones._meta), sys.argv[1], key="X", overwrite=True)
"""


def test_failures_cost_nothing(path):
    x, ones = load(path).X, np.ones((600, 200))
    with pytest.raises(hd.ShapeError, match="needs 200 columns"):
        hd.write(ones[:, 1:], path, key="layers/a")
    with pytest.raises(hd.InputError, match="only the other has 'new'"):
        hd.write(ones, path, key="layers/a", row_labels=[*hd.read(path).row_labels[:-1], "new"])
    for key in "obs", "layers/../obs", "layers", "layers/..":
        with pytest.raises(hd.InputError, match="key must be"):
            hd.write(ones, path, key=key, overwrite=True)
    for limit in [20_000, 500_000] if "h5" in path.name else [20_000]:
        with file_size_limit(limit), pytest.raises(OSError, match="nothing was replaced"):
            hd.write(ones, path, key="X", overwrite=True)
    assert os.listdir(path.parent) == [path.name]
    if "3" not in path.name:
        assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == 9
    assert_same(load(path).X, x)
    assert not load(path).layers


def test_a_key_needs_anndata(tmp_path):
    hd.write(np.eye(2), tmp_path / "a.zarr")
    with pytest.raises(hd.FormatError, match="no obs and var"):
        hd.write(np.eye(2), tmp_path / "a.zarr", key="layers/a")
    with pytest.raises(FileNotFoundError, match="existing AnnData"):
        hd.write(np.eye(2), tmp_path / "a.h5ad", key="layers/a")
    with pytest.raises(hd.InputError, match="only to AnnData"):
        hd.write(np.eye(2), tmp_path / "a.npz", key="X")


@pytest.mark.parametrize("path", ["c3.zarr"], indirect=True)
def test_a_lost_chunk_of_our_x_is_noticed_without_a_key(path, rng):
    a = rng.random((600, 200))
    hd.write(a, path, overwrite=True, key="X")
    A = hd.read(path)
    np.testing.assert_array_equal(A.compute(), a)
    assert A.row_labels[1] == "cell é1"
    (path / "X/c/0/0").unlink()
    with pytest.raises(ValueError, match="is missing"):
        hd.read(path).compute()


@pytest.mark.parametrize("sparse", [False, True])
def test_a_lost_chunk_of_a_matrix_added_to_zarr_2_is_an_error(tmp_path, rng, sparse):
    a, path = rng.random((5, 3)), tmp_path / "cells.zarr"
    with anndata.settings.override(zarr_write_format=2):
        anndata.AnnData(a).write_zarr(path)
    hd.write(sp.csr_array(a) if sparse else a, path, key="layers/new")
    np.testing.assert_array_equal(hd.read(path, "layers/new").toarray(), a)
    chunk = path / "layers/new" / ("data/0" if sparse else "0/0")
    for damage, cause in (lambda: chunk.write_bytes(b"cut"), "damaged"), (chunk.unlink, "missing"):
        damage()
        for arguments in (path, "layers/new"), (path / "layers/new",):
            with pytest.raises(hd.FormatError, match=cause):
                hd.read(*arguments).compute()


def test_obsm_as_anndata_stored_it_before_0_7(tmp_path, rng):
    scores = rng.random((4, 2))
    with pytest.importorskip("h5py").File(path := tmp_path / "old.h5ad", "w") as file:
        file["X"] = np.ones((4, 3))
        for name, size in ("obs", 4), ("var", 3):
            file[name] = np.array([(f"{name}{k}",) for k in range(size)], [("index", "S8")])
        file["obsm"] = np.array([(row,) for row in scores], [("X_pca", "f8", (2,))])
    np.testing.assert_array_equal(hd.read(path, "obsm/X_pca")[:, 1:]["obs2"], scores[2, 1:])
    with pytest.raises(hd.FormatError, match="write it anew"):
        hd.write(scores, path, key="obsm/new")


def test_obs_from_before_0_7_reaches_a_new_file(tmp_path):
    fields = [("index", "S2"), ("kind", "i1"), ("depth", "f4"), ("note", "S1")]
    with pytest.importorskip("h5py").File(path := tmp_path / "old.h5ad", "w") as file:
        file["X"] = np.eye(3)
        file["obs"] = np.array([("a", 1, 0.5, "p"), ("b", 0, 2, "q"), ("c", -1, 3, "r")], fields)
        file["var"] = np.array([("x",), ("y",), ("z",)], [("index", "S1")])
        file["uns/kind_categories"] = np.array(["B", "T"], "S1")
    hd.write(hd.read(path), tmp_path / "new.h5ad")
    want = {"kind": pd.Categorical(["T", "B", None]), "depth": [0.5, 2, 3], "note": list("pqr")}
    found = anndata.read_h5ad(tmp_path / "new.h5ad").obs
    assert found.index.tolist() == list("abc")
    assert found.astype(object).equals(pd.DataFrame(want, found.index).astype(object))


@pytest.mark.parametrize("source", ["a.h5ad", "a.zarr", "memory"])
def test_obs_and_var_follow_a_selection_into_a_new_file(tmp_path, rng, source):
    obs = {"batch": pd.Categorical(list("xyxzy")), "depth": rng.random(5)}
    var = pd.DataFrame({"mito": [True, False, False]}, pd.Index(list("abc"), name="gene"))
    adata = anndata.AnnData(rng.random((5, 3)), pd.DataFrame(obs, list("vwxyz")), var)
    if source == "memory":
        X = hd.asmatrix(adata)
    else:
        getattr(adata, f"write_{source[2:]}")(tmp_path / source)
        X = hd.read(tmp_path / source)
    X = np.log1p(X[X.row_table.batch != "z"][:, ~X.column_table.mito]).persist()
    hd.write(hd.vstack([X[2:], X[:2]]).reindex(columns=["c", "b"]), tmp_path / "b.h5ad")
    found = anndata.read_h5ad(tmp_path / "b.h5ad")
    pd.testing.assert_frame_equal(found.obs, adata.obs.iloc[[2, 4, 0, 1]])
    pd.testing.assert_frame_equal(found.var, var.iloc[[2, 1]])
    np.testing.assert_allclose(found.X, np.log1p(adata.X[[2, 4, 0, 1]][:, [2, 1]]))


def test_a_persisted_matrix_outlives_its_file(tmp_path):
    anndata.AnnData(np.eye(2), {"depth": [1, 2]}).write_h5ad(tmp_path / "a.h5ad")
    X = hd.read(tmp_path / "a.h5ad").persist()
    (tmp_path / "a.h5ad").unlink()
    with pytest.warns(UserWarning, match="only the names"):
        hd.write(X, tmp_path / "b.h5ad")
