"""Reading delimited text: a dense matrix with a row on each line, unless it lists triples."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from dask.task_spec import Task

from ...blocks.graphs import constant
from ...blocks.grid import Blocks, from_nodes
from ...blocks.sizes import block_count
from ...errors import InputError
from ...kernels.text.parse import SKIPPED
from ...shuffle.entries import routed_rows
from ...shuffle.route import Parcel
from ..columns import Column, advice
from ..eager import Scan, scanner, whole_if_small
from ..file import File, Location
from ..label_text import restored
from ..stored import StoredMatrix
from .dense_layout import examine_table, label_column, lists_named_triples
from .fields import Quoted, counts_from, is_name, is_quoted_corner
from .lines import Span, as_labels, byte_spans, error_at, lines
from .options import TextOptions
from .table import Table, batches, count_rows
from .triples import integer_labels, read_triples


def read(
    where: Location,
    key: str | None = None,
    shape: tuple[int, int] | None = None,
    ids: str | None = None,
    index_col: Column | None = None,
    header: bool | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    comment: str | None = None,
    skiprows: Any = None,
) -> StoredMatrix:
    file, options = File(where), TextOptions(header, sep, decimal, comment, skiprows)
    size = file.likely_size
    if (key, ids) != (None, None) or shape is not None:
        if index_col is not None:
            raise InputError("index_col does not apply to triples")
        return read_triples(file, options, key, shape, ids)
    layout = examine_table(file, options, index_col)
    if index_col is None and lists_named_triples(layout):
        return read_triples(file, options, key, shape, ids)
    labels = label_column(layout, index_col)
    # A caller who describes the layout means a line of bare separators as missing values.
    literal = index_col is False or sep is not None
    hint = f"; if the lines are a sparse matrix's entries, {advice('key=...')}"
    table = layout.table(
        layout.width - (labels is not None),
        [k for k in range(layout.width) if k != labels],
        leading=() if labels is None else (*range(labels), SKIPPED),
        empty_rows="skip" if labels is not None else "read" if literal else "refuse",
        value_hint=hint if all(map(is_name, layout.column(1))) else "",
    )
    body = layout.body(table, named=False) or 0
    names = layout.names and [name for k, name in enumerate(layout.names) if k != labels]
    typed = bool(layout.names and is_quoted_corner(layout.names[0]))
    blocks = whole_if_small(size, _blocks(file, table, body, scanner(size)))
    return StoredMatrix(blocks, partial(_labels, file, table, body, names, typed))


def _blocks(file: File, table: Table, body: int, scan: Scan) -> Blocks:
    dtype = np.dtype(float)
    spans = byte_spans(file, body, block_count(file.size))
    counts = scan("count-rows", [Task(None, count_rows, file, span, table) for span in spans])
    if not any(counts):
        raise file.error("it has no line of numbers")
    nbytes = 8 * sum(counts) * table.width
    most = max(1, -(-sum(counts) // block_count(nbytes)))
    # Short numbers, or compression, can make a span's rows far more than a block should hold.
    if file.sequential or max(counts) > 2 * most:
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
    filled = [(span, count) for span, count in zip(spans, counts, strict=True) if count]
    nodes = (Task(None, _rows, file, constant(span), table, count) for span, count in filled)
    chunks = tuple(count for _, count in filled), (table.width,)
    return from_nodes("read-csv", chunks, dtype, False, nodes)


def _rows(file: File, span: Span, table: Table, count: int) -> np.ndarray:
    [batch] = batches(file, span, table, count)
    assert len(batch) == count
    return batch.view(float)


def _dealt(
    file: File, span: Span, table: Table, height: int, first: int
) -> Iterator[dict[int, Parcel]]:
    for k, batch in enumerate(batches(file, span, table, height), first):
        yield {k: (batch.view(float).copy(),)}


def _only(parcels: Iterable[Parcel]) -> np.ndarray:
    [(block,)] = parcels
    return block


def _labels(
    file: File, table: Table, body: int, names: list[str] | None, typed: bool, axis: int
) -> np.ndarray | None:
    """A ``typed`` file is ours or R's: its text is in quotes, so bare labels are integers."""
    fields = names if axis == 1 else _row_names(file, table, body) if table.leading else None
    if fields is None:
        return None
    if typed and Quoted not in map(type, fields) and (found := integer_labels(fields)) is not None:
        return None if counts_from(0, fields) else found
    return as_labels(map(restored, fields))


def _row_names(file: File, table: Table, body: int) -> list[str]:
    names = []
    for line in lines(file, (body, None)):
        try:
            if (fields := table.fields(line.text, False, len(table.leading))) is not None:
                names.append(fields[len(table.leading) - 1])
        except (ValueError, IndexError) as error:
            raise error_at(file, line.start, error) from None
    return names
