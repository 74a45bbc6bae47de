"""Keeping a lazy operand's blocks from piling up in memory while they wait to be used.

An operand that fits is simply held. A larger one is computed once and spilled to scratch.
``benchmarks.special_paths`` measures what that saves.
"""

import math
from collections.abc import Iterable
from functools import partial

from dask.highlevelgraph import MaterializedLayer

from ...blocks.budget import budget
from ...blocks.from_arrays import holds_data
from ...blocks.graphs import Chunks, extend, new_name
from ...blocks.grid import Blocks
from ...blocks.sizes import LEAST_ROOM, even_chunks
from ...shuffle.route import route
from ...shuffle.spill import spilled, spills
from ...shuffle.tiles import fill_tile, tile_sources
from .transpose import transpose

# A block is long if one side is this many times that of a square of its area.
_SKINNY = 2
# Two operands and a result, each with one working copy, must fit in the budget together.
_HELD_SHARE = 1 / 6


def fits(blocks: Blocks) -> bool:
    """Whether a process can keep the whole matrix in memory while it works on it."""
    return blocks.nbytes <= LEAST_ROOM or blocks.nbytes <= _HELD_SHARE * budget()


def rereadable(blocks: Blocks) -> Blocks:
    """The matrix in a form that tasks can take any regions of, in any order."""
    if blocks.steady:
        return blocks
    if blocks.flipped is not None and not blocks.sparse:
        return transpose(rereadable(blocks.flipped))
    height, width = max(blocks.chunks[0]), max(blocks.chunks[1])
    side = math.isqrt(height * width)
    if not blocks.sparse and max(height, width) > _SKINNY * side and min(blocks.shape) > 2 * side:
        # Square blocks let a task read a narrow range without reading nearly everything.
        blocks = retiled(blocks, tuple(even_chunks(n, -(-n // side)) for n in blocks.shape))
    return spilled(blocks)


def retiled(blocks: Blocks, chunks: Chunks) -> Blocks:
    """A dense matrix in other blocks, by way of scratch if it does not fit."""
    name = new_name("retile")
    targets = {
        (name, i, j): partial(fill_tile, (height, width), blocks.dtype)
        for i, height in enumerate(chunks[0])
        for j, width in enumerate(chunks[1])
    }
    stages = route(tile_sources(blocks, chunks), targets, nbytes=blocks.nbytes)
    return Blocks(extend([blocks.graph], stages), name, chunks, blocks.dtype, False)


def for_one_pass(blocks: Blocks, others: Iterable[Blocks]) -> Blocks:
    """The matrix, to be read once beside ``others``, with no blocks left waiting.

    Dask's threaded scheduler runs the tasks that became ready last. So once a task that all of a
    matrix's blocks need is done, it makes every one of them, whether or not they can be used yet.
    """
    if blocks.steady or fits(blocks):
        return blocks
    # The operands that this one may have to wait for: all but those that any task can read at once.
    pending = [x for x in others if not x.steady or not x.fused or _comes_at_once(x)]
    if not pending:
        return blocks
    if blocks.flipped is not None and not blocks.sparse:
        return transpose(for_one_pass(blocks.flipped, pending))
    # Blocks would also pile up while they wait for an operand that arrives all at once, if that
    # shares tasks with this one or is itself too large to hold.
    late = [x for x in pending if not x.fused or _comes_at_once(x)]
    shared = any(not blocks.graph.layers.keys().isdisjoint(x.graph.layers) for x in late)
    crowding = any(x.fused and not fits(x) for x in late)
    return rereadable(blocks) if shared or crowding or _comes_at_once(blocks) else blocks


def _comes_at_once(blocks: Blocks) -> bool:
    """Whether the matrix's graph has a task that many blocks may wait for."""
    return any(
        spills(layer) or (len(layer) == 1 and not holds_data(layer))
        for layer in blocks.graph.layers.values()
        if isinstance(layer, MaterializedLayer)
    )
