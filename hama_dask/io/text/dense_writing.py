"""Writing a dense matrix as delimited text, in a form that reads back with no option."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

import numpy as np

from ...blocks.grid import Blocks
from ...errors import InputError
from ..file import Location
from ..in_order import dense_in_order
from ..label_text import inert
from ..limits import require_dense, require_real
from ..output import new_file
from ..stored import LabelReader, StoredMatrix
from .dense_layout import YEARS
from .printer import dense_jobs, write_text

_SEPARATORS = {"csv": ",", "tsv": "\t", "txt": " "}


def write(matrix: StoredMatrix, where: Location, overwrite: bool) -> None:
    require_dense(where, matrix.blocks)
    require_real(where, matrix.blocks)
    if 0 in matrix.blocks.shape:
        raise InputError(f"{where.name} cannot hold an empty matrix; write .mtx or .npy")
    with new_file(where, overwrite) as stream:
        _write(matrix.blocks, stream, _SEPARATORS[where.suffix], matrix.labels)


def _write(blocks: Blocks, stream: BinaryIO, separator: str, labels: LabelReader) -> None:
    """If either axis has labels, there is a header and a first column.

    The corner is then ``""``, names stand in quotes and integers bare, and an axis without labels
    counts from 0.
    """
    in_order, given = dense_in_order(blocks, axis=0), [labels(0), labels(1)]
    first, out = next(in_order), stream
    if any(own is not None for own in given):
        rows, columns = (
            map(_field, range(size) if own is None else own.tolist())
            for own, size in zip(given, blocks.shape, strict=True)
        )
        stream.write(separator.encode().join([b'""', *columns]) + b"\n")
        out = _Prefixed(stream, (label + separator.encode() for label in rows))  # type: ignore[assignment]
    elif blocks.dtype.kind != "f" and _may_seem_labelled(first):
        stream.write(b"+")  # No header or index starts so, and every reader of numbers allows it.
    write_text(dense_jobs(chain([first], in_order), blocks.shape[1], separator, marked=True), out)


def _field(label: str | int) -> bytes:
    if not isinstance(label, str):
        return str(label).encode()
    if {"\n", "\r", "\0"} & set(label):
        raise InputError(
            f"the label {label!r:.60} has a line break or a NUL, which a text table cannot hold; "
            "write .zarr or .parquet"
        )
    return ('"' + inert(label).replace('"', '""') + '"').encode()


class _Prefixed:
    """A stream that starts each line with the next prefix."""

    def __init__(self, stream: BinaryIO, prefixes: Iterator[bytes]) -> None:
        self.stream, self.prefixes, self.at_start = stream, prefixes, True

    def write(self, text: Any) -> None:
        pieces = []
        for line in bytes(text).splitlines(keepends=True):
            pieces += [next(self.prefixes), line] if self.at_start else [line]
            self.at_start = line.endswith(b"\n")
        self.stream.write(b"".join(pieces))


def _may_seem_labelled(top: np.ndarray) -> bool:
    """Whether integers that start like this could be taken for a header or for row numbers."""
    if int(top[0, 0]) in YEARS:
        return top.shape[1] > 1 and int(top[0, 1]) in YEARS
    return bool(top[0, 0] == 0 and (min(top.shape) < 2 or top[0, 1] == 1 or top[1, 0] == 1))
