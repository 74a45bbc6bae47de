import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd
from tests.io.checks import assert_same, small_blocks
from tests.support import random_sparse


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_every_scipy_layout(anywhere, rng, tmp_path, layout, compressed):
    a = random_sparse(rng, (600, 400), 0.1)
    a = (
        sp.diags_array(rng.random((2, 50)), offsets=[0, 3], shape=(50, 60))
        if layout == "dia"
        else a
    )
    sp.save_npz(tmp_path / "a.npz", a.asformat(layout), compressed)
    with small_blocks():
        assert_same(hd.read(tmp_path / "a.npz"), a.asformat(layout))


def test_scipy_reads_what_we_write(anywhere, rng, tmp_path):
    a = random_sparse(rng, (600, 400), 0.1)
    with small_blocks():
        hd.write(hd.asmatrix(a).T, tmp_path / "a.npz")
    assert_same(sp.load_npz(tmp_path / "a.npz"), a.T)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_dense_arrays_by_key(rng, tmp_path, save):
    a, path = rng.random((200, 150)), tmp_path / "a.npz"
    save(path, a=a, f=np.asfortranarray(a), objects=np.array([[{}]]))
    with small_blocks():
        assert_same(hd.read(path, "a"), a)
        assert_same(hd.read(path, "f"), a)
    for key, message in (None, "keys are a, f"), ("b", "at key 'b'"), ("objects", "pickled"):
        with pytest.raises(hd.FormatError, match=message):
            hd.read(path, key)


@pytest.mark.parametrize("compressed", [False, True])
def test_damage(rng, tmp_path, compressed):
    path = tmp_path / "a.npz"
    sp.save_npz(path, random_sparse(rng, (90, 90), 0.5), compressed)
    good = path.read_bytes()
    for content in good[:-99], good[:-9000] + b"?" + good[-8999:]:
        path.write_bytes(content)
        with small_blocks("100kB"), pytest.raises(hd.FormatError, match="cut short or damaged"):
            hd.read(path).compute()
    np.savez(path, format="coo", shape=(2, 2), row=[0, 2], col=[0, 1], data=[1.0, 2.0])
    with pytest.raises(hd.FormatError, match="row index 2"):
        hd.read(path)


@pytest.mark.parametrize("layout", ["csr", "coo"])
def test_a_sparse_vector_is_one_column(layout, tmp_path):
    sp.save_npz(tmp_path / "v.npz", sp.coo_array(np.array([0, 1.5, 0, 2])).asformat(layout))
    assert hd.read(tmp_path / "v.npz").toarray().tolist() == [[0], [1.5], [0], [2]]
