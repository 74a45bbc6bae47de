import pickle

import numpy as np
import pytest

import hama_dask as hd
from hama_dask.api.files import check_output
from hama_dask.shuffle.scratch import Scratch
from tests.io.checks import assert_same, small_blocks
from tests.support import random_sparse


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("taken.mtx", FileExistsError, "overwrite"),
        ("absent/a.zarr", FileNotFoundError, "no folder"),
        ("a.xlsx", hd.FormatError, "end the name"),
        ("a.h5", hd.FormatError, "end the name"),
        ("a.npy.gz", hd.FormatError, "compressed"),
    ],
)
def test_outputs_are_checked_before_any_work(tmp_path, name, error, message):
    (tmp_path / "taken.mtx").touch()
    with pytest.raises(error, match=message):
        check_output(tmp_path / name)
    check_output(tmp_path / "taken.mtx", overwrite=True)


@pytest.mark.parametrize("suffix", ["zarr", "mtx", "npy", "npz", "csv"])
def test_a_missing_file(tmp_path, suffix):
    with pytest.raises(FileNotFoundError, match=f"a.{suffix}"):
        hd.read(tmp_path / f"a.{suffix}")


def test_formats_and_their_options(tmp_path):
    (tmp_path / "a[1].dat").write_text("1,2\n")
    assert_same(hd.read(tmp_path / "a[1].dat", format="CSV"), np.array([[1.0, 2]]))
    with pytest.raises(hd.FormatError, match="unknown format 'dat'"):
        hd.read(tmp_path / "a[1].dat")
    with pytest.raises(hd.InputError, match="key does not apply"):
        hd.read(tmp_path / "a[1].dat", "X", "mtx")


@pytest.mark.parametrize("suffix", ["zarr", "mtx", "npz"])
def test_a_matrix_survives_pickling_and_a_change_of_folder(rng, tmp_path, monkeypatch, suffix):
    a = random_sparse(rng, (300, 300), 0.1)
    monkeypatch.chdir(tmp_path)
    hd.write(a, f"a.{suffix}")
    with small_blocks():
        A = hd.read(f"a.{suffix}")
    monkeypatch.chdir("/")
    assert_same(pickle.loads(pickle.dumps(A)), a)


def test_a_link_is_written_through(tmp_path):
    hd.write(np.eye(2), tmp_path / "real.zarr")
    (tmp_path / "link.zarr").symlink_to("real.zarr")
    hd.write(np.eye(3), tmp_path / "link.zarr", overwrite=True)
    assert_same(hd.read(tmp_path / "real.zarr"), np.eye(3))


def test_data_that_fits_writes_no_scratch(rng, tmp_path, monkeypatch):
    monkeypatch.delattr(Scratch, "append")
    a = random_sparse(rng, (3000, 3000), 0.03)
    with small_blocks("16MB"):
        hd.write(a, tmp_path / "a.mtx")
        hd.write(hd.read(tmp_path / "a.mtx"), tmp_path / "a.zarr")
        hd.write(hd.read(tmp_path / "a.zarr").T, tmp_path / "t.npz")
        assert_same(hd.read(tmp_path / "t.npz"), a.T)
