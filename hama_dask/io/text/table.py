"""Tables of numbers in text files: what their first lines say, and their values in batches."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np

from ...kernels.names import Names
from ...kernels.parse import count_lines, parse_lines
from ..file import File
from .lines import Line, Span, buffers, error_at, line_at, lines

INT64 = (-(2**63), 2**63 - 1, 0)

# The lines that decide a layout: fewer, if they are this long.
_TOP, _TOP_BYTES = 50, 1 << 20
_BLANKS = " \t\N{NO-BREAK SPACE}"
_CELL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+|\d+,\d+e[-+]?\d+)", re.I)
_FIELD = re.compile(r'"([^"]*)"(?![^ \t])|([^ \t]+)')
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)([ed][+-]?\d+)?|inf|infinity|nan)", re.I | re.A)


@dataclass(frozen=True)
class Table:
    """What each line holds: ``width`` numbers, the integers first."""

    width: int
    #: For each integer: its name, its least and greatest value, and what to take off it.
    integers: tuple[tuple[str, int, int, int], ...] = ()
    separator: str | None = None
    #: One or two characters that start a comment.
    comments: str = "#"
    #: The decimal mark.
    point: str = "."
    #: Which number each of the first fields is, or -1 to pass it over. The rest come in order.
    leading: tuple[int, ...] = ()
    #: Whether more fields may follow the numbers.
    ragged: bool = False

    @cached_property
    def slots(self) -> np.ndarray:
        """As ``leading``, for all fields."""
        rest = np.arange(max(self.leading, default=-1) + 1, self.width)
        return np.concatenate([np.array(self.leading, np.int64), rest])

    @property
    def marks(self) -> tuple[int, tuple[int, int]]:
        """The separator and the comment characters, as the kernels take them."""
        comments = ord(self.comments[0]), ord(self.comments[-1])
        return ord(self.separator) if self.separator else -1, comments

    def split(self, file: File, line: Line) -> list[str]:
        """A line's fields; none, if it is blank or a comment."""
        text = line.text.strip(" " if self.separator == "\t" else " \t")
        if not text or _is_comment(text, self.comments):
            return []
        if self.separator is None:
            return [inside or bare for inside, bare in _FIELD.findall(text)]
        if '"' not in text:
            return [field.strip(_BLANKS) for field in text.split(self.separator)]
        try:
            [fields] = csv.reader(
                [text], delimiter=self.separator, skipinitialspace=True, strict=True
            )
        except csv.Error as error:
            raise error_at(file, line.start, f"the quotes do not pair up ({error})") from None
        return [field.strip(_BLANKS) for field in fields]

    def numbers(self, fields: list[str], names: Names | None) -> np.ndarray:
        """A line's row in a batch. A ValueError says what is wrong with the line."""
        if not any(fields):  # A spreadsheet's empty row, or one in which pandas had no values.
            raise ValueError("every field is empty; remove the line, or write 0 or nan there")
        need, count = len(self.slots), len(self.integers)
        if len(fields) < need or (any(fields[need:]) and not self.ragged):
            raise ValueError(f"expected {need} field(s), found {len(fields)}")
        fields = [fields[k] for k in np.argsort(self.slots)[need - self.width :].tolist()]
        row = np.empty(self.width, np.uint64)
        if names is None:
            integers = [
                (parse_integer(field, name, low, high) - offset) % 2**64
                for field, (name, low, high, offset) in zip(fields, self.integers, strict=False)
            ]
            row[:count] = np.array(integers, np.uint64)
        elif all(fields[:count]):
            row[:count] = names.numbers_of(fields[:count])
        else:
            raise ValueError("a vertex has no name")
        row.view(np.float64)[count:] = [self.real(field) for field in fields[count:]]
        return row.view(np.int64)

    def real(self, field: str) -> float:
        if self.point != "." and "." in field:
            raise ValueError(f"{quoted(field)} has a point, but other lines have decimal commas")
        return float(_spelling(field.replace(self.point, ".")))


def has_decimal_commas(fields: Iterable[str]) -> bool:
    """Whether some number has a comma that cannot be a thousands separator."""
    return any(map(_DECIMAL_COMMA.fullmatch, fields))


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field.replace("\N{MINUS SIGN}", "-")) is not None


def parse_integer(field: str, name: str, low: int, high: int) -> int:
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


def top_lines(file: File, comments: str) -> list[Line]:
    """The first lines that are neither blank nor comments."""
    found: list[Line] = []
    for line in lines(file):
        if line.text.strip() and not _is_comment(line.text.lstrip(), comments):
            found.append(line)
            if len(found) == _TOP or (len(found) > 2 and line.stop - found[0].start > _TOP_BYTES):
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


def batches(
    file: File, span: Span, table: Table, capacity: int, names: Names | None = None
) -> Iterator[np.ndarray]:
    """A row of int64 for each line, floats as their bits. Each batch overwrites the one before.

    With ``names``, the table's integers are names, and a row has their numbers there.
    """
    out, filled = np.empty((max(1, capacity), table.width), np.int64), 0
    limits = [(low, min(high, INT64[1]), offset) for _, low, high, offset in table.integers]
    bounds = np.array(limits, np.int64).reshape(-1, 3)
    rules = table.slots, bounds, names is not None, *table.marks, ord(table.point), table.ragged
    for offset, buffer, at, stop in buffers(file, span):
        text = np.frombuffer(buffer, np.uint8)
        while at < stop:
            before = filled
            at, filled = parse_lines(text, at, stop, out, filled, *rules)
            if names is not None and filled > before:
                places = out[before:filled, : len(bounds)]
                starts = (places >> 32).ravel()
                found = names.numbers(text, starts, starts + (places & 2**32 - 1).ravel())
                places[...] = found.reshape(places.shape)
            if at < stop and filled < len(out):
                line = line_at(buffer, offset, at)
                fields = table.split(file, line)
                if any(fields) or (fields and not table.integers):
                    try:
                        out[filled] = table.numbers(fields, names)
                    except ValueError as error:
                        raise error_at(file, line.start, error) from None
                    filled += 1
                at = line.stop - offset + 1
            if filled == len(out):
                yield out
                filled = 0
    if filled:
        yield out[:filled]


def count_rows(file: File, span: Span, table: Table) -> int:
    """How many lines of a span are neither blank nor comments."""
    return sum(
        count_lines(np.frombuffer(buffer, np.uint8)[start:stop], *table.marks)
        for _, buffer, start, stop in buffers(file, span)
    )
