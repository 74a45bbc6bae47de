"""Writing Matrix Market."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import BinaryIO

import numpy as np

from ...blocks.grid import Blocks
from ...kernels.printing import printed
from ..arrays import CSR_ARRAYS
from ..in_order import dense_in_order, sparse_in_order
from .printer import JOB_LENGTH, Job, dense_jobs, printed_dtype, write_text

_FIELDS = {"f": "real", "c": "complex", "i": "integer", "u": "unsigned-integer"}


def write(blocks: Blocks, stream: BinaryIO) -> None:
    kind, (rows, columns) = printed_dtype(blocks.dtype).kind, blocks.shape
    layout = "coordinate" if blocks.sparse else "array"
    stream.write(f"%%MatrixMarket matrix {layout} {_FIELDS[kind]} general\n".encode())
    if blocks.sparse:
        with sparse_in_order(blocks) as (each, counts):
            stream.write(f"{rows} {columns} {sum(counts)}\n".encode())
            write_text(_sparse_jobs(each(*CSR_ARRAYS)), stream)
    else:
        stream.write(f"{rows} {columns}\n".encode())
        strips = (strip.T for strip in dense_in_order(blocks, axis=1))
        write_text(dense_jobs(strips, 2 if kind == "c" else 1, " "), stream)


def _sparse_jobs(strips: Iterable[list[np.ndarray]]) -> Iterator[Job]:
    top = 0
    for data, indices, indptr in strips:
        for start in range(0, len(data), JOB_LENGTH):
            span = slice(start, min(start + JOB_LENGTH, len(data)))
            yield partial(_entries_text, top, data, indices, indptr, span)
        top += len(indptr) - 1


def _entries_text(
    top: int, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, span: slice
) -> memoryview:
    values = np.ascontiguousarray(data[span], printed_dtype(data.dtype))
    ends = np.array([span.start, span.stop - 1], indptr.dtype)
    first, last = np.searchsorted(indptr, ends, "right")
    lengths = np.diff(indptr[first - 1 : last + 1].clip(span.start, span.stop))
    table = np.empty((len(values), 2 + values.itemsize // 8), np.int64)
    table[:, 0] = np.repeat(np.arange(top + first, top + last + 1), lengths)
    np.add(indices[span], np.int64(1), out=table[:, 1])
    table[:, 2:] = values.view(np.int64).reshape(len(values), -1)
    kind = values.dtype.kind
    return printed(table, table.shape[1], 0, 3 if kind in "iu" else 2, kind == "u", " ")
