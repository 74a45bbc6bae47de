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
