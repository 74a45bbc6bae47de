"""A matrix as a grid of blocks in a task graph."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, product, starmap

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from ..kernels.sparse.blocks import empty_block
from ..kernels.sparse.csr import Block, index_dtype
from .counts import UNKNOWN, Certainty, Counts
from .graphs import Chunks, Key, Layer, Node, extend, keyed, new_name
from .machine import current_client
from .ranges import assemble, extent, overlapped, spans

#: Gives the node that makes a range of rows and columns. It must pickle.
Window = Callable[[slice, slice], Node]

# Entries a row, where nothing says how full a sparse matrix is: about those of a 3-D mesh.
_GUESS = 32


class Source:
    """Where a matrix's values come from, and so how a task gets a region of them.

    By default, tasks make each block once, and it stays in memory until all tasks that need it
    have run. ``source.py`` has the other kinds.
    """

    #: Whether the blocks exist already, in this process or on the workers.
    in_memory = False
    #: How many operations a task runs to get a region; 0 if it only takes a view.
    fused = 1
    #: The matrix as one block in this process, if it is there.
    whole: Block | None = None
    #: The matrix that this is the transpose of, if it is one.
    flipped: "Blocks | None" = None

    @property
    def steady(self) -> bool:
        """Whether any number of tasks can take regions without more staying in memory."""
        return False

    def region(self, blocks: "Blocks", rows: slice, columns: slice) -> Node:
        """A node for a range that is not empty."""
        return assemble(blocks.boundaries, blocks.ref, rows, columns)


BY_TASKS = Source()


@dataclass(frozen=True, eq=False)
class Blocks:
    """Block (i, j) is the key ``(name, i, j)``: an ndarray, or a canonical ``csr_array``.

    Tasks never change a block: it may be the caller's own memory. The counts and the source
    describe these very values, so make a new ``Blocks`` for any others. ``Source`` says what the
    properties of the same names mean.
    """

    graph: HighLevelGraph
    name: str
    chunks: Chunks
    dtype: np.dtype
    sparse: bool
    counts: Counts = UNKNOWN
    source: Source = BY_TASKS

    @cached_property
    def shape(self) -> tuple[int, int]:
        return sum(self.chunks[0]), sum(self.chunks[1])

    @property
    def grid(self) -> tuple[int, int]:
        return len(self.chunks[0]), len(self.chunks[1])

    @cached_property
    def boundaries(self) -> tuple[list[int], list[int]]:
        """Where each block row starts and the last one ends; and the same for the columns."""
        return [0, *accumulate(self.chunks[0])], [0, *accumulate(self.chunks[1])]

    @cached_property
    def entries(self) -> int:
        """How many values are stored: an estimate, unless dense or ``exact``."""
        rows, columns = self.shape
        if not self.sparse:
            return rows * columns
        if self.nnz is None:
            return min(rows * columns, _GUESS * max(rows, columns))
        return int(self.nnz.sum())

    @cached_property
    def nbytes(self) -> int:
        """The bytes of ``entries`` as one block."""
        return stored_bytes(self.shape, self.dtype, self.entries if self.sparse else None)

    @property
    def entry_bytes(self) -> int:
        """The bytes of a stored value, with its column if sparse. Few blocks need wider columns."""
        return self.dtype.itemsize + (np.dtype(np.int32).itemsize if self.sparse else 0)

    @property
    def nnz(self) -> np.ndarray | None:
        return self.counts.nnz

    @property
    def exact(self) -> bool:
        """Whether ``nnz`` is exact."""
        return self.counts.certainty is Certainty.EXACT

    @property
    def forecast(self) -> bool:
        """Whether ``nnz`` comes from a trial of a product."""
        return self.counts.certainty is Certainty.FORECAST

    @property
    def steady(self) -> bool:
        return self.source.steady

    @property
    def in_memory(self) -> bool:
        return self.source.in_memory

    @property
    def fused(self) -> int:
        return self.source.fused

    @property
    def whole(self) -> Block | None:
        return self.source.whole

    @property
    def flipped(self) -> "Blocks | None":
        return self.source.flipped

    @property
    def stored(self) -> "Blocks":
        """This matrix or the one it is the transpose of, whichever is laid out."""
        return self.flipped or self

    @property
    def at_hand(self) -> bool:
        """Whether tasks can view ``whole``. A cluster would be sent a copy for each."""
        return self.whole is not None and current_client() is None

    def positions(self) -> Iterator[tuple[int, ...]]:
        return grid_positions(self.chunks)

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
        if self.nnz is None or self._all_filled:
            return False
        down, across = overlapped(self.boundaries[0], rows), overlapped(self.boundaries[1], columns)
        return not self.nnz[down.start : down.stop, across.start : across.stop].any()

    @cached_property
    def _all_filled(self) -> bool:
        return bool(np.all(self.nnz))

    def region(self, rows: slice, columns: slice | None = None) -> Node:
        """A node for any range, to nest in a task. The block it gives may be a strided view."""
        if columns is None:
            columns = slice(0, self.shape[1])
        if self.is_empty(rows, columns):
            return Task(None, empty_block, extent(rows, columns), self.dtype, self.sparse)
        return self.source.region(self, rows, columns)


def grid_positions(chunks: Chunks) -> Iterator[tuple[int, ...]]:
    """The (i, j) of each block, row by row."""
    return product(*(range(len(sizes)) for sizes in chunks))


def stored_bytes(shape: tuple[int, int], dtype: np.dtype, nnz: float | None) -> int:
    """The bytes of a block: dense if ``nnz`` is None."""
    if nnz is None:
        return shape[0] * shape[1] * dtype.itemsize
    index = index_dtype(*shape, int(nnz)).itemsize
    return int(nnz) * (dtype.itemsize + index) + (shape[0] + 1) * index


def from_nodes(
    label: str,
    chunks: Chunks,
    dtype: np.dtype,
    sparse: bool,
    nodes: Iterable[Node],
    inputs: Sequence[Blocks] = (),
    stages: Mapping[str, Layer] | None = None,
    counts: Counts = UNKNOWN,
    source: Source = BY_TASKS,
) -> Blocks:
    """Blocks with one task each, from their nodes row by row."""
    name = new_name(label)
    keys = [(name, *at) for at in grid_positions(chunks)]
    layer = {key: keyed(key, node) for key, node in zip(keys, nodes, strict=True)}
    graph = extend([blocks.graph for blocks in inputs], {**(stages or {}), name: layer})
    return Blocks(graph, name, chunks, dtype, sparse, counts, source)


def tiled(
    label: str,
    chunks: Chunks,
    dtype: np.dtype,
    sparse: bool,
    make: Window,
    inputs: Sequence[Blocks] = (),
    stages: Mapping[str, Layer] | None = None,
    counts: Counts = UNKNOWN,
    source: Source = BY_TASKS,
) -> Blocks:
    """As ``from_nodes``, where a block's node is ``make`` of its range."""
    nodes = starmap(make, product(*map(spans, chunks)))
    return from_nodes(label, chunks, dtype, sparse, nodes, inputs, stages, counts, source)


def of_regions(function: Callable[..., Block], *operands: Blocks) -> Window:
    """The window whose node for a range is ``function`` of that range of each operand."""
    return partial(_call_on_regions, function, operands)


def _call_on_regions(
    function: Callable[..., Block], operands: Sequence[Blocks], rows: slice, columns: slice
) -> Node:
    return Task(None, function, *(blocks.region(rows, columns) for blocks in operands))


def spread(entries: float, chunks: Chunks) -> np.ndarray:
    """An estimate for ``Blocks.nnz``: ``entries`` shared among the blocks by their area."""
    area = np.outer(np.array(chunks[0], float), chunks[1])
    return np.ceil(area * min(1.0, entries / max(area.sum(), 1))).astype(np.int64)
