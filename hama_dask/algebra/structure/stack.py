"""Matrices joined along an axis."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from dask.task_spec import List, Task

from ...blocks.counts import Counts
from ...blocks.graphs import Chunks, Node, boundaries
from ...blocks.grid import Blocks
from ...blocks.ranges import overlaps
from ...blocks.sizes import dense_row_chunks, is_long_row, row_chunks
from ...blocks.source import derived
from ...blocks.tiling import merged, recount
from ...kernels.sparse.blocks import join
from ..layout.convert import convert
from ..layout.holding import for_one_pass
from ..layout.rechunk import alignable, regrouped
from ..layout.transpose import transpose


def concatenate(operands: Sequence[Blocks], axis: int) -> Blocks:
    """One below the other for axis 0, or side by side for 1. Sparse if any of them is."""
    dtype = np.result_type(*(x.dtype for x in operands))
    sparse = any(x.sparse for x in operands)
    operands = [x for x in operands if x.shape[axis]] or operands[:1]
    operands = [merged(regrouped(convert(x, dtype, sparse))) for x in operands]
    if axis == 1 and not sparse and is_long_row(sum(x.shape[1] for x in operands), dtype):
        return transpose(concatenate([transpose(x) for x in operands], 0))
    chunks, shares = (_stacked_chunks, _side_by_side_chunks)[axis](operands)
    operands = list(map(alignable, operands, shares))
    pairs = list(zip(operands, shares, strict=True))
    if axis == 1:
        operands = [for_one_pass(x, (y for y in operands if y is not x)) for x in operands]
    counts: list[Any] = [recount(x, share) for x, share in pairs]
    nnz = None
    if all(count is not None for count in counts):
        nnz = np.vstack(counts) if axis == 0 else np.sum(counts, axis=0)
    exact = all(x.exact and x.chunks == share for x, share in pairs)
    make = partial(_joined, operands, boundaries(x.shape[axis] for x in operands).tolist(), axis)
    label = "hstack" if axis else "vstack"
    return derived(label, chunks, dtype, sparse, make, operands, Counts.exact_if(exact, nnz))


def _stacked_chunks(operands: Sequence[Blocks]) -> tuple[Chunks, list[Chunks]]:
    """The result's chunks, and those that each operand is taken in."""
    same = len({x.chunks[1] for x in operands}) == 1
    lead = min(operands, key=lambda x: x.steady)  # A lazy operand costs the most to cut anew.
    same = same or (not lead.sparse and is_long_row(lead.shape[1], lead.dtype))
    widths = lead.chunks[1] if same else lead.shape[1:]
    heights = [
        x.chunks[0] if same or x.grid[1] == 1 else row_chunks(x.shape, x.nbytes)[0]
        for x in operands
    ]
    return (tuple(chain(*heights)), widths), [(own, widths) for own in heights]


def _side_by_side_chunks(operands: Sequence[Blocks]) -> tuple[Chunks, list[Chunks]]:
    """The same, in row blocks, which is what consumers want."""
    first = operands[0]
    shape = first.shape[0], sum(x.shape[1] for x in operands)
    cut_up = row_chunks if first.sparse or not all(x.steady for x in operands) else dense_row_chunks
    heights, widths = cut_up(shape, sum(x.nbytes for x in operands))
    if all(x.chunks[0] == first.chunks[0] for x in operands) and first.grid[0] >= len(heights):
        heights = first.chunks[0]
    return (heights, widths), [(heights, x.shape[1:]) for x in operands]


def _joined(
    operands: Sequence[Blocks], cuts: list[int], axis: int, rows: slice, columns: slice
) -> Node:
    if rows.start == rows.stop or columns.start == columns.stop:
        return operands[0].region(rows, columns)
    if axis == 0:
        grid = [List(operands[n].region(span, columns)) for n, span in overlaps(cuts, rows)]
    else:
        grid = [List(*(operands[n].region(rows, span) for n, span in overlaps(cuts, columns)))]
    return Task(None, join, List(*grid))
