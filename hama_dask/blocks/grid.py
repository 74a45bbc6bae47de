"""A matrix as a grid of blocks in a task graph."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from ..kernels.blocks import cut, empty_block, join
from ..kernels.csr import Block, index_dtype
from .graphs import Chunks, Key, Layer, Node, constant, extend, keyed, new_name
from .machine import current_client

#: Gives the node that makes a range of rows and columns. It must pickle.
Window = Callable[[slice, slice], Node]

# Entries a row, where nothing says how full a sparse matrix is.
_GUESS = 32
# Past this, nested tasks cost more to build, send and repeat than blocks cost to keep.
MOST_FUSED = 24


@dataclass(frozen=True, eq=False)
class Blocks:
    """Block (i, j) is the key ``(name, i, j)``: an ndarray, or a canonical ``csr_array``.

    Tasks never change a block: it may be the caller's own memory. The optional fields describe
    these very values, so make a new ``Blocks`` for other values; do not ``replace`` its name.
    """

    graph: HighLevelGraph
    name: str
    chunks: Chunks
    dtype: np.dtype
    sparse: bool
    #: Entries stored in each sparse block, or an estimate; 0 only where surely empty.
    nnz: np.ndarray | None = None
    #: Whether ``nnz`` is each block's very count.
    exact: bool = False
    #: Reads or makes any range inside the task that needs it, so that nothing piles up.
    window: Window | None = None
    #: Whether the blocks are in memory already, here or on the workers.
    in_memory: bool = False
    #: The matrix as one block in this process, where the blocks are cut from one.
    whole: Block | None = None
    #: The matrix that this is the transpose of.
    flipped: "Blocks | None" = None
    #: How many operations ``window`` runs; 0 if it only gives views.
    fused: int = 1
    #: Whether ``nnz`` is a product's estimate from a sample, to check before holding it all.
    forecast: bool = False
    #: Whether no block has more entries than ``nnz`` says, and each is likely to have as many.
    bounded: bool = False
    #: Whether ``window`` may read far more than it gives, and so must go a block row at a time.
    sifts: bool = False

    @cached_property
    def shape(self) -> tuple[int, int]:
        return sum(self.chunks[0]), sum(self.chunks[1])

    @property
    def grid(self) -> tuple[int, int]:
        return len(self.chunks[0]), len(self.chunks[1])

    @cached_property
    def boundaries(self) -> tuple[list[int], list[int]]:
        return [0, *accumulate(self.chunks[0])], [0, *accumulate(self.chunks[1])]

    @property
    def entries(self) -> int:
        """How many values are stored: an estimate, unless dense or ``exact``."""
        rows, columns = self.shape
        if not self.sparse:
            return rows * columns
        if self.nnz is None:
            return min(rows * columns, _GUESS * max(rows, columns))
        return int(self.nnz.sum())

    @property
    def nbytes(self) -> int:
        """The bytes of ``entries`` as one block."""
        return stored_bytes(self.shape, self.dtype, self.entries if self.sparse else None)

    @property
    def steady(self) -> bool:
        """Whether any number of tasks can take regions without more staying in memory."""
        if self.flipped is not None and not self.sparse:
            return self.flipped.steady
        return self.in_memory or self.window is not None

    @property
    def stored(self) -> "Blocks":
        """This matrix or the one it is the transpose of, whichever is laid out."""
        return self.flipped or self

    @property
    def at_hand(self) -> bool:
        """Whether tasks can view ``whole``. A cluster would be sent a copy for each."""
        return self.whole is not None and current_client() is None

    def positions(self) -> Iterator[tuple[int, ...]]:
        return np.ndindex(self.grid)

    def key(self, i: int, j: int) -> Key:
        return self.name, i, j

    def keys(self) -> list[list[Key]]:
        rows, columns = self.grid
        return [[self.key(i, j) for j in range(columns)] for i in range(rows)]

    def ref(self, i: int, j: int) -> TaskRef:
        return TaskRef(self.key(i, j))

    def is_empty(self, rows: slice, columns: slice) -> bool:
        """Whether a range is known to store nothing."""
        if rows.start == rows.stop or columns.start == columns.stop:
            return True
        if self.nnz is None:
            return False
        down, across = overlapped(self.boundaries[0], rows), overlapped(self.boundaries[1], columns)
        return not self.nnz[down.start : down.stop, across.start : across.stop].any()

    def region(self, rows: slice, columns: slice | None = None) -> Node:
        """A node for any range, to nest in a task. The block it gives may be a strided view."""
        if columns is None:
            columns = slice(0, self.shape[1])
        if self.is_empty(rows, columns):
            return Task(None, empty_block, extent(rows, columns), self.dtype, self.sparse)
        if self.flipped is not None and not self.sparse:
            return Task(None, np.transpose, self.flipped.region(columns, rows))
        if self.at_hand and self.sparse:
            return Task(None, cut, constant(self.whole), rows, columns)
        if self.at_hand:
            return constant(cut(self.whole, rows, columns))
        if self.window is None:
            return assemble(self.boundaries, self.ref, rows, columns)
        # Sparse rows are made whole, however few of their columns are wanted.
        if self.sifts or (self.sparse and extent(rows, columns)[1] < self.shape[1]):
            return _by_block_rows(self.window, self.boundaries[0], rows, columns)
        return self._own_read(rows, columns) or self.window(rows, columns)

    def _own_read(self, rows: slice, columns: slice) -> Task | None:
        """The task of the block with just this range, if it reads that block from outside."""
        i, j = (
            bisect_right(self.boundaries[n], at.start) - 1 for n, at in enumerate((rows, columns))
        )
        bounds = [rows.start, rows.stop], [columns.start, columns.stop]
        if self.fused != 1 or bounds != (
            self.boundaries[0][i : i + 2],
            self.boundaries[1][j : j + 2],
        ):
            return None
        task = self.graph[self.key(i, j)]
        return task if isinstance(task, Task) and not task.dependencies else None


def _by_block_rows(window: Window, tops: list[int], rows: slice, columns: slice) -> Node:
    strips = [
        window(slice(tops[i] + span.start, tops[i] + span.stop), columns)
        for i, span in overlaps(tops, rows)
    ]
    return strips[0] if len(strips) == 1 else Task(None, join, List(*map(List, strips)))


def stored_bytes(shape: tuple[int, int], dtype: np.dtype, nnz: float | None) -> int:
    """The bytes of a block: dense if ``nnz`` is None."""
    if nnz is None:
        return shape[0] * shape[1] * dtype.itemsize
    index = index_dtype(*shape, int(nnz)).itemsize
    return int(nnz) * (dtype.itemsize + index) + (shape[0] + 1) * index


def spans(sizes: Sequence[int]) -> list[slice]:
    """The range of each chunk."""
    return [slice(start, stop) for start, stop in pairwise([0, *accumulate(sizes)])]


def extent(rows: slice, columns: slice) -> tuple[int, int]:
    return rows.stop - rows.start, columns.stop - columns.start


def overlapped(boundaries: Sequence[int], span: slice) -> range:
    """The chunks that a nonempty range touches."""
    return range(bisect_right(boundaries, span.start) - 1, bisect_left(boundaries, span.stop))


def overlaps(boundaries: Sequence[int], span: slice) -> list[tuple[int, slice]]:
    """Each chunk that holds some of a range, and which of that chunk's positions."""
    return [
        (
            k,
            slice(
                max(span.start - boundaries[k], 0),
                min(span.stop, boundaries[k + 1]) - boundaries[k],
            ),
        )
        for k in overlapped(boundaries, span)
        if boundaries[k] < boundaries[k + 1]
    ]


def assemble(
    boundaries: tuple[list[int], list[int]],
    block: Callable[[int, int], Node],
    rows: slice,
    columns: slice,
) -> Node:
    """A nonempty range, cut from the blocks that it overlaps."""
    across = overlaps(boundaries[1], columns)
    grid = [
        [Task(None, cut, block(i, j), down, span) for j, span in across]
        for i, down in overlaps(boundaries[0], rows)
    ]
    if len(grid) == 1 and len(across) == 1:
        return grid[0][0]
    return Task(None, join, List(*(List(*row) for row in grid)))


def tiled(
    label: str,
    chunks: Chunks,
    dtype: np.dtype,
    sparse: bool,
    make: Window,
    inputs: Sequence[Blocks] = (),
    stages: Mapping[str, Layer] | None = None,
    **known: Any,
) -> Blocks:
    """Blocks with one task each: ``make`` of its range. ``known`` gives the optional fields."""
    name = new_name(label)
    across = spans(chunks[1])
    layer = {
        (name, i, j): keyed((name, i, j), make(rows, columns))
        for i, rows in enumerate(spans(chunks[0]))
        for j, columns in enumerate(across)
    }
    graph = extend([blocks.graph for blocks in inputs], {**(stages or {}), name: layer})
    return Blocks(graph, name, chunks, dtype, sparse, **known)


def derived(
    label: str,
    chunks: Chunks,
    dtype: np.dtype,
    sparse: bool,
    make: Window,
    inputs: Sequence[Blocks],
    **known: Any,
) -> Blocks:
    """As ``tiled``, for a cheap operation: with steady inputs, consumers run it themselves."""
    fused = 1 + sum(blocks.stored.fused for blocks in inputs)
    if fused <= MOST_FUSED and all(blocks.steady for blocks in inputs):
        known.update(window=make, fused=fused)
    if not sparse and any(blocks.dtype.itemsize >= 4 * dtype.itemsize for blocks in inputs):
        known.update(sifts=True)
    return tiled(label, chunks, dtype, sparse, make, inputs, **known)


def spread(entries: float, chunks: Chunks) -> np.ndarray:
    """An estimate for ``Blocks.nnz``: ``entries`` shared among the blocks by their area."""
    area = np.outer(np.array(chunks[0], float), chunks[1])
    return np.ceil(area * min(1.0, entries / max(area.sum(), 1))).astype(np.int64)
