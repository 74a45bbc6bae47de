"""Sparse matrices from their diagonals."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List, Task

from ...blocks.counts import Counts
from ...blocks.from_arrays import from_dask
from ...blocks.graphs import Node
from ...blocks.grid import Blocks, stored_bytes, tiled
from ...blocks.ranges import extent, spans
from ...blocks.sizes import parse_chunks, row_chunks
from ...blocks.source import Readable
from ...kernels.gallery.bands import banded_block
from ..layout.reuse import reusable
from ..layout.snapshot import snapshot

# The share of the budget that the copies of all the diagonals may take in memory.
_COPIES_SHARE = 0.3


def length(shape: tuple[int, int], offset: int) -> int:
    """The entries on a diagonal; negative if it lies outside."""
    return min(shape[0] + min(offset, 0), shape[1] - max(offset, 0))


def from_diagonals(
    diagonals: Mapping[int, np.ndarray | da.Array],
    shape: tuple[int, int],
    dtype: np.dtype,
    chunks: Any,
) -> Blocks:
    """Each offset has a vector of its diagonal's length, or one value to repeat."""
    lines = {
        offset: _column(diagonals[offset], length(shape, offset), _COPIES_SHARE / len(diagonals))
        for offset in sorted(diagonals)
        if length(shape, offset) > 0
    }
    entries = sum(length(shape, offset) for offset in lines)
    if chunks is None:
        chunks = row_chunks(shape, stored_bytes(shape, dtype, entries))
    chunks = parse_chunks(chunks, shape, dtype)
    grid = product(*map(spans, chunks))
    lengths = [sum(max(0, _crossing(offset, *tile)[1]) for offset in lines) for tile in grid]
    nnz = np.reshape(lengths, (len(chunks[0]), len(chunks[1])))
    make = partial(_block, lines, dtype)
    inputs = [line for line in lines.values() if isinstance(line, Blocks)]
    exact = all(isinstance(line, np.ndarray) and line.all() for line in diagonals.values())
    counts = Counts.exact_if(exact, nnz)
    return tiled("diagonals", chunks, dtype, True, make, inputs, None, counts, Readable(make))


def _column(line: Any, size: int, share: float) -> Any:
    if isinstance(line, da.Array):
        return reusable(from_dask(da.broadcast_to(line, (size,)), new_axis=1))
    return line.reshape(()).copy() if line.size == 1 else snapshot(line[:, None], share=share)


def _crossing(offset: int, rows: slice, columns: slice) -> tuple[int, int]:
    """A diagonal's offset within a range, and its length there."""
    local = offset + rows.start - columns.start
    return local, length(extent(rows, columns), local)


def _block(lines: Mapping[int, Any], dtype: np.dtype, rows: slice, columns: slice) -> Node:
    bands = []
    for offset, line in lines.items():
        local, size = _crossing(offset, rows, columns)
        if size > 0:
            start = rows.start + max(0, -local) - max(0, -offset)
            values = line.region(slice(start, start + size)) if isinstance(line, Blocks) else line
            bands.append(List(local, size, values))
    return Task(None, banded_block, extent(rows, columns), dtype, List(*bands))
