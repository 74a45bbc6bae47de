"""Edge lists as text: SNAP, KONECT, CSV and TSV."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...kernels.names import Names
from ..file import File
from .lines import Line, Span, error_at, lines
from .table import (
    INT64,
    Table,
    batches,
    has_decimal_commas,
    is_number,
    quoted,
    separator_of,
    top_lines,
)

#: Sources and targets, and weights if there are any.
Edges = tuple[np.ndarray, ...]

_END = r"[ _]?(node|vertex)?[ _]?(id)?"
_SOURCE = re.compile(rf"(source|src|from|tail|origin|start){_END}|(node|vertex|id)[ _]?(1|a)", re.I)
_TARGET = re.compile(
    rf"(target|dst|to|head|dest|destination|end){_END}|(node|vertex|id)[ _]?(2|b)", re.I
)
_WEIGHT = re.compile(r"weights?|w|value|cost|length|distance|capacity|rating|count", re.I)
_NO_WEIGHT = re.compile(r".*(time|date).*|ts|year|type|label|id", re.I)
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d*)(\.0?)?|-?\d(\.\d+)?e\+\d+", re.I | re.A)


@dataclass(frozen=True)
class EdgeText:
    file: File
    table: Table
    body: int
    #: Whether the first lines show that the vertices have names, not integers.
    named: bool
    #: The names on the first line, if only the rest of the file can tell that it is no header.
    doubtful: tuple[str, ...] = ()

    def edges(self, span: Span, capacity: int, names: Names | None) -> Iterator[Edges]:
        for batch in batches(self.file, span, self.table, capacity, names):
            yield batch[:, 0], batch[:, 1], *batch[:, 2:].view(float).T


def describe(file: File, header: bool | None) -> EdgeText:
    """What the first lines say of the rest."""
    _refuse_others(file)
    top = top_lines(file, "#%")
    table = Table(2, (("source", *INT64), ("target", *INT64)), separator_of(top), "#%")
    filled = [(line, row) for line in top if any(row := table.split(file, line))]
    if not filled:
        return EdgeText(file, table, 0, False)
    titles = next((k for k, (_, row) in enumerate(filled) if _names_the_ends(row)), 0)
    if header is not False and not any(
        any(row[1:]) for _, row in filled[:titles]
    ):  # A title has one field.
        del filled[:titles]
    rows = [row for _, row in filled]
    headed = _is_header(rows) if header is None else bool(header)
    body = rows[headed:]
    columns = _columns(rows[0] if headed else [], body)
    weights = [row[k] for row in body for k in columns[2:] if k < len(row)]
    table = replace(
        table,
        width=len(columns),
        leading=tuple(columns.index(k) if k in columns else -1 for k in range(max(columns) + 1)),
        ragged=any(any(row[max(columns) + 1 :]) for row in rows[: 1 + headed]),
        point="," if table.separator != "," and has_decimal_commas(weights) else ".",
    )
    named = not all(_INTEGER.fullmatch(f) for r in body for k in columns[:2] for f in r[k : k + 1])
    unsure = header is None and not headed and len(rows) > 1 and not any(map(is_number, rows[0]))
    doubtful = tuple(rows[0][:2]) if unsure and len(set(rows[0][:2])) == 2 else ()
    return EdgeText(file, table, filled[0][0].stop if headed else 0, named, doubtful)


def _refuse_others(file: File) -> None:
    line = next(lines(file), Line(0, 0, ""))
    words = line.text.lower().split()
    if "matrixmarket" in "".join(words[:1]):
        raise error_at(
            file,
            line.start,
            "this is Matrix Market, not an edge list; name it .mtx and open it with hd.read",
        )
    if words[:2] == ["%", "bip"]:
        cause = "marks a bipartite graph, whose two sides share ids; renumber one side"
        raise error_at(file, line.start, f"{quoted(line.text)} {cause} and drop this line")


def _names_the_ends(row: list[str]) -> bool:
    return any(map(_SOURCE.fullmatch, row)) and any(map(_TARGET.fullmatch, row))


def _is_header(rows: list[list[str]]) -> bool:
    first, rest = rows[0], rows[1:]
    if _names_the_ends(first):
        return True
    if not rest or any(map(is_number, first)) or len(first) < 2:
        return False
    # Words stand over numbers: over both ends, or over the weights.
    numeric = [all(is_number("".join(row[k : k + 1])) for row in rest) for k in range(3)]
    return all(numeric[:2]) or (numeric[2] and len(first) > 2 and first[2][:1].isalpha())


def _columns(names: list[str], body: list[list[str]]) -> tuple[int, ...]:
    """The fields that hold the source, the target and, if there is one, the weight."""
    source, target, weight = (
        [k for k, name in enumerate(names) if pattern.fullmatch(name)][:1]
        for pattern in (_SOURCE, _TARGET, _WEIGHT)
    )
    first = int(bool(names) and not names[0])  # pandas' index has no name
    ends = (*source, *target) if source and target else (first, first + 1)
    if weight and weight[0] not in ends:
        return *ends, *weight
    third = max(ends) + 1
    if any(map(_NO_WEIGHT.fullmatch, names[third : third + 1])):
        return ends
    # Other words there are the edges' labels. A dictionary of weights is refused when parsed.
    found = (field for row in body for field in row[third : third + 1])
    weighted = any(is_number(field.replace(",", "")) or "weight" in field for field in found)
    return (*ends, third) if weighted else ends
