"""The QR factors of a tall matrix, by a tree over its row blocks, in one pass."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from dask.task_spec import List, Task

from ..blocks.budget import ALWAYS_ALLOWED, budget, require
from ..blocks.graphs import Node, Stages
from ..blocks.grid import Blocks, stored_bytes, tiled
from ..blocks.machine import threads_per_process
from ..blocks.ranges import spans
from ..blocks.sizes import block_count, even_chunks
from ..blocks.tiling import coalesced, subdivided
from ..kernels.blas import single_threaded_blas
from ..kernels.dense import householder
from ..kernels.sparse.csr import Block
from ..shuffle.spill import spilled
from .holding import fits, for_one_pass
from .rechunk import alignable, regrouped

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
    return tiled("triangle", chunks, dtype, False, lambda *_: node, parts, stages)


def factors(blocks: Blocks, dtype: np.dtype) -> tuple[Blocks, Blocks]:
    """Q and R. Each block is Q₁R₁; then the stacked R₁ are Q₂R, so Q is Q₁ times rows of Q₂."""
    [blocks], heights = _in_rows([blocks], dtype)
    stages, width, last = Stages(), blocks.shape[1], len(heights) == 1
    tasks = (Task(None, _factors, blocks.region(rows), dtype, last) for rows in spans(heights))
    pairs = [stages.add("factor-blocks", task) for task in tasks]
    ranks = tuple(min(height, width) for height in heights)

    def stacked(label: str, which: int, sizes: tuple[int, ...], columns: int) -> Blocks:
        nodes = (Task(None, _factor, pair, which, columns) for pair in pairs)
        chunks = sizes, (columns,)
        return tiled(label, chunks, dtype, False, lambda *_: next(nodes), [blocks], stages)

    own, triangles = stacked("block-q", 0, heights, max(ranks)), stacked("r", 1, ranks, width)
    if last:
        return own, triangles
    upper, r = factors(triangles if fits(triangles) else spilled(triangles), dtype)
    own, upper = (x if fits(x) else spilled(x) for x in (own, upper))
    shares = iter(spans(ranks))

    def combined(rows: slice, _: slice) -> Node:
        return Task(None, _product, own.region(rows), upper.region(next(shares)))

    return tiled("q", (heights, upper.shape[1:]), dtype, False, combined, [own, upper]), r


def _in_rows(parts: Sequence[Blocks], dtype: np.dtype) -> tuple[list[Blocks], tuple[int, ...]]:
    """The matrices, ready to be taken in the row blocks that are given with them."""
    parts = list(map(regrouped, parts))
    lead, rows, width = parts[0], parts[0].shape[0], sum(part.shape[1] for part in parts)
    need = min(least_room(width, dtype), _COPIES * stored_bytes((rows, width), dtype, None))
    require(need, max(budget(), ALWAYS_ALLOWED), f"the QR factorisation of {width:,} columns")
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


def _factors(block: Block, dtype: np.dtype, last: bool) -> tuple[np.ndarray, np.ndarray]:
    q, r = householder.factors(block, dtype)
    return (np.multiply(q, _signs(r), out=q), _positive(r)) if last else (q, r)


def _factor(pair: tuple[np.ndarray, np.ndarray], which: int, columns: int) -> np.ndarray:
    """The Q of a block with few rows is narrower than the others, so it is padded."""
    missing = columns - pair[which].shape[1]
    return np.pad(pair[which], ((0, 0), (0, missing))) if missing else pair[which]


def _product(own: np.ndarray, share: np.ndarray) -> np.ndarray:
    with single_threaded_blas():
        return own[:, : len(share)] @ share
