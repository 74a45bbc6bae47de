"""The same matrix in other blocks."""

import numpy as np
from dask.task_spec import Task

from ...blocks.budget import allowance, require
from ...blocks.counts import Counts
from ...blocks.from_arrays import from_block
from ...blocks.graphs import Chunks
from ...blocks.grid import Blocks, of_regions, tiled
from ...blocks.machine import threads_per_process
from ...blocks.running import run
from ...blocks.sizes import block_count, even_chunks, quantile_chunks, row_chunks, task_room
from ...blocks.source import derived
from ...blocks.tiling import recount, subdivided
from ...kernels.sparse.transpose import laid_out
from .holding import fits, rereadable, retiled
from .regroup import transposed_rows

# Row blocks are left alone unless they are under half the wanted number, or over both this many
# times that number and this many in all. Cutting them anew would cost more than it saves.
_TOO_MANY_TIMES, _FEW = 4, 32
# An entry takes about this many times the bytes of a row's pointer.
_POINTERS_AN_ENTRY = 3
# This many row pointers take too little memory to be worth regrouping a matrix.
_FEW_POINTERS = 1 << 20
# The share of a task's room for a block row that waits until all its ranges have been taken.
_WAITING_SHARE = 1 / 4


def rechunk(blocks: Blocks, chunks: Chunks) -> Blocks:
    """The matrix in blocks of ``chunks``."""
    if chunks == blocks.chunks:
        return blocks
    if blocks.whole is not None:
        return from_block(blocks.whole, chunks)
    if blocks.sparse and blocks.flipped is not None:
        return rechunk(transposed_rows(blocks.flipped, chunks[0]), chunks)
    blocks = alignable(blocks, chunks)
    if chunks == blocks.chunks:
        return blocks
    make = blocks.region if blocks.flipped is None else of_regions(laid_out, blocks)
    # Consumers of a matrix in memory should find the blocks that were asked for.
    build, counts = tiled if blocks.in_memory else derived, Counts(recount(blocks, chunks))
    return build("rechunk", chunks, blocks.dtype, blocks.sparse, make, [blocks], counts=counts)


def row_blocks(blocks: Blocks) -> Blocks:
    """Full-width, laid-out row blocks of a size that suits the threads and the budget."""
    if blocks.sparse and blocks.flipped is not None:
        return transposed_rows(blocks.flipped)
    count = min(block_count(blocks.nbytes), blocks.shape[0])
    if blocks.grid[1] == 1 and count / 2 < blocks.grid[0] <= max(_TOO_MANY_TIMES * count, _FEW):
        return blocks
    if blocks.whole is not None:
        chunks = None if blocks.sparse else row_chunks(blocks.shape, blocks.nbytes)
        return from_block(blocks.whole, chunks)
    if blocks.grid[1] == 1 and blocks.grid[0] < count and not blocks.steady:
        # A new block that needed two lazy ones would keep each waiting for its neighbour.
        weights = np.array(blocks.chunks[0]) if blocks.nnz is None else blocks.nnz[:, 0]
        heights = subdivided(blocks.chunks[0], np.ceil(count * weights / max(weights.sum(), 1)))
        return rechunk(blocks, (heights, blocks.chunks[1]))
    _require_room_for_a_row(blocks)
    return rechunk(blocks, (_even_rows(blocks, count), (blocks.shape[1],)))


def _require_room_for_a_row(blocks: Blocks) -> None:
    """Each thread holds the stretches of a row and the joined row, and perhaps the row before."""
    rows, limit = max(blocks.shape[0], 1), allowance()
    each = 3 * blocks.entry_bytes * min(rows, threads_per_process()) / rows
    entries = blocks.entries
    if blocks.grid[1] == 1 or blocks.in_memory or entries * each <= limit:
        return
    if blocks.sparse and not blocks.exact:  # An estimate is no ground for refusing.
        nodes = [Task(None, getattr, blocks.ref(*at), "nnz") for at in blocks.positions()]
        entries = sum(run("count-entries", nodes, [blocks]))
    require(int(entries * each), limit, f"joining rows of {entries // rows:,} entries")


def _even_rows(blocks: Blocks, count: int) -> tuple[int, ...]:
    """Row chunks of about equal bytes."""
    if blocks.nnz is None or count < 2:
        return even_chunks(blocks.shape[0], count)
    weight = np.cumsum([0, *(_POINTERS_AN_ENTRY * blocks.nnz.sum(axis=1) + blocks.chunks[0])])
    return quantile_chunks(np.array(blocks.boundaries[0]), weight, count)


def regrouped(blocks: Blocks) -> Blocks:
    """Blocks that are cheap to take row ranges of: a sparse transpose is regrouped."""
    return row_blocks(blocks) if blocks.sparse and blocks.flipped is not None else blocks


def keepable(blocks: Blocks) -> Blocks:
    """Blocks to hold all at once. A sparse transpose is regrouped if its row pointers, which each
    column of blocks repeats, would outweigh its entries.
    """
    pointers = (blocks.grid[1] - 1) * blocks.shape[0]
    wasteful = blocks.sparse and pointers > max(blocks.entries, _FEW_POINTERS)
    return regrouped(blocks) if wasteful else blocks


def alignable(blocks: Blocks, chunks: Chunks) -> Blocks:
    """The matrix, ready to be taken in ``chunks``, top to bottom, within the budget."""
    row_bytes = max(blocks.chunks[0]) / max(blocks.shape[0], 1) * blocks.nbytes
    in_step = len(chunks[0]) >= blocks.grid[0] or len(chunks[1]) == 1
    if blocks.steady or chunks == blocks.chunks or fits(blocks):
        return blocks
    if in_step and row_bytes < _WAITING_SHARE * task_room():
        return blocks
    return rereadable(blocks) if blocks.sparse else retiled(blocks, chunks)
