"""Operands brought to common blocks, for operations that take the same range of each."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from dask.task_spec import Task

from ...blocks.graphs import Chunks, Node
from ...blocks.grid import Blocks, spread, stored_bytes, tiled
from ...blocks.ranges import extent
from ...blocks.sizes import LEAST_ROOM, row_chunks, task_room
from ...blocks.source import Readable
from ...blocks.tiling import merged, recount, subdivided, working_chunks
from ...kernels.sparse.blocks import densify
from ...kernels.sparse.csr import Block
from ...kernels.sparse.transpose import aligned_memory
from ..layout.convert import dense_chunks
from ..layout.holding import fits, for_one_pass
from ..layout.rechunk import alignable, regrouped
from ..layout.reuse import reusable

# The share of a task's room for its operands. The rest is for the result, and for copies.
_OPERANDS_SHARE = 1 / 4


def aligned(
    operands: Sequence[Blocks], sparse: bool, dtype: np.dtype
) -> tuple[list[Blocks], Chunks]:
    """The operands, and the chunks to take them in: those of the costliest one to cut anew."""
    distinct = {id(blocks): blocks for blocks in operands}
    laid_out = {number: merged(regrouped(blocks)) for number, blocks in distinct.items()}
    lead = max(laid_out.values(), key=partial(_claim_to_lead, sparse))
    if lead.sparse and (not sparse or any(map(has_costly_dense_regions, operands))):
        chunks = dense_chunks(lead, dtype)
    else:
        nbytes = sum(
            lead.nbytes if blocks.sparse != sparse else blocks.nbytes for blocks in operands
        )
        chunks = working_chunks(lead, nbytes + (nbytes if sparse else lead.nbytes))
    chunks = _within_room(chunks, [x for x in laid_out.values() if x.sparse == sparse and x.fused])
    ready = {number: alignable(blocks, chunks) for number, blocks in laid_out.items()}
    ready = {
        number: for_one_pass(blocks, (x for x in ready.values() if x is not blocks))
        for number, blocks in ready.items()
    }
    return [ready[id(blocks)] for blocks in operands], chunks


def _claim_to_lead(sparse: bool, blocks: Blocks) -> tuple[int, ...]:
    """The reasons not to cut an operand anew, the strongest first."""
    return (
        blocks.sparse == sparse,  # Its blocks are like the result's.
        blocks.fused > 0,  # It is more than one repeated row or column.
        not fits(blocks),  # It would have to wait in scratch.
        not blocks.steady,  # Its blocks would wait in memory.
        not blocks.stored.at_hand,  # Its regions are not free.
        not blocks.flipped,
        blocks.nbytes,
    )


def _within_room(chunks: Chunks, operands: Sequence[Blocks]) -> Chunks:
    """Block rows are cut again where the operands are much fuller than the one that gave them."""
    nbytes = np.zeros(len(chunks[0]))
    for blocks in operands:
        counts = recount(blocks, chunks)
        if counts is None:
            counts = spread(blocks.entries, chunks)
        nbytes += counts.max(axis=1) * blocks.entry_bytes
    room = max(_OPERANDS_SHARE * task_room(), LEAST_ROOM)
    return subdivided(chunks[0], np.ceil(nbytes / room)), chunks[1]


def has_costly_dense_regions(blocks: Blocks) -> bool:
    """Whether a matrix is dense, and its regions must be computed or read, not just viewed."""
    return not (blocks.sparse or blocks.stored.at_hand or blocks.fused == 0)


def likely_entries(
    merge: Callable, operands: Sequence[Blocks], chunks: Chunks
) -> np.ndarray | None:
    """An estimate of each block's entries, from those of the sparse operands."""
    counts = [recount(blocks, chunks) for blocks in operands if blocks.sparse]
    return None if any(count is None for count in counts) else merge(counts, axis=0)


def stretch(line: Blocks, shape: tuple[int, int], cut_up: bool = True) -> Blocks:
    """One row or column repeated to ``shape``, as views.

    Beside a sparse matrix it should not be ``cut_up``: as dense blocks, it could be millions.
    """
    if line.shape == shape:
        return line
    line = reusable(line)
    chunks = row_chunks(shape, stored_bytes(shape, line.dtype, None) if cut_up else 0)
    make = partial(_stretched_region, line)
    return tiled("stretch", chunks, line.dtype, False, make, [line], source=Readable(make, fused=0))


def _stretched_region(line: Blocks, rows: slice, columns: slice) -> Node:
    own = (
        slice(0, 1) if size == 1 else span
        for size, span in zip(line.shape, (rows, columns), strict=True)
    )
    return Task(None, _repeated, line.region(*own), extent(rows, columns))


def _repeated(line: Block, shape: tuple[int, int]) -> np.ndarray:
    return np.broadcast_to(aligned_memory(densify(line)), shape)
