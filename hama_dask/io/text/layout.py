"""What the first lines of a text table suggest: its separator, its header and where rows start.

Dense tables, edge lists and triples all start here. The result is only a hypothesis: ``Table``
holds every line of the file to it. Where the first lines allow two, the error names an option.
Here and in the modules that build on this one, each ``_doubt`` function raises one such error.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ...errors import FormatError
from .. import unsupported
from ..columns import advice, names_the_ends
from ..file import File
from .fields import (
    Quoted,
    filled_width,
    has_decimal_comma,
    is_missing,
    is_name,
    is_number,
    is_quoted_corner,
    shown,
    split,
)
from .lines import Line, error_at, line_number, lines
from .options import TextOptions
from .separator import FieldRows, find_separator, usual_width
from .table import Table, is_marked

#: Whether a line's fields are surely column names, given the rows below it.
HeaderTest = Callable[[list[str], FieldRows], bool]

# How many of the first lines are looked at, and how many bytes of them at most.
_TOP, _TOP_BYTES = 50, 1 << 20
# How many titles may stand above a header, and how many leading comments are kept to be examined.
_MOST_TITLES, _MOST_COMMENTS = 12, 1000
# Lines that start like comments may all be data, so the search for a row ends after this many.
_MOST_LINES = 100_000


@dataclass
class TextLayout:
    file: File
    options: TextOptions
    #: The characters that start a comment.
    marks: str
    #: None for runs of blanks.
    separator: str | None
    #: The first lines that hold rows, their fields, and the comments just above them.
    lines: list[Line]
    rows: FieldRows
    comments: list[Line]
    #: The fields in a row.
    width: int = 0
    #: A name for each field, if there is a header. One that was a field short starts with "".
    names: list[str] | None = None
    #: The last line above the rows, if that is a header or a title.
    heading: Line | None = None
    #: Whether the header was a field short.
    short_header: bool = False
    #: Whether a last column was left out because it is empty in all these lines.
    trimmed: bool = False
    #: The offset of the last line that ``skiprows`` leaves out.
    skipped: int = -1

    def column(self, k: int) -> list[str]:
        return [row[k] for row in self.rows if k < len(row)]

    def keep_rows(self, wanted: Callable[[Line, list[str]], Any]) -> None:
        kept = [pair for pair in zip(self.lines, self.rows, strict=True) if wanted(*pair)]
        self.lines, self.rows = [line for line, _ in kept], [row for _, row in kept]

    def doubt(self, what: str, *choices: str, line: Line | None = None) -> FormatError:
        """The error for a line, by default the first row, that can be read in several ways."""
        cause = f"{what}: {advice(*choices)}"
        return error_at(self.file, (line or self.lines[0]).start, cause)

    def doubt_comment(self, what: str, line: Line) -> FormatError:
        return self.doubt(what, "comment=''", f"comment={line.text.lstrip()[0]!r}", line=line)

    def table(self, width: int, real_columns: Any, **rules: Any) -> Table:
        """The rules for every line. The ``real_columns`` show the decimal mark."""
        comma = self._has_decimal_commas(real_columns)
        choices = [f"sep={self.separator!r}" if self.trimmed else "sep=..."]
        if self.separator is None:
            choices = ["sep=' '"]
        elif self.separator == "," and self.width < 3:
            choices.append("decimal=','")
        return Table(
            width,
            separator=self.separator,
            point=self.options.decimal or ("," if comma else "."),
            comments=self.marks,
            guessed_comments=self.options.comment is None,
            missing=True,
            hint=f"; if the line is sound, {advice(*choices)}",
            **rules,
        )

    def _has_decimal_commas(self, columns: Any) -> bool:
        rows = (row for line, row in zip(self.lines, self.rows, strict=True) if "," in line.text)
        if self.separator == ",":  # A decimal comma can then only stand inside quotes.
            rows = (row for row in rows if Quoted in map(type, row))
        return any(has_decimal_comma(row[k]) for row in rows for k in columns if k < len(row))

    def body(self, table: Table, named: bool) -> int | None:
        """The offset at which rows start, if there are any.

        If a leading comment would also be a valid row, they start there, so that ``table`` meets
        it and asks for the option ``comment``.
        """
        if self.heading is not None:  # From within a line, reading starts at the next.
            return max(self.heading.stop, self.skipped + 1)
        for line in self.comments if table.guessed_comments else ():
            text = line.text.strip(" ")
            # Where blanks part the fields, "# a b" would fit as a row, but is surely a remark.
            prose = self.separator is None and not text.lstrip(self.marks)[:1].strip()
            if prose or line.start < self.skipped or not table.could_be_row(text, named):
                continue
            if not names_the_ends(split(text.lstrip(self.marks + " "), self.separator)):
                return line.start
        if len(self.comments) == _MOST_COMMENTS:  # More may follow; ``table`` checks those.
            return self.comments[-1].stop
        return self.lines[0].start if self.lines else None


def examine(
    file: File, options: TextOptions, marks: str, is_header: HeaderTest, keep_empty: bool = False
) -> TextLayout:
    """The layout of a file, in which ``marks`` start comments unless the caller said otherwise.

    An empty last column is dropped, unless the caller gave a separator or asked to ``keep_empty``.
    """
    if refusal := unsupported.refusal(file):
        raise refusal
    marks = marks if options.comment is None else options.comment
    skipped = options.skipped_offsets(file)
    rest = (line for line in lines(file) if line.start not in skipped)
    top, comments = _top(rest if options.comment is not None else islice(rest, _MOST_LINES), marks)
    above = [line for line in comments if not top or line.start < top[0].start]
    if top and (stated := re.fullmatch(r'"?sep=([,;|\t])"?[,;]*', top[0].text)):
        # Excel takes its separator from a first line such as sep=;
        top, options = top[1:], replace(options, sep=options.sep or stated[1])
    elif options.sep is not None:
        keep_empty = True
    layout = TextLayout(file, options, marks, _separator(file, top, options), top, [], above)
    for line in top:
        try:
            layout.rows.append(split(line.text, layout.separator))
        except ValueError as error:
            raise error_at(file, line.start, error) from None
    if top:
        _find_width(layout, keep_empty)
        _find_header(layout, is_header)
    layout.skipped = max(skipped, default=-1)
    if layout.lines and layout.lines[0].start < layout.skipped:
        raise error_at(file, layout.skipped, "skiprows only leaves out lines above the first row")
    if comments and not layout.rows and options.comment is None:
        what = "the file is empty of rows, but this may be data or a comment"
        raise layout.doubt_comment(what, comments[-1])
    return layout


def _top(every: Iterator[Line], marks: str) -> tuple[list[Line], list[Line]]:
    """The first lines that are not comments, and the first comments."""
    top: list[Line] = []
    comments: list[Line] = []
    for line in every:
        if is_marked(line.text.lstrip(" \t"), marks):
            comments += [line] if len(comments) < _MOST_COMMENTS else []
        elif line.text.strip(" "):
            top.append(line)
            if len(top) == _TOP or (len(top) > 2 and line.stop - top[0].start > _TOP_BYTES):
                break
    return top, comments


def _separator(file: File, top: list[Line], options: TextOptions) -> str | None:
    if options.sep is not None:
        return {"whitespace": None, r"\s+": None, r"\t": "\t"}.get(options.sep, options.sep)
    texts = [line.text for line in top if line.text.strip()]
    try:
        return find_separator(texts, file.where.suffix, options.decimal) if texts else None
    except ValueError as error:
        raise error_at(file, top[0].start, error) from None


def _find_width(layout: TextLayout, keep_empty: bool) -> None:
    """Find the width, without the empty columns that spreadsheets leave at the end."""
    if layout.separator != "\t":  # Between tabs, a blank line is a row of missing values.
        layout.keep_rows(lambda line, _: line.text.strip())
    rows, header = layout.rows, layout.options.header
    if not rows:
        return
    layout.width = usual_width(rows, header)
    used = max(map(filled_width, rows))
    if not keep_empty and 0 < used < layout.width:
        layout.width, layout.trimmed = used, True
        layout.rows = [row[:used] for row in rows]
    if layout.separator is None and layout.options.sep is None:
        _doubt_runs_of_blanks(layout, header or any(map(is_name, rows[0])))


def _doubt_runs_of_blanks(layout: TextLayout, headed: bool) -> None:
    """Two blanks in a row may be padding, or surround a missing value, as pandas writes one."""
    top, *below = (line.text.split(" ") for line in layout.lines)
    if not headed or any(len(row) != len(top) for row in below):
        return
    if any(name and not field for row in below for name, field in zip(top, row, strict=True)):
        raise layout.doubt(
            "a run of blanks may hide a missing value", "sep=' '", "sep='whitespace'"
        )


def _find_header(layout: TextLayout, is_header: HeaderTest) -> None:
    """Take any titles and the header off the layout's rows."""
    header, width = layout.options.header, layout.width
    if header is False or not layout.rows:
        return
    _doubt_last_comment(layout, is_header)
    rows, at = layout.rows, _header_position(layout.rows, width, is_header)
    if at is None and header:
        at = next((k for k, row in enumerate(rows) if any(row) and len(row) >= width - 1), 0)
    if at is None:
        if len(rows) > 1 and len(rows[0]) == width - 1 and any(rows[0]):
            what = f"expected {width} fields, found {width - 1}. If this is a header"
            raise layout.doubt(what, "header=True")
        return
    names = rows[at]
    layout.heading = layout.lines[at]
    layout.lines, layout.rows = layout.lines[at + 1 :], rows[at + 1 :]
    if header is None and layout.rows[1:] and is_header(layout.rows[0], layout.rows[1:]):
        _doubt_second_header(layout)
    if len(names) == width - 1:
        layout.names, layout.short_header = ["", *names], True
    elif len(names) >= width >= filled_width(names):
        layout.names = names[:width]
    elif filled_width(names) > width and layout.separator is not None and layout.rows:
        what = f"expected {filled_width(names)} fields, as in the header, but found {width}"
        raise layout.doubt(f"{what}. If the line is sound", "sep=...")


def _header_position(rows: FieldRows, width: int, is_header: HeaderTest) -> int | None:
    """Above a header there may be titles: lines that start with a word and do not fill a row."""
    found = None
    for k, row in enumerate(rows[:_MOST_TITLES]):
        if is_header(row, rows[k + 1 :]):
            found = k
            if len(row) >= width == filled_width(row) and all(row[1:width]):
                break
        elif any(row) and not (is_name(row[0]) and filled_width(row) != width):
            break
    return found


def _doubt_second_header(layout: TextLayout) -> None:
    """Refuse a line under the header that has words over numbers, or an empty first field."""
    second, *below = layout.rows
    words = [
        field
        for k, field in enumerate(second[1:], 1)
        if not (is_missing(field) or is_number(field))
        and any(is_number(row[k]) for row in below if k < len(row))
    ]
    if words or not (second[0] or is_quoted_corner(second[0])):
        number = line_number(layout.file, layout.lines[0].start) - 1
        cause = f"{shown(words[0])} is not a number" if words else "the row has no label"
        what = f"{cause}. If this is a second line of names, such as units, leave one out"
        raise layout.doubt(what, f"skiprows=[{number}]", f"skiprows={number}")


def _doubt_last_comment(layout: TextLayout, is_header: HeaderTest) -> None:
    """A header whose first name starts with # looks like a comment."""
    if not layout.comments or layout.options.comment is not None:
        return
    line = layout.comments[-1]
    try:
        names = split(line.text, layout.separator)
    except ValueError:
        return
    if len(names) != layout.width or is_header(layout.rows[0], layout.rows[1:]):
        return
    # "#source" may be a name, where "# source" is a remark.
    attached = names[0].lstrip(layout.marks)[:1].strip()
    if layout.options.header or (attached and names_the_ends(names)):
        raise layout.doubt_comment("this may be the header or a comment", line)
