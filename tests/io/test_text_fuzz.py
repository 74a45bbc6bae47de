"""Mangled text is read or refused, never a crash; and the kernel reads lines as Python does."""

import os

import numpy as np
import pytest

import hama_dask as hd
from hama_dask.io.text import table

TRIALS = int(os.environ.get("HAMA_TRIALS", 120))
SAMPLES = [
    b'gene,a,b\n"x, y",1.5,2\nz,NA,\n# note\nw,3e1,-4\n',
    b'"a" "b"\n"1" 1.5 2\n"2" NA 4\n',
    b"5;2,5;7\n3;4;1\n9;0,5;2\n8;1;1\n",
    b"# list\nsource\ttarget\tweight\nann\tbob\t1\n%C3%89\tann\t\n",
    b"10 20 {'weight': 2.5}\n20 30 {}\n30 10 {'weight': 1}\n",
    b"10,20,x\n20,30,y\n30,10,z\n40,10,z\n",
    b'a,b\n"1,5","2,25"\n"3,5",4\n',
]
PIECES = [
    *[
        b"",
        b"NA",
        b"nan",
        b"\xff",
        b"\0",
        b"\xc2\xa0",
        b"\xef\xbb\xbf",
        b'""',
        b"007",
        b"1e+1",
        b"{}",
    ],
    *(bytes([c]) for c in b'019-+.,;|e"\\%# \t\r\n'),
]
OPTIONS = [
    {},
    {},
    {},
    {"header": True},
    {"header": False},
    {"sep": ","},
    {"sep": " "},
    {"decimal": ","},
    {"comment": ""},
]


def as_table(path, **options):
    A = hd.read(path, **options)
    assert A.row_labels is None or len(A.row_labels) == A.shape[0]
    assert A.column_labels is None or len(A.column_labels) == A.shape[1]
    return A.compute(), A.row_labels


def as_edges(path, **options):
    g = hd.graph.read_edges(path, **options)
    return g.adjacency.compute().toarray(), g.labels


def outcome(read, path, options):
    try:
        return read(path, **options)
    except hd.FormatError as error:
        return str(error)


@pytest.mark.parametrize("read", [as_table, as_edges])
def test_mangled_files(rng, tmp_path, monkeypatch, read):
    path, accepted = tmp_path / "a.txt", 0
    for _ in range(TRIALS):
        content = bytearray(SAMPLES[rng.integers(len(SAMPLES))])
        for at in rng.integers(0, len(content), rng.integers(1, 5)):
            content[at : at + rng.choice([0, 1, 1, 9])] = PIECES[rng.integers(len(PIECES))]
        path.write_bytes(content)
        options = OPTIONS[rng.integers(len(OPTIONS))]
        try:
            got = outcome(read, path, options)
            with monkeypatch.context() as patch:  # Every line is then left to Python.
                patch.setattr(
                    table.parse, "parse_lines", lambda t, at, s, o, filled, *_: (at, filled)
                )
                np.testing.assert_equal(got, outcome(read, path, options))
        except Exception as error:
            error.add_note(f"{bytes(content)!r}, {options}")
            raise
        accepted += not isinstance(got, str)
    assert 0 < accepted < TRIALS
