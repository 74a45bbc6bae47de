"""Tables of numbers in text files, read a piece at a time."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..errors import FormatError
from ..kernels.parse import SLACK, parse_lines
from .file import File

#: The lines that start in a range of bytes; to the end of the file, if it has no stop.
Span = tuple[int, int | None]

INT64 = (-(2**63), 2**63 - 1, 0)

_PIECE = 1 << 20
_LONGEST_LINE = 64 << 20
_TOP = 50
_CELL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+|\d+,\d+e[-+]?\d+)", re.I)
_LINE = re.compile(rb"[^\r\n]+")
_FIELD = re.compile(r'"([^"]*)"(?![^ \t])|([^ \t]+)')
_BREAK = re.compile(rb"[\r\n]")
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)([ed][+-]?\d+)?|inf|infinity|nan)", re.I | re.A)


class Line(NamedTuple):
    start: int
    stop: int
    text: str


@dataclass(frozen=True)
class Table:
    """What each line holds: ``width`` numbers, the integers first."""

    width: int
    #: For each integer: its name, its least and greatest value, and what to take off it.
    integers: tuple[tuple[str, int, int, int], ...] = ()
    separator: str | None = None
    #: The characters that start a comment.
    comment: str = ""
    #: The decimal mark.
    point: str = "."
    #: Whether a first field comes before the numbers, and whether more may follow them.
    labelled: bool = False
    ragged: bool = False

    def split(self, file: File, line: Line) -> list[str]:
        """A line's fields; none, if it is blank or a comment."""
        text = line.text.strip(" " if self.separator == "\t" else " \t")
        if not text or _is_comment(text, self.comment):
            return []
        if self.separator is None:
            return [inside or bare for inside, bare in _FIELD.findall(text)]
        if '"' not in text:
            return [field.strip() for field in text.split(self.separator)]
        try:
            [fields] = csv.reader(
                [text], delimiter=self.separator, skipinitialspace=True, strict=True
            )
        except csv.Error as error:
            raise error_at(file, line.start, f"the quotes do not pair up ({error})") from None
        return [field.strip() for field in fields]

    def numbers(self, fields: list[str]) -> np.ndarray:
        """What the kernel would store for a line. A ValueError says what is wrong with it."""
        fields = fields[self.labelled :]
        if self.ragged or not any(fields[self.width :]):
            fields = fields[: self.width]
        if len(fields) != self.width:
            raise ValueError(f"expected {self.width} number(s), found {len(fields)}")
        count = len(self.integers)
        row = np.empty(self.width, np.uint64)
        row[:count] = np.array([n % 2**64 for n in self.integers_of(fields)], np.uint64)
        row.view(np.float64)[count:] = [self.real(field) for field in fields[count:]]
        return row.view(np.int64)

    def integers_of(self, fields: list[str]) -> list[int]:
        return [
            whole_number(field, name, low, high) - offset
            for field, (name, low, high, offset) in zip(fields, self.integers, strict=False)
        ]

    def real(self, field: str) -> float:
        if self.point != "." and "." in field:
            raise ValueError(f"{quoted(field)} has a point, but other lines have decimal commas")
        return float(_spelling(field.replace(self.point, ".")))


def has_decimal_commas(fields: Iterable[str]) -> bool:
    """Whether some number has a comma that cannot be a thousands separator."""
    return any(map(_DECIMAL_COMMA.fullmatch, fields))


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field.replace("\N{MINUS SIGN}", "-")) is not None


def whole_number(field: str, name: str, low: int, high: int) -> int:
    """An integer, however it is spelled, or a ValueError."""
    try:
        value = Decimal(_spelling(field))
    except (ArithmeticError, ValueError):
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


def lines(file: File, span: Span = (0, None)) -> Iterator[Line]:
    """The lines of a span, empty ones left out."""
    for offset, buffer, start, stop in pieces(file, span):
        for found in _LINE.finditer(buffer, start, stop):
            if b"\0" in found[0]:
                cause = "save it as UTF-8 text, or name it for what it is (such as .gz)"
                raise error_at(file, offset + found.start(), f"this is binary or UTF-16; {cause}")
            yield Line(offset + found.start(), offset + found.end(), _decoded(found[0]))


def top_lines(file: File, comments: str) -> list[Line]:
    """The first lines that are neither blank nor comments."""
    found: list[Line] = []
    for line in lines(file):
        if line.text.strip() and not _is_comment(line.text.lstrip(), comments):
            found.append(line)
            if len(found) == _TOP or (len(found) > 2 and line.stop - found[0].start > _PIECE):
                break
    return found


def separator_of(top: list[Line]) -> str | None:
    """What parts the fields: the mark in the last line, or in one of numbers. None for blanks."""
    for line in top:
        if re.search(r"\d +[-+.\d]", line.text) and all(map(is_number, line.text.split())):
            return None
    for line in reversed(top):
        bare = re.sub(r'"[^"]*"', "x", line.text).strip(" \t")
        mark = next((mark for mark in "\t;|," if mark in bare), None)
        if mark and (line is top[-1] or all(is_number(f.strip()) for f in bare.split(mark))):
            return mark
    return None


def _is_comment(text: str, marks: str) -> bool:
    return text[0] in marks and not _CELL_ERROR.match(text)


def _decoded(raw: bytes | bytearray) -> str:
    return raw.decode("utf-8-sig", "backslashreplace")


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
    if end == span[0]:
        return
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
        ord(table.comment[0]) if table.comment else -1,
        ord(table.point),
        table.labelled,
        table.ragged,
    )
    for offset, buffer, at, stop in pieces(file, span):
        text = np.frombuffer(buffer, np.uint8)
        while at < stop:
            at, filled = parse_lines(text, at, stop, out, filled, *rules)
            if at < stop and filled < len(out):
                after = _next_line(buffer, at)
                line = Line(offset + at, offset + after - 1, _decoded(buffer[at : after - 1]))
                fields = table.split(file, line)
                if any(fields) or (fields and not table.integers):
                    try:
                        out[filled] = table.numbers(fields)
                    except ValueError as error:
                        raise error_at(file, line.start, error) from None
                    filled += 1
                at = after
            if filled == len(out):
                yield out
                filled = 0
    if filled:
        yield out[:filled]


def count_rows(file: File, span: Span, table: Table) -> int:
    """How many lines of a span are neither blank nor comments."""
    unread = Table(0, (), table.separator, table.comment, ragged=True)
    return sum(map(len, batches(file, span, unread, 1 << 40)))


def _next_line(buffer: bytearray, at: int) -> int:
    found = _BREAK.search(buffer, at)
    assert found is not None
    return found.end()
