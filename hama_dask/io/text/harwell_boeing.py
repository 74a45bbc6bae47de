"""Harwell-Boeing and Rutherford-Boeing files: compressed columns, in Fortran's fixed formats.

The layout is that of Duff, Grimes and Lewis, "Users' Guide for the Harwell-Boeing Sparse Matrix
Collection" (1992). Right-hand sides, which follow the matrix, are not read.
"""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import scipy.sparse as sp

from ...blocks.budget import allowance, require
from ..eager import checked_whole
from ..file import File, Location
from ..limits import refuse_empty_rows
from ..stored import StoredMatrix
from .fields import shown

_TYPE = re.compile(r"\s*([RCPIQ])([SUHZR])([AE])\s+(\d+)\s+(\d+)\s+(\d+)", re.IGNORECASE)
# As in (1P,4D20.12): a scale factor, the fields in a line, their kind, width and decimal places.
_FORMAT = re.compile(r"\((?:(-?\d+)P,?)?(\d*)\(?([IEDFG])[SN]?(\d+)(?:\.(\d+))?(?:E\d+)?\)")
# Fortran leaves out the letter before an exponent of three digits.
_REAL = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))(?:[EDQ]([-+]?\d+)|([-+]\d+))?")
# Fields are Python strings until they are converted, so only this many lines are held.
_LINES_AT_ONCE = 1 << 12
# The entries as read, mirrored and in rows each take about the text's bytes.
_COPIES = 3


def read(where: Location) -> StoredMatrix:
    file = File(where)
    require(_COPIES * file.likely_size, allowance(), f"{where.name}, which is read whole,")
    with file.open() as stream:
        try:
            matrix = _matrix(where, map(str.upper, io.TextIOWrapper(stream, "latin-1")))
        except (ValueError, OverflowError) as error:
            raise where.error(f"cannot read it as Harwell-Boeing: {error}") from error
    return StoredMatrix(checked_whole(where, matrix))


def _matrix(where: Location, lines: Iterator[str]) -> sp.coo_array:
    _, counts, third, fourth = (next(lines, "") for _ in range(4))
    formats = list(_FORMAT.finditer(fourth.replace(" ", "")))
    if not (stated := _TYPE.match(third)) or len(formats) < (2 if stated[1] in "PQ" else 3):
        raise ValueError("lines 3 and 4 must give a type such as RUA, the sizes, and the formats")
    field, symmetry, storage = stated.groups()[:3]
    rows, columns, count = map(int, stated.groups()[3:])
    if storage == "E":
        raise ValueError("it holds unassembled elements; assemble them, and save the matrix")
    if any(map(int, counts.split()[4:5])):  # A fifth line then describes the right-hand sides.
        next(lines, "")
    refuse_empty_rows(where, (rows, columns), np.dtype(float), count)
    starts = _numbers(lines, formats[0], columns + 1) - 1
    indices = _numbers(lines, formats[1], count) - 1
    if starts[0] != 0 or starts[-1] != count or (np.diff(starts) < 0).any():
        raise ValueError(f"the column pointers must rise from 1 to {count + 1}")
    if field == "C":
        values = _numbers(lines, formats[2], 2 * count).astype(float).view(complex)
    else:
        values = np.ones(count) if field in "PQ" else _numbers(lines, formats[2], count)
    at = indices, np.repeat(np.arange(columns), np.diff(starts))
    return _mirrored(sp.coo_array((values, at), (rows, columns)), symmetry)


def _mirrored(stored: sp.coo_array, symmetry: str) -> sp.coo_array:
    """The whole of a matrix that is symmetric (S), Hermitian (H) or skew (Z), from one triangle."""
    if symmetry in "UR":
        return stored
    (rows, columns), off = stored.coords, stored.row != stored.col
    if (rows < columns).any() and (rows > columns).any():
        raise ValueError("it is marked as symmetric, but has entries in both triangles")
    others = {"S": np.positive, "H": np.conjugate, "Z": np.negative}[symmetry](stored.data[off])
    at = np.append(rows, columns[off]), np.append(columns, rows[off])
    return sp.coo_array((np.append(stored.data, others), at), stored.shape)


def _numbers(lines: Iterator[str], form: re.Match[str], count: int) -> np.ndarray:
    """The next ``count`` numbers, which start on a new line."""
    scale, across, width, places = (int(form[k] or 0) for k in (1, 2, 4, 5))
    across, found = across or 1, [np.empty(0, np.int64 if form[3] == "I" else float)]
    for done in range(0, count, across * _LINES_AT_ONCE):
        wanted = min(count - done, across * _LINES_AT_ONCE)
        some = list(islice(lines, -(-wanted // across)))
        # Fields may touch. Where none do, they are not always of the stated width, as in SciPy's.
        if len(fields := " ".join(some).split()) != wanted:
            cuts = range(0, across * width, width)
            fields = ["".join(line[at : at + width].split()) for line in some for at in cuts]
        if len(fields := fields[:wanted]) < wanted or not all(fields):
            raise ValueError(f"it has fewer than the {count:,} numbers that its header states")
        if form[3] == "I":
            found.append(np.array(fields, np.int64))
        else:
            found.append(_reals(fields, scale, places))
    return np.concatenate(found)


def _reals(fields: list[str], scale: int, places: int) -> np.ndarray:
    """Most files leave nothing to the format, and NumPy converts those several times as fast."""
    text = " ".join(fields).replace("D", "E")
    complete = text.count(".") == len(fields) and (not scale or text.count("E") == len(fields))
    if complete and "_" not in text:
        with suppress(ValueError):
            return np.array(text.split(), float)
    return np.array([_real(field, scale, places) for field in fields])


def _real(field: str, scale: int, places: int) -> float:
    """As Fortran reads it: the format supplies a decimal point and an exponent that it lacks."""
    if not (parts := _REAL.fullmatch(field)):
        if field.lstrip("+-") in ("NAN", "INF", "INFINITY"):
            return float(field)
        raise ValueError(f"{shown(field)} is not a number")
    exponent = int(parts[2] or parts[3] or -scale) - (0 if "." in parts[1] else places)
    return float(f"{parts[1]}e{exponent}")
