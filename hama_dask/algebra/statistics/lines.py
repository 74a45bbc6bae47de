"""The tasks that find a statistic of each row or each column."""

from typing import Any

import numpy as np
from dask.task_spec import List, Task

from ...blocks.graphs import Node, Stages, boundaries, constant, deferred
from ...blocks.grid import Blocks
from ...blocks.machine import thread_count
from ...blocks.ranges import overlaps, spans
from ...blocks.sizes import even_chunks, task_room
from ...blocks.tiling import (
    Tile,
    coalesced,
    groups_sharing_reads,
    merged,
    subdivided,
    task_groups,
    tiles,
    working_chunks,
)
from ...kernels.summaries.statistics import Statistic, Total
from ..layout.regroup import transposed_rows
from ..layout.reuse import reusable

# States of up to this many bytes are cheaper to keep whole than to split among tasks.
_SHORT = 1 << 20
# A statistic other than a sum holds up to this many copies of its states while it adds a block.
_COPIES = 5
# Regrouping a sparse matrix by columns costs about as much as this many passes over it.
_MOST_PASSES = 12
# The shares of a task's room for states: where partial ones wait in a tree; the same for lazy
# blocks, of which more wait; and where one task alone makes them.
_TREE_SHARE, _LAZY_TREE_SHARE, _ALONE_SHARE = 1 / 4, 1 / 10, 1 / 5


def line_states(
    blocks: Blocks, axis: int, statistic: Statistic, stages: Stages
) -> tuple[Blocks, tuple[int, ...], list[Node]]:
    """The operand as used, the chunks of its lines, and a node for the states of each chunk.

    A line is a row or a column. Its state is what the statistic knows of it so far, such as a sum.
    """
    kept, each = (
        1 - axis,
        statistic.state.itemsize * (1 if isinstance(statistic, Total) else _COPIES),
    )
    if blocks.sparse and axis == 0 and _passes(blocks.shape[1] * each) > _MOST_PASSES:
        blocks, axis, kept = transposed_rows(blocks), 1, 0
    blocks, sizes, alone = _line_chunks(blocks, kept, each)
    nodes, cuts = [], boundaries(sizes).tolist()
    crossing: list[list[Tile]] = [[] for _ in sizes]
    for tile in tiles(blocks, empty=statistic.sees_empty):
        for number, within in overlaps(cuts, tile[kept]):
            span = slice(cuts[number] + within.start, cuts[number] + within.stop)
            crossing[number].append((span, tile[1]) if kept == 0 else (tile[0], span))
    for span, shares in zip(spans(sizes), crossing, strict=True):
        size, regions = span.stop - span.start, [blocks.region(*share) for share in shares]
        if alone:
            groups = [list(range(len(regions)))]
        elif len(regions) == 1 or size * each * len(regions) < max(blocks.nbytes, _SHORT):
            regions, groups = groups_sharing_reads(blocks, regions)
        else:  # States for each block would cost more than reading it again.
            groups = task_groups(blocks, regions)
        steps = [
            List(deferred(region), constant((share[axis].start, share[kept].start - span.start)))
            for region, share in zip(regions, shares, strict=True)
        ]
        states = [
            Task(None, _add_blocks, statistic, axis, size, List(*(steps[n] for n in batch)))
            for batch in groups or [[]]
        ]
        labels = f"{statistic.name}-of-blocks", f"{statistic.name}-of-several"
        nodes.append(stages.reduce(labels, states, statistic.merge))
    return blocks, sizes, nodes


def _line_chunks(blocks: Blocks, axis: int, each: int) -> tuple[Blocks, tuple[int, ...], bool]:
    """The operand, the chunks of its lines, and whether one task alone must make each chunk."""
    # Unless the matrix is in memory, a chunk of row sums must need only its own rows.
    blocks = blocks if blocks.in_memory else merged(blocks)
    sizes = tuple(filter(None, working_chunks(blocks, blocks.nbytes)[axis])) or (0,)
    if blocks.in_memory and len(sizes) > thread_count():
        sizes = coalesced(sizes, _SHORT / each)
    nbytes = max(sizes) * each
    if nbytes <= _SHORT or nbytes <= task_room() * (
        _TREE_SHARE if blocks.steady else _LAZY_TREE_SHARE
    ):
        return blocks, sizes, False
    if axis == 0 and blocks.grid[1] == 1:  # A task can read just its own rows of a block.
        return blocks, subdivided(sizes, np.array([_passes(n * each) for n in sizes])), True
    count = max(_passes(sum(sizes) * each), thread_count())
    return reusable(blocks), even_chunks(sum(sizes), count), True


def _passes(nbytes: int) -> int:
    """Among how many tasks to divide states of these bytes."""
    return -(-nbytes // max(_SHORT, int(_ALONE_SHARE * task_room())))


def _add_blocks(statistic: Statistic, axis: int, size: int, steps: list[Any]) -> np.ndarray:
    states = statistic.start(size)
    for load, (first, start) in steps:
        block = load()
        statistic.add(block, axis, first, states[start : start + block.shape[1 - axis]])
    return states
