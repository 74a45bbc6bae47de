"""Where a matrix's values come from, and so how a task gets a region of them.

A task reads its own region, so that no block waits in memory. Only where it needs one stored block
and nothing else is the read a task of its own, which results that are computed together can share.
"""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from dask.task_spec import List, Task

from ..kernels.sparse.blocks import cut, join
from ..kernels.sparse.csr import Block
from .graphs import Node, constant
from .machine import current_client
from .ranges import assemble, extent, overlaps

if TYPE_CHECKING:
    from .grid import Blocks

#: Gives the node that makes a range of rows and columns. It must pickle.
Window = Callable[[slice, slice], Node]
#: A worker gets an array of up to these bytes inside each task, which is quicker than fetching it.
SENT_WITH_TASK = 1 << 18


class Source:
    """Tasks make each block once. It stays in memory until all tasks that need it have run."""

    @property
    def steady(self) -> bool:
        """Whether any number of tasks can take regions without more staying in memory."""
        return False

    def region(self, blocks: "Blocks", rows: slice, columns: slice) -> Node:
        """A node for a range that is not empty."""
        return assemble(blocks.boundaries, blocks.ref, rows, columns)


@dataclass(frozen=True, eq=False)
class Viewed(Source):
    """Each block is a view of another task's result, which a task that needs it takes itself."""

    block: Callable[[int, int], Node]

    def region(self, blocks: "Blocks", rows: slice, columns: slice) -> Node:
        return assemble(blocks.boundaries, self.block, rows, columns)


@dataclass(frozen=True, eq=False)
class InMemory(Source):
    """The blocks exist already, in this process or on the workers."""

    #: The matrix as one block in this process, where the blocks are cut from one.
    whole: Block | None = None

    @property
    def steady(self) -> bool:
        return True

    def region(self, blocks: "Blocks", rows: slice, columns: slice) -> Node:
        remote = current_client() is not None
        if self.whole is None or (remote and blocks.nbytes > SENT_WITH_TASK):
            return super().region(blocks, rows, columns)
        # The task does the cutting where that copies, or where tasks can then share one object.
        if blocks.sparse or remote:
            return Task(None, cut, constant(self.whole), rows, columns)
        return constant(cut(self.whole, rows, columns))


@dataclass(frozen=True, eq=False)
class Readable(Source):
    """Any region is read or made inside the task that needs it, so that nothing piles up."""

    window: Window
    #: How many operations the window runs; 0 if it only gives views.
    fused: int = 1
    #: Whether it may read far more than it gives, and so must go a block row at a time.
    sifts: bool = False
    #: The matrix as one block in this process, if the window only cuts from that.
    whole: Block | None = None

    @property
    def steady(self) -> bool:
        return True

    def region(self, blocks: "Blocks", rows: slice, columns: slice) -> Node:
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

    def _own_read(self, blocks: "Blocks", rows: slice, columns: slice) -> Task | None:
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

    operand: "Blocks"
    #: Applies the function to any other matrix.
    apply: Callable[["Blocks"], "Blocks"]


@dataclass(frozen=True, eq=False)
class Transposed(Source):
    """The transpose of a matrix that is laid out. A dense one is only viewed the other way."""

    stored: "Blocks"

    @property
    def steady(self) -> bool:
        return not self.stored.sparse and self.stored.steady

    def region(self, blocks: "Blocks", rows: slice, columns: slice) -> Node:
        if blocks.sparse:
            return super().region(blocks, rows, columns)
        return Task(None, np.transpose, self.stored.region(columns, rows))
