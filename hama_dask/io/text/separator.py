"""Which character parts the fields of a text table, and how many fields a row has."""

from collections import Counter

from ..columns import advice
from .fields import Quoted, is_number, split

#: Some lines, each split into its fields.
FieldRows = list[list[str]]


def find_separator(texts: list[str], suffix: str, decimal: str | None) -> str | None:
    """The separator that gives the most lines one width; None for runs of blanks.

    A ValueError says that two would do.
    """
    present = [mark for mark in "\t;|," if any(mark in text for text in texts)]
    splits = {mark: _rows(texts, mark) for mark in [*present, None]}
    scores = {mark: _score(rows) for mark, rows in splits.items()}
    best = [mark for mark, score in scores.items() if score == max(scores.values()) > 0]
    blank = splits[None]
    # If blanks leave nothing but numbers, they are the separator, and any comma is a decimal mark.
    if None in best and all(is_number(field) for row in blank for field in row):
        return "\t" if "\t" in best and not any(" " in text.strip() for text in texts) else None
    if "," in best:  # It is no separator if another one leaves every comma inside a number.
        others = [m for m in best if m != "," and _commas_are_decimal(splits[m])]
        if others == [None] and decimal is None:
            options = advice("sep=','", "sep='whitespace', decimal=','")
            raise ValueError(f"the commas may be separators or decimal marks; {options}")
        if decimal != "." and (others or (decimal and _commas_are_decimal(_rows(texts, "\t")))):
            best.remove(",")
    if "\t" in best and suffix != "csv":
        return "\t"
    # Any other separator beats blanks, which may be padding. A bar does so only if it stands
    # alone, since it also occurs inside names.
    marks = [mark for mark in best if mark is not None or best == ["|", None]]
    if marks == ["|", None] and all("|" not in f or f == "|" for row in blank for f in row):
        return "|"
    if len(marks) > 1:
        options = advice(*(f"sep={mark or 'whitespace'!r}" for mark in marks))
        raise ValueError(f"the fields could be parted in more than one way; {options}")
    if best:
        return (marks or best)[0]
    return {"csv": ";" if decimal == "," else ",", "tsv": "\t"}.get(suffix)  # There is one column.


def usual_width(rows: FieldRows, header: bool | None = None) -> int:
    """How many fields most rows have.

    Titles and headers seldom end with a number, so where enough rows do, only those count.
    """
    rows = [row for row in rows if any(row)] or rows
    headed = header or not any(is_number(f) and not isinstance(f, Quoted) for f in rows[0])
    if len(rows) == 2 and len(rows[0]) + 1 == len(rows[1]) and headed:
        # R's header has no name over the row labels.
        return len(rows[1])
    body = rows[1:] if len(rows) > 2 else rows
    numeric = [row for row in body if row and is_number(row[-1])]
    voters = numeric if 2 * len(numeric) >= min(len(rows), 4) else body
    return Counter(map(len, voters)).most_common(1)[0][0]


def _rows(texts: list[str], mark: str | None) -> FieldRows:
    return [_fields(text, mark) for text in texts]


def _fields(text: str, mark: str | None) -> list[str]:
    try:
        return split(text, mark)
    except ValueError:
        return []


def _score(rows: FieldRows) -> float:
    """How many rows have the usual width. A header that is one field short counts for half."""
    width = usual_width(rows)
    short = width > 2 and len(rows[0]) == width - 1
    return sum(len(row) == width for row in rows) + short / 2 if width > 1 else 0


def _commas_are_decimal(rows: FieldRows) -> bool:
    """Whether, with fields parted like this, all commas outside quotes are inside numbers."""
    commas = [f for row in rows for f in row if "," in f and not isinstance(f, Quoted)]
    return all(rows) and all(map(is_number, commas))
