"""A matrix brought to this process in order, a strip at a time, for formats that are one stream."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from dask.task_spec import Task

from ..algebra.rechunk import row_blocks
from ..blocks.grid import Blocks, extent, spans
from ..blocks.sizes import block_count, even_chunks
from ..kernels.csr import Block
from ..shuffle.route import NOTE, bytes_to_hold, collect
from ..shuffle.tiles import fill_tile, tile_sources

_ARRAYS = ("data", "indices", "indptr")


def dense_strips(blocks: Blocks, axis: int) -> Iterator[np.ndarray]:
    """Full-width runs of rows (axis 0), or full-height runs of columns (axis 1)."""
    if 0 in blocks.shape:
        return
    sizes = even_chunks(blocks.shape[axis], block_count(blocks.nbytes))
    chunks = (sizes, (blocks.shape[1],)) if axis == 0 else ((blocks.shape[0],), sizes)
    ranges = [(rows, columns) for rows in spans(chunks[0]) for columns in spans(chunks[1])]
    if blocks.whole is not None:
        yield from (blocks.whole[span] for span in ranges)
        return
    with collect(blocks.graph, tile_sources(blocks, chunks), bytes_to_hold(blocks)) as (fetch, _):
        for k, span in enumerate(ranges):
            yield fill_tile(extent(*span), blocks.dtype, fetch(k))


@contextmanager
def sparse_strips(
    blocks: Blocks,
) -> Iterator[tuple[Callable[[str], Iterator[np.ndarray]], list[int]]]:
    """A function from "data", "indices" or "indptr" to that array of each row block in turn.

    With it come the entries in each row block.
    """
    if blocks.whole is not None:
        yield (lambda name: iter([getattr(blocks.whole, name)])), [len(blocks.whole.data)]
        return
    blocks = row_blocks(blocks)
    numbers = range(blocks.grid[0])
    sources = [Task(None, _arrays, i, blocks.ref(i, 0)) for i in numbers]
    with collect(blocks.graph, sources, bytes_to_hold(blocks)) as (fetch, counts):
        yield (lambda name: (fetch(3 * i + _ARRAYS.index(name))[0][0] for i in numbers)), counts


def _arrays(number: int, block: Block) -> dict[int, Any]:
    parcels = {3 * number + k: (getattr(block, name),) for k, name in enumerate(_ARRAYS)}
    return {**parcels, NOTE: len(block.data)}
