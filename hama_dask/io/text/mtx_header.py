"""The banner and the size line of a Matrix Market file."""

from dataclasses import dataclass

import numpy as np

from ...errors import FormatError
from ..file import File
from .fields import parse_integer, shown
from .lines import Line, error_at, lines
from .table import INT64, Table

_FIELDS = {
    "real": np.float64,
    "double": np.float64,
    "complex": np.complex128,
    "integer": np.int64,
    "unsigned-integer": np.uint64,
    "pattern": np.float64,
}
_WORDS = (
    ("matrix", "vector"),
    ("coordinate", "array"),
    tuple(_FIELDS),
    ("general", "symmetric", "skew-symmetric", "hermitian"),
)


@dataclass(frozen=True)
class MtxHeader:
    vector: bool
    sparse: bool
    field: str
    symmetry: str
    shape: tuple[int, int]
    #: The lines of entries that must follow.
    count: int
    #: The offset at which they start.
    body: int

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(_FIELDS[self.field])

    @property
    def indices(self) -> int:
        """How many of a line's numbers are indices."""
        return (1 if self.vector else 2) if self.sparse else 0

    @property
    def least_bytes(self) -> int:
        """Of the entries: each number takes a digit, and a blank or a line break."""
        return 2 * self.table.width * self.count

    @property
    def table(self) -> Table:
        integers = [("row", 1, self.shape[0], 1), ("column", 1, self.shape[1], 1)][: self.indices]
        if self.dtype.kind in "iu":
            integers.append(("value", *(INT64 if self.field == "integer" else (0, 2**64 - 1, 0))))
        values = {"pattern": 0, "complex": 2}.get(self.field, 1)
        return Table(self.indices + values, tuple(integers))


def read_header(file: File) -> MtxHeader:
    """The header, checked against the size of the file."""
    top = (line for line in lines(file) if line.text.strip())
    line = next(top, Line(0, 0, ""))
    try:
        kind, layout, field, symmetry = _banner(line.text)
        sizes = (found for found in top if not found.text.lstrip().startswith("%"))
        line = next(sizes, line._replace(text=""))
        shape, count = _sizes(line.text, kind == "vector", layout == "coordinate", symmetry)
    except FormatError:
        raise
    except ValueError as error:
        raise error_at(file, line.start, error) from None
    end = line.stop
    header = MtxHeader(kind == "vector", layout == "coordinate", field, symmetry, shape, count, end)
    if not file.where.compression and header.least_bytes > file.size - end + 1:
        raise error_at(
            file,
            end - 1,
            f"the header promises {count} entries, too many for the {file.size - end} bytes "
            "that follow; the file may be cut short",
        )
    return header


def _banner(line: str) -> list[str]:
    first, *words = line.lower().lstrip(" \t%").split() or [""]
    if first != "matrixmarket" or "%" not in line or len(words) != 4:
        found = f"found {shown(line)}" if line else "the file is empty"
        raise ValueError(
            f"expected a banner such as '%%MatrixMarket matrix coordinate real general'; {found}"
        )
    for word, known in zip(words, _WORDS, strict=True):
        if word not in known:
            raise ValueError(f"the banner says {shown(word)}, not one of {', '.join(known)}")
    if words[1:3] == ["array", "pattern"] or words[2:] == ["unsigned-integer", "skew-symmetric"]:
        raise ValueError(f"the banner's words do not go together: {' '.join(words[1:])}")
    return words


def _sizes(line: str, vector: bool, sparse: bool, symmetry: str) -> tuple[tuple[int, int], int]:
    names = ["rows", *(() if vector else ["columns"]), *(["entries"] if sparse else ())]
    if len(line.split()) != len(names):
        found = shown(line) if line else "the end of the file"
        raise ValueError(f"expected a size line of {', '.join(names)}; found {found}")
    sizes = {
        name: parse_integer(field, f"number of {name}", 0, 2**62)
        for name, field in zip(names, line.split(), strict=True)
    }
    rows, columns = sizes["rows"], sizes.get("columns", 1)
    if symmetry == "general":
        return (rows, columns), sizes.get("entries", rows * columns)
    if rows != columns:
        raise ValueError(f"a {symmetry} matrix must be square, not {rows} by {columns}")
    triangle = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    return (rows, columns), sizes.get("entries", triangle)
