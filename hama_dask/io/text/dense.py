"""Matrices as delimited text: dense with a row on each line, or sparse with an entry on each."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate, chain
from typing import Any, BinaryIO

import numpy as np
from dask.task_spec import Task

from ...blocks.graphs import constant
from ...blocks.grid import Blocks, from_nodes
from ...blocks.sizes import block_count
from ...errors import InputError
from ...kernels.text.parse import SKIPPED
from ...shuffle.entries import batch_length, routed_rows
from ...shuffle.route import Parcel
from ..columns import Column
from ..eager import Scan, scanner, whole_if_small
from ..file import File, Location
from ..in_order import dense_in_order
from ..limits import matrix_shape
from ..stored import Stored
from ..triples import from_batches
from .dense_layout import YEARS, dense_layout
from .edges import EdgeText, describe_triples
from .layout import TextOptions
from .lines import Span, as_labels, byte_spans, error_at, lines
from .printer import dense_jobs, write_text
from .table import Table, batches, count_rows


def read(
    where: Location,
    key: str | None = None,
    shape: tuple[int, int] | None = None,
    index_col: Column | None = None,
    header: bool | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    comment: str | None = None,
) -> Stored:
    file, options = File(where), TextOptions(header, sep, decimal, comment)
    size = file.size * (8 if where.compression else 1)
    if key is not None or shape is not None:
        if index_col is not None:
            raise InputError("index_col does not apply to triples")
        text = describe_triples(file, options, key)
        return Stored(whole_if_small(size, _sparse_blocks(text, shape, scanner(size))))
    layout, labels = dense_layout(file, options, index_col)
    literal = index_col is False or sep is not None
    table = layout.table(
        layout.width - (labels is not None),
        [k for k in range(layout.width) if k != labels],
        leading=() if labels is None else (*range(labels), SKIPPED),
        empty_rows="skip" if labels is not None else "read" if literal else "refuse",
    )
    body = layout.body(table, named=False) or 0
    names = layout.names and [str(name) for k, name in enumerate(layout.names) if k != labels]
    blocks = whole_if_small(size, _blocks(file, table, body, scanner(size)))
    return Stored(blocks, partial(_labels, file, table, body, names))


def _sparse_blocks(text: EdgeText, shape: Any, scan: Scan) -> Blocks:
    where = text.file.where
    spans = (
        [] if text.body is None else byte_spans(text.file, text.body, block_count(text.file.size))
    )
    readers = [partial(_triples, text, span, batch_length()) for span in spans]
    sizes = (None, None) if shape is None else matrix_shape(where, shape)
    return from_batches("read-csv", where, readers, np.dtype(float), sizes, scan)


def _triples(text: EdgeText, span: Span, length: int, count: int) -> Iterator[Parcel]:
    for batch in text.edges(span, length, None):
        yield (batch if len(batch) == 3 else (*batch, np.ones(len(batch[0]))))[:count]


def _blocks(file: File, table: Table, body: int, scan: Scan) -> Blocks:
    dtype = np.dtype(float)
    spans = byte_spans(file, body, block_count(file.size))
    counts = scan("count-rows", [Task(None, count_rows, file, span, table) for span in spans])
    if not any(counts):
        raise file.error("it has no line of numbers")
    nbytes = 8 * sum(counts) * table.width
    most = max(1, -(-sum(counts) // block_count(nbytes)))
    if file.sequential or max(counts) > 2 * most:  # Each span then makes several blocks.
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
    file: File, table: Table, body: int, names: list[str] | None, axis: int
) -> np.ndarray | None:
    if axis == 1:
        return None if names is None else as_labels(names)
    if not table.leading:
        return None
    labels = []
    for line in lines(file, (body, None)):
        try:
            if (fields := table.fields(line.text, named=False)) is not None:
                labels.append(fields[len(table.leading) - 1])
        except (ValueError, IndexError) as error:
            raise error_at(file, line.start, error) from None
    return as_labels(labels)


def write(blocks: Blocks, stream: BinaryIO, separator: str) -> None:
    """Write a dense, real matrix, with no header."""
    in_order = dense_in_order(blocks, axis=0)
    first = next(in_order)
    if blocks.dtype.kind != "f" and _may_seem_labelled(first):
        stream.write(b"+")  # No header or index starts so, and every reader of numbers allows it.
    write_text(dense_jobs(chain([first], in_order), blocks.shape[1], separator, True), stream)


def _may_seem_labelled(top: np.ndarray) -> bool:
    """Whether integers that start like this could be taken for a header or for row numbers."""
    if int(top[0, 0]) in YEARS:
        return top.shape[1] > 1 and int(top[0, 1]) in YEARS
    return bool(top[0, 0] == 0 and (min(top.shape) < 2 or top[0, 1] == 1 or top[1, 0] == 1))
