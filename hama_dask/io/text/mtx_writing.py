"""Writing Matrix Market."""

from functools import partial
from typing import BinaryIO

import numpy as np

from ...blocks.grid import Blocks
from ...kernels.text.printing import printed
from ..arrays import CSR_ARRAYS
from ..file import Location
from ..in_order import dense_in_order, sparse_in_order, triples_in_order
from ..output import new_file
from ..stored import StoredMatrix
from .printer import JOB_LENGTH, dense_jobs, printed_dtype, write_text

_FIELDS = {"f": "real", "c": "complex", "i": "integer", "u": "unsigned-integer"}


def write(matrix: StoredMatrix, where: Location, overwrite: bool) -> None:
    with new_file(where, overwrite) as stream:
        _write(matrix.blocks, stream)


def _write(blocks: Blocks, stream: BinaryIO) -> None:
    kind, (rows, columns) = printed_dtype(blocks.dtype).kind, blocks.shape
    layout = "coordinate" if blocks.sparse else "array"
    stream.write(f"%%MatrixMarket matrix {layout} {_FIELDS[kind]} general\n".encode())
    if blocks.sparse:
        with sparse_in_order(blocks) as (each, counts):
            stream.write(f"{rows} {columns} {sum(counts)}\n".encode())
            batches = triples_in_order(each(*CSR_ARRAYS), JOB_LENGTH)
            write_text((partial(_entries_text, *batch) for batch in batches), stream)
    else:
        stream.write(f"{rows} {columns}\n".encode())
        by_column = (block.T for block in dense_in_order(blocks, axis=1))
        write_text(dense_jobs(by_column, 2 if kind == "c" else 1, " ", marked=False), stream)


def _entries_text(rows: np.ndarray, columns: np.ndarray, data: np.ndarray) -> memoryview:
    values = np.ascontiguousarray(data, printed_dtype(data.dtype))
    table = np.empty((len(values), 2 + values.itemsize // 8), np.int64)
    np.add(rows, np.int64(1), out=table[:, 0])
    np.add(columns, np.int64(1), out=table[:, 1])
    table[:, 2:] = values.view(np.int64).reshape(len(values), -1)
    kind = values.dtype.kind
    integers = 3 if kind in "iu" else 2
    return printed(table, table.shape[1], 0, integers, kind == "u", " ", marked=False)
