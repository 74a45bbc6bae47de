"""Where a format's decoder puts its entries: in a list of triples, or straight into CSR rows."""

from typing import Any, NamedTuple

import numpy as np

from ..jit import inlined_kernel, kernel

Array = np.ndarray


class Sink(NamedTuple):
    """With no ``cursor`` it lists triples. With no ``columns`` it counts each row's entries in
    ``cursor``. With both, it places each entry at its row's cursor."""

    cursor: Array
    rows: Array
    columns: Array
    values: Array


@inlined_kernel
def _put(sink: Sink, count: int, row: int, column: int, value: Any) -> int:
    at = np.uint64(count)
    if len(sink.cursor):
        at = np.uint64(sink.cursor[np.uint64(row)])
        sink.cursor[np.uint64(row)] += 1
    else:
        sink.rows[at] = row
    if len(sink.columns):
        sink.columns[at], sink.values[at] = column, value
    return count + 1


@inlined_kernel
def put(sink: Sink, count: int, row: int, column: int, value: Any, mirrored: bool) -> int:
    """Add a stored entry to the ``count`` so far, and give the new count. See ``triangle``."""
    if not mirrored:
        return _put(sink, count, row, column, value)
    if row == column:
        return _put(sink, count, row, column, value + value)
    return _put(sink, _put(sink, count, row, column, value), column, row, value)


@kernel
def put_all(sink: Sink, rows: Array, columns: Array, values: Array) -> int:
    for k in range(len(rows)):
        _put(sink, k, rows[k], columns[k], values[k])
    return len(rows)
