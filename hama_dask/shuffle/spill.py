"""A lazy matrix computed once and set aside, so that any number of tasks can read ranges of it."""

from functools import partial

import numpy as np
from dask.task_spec import List, Task, TaskRef

from ..blocks.budget import holding_room
from ..blocks.counts import Counts
from ..blocks.graphs import Layer, Node, boundaries, new_name
from ..blocks.grid import Blocks, tiled
from ..blocks.ranges import extent, overlaps, spans
from ..blocks.sizes import even_chunks
from ..blocks.source import Readable
from ..kernels.sparse.blocks import block_arrays, block_from_arrays, cut, empty_block, join
from ..kernels.sparse.csr import Block, block_nbytes
from . import worker_store
from .mailbox import ParcelSet

#: A range costs the reading of whole records of about this many bytes.
RECORD_BYTES = 1 << 20


def spilled(blocks: Blocks) -> Blocks:
    """The matrix, from which any region can now be read. It waits in scratch, unless it fits."""
    held, room = new_name("spill"), holding_room(blocks.nbytes)
    holds = {
        (held, i, j): Task((held, i, j), _hold, held, room, blocks.ref(i, j))
        for i, j in blocks.positions()
    }
    chunks, dtype, sparse = blocks.chunks, blocks.dtype, blocks.sparse
    window = partial(_window, held, blocks.boundaries, dtype, sparse)
    counts, source = Counts.exact_if(blocks.exact, blocks.nnz), Readable(window)
    stages = {held: holds}
    return tiled("read-spilled", chunks, dtype, sparse, window, [blocks], stages, counts, source)


def spills(layer: Layer) -> bool:
    """Whether this is the layer that sets a matrix's blocks aside."""
    return getattr(next(iter(layer.values()), None), "func", None) is _hold


class SpilledBlock:
    """A block as records of whole rows: in memory if there is ``room``, and else in scratch."""

    def __init__(self, name: str, room: int, block: Block) -> None:
        height, self.width = block.shape
        heights = even_chunks(height, block_nbytes(block) // RECORD_BYTES)
        self.cuts = boundaries(heights).tolist()
        records = (block_arrays(cut(block, rows, slice(0, self.width))) for rows in spans(heights))
        self.batch = ParcelSet((0, 0), dict(enumerate(records)), name, room)

    def read(self, rows: slice, columns: slice) -> Block:
        wanted = overlaps(self.cuts, rows)
        return join([[cut(self._record(k), inside, columns)] for k, inside in wanted])

    def _record(self, number: int) -> Block:
        return block_from_arrays(self.batch.get(number) or (), self.width)


def _hold(name: str, room: int, block: Block) -> worker_store.Ticket:
    return worker_store.keep(SpilledBlock(name, room, block))


def _window(
    held: str,
    cuts: tuple[list[int], list[int]],
    dtype: np.dtype,
    sparse: bool,
    rows: slice,
    columns: slice,
) -> Node:
    shape = extent(rows, columns)
    if 0 in shape:
        return Task(None, empty_block, shape, dtype, sparse)
    across = overlaps(cuts[1], columns)
    grid = [
        List(*(Task(None, _fetch, TaskRef((held, i, j)), down, inside) for j, inside in across))
        for i, down in overlaps(cuts[0], rows)
    ]
    return Task(None, join, List(*grid))


def _fetch(ticket: worker_store.Ticket, rows: slice, columns: slice) -> Block:
    return ticket.apply(SpilledBlock.read, rows, columns)
