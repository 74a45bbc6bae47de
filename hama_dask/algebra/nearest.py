"""Nearest neighbours: a task for each block of queries, which reads the points in panels.

Where dense points are their own queries, each pair of blocks meets only once, in rounds, and both
keep what they find. That takes little more than half of the products.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from operator import getitem

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.task_spec import List, Task

from ..blocks.budget import holding_room
from ..blocks.graphs import Node, Stages, dask_array, deferred
from ..blocks.grid import Blocks, from_nodes
from ..blocks.machine import thread_count
from ..blocks.ranges import spans
from ..blocks.sizes import even_chunks, task_room
from ..kernels.dense import nearest
from ..kernels.dense.nearest import Nearest
from ..kernels.sparse.blocks import densify, sparsify, with_values
from ..kernels.sparse.csr import Block
from ..kernels.summaries.statistics import Length
from .layout.rechunk import regrouped
from .layout.reuse import reusable

# BLAS beats the sparse search once the product of the two densities is over this.
_DENSITY_FOR_BLAS = 0.003
# However large the budget, a task takes no more bytes of points at once: BLAS gains nothing.
_LARGEST_PANEL = 256 << 20
# Pairs of a query and a point that are worth a task of their own.
_TASK_PAIRS = 1e6
# With fewer blocks, rounds save little; and their tasks grow as the square of the blocks.
_LEAST_BLOCKS, _MOST_BLOCKS = 8, 128
# The bytes, with all copies in double and single precision, of a dense value; and of a sparse entry
# or row, or a place in a heap.
_VALUE_BYTES, _ENTRY_BYTES = 28, 48
# A task holds its queries, a panel of points and the next panel, none of less than these bytes.
_HELD, _LEAST_PANEL = 3, 1 << 18


@dataclass(frozen=True)
class NeighbourSearch:
    k: int
    cosine: bool
    sparse: bool
    #: Values are divided by 2 to this power, so that no square overflows or vanishes.
    exponent: int
    dtype: np.dtype

    def among(
        self, queries: Block, excluded: sp.csr_array, panels: list[tuple[int, Callable[[], Block]]]
    ) -> Nearest:
        """The nearest points of some panels, each of which comes with its first point's number."""
        found, queries = nearest.start(self.k, excluded), self._prepared(queries, 0)
        for first, load in panels:
            points = self._prepared(load(), 1)
            if self.sparse:
                nearest.search_sparse(found, queries, points, first, self.cosine)
            else:
                nearest.search_dense(found, queries, points, first)
        return found

    def meet(
        self, found: list[Nearest], blocks: list[Block], firsts: list[int]
    ) -> tuple[Nearest, Nearest]:
        """What two blocks have found, once each has been offered the other's points."""
        (ours, theirs), rows = map(nearest.copied, found), map(self._prepared, blocks, (0, 1))
        nearest.search_dense(ours, next(rows), next(rows), firsts[1], (theirs, firsts[0]))
        return ours, theirs

    def finish(self, found: Nearest) -> tuple[np.ndarray, np.ndarray]:
        squares, points = nearest.in_order(found)
        distances = squares / 2 if self.cosine else np.ldexp(np.sqrt(squares), self.exponent)
        return distances.astype(self.dtype), points

    def _prepared(self, block: Block, side: int) -> Block:
        """Rows in double precision, whose Euclidean distances order them as wanted."""
        block = sparsify(block) if self.sparse else densify(block)
        scale = 1.0 if self.cosine else 2.0**-self.exponent
        values = np.multiply(block.data if self.sparse else block, scale, dtype=float, order="C")
        rows = with_values(block, values) if self.sparse else values
        if not self.cosine:
            return rows
        lengths = Length(values.dtype).of(rows, 1, 0)
        divisors = np.where(lengths > 0, lengths, 1)
        values /= np.repeat(divisors, np.diff(block.indptr)) if self.sparse else divisors[:, None]
        # A row of zeros gets an axis of its own, which puts it at distance 1 from every row.
        return rows if self.sparse else np.hstack([rows, np.outer(lengths == 0, np.eye(2)[side])])


def suits_sparse_search(queries: Blocks, points: Blocks) -> bool:
    densities = [x.entries / max(x.shape[0] * x.shape[1], 1) for x in (queries, points)]
    return densities[0] * densities[1] < _DENSITY_FOR_BLAS


def neighbours(
    search: NeighbourSearch, queries: Blocks, points: Blocks, excluded: Blocks
) -> tuple[da.Array, da.Array]:
    """The distances and the numbers of each query's nearest points, but for those ``excluded``."""
    same, points = queries is points, reusable(regrouped(points))
    queries = points if same else reusable(regrouped(queries))
    excluded, stages = reusable(regrouped(excluded)), Stages()
    if same and (count := _blocks_for_rounds(search, points, excluded)):
        heights, found = _in_rounds(search, points, excluded, count, stages)
    else:
        heights, found = _by_panels(search, queries, points, excluded)
    results = [stages.add("nearest", Task(None, search.finish, node)) for node in found]

    def array(label: str, which: int, dtype: np.dtype) -> da.Array:
        nodes, chunks = (Task(None, getitem, x, which) for x in results), (heights, (search.k,))
        inputs = [queries, points, excluded]
        made = from_nodes(label, chunks, dtype, False, nodes, inputs, stages)
        return dask_array(made.graph, made.name, chunks, dtype)

    return array("distances", 0, search.dtype), array("neighbours", 1, np.dtype(np.int64))


def _by_panels(
    search: NeighbourSearch, queries: Blocks, points: Blocks, excluded: Blocks
) -> tuple[tuple[int, ...], list[Node]]:
    """The heights of the blocks of queries, and a node for what each finds."""
    ranges = spans(even_chunks(points.shape[0], _share_count(search, points, 0)))
    rows = queries.shape[0]
    threads = min(thread_count(), ceil(rows * points.shape[0] / _TASK_PAIRS)) or 1
    count = _share_count(search, queries, _heap_bytes(search, excluded))
    heights = even_chunks(rows, ceil(count / threads) * threads)
    panels = [List(span.start, deferred(points.region(span))) for span in ranges]
    found = []
    for span in spans(heights):
        # Near points are often stored near each other, and finding them early spares work.
        own = span.start * len(panels) // max(rows, 1) if queries is points else 0
        in_turn = List(*panels[own:], *panels[:own])
        found.append(Task(None, search.among, queries.region(span), excluded.region(span), in_turn))
    return heights, found


def _blocks_for_rounds(search: NeighbourSearch, points: Blocks, excluded: Blocks) -> int:
    """Two blocks for each thread, or a multiple; 0 if rounds would not pay, or would not fit."""
    step = 2 * thread_count()
    count = ceil(max(_LEAST_BLOCKS, _share_count(search, points, 0)) / step) * step
    if search.sparse or count > _MOST_BLOCKS or (points.shape[0] / count) ** 2 < _TASK_PAIRS:
        return 0
    return count if _heap_bytes(search, excluded) <= holding_room() / 2 else 0


def _in_rounds(
    search: NeighbourSearch, points: Blocks, excluded: Blocks, count: int, stages: Stages
) -> tuple[tuple[int, ...], list[Node]]:
    """As ``_by_panels``. Each block searches itself, and then meets one other in each round."""
    heights = even_chunks(points.shape[0], count)
    ranges, found = spans(heights), list[Node]()
    blocks = [points.region(span) for span in ranges]
    for span, block in zip(ranges, blocks, strict=True):
        panels = List(List(span.start, deferred(block)))
        task = Task(None, search.among, block, excluded.region(span), panels)
        found.append(stages.add("search-own-block", task))
    seats = list(range(count))
    for _ in range(count - 1):  # As in a tournament, one keeps its seat and the others move on.
        for pair in zip(seats[: count // 2], reversed(seats), strict=False):
            sides = [List(*(side[k] for k in pair)) for side in (found, blocks)]
            firsts = [ranges[k].start for k in pair]
            both = stages.add("meet-blocks", Task(None, search.meet, *sides, firsts))
            found[pair[0]], found[pair[1]] = (Task(None, getitem, both, side) for side in (0, 1))
        seats.insert(1, seats.pop())
    return heights, found


def _heap_bytes(search: NeighbourSearch, excluded: Blocks) -> int:
    """What all queries keep while they search, with its copies."""
    return _ENTRY_BYTES * search.k * excluded.shape[0] + 3 * excluded.nbytes


def _share_count(search: NeighbourSearch, blocks: Blocks, more: int) -> int:
    """Into how many shares to cut a matrix, so that each with its copies suits a task's room."""
    rows, columns = blocks.shape
    # A dense row gets a column for its length, and two more if cosines meet rows of zeros.
    dense = _VALUE_BYTES * rows * (columns + 3)
    nbytes = _ENTRY_BYTES * (blocks.entries + rows) if search.sparse else dense
    room = np.clip(task_room() / _HELD, _LEAST_PANEL, _LARGEST_PANEL)
    return max(1, ceil((nbytes + more) / room))
