import fsspec
import numcodecs
import numpy as np
import pytest
import scipy.sparse as sp
import zarr

import hama_dask as hd
from tests.io.checks import assert_same, small_blocks
from tests.support import random_sparse

anndata = pytest.importorskip("anndata")
h5py = pytest.importorskip("h5py")

pytestmark = pytest.mark.filterwarnings("ignore:::anndata", "ignore:::zarr", "ignore:Writing zarr")


@pytest.mark.parametrize("name", ["c.h5ad", "c2.zarr", "c3.zarr"])
def test_we_open_what_anndata_writes(anywhere, rng, tmp_path, name):
    x = random_sparse(rng, (600, 200), 0.2, np.float32)
    cells = anndata.AnnData(x, layers={"csc": sp.csc_matrix(2 * x), "dense": x.toarray()})
    cells.obs_names = [f"cell é{k}" for k in range(600)]
    cells.obsm["pca"] = rng.random((600, 3))
    path = tmp_path / name
    with anndata.settings.override(zarr_write_format=3 if "3" in name else 2):
        cells.write_h5ad(path, compression="gzip") if "h5" in name else cells.write_zarr(path)
    with small_blocks():
        assert_same(hd.read(path), x)
        assert_same(hd.read(path, "layers/dense"), x.toarray())
        assert hd.read(path, "obsm/pca").column_labels is None
        hd.write(hd.read(path, "layers/csc"), tmp_path / "out.zarr")
    out = hd.read(tmp_path / "out.zarr")
    assert_same(out, 2 * x)
    assert out.row_labels.tolist() == list(cells.obs_names)
    assert out.column_labels.tolist() == list(cells.var_names)
    with pytest.raises(hd.FormatError, match=r"'counts'.*X, layers/csc, layers/dense, obsm/pca"):
        hd.read(path, "counts")


def test_anndata_opens_what_we_write(rng, tmp_path):
    x = random_sparse(rng, (600, 200), 0.2)
    hd.write(x, tmp_path / "s.zarr", row_labels=range(600))
    hd.write(x.toarray(), tmp_path / "d.zarr")
    group = zarr.open(tmp_path / "s.zarr", mode="r")
    assert_same(anndata.io.read_elem(group), x)
    assert_same(anndata.io.sparse_dataset(group)[100:300], x[100:300])
    assert_same(anndata.io.read_elem(zarr.open(tmp_path / "d.zarr", mode="r")), x.toarray())


def write_group(path, data, indices, indptr, shape):
    with h5py.File(path, "w") as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "shape": shape})
        group.update(data=data, indices=indices, indptr=indptr)
    return path


def test_unsorted_rows_duplicates_and_narrow_indices(tmp_path):
    path = write_group(
        tmp_path / "a.h5",
        np.array([1, 2, 4], ">f4"),
        np.uint8([2, 0, 2]),
        np.uint16([0, 3, 3]),
        (2, 3),
    )
    assert_same(hd.read(path), sp.csr_array(np.float32([[2, 0, 5], [0, 0, 0]])))
    assert hd.read(path).nnz == 2


@pytest.mark.parametrize(
    ("indices", "indptr", "shape", "message"),
    [
        ([0, 7], [0, 1, 2], (2, 2), "index 7 is out of range"),
        ([0, -1], [0, 1, 2], (2, 2), "index -1"),
        ([0, 1], [0, 2, 1], (2, 2), "never decrease"),
        ([0, 1], [1, 1, 2], (2, 2), "start at 0"),
        ([0, 1], [0, 1, 9], (2, 2), "past"),
        ([0, 1], [0, 1, 2], (10**15, 2), "do not fit"),
        ([0.0, 1.0], [0, 1, 2], (2, 2), "integers"),
        ([0, 1], [0, 1, 2], (2, -2), "shape"),
    ],
)
def test_broken_groups(tmp_path, indices, indptr, shape, message):
    with pytest.raises(hd.FormatError, match=f"a.h5: .*{message}"):
        hd.read(write_group(tmp_path / "a.h5", [1.0, 2.0], indices, indptr, shape)).compute()


def test_plain_hdf5(rng, tmp_path):
    a, path = rng.random((30, 20)), tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file["deep/a"], file["v"] = a, a[0]
    assert_same(hd.read(path), a)
    assert_same(hd.read(path, "v"), a[:1].T)
    with h5py.File(path, "a") as file:
        file["b"] = a
        file.create_dataset("huge", (10**9, 10**9), float, chunks=(9, 9))
    with pytest.raises(hd.FormatError, match=r"say which.*b, deep/a"):
        hd.read(path)
    with pytest.raises(hd.BudgetError, match="1000000000 by"):
        hd.read(path, "huge")
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(hd.FormatError, match="cut short"):
        hd.read(path, "b")


@pytest.mark.parametrize("shuffle", [False, True])
def test_chunked_hdf5(rng, tmp_path, shuffle):
    a, path = rng.random((300, 70)).astype(">f8"), tmp_path / "a.h5"
    options = {"chunks": (32, 16), "compression": "gzip", "shuffle": shuffle}
    with h5py.File(path, "w") as file:
        file.create_dataset("a", data=a, **options)
        file.create_dataset("plain", data=a, chunks=(32, 16 if shuffle else 70))
        vector = file.create_dataset("vector", (300,), a.dtype, chunks=(32,))
        vector[160:] = a[160:, 0]
        file.flush()
        vector[:160] = a[:160, 0]
        file.create_dataset("mixed", data=a, **options)
        file["mixed"].id.write_direct_chunk((32, 16), a[32:64, 16:32].tobytes(), filter_mask=3)
        file.create_dataset("holes", a.shape, "i2", fillvalue=7, **options)[:40] = 1
        holes, first = file["holes"][:], file["a"].id.get_chunk_info(0).byte_offset
    with small_blocks():
        for key in "a", "plain", "mixed":
            assert_same(hd.read(path, key), a.astype(float))
            assert_same(hd.read(path, key)[5:290, 9:], a[5:290, 9:].astype(float))
        assert_same(hd.read(path, "vector")[5:290], a[5:290, :1].astype(float))
        assert_same(hd.read(path, "holes"), holes)
    with open(path, "r+b") as file:
        file.seek(first + 999)
        file.write(b"junk")
    with pytest.raises(hd.FormatError, match="damaged"):
        hd.read(path, "a").compute()


@pytest.mark.parametrize("chunks", [None, (7, 20)])
def test_hdf5_values_that_are_not_where_they_seem(rng, tmp_path, chunks):
    a = rng.random((30, 20))
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=512) as file:
        file.create_dataset("a", data=a, chunks=chunks)
    assert_same(hd.read(tmp_path / "a.h5"), a)
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file.create_dataset("b", data=2 * a, chunks=chunks)
        assert_same(hd.read(tmp_path / "b.h5"), 2 * a)  # not yet flushed
    with h5py.File(tmp_path / "c.h5", "w") as file:
        file["b"] = a
        file["link"] = h5py.ExternalLink("b.h5", "b")
    assert_same(hd.read(tmp_path / "c.h5", "link"), 2 * a)


@pytest.mark.parametrize(
    "options",
    [
        {"compressors": [zarr.codecs.BloscCodec(), zarr.codecs.GzipCodec()]},
        {"compressors": None, "serializer": zarr.codecs.BytesCodec(endian="big")},
        {"filters": zarr.codecs.TransposeCodec(order=(1, 0))},
        {"shards": (14, 14)},
        {"zarr_format": 2, "order": "F"},
        {"zarr_format": 2, "dtype": ">i4", "fill_value": None},
    ],
)
def test_layouts_of_other_stores(rng, tmp_path, options):
    a, options = rng.integers(0, 999, (30, 20), np.int32), {"dtype": "i4", **options}
    zarr.create_array(tmp_path / "a.zarr", shape=a.shape, chunks=(7, 7), **options)[:] = a
    assert_same(hd.read(tmp_path / "a.zarr"), a)


def test_a_missing_chunk_of_another_store_is_its_fill_value(tmp_path):
    array = zarr.create_array(
        tmp_path / "a.zarr", shape=(4, 4), chunks=(2, 2), dtype="f8", fill_value=7
    )
    array[:2, :2] = 1
    assert_same(hd.read(tmp_path / "a.zarr"), array[:])
    (tmp_path / "a.zarr/c/0/0").write_bytes(b"junk")
    with pytest.raises(hd.FormatError, match=r"a.zarr"):
        hd.read(tmp_path / "a.zarr").compute()


def test_a_store_that_has_gone_is_not_read_as_fill_values(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=np.eye(3))
    A = hd.read(tmp_path / "a.zarr")
    (tmp_path / "a.zarr").rename(tmp_path / "b.zarr")
    with pytest.raises(hd.FormatError, match="is missing"):
        A.compute()


def test_pickle_codecs_are_refused(tmp_path):
    zarr.create_array(
        tmp_path / "a.zarr", shape=(2, 2), dtype="f8", zarr_format=2, compressors=numcodecs.Pickle()
    )
    with pytest.raises(hd.FormatError, match="pickle"):
        hd.read(tmp_path / "a.zarr")


@pytest.mark.parametrize("version", [2, 3])
def test_an_array_that_changes_inside_a_group(tmp_path, version):
    group, ones = zarr.open_group(tmp_path / "a.zarr", zarr_format=version), np.ones((30, 4))
    group.create_array("X", data=ones, chunks=(5, 4))
    A, B = hd.read(tmp_path / "a.zarr"), hd.asmatrix(group["X"])
    group.create_array("X", data=ones, chunks=(10, 2), overwrite=True)
    with pytest.raises(hd.FormatError, match="has changed"):
        A.compute()
    assert_same(B, ones)
    del group["X"]
    for matrix in A, B:
        with pytest.raises(hd.FormatError, match="is missing"):
            matrix.compute()


def test_a_zarr_array_opened_by_a_relative_path(cluster, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a = rng.random((30, 4))
    matrix, vector = (zarr.create_array(f"{x.ndim}.zarr", data=x) for x in (a, a[0]))
    np.testing.assert_allclose((hd.asmatrix(matrix) @ vector).compute(), a @ a[0])


@pytest.mark.parametrize("version", [2, 3, "netCDF"])
def test_packed_arrays_are_decoded(rng, tmp_path, version):
    xarray = pytest.importorskip("xarray")
    kelvin = np.where(rng.random((9, 7)) < 0.2, np.nan, 273 + 30 * rng.random((9, 7))).round(2)
    packing = {"scale_factor": 0.01, "add_offset": 273.0, "_FillValue": -999}
    encodings = {"packed": {"dtype": "i2", **packing}, "filled": {"_FillValue": -9999.0}}
    path = tmp_path / ("a.nc" if version == "netCDF" else "a.zarr")
    if version == "netCDF":  # whose attributes are arrays of one value
        with h5py.File(path, "w") as file:
            file["packed"] = np.nan_to_num((kelvin - 273) * 100, nan=-999).round().astype("i2")
            file["packed"].attrs.update({name: [value] for name, value in packing.items()})
            file["filled"] = np.nan_to_num(kelvin, nan=-9999)
            file["filled"].attrs["missing_value"] = -9999.0
    else:
        data = xarray.Dataset(dict.fromkeys(encodings, (("y", "x"), kelvin)))
        data.to_zarr(path, zarr_format=version, encoding=encodings)
    for key in encodings:
        np.testing.assert_allclose(hd.read(path, key).compute(), kelvin, rtol=1e-12)


def test_single_cell_files_are_cells_by_genes(rng, tmp_path):
    x = random_sparse(rng, (5, 3), 0.6, np.int64)
    cells, genes = [f"AC-{k}" for k in range(5)], ["Actb", "Gapdh", "Xist"]
    arrays = {"data": x.data, "indices": x.indices, "indptr": x.indptr, "shape": [3, 5]}
    for name, group, names in ("3.h5", "matrix", "features/name"), ("2.h5", "mm10", "gene_names"):
        with h5py.File(tmp_path / name, "w") as file:
            file.create_group(group).update({**arrays, "barcodes": cells, names: genes})
    with h5py.File(tmp_path / "a.loom", "w") as file:
        file.update({"matrix": x.T.toarray(), "col_attrs/CellID": cells, "row_attrs/Gene": genes})
    (folder := tmp_path / "filtered").mkdir()
    hd.write(x.T, folder / "matrix.mtx.gz")
    (folder / "barcodes.tsv").write_text("\n".join(cells))
    (folder / "features.tsv").write_text("".join(f"E1\t{g}\tGene Expression\n" for g in genes))
    for name in "3.h5", "2.h5", "a.loom", "filtered":
        A = hd.read(tmp_path / name)
        assert_same(A.to_dense(), x.toarray())
        assert (A.row_labels.tolist(), A.column_labels.tolist()) == (cells, genes)


def test_labels_of_older_anndata_and_categorical_indexes(tmp_path):
    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        file["X"] = np.eye(2)
        file["obs"] = np.array([(b"a", 1), (b"b", 2)], [("index", "S1"), ("n", "i4")])
        file.update({"var/gene": [1, 0], "var/__categories/gene": ["x", "y"]})
        file["var"].attrs["_index"] = "gene"
    A = hd.read(tmp_path / "a.h5ad")
    assert (A.row_labels.tolist(), A.column_labels.tolist()) == (["a", "b"], ["y", "x"])
    with h5py.File(tmp_path / "a.h5ad", "a") as file:
        del file["var/gene"]
        file.update({"var/gene/codes": [1, 1], "var/gene/categories": ["p", "q"]})
    assert hd.read(tmp_path / "a.h5ad").column_labels.tolist() == ["q", "q"]


def test_values_that_are_out_of_reach(tmp_path):
    with h5py.File(tmp_path / "source.h5", "w") as file:
        file["a"] = np.eye(3)
    layout = h5py.VirtualLayout((3, 3), "f8")
    layout[:] = h5py.VirtualSource("source.h5", "a", (3, 3))
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("virtual", layout)
        odd = file.create_dataset("odd", (3, 3), "f8", compression=400, allow_unknown_filter=True)
        odd.id.write_direct_chunk((0, 0), bytes(72))
    assert_same(hd.read(path, "virtual"), np.eye(3))
    with pytest.raises(hd.FormatError, match="filter 400"):
        hd.read(path, "odd")
    fsspec.filesystem("memory").pipe_file(url := f"memory://{tmp_path.name}.h5", path.read_bytes())
    with pytest.raises(hd.FormatError, match="through a URL"):
        hd.read(url, "virtual")
    (tmp_path / "source.h5").unlink()
    with pytest.raises(hd.FormatError, match=r"needs source\.h5"):
        hd.read(path, "virtual")


def test_labels_must_be_as_many_as_the_rows(tmp_path, rng):
    a = rng.random((4, 3))
    hd.write(a.T, tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "a") as file:
        file["layers/turned"] = a
    A = hd.read(tmp_path / "a.h5ad", key="layers/turned")
    np.testing.assert_array_equal(A.compute(), a)
    with pytest.raises(ValueError, match="3 labels for the matrix's 4 rows"):
        _ = A.row_labels


def test_a_missing_value_beyond_the_dtype_hides_nothing(tmp_path):
    a = np.arange(256, dtype=np.uint8).reshape(16, 16)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=a).attrs["missing_value"] = -9999
    np.testing.assert_array_equal(hd.read(tmp_path / "a.h5").compute(), a)
