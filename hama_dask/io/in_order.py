"""A matrix brought to this process in order, a few rows at a time, for single-stream formats."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from dask.task_spec import Task

from ..algebra.layout.rechunk import row_blocks
from ..blocks import progress
from ..blocks.graphs import Node, constant, dependencies
from ..blocks.grid import Blocks
from ..blocks.machine import thread_count
from ..blocks.ranges import extent, spans
from ..blocks.running import run
from ..blocks.sizes import block_count, even_chunks
from ..blocks.source import Readable
from ..kernels.sparse.csr import Block
from ..shuffle.route import NOTE, bytes_to_hold, collect
from ..shuffle.tiles import fill_tile, tile_sources
from .arrays import CSR_ARRAYS

#: Given some of the names in ``CSR_ARRAYS``, gives those arrays of each row block in turn.
BlockArrays = Callable[..., Iterator[list[np.ndarray]]]

# Regions that are fetched together. The one thread that writes them keeps up with no more.
_AT_ONCE = 4
# A region is read straight from blocks up to this many times as thick. Thicker ones would be read
# too often, so they are cut up once, through scratch.
_WASTE = 4


def dense_in_order(blocks: Blocks, axis: int) -> Iterator[np.ndarray]:
    """Whole rows (axis 0) or columns (axis 1); or stretches of one, if it exceeds a block."""
    if 0 in blocks.shape:
        return
    count = block_count(blocks.nbytes)
    along = even_chunks(blocks.shape[axis], count)
    across = even_chunks(blocks.shape[1 - axis], count // len(along))
    chunks = (along, across) if axis == 0 else (across, along)
    tiles = [(rows, columns) for rows in spans(chunks[0]) for columns in spans(chunks[1])]
    order = sorted(range(len(tiles)), key=lambda k: tiles[k][axis].start)
    thin = max(blocks.chunks[axis]) <= _WASTE * along[0]
    if blocks.whole is not None:
        yield from (blocks.whole[tiles[k]] for k in order)
    elif thin and (blocks.stored.in_memory or _rereadable(blocks)):
        inputs = [blocks] if blocks.stored.in_memory else []
        yield from _in_turn([blocks.region(*tiles[k]) for k in order], inputs)
    else:
        sources = tile_sources(blocks, chunks)
        with collect(blocks.graph, sources, bytes_to_hold(blocks)) as (fetch, _):
            yield from (fill_tile(extent(*tiles[k]), blocks.dtype, fetch(k)) for k in order)


@contextmanager
def sparse_in_order(blocks: Blocks) -> Iterator[tuple[BlockArrays, list[int]]]:
    """The row blocks' arrays, which can be asked for several times; and each block's entries."""
    if (whole := blocks.whole) is not None:
        yield (lambda *names: iter([_named(whole, names)])), [len(whole.data)]
        return
    blocks = row_blocks(blocks)
    if _rereadable(blocks) and blocks.exact and blocks.nnz is not None:
        regions = [blocks.region(rows) for rows in spans(blocks.chunks[0])]

        def reread(*names: str) -> Iterator[list[np.ndarray]]:
            return _in_turn([Task(None, _named, x, constant(names)) for x in regions], [])

        yield reread, blocks.nnz[:, 0].tolist()
        return
    numbers = range(blocks.grid[0])
    sources = [Task(None, _arrays, i, blocks.ref(i, 0)) for i in numbers]
    with collect(blocks.graph, sources, bytes_to_hold(blocks)) as (fetch, counts):

        def fetched(*names: str) -> Iterator[list[np.ndarray]]:
            return (
                [fetch(3 * i + CSR_ARRAYS.index(name))[0][0] for name in names] for i in numbers
            )

        yield fetched, counts


def triples_in_order(
    row_blocks: Iterable[list[np.ndarray]], length: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The rows, columns and values in the CSR arrays of row blocks, ``length`` at a time."""
    top = 0
    for data, indices, indptr in row_blocks:
        for start in range(0, len(data), length):
            stop = min(start + length, len(data))
            first, last = np.searchsorted(
                indptr, np.array([start, stop - 1], indptr.dtype), "right"
            )
            counts = np.diff(indptr[first - 1 : last + 1].clip(start, stop))
            rows = np.repeat(np.arange(top + first - 1, top + last), counts)
            yield rows, indices[start:stop], data[start:stop]
        top += len(indptr) - 1


def _rereadable(blocks: Blocks) -> bool:
    """Whether any region can be made by itself, so that none need wait in scratch."""
    stored = blocks.stored
    if not isinstance(stored.source, Readable) or 0 in stored.shape:
        return False
    return not dependencies(stored.source.window(*(slice(0, size) for size in stored.shape)))


def _in_turn(nodes: list[Node], inputs: list[Blocks]) -> Iterator[Any]:
    step = min(thread_count(), _AT_ONCE)
    for start in progress.counted("Fetching", range(0, len(nodes), step)):
        yield from run("read-in-order", nodes[start : start + step], inputs)


def _named(block: Block, names: tuple[str, ...]) -> list[np.ndarray]:
    return [getattr(block, name) for name in names]


def _arrays(number: int, block: Block) -> dict[int, Any]:
    parcels = {3 * number + k: (getattr(block, name),) for k, name in enumerate(CSR_ARRAYS)}
    return {**parcels, NOTE: len(block.data)}
