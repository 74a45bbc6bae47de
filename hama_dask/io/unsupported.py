"""Well-known formats that we do not read. Naming one helps more than a complaint about a line."""

import re
import tarfile
from itertools import islice

from ..errors import FormatError
from .file import File

_BOEING = "Harwell-Boeing or Rutherford-Boeing"
_BY_SUFFIX = {
    "METIS": ("graph", "metis"),
    "DIMACS": ("gr", "dimacs", "clq", "col"),
    "libsvm": ("svm", "libsvm", "svmlight"),
    "PETSc binary": ("petsc",),
}
# How files of each format start, after any comments.
_BY_CONTENT = {
    "PETSc binary": rb"(\0{4})?\0\x12\x7b[\x4e\x50]",
    "DIMACS": rb"(c\b.*\n|\r?\n)*p[ \t]+[a-z]+[ \t]+\d+[ \t]+\d+\s*\n",
    "libsvm": rb"(#.*\n)*[-+.,\d]+( qid:\d+)?( +\d+:[-+.\deE]+)+ *\r?\n([-+.,\d]+ +(qid|\d+):|$)",
    _BOEING: rb".*\n( +\d+){4,5}\s*\n(?i:[rcpiq][suhzr][ae])( +\d+){3}",
    "a ZIP archive, such as an Excel workbook": rb"PK\x03\x04",
}
_METIS_HEADER = re.compile(rb"(%.*\n)* *(\d+) +(\d+)( +[01]{1,3}( +\d+)?)? *\r?\n")
# The bytes at a file's start that are looked at.
_SAMPLE = 1 << 16


def refusal(file: File) -> FormatError | None:
    """The error that names a file's format, if its first bytes show one of these."""
    with file.open() as stream:
        start = stream.read(_SAMPLE)
    if start[257:262] == b"ustar":
        return _tar_refusal(file)
    name = next((n for n, pattern in _BY_CONTENT.items() if re.match(pattern, start)), None)
    if name is None and _is_metis(start, file.where.suffix in _BY_SUFFIX["METIS"]):
        name = "METIS"
    return None if name is None else named(file, name)


def _tar_refusal(file: File) -> FormatError:
    """SuiteSparse and KONECT publish their files in such archives."""
    with file.open() as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        names = list(islice((member.name for member in archive if member.isfile()), 8))
    return file.error(
        f"this is a tar archive, with {', '.join(names)}; name one file, as in "
        f"tar://{(names or ['NAME'])[0]}::{file.where.name}"
    )


def format_of_suffix(suffix: str) -> str | None:
    return next((name for name, suffixes in _BY_SUFFIX.items() if suffix in suffixes), None)


def named(file: File, name: str) -> FormatError:
    hint = "pass format='hb', or " if name == _BOEING else ""
    return file.error(
        f"its format is {name}, which is not read as a table; {hint}convert it to Matrix Market, "
        "SciPy's .npz or CSV"
    )


def _is_metis(start: bytes, by_suffix: bool) -> bool:
    """METIS gives the numbers of vertices and edges, and then a line for each vertex."""
    header = _METIS_HEADER.match(start)
    if header is None or not re.fullmatch(rb"[\d\s]*", body := start[header.end() :]):
        return False
    widths = [len(line.split()) for line in body.splitlines()]
    uneven = len(set(widths[:-1] if len(start) == _SAMPLE else widths) - {0}) > 1
    if len(start) == _SAMPLE:
        return len(widths) <= int(header[2]) and uneven and len(set(widths)) > 4
    counted = len(body.rstrip().splitlines()) <= int(header[2]) <= len(widths)
    return counted and (
        by_suffix or (uneven and (bool(header[4]) or sum(widths) == 2 * int(header[3])))
    )
