"""Edge lists as text: SNAP, KONECT, NetworkX, CSV and TSV."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...blocks.graphs import constant
from ...blocks.sizes import block_count
from ...kernels.text.parse import SKIPPED, WORDS
from ...shuffle.entries import batch_length
from ..columns import Chosen, advice, edge_columns, names_a_time, names_the_ends
from ..file import File
from ..triples import Ids, Listing, TripleBatch
from .fields import (
    INTEGER_ID,
    Quoted,
    counts_from,
    filled_width,
    is_missing,
    is_name,
    is_number,
    shown,
)
from .layout import TextLayout, examine
from .lines import Line, Span, byte_spans, error_at
from .options import TextOptions
from .separator import FieldRows
from .table import INT64, Table, batches

_ENDS = ("source", *INT64), ("target", *INT64)
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")
# Seconds or milliseconds since 1970, from 1998 to 2033.
_UNIX_TIME = re.compile(r"(9|1\d)\d{8}(\d{3})?")
_ZERO = re.compile(r"0([.,]0*)?(e\+00)?")
_ATTRIBUTES = re.compile(r"\{('.*)?\}")
_UNDIRECTED = re.compile(r"%\s*sym\b|#\s*undirected graph", re.IGNORECASE)
# Without a header, more columns than this are more likely a matrix or adjacency lists.
_WIDEST = 8


@dataclass(frozen=True)
class EdgeText:
    """A text file of edges or of triples, as its first lines describe it."""

    file: File
    table: Table
    #: The offset of the first edge, if there is one.
    body: int | None
    #: Whether the vertices have names, not integers, as far as the first lines show.
    named: bool = False
    #: The names on the first line, if only the rest of the file can tell that it is no header.
    doubtful: tuple[str, ...] = ()
    directed: bool = True

    def listing(self, axes: Sequence[Ids]) -> Listing:
        """The lines of entries, in shares of about a block."""
        file, length = self.file, batch_length()
        spans = [] if self.body is None else byte_spans(file, self.body, block_count(file.size))
        readers = [constant(partial(self._entries, span, length)) for span in spans]
        return Listing(file.where, readers, file.likely_size, axes)

    def _entries(self, span: Span, length: int, _: int, names: Any) -> Iterator[TripleBatch]:
        for batch in batches(self.file, span, self.table, length, names if self.named else None):
            yield batch[:, 0], batch[:, 1], *batch[:, 2:].view(float).T


def describe_edges(
    file: File, options: TextOptions, chosen: Chosen, ids: str | None, directed: bool | None
) -> EdgeText:
    """What the first lines say of the rest."""
    wanted = [column for column in chosen if isinstance(column, str) and not column.isdigit()]
    layout = examine_list(file, options, wanted)
    if not layout.rows:
        return EdgeText(file, Table(2, _ENDS), None)
    attribute, last = None, layout.width - 1
    from_networkx = last > 1 and all(map(_ATTRIBUTES.fullmatch, layout.column(last)))
    if from_networkx and chosen.weight is not False:
        attribute = chosen.weight if chosen.weight in wanted else "weight"
        chosen = chosen._replace(weight=last)
    if chosen.source is None and chosen.target is None:
        _doubt_matrix(layout)
        _doubt_first_column(layout)
    names = layout.names or [""] * layout.width
    kinds = [_kind(layout.column(k)) for k in range(layout.width)]
    try:
        columns = edge_columns(names, kinds, chosen)
    except ValueError as error:
        raise error_at(file, layout.lines[0].start, error) from None
    if chosen.weight is None and not layout.names:
        _doubt_times(layout, columns[2:])
    named = _are_named(layout, columns) if ids is None else ids == "names"
    table = _edge_table(layout, columns, kinds, chosen, named)
    hint = f"; if it is no weight, {advice('weight=False', 'source=..., target=..., weight=...')}"
    table = replace(table, strict_ids=ids is None, attribute=attribute, value_hint=hint)
    body = layout.body(table, named)
    doubtful = _doubtful_names(layout, columns) if named else ()
    directed = _is_directed(layout) if directed is None else directed
    return EdgeText(file, table, body, named, doubtful, directed)


def _is_directed(layout: TextLayout) -> bool:
    """KONECT and SNAP say in a comment that each edge stands for both ways; Gephi, in a column."""
    for k, name in enumerate(layout.names or ()):
        if name.lower() == "type" and "undirected" in map(str.lower, layout.column(k)):
            what = "the column Type says that edges are undirected"
            raise layout.doubt(what, "directed=False", "directed=True")
    return undirected_comment(layout) is None


def undirected_comment(layout: TextLayout) -> Line | None:
    return next((line for line in layout.comments if _UNDIRECTED.match(line.text)), None)


def _are_named(layout: TextLayout, columns: tuple[int, ...]) -> bool:
    """Whether any id on the first lines is no integer. It refuses a column of fractions."""
    ends = [field for k in columns[:2] for field in layout.column(k)]
    odd = [field for field in ends if not INTEGER_ID.fullmatch(field)]
    fractions = [field for field in odd if "." in field]
    if 2 * len(fractions) >= len(ends) > 0 and all(map(is_number, ends)):
        what = f"{shown(fractions[0])} seems to be a value. If it names a vertex"
        raise layout.doubt(what, "ids='names'")
    return bool(odd)


def _edge_table(
    layout: TextLayout, columns: tuple[int, ...], kinds: list[str], chosen: Chosen, named: bool
) -> Table:
    """The rules for every line. Words after the ends must stay words: a number may be a weight."""
    after = max(columns) + 1
    words = kinds[after : after + 1] in (["text"], ["dates"])
    # A longer line may hide a name with a blank in it, unless the caller has named the columns.
    blanks_only = not layout.names and layout.separator is None
    ragged = blanks_only and chosen.source is not None and chosen.target is not None
    slots = field_slots(columns, after + words if ragged else layout.width)
    if words and len(columns) == 2 and chosen.weight is None and not layout.names:
        slots[after] = WORDS
    rules = {"integers": _ENDS, "leading": tuple(slots), "ragged": ragged}
    table = layout.table(len(columns), columns[2:], **rules)
    if blanks_only and not ragged and layout.width > 2:
        options = advice("source=0, target=1", "sep=' '")
        return replace(table, hint=f"; if lines may differ in length, {options}")
    return table


def field_slots(columns: tuple[int, ...], width: int) -> list[int]:
    """``Table.leading`` for lines of ``width`` fields, of which these ``columns`` are wanted."""
    return [columns.index(k) if k in columns else SKIPPED for k in range(width)]


def examine_list(file: File, options: TextOptions, wanted: list[str]) -> TextLayout:
    """The layout of a list of edges or triples, whose header would have the ``wanted`` names."""
    layout = examine(file, options, "#%", partial(_is_header, wanted))
    for line in layout.comments[:1]:
        words = line.text.lower().split()
        if "matrixmarket" in words[0]:
            cause = "this is Matrix Market, not an edge list; name it .mtx and open it with hd.read"
            raise error_at(file, line.start, cause)
        if words[:2] == ["%", "bip"]:
            cause = "marks a bipartite graph, whose two sides share ids; renumber one side"
            raise error_at(file, line.start, f"{shown(line.text)} {cause} and drop this line")
    layout.keep_rows(lambda _, row: any(row))
    if not layout.rows and layout.heading is None:
        raise file.error("the file is empty, or has only comments")
    if layout.rows and layout.width < 2:
        pairs = zip(layout.lines, layout.rows, strict=True)
        lone = next((line for line, row in pairs if filled_width(row) < 2), layout.heading)
        raise layout.doubt("expected 2 fields, found 1. If the line is sound", "sep=...", line=lone)
    return layout


def _is_header(wanted: list[str], row: list[str], below: FieldRows) -> bool:
    """Whether a row surely has column names, and is no edge between named vertices."""
    if names_the_ends(row) or (wanted and set(wanted) <= set(row)):
        return True
    below = [other for other in below if any(other)]
    if len(row) < 2 or not below or any(is_number(f) and not isinstance(f, Quoted) for f in row):
        return False
    if len(row) + 1 == len(below[0]) or not row[0]:  # R and pandas put no name over their index.
        return all(row[1:]) and all(r[0].isdigit() or isinstance(r[0], Quoted) for r in below)
    # A name that comes again as an end of an edge is a vertex.
    if any(map(is_number, row)) or set(row[:2]) & {field for other in below for field in other[:2]}:
        return False
    columns = ([other[k] for other in below if k < len(other)] for k in range(_WIDEST))
    headings = list(map(_is_heading, row, columns))
    return all(headings[:2]) or any(headings[2:])


def _is_heading(name: str, column: list[str]) -> bool:
    """Whether a word stands over numbers, or a word such as "date" over dates."""
    if _kind(column) == "dates":
        return names_a_time(name)
    return (
        is_name(name) and _kind(column) in ("integers", "reals") and not any(map(is_name, column))
    )


def _kind(column: list[str]) -> str:
    """What ``edge_columns`` calls a column that starts with these fields."""
    numbers = [field for field in column if is_number(field)]
    if numbers:
        return "integers" if all(f.lstrip("-+").isdigit() for f in numbers) else "reals"
    if column and all(map(_DATE.match, column)):
        return "dates"
    if any(map(is_name, column)) or any(f.lower() in ("true", "false") for f in column):
        return "text"
    return "nothing" if all(map(is_missing, column)) else "reals"


def _doubt_matrix(layout: TextLayout) -> None:
    """Refuse what may be an adjacency matrix."""
    rows, width = layout.rows, layout.width
    if layout.names:
        matrix = layout.column(0) == layout.names[1:]
    else:
        square = width > 2 and all(len(row) == len(rows) for row in rows)
        loopless = square and all(_ZERO.fullmatch(row[k]) for k, row in enumerate(rows))
        binary = square and {field for row in rows for field in row} <= {"0", "1"}
        numeric = all(is_number(field) for row in rows[:3] for field in row[:_WIDEST])
        matrix = loopless or binary or (numeric and width > _WIDEST)
    if matrix:
        what = "this looks like an adjacency matrix, which hd.read opens. If it lists edges"
        raise layout.doubt(what, "source=0, target=1")


def _doubt_times(layout: TextLayout, weights: tuple[int, ...]) -> None:
    """SNAP's temporal networks have a time where other lists have a weight."""
    for k in weights:
        if all(map(_UNIX_TIME.fullmatch, layout.column(k))):
            raise layout.doubt("these weights may be times", "weight=False", f"weight={k}")


def _doubt_first_column(layout: TextLayout) -> None:
    """Refuse a first column that may only number the lines: in quotes as R does, or from 0."""
    rows, first, third = layout.rows, layout.column(0), layout.column(2)
    if layout.names or layout.width < 3:
        return
    # A path, whose vertices count up too, has each edge end where the next one starts.
    path = 2 * sum(a[1:2] == b[:1] for a, b in itertools.pairwise(rows)) >= len(rows) - 1
    as_r = isinstance(first[0], Quoted) and (counts_from(0, first) or counts_from(1, first))
    as_pandas = counts_from(0, first) and len(rows) > 1 + (layout.separator is None) and not path
    third_may_be_target = _kind(third) != "reals" or any(map(is_name, third))
    if as_r or (as_pandas and third_may_be_target):
        what = "the first column may be sources, or may only number the lines"
        raise layout.doubt(what, "source=1, target=2", "source=0, target=1")


def _doubtful_names(layout: TextLayout, columns: tuple[int, ...]) -> tuple[str, ...]:
    """The two ends on the first line, if they could be column names."""
    row = layout.rows[0]
    if layout.options.header is not None or layout.names or len(layout.rows) < 2:
        return ()
    numbered = counts_from(0, row)  # as pandas names columns by default
    ends = tuple(str(row[k]) for k in columns[:2] if k < len(row))
    return ends if (numbered or not any(map(is_number, row))) and len(set(ends)) == 2 else ()
