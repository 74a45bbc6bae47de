"""A lazy matrix computed once and set aside, so that any number of tasks can read ranges of it."""

from functools import partial

import numpy as np
from dask.task_spec import List, Task, TaskRef

from ..blocks.budget import holding_room
from ..blocks.counts import Counts
from ..blocks.graphs import Layer, Node, extend, keyed, new_name
from ..blocks.grid import Blocks
from ..blocks.ranges import overlaps, spans
from ..blocks.sizes import even_chunks
from ..blocks.source import Readable
from ..kernels.sparse.blocks import cut, empty_block, join
from ..kernels.sparse.csr import Block, block_nbytes, wrap
from . import worker_store
from .mailbox import Batch

# A range costs the reading of whole strips of about this many bytes.
_STRIP = 1 << 20


def spilled(blocks: Blocks) -> Blocks:
    """The same matrix with a window. Its blocks wait in scratch, unless they all fit in memory."""
    held, name, room = new_name("spill"), new_name("read-spilled"), holding_room(blocks.nbytes)
    holds = {
        (held, i, j): Task((held, i, j), _hold, held, room, blocks.ref(i, j))
        for i, j in blocks.positions()
    }
    window = partial(_window, held, blocks.boundaries, blocks.dtype, blocks.sparse)
    reads = {
        (name, i, j): keyed((name, i, j), window(rows, columns))
        for i, rows in enumerate(spans(blocks.chunks[0]))
        for j, columns in enumerate(spans(blocks.chunks[1]))
    }
    graph = extend([blocks.graph], {held: holds, name: reads})
    counts = Counts.exact_if(blocks.exact, blocks.nnz)
    return Blocks(graph, name, blocks.chunks, blocks.dtype, blocks.sparse, counts, Readable(window))


def spills(layer: Layer) -> bool:
    """Whether this is the layer that sets a matrix's blocks aside."""
    return getattr(next(iter(layer.values()), None), "func", None) is _hold


class _Spilled:
    def __init__(self, name: str, room: int, block: Block) -> None:
        height, self.width = block.shape
        heights = even_chunks(height, block_nbytes(block) // _STRIP)
        self.cuts = np.cumsum([0, *heights]).tolist()
        strips = (cut(block, rows, slice(0, self.width)) for rows in spans(heights))
        parcels = [
            (strip,) if isinstance(strip, np.ndarray) else (strip.data, strip.indices, strip.indptr)
            for strip in strips
        ]
        self.batch = Batch((0, 0), dict(enumerate(parcels)), name, room)

    def read(self, rows: slice, columns: slice) -> Block:
        return join(
            [[cut(self._strip(k), inside, columns)] for k, inside in overlaps(self.cuts, rows)]
        )

    def _strip(self, number: int) -> Block:
        parcel = self.batch.get(number)
        assert parcel is not None
        if len(parcel) == 1:
            return parcel[0]
        data, indices, indptr = parcel
        return wrap(data, indices, indptr, (len(indptr) - 1, self.width))


def _hold(name: str, room: int, block: Block) -> worker_store.Ticket:
    return worker_store.keep(_Spilled(name, room, block))


def _window(
    held: str,
    boundaries: tuple[list[int], list[int]],
    dtype: np.dtype,
    sparse: bool,
    rows: slice,
    columns: slice,
) -> Node:
    shape = rows.stop - rows.start, columns.stop - columns.start
    if 0 in shape:
        return Task(None, empty_block, shape, dtype, sparse)
    across = overlaps(boundaries[1], columns)
    grid = [
        List(*(Task(None, _fetch, TaskRef((held, i, j)), down, inside) for j, inside in across))
        for i, down in overlaps(boundaries[0], rows)
    ]
    return Task(None, join, List(*grid))


def _fetch(ticket: worker_store.Ticket, rows: slice, columns: slice) -> Block:
    return ticket.apply(_Spilled.read, rows, columns)
