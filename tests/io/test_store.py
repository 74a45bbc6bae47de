import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from hypothesis import given
from hypothesis import strategies as st

import hama_dask as hd
from tests.io.checks import assert_same, small_blocks
from tests.io.limits import file_size_limit
from tests.shuffle.watching import assert_scratch_goes
from tests.support import random_sparse, random_values

# Never write these again: they stand for the stores that users have.
RELEASED = Path(__file__).parent / "stores"
IN_THEM = np.array([[1.5, 0, -2], [0, 0, 0], [0, 4, 0.25], [8, 0, 0]])


@pytest.fixture(params=["sparse", "dense"])
def a(request, rng):
    return (
        random_sparse(rng, (900, 500), 0.2) if request.param == "sparse" else rng.random((400, 330))
    )


def by_zarr(path):
    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        return node[:]
    assert node["indptr"].dtype == np.int64
    return sp.csr_array(
        tuple(node[k][:] for k in ("data", "indices", "indptr")), node.attrs["shape"]
    )


def chunk_files(path):
    return sorted(p for p in Path(path).rglob("*") if p.is_file() and p.name != "zarr.json")


def test_round_trip_and_transpose(anywhere, a, tmp_path):
    with small_blocks():
        hd.write(hd.asmatrix(a, chunks=(130, 170)), tmp_path / "a.zarr")
        A = hd.read(tmp_path / "a.zarr")
        assert A.blocks.grid[0] > 1
        assert_same(A, a)
        assert_same(A[101:333, 7:99], a[101:333, 7:99])
        hd.write(A.T, tmp_path / "t.zarr")
    assert_same(by_zarr(tmp_path / "a.zarr"), a)
    assert_same(by_zarr(tmp_path / "t.zarr"), a.T)
    assert_scratch_goes(anywhere)


@pytest.mark.parametrize("chunks", [(100, 110), ((1, 0, 250, 149), (7, 323)), (400, 1)])
def test_lazy_dense_blocks_of_any_shape(anywhere, rng, tmp_path, chunks):
    a = rng.random((400, 330))[:, : 9 if chunks == (400, 1) else None]
    with small_blocks():
        hd.write(da.from_array(a, chunks), tmp_path / "a.zarr")
    assert_same(by_zarr(tmp_path / "a.zarr"), a)


@given(st.lists(st.sampled_from([0, 1, 3, 16383, 16384, 16385, 40000]), min_size=1, max_size=6))
def test_blocks_of_any_fullness(tmp_path_factory, counts):
    path, rng = tmp_path_factory.mktemp("s") / "a.zarr", np.random.default_rng(0)
    indices = np.concatenate([np.arange(n) for n in counts])
    a = sp.csr_array(
        (rng.random(len(indices)), indices, np.cumsum([0, *counts])), (len(counts), 40000)
    )
    hd.write(hd.asmatrix(a, chunks=(1, -1)), path)
    assert_same(by_zarr(path), a)
    with small_blocks():
        assert_same(hd.read(path), a)


@pytest.mark.parametrize("suffix", ["zarr", "npz", "mtx"])
@pytest.mark.parametrize("shape", [(0, 0), (0, 4), (4, 0), (1, 1), (50000, 2)])
def test_empty_and_thin_matrices(tmp_path, shape, suffix):
    for k, a in enumerate([np.zeros(shape), sp.csr_array(shape)]):
        with small_blocks():
            hd.write(a, tmp_path / f"{k}.{suffix}")
            assert_same(hd.read(tmp_path / f"{k}.{suffix}"), a)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f4", "c8", "c16"])
def test_dtypes(rng, tmp_path, dtype):
    for k, a in enumerate(
        [random_values(rng, (9, 5), dtype), random_sparse(rng, (9, 5), 0.5, dtype)]
    ):
        hd.write(a, tmp_path / f"{k}.zarr")
        assert_same(hd.read(tmp_path / f"{k}.zarr"), a)
        assert_same(by_zarr(tmp_path / f"{k}.zarr"), a)


def test_labels(a, tmp_path):
    names = [f"<b>é {k}" if k else "" for k in range(a.shape[0])]
    hd.write(a, tmp_path / "a.zarr", row_labels=names, column_labels=range(a.shape[1]))
    hd.write(hd.read(tmp_path / "a.zarr"), tmp_path / "a.zarr", overwrite=True)
    A = hd.read(tmp_path / "a.zarr")
    assert A.row_labels.tolist() == names
    np.testing.assert_array_equal(A.column_labels, np.arange(a.shape[1]), strict=True)
    (tmp_path / "a.zarr/row_labels/c/0").unlink()
    with pytest.raises(hd.FormatError, match="labels are missing"):
        _ = hd.read(tmp_path / "a.zarr").row_labels
    with pytest.raises(hd.ShapeError, match="row_labels"):
        hd.write(a, tmp_path / "b.zarr", row_labels=["x"])


def test_stores_of_version_1_still_open():
    assert_same(hd.read(RELEASED / "dense-1.zarr"), IN_THEM)
    A = hd.read(RELEASED / "sparse-1.zarr")
    assert_same(A, sp.csr_array(IN_THEM))
    assert A.row_labels.tolist() == ["a", "b", "c", "é"]
    assert A.column_labels.tolist() == [10, 20, 30]
    A = hd.read(RELEASED / "dense-chunks-1.zarr")
    assert_same(A, (IN_THEM * (1 - 2j)).astype("c8"))
    assert A.row_labels is None and A.column_labels.tolist() == ["x", "y", "z"]
    assert_same(hd.read(RELEASED / "sparse-chunks-1.zarr"), sp.csr_array(4 * IN_THEM, dtype="i2"))


@pytest.mark.parametrize("name", ["dense-1.zarr", "sparse-1.zarr"])
def test_what_we_write_is_still_version_1(tmp_path, name):
    def contents(store):
        found = {path.relative_to(store): path.read_bytes() for path in chunk_files(store)}
        top = json.loads((store / "zarr.json").read_text())
        del top["attributes"]["hama_dask"]["id"]
        return top, found

    hd.write(hd.read(RELEASED / name), tmp_path / name)
    assert contents(tmp_path / name) == contents(RELEASED / name)


def test_a_newer_version_is_refused(tmp_path):
    path = shutil.copytree(RELEASED / "dense-1.zarr", tmp_path / "a.zarr") / "zarr.json"
    metadata = json.loads(path.read_text())
    metadata["attributes"]["hama_dask"]["version"] = 2
    path.write_text(json.dumps(metadata))
    with pytest.raises(hd.FormatError, match=r"version 2.*upgrade"):
        hd.read(path.parent)


def test_a_store_whose_rows_were_edited_is_not_misread(tmp_path):
    a = sp.csr_array(np.tile([1.0, 0], (9000, 4)))
    hd.write(a, tmp_path / "a.zarr")
    group = zarr.open(tmp_path / "a.zarr", mode="r+")
    group["indptr"][1:-1] += 1
    with small_blocks(), pytest.raises(hd.FormatError, match="edited, remove that attribute"):
        hd.write(hd.read(tmp_path / "a.zarr"), tmp_path / "a.npz")


@pytest.mark.parametrize("harm", ["remove", "flip", "cut", "empty", "extend"])
def test_any_harmed_chunk_is_an_error(a, tmp_path, harm):
    with small_blocks():
        hd.write(0 * a, tmp_path / "a.zarr")
    for chunk in chunk_files(tmp_path / "a.zarr")[::3]:
        good = chunk.read_bytes()
        flipped = bytes([good[0] ^ 1]) + good[1:]
        chunk.write_bytes({"flip": flipped, "cut": good[:-9], "extend": good + b"0"}.get(harm, b""))
        if harm == "remove":
            chunk.unlink()
        with pytest.raises(hd.FormatError, match="missing" if harm == "remove" else "damaged"):
            hd.read(tmp_path / "a.zarr").compute()
        chunk.write_bytes(good)


def test_a_row_range_touches_only_its_chunks(rng, tmp_path):
    a = random_sparse(rng, (60000, 100), 0.05)
    hd.write(a, tmp_path / "a.zarr")
    others = [chunk for chunk in chunk_files(tmp_path / "a.zarr") if chunk.name != "0"]
    assert {chunk.parent.parent.name for chunk in others} == {"data", "indices", "indptr"}
    for chunk in others:
        chunk.unlink()
    assert_same(hd.read(tmp_path / "a.zarr")[10:900], a[10:900])


@pytest.mark.parametrize("suffix", ["zarr", "npz", "mtx"])
def test_a_matrix_can_replace_its_own_input(a, tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    with small_blocks():
        hd.write(a, path)
        with pytest.raises(FileExistsError, match="overwrite"):
            hd.write(a, path)
        old = hd.read(path)
        hd.write(old.T, path, overwrite=True)
        assert_same(hd.read(path), a.T)
        with pytest.raises(hd.FormatError, match="has changed"):
            old.compute()
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize("suffix", ["zarr", "npz", "mtx.gz"])
def test_a_full_disk_leaves_the_old_matrix(a, tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    hd.write(np.eye(3), path)
    with file_size_limit(20_000), pytest.raises(OSError, match=f"cannot write .*a.{suffix}"):
        hd.write(a, path, overwrite=True)
    assert_same(hd.read(path), np.eye(3))
    assert os.listdir(tmp_path) == [path.name]


KILLED = """
import os, sys, dask.array as da, hama_dask as hd
def block(x, block_id=None):
    return os._exit(9) if block_id == (2, 0) else x
ones = da.ones((900, 300), chunks=300)
hd.write(ones.map_blocks(block, meta=ones._meta), sys.argv[1], overwrite=True)
"""


def test_a_killed_write_leaves_the_old_matrix_and_is_cleared_by_the_next(tmp_path):
    path = tmp_path / "a.zarr"
    hd.write(np.eye(3), path)
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == 9
    assert_same(hd.read(path), np.eye(3))
    [draft] = tmp_path.glob(".*")
    with pytest.raises(hd.FormatError, match="incomplete"):
        hd.read(draft, format="zarr")
    hd.write(np.eye(2), path, overwrite=True)
    assert os.listdir(tmp_path) == [path.name]


def test_only_a_matrix_is_ever_replaced(tmp_path):
    hd.write(np.eye(2), tmp_path / "notes.zarr")
    (tmp_path / "notes.zarr/thesis.tex").write_text("years")
    (tmp_path / "plain.zarr/data").mkdir(parents=True)
    (tmp_path / "folder.mtx").mkdir()
    zarr.open_group(tmp_path / "group.zarr").create_array("data", shape=(2, 2), dtype="f8")
    zarr.create_array(tmp_path / "cube.zarr", shape=(2, 2, 2), dtype="f8")
    before = sorted(tmp_path.rglob("*"))
    for path in tmp_path.iterdir():
        with pytest.raises(FileExistsError, match="will not be replaced"):
            hd.write(np.eye(3), path, overwrite=True)
    assert sorted(tmp_path.rglob("*")) == before


def test_workers_that_do_not_share_the_folder(cluster, a, tmp_path):
    url = f"memory://{tmp_path.name}/a"  # Each process has a memory file system of its own.
    with pytest.raises(hd.ClusterError, match="does not see that folder"):
        hd.write(a, f"{url}.zarr")
    with small_blocks():
        hd.write(2 * hd.asmatrix(a), f"{url}.npz")
        with pytest.raises(hd.ClusterError, match="Every worker must see"):
            hd.read(f"{url}.npz").compute()
    assert_same(hd.read(f"{url}.npz"), 2 * a)


@pytest.mark.parametrize("name", ["a.zarr", "a.npy"])
def test_of_two_writers_of_a_new_path_one_is_refused(tmp_path, monkeypatch, name):
    hd.write(np.eye(2), other := tmp_path / f"other-{name}")
    link, rename = os.link, os.rename

    def overtaken(publish, draft, path):
        if os.path.basename(path) == name:  # The other comes just after this one's last look.
            rename(other, path)
        publish(draft, path)

    monkeypatch.setattr(os, "link", partial(overtaken, link))
    monkeypatch.setattr(os, "rename", partial(overtaken, rename))
    with pytest.raises(FileExistsError, match="overwrite"):
        hd.write(np.eye(3), tmp_path / name)
    assert_same(hd.read(tmp_path / name), np.eye(2))
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize(("name", "mode"), [("a.zarr", 0o700), ("a.npy", 0o600)])
def test_what_was_private_stays_so(tmp_path, name, mode):
    hd.write(np.eye(2), tmp_path / name)
    (tmp_path / name).chmod(mode)
    hd.write(np.eye(3), tmp_path / name, overwrite=True)
    assert (tmp_path / name).stat().st_mode & 0o777 == mode
