"""Nearest neighbours: a task for each block of queries, which reads the points in panels."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from operator import getitem

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.task_spec import List, Task

from ..blocks.graphs import Stages, dask_array, deferred
from ..blocks.grid import Blocks, tiled
from ..blocks.machine import thread_count
from ..blocks.ranges import spans
from ..blocks.sizes import even_chunks, task_room
from ..kernels.dense import nearest
from ..kernels.sparse.blocks import densify, sparsify, with_values
from ..kernels.sparse.csr import Block
from ..kernels.summaries.statistics import Length
from .rechunk import regrouped
from .reuse import reusable

# BLAS beats the sparse search once the product of the two densities is over this.
_DENSE = 0.003
_LARGEST_PANEL = 256 << 20
# Pairs of a query and a point that are worth a task of their own.
_TASK_PAIRS = 4e6


@dataclass(frozen=True)
class Search:
    k: int
    cosine: bool
    sparse: bool
    #: Values are divided by 2 to this power, so that no square overflows or vanishes.
    exponent: int
    dtype: np.dtype

    def __call__(
        self, queries: Block, excluded: sp.csr_array, panels: list[tuple[int, Callable[[], Block]]]
    ) -> tuple[np.ndarray, np.ndarray]:
        found, queries = nearest.start(self.k, excluded), self._prepared(queries, 0)
        for first, load in panels:
            points = self._prepared(load(), 1)
            if self.sparse:
                nearest.search_sparse(found, queries, points, first, self.cosine)
            else:
                nearest.search_dense(found, queries, points, first)
        squares, points = nearest.in_order(found)
        distances = squares / 2 if self.cosine else np.ldexp(np.sqrt(squares), self.exponent)
        return distances.astype(self.dtype), points

    def _prepared(self, block: Block, side: int) -> Block:
        """Rows in double precision, whose Euclidean distances order them as wanted."""
        block = sparsify(block) if self.sparse else densify(block)
        values = np.array(block.data if self.sparse else block, float, order="C")
        rows = with_values(block, values) if self.sparse else values
        if not self.cosine:
            np.ldexp(values, -self.exponent, out=values)
            return rows
        lengths = Length(values.dtype).of(rows, 1, 0)
        divisors = np.where(lengths > 0, lengths, 1)
        values /= np.repeat(divisors, np.diff(block.indptr)) if self.sparse else divisors[:, None]
        # A row of zeros gets an axis of its own, which puts it at distance 1 from every row.
        return rows if self.sparse else np.hstack([rows, np.outer(lengths == 0, np.eye(2)[side])])


def suits_sparse_search(queries: Blocks, points: Blocks) -> bool:
    densities = [x.entries / max(x.shape[0] * x.shape[1], 1) for x in (queries, points)]
    return densities[0] * densities[1] < _DENSE


def neighbours(
    search: Search, queries: Blocks, points: Blocks, excluded: Blocks
) -> tuple[da.Array, da.Array]:
    """The distances and the numbers of each query's nearest points, but for those ``excluded``."""
    same, points = queries is points, reusable(regrouped(points))
    queries, excluded = (
        points if same else reusable(regrouped(queries)),
        reusable(regrouped(excluded)),
    )
    ranges = spans(even_chunks(points.shape[0], _pieces(search, points, 0)))
    rows = queries.shape[0]
    threads = min(thread_count(), ceil(rows * points.shape[0] / _TASK_PAIRS)) or 1
    count = _pieces(search, queries, 48 * search.k * rows + 3 * excluded.nbytes)
    heights, stages = even_chunks(rows, ceil(count / threads) * threads), Stages()
    panels = [List(span.start, deferred(points.region(span))) for span in ranges]
    results = []
    for span in spans(heights):
        # Near points are often stored near each other, and finding them early spares work.
        own = span.start * len(panels) // max(rows, 1) if same else 0
        in_turn = List(*panels[own:], *panels[:own])
        task = Task(None, search, queries.region(span), excluded.region(span), in_turn)
        results.append(stages.add("nearest", task))

    def array(label: str, which: int, dtype: np.dtype) -> da.Array:
        nodes, chunks = (Task(None, getitem, x, which) for x in results), (heights, (search.k,))
        inputs = [queries, points, excluded]
        made = tiled(label, chunks, dtype, False, lambda *_: next(nodes), inputs, stages)
        return dask_array(made.graph, made.name, chunks, dtype)

    return array("distances", 0, search.dtype), array("neighbours", 1, np.dtype(np.int64))


def _pieces(search: Search, blocks: Blocks, more: int) -> int:
    """How many pieces make each a third of a task's room, with the copies that a search makes."""
    rows, columns = blocks.shape
    nbytes = 48 * (blocks.entries + rows) if search.sparse else 28 * rows * (columns + 3)
    return max(1, ceil((nbytes + more) / np.clip(task_room() / 3, 1 << 18, _LARGEST_PANEL)))
