import numpy as np
import pytest

import hama_dask as hd
from tests.io.checks import assert_same, small_blocks
from tests.support import random_sparse

s3fs = pytest.importorskip("s3fs")
moto_server = pytest.importorskip("moto.server")


@pytest.fixture(scope="module")
def options():
    server = moto_server.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    options = {
        "key": "testing",
        "secret": "testing",
        "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "client_kwargs": {"region_name": "eu-west-1"},
    }
    s3fs.S3FileSystem(**options).mkdir("bucket")
    yield options
    server.stop()


def test_stores(anywhere, options, rng, tmp_path):
    url, a, b = (
        f"s3://bucket/{tmp_path.name}/a.zarr",
        random_sparse(rng, (700, 300), 0.2),
        rng.random((99, 200)),
    )
    with small_blocks():
        hd.write(a, url, storage_options=options, column_labels=[f"g{k}" for k in range(300)])
        A = hd.read(url, storage_options=options)
        assert A.column_labels[-1] == "g299"
        hd.write(A.T, url, overwrite=True, storage_options=options)
        assert_same(hd.read(url, storage_options=options), a.T)
        hd.write(b, url, overwrite=True, storage_options=options)
        assert_same(hd.read(url, storage_options=options), b)
    fs = s3fs.S3FileSystem(**options)
    files = fs.find(f"bucket/{tmp_path.name}")
    assert all("/a.zarr/c/" in path or path.endswith("/a.zarr/zarr.json") for path in files)
    fs.rm(files[0])
    with pytest.raises(hd.FormatError, match="missing"):
        hd.read(url, storage_options=options).compute()


@pytest.mark.parametrize("suffix", ["mtx", "mtx.gz", "npz", "npy"])
def test_single_files(options, rng, suffix):
    a = rng.random((99, 200)) if suffix == "npy" else random_sparse(rng, (700, 300), 0.03)
    with small_blocks():
        hd.write(a, f"s3://bucket/files/a.{suffix}", storage_options=options)
        assert_same(hd.read(f"s3://bucket/files/a.{suffix}", storage_options=options), a)


def test_anndata_files(options, rng, tmp_path):
    anndata = pytest.importorskip("anndata")
    cells = anndata.AnnData(random_sparse(rng, (70, 30), 0.2, np.float32))
    cells.write_h5ad(tmp_path / "c.h5ad")
    cells.write_zarr(tmp_path / "c.zarr")
    for name in "c.h5ad", "c.zarr":
        s3fs.S3FileSystem(**options).put(str(tmp_path / name), f"bucket/{name}", recursive=True)
        assert_same(hd.read(f"s3://bucket/{name}", storage_options=options), cells.X)
