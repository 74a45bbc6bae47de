"""The kinds of ``Source`` that spare a task waiting for whole blocks.

A task reads its own region, so that no block waits in memory. Only where it needs one stored block
and nothing else is the read a task of its own, which results that are computed together can share.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from dask.task_spec import List, Task

from ..kernels.sparse.blocks import cut, join
from ..kernels.sparse.csr import Block
from .counts import UNKNOWN, Counts
from .graphs import Chunks, Node, constant
from .grid import BY_TASKS, Blocks, Source, Window, tiled
from .machine import current_client
from .ranges import extent, overlaps

#: A worker gets an array of up to these bytes inside each task, which is quicker than fetching it.
SENT_WITH_TASK = 1 << 18
#: The most operations that one task nests. More cost more to send and repeat than keeping blocks.
MOST_FUSED = 24
# Values that become this many times narrower, as in a comparison, are sifted: see ``Readable``.
_NARROWING = 4


@dataclass(frozen=True, eq=False)
class InMemory(Source):
    """The blocks exist already, in this process or on the workers."""

    whole: Block | None = None
    in_memory = True

    @property
    def steady(self) -> bool:
        return True

    def region(self, blocks: Blocks, rows: slice, columns: slice) -> Node:
        remote = current_client() is not None
        if self.whole is None or (remote and blocks.nbytes > SENT_WITH_TASK):
            return super().region(blocks, rows, columns)
        # The task does the cutting where that copies, or where tasks can then share one object.
        if remote or (blocks.sparse and extent(rows, columns) != blocks.shape):
            return Task(None, cut, constant(self.whole), rows, columns)
        return constant(cut(self.whole, rows, columns))


@dataclass(frozen=True, eq=False)
class Readable(Source):
    """Any region is read or made inside the task that needs it, so that nothing piles up."""

    window: Window
    fused: int = 1
    #: Whether it may read far more than it gives, and so must go a block row at a time.
    sifts: bool = False
    #: Given only if the window does nothing but cut from it.
    whole: Block | None = None

    @property
    def steady(self) -> bool:
        return True

    def region(self, blocks: Blocks, rows: slice, columns: slice) -> Node:
        # Sparse rows are made whole, however few of their columns are wanted.
        narrow = blocks.sparse and extent(rows, columns)[1] < blocks.shape[1]
        if not (self.sifts or narrow):
            return self._own_read(blocks, rows, columns) or self.window(rows, columns)
        tops = blocks.boundaries[0]
        nodes = [
            self.window(slice(tops[i] + span.start, tops[i] + span.stop), columns)
            for i, span in overlaps(tops, rows)
        ]
        return nodes[0] if len(nodes) == 1 else Task(None, join, List(*map(List, nodes)))

    def _own_read(self, blocks: Blocks, rows: slice, columns: slice) -> Task | None:
        """The task of the block with just this range, if it reads that block from outside.

        It keeps its key, by which ``sharing`` knows it.
        """
        tops, lefts = blocks.boundaries
        i, j = bisect_right(tops, rows.start) - 1, bisect_right(lefts, columns.start) - 1
        bounds = [rows.start, rows.stop, columns.start, columns.stop]
        if self.fused != 1 or bounds != tops[i : i + 2] + lefts[j : j + 2]:
            return None
        task = blocks.graph[blocks.key(i, j)]
        return task if isinstance(task, Task) and not task.dependencies else None


@dataclass(frozen=True, eq=False, kw_only=True)
class Mapped(Readable):
    """A function of each value of another matrix. A selection is taken first, to spare work."""

    operand: Blocks
    #: Applies the function to any other matrix.
    apply: Callable[[Blocks], Blocks]


class Transposed(Source):
    """The transpose of a matrix that is laid out. A dense one is only viewed the other way."""

    flipped: Blocks

    def __init__(self, flipped: Blocks) -> None:
        self.flipped = flipped

    @property
    def steady(self) -> bool:
        return not self.flipped.sparse and self.flipped.steady

    def region(self, blocks: Blocks, rows: slice, columns: slice) -> Node:
        if blocks.sparse:
            return super().region(blocks, rows, columns)
        return Task(None, np.transpose, self.flipped.region(columns, rows))


def derived(
    label: str,
    chunks: Chunks,
    dtype: np.dtype,
    sparse: bool,
    make: Window,
    inputs: Sequence[Blocks],
    counts: Counts = UNKNOWN,
    sifts: bool = False,
) -> Blocks:
    """As ``tiled``, for a cheap operation: with steady inputs, consumers run it themselves.

    An operation ``sifts`` if it may read far more than it gives.
    """
    fused, source = 1 + sum(blocks.stored.fused for blocks in inputs), BY_TASKS
    if fused <= MOST_FUSED and all(blocks.steady for blocks in inputs):
        narrows = not sparse and any(
            x.dtype.itemsize >= _NARROWING * dtype.itemsize for x in inputs
        )
        source = Readable(make, fused, sifts or narrows)
    return tiled(label, chunks, dtype, sparse, make, inputs, counts=counts, source=source)
