"""Dense matrices as delimited text, a row a line."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import BinaryIO

import numpy as np
from dask.task_spec import Task

from ...blocks.graphs import constant, extend, new_name
from ...blocks.grid import Blocks
from ...blocks.sizes import block_count
from ...shuffle.entries import routed_rows
from ...shuffle.route import Parcel
from ..eager import Scan, scanner, whole_if_small
from ..file import File, Location
from ..in_order import dense_in_order
from ..stored import Stored
from .lines import Span, byte_spans, error_at, lines
from .printer import dense_jobs, write_text
from .table import (
    Table,
    batches,
    count_rows,
    has_decimal_commas,
    is_number,
    separator_of,
    top_lines,
)

# A field that is a number, or a mistyped or missing one, and so no column's name.
_NOT_A_NAME = re.compile(r"[-+−$€£(]?\.?\d.*|n/?a|#.*|null|none|true|false|[-?]|", re.I)
_MOST_TITLES = 12


@dataclass(frozen=True)
class _Layout:
    table: Table
    body: int
    names: list[str] | None


def read(where: Location, header: bool | None = None) -> Stored:
    file = File(where)
    layout = _layout(file, header)
    size = file.size * (8 if where.compression else 1)
    blocks = whole_if_small(size, _blocks(file, layout, scanner(size)))
    return Stored(blocks, partial(_labels, file, layout))


def _layout(file: File, header: bool | None) -> _Layout:
    """What the first lines say of the rest. Above the numbers may be titles, and then a header."""
    top = top_lines(file, "#")
    if not top:
        raise file.error("the file is empty")
    table = Table(0, separator=separator_of(top))
    rows = [table.split(file, line) for line in top]
    above = _lines_above(rows, header)
    if above == len(top):
        raise error_at(file, top[-1].start, "no line of numbers has come yet")
    names, body = (rows[above - 1] if above else None), rows[above:]
    if header is None and names is None and _looks_numbered(body):
        raise error_at(
            file,
            top[0].start,
            "this may be a row, or columns numbered by pandas; pass header=False or header=True "
            "(--no-header or --header in convert)",
        )
    first = body[0][: _filled(body[0])]
    labelled = (
        names is not None
        and len(first) > 1
        and (
            (not names[0] and all(names[1:]) and len(names) == len(body[0]))
            or not any(_NOT_A_NAME.fullmatch(row[0]) or is_number(row[0]) for row in body)
        )
    )
    width = len(first) - labelled
    if names is not None:
        names = names[: _filled(names)]
        names = names[1:] if labelled and len(names) > width else names
        if len(names) > max(width, 1) and table.separator is not None:
            cause = f"expected {len(names)} numbers, as in the header, but found {width}"
            raise error_at(file, top[above].start, cause)
    comma = table.separator != "," and any(map(has_decimal_commas, body))
    table = replace(
        table, width=max(width, 1), leading=(-1,) * labelled, point="," if comma else "."
    )
    return _Layout(table, top[above].start, names if names and len(names) == width else None)


def _filled(fields: list[str]) -> int:
    """How many fields there are, but for empty ones at the end."""
    return max((k + 1 for k, field in enumerate(fields) if field), default=0)


def _lines_above(rows: list[list[str]], header: bool | None) -> int:
    if header is False:
        return 0
    count = 0
    for row in rows[:_MOST_TITLES]:
        named = not any(map(is_number, row)) and not all(map(_NOT_A_NAME.fullmatch, row))
        # pandas leaves the corner empty, whatever the columns are called.
        cornered = not count and not row[0] and row[1:] == list(map(str, range(len(row) - 1)))
        if not (named or (cornered and len(row) > 1) or (count and not any(row))):
            break
        count += 1
    return max(count, 1) if header else count


def _looks_numbered(rows: list[list[str]]) -> bool:
    numbered = len(rows[0]) > 1 and rows[0] == list(map(str, range(len(rows[0]))))
    return numbered and len(rows) > 1 and all(not f.lstrip("-").isdigit() for f in rows[1])


def _blocks(file: File, layout: _Layout, scan: Scan) -> Blocks:
    table, dtype = layout.table, np.dtype(float)
    spans = byte_spans(file, layout.body, block_count(file.size))
    counts = scan("count-rows", [Task(None, count_rows, file, span, table) for span in spans])
    nbytes = 8 * sum(counts) * table.width
    most = max(1, -(-sum(counts) // block_count(nbytes)))
    if file.where.compression or max(counts) > 2 * most:  # Each span then makes several blocks.
        heights = [[min(most, count - top) for top in range(0, count, most)] for count in counts]
        firsts = accumulate(map(len, heights), initial=0)
        sources = [
            Task(None, _dealt, file, span, table, most, first)
            for span, first in zip(spans, firsts, strict=False)
        ]
        chunks = tuple(height for some in heights for height in some), (table.width,)
        return routed_rows(
            "read-csv", sources, [_only] * len(chunks[0]), chunks, dtype, nbytes=nbytes
        )
    name = new_name("read-csv")
    filled = [(span, count) for span, count in zip(spans, counts, strict=True) if count]
    layer = {
        (name, i, 0): Task((name, i, 0), _rows, file, constant(span), table, count)
        for i, (span, count) in enumerate(filled)
    }
    chunks = tuple(count for _, count in filled), (table.width,)
    return Blocks(extend([], {name: layer}), name, chunks, dtype, False)


def _rows(file: File, span: Span, table: Table, count: int) -> np.ndarray:
    [batch] = batches(file, span, table, count)
    return batch.view(float)


def _dealt(
    file: File, span: Span, table: Table, height: int, first: int
) -> Iterator[dict[int, Parcel]]:
    for k, batch in enumerate(batches(file, span, table, height), first):
        yield {k: (batch.view(float).copy(),)}


def _only(parcels: Iterable[Parcel]) -> np.ndarray:
    [(block,)] = parcels
    return block


def _labels(file: File, layout: _Layout, axis: int) -> np.ndarray | None:
    if axis == 1:
        return None if layout.names is None else np.array(layout.names, object)
    if not layout.table.leading:
        return None
    rows = (layout.table.split(file, line) for line in lines(file, (layout.body, None)))
    return np.array([row[0] for row in rows if row], object)


def write(blocks: Blocks, stream: BinaryIO, separator: str) -> None:
    """Write a dense, real matrix, with no header."""
    write_text(dense_jobs(dense_in_order(blocks, axis=0), blocks.shape[1], separator), stream)
