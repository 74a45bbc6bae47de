import bz2
import gzip
import io

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import hama_dask as hd
from tests.support import random_sparse, random_values, shared, shared_names

BANNER = "%%MatrixMarket matrix coordinate real general\n"
SPECIAL = {
    "variant_fortran_D_exponent": [[150, 0], [-0.25, 1]],
    "variant_fortran_D_exponent_array": [[150], [-0.25]],
    "variant_integer_field_with_exponent": [[100000, 0], [0, 3]],
    "variant_leading_plus": [[1, 0], [0, 0.5]],
    "variant_lowercase_banner": [[1, 0], [0, 2]],
    "variant_uppercase_banner": [[1, 0], [0, 2]],
    "variant_vector_array": [[1.5], [0], [-2]],
    "fmm_vector_coordinate_dupes": [[101], [202], [0], [404]],
    "fmm_vector_coordinate_complex": [[101], [202 + 1j], [0], [404]],
}
REFUSED = {
    "lagraph_matrix_uint64": "line 8",
    "lagraph_matrix_fp64": "line 7",
    "lagraph_west0067_noheader": "banner",
    "mondriaan_distributed_dolphins": "banner",
    "suitesparse_a1": r"line \d+",
}


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


@pytest.mark.parametrize("name", shared_names("formats"))
def test_published_files(name):
    path = shared(name)
    if path.stem in REFUSED:
        with pytest.raises(hd.FormatError, match=REFUSED[path.stem]):
            hd.read(path)
        return
    got = hd.read(path).compute()
    if path.stem in SPECIAL:
        np.testing.assert_array_equal(dense(got), SPECIAL[path.stem])
        return
    if path.stem in ("lagraph_west0067_jumbled", "suitesparse_fullrsa"):
        banner, *lines = path.read_text().splitlines(keepends=True)
        path = io.StringIO(banner + "".join(line for line in lines if line[0] != "%"))
    want = scipy.io.mmread(path)
    np.testing.assert_array_equal(dense(got), dense(want), strict=True)
    assert sp.issparse(got) == sp.issparse(want)
    assert not sp.issparse(want) or got.nnz == want.tocsr().nnz


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("sparse", [True, False])
def test_files_in_many_blocks(anywhere, rng, tmp_path, sparse, symmetry, suffix):
    dtype = complex if symmetry == "hermitian" else float
    a = (
        random_sparse(rng, (900, 900), 0.015, dtype)
        if sparse
        else random_values(rng, (170, 170), dtype)
    )
    a = {"general": a, "skew-symmetric": a - a.T}.get(symmetry, a + a.conj().T)
    text = io.BytesIO()
    scipy.io.mmwrite(text, a, symmetry=symmetry)
    lines = text.getvalue().splitlines(keepends=True)
    body = [lines[k] for k in 3 + rng.permutation(len(lines) - 3)] if sparse else lines[3:]
    path = tmp_path / f"a.mtx{suffix}"
    path.write_bytes((gzip.compress if suffix else bytes)(b"".join(lines[:3] + body)))
    with dask.config.set({"hama.memory": "300kB"}):
        A = hd.read(path)
        assert A.blocks.grid[0] > 2
        np.testing.assert_array_equal(dense(A.compute()), dense(a))


@pytest.mark.parametrize("suffix", [".mtx", ".mtx.gz", ".mtx.bz2"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "c16", "i1", "u8", "?"])
def test_scipy_reads_what_we_write(rng, tmp_path, dtype, suffix):
    for k, a in enumerate(
        [random_sparse(rng, (40, 30), 0.2, dtype), random_values(rng, (9, 7), dtype)]
    ):
        path = tmp_path / f"{k}{suffix}"
        hd.write(hd.asmatrix(a, chunks=(4, 5)), path)
        np.testing.assert_array_equal(dense(scipy.io.mmread(path)), dense(a))
        np.testing.assert_array_equal(dense(hd.read(path).compute()), dense(a))


def test_lazy_matrices_and_vectors_are_written(anywhere, rng, tmp_path):
    a = random_values(rng, (300, 70))
    a[0, :5] = np.nan, np.inf, -np.inf, 5e-324, -0.0
    poisson = hd.gallery.poisson((60, 60))
    with dask.config.set({"hama.memory": "200kB"}):
        for given, want in [
            (da.from_array(a, (70, 30)), a),
            (da.from_array(a[:, 0], 70), a[:, :1]),
            (a[:, 1], a[:, 1:2]),
            (poisson, poisson.compute().toarray()),
        ]:
            hd.write(given, tmp_path / "a.mtx", overwrite=True)
            assert dense(hd.read(tmp_path / "a.mtx").compute()).tobytes() == want.tobytes()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (BANNER, "size line"),
        (BANNER + "2 2\n", "line 2.*size line"),
        (BANNER + "2 2 2\n1 1 1.23456789\n", "2 entries, but there are 1"),
        (BANNER + "2 2 1\n1 1 1\n2 2 2\n", "too many"),
        (BANNER + "2 2 1\n1 1 1,5\n", "line 3.*'1,5' is not a number"),
        (BANNER + "2 2 1\r\n\r\n1 1 1.5x\r\n", "line 4.*'1.5x'"),
        (BANNER + "2 2 1\n1 1 1e\n", "line 3"),
        (BANNER + "2 2 1\n1 1 1_0\n", "line 3"),
        (BANNER + "2 2 1\n1 1 1 1\n", "line 3.*expected 3"),
        (BANNER + "2 2 1\n1   1.5\n", "line 3.*expected 3"),
        (BANNER + "2 2 1\n3 1 1\n", "line 3.*row '3' is not between 1 and 2"),
        (BANNER + "2 2 1\n1 0 1\n", "line 3.*column '0'"),
        (BANNER + "2 2 1\n1.5 1 1\n", "line 3.*not an integer"),
        (BANNER + "2 2 1\n18446744073709551617 1 1\n", "line 3"),
        (BANNER + "2 -2 1\n1 1 1\n", "line 2"),
        (BANNER + f"2 2 {10**17}\n1 1 1\n", "too many for"),
        (BANNER + f"{10**30} 2 1\n1 1 1\n", "line 2"),
        (BANNER.replace("coordinate", "array") + f"{10**9} {10**9}\n1\n", "too many for"),
        (BANNER.replace("general", "symmetric") + "2 3 1\n1 1 1\n", "square"),
        (BANNER.replace("real", "integer") + "2 2 1\n1 1 1.5\n", "line 3.*not an integer"),
    ],
)
@pytest.mark.parametrize("suffix", ["", ".bz2"])
def test_faults_are_named(tmp_path, text, message, suffix):
    path = tmp_path / f"bad.mtx{suffix}"
    path.write_bytes((bz2.compress if suffix else bytes)(text.encode()))
    if suffix and message == "too many for":
        message = "promises"
    with pytest.raises(hd.FormatError, match=f"bad.mtx.*{message}"):
        hd.read(path)


def test_a_compressed_file_of_many_buffers(rng, tmp_path):
    hd.write(a := random_sparse(rng, (900, 900), 0.3), tmp_path / "a.mtx.gz")
    np.testing.assert_array_equal(dense(hd.read(tmp_path / "a.mtx.gz").compute()), dense(a))


def test_absurd_row_counts_are_refused(tmp_path):
    (tmp_path / "a.mtx").write_text(BANNER + f"{10**13} {10**13} 1\n1 1 1\n")
    with pytest.raises(hd.BudgetError, match="nearly empty rows"):
        hd.read(tmp_path / "a.mtx")


def test_cut_and_misnamed_files(rng, tmp_path):
    hd.write(random_sparse(rng, (99, 99), 0.3), tmp_path / "a.mtx.gz")
    packed = (tmp_path / "a.mtx.gz").read_bytes()
    for name, content, message in [
        ("cut.mtx.gz", packed[:-999], "cut short"),
        ("plain.mtx.gz", gzip.decompress(packed), "Not a gzipped"),
        ("packed.mtx", packed, "binary"),
        ("wide.mtx", (BANNER + "1 1 0\n").encode("utf-16"), "UTF-16"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(hd.FormatError, match=message):
            hd.read(tmp_path / name)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_fault_deep_in_a_file_names_its_line(anywhere, tmp_path, newline):
    lines = ["\ufeff" + BANNER.strip(), "9000 9 9000"] + [f"{k + 1} 1 0.25" for k in range(9000)]
    lines[7000] = "1 1 0.2.5"
    (tmp_path / "a.mtx").write_bytes(newline.join(lines).encode())
    with dask.config.set({"hama.memory": "300kB"}):
        A = hd.read(tmp_path / "a.mtx")
        with pytest.raises(hd.FormatError, match="line 7001"):
            A.compute()
