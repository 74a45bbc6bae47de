"""Ranges of rows or columns, and the chunks that they fall in."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from dask.task_spec import List, Task

from ..kernels.sparse.blocks import cut, join
from .graphs import Node


def spans(sizes: Sequence[int]) -> list[slice]:
    """The range of each chunk."""
    return [slice(start, stop) for start, stop in pairwise([0, *accumulate(sizes)])]


def extent(rows: slice, columns: slice) -> tuple[int, int]:
    return rows.stop - rows.start, columns.stop - columns.start


def overlapped(boundaries: Sequence[int], span: slice) -> range:
    """The chunks that a nonempty range touches."""
    return range(bisect_right(boundaries, span.start) - 1, bisect_left(boundaries, span.stop))


def overlaps(boundaries: Sequence[int], span: slice) -> list[tuple[int, slice]]:
    """Each chunk that holds some of a range, and which of that chunk's positions."""
    return [
        (
            k,
            slice(
                max(span.start - boundaries[k], 0),
                min(span.stop, boundaries[k + 1]) - boundaries[k],
            ),
        )
        for k in overlapped(boundaries, span)
        if boundaries[k] < boundaries[k + 1]
    ]


def assemble(
    boundaries: tuple[list[int], list[int]],
    block: Callable[[int, int], Node],
    rows: slice,
    columns: slice,
) -> Node:
    """A nonempty range, cut from the blocks that it overlaps."""
    across = overlaps(boundaries[1], columns)
    grid = [
        [Task(None, cut, block(i, j), down, span) for j, span in across]
        for i, down in overlaps(boundaries[0], rows)
    ]
    if len(grid) == 1 and len(across) == 1:
        return grid[0][0]
    return Task(None, join, List(*(List(*row) for row in grid)))
