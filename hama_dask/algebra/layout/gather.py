"""Computing a matrix into one array of this process."""

import threading
from functools import partial
from itertools import chain, product
from typing import Any

import numpy as np
import psutil
import scipy.sparse as sp
from dask.system import CPU_COUNT
from dask.task_spec import Task
from dask.utils import format_bytes

from ...blocks.budget import SMALL_RESULT, budget
from ...blocks.counts import Certainty
from ...blocks.filling import aimed, filling
from ...blocks.grid import Blocks, tiled
from ...blocks.machine import thread_count
from ...blocks.ranges import spans
from ...blocks.running import Get, evaluate, in_process, needed, scheduler
from ...blocks.sizes import balanced_chunks, block_count
from ...blocks.tiling import merged, working_chunks
from ...errors import BudgetError
from ...kernels.python_strips import map_strips
from ...kernels.sparse.blocks import join
from ...kernels.sparse.csr import Block, block_nbytes, index_dtype, row_slice, wrap
from ...kernels.sparse.transpose import count_columns, room_for_transpose, scatter_rows
from ...kernels.team import team
from .rechunk import regrouped

# One thread copies fewer bytes than this about as soon as several would.
_WORTH_SHARING = 4 << 20


def gather(blocks: Blocks, choice: Any = None, **options: Any) -> Block:
    """The matrix as a new C-ordered ndarray, or a new ``csr_array``, by a chosen scheduler."""
    get = scheduler(choice)
    local = in_process(get)
    execute: Get = partial(evaluate, get=get, **options)
    check_fits(blocks)
    if local and not blocks.sparse:
        return _fill_dense(blocks, execute)
    if local and blocks.flipped is not None:
        source = blocks.flipped.whole
        return _transpose(gather(blocks.flipped, get, **options) if source is None else source)
    blocks = merged(regrouped(blocks))
    bounded = blocks.counts.certainty is Certainty.BOUND
    counted = blocks.exact or (bounded and blocks.nbytes <= _limit(blocks))
    if local and counted and blocks.grid[1] == 1:
        return _fill_sparse(blocks, execute)
    keys = blocks.keys()
    graph = needed(blocks.graph, chain(*keys))
    if local and not blocks.exact and len(keys) > 1:
        tally = _Tally(blocks)
        for key in chain(*keys):
            if isinstance(graph[key], Task):
                graph[key] = Task(key, tally, graph[key])
    return join_afresh([list(row) for row in execute(graph, keys)])


def check_fits(blocks: Blocks, processes: int | None = None) -> None:
    """Refuse a matrix that is known to be too large for this process, or for ``processes``."""
    known = blocks.forecast or (processes is None and (blocks.exact or not blocks.sparse))
    if known and blocks.nbytes > SMALL_RESULT:
        _require(blocks, blocks.nbytes, _limit(blocks) * (processes or 1))


def _limit(blocks: Blocks) -> int:
    from distributed.system import MEMORY_LIMIT

    return budget() if blocks.forecast else min(psutil.virtual_memory().available, MEMORY_LIMIT)


def _require(blocks: Blocks, need: float, limit: int) -> None:
    if need > limit:
        source = "the budget (hama.memory) allows" if blocks.forecast else "free memory allows"
        pruning = "prune it with top_k, threshold or mask, or " if blocks.forecast else ""
        raise BudgetError(
            f"holding this {blocks.shape[0]:,} × {blocks.shape[1]:,} result needs an estimated "
            f"{format_bytes(int(need))}, but {source} {format_bytes(limit)}; "
            f"{pruning}stream it to disk with hd.write"
        )


class _Tally:
    """Adds up sparse blocks as they are made, and stops the run before they fill memory."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks, self.lock = blocks, threading.Lock()
        self.limit = _limit(blocks)
        self.nbytes = self.area = 0

    def __call__(self, block: sp.csr_array) -> sp.csr_array:
        with self.lock:
            self.nbytes += block_nbytes(block)
            self.area += block.shape[0] * block.shape[1]
        if self.nbytes > max(self.limit, SMALL_RESULT):
            rows, columns = self.blocks.shape
            _require(self.blocks, self.nbytes * rows * columns / self.area, self.limit)
        return block


def _fill_dense(blocks: Blocks, execute: Get) -> np.ndarray:
    out = np.empty(blocks.shape, blocks.dtype)
    if blocks.stored.at_hand:
        chunks = working_chunks(blocks, 2 * blocks.nbytes)
        blocks = tiled("copy", chunks, blocks.dtype, False, blocks.region)
    keys = list(chain(*blocks.keys()))
    views = (out[tile] for tile in product(*map(spans, blocks.chunks)))
    execute(filling(blocks.graph, dict(zip(keys, views, strict=True))), keys)
    return out


def _fill_sparse(blocks: Blocks, execute: Get) -> sp.csr_array:
    """Row blocks whose sizes are known go to their places as they are made."""
    assert blocks.nnz is not None
    result, keys = _room(blocks.shape, blocks.entries, blocks.dtype), list(chain(*blocks.keys()))
    graph = needed(blocks.graph, keys)
    places = list(zip(spans(blocks.chunks[0]), spans(blocks.nnz[:, 0].tolist()), strict=True))
    for key, (rows, entries) in zip(keys, places, strict=True):
        block = aimed(graph[key], (result.data[entries], result.indices[entries]))
        graph[key] = Task(key, _place, block, rows, entries, result)
    misfits = execute(graph, keys)
    if all(block is None for block in misfits):
        return result
    # The counts were only bounds, so there are gaps between the blocks. Join them anew.
    result.indptr[blocks.boundaries[0][:-1]] = [entries.start for _, entries in places]
    placed = (row_slice(result, rows.start, rows.stop) for rows, _ in places)
    return join_afresh([[b if a is None else a] for a, b in zip(misfits, placed, strict=True)])


def _room(shape: tuple[int, int], entries: int, dtype: np.dtype) -> sp.csr_array:
    index = index_dtype(*shape, entries)
    indptr = np.zeros(shape[0] + 1, index)
    return wrap(np.empty(entries, dtype), np.empty(entries, index), indptr, shape)


def _place(block: sp.csr_array, rows: slice, entries: slice, result: sp.csr_array) -> Any:
    """Copy a row block to the result, or give it back if it is not of the size expected."""
    if len(block.data) != entries.stop - entries.start:
        return block
    # NumPy skips what is already in its place.
    result.data[entries], result.indices[entries] = block.data, block.indices
    ends = result.indptr[rows.start + 1 : rows.stop + 1]
    if entries.stop:
        np.add(block.indptr[1:], entries.start, out=ends, dtype=ends.dtype)
    return None


def _transpose(whole: sp.csr_array) -> sp.csr_array:
    """Each thread counts the columns of its rows, and then writes them to their places."""
    # Each thread has a counter for every column, and those must not outweigh the entries.
    most = 1 + 2 * len(whole.data) // max(whole.shape[1], 1)
    count = min(thread_count(), block_count(block_nbytes(whole)), most)
    ranges = spans(balanced_chunks(whole.indptr, count))
    shares = [row_slice(whole, rows.start, rows.stop) for rows in ranges]
    counts = np.zeros((len(shares), whole.shape[1]), whole.indices.dtype)
    with team(len(shares)):
        map_strips(lambda k: count_columns(shares[k], counts[k]), len(shares))
        result = room_for_transpose(counts, whole.shape[0], len(whole.data), whole.dtype)
        map_strips(
            lambda k: scatter_rows(shares[k], ranges[k].start, counts[k], result), len(shares)
        )
    return result


def join_afresh(grid: list[list[Block]]) -> Block:
    """One new block from rows of blocks, which are let go of as they are copied."""
    heights, dtype = [row[0].shape[0] for row in grid], grid[0][0].dtype
    shape = sum(heights), sum(block.shape[1] for block in grid[0])
    if isinstance(grid[0][0], np.ndarray):
        result = np.empty(shape, dtype)
        copies = [
            partial(_copy_dense, row, result[rows])
            for row, rows in zip(grid, spans(heights), strict=True)
        ]
    else:
        counts = [sum(len(block.data) for block in row) for row in grid]
        result = _room(shape, sum(counts), dtype)
        places = zip(grid, spans(heights), spans(counts), strict=True)
        copies = [partial(_copy_sparse, *place, result) for place in places]
    with team(CPU_COUNT if block_nbytes(result) > _WORTH_SHARING else 1):
        map_strips(lambda k: copies[k](), len(copies))
    return result


def _copy_dense(row: list[np.ndarray], out: np.ndarray) -> None:
    np.concatenate(row, axis=1, out=out)
    row.clear()


def _copy_sparse(
    row: list[sp.csr_array], rows: slice, entries: slice, result: sp.csr_array
) -> None:
    _place(join([row]), rows, entries, result)
    row.clear()
