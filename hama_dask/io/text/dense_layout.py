"""Which line of a dense text table has the names of its columns, and which column those of rows."""

import re
from itertools import pairwise

from ..columns import Column, advice, names_triples, position
from ..file import File
from .fields import Quoted, counts_from, is_missing, is_name, is_number, is_quoted_corner, shown
from .layout import TextLayout, examine
from .lines import error_at
from .options import TextOptions
from .separator import FieldRows

#: A first row of such integers may be a header.
YEARS = range(1800, 2200)

# Of a long row, this many fields are enough to raise a doubt.
_FIELDS_TRIED = 100
_INDEX_NAME = re.compile(r"(.*[_ .])?(id|idx|index)|row(_?names?)?|Unnamed: 0", re.IGNORECASE)


def examine_table(file: File, options: TextOptions, index_col: Column | None) -> TextLayout:
    layout = examine(file, options, "#", _is_header, keep_empty=index_col is False)
    if not layout.rows:
        raise file.error("it has a header but no numbers" if layout.names else "the file is empty")
    return layout


def lists_named_triples(layout: TextLayout) -> bool:
    """Two columns of words and one of numbers are no dense table."""
    rows = [row for row in layout.rows if len(row) == layout.width == 3]
    triples = [is_name(row[0]) and is_name(row[1]) and is_number(row[2]) for row in rows]
    return len(rows) > 1 and 2 * sum(triples) > len(rows)


def label_column(layout: TextLayout, index_col: Column | None) -> int | None:
    """The position of the column of labels. It refuses a table that could be read otherwise."""
    file, options = layout.file, layout.options
    if index_col is False:
        labels = None
    elif index_col is None:
        labels = _likely_labels(layout)
    else:
        labels = position(index_col, layout.names or [""] * layout.width, "index_col")
    if layout.short_header and labels != 0:  # Then it was a title.
        layout.names = None
    if options.header is None and layout.names is None:
        _doubt_first_row(layout, labels)
    if index_col is None and labels is None:
        _doubt_first_column(layout)
    if labels is not None and layout.width == 1:
        raise error_at(file, layout.lines[0].start, f"there are only labels; {advice('sep=...')}")
    return labels


def _is_header(row: list[str], below: FieldRows) -> bool:
    """Whether a row surely has column names. Its first field may be a label, and is left out."""
    if _is_our_header(row, below):
        return True
    if not below:
        return all(map(is_name, row))
    last = below[-1]
    values = row[1:] if len(row) == len(last) > 1 else row
    all_missing = all(map(is_missing, values))
    # R quotes names, even those that are numbers, and leaves values bare.
    if (
        all(isinstance(f, Quoted) and f for f in values)
        and _is_bare_value(last[-1])
        and not all_missing
    ):
        return True
    if not row[0] and len(row) > 1 and all(values):  # pandas leaves the corner empty.
        labelled = all(is_name(other[0]) for other in below)
        if counts_from(0, values) or (labelled and not all_missing):
            return True
    # In a single column, 1O is more likely a slip than a name.
    mistyped = len(row) == 1 and row[0][:1].isdigit()
    return not any(map(is_number, row)) and any(map(is_name, values)) and not mistyped


def _is_our_header(row: list[str], below: FieldRows) -> bool:
    """Whether it is as we write one: ``""`` first, and labels that are quoted or are integers."""
    labels = row[1:] + [other[0] for other in below]
    return (
        is_quoted_corner(row[0])
        and bool(row[1:] and below and _is_bare_value(below[-1][-1]))
        and all(isinstance(f, Quoted) or f.lstrip("-").isdigit() for f in labels)
    )


def _is_bare_value(field: str) -> bool:
    return not isinstance(field, Quoted) and (is_number(field) or field == "NA")


def _likely_labels(layout: TextLayout) -> int | None:
    """The first column if it has no name, or has quoted fields or words; or a last one of words."""
    names, first = layout.names, [row[0] for row in layout.rows if any(row)]
    if layout.width == 1 or not first:
        return None
    unnamed = names and not names[0] and (all(names[1:]) or is_quoted_corner(names[0]))
    if unnamed and not layout.short_header:
        return 0
    quoted = all(isinstance(field, Quoted) for field in first)
    # pandas quotes missing values too, and numbers whose decimal mark is the separator.
    numbers = all(is_missing(f) or (is_number(f) and (layout.separator or " ") in f) for f in first)
    if quoted and not numbers and any(_is_bare_value(row[-1]) for row in layout.rows):
        return 0
    if any(map(is_name, first)) and not any(is_number(f) and not f.isalpha() for f in first):
        return 0
    last = layout.column(layout.width - 1)
    if len(last) > 1 and all(is_name(field) and field[0].isalpha() for field in last):
        return layout.width - 1
    for line, row in zip(layout.lines, layout.rows, strict=True):
        if is_name(row[0]) and (names or row is not layout.rows[0]) and len(row) >= layout.width:
            what = f"{shown(row[0])} is not a number. If its column has labels"
            raise layout.doubt(what, "index_col=0", line=line)
    if not layout.short_header:
        return None
    # R writes no name over its row names. But the short line may as well be a title.
    if quoted or (counts_from(1, first) and not is_number(layout.lines[0].text)):
        return 0
    what = "this may be a title, or a header over row labels or over decimal commas"
    raise layout.doubt(what, "index_col=0", "index_col=False", "decimal=','", line=layout.heading)


def _doubt_first_row(layout: TextLayout, labels: int | None) -> None:
    """Refuse a first row that may be a header."""
    top, *below = layout.rows
    values = [field for k, field in enumerate(top[:_FIELDS_TRIED]) if k != labels]
    others = [field for field in values if not (is_number(field) or is_missing(field))]
    if others and (any(map(is_name, others)) or not top[0][:1].isdigit()):
        what = f"{shown(others[0])} is not a number. If this line is a header or a title"
        raise layout.doubt(what, "header=True", "skiprows=...")
    # An empty first field may be a missing value, or stand over a column that numbers the rows.
    corner = not top[0] and all(top[1:]) and all(row[0].isdigit() for row in below)
    if below and (labels is not None or corner or _may_number_columns(values, below)):
        what = "this may be a row, or a header whose names are numbers"
        raise layout.doubt(what, "header=True", "header=False")


def _may_number_columns(row: list[str], below: FieldRows) -> bool:
    """Whether a row counts from 0, or rises: through years, or as integers above fractions."""
    if counts_from(0, row):
        return True
    if len(row) == 1 or not all(field.isascii() and field.isdigit() for field in row):
        return False
    numbers = list(map(float, row))
    above_fractions = len(below) > 2 and all(map(_has_fractions, below))
    return all(a < b for a, b in pairwise(numbers)) and (
        above_fractions or all(YEARS[0] <= n <= YEARS[-1] for n in numbers)
    )


def _doubt_first_column(layout: TextLayout) -> None:
    """Refuse a first column that may be an index, and a table that may be a list of entries."""
    names, rows, first = layout.names, layout.rows, layout.column(0)
    if names and names_triples(names):
        what = "these may be the entries of a sparse matrix, or three columns of a dense one"
        raise layout.doubt(what, f"key={','.join(names[-3:])!r}", "index_col=False")
    if layout.trimmed and not names and (len(rows) == 1 or not all(map(all, rows))):
        what = "the empty last field may be a missing value. Remove it, or else"
        raise layout.doubt(what, "index_col=False")
    if layout.width == 1:
        return
    from_0, from_1 = counts_from(0, first), counts_from(1, first) and len(rows) > 2
    beside_fractions = (from_0 or from_1) and all(_has_fractions(row[1:]) for row in rows)
    named_as_index = names and _INDEX_NAME.fullmatch(names[0]) and all(map(str.isdigit, first))
    if (from_0 and len(rows) > 1) or beside_fractions or named_as_index:
        what = "the first column may be values, or may only number the rows"
        raise layout.doubt(what, "index_col=0", "index_col=False")


def _has_fractions(fields: list[str]) -> bool:
    """Whether no number is written as an integer."""
    return not any(field.lstrip("-").isdigit() for field in fields[:_FIELDS_TRIED])
