"""MATLAB and Harwell-Boeing files, and the formats that are only named."""

import struct
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import hama_dask as hd
from tests.io.checks import assert_same
from tests.support import random_sparse, random_values


def test_variables_and_structs(rng, tmp_path):
    a, dense, path = random_sparse(rng, (9, 7), 0.3), rng.random((4, 3)), tmp_path / "a.mat"
    scipy.io.savemat(path, {"Problem": {"A": a, "b": dense, "title": "x", "id": 7}})
    assert_same(hd.read(path), a)
    assert_same(hd.read(path, "Problem.b"), dense)
    scipy.io.savemat(path, {"M": dense > 0.5, "n": 3}, do_compression=True)
    assert_same(hd.read(path), dense > 0.5)
    scipy.io.savemat(path, {"K": a, "M": 1j * dense})
    assert_same(hd.read(path, "M"), 1j * dense)
    with pytest.raises(hd.FormatError, match="the keys are K, M"):
        hd.read(path)
    for content in path.read_bytes()[:300], b"1 2\n3 4\n", b"":
        path.write_bytes(content)
        with pytest.raises(hd.FormatError, match=r"a\.mat"):
            hd.read(path, "M")


def test_files_that_matlab_wrote():
    folder = Path(scipy.io.matlab.__file__).parent / "tests/data"
    if not folder.exists():
        pytest.skip("SciPy was installed without its test data")
    for name in "testmatrix_7.4", "testmatrix_6.5.1", "testsparsecomplex_7.4", "testsparse_7.4":
        path = folder / f"{name}_GLNX86.mat"
        want = scipy.io.loadmat(path)[name.partition("_")[0]]
        assert_same(hd.read(path), want.astype(np.result_type(want.dtype, float)))
    pytest.importorskip("h5py")
    row = np.pi / 4 * np.arange(9)[None]
    np.testing.assert_allclose(hd.read(folder / "testhdf5_7.4_GLNX86.mat").compute(), row)


def test_version_7_3(rng, tmp_path):
    h5py, path = pytest.importorskip("h5py"), tmp_path / "a.mat"
    a, dense = sp.csc_array(random_sparse(rng, (9, 7), 0.3)), random_values(rng, (4, 3), complex)
    with h5py.File(path, "w", userblock_size=512) as file:
        group = file.create_group("Problem/A")
        group.update(data=a.data, ir=a.indices.astype("u8"), jc=a.indptr.astype("u8"))
        group.attrs.update(MATLAB_class=b"double", MATLAB_sparse=np.uint64(9))
        file["Z"] = dense.T.copy().view([("real", "f8"), ("imag", "f8")])
        file["Z"].attrs["MATLAB_class"] = b"double"
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_same(hd.read(path), a)
    assert_same(hd.read(path, "Problem.A"), a)
    assert_same(hd.read(path, "Z"), dense)


def test_a_sparse_double_that_is_stored_as_bytes(tmp_path):
    a = np.array([[200, 0], [100, 250]], np.uint8)
    scipy.io.savemat(tmp_path / "a.mat", {"A": sp.csc_array(a)})
    assert_same(hd.read(tmp_path / "a.mat"), sp.csr_array(a.astype(float)))


def test_objects_are_no_matrices_and_hide_none(tmp_path, rng):
    def element(kind, body):
        return struct.pack("<II", kind, len(body)) + body + bytes(-len(body) % 8)

    def numbers(kind, *values):
        return element(kind, struct.pack(f"<{len(values)}I", *values))

    a, path = rng.random((3, 4)), tmp_path / "a.mat"
    scipy.io.savemat(path, {"A": a})
    handle = element(14, numbers(6, 13, 0) + numbers(5, 2, 1) + element(1, b"") + numbers(6, 7, 2))
    names = b"".join(element(1, name) for name in (b"title", b"MCOS", b"string"))
    path.write_bytes(path.read_bytes() + element(14, numbers(6, 17, 0) + names + handle) + handle)
    np.testing.assert_array_equal(hd.read(path).compute(), a)
    with pytest.importorskip("h5py").File(path, "w") as file:
        file["T"] = np.ones((1, 6), np.uint32)
        file["T"].attrs["MATLAB_class"] = np.bytes_("table")
    for key in None, "T":
        with pytest.raises(hd.FormatError, match="no matrix"):
            hd.read(path, key)


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("a.dat", np.array([1211216, 1, 1, 0, 0], ">i4").tobytes(), "PETSc"),
        ("a9a", b"-1 3:1 11:1\n+1 5:1\n", "libsvm"),
        ("a.graph", b"3 3\n2 3\n1 3\n1 2\n", "METIS"),
        ("a.clq", b"c x\np edge 2 1\ne 1 2\n", "DIMACS"),
    ],
)
def test_other_formats_are_named(tmp_path, name, content, format):
    (tmp_path / name).write_bytes(content)
    for read in hd.read, hd.graph.read_edges:
        with pytest.raises(hd.FormatError, match=format):
            read(tmp_path / name)


def test_a_field_keeps_its_64_bit_integers(tmp_path):
    a = np.array([[2**60 + 1, 1]])
    scipy.io.savemat(tmp_path / "a.mat", {"s": {"a": a}})
    np.testing.assert_array_equal(hd.read(tmp_path / "a.mat").compute(), a, strict=True)


def test_text_named_x_does_not_hide_the_only_matrix(tmp_path, rng):
    a = rng.random((2, 3))
    scipy.io.savemat(tmp_path / "a.mat", {"X": "a note", "B": a})
    np.testing.assert_array_equal(hd.read(tmp_path / "a.mat").compute(), a)
