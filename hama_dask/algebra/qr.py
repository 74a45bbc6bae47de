"""The QR factors of a tall matrix, by a tree over its row blocks, in one pass."""

from collections.abc import Sequence
from math import ceil
from operator import getitem

import numpy as np
from dask.task_spec import List, Task

from ..blocks.budget import allowance, require
from ..blocks.graphs import Stages
from ..blocks.grid import Blocks, from_nodes, stored_bytes
from ..blocks.machine import threads_per_process
from ..blocks.ranges import spans
from ..blocks.sizes import block_count, even_chunks
from ..blocks.tiling import coalesced, subdivided
from ..kernels.dense import householder
from ..shuffle.spill import spilled
from .layout.holding import fits, for_one_pass
from .layout.rechunk import alignable, regrouped

# A task has at least this many rows for each column, so that each level of the tree is shorter.
_TALL = 4
# A task holds its block, the reflectors and Q; and some triangles wait beside it.
_COPIES = 5


def least_room(width: int, dtype: np.dtype) -> int:
    """The bytes that a process needs to factor a matrix of this width."""
    return _COPIES * _TALL * width * width * dtype.itemsize * threads_per_process()


def triangle(parts: Sequence[Blocks], dtype: np.dtype) -> Blocks:
    """R of some matrices side by side, with no negative value on its diagonal."""
    parts, heights = _in_rows(parts, dtype)
    stages, width = Stages(), sum(part.shape[1] for part in parts)
    nodes = [
        Task(None, householder.triangle, List(*(part.region(rows) for part in parts)), dtype)
        for rows in spans(heights)
    ]
    root = stages.reduce(("factor-blocks", "factor-triangles"), nodes, _joint_triangle)
    node, chunks = Task(None, _positive, root), ((min(sum(heights), width),), (width,))
    return from_nodes("triangle", chunks, dtype, False, [node], parts, stages)


def factors(blocks: Blocks, dtype: np.dtype) -> tuple[Blocks, Blocks]:
    """Q and R. Each strip is Q₁R₁; then the stacked R₁ are Q₂R, so Q is Q₁ times rows of Q₂."""
    [blocks], heights = _in_rows([blocks], dtype)
    stages, width = Stages(), blocks.shape[1]
    tasks = (Task(None, householder.reflect, blocks.region(rows), dtype) for rows in spans(heights))
    pairs = [stages.add("factor-blocks", task) for task in tasks]

    def stacked(label: str, which: int) -> Blocks:
        nodes = (Task(None, getitem, pair, which) for pair in pairs)
        chunks = tuple(householder.heights(height, width)[which] for height in heights), (width,)
        made = from_nodes(label, chunks, dtype, False, nodes, [blocks], stages)
        return _waiting(made)

    reflectors, triangles = stacked("reflectors", 0), stacked("triangles", 1)
    if len(heights) == 1 and triangles.shape[0] <= width:
        upper, r = _signed(triangles)
    else:
        upper, r = factors(triangles, dtype)
    upper = _waiting(upper)
    nodes = (
        Task(None, householder.expand, reflectors.region(own), height, upper.region(share))
        for own, height, share in zip(
            spans(reflectors.chunks[0]), heights, spans(triangles.chunks[0]), strict=True
        )
    )
    chunks = heights, upper.shape[1:]
    return from_nodes("q", chunks, dtype, False, nodes, [reflectors, upper]), r


def _waiting(blocks: Blocks) -> Blocks:
    """A matrix that must wait for the top of the tree: in scratch, unless it fits."""
    return blocks if fits(blocks) else spilled(blocks)


def _signed(triangle: Blocks) -> tuple[Blocks, Blocks]:
    """The factors of one triangle: a diagonal of signs, and the triangle with those taken out."""
    rank, dtype = triangle.shape[0], triangle.dtype
    whole = triangle.region(slice(0, rank))
    q, r = Task(None, np.diag, Task(None, _signs, whole)), Task(None, _positive, whole)
    return (
        from_nodes("signs", ((rank,), (rank,)), dtype, False, [q], [triangle]),
        from_nodes("triangle", triangle.chunks, dtype, False, [r], [triangle]),
    )


def _in_rows(parts: Sequence[Blocks], dtype: np.dtype) -> tuple[list[Blocks], tuple[int, ...]]:
    """The matrices, ready to be taken in the row blocks that are given with them."""
    parts = list(map(regrouped, parts))
    lead, rows, width = parts[0], parts[0].shape[0], sum(part.shape[1] for part in parts)
    need = min(least_room(width, dtype), _COPIES * stored_bytes((rows, width), dtype, None))
    require(need, allowance(), f"the QR factorisation of {width:,} columns")
    height = max(_TALL * width, ceil(rows / block_count(stored_bytes((rows, width), dtype, None))))
    if lead.stored.at_hand or lead.grid[1] > 1:
        heights = even_chunks(rows, ceil(rows / height))
    else:
        heights = subdivided(lead.chunks[0], np.round(np.array(lead.chunks[0]) / height))
        heights = coalesced(heights, height)
    if sum(min(size, width) for size in heights) > rows / 2:  # The tree would not narrow.
        heights = even_chunks(rows, rows // (_TALL * width))
    heights = tuple(filter(None, heights))
    parts = [alignable(part, (heights, part.shape[1:])) for part in parts]
    return [for_one_pass(part, (x for x in parts if x is not part)) for part in parts], heights


def _joint_triangle(triangles: list[np.ndarray]) -> np.ndarray:
    return householder.triangle([np.concatenate(triangles)], triangles[0].dtype)


def _signs(r: np.ndarray) -> np.ndarray:
    return np.where(r.diagonal().real < 0, -1, 1).astype(r.dtype)


def _positive(r: np.ndarray) -> np.ndarray:
    return np.triu(r * _signs(r)[:, None])
