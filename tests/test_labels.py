import pickle

import anndata
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
import zarr

import hama_dask as hd
from tests.support import random_sparse

CELLS, GENES = [f"c{i}" for i in range(6)], list("abcd")


@pytest.fixture
def adata(rng):
    X = abs(random_sparse(rng, (6, 4), 0.6))
    return anndata.AnnData(X, pd.DataFrame(index=CELLS), pd.DataFrame(index=GENES))


def names(A):
    return [None if x is None else x.tolist() for x in (A.row_labels, A.column_labels)]


def test_labels_survive(anywhere, adata, tmp_path):
    adata.write_h5ad(tmp_path / "a.h5ad")
    A = hd.read(tmp_path / "a.h5ad")
    same = [
        np.log1p(A / A.sum(axis=1, keepdims=True)),
        (2 * A + A > 0).astype(int).rechunk(2).to_dense().T.T,
        hd.add(A, A).clip(0, 1).round(2),
        np.where(A > 1, A, 0),
        hd.triu(A),
        A @ (A.T @ A),
        hd.vstack([A[:2], A[2:]]),
        A.persist(),
        pickle.loads(pickle.dumps(A * 2)),
        pickle.loads(pickle.dumps(hd.asmatrix(adata))),
    ]
    for B in same:
        assert names(B) == [CELLS, GENES]
    assert names(A[[4, 0], 1:3].T) == [["b", "c"], ["c4", "c0"]]
    assert names(A @ np.ones((4, 2))) == [CELLS, None]
    assert names(A + A[::-1]) == [CELLS, GENES]
    hd.write(A[::2].T, tmp_path / "t.zarr")
    assert names(hd.read(tmp_path / "t.zarr")) == [GENES, CELLS[::2]]


def test_labels_index(adata):
    A, a = hd.asmatrix(adata), adata.X.toarray()
    np.testing.assert_array_equal(A["c2"], a[2])
    np.testing.assert_array_equal(A[["c3", "c1"], ["d", "a"]].toarray(), a[np.ix_([3, 1], [3, 0])])
    np.testing.assert_array_equal(A[:, adata.var_names[1:]].toarray(), a[:, 1:])
    assert A["c1", "b"].compute() == a[1, 1]
    B = hd.asmatrix(a, row_labels=range(100, 106), column_labels=list("aabc"))
    np.testing.assert_array_equal(B.loc[[103, 100]].compute(), a[[3, 0]])
    for M, key, cause in (A, "x", "no row"), (B, (0, "a"), "more than one"), (hd.eye(2), "a", "no"):
        with pytest.raises(IndexError, match=cause):
            M[key]


def test_a_long_chain_keeps_its_labels():
    A = B = hd.asmatrix([[1.0]], row_labels=["x"])
    for _ in range(1500):
        B = hd.Matrix(A.blocks, B[:1].axes)
    assert B.row_labels.tolist() == ["x"]


def test_pandas_operands_are_matched_by_name(adata, rng):
    A, a, v = hd.asmatrix(adata), adata.X.toarray(), rng.random(4)
    shuffled = pd.Series(v, GENES).iloc[[2, 0, 3, 1]]
    np.testing.assert_allclose(A @ shuffled, a @ v)
    np.testing.assert_allclose((A * shuffled).toarray(), a * v)
    np.testing.assert_allclose((A + adata.to_df().iloc[::-1, ::-1]).toarray(), 2 * a)


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_matrix, sp.csr_array.toarray])
def test_backed_anndata(anywhere, adata, tmp_path, kind):
    a, adata.X = adata.X.toarray(), kind(adata.X)
    adata.write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    for obj in backed, backed.X:
        np.testing.assert_array_equal(hd.asmatrix(obj).toarray(), a)
    view = hd.asmatrix(backed[[4, 1], 1:])
    np.testing.assert_array_equal(view.toarray(), a[[4, 1], 1:])
    assert names(view) == [["c4", "c1"], GENES[1:]]


def test_a_sparse_zarr_group_that_anndata_opened(adata, tmp_path):
    adata.write_zarr(tmp_path / "a.zarr")
    X = anndata.io.sparse_dataset(zarr.open(tmp_path / "a.zarr", mode="r")["X"])
    np.testing.assert_array_equal(hd.asmatrix(X).toarray(), adata.X.toarray())


def test_the_way_back_to_anndata(adata, tmp_path):
    X = (2 * hd.asmatrix(adata, chunks=2)).to_dask(format="csr")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        anndata.io.write_elem(file, "X", X)
        assert (anndata.io.read_elem(file["X"]) != 2 * adata.X).nnz == 0


def test_a_lazy_data_array_stays_lazy(rng, tmp_path):
    a, made = rng.random((6, 4)), []

    def note(block):
        made.append(block.shape)
        return block

    lazy = da.from_array(a, (2, 4)).map_blocks(note, meta=a[:0])
    x = xr.DataArray(lazy, {"cell": CELLS, "time": pd.date_range("2020", periods=4)})
    A, product, column = hd.asmatrix(x), hd.eye(6) @ x, hd.eye(6) @ x[:, 0]
    assert not made and names(A)[0] == CELLS
    np.testing.assert_array_equal(A.column_labels, x.time)
    np.testing.assert_array_equal(product.compute(), a)
    np.testing.assert_array_equal(column, a[:, 0])
    x.to_netcdf(tmp_path / "x.nc", engine="scipy")
    with xr.open_dataarray(tmp_path / "x.nc") as stored:
        assert hd.asmatrix(stored).blocks.whole is None
        np.testing.assert_array_equal(hd.asmatrix(stored).compute(), a)


def test_numpy_functions_and_masks_put_pandas_in_order(rng):
    frame = pd.DataFrame(rng.random((6, 4)), CELLS, GENES)
    A, a, turned = hd.asmatrix(frame), frame.to_numpy(), frame.iloc[::-1, ::-1]
    assert np.allclose(A, turned)
    np.testing.assert_array_equal(np.where(A > 0.5, turned, 0).compute(), a * (a > 0.5))
    np.testing.assert_array_equal(np.vstack([A, turned]).compute(), np.vstack([a, a[::-1]]))
    np.testing.assert_array_equal(np.hstack([A, turned]).compute(), np.hstack([a, a[:, ::-1]]))
    mask = pd.Series([True, True, False, True, False, False], CELLS[::-1])
    np.testing.assert_array_equal(A[mask].compute(), frame.loc[mask])


def test_integer_labels_are_never_mistaken_for_positions(rng):
    a = rng.random((3, 3))
    A = hd.asmatrix(a, row_labels=[2, 1, 0], column_labels=[1, 2, 0])
    np.testing.assert_array_equal(A.loc[np.ix_([0, 1], [1])].compute(), a[[2, 1], :1])
    np.testing.assert_array_equal(A.loc[np.array([0, 1], object)].compute(), a[[2, 1]])
    with pytest.raises(IndexError, match="labels or positions"):
        A.loc[:, 1:2]
    for objects in [0, 1], [True, False, True]:
        with pytest.raises(IndexError, match="chosen by"):
            A[np.array(objects, object)]
