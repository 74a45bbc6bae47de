"""Scaling the columns of a sparse matrix by a row that is too long to hold."""

from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import List, Task

from ...blocks.counts import Counts
from ...blocks.graphs import Node, deferred
from ...blocks.grid import Blocks
from ...blocks.ranges import spans
from ...blocks.sizes import block_count, even_chunks
from ...blocks.source import derived
from ...blocks.tiling import merged
from ...kernels.sparse.blocks import cast, with_values
from ...kernels.sparse.csr import Block
from ...kernels.sparse.selection import look_up_panel, without_zeros
from ..layout.holding import for_one_pass
from ..layout.rechunk import regrouped
from ..layout.reuse import reusable
from .alignment import stretch


def with_long_row(ufunc: np.ufunc, dtype: np.dtype, left: Blocks, right: Blocks) -> Blocks:
    """Either operand may be the row. Each task reads it a panel at a time."""
    blocks, row = (left, reusable(right)) if left.sparse else (right, reusable(left))
    blocks = for_one_pass(merged(regrouped(blocks)), [stretch(row, blocks.shape, False)])
    # All tasks share these nodes, or the graph would grow as the square of the matrix.
    ranges = spans(even_chunks(row.shape[1], block_count(row.nbytes / 2)))
    panels = List(*(List(span, deferred(row.region(slice(0, 1), span))) for span in ranges))
    combine = partial(_combine_by_panels, ufunc, dtype, row.dtype, not left.sparse)
    make, label = partial(_region, combine, blocks, panels), f"{ufunc.__name__}-entries"
    return derived(
        label, blocks.chunks, dtype, True, make, [blocks, row], counts=Counts(blocks.nnz)
    )


def _region(combine: Any, blocks: Blocks, panels: Node, rows: slice, columns: slice) -> Node:
    return Task(None, combine, blocks.region(rows, columns), columns.start, panels)


def _combine_by_panels(
    ufunc: np.ufunc, dtype: np.dtype, row_dtype: np.dtype, reflected: bool,
    block: Block, left: int, panels: list[Any],
) -> Block:  # fmt: skip
    found = np.empty(len(block.data), row_dtype)
    low, high = block.indices.min(initial=block.shape[1]), block.indices.max(initial=-1)
    for span, load in panels:
        if span.start - left <= high and low < span.stop - left:
            look_up_panel(block, load(), span.start - left, found)
    values = ufunc(found, block.data) if reflected else ufunc(block.data, found)
    return without_zeros(with_values(block, cast(values, dtype)))
