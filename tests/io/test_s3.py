import socket

import numpy as np
import pytest

import hama_dask as hd
from hama_dask.bsp.checkpoint.archive import Archive
from hama_dask.io.file import locate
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


def test_no_name_is_a_pattern(options):
    for k, name in enumerate(
        ["r1.zarr", "r[1].zarr", "r*.zarr", "r[1].zarr", "r1.npy", "r[1].npy"] * 2
    ):
        hd.write(np.full((2, 2), k % 6), f"s3://bucket/odd/{name}", True, storage_options=options)
    for name, value in ("r1.zarr", 0), ("r*.zarr", 2), ("r[1].zarr", 3), ("r1.npy", 4):
        assert hd.read(f"s3://bucket/odd/{name}", storage_options=options).compute()[0, 0] == value
    assert len(s3fs.S3FileSystem(**options).ls("bucket/odd", refresh=True)) == 5


def test_of_two_writers_of_a_new_store_one_is_refused(options, monkeypatch):
    url = "s3://bucket/race.zarr"
    hd.write(np.eye(2), url, storage_options=options)
    where = locate(url, options)
    real, answers = where.fs.exists, [False, False]  # It looked twice before the other wrote.
    monkeypatch.setattr(where.fs, "exists", lambda p: answers.pop() if answers else real(p))
    with pytest.raises(FileExistsError, match="overwrite"):
        hd.write(np.eye(3), url, storage_options=options)
    assert not answers
    assert_same(hd.read(url, storage_options=options), np.eye(2))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["k.h5ad", "k.zarr"])
def test_a_matrix_is_added_to_anndata(options, rng, tmp_path, name):
    anndata, fs = pytest.importorskip("anndata"), s3fs.S3FileSystem(**options)
    x, url = random_sparse(rng, (70, 30), 0.2, np.float32), f"s3://bucket/{name}"
    if name == "k.zarr":
        anndata.AnnData(x).write_zarr(tmp_path / "in.zarr")
        fs.put(str(tmp_path / "in.zarr"), url, recursive=True)
    else:
        hd.write(x, url, storage_options=options)
    for a in x.toarray(), 2 * x:
        hd.write(a, url, True, key="layers/a", storage_options=options)
    fs.invalidate_cache()
    fs.get(url, str(tmp_path / name), recursive=True)
    cells = (anndata.read_zarr if name == "k.zarr" else anndata.read_h5ad)(tmp_path / name)
    assert_same(cells.layers["a"], 2 * x)


def test_checkpoints_make_no_bucket_and_an_outage_is_an_oserror(options):
    with pytest.raises(hd.InputError, match="cannot write a checkpoint"):
        Archive(locate("s3://buckit/run", options)).prepare()
    assert not s3fs.S3FileSystem(**options).exists("buckit")
    with socket.socket() as unanswered:  # It is bound, but does not listen.
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        down = {**options, "endpoint_url": url, "config_kwargs": {"retries": {"max_attempts": 0}}}
        archive = Archive(locate("s3://bucket/run", down))
        archive.fs.retries = 1
        with pytest.raises(OSError, match="cannot reach"):
            archive.write({}, {})
