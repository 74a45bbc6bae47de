"""The parser against Python's ``float`` and ``Decimal``, through the reader that calls it."""

import re
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hama_dask as hd
from hama_dask.io.file import File, locate
from hama_dask.io.text import lines
from hama_dask.io.text.table import INT64
from hama_dask.kernels.text.parse import count_lines, parse_lines
from hama_dask.kernels.text.words import SLACK

FLOAT, INTEGER = np.empty((0, 3), np.int64), np.array([INT64])


def by_kernel(fields, bounds):
    """The bits of each field, or None where the kernel leaves it to Python."""
    raw = np.frombuffer(bytearray("\n".join(fields).encode() + b"\n" + b"7" * SLACK), np.uint8)
    out, at, row, left = np.zeros((len(fields), 1), np.int64), 0, 0, set()
    rules = np.zeros(1, np.int64), bounds, -1, (35, 35), 46, 0
    while True:
        at, row = parse_lines(raw, at, len(raw) - SLACK, out, row, *rules)
        if row == len(fields):
            return [None if k in left else bits for k, bits in enumerate(out[:, 0].tolist())]
        left.add(row)
        at, row = at + len(fields[row].encode()) + 1, row + 1


def assert_exact(fields, most_left=1.0):
    got = by_kernel(fields, FLOAT)
    for field, bits in zip(fields, got, strict=True):
        if bits is not None:
            assert bits == np.float64(float(field.lower().replace("d", "e"))).view(np.int64), field
    assert got.count(None) <= most_left * len(fields)


@pytest.mark.parametrize("spelling", ["%r", "%.17g", "%.5e", "%.18e", "%+.30E", "%.6f", "%.22f"])
def test_floats_of_every_size(rng, spelling):
    values = np.frombuffer(rng.bytes(8 * 20000), np.float64)
    values = [*values[np.isfinite(values)].tolist(), *rng.standard_normal(9000).tolist(), 0.0, -0.0]
    assert_exact([spelling % value for value in values], most_left=0.01)


def test_halfway_between_neighbours(rng):
    fields = []
    with localcontext(prec=900):
        for value in (rng.random(3000) + 1) * 2.0 ** rng.integers(-30, 90, 3000):
            middle = (Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2
            fields += [f"{middle}", f"{middle:.18e}", f"{middle:.19e}", f"{middle.next_plus()}"]
    fields += [f"{2**53 + k}e{q}" for k in range(-3, 9) for q in range(-5, 25)]
    assert_exact([*fields, "1.7976931348623158e308", "2.2250738585072011e-308", "1e-400", "1e400"])


def test_no_run_of_characters_is_half_read(rng):
    alphabet = np.array(list("0000011223456789..eEdD+--,_xnaif%é"))
    fields = ["".join(rng.choice(alphabet, n)) for n in rng.integers(1, 9, 20000)]
    fields += [str(n) for n in (2**63 - 1, 2**63, -(2**63) - 1, 2**64 + 1, 10**19, 10**40)]
    assert_exact(fields)
    for field, value in zip(fields, by_kernel(fields, INTEGER), strict=True):
        assert value is None or value == Decimal(field.lower().replace("d", "e")), field
    assert not any("_" in f for f, b in zip(fields, by_kernel(fields, FLOAT), strict=True) if b)


@given(st.text("12 \r\n", max_size=60), st.integers(1, 9), st.integers(1, 9))
@settings(max_examples=200)
def test_spans_share_out_every_line_once(tmp_path_factory, content, count, size):
    path = tmp_path_factory.getbasetemp() / "lines.txt"
    path.write_bytes(content.encode())
    file = File(locate(path))
    spans = lines.byte_spans(file, 0, count)
    got = [line.text for span in spans for line in lines.lines(file, span, size)]
    assert got == re.findall(r"[^\r\n]+", content)


@given(st.lists(st.sampled_from(["1\n" * 150, "2.5\r\n", "\r", "\n", "7", " ", "\t", "#"])))
@settings(max_examples=300)
def test_lines_are_counted_but_for_blank_ones_and_comments(texts):
    content = "".join(texts) + "\n"
    raw = np.frombuffer(bytearray(content.encode() + bytes(SLACK)), np.uint8)[:-SLACK]
    want = sum(line.strip()[:1] not in "#" for line in content.splitlines())
    assert count_lines(raw, -1, (35, 35), True) == want


GOOD = {
    "a.mtx": b"%%MatrixMarket matrix coordinate real general\n3 4 3\n1 1 1.5\n3 2 -2e3\n2 4 7\n",
    "b.mtx": b"%%MatrixMarket matrix array complex hermitian\n2 2\n1 0\n2 -1.5\n3 0\n",
    "a.csv": b'x,"a",b\nr,1.5,2\ns,3e1,4\n',
}


@pytest.mark.parametrize("name", GOOD)
def test_mangled_files_are_read_rightly_or_refused(rng, tmp_path, name):
    marks = [b"", b"9999999999999", b"\xff", b"\0", *(bytes([c]) for c in b'019-+.,;e"% \t\r\n')]
    accepted = 0
    for _ in range(400):
        content = bytearray(GOOD[name])
        for at in rng.integers(0 if rng.random() < 0.2 else len(content) // 2, len(content), 2):
            content[at : at + rng.integers(2)] = marks[rng.integers(len(marks))]
        (tmp_path / name).write_bytes(content)
        try:
            got = hd.read(tmp_path / name).compute()
        except (hd.FormatError, hd.BudgetError):
            continue
        accepted += 1
        if name == "a.mtx":
            rows = [row.split() for row in content.splitlines() if row.strip()[:1] not in b"%"]
            want = {}
            for row in rows[1:]:
                i, j, value = map(float, row)
                want[i - 1, j - 1] = want.get((i - 1, j - 1), 0) + value
            got = got.tocoo()
            assert dict(zip(zip(*got.coords, strict=True), got.data, strict=True)) == want
    assert 0 < accepted < 400
