"""Scaling the columns of a sparse matrix by a row that is too long to hold."""

from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import List, Task

from ..blocks.graphs import Node, deferred
from ..blocks.grid import Blocks, derived, spans
from ..blocks.sizes import block_count, even_chunks
from ..blocks.tiling import merged
from ..kernels.blocks import cast, with_values
from ..kernels.csr import Block
from ..kernels.selection import look_up_panel, without_zeros
from .alignment import stretch
from .parking import apart
from .rechunk import regrouped
from .reuse import reusable


def with_long_row(ufunc: np.ufunc, dtype: np.dtype, left: Blocks, right: Blocks) -> Blocks:
    """Either operand may be the row. Each task reads it a panel at a time."""
    blocks, row = (left, reusable(right)) if left.sparse else (right, reusable(left))
    blocks = apart(merged(regrouped(blocks)), [stretch(row, blocks.shape, False)])
    make = partial(_region_with_long_row, ufunc, dtype, blocks, row, not left.sparse)
    label, chunks = f"{ufunc.__name__}-entries", blocks.chunks
    return derived(label, chunks, dtype, True, make, [blocks, row], nnz=blocks.nnz)


def _region_with_long_row(
    ufunc: np.ufunc, dtype: np.dtype, blocks: Blocks, row: Blocks, reflected: bool,
    rows: slice, columns: slice,
) -> Node:  # fmt: skip
    panels = []
    for at in spans(even_chunks(columns.stop - columns.start, block_count(row.nbytes / 2))):
        own = slice(columns.start + at.start, columns.start + at.stop)
        panels.append(List(at, deferred(row.region(slice(0, 1), own))))
    region = blocks.region(rows, columns)
    return Task(None, _combine_by_panels, ufunc, dtype, region, List(*panels), row.dtype, reflected)


def _combine_by_panels(
    ufunc: np.ufunc, dtype: np.dtype, block: Block, panels: list[Any], kind: Any, reflected: bool
) -> Block:
    found = np.empty(len(block.data), kind)
    low, high = block.indices.min(initial=block.shape[1]), block.indices.max(initial=-1)
    for span, load in panels:
        if span.start <= high and low < span.stop:
            look_up_panel(block, load(), span.start, found)
    values = ufunc(found, block.data) if reflected else ufunc(block.data, found)
    return without_zeros(with_values(block, cast(values, dtype)))
