import dask.array as da
import numpy as np
import pytest

import hama_dask as hd
from tests.io.checks import assert_same, small_blocks
from tests.support import random_sparse


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f8", ">f4"])
def test_any_range(anywhere, rng, tmp_path, order, dtype):
    a = rng.random((90, 3000)).astype(dtype[1:])
    np.save(tmp_path / "a.npy", a.astype(dtype, order=order))
    with small_blocks():
        A = hd.read(tmp_path / "a.npy")
        for part in np.s_[:, :], np.s_[3:77, 5:9], np.s_[80:, 1:2990]:
            assert_same(A[part], a[part])


def test_numpy_reads_what_we_write(anywhere, rng, tmp_path):
    a = rng.random((300, 200))
    with small_blocks():
        hd.write(da.from_array(a, (170, 30)), tmp_path / "a.npy")
        hd.write(hd.read(tmp_path / "a.npy").T, tmp_path / "t.npy")
    assert_same(np.load(tmp_path / "a.npy"), a)
    assert_same(np.load(tmp_path / "t.npy"), a.T)


def test_a_vector_is_a_column(tmp_path):
    np.save(tmp_path / "v.npy", np.arange(5))
    assert_same(hd.read(tmp_path / "v.npy"), np.arange(5)[:, None])


def test_refusals(rng, tmp_path):
    path = tmp_path / "a.npy"
    for array, message in [
        (np.array([[{}]]), "pickled"),
        (np.ones((2, 2, 2)), "shape"),
        (np.array([["a"]]), "dtype"),
    ]:
        np.save(path, array)
        with pytest.raises(hd.FormatError, match=message):
            hd.read(path)
    np.save(path, np.eye(9))
    for content, message in (path.read_bytes()[:-1], "cut short"), (b"1,2", "not a NumPy"):
        path.write_bytes(content)
        with pytest.raises(hd.FormatError, match=message):
            hd.read(path)
    with pytest.raises(hd.InputError, match="sparse"):
        hd.write(random_sparse(rng, (4, 4), 0.5), tmp_path / "s.npy")
