"""The lines of a text file as rows of numbers. Each fits the table's layout, or is an error."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ...kernels.text import parse
from ...kernels.text.names import Names
from ...kernels.text.parse import WORDS
from ..columns import advice
from ..file import File
from .fields import (
    INTEGER_ID,
    is_missing,
    is_name,
    is_number,
    parse_integer,
    parse_real,
    shown,
    split,
)
from .lines import Span, buffers, error_at, line_at

#: The least and the greatest value, and the offset, of a column of any 64-bit integers.
INT64 = (-(2**63), 2**63 - 1, 0)

_CELL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_PERCENT_ENCODED = re.compile(r"%[2-9A-F][0-9A-F]")


def is_marked(text: str, marks: str) -> bool:
    """Whether a line starts like a comment, which a spreadsheet's #N/A does not."""
    return text.startswith(tuple(marks)) and not _CELL_ERROR.match(text)


@dataclass(frozen=True)
class Table:
    """What each line holds: ``width`` numbers, the integers first."""

    width: int
    #: For each integer: its name, its least and greatest value, and what to take off it.
    integers: tuple[tuple[str, int, int, int], ...] = ()
    #: For each of a line's first fields: its column in a batch; or ``SKIPPED`` if it is ignored; or
    #: ``WORDS`` if it is ignored and must not be a number. Further fields take the next columns.
    leading: tuple[int, ...] = ()
    separator: str | None = None
    #: The decimal mark.
    point: str = "."
    #: Up to two characters that start a comment.
    comments: str = "%"
    #: Whether those are only a guess, so that a comment which would also be a valid row is refused.
    guessed_comments: bool = False
    #: Whether more fields may follow the last that is needed.
    ragged: bool = False
    #: Whether an empty field, NA and the like are NaN. If not, they are errors.
    missing: bool = False
    #: Whether ids must match ``INTEGER_ID``, since one such as 007 may be a name.
    strict_ids: bool = False
    #: The last field is a dictionary from NetworkX, with the number under this key.
    attribute: str | None = None
    #: What becomes of a line with nothing but separators.
    empty_rows: Literal["skip", "read", "refuse"] = "skip"
    #: What to add to the error about a line with too many or too few fields.
    hint: str = ""
    #: What to add to the errors about a value that is no number, and about an unusable id.
    value_hint: str = ""
    id_hint: str = ""

    @cached_property
    def slots(self) -> np.ndarray:
        """As ``leading``, for all fields."""
        rest = np.arange(max([-1, *self.leading]) + 1, self.width)
        return np.concatenate([np.array(self.leading, np.int64), rest])

    @property
    def marks(self) -> tuple[int, tuple[int, int]]:
        """The separator and the comment characters, as the kernels take them."""
        first, last = (
            map(ord, self.comments[:1] + self.comments[-1:]) if self.comments else (-1, -1)
        )
        return ord(self.separator) if self.separator else -1, (first, last)

    def flags(self, named: bool) -> int:
        """These rules as the kernel takes them. ``named`` is whether the ids are names."""
        doubted = self.guessed_comments and (self._starts_with_name(named) or not self.integers)
        return (
            parse.NAMED * named
            + parse.RAGGED * self.ragged
            + parse.MISSING * self.missing
            + parse.STRICT_IDS * self.strict_ids
            + parse.DOUBTED_COMMENTS * doubted
            + parse.WEIGHT_ATTRIBUTE * (self.attribute == "weight")
        )

    def fields(self, text: str, named: bool, most: int = -1) -> list[str] | None:
        """A line's fields; None if it is blank or a comment. A ValueError says what is wrong.

        Those after the first ``most`` may be left out.
        """
        blanks = " \t".replace(self.separator or "\n", "")
        if not (text := text.strip(blanks)):
            return None
        if is_marked(text, self.comments):
            if not (self.guessed_comments and self.could_be_row(text, named)):
                return None
            if not _PERCENT_ENCODED.match(text):
                options = advice("comment=''", f"comment={text[0]!r}")
                raise ValueError(f"{shown(text)} may be data or a comment; {options}")
        if not text.strip(blanks + (self.separator or "")):
            if self.empty_rows == "skip":
                return None
            if self.empty_rows == "refuse":
                raise ValueError(
                    "every field is empty. Remove the line; or if it is a row of missing values, "
                    + advice("index_col=False")
                )
        if most > 0 and self.separator:
            start, quote, rest = text.rpartition('"')
            text = start + quote + self.separator.join(rest.split(self.separator, most)[:most])
        return split(text, self.separator)

    def could_be_row(self, text: str, named: bool) -> bool:
        """Whether a line that starts like a comment would also fit the table."""
        try:
            fields = split(text, self.separator)
            if not self._starts_with_name(named):
                # A word before numbers is a label, though the other labels look like numbers.
                if self.integers or self.width == 1 or not is_name(fields[0][1:].strip()):
                    return False
                fields[0] = "0"
            self.numbers(fields, [Names()] * len(self.integers) if named else None)
        except ValueError:
            return False
        return any(fields[1:]) or self._starts_with_name(named)

    def _starts_with_name(self, named: bool) -> bool:
        return bool(self.slots[0] < (len(self.integers) if named else 0))

    def numbers(self, fields: list[str], names: Sequence[Names] | None) -> np.ndarray:
        """A line's row in a batch. A ValueError says what is wrong with the line."""
        need, count = len(self.slots), len(self.integers)
        if len(fields) < need or (any(fields[need:]) and not self.ragged):
            raise ValueError(f"expected {need} field(s), found {len(fields)}{self.hint}")
        for k in np.flatnonzero(self.slots == WORDS).tolist():
            if is_number(fields[k]):
                options = advice("weight=False", f"weight={k}")
                raise ValueError(
                    f"{shown(fields[k])} may be a weight, unlike those above; {options}"
                )
        places = np.argsort(self.slots)[need - self.width :].tolist()
        ids, row = [fields[k] for k in places[:count]], np.empty(self.width, np.uint64)
        if names is None:
            row[:count] = np.array(list(map(self._integer, ids, self.integers)), np.uint64)
        elif all(ids):
            row[:count] = [own.numbers_of([name])[0] for own, name in zip(names, ids, strict=True)]
        else:
            raise ValueError("a row or a vertex has no name; if the line is no entry, remove it")
        row.view(np.float64)[count:] = [self._real(fields[k], k) for k in places[count:]]
        return row.view(np.int64)

    def _integer(self, field: str, rule: tuple[str, int, int, int]) -> int:
        name, low, high, offset = rule
        if self.strict_ids and not INTEGER_ID.fullmatch(field):
            raise ValueError(f"the {name} {shown(field)} is not spelled as an integer")
        try:
            return (parse_integer(field, name, low, high) - offset) % 2**64
        except ValueError as error:
            raise ValueError(f"{error}{self.id_hint}") from None

    def _real(self, field: str, column: int) -> float:
        if self.attribute is not None and field.startswith("{") and field.endswith("}"):
            key = re.escape(repr(self.attribute))
            found = re.search(rf"[{{ ]{key}: (?:np\.\w+\()?([^,)}}]*)", field)
            return parse_real(found[1], ".") if found else 1.0
        if self.missing and is_missing(field):
            return np.nan
        try:
            return parse_real(field, self.point)
        except ValueError as error:
            if self.missing and is_number(field):
                other = "," if self.point == "." else "."
                options = advice(f"decimal={other!r}")
                raise ValueError(f"{error}; if {other!r} is its decimal mark, {options}") from None
            if self.missing and not self.integers and not self.leading and column == 0:
                raise ValueError(f"{error}; if it is a label, {advice('index_col=0')}") from None
            raise ValueError(f"{error}{self.value_hint}") from None


def batches(
    file: File, span: Span, table: Table, capacity: int, names: Sequence[Names] | None = None
) -> Iterator[np.ndarray]:
    """A row of int64 for each line, floats as their bits. Each batch overwrites the one before.

    With ``names`` for each of the table's integers, those are names, and a row has their numbers.
    """
    out, filled = np.empty((max(1, capacity), table.width), np.int64), 0
    limits = [(low, min(high, INT64[1]), offset) for _, low, high, offset in table.integers]
    bounds, named = np.array(limits, np.int64).reshape(-1, 3), names is not None
    rules = table.slots, bounds, *table.marks, ord(table.point), table.flags(named)
    for offset, buffer, at, stop in buffers(file, span):
        text = np.frombuffer(buffer, np.uint8)
        while at < stop:
            before = filled
            at, filled = parse.parse_lines(text, at, stop, out, filled, *rules)
            for k, own in enumerate(names if names and filled > before else ()):
                # The kernel gave each name as its offset and its length, in one word.
                places = out[before:filled, k]
                starts = places >> 32
                places[...] = own.numbers(text, starts, starts + (places & 2**32 - 1))
            if at < stop and filled < len(out):  # The kernel has left this line to Python.
                line = line_at(buffer, offset, at)
                try:
                    if (fields := table.fields(line.text, named)) is not None:
                        out[filled] = table.numbers(fields, names)
                        filled += 1
                except ValueError as error:
                    raise error_at(file, line.start, error) from None
                at = line.stop - offset + 1
            if filled == len(out):
                yield out
                filled = 0
    if filled:
        yield out[:filled]


def count_rows(file: File, span: Span, table: Table) -> int:
    """How many lines of a span are rows."""
    rules = *table.marks, table.empty_rows == "skip"
    count = sum(
        parse.count_lines(np.frombuffer(buffer, np.uint8)[start:stop], *rules)
        for _, buffer, start, stop in buffers(file, span)
    )
    if not count:  # No task will read this span, so check here that no comment could be a row.
        list(batches(file, span, table, 1))
    return count
