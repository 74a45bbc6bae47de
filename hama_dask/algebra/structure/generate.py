"""Matrices that any task can make any range of, from a rule."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import Task

from ...blocks.counts import Counts
from ...blocks.graphs import Node
from ...blocks.grid import Blocks, spread, stored_bytes, tiled
from ...blocks.ranges import extent
from ...blocks.sizes import dense_row_chunks, parse_chunks, row_chunks
from ...blocks.source import Readable
from ...kernels.sparse.blocks import cut, empty_block
from ...kernels.sparse.csr import Block


def generate(
    label: str,
    shape: tuple[int, int],
    dtype: Any,
    make: Callable[[slice, slice], Block],
    chunks: Any = None,
    entries: float | None = None,
    before: Callable[[int], int] | None = None,
) -> Blocks:
    """Blocks made by ``make(rows, columns)``: sparse with about ``entries``, or else dense.

    ``before(i)`` is the exact number of entries above row i, where that is known.
    """
    dtype = np.dtype(dtype)
    if chunks is None:
        cut_up = dense_row_chunks if entries is None else row_chunks
        chunks = cut_up(shape, stored_bytes(shape, dtype, entries))
    chunks = parse_chunks(chunks, shape, dtype)
    nnz, exact = None if entries is None else spread(entries, chunks), entries == 0
    if before is not None and len(chunks[1]) == 1:
        ends = [before(int(stop)) for stop in np.cumsum(chunks[0])]
        nnz, exact = np.diff([0, *ends])[:, None], True
    window, counts = partial(_window, make), Counts.exact_if(exact, nnz)
    sparse = entries is not None
    return tiled(label, chunks, dtype, sparse, window, counts=counts, source=Readable(window))


def _window(make: Callable[[slice, slice], Block], rows: slice, columns: slice) -> Node:
    return Task(None, make, rows, columns)


def zeros(shape: tuple[int, int], dtype: np.dtype, sparse: bool, chunks: Any = None) -> Blocks:
    return generate(
        "zeros", shape, dtype, partial(_zeros, dtype, sparse), chunks, 0 if sparse else None
    )


def _zeros(dtype: np.dtype, sparse: bool, rows: slice, columns: slice) -> Block:
    return empty_block(extent(rows, columns), dtype, sparse)


def from_rows(make: Callable[..., Block], *arguments: Any) -> Callable[[slice, slice], Block]:
    """A rule for any range, from ``make(*arguments, rows)``, which makes whole rows."""
    return partial(_cut_rows, partial(make, *arguments))


def _cut_rows(make: Callable[[slice], Block], rows: slice, columns: slice) -> Block:
    return cut(make(rows), slice(0, rows.stop - rows.start), columns)
