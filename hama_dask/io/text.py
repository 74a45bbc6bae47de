"""Tables of numbers in text files, read a piece at a time."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

import numpy as np

from ..errors import FormatError
from ..kernels.parse import SLACK, parse_lines
from .file import File

#: The lines that start in a range of bytes; to the end of the file, if it has no stop.
Span = tuple[int, int | None]

INT64 = (-(2**63), 2**63 - 1, 0)

_PIECE = 1 << 20
_LONGEST_LINE = 64 << 20
_BREAK = re.compile(rb"[\r\n]")
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)([ed][+-]?\d+)?|inf|infinity|nan)", re.I | re.A)


@dataclass(frozen=True)
class Table:
    """What each line holds: ``width`` numbers, the integers first."""

    width: int
    #: For each integer: its name, its least and greatest value, and what to take off it.
    integers: tuple[tuple[str, int, int, int], ...] = ()
    separator: str | None = None
    comment: str | None = None
    #: Whether more fields may follow, to be passed over.
    ragged: bool = False

    def fields(self, line: str) -> list[str]:
        """A line's fields; none, if it is blank or a comment."""
        if self.comment and line.lstrip().startswith(self.comment):
            return []
        if self.separator is None:
            return line.split()
        try:
            [fields] = csv.reader(
                [line], delimiter=self.separator, skipinitialspace=True, strict=True
            )
        except csv.Error as error:
            raise ValueError(f"cannot split the line into fields ({error})") from None
        fields = [field.strip() for field in fields]
        return fields if any(fields) else []

    def numbers(self, fields: list[str]) -> np.ndarray:
        """What the kernel would store for a line. A ValueError says what is wrong with it."""
        while len(fields) > self.width and (self.ragged or not fields[-1]):
            fields = fields[:-1]
        if len(fields) != self.width:
            raise ValueError(f"expected {self.width} number(s), found {len(fields)}")
        row = np.empty(self.width, np.uint64)
        for k, (name, low, high, offset) in enumerate(self.integers):
            row[k] = (whole_number(fields[k], name, low, high) - offset) % 2**64
        count = len(self.integers)
        row.view(np.float64)[count:] = [float(_spelling(field)) for field in fields[count:]]
        return row.view(np.int64)


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field.replace("\N{MINUS SIGN}", "-")) is not None


def whole_number(field: str, name: str, low: int, high: int) -> int:
    """An integer, however it is spelled, or a ValueError."""
    try:
        value = Decimal(_spelling(field))
    except ArithmeticError:
        value = Decimal("nan")
    if not value.is_finite() or value != value.to_integral_value():
        raise ValueError(f"the {name} {quoted(field)} is not an integer")
    if not low <= value <= high:
        raise ValueError(f"the {name} {quoted(field)} is not between {low} and {high}")
    return int(value)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _spelling(field: str) -> str:
    if not field:
        raise ValueError("a field is empty; write 0 or nan there")
    if not is_number(field):
        comma = is_number(field.replace(".", "").replace(",", ""))
        hint = "; write it with a decimal point and no thousands separators" if comma else ""
        raise ValueError(f"{quoted(field)} is not a number{hint}")
    return field.lower().replace("d", "e").replace("\N{MINUS SIGN}", "-")


def first_lines(file: File) -> Iterator[tuple[int, str]]:
    """Each line from the top, with the offset of its end."""
    with file.open() as stream:
        # Latin-1 has a character for each byte, so lengths are offsets.
        reader, offset = io.TextIOWrapper(stream, "latin-1", newline=""), 0
        while raw := reader.readline(_LONGEST_LINE):
            if "\0" in raw:
                raise error_at(
                    file,
                    offset,
                    "this is binary or UTF-16; save it as UTF-8 text, or name it "
                    "for what it is (such as .gz)",
                )
            offset += len(raw)
            yield offset, raw.encode("latin-1").decode("utf-8-sig", "replace").rstrip("\r\n")


def error_at(file: File, offset: int, cause: object) -> FormatError:
    """An error that names the line that holds the byte at ``offset``."""
    line, last = 1, b""
    with file.open() as stream:
        while offset > 0 and (piece := stream.read(min(offset, _PIECE))):
            offset -= len(piece)
            line += piece.count(b"\n") + piece.count(b"\r") - (last + piece).count(b"\r\n")
            last = piece[-1:]
        line -= last == b"\r" and stream.read(1) == b"\n"
    return FormatError(f"{file.where.name}, line {line}: {cause}")


def byte_spans(file: File, start: int, count: int) -> list[Span]:
    """Shares of the file from ``start`` on. A compressed file can only be read as one."""
    if file.where.compression:
        return [(start, None)]
    return list(pairwise(start + (file.size - start) * k // count for k in range(count + 1)))


def pieces(file: File, span: Span) -> Iterator[tuple[int, bytearray, int, int]]:
    """Runs of whole lines, as ``(offset of the buffer, buffer, start, stop)``.

    The buffer is used again for the next run.
    """
    offset, end = max(span[0] - 1, 0), span[1]
    skipping = span[0] > 0  # the line that began before the span
    buffer, held = bytearray(_PIECE + SLACK), 0
    with file.open() as stream:
        stream.seek(offset)
        while True:
            if held == len(buffer) - SLACK:
                if held >= _LONGEST_LINE:
                    raise error_at(file, offset, f"the line is over {_LONGEST_LINE >> 20} MiB long")
                buffer = buffer + bytes(held)
            count = stream.readinto(memoryview(buffer)[held:-SLACK])  # type: ignore[attr-defined]
            held += count
            if not count:
                buffer[held] = 10
                held += 1
            stop = buffer.rfind(b"\n", 0, held) + 1
            stop = max(stop, buffer.rfind(b"\r", stop, held) + 1)
            last = end is not None and offset + stop >= end
            if end is not None and last and stop:
                stop = _next_line(buffer, max(end - offset - 1, 0))
            start = _next_line(buffer, 0) if skipping and stop else 0
            skipping &= not stop
            if start < stop:
                yield offset, buffer, start, stop
            if last or not count:
                return
            buffer[: held - stop] = buffer[stop:held]
            offset, held = offset + stop, held - stop


def batches(file: File, span: Span, table: Table, capacity: int) -> Iterator[np.ndarray]:
    """A row of int64 for each line, floats as their bits. Each batch overwrites the one before."""
    out, filled = np.empty((max(1, capacity), table.width), np.int64), 0
    bounds = [(low, min(high, INT64[1]), offset) for _, low, high, offset in table.integers]
    rules = (
        np.array(bounds, np.int64).reshape(-1, 3),
        ord(table.separator) if table.separator else -1,
        ord(table.comment) if table.comment else -1,
        table.ragged,
    )
    for offset, buffer, at, stop in pieces(file, span):
        text = np.frombuffer(buffer, np.uint8)
        while at < stop:
            at, filled = parse_lines(text, at, stop, out, filled, *rules)
            if at < stop and filled < len(out):
                after = _next_line(buffer, at)
                try:
                    if fields := table.fields(
                        buffer[at : after - 1].decode("utf-8-sig", "replace")
                    ):
                        out[filled] = table.numbers(fields)
                        filled += 1
                except ValueError as error:
                    raise error_at(file, offset + at, error) from None
                at = after
            if filled == len(out):
                yield out
                filled = 0
    if filled:
        yield out[:filled]


def count_rows(file: File, span: Span, table: Table) -> int:
    """How many lines of a span hold numbers. They are checked on the way."""
    return sum(map(len, batches(file, span, table, _PIECE // (8 * table.width))))


def _next_line(buffer: bytearray, at: int) -> int:
    found = _BREAK.search(buffer, at)
    assert found is not None
    return found.end()
