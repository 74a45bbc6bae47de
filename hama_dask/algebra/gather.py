"""Computing a matrix into one array of this process."""

import threading
from functools import partial
from typing import Any

import numpy as np
import psutil
import scipy.sparse as sp
from dask.task_spec import List, Task
from dask.utils import format_bytes

from ..blocks.budget import budget
from ..blocks.graphs import Node, constant, keyed
from ..blocks.grid import Blocks, spans, tiled
from ..blocks.machine import thread_count
from ..blocks.running import Get, evaluate, in_process, needed, scheduler
from ..blocks.sizes import balanced_chunks, block_count
from ..blocks.tiling import working_chunks
from ..errors import BudgetError
from ..kernels.blocks import join
from ..kernels.csr import Block, block_nbytes, index_dtype, row_slice, wrap
from ..kernels.transpose import count_columns, laid_out, room_for_transpose, scatter_rows
from .rechunk import row_blocks

#: Results under this size are never refused: the interpreter's own use varies by as much.
NEGLIGIBLE = 64 << 20


def gather(blocks: Blocks, choice: Any = None, **options: Any) -> Block:
    """The matrix as a new C-ordered ndarray, or a new ``csr_array``, by a chosen scheduler."""
    get = scheduler(choice)
    local = in_process(get)
    execute: Get = partial(evaluate, get=get, **options)
    check_fits(blocks)
    if local and not blocks.sparse:
        return _fill(blocks, execute)
    if local and blocks.flipped is not None:
        source = blocks.flipped.whole
        return _transpose(gather(blocks.flipped, get, **options) if source is None else source)
    if blocks.flipped is not None and blocks.sparse:
        blocks = row_blocks(blocks)
    keys = [[blocks.key(i, j) for j in range(blocks.grid[1])] for i in range(blocks.grid[0])]
    graph = needed(blocks.graph, (key for row in keys for key in row))
    if local and all(_marked(graph[row[0]], "fills_entries") for row in keys) and _has_room(blocks):
        return _fill_rows(blocks, graph, execute)
    if local and not blocks.exact and len(keys) > 1:
        tally = _Tally(blocks)
        for key in (key for row in keys for key in row):
            if isinstance(graph[key], Task):
                graph[key] = Task(key, tally, graph[key])
    return join_afresh([list(row) for row in execute(graph, keys)])


def check_fits(blocks: Blocks, processes: int | None = None) -> None:
    """Refuse to hold a matrix that is known to be too large: here, or over ``processes``."""
    known = blocks.forecast or (processes is None and (blocks.exact or not blocks.sparse))
    if known and blocks.nbytes > NEGLIGIBLE:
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
        if self.nbytes > max(self.limit, NEGLIGIBLE):
            rows, columns = self.blocks.shape
            _require(self.blocks, self.nbytes * rows * columns / self.area, self.limit)
        return block


def _fill(blocks: Blocks, execute: Get) -> np.ndarray:
    """Have each task write its block in place, which spares a copy of the whole."""
    out = np.empty(blocks.shape, blocks.dtype)
    if blocks.stored.at_hand:
        chunks = working_chunks(blocks, 2 * blocks.nbytes)
        blocks = tiled("copy", chunks, blocks.dtype, False, blocks.region)
    keys = [blocks.key(*at) for at in blocks.positions()]
    graph = needed(blocks.graph, keys)
    views = (
        out[rows, columns]
        for rows in spans(blocks.chunks[0])
        for columns in spans(blocks.chunks[1])
    )
    for key, view in zip(keys, views, strict=True):
        task = graph[key]
        if _marked(task, "fills"):
            graph[key] = Task(key, task.func, *task.args, **task.kwargs, out=view)
        else:
            graph[key] = Task(key, laid_out, task, view)
    execute(graph, keys)
    return out


def _marked(task: Node, mark: str) -> bool:
    return getattr(getattr(task, "func", None), mark, False)


def _has_room(blocks: Blocks) -> bool:
    counted = blocks.nnz is not None and blocks.grid[1] == 1
    return counted and (blocks.nbytes <= NEGLIGIBLE or blocks.nbytes <= _limit(blocks))


def _fill_rows(blocks: Blocks, graph: dict[Any, Node], execute: Get) -> sp.csr_array:
    """Offer each sparse row block its place in the result, in case ``nnz`` is right."""
    assert blocks.nnz is not None
    index = index_dtype(*blocks.shape, blocks.entries)
    data, indices = np.empty(blocks.entries, blocks.dtype), np.empty(blocks.entries, index)
    keys = [blocks.key(*at) for at in blocks.positions()]
    for key, span in zip(keys, spans(blocks.nnz[:, 0].tolist()), strict=True):
        task, out = graph[key], constant((data[span], indices[span]))
        graph[key] = Task(key, task.func, *task.args, **task.kwargs, out=out)
    grid = [[block] for block in execute(graph, keys)]
    full = [len(block.data) for [block] in grid] == blocks.nnz[:, 0].tolist()
    return join_afresh(grid, (data, indices) if full else None)


def _on_threads(nodes: list[Node]) -> list[Any]:
    if len(nodes) == 1:
        return [nodes[0]()]
    graph = {("gather", n): keyed(("gather", n), node) for n, node in enumerate(nodes)}
    return list(scheduler("threads")(graph, list(graph)))


def _transpose(whole: sp.csr_array) -> sp.csr_array:
    """Each thread counts the columns of its rows, and then writes them to their places."""
    most = 1 + 2 * len(whole.data) // max(whole.shape[1], 1)  # Each has a counter a column.
    count = min(thread_count(), block_count(block_nbytes(whole)), most)
    ranges = spans(balanced_chunks(whole.indptr, count))
    strips = [constant(row_slice(whole, rows.start, rows.stop)) for rows in ranges]
    counts = np.zeros((len(strips), whole.shape[1]), whole.indices.dtype)
    _on_threads([Task(None, count_columns, *pair) for pair in zip(strips, counts, strict=True)])
    result = room_for_transpose(counts, whole.shape[0], len(whole.data), whole.dtype)
    _on_threads(
        [
            Task(None, scatter_rows, strip, rows.start, cursor, result)
            for strip, rows, cursor in zip(strips, ranges, counts, strict=True)
        ]
    )
    return result


def join_afresh(grid: list[list[Block]], room: tuple[np.ndarray, ...] | None = None) -> Block:
    """One new block from rows of blocks, which are let go of as they are copied.

    ``room`` is the data and indices of a sparse result. NumPy skips what is already in its place.
    """
    if isinstance(grid[0][0], np.ndarray):
        whole = join(grid)
        return whole.copy() if whole is grid[0][0] else whole
    counts = [sum(len(block.data) for block in row) for row in grid]
    heights = [row[0].shape[0] for row in grid]
    shape = sum(heights), sum(block.shape[1] for block in grid[0])
    index = index_dtype(*shape, sum(counts))
    data, indices = room or (np.empty(sum(counts), kind) for kind in (grid[0][0].dtype, index))
    result = wrap(data, indices, np.zeros(shape[0] + 1, index), shape)
    copies = [
        Task(None, _copy_strip, constant(row), rows, entries, result)
        for row, rows, entries in zip(grid, spans(heights), spans(counts), strict=True)
    ]
    _on_threads(copies if data.nbytes > 1 << 20 else [List(*copies)])
    return result


def _copy_strip(row: list[sp.csr_array], rows: slice, entries: slice, result: sp.csr_array) -> None:
    strip = join([row])
    row.clear()
    result.data[entries], result.indices[entries] = strip.data, strip.indices
    ends = result.indptr[rows.start + 1 : rows.stop + 1]
    np.add(strip.indptr[1:], entries.start, out=ends, dtype=ends.dtype)
