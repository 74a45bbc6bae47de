"""Copies of callers' arrays, so that reusing a buffer does not change a lazy result."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from dask.system import CPU_COUNT
from dask.task_spec import Task

from ...blocks.budget import budget, charged
from ...blocks.from_arrays import from_block
from ...blocks.graphs import Node, constant
from ...blocks.grid import Blocks, tiled
from ...blocks.machine import current_client
from ...blocks.ranges import overlaps, spans
from ...blocks.sizes import even_chunks
from ...blocks.source import Readable
from ...kernels.sparse.blocks import block_arrays, block_from_arrays, cut, join
from ...kernels.sparse.csr import Block
from ...shuffle.scratch import Scratch
from .transpose import transpose

# A copy of up to these bytes stays in memory whatever the budget, and is not worth a second thread.
_CHEAP_COPY = 4 << 20
# Reading a range from scratch costs whole records of about these bytes.
_RECORD_BYTES = 1 << 20


def snapshot(blocks: Blocks, share: float = 1 / 3) -> Blocks:
    """A copy of a matrix in memory: in scratch, if it is over this ``share`` of the budget."""
    whole, (rows, columns) = blocks.whole, blocks.shape
    assert whole is not None
    if blocks.nbytes <= _CHEAP_COPY or blocks.nbytes <= share * budget() or current_client():
        copy = whole.copy() if blocks.sparse else _copied(whole)
        for array in block_arrays(copy):
            charged(array)
        return from_block(copy, blocks.chunks)
    if not blocks.sparse and columns * blocks.dtype.itemsize > _RECORD_BYTES and columns > rows:
        return transpose(snapshot(from_block(whole.T), share))
    scratch, heights = Scratch(), even_chunks(rows, blocks.nbytes // _RECORD_BYTES)
    for span in spans(heights):
        scratch.append(*block_arrays(cut(whole, span, slice(0, columns))))
    make = partial(_window, scratch, np.cumsum([0, *heights]).tolist(), columns)
    counts, source = blocks.counts, Readable(make)
    return tiled(
        "copy", blocks.chunks, blocks.dtype, blocks.sparse, make, counts=counts, source=source
    )


def _copied(array: np.ndarray) -> np.ndarray:
    """A copy in the same order. One thread alone gets only about half of the memory's speed."""
    threads = min(CPU_COUNT, array.nbytes // _CHEAP_COPY)
    if threads < 2:
        return np.copy(array)
    copy = np.empty_like(array)
    shares = (np.array_split(x, threads, int(not copy.flags.c_contiguous)) for x in (copy, array))
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(np.copyto, *shares))
    return copy


def _window(scratch: Scratch, tops: list[int], width: int, rows: slice, columns: slice) -> Node:
    return Task(None, _read, constant((scratch, overlaps(tops, rows))), width, columns)


def _read(records: tuple[Scratch, list[tuple[int, slice]]], width: int, columns: slice) -> Block:
    scratch, wanted = records
    return join(
        [[cut(block_from_arrays(scratch.read(k), width), rows, columns)] for k, rows in wanted]
    )
