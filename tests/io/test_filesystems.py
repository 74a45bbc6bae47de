"""Archives, memory, HTTP servers that do the least, and Windows' paths."""

import http.server
import ntpath
import os
import tarfile
import threading
import zipfile
from functools import partial
from types import SimpleNamespace

import dask
import fsspec
import numpy as np
import pytest
import zarr
from fsspec.implementations.local import LocalFileSystem

import hama_dask as hd
from hama_dask.io import file, output
from hama_dask.io.zarr.chunked import Chunked
from tests.io.checks import assert_same, small_blocks


@pytest.fixture
def a(rng, tmp_path):
    a = rng.random((300, 100))
    for name in "a.npy", "a.mtx", "a.csv.gz", "a.zarr":
        hd.write(a, tmp_path / name)
    return a


@pytest.mark.parametrize("name", ["a.npy", "a.mtx", "a.csv.gz", "a.zarr"])
def test_archives_and_memory_under_threads(a, tmp_path, name):
    with tarfile.open(tmp_path / "x.tar.gz", "w:gz", compresslevel=1) as tar:
        tar.add(tmp_path / name, f"a/{name}")
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        for path in [tmp_path / name, *(tmp_path / name).rglob("*")]:
            archive.write(path, path.relative_to(tmp_path))
    memory = f"memory://{tmp_path.name}/{name}"
    fsspec.filesystem("memory").put(str(tmp_path / name), memory, recursive=True)
    for url in f"tar://a/{name}::{tmp_path}/x.tar.gz", f"zip://{name}::{tmp_path}/x.zip", memory:
        with small_blocks(), dask.config.set(num_workers=4):
            assert_same(hd.read(url), a)


def test_workers_read_archives(cluster, a, tmp_path):
    with tarfile.open(tmp_path / "x.tar", "w") as tar:
        tar.add(tmp_path / "a.npy", "a.npy")
    with small_blocks():
        assert_same(hd.read(f"tar://a.npy::{tmp_path}/x.tar"), a)


class Plain(http.server.SimpleHTTPRequestHandler):
    """It sends no ranges, says 403 for what is missing, and may keep the length to itself."""

    def log_message(self, *arguments):
        pass

    def send_error(self, code, *arguments):
        super().send_error(403)

    def send_header(self, name, value):
        if name != "Content-Length" or self.server.lengths:
            super().send_header(name, value)


@pytest.mark.parametrize("lengths", [True, False])
def test_http_without_ranges(a, tmp_path, lengths):
    pytest.importorskip("aiohttp")
    zarr.create_array(tmp_path / "b.zarr", data=a, zarr_format=2)
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Plain, directory=tmp_path)
    ) as server:
        server.lengths, server.handle_error = lengths, lambda *arguments: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            for name in "a.npy", "a.mtx?raw=true", "a.csv.gz", "a.zarr", "b.zarr":
                with small_blocks("2MB"):
                    assert_same(hd.read(f"{url}/{name}"), a)
            with pytest.raises(FileNotFoundError, match="absent"):
                hd.read(f"{url}/absent.mtx")
        finally:
            server.shutdown()


def test_windows_paths(monkeypatch):
    windows = SimpleNamespace(**{**vars(os), "path": ntpath, "sep": "\\"})
    monkeypatch.setattr(file, "os", windows)
    fs = LocalFileSystem(skip_instance_cache=True)
    where = file.Location(fs, r"C:\data.v2\a.zarr", r"C:\data.v2\a.zarr")
    assert where.suffix == "zarr" and file.Location(fs, "", r"C:\data.v2\a").suffix == ""
    assert ntpath.dirname(output.beside(where, "partial")) == r"C:\data.v2"
    assert ntpath.basename(output.beside(where, "partial")).startswith(".a.zarr.")
    assert Chunked(where, (9, 9), np.dtype("f8"), (3, 3))._path((1, 2)) == where.path + r"\c\1\2"
    monkeypatch.setattr(fs, "find", lambda path: ["C:/data.v2/a.zarr/k=1/part.parquet"])
    assert where.files() == ["k=1/part.parquet"]
    monkeypatch.setattr(fs, "exists", lambda path: False)
    with pytest.raises(FileNotFoundError, match=r"no folder C:\\data.v2$"):
        output.check_free(where, overwrite=False)


@pytest.mark.parametrize("read", [hd.read, hd.graph.read_edges])
def test_a_tar_archive_says_how_to_name_its_file(tmp_path, read):
    (tmp_path / "e.csv").write_text("1,5\n5,2\n")
    with tarfile.open(path := tmp_path / "e.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "e.csv", "data/e.csv")
    with pytest.raises(hd.FormatError, match="tar archive") as refusal:
        read(path)
    read(str(refusal.value).rpartition("as in ")[2])
