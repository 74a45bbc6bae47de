"""A line's fields, and what a field spells: a number, a missing value or a name."""

import re
from decimal import Decimal
from functools import cache

_BLANKS = " \t\N{NO-BREAK SPACE}"
_RUN = re.compile("[ \t]+")
_MISSING = {"", "nan", "NaN", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "\\N"}
_NUMBER = re.compile(
    r"[-+−]?((\d+([.,]\d*)?|[.,]\d+)([ed][+-]?\d+)?|inf|infinity|nan)", re.I | re.A
)
# Numbers in spellings that we refuse, and what people put in a number's place.
_NEARLY_A_NUMBER = re.compile(
    r"[-+−$€£(]*(\d{1,3}([,.' \xa0\u202f]\d{3})+|\d+)([.,]\d+)? ?[-%)€]?|true|false|[-?.–—]+|"
    r"n\.?[ad]\.?|missing|#[A-Z/0]+[!?]",
    re.IGNORECASE,
)
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+|\d+,\d+e[-+]?\d+)", re.I)
#: An id that means the same as an integer, unlike 007 or 2E3. ``parse.py`` has the same rule.
INTEGER_ID = re.compile(r"-?(0|[1-9]\d*)(\.0*)?|-?\d(\.\d+)?[eE]\+\d+", re.ASCII)
# An error must stay one readable line, however long a field is.
_LONGEST_SHOWN = 60


class Quoted(str):
    """A field that stood in quotes, which R and others put around everything but numbers."""


def split(text: str, separator: str | None) -> list[str]:
    """The fields of a line, parted by a character or else by runs of blanks."""
    if text.endswith("}") and (found := re.search(_dictionary(separator), text)):
        return [*split(text[: found.start()], separator), found[1]]
    if '"' not in text:
        if " " not in text and "\xa0" not in text and (separator == "\t" or "\t" not in text):
            return text.split(separator or " ")
        if separator is None:
            return _RUN.split(text.strip(" \t"))
        return [field.strip(_BLANKS) for field in text.split(separator)]
    # R's write.table puts a backslash before a quote inside quotes, where CSV doubles it.
    for escape in ['\\"', '""'] if '\\"' in text else ['""']:
        fields, at, more = [], 0, True
        while more and (found := _field(separator, escape).match(text, at)):
            inside, bare, mark = found.groups()
            quoted = inside is not None
            fields.append(Quoted(inside.replace(escape, '"')) if quoted else bare.strip(_BLANKS))
            at, more = found.end(), bool(mark) if separator else found.end() < len(text)
        if not more:
            return fields
    if separator is None:
        return _RUN.split(text.strip(" \t"))
    raise ValueError("the quotes do not pair up (a field cannot hold a line break)")


def _dictionary(separator: str | None) -> str:
    """A pattern for the attributes that NetworkX ends a line with, which may hold separators."""
    return (re.escape(separator) if separator else "[ \t]") + r"(\{'.*)"


@cache
def _field(separator: str | None, escape: str) -> re.Pattern[str]:
    quoted = f'"((?:{re.escape(escape)}|[^"])*+)"'
    if separator is None:
        return re.compile(f'[ \t]*+(?:{quoted}|([^" \t][^ \t]*))([ \t]+|$)')
    mark, blanks = re.escape(separator), "[" + _BLANKS.replace(separator, "") + "]*+"
    return re.compile(f'{blanks}(?:{quoted}{blanks}|(?!")([^{mark}]*))({mark}|$)')


def filled_width(fields: list[str]) -> int:
    """How many fields there are, but for empty ones at the end."""
    return next((k for k in range(len(fields), 0, -1) if fields[k - 1]), 0)


def counts_from(first: int, fields: list[str]) -> bool:
    """Whether the fields are ``first``, ``first + 1`` and so on."""
    return all(field == str(k) for k, field in enumerate(fields, first))


def is_quoted_corner(field: str) -> bool:
    """The *corner* is a header's field above the row labels. R writes ``""``, and so do we."""
    return isinstance(field, Quoted) and not field


def is_missing(field: str) -> bool:
    return field in _MISSING


def is_number(field: str) -> bool:
    """With either decimal mark."""
    return _NUMBER.fullmatch(field) is not None


def is_name(field: str) -> bool:
    """Whether a field cannot have been meant as a number."""
    return not (is_missing(field) or is_number(field) or _NEARLY_A_NUMBER.fullmatch(field))


def has_decimal_comma(field: str) -> bool:
    """Whether this is a number whose comma cannot be a thousands separator."""
    return "," in field and _DECIMAL_COMMA.fullmatch(field) is not None


def parse_real(field: str, point: str) -> float:
    return float(_spelling(field, point))


def parse_integer(field: str, name: str, low: int, high: int) -> int:
    """An integer, however it is spelled, or a ValueError."""
    try:
        value = Decimal(_spelling(field, "."))
    except (ArithmeticError, ValueError):
        value = Decimal("nan")
    if not value.is_finite() or value != value.to_integral_value():
        raise ValueError(f"the {name} {shown(field)} is not an integer")
    if not low <= value <= high:
        raise ValueError(f"the {name} {shown(field)} is not between {low} and {high}")
    return int(value)


def shown(text: str) -> str:
    """Text from a file, for an error message."""
    return repr(str(text) if len(text) <= _LONGEST_SHOWN else text[: _LONGEST_SHOWN - 3] + "...")


def _spelling(field: str, point: str) -> str:
    """A number as Python spells it."""
    if not is_number(field) or ("," if point == "." else ".") in field:
        grouped = re.fullmatch(r"[-+]?\d+[,.' \xa0\u202f]\d{3}([,.' ][,.' \d]+)?", field)
        hint = "; write it without thousands separators" if grouped else ""
        raise ValueError(f"{shown(field)} is not a number{hint}")
    return field.lower().replace("d", "e").replace("\N{MINUS SIGN}", "-").replace(",", ".")
