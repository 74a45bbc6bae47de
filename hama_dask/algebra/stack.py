"""Matrices joined along an axis."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from dask.task_spec import List, Task

from ..blocks.graphs import Chunks, Node, edges
from ..blocks.grid import Blocks, derived, overlaps
from ..blocks.sizes import row_chunks
from ..kernels.blocks import join
from .convert import convert
from .parking import apart
from .rechunk import alignable, recount, regrouped


def concatenate(parts: Sequence[Blocks], axis: int) -> Blocks:
    """One below the other for axis 0, or side by side for 1. Sparse if any of them is."""
    dtype = np.result_type(*(part.dtype for part in parts))
    sparse = any(part.sparse for part in parts)
    parts = [part for part in parts if part.shape[axis]] or parts[:1]
    parts = [regrouped(convert(part, dtype, sparse)) for part in parts]
    if axis == 0:
        same = len({part.chunks[1] for part in parts}) == 1
        columns = parts[0].chunks[1] if same else parts[0].shape[1:]
        own = [
            (
                part.chunks[0]
                if same or part.grid[1] == 1
                else row_chunks(part.shape, part.nbytes)[0],
                columns,
            )
            for part in parts
        ]
        chunks: Chunks = sum((rows for rows, _ in own), ()), columns
    else:  # Row blocks, which is what consumers want.
        shape = parts[0].shape[0], sum(part.shape[1] for part in parts)
        chunks = row_chunks(shape, sum(part.nbytes for part in parts))
        if all(part.chunks[0] == parts[0].chunks[0] for part in parts) and parts[0].grid[0] >= len(
            chunks[0]
        ):
            chunks = parts[0].chunks[0], chunks[1]
        own = [(chunks[0], part.shape[1:]) for part in parts]
    parts = list(map(alignable, parts, own))
    if axis == 1:
        parts = [
            apart(x, (y for y in parts if y is not x), cut)
            for x, cut in zip(parts, own, strict=True)
        ]
    counts = list(map(recount, parts, own))
    nnz = None
    if all(count is not None for count in counts):
        nnz = np.vstack(counts) if axis == 0 else np.sum(counts, axis=0)  # type: ignore[arg-type]
    exact = all(part.exact and part.chunks == cut for part, cut in zip(parts, own, strict=True))
    make = partial(_joined, parts, edges(part.shape[axis] for part in parts).tolist(), axis)
    return derived(
        ("vstack", "hstack")[axis], chunks, dtype, sparse, make, parts, nnz=nnz, exact=exact
    )


def _joined(
    parts: Sequence[Blocks], cuts: list[int], axis: int, rows: slice, columns: slice
) -> Node:
    if rows.start == rows.stop or columns.start == columns.stop:
        return parts[0].region(rows, columns)
    if axis == 0:
        grid = [List(parts[n].region(span, columns)) for n, span in overlaps(cuts, rows)]
    else:
        grid = [List(*(parts[n].region(rows, span) for n, span in overlaps(cuts, columns)))]
    return Task(None, join, List(*grid))
