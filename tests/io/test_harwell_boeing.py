import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import hama_dask as hd
from tests.io.checks import assert_same
from tests.support import random_sparse


def write(path, kind, stored, form="(4E14.7)", spell="{:14.7E}".format, right_hand_side=False):
    a = sp.csc_array(stored)
    values = [] if kind[0] in "Pp" else a.data.view(a.data.real.dtype).tolist()

    def lines(fields, across):
        return ["".join(fields[k : k + across]) for k in range(0, len(fields), across)]

    body = [line for x in (a.indptr, a.indices) for line in lines([f"{k + 1:1}" for k in x], 3)]
    head = [
        "A title",
        "".join(f"{k:14}" for k in (9, 1, 1, 1, int(right_hand_side))),
        kind.ljust(14) + "".join(f"{k:14}" for k in (*a.shape, a.nnz, 0)),
        "(3I1)".ljust(16) * 2 + form * bool(values),
        *["F             1"] * right_hand_side,
    ]
    tail = ["1.0 2.0 3.0"] * right_hand_side
    path.write_text("\r\n".join(head + body + lines(list(map(spell, values)), 4) + tail))
    return hd.read(path)


A = np.array([[2.5, -1, 0], [-1, 3, -0.25], [0, -0.25, -4]])


@pytest.mark.parametrize(
    ("form", "spell"),
    [
        ("(4E14.7)", "{:14.7E}".format),
        ("(1P,4D20.12)", lambda v: f"{v:20.12E}".replace("E", "D")),
        ("(1p4e11.4)", lambda v: f"{v:11.4e}".replace("e+", "e ")),
        ("(4E11.4)", lambda v: f"{v:11.4E}".replace("E+", "+0").replace("E-", "-0")),
        ("(2P4F8.1)", lambda v: f"{100 * v:8.1f}"),
        ("(4F4.2)", lambda v: f"{round(100 * v):4}"),
    ],
)
def test_fortran_formats(tmp_path, form, spell):
    assert_same(write(tmp_path / "a.rua", "RUA", A, form, spell, True), sp.csr_array(A))


def test_kinds_of_matrix(tmp_path):
    below, path = np.tril(A, -1), tmp_path / "a.rb"
    hermitian = A + 1j * (below - below.T)
    for kind, whole in {
        "rsa": A,
        "RZA": below - below.T,
        "CHA": hermitian,
        "PSA": (A != 0) * 1.0,
    }.items():
        assert_same(write(path, kind, np.tril(whole)), sp.csr_array(whole))
    for kind, cause in ("RSA", "both triangles"), ("RSE", "elements"):
        with pytest.raises(hd.FormatError, match=cause):
            write(path, kind, A)


def test_what_scipy_writes_and_any_cut_of_it(rng, tmp_path):
    a = sp.csc_array(random_sparse(rng, (9, 7), 0.3))
    scipy.io.hb_write(path := tmp_path / "a.rua", a)
    assert_same(hd.read(path), scipy.io.hb_read(path, spmatrix=False))
    lines = path.read_text().splitlines(keepends=True)
    (tmp_path / "a.txt").write_text("".join(lines))
    with pytest.raises(hd.FormatError, match="format='hb'"):
        hd.read(tmp_path / "a.txt")
    for count in range(len(lines)):
        path.write_text("".join(lines[:count]))
        with pytest.raises(hd.FormatError):
            hd.read(path)
