"""Degrees, neighbours and triangles."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.task_spec import List, Task

from ..algebra.structure.structured import positional
from ..api import arguments
from ..api.algebra import matmul
from ..blocks.budget import holding_room
from ..blocks.filling import array_of
from ..blocks.graphs import Stages
from ..blocks.grid import Blocks
from ..blocks.machine import thread_count
from ..blocks.ranges import spans
from ..blocks.running import run
from ..blocks.tiling import task_groups, tiles, working_chunks
from ..kernels.graph import triangles as forward
from ..kernels.sparse.blocks import with_values
from ..kernels.sparse.csr import index_dtype
from ..kernels.sparse.ordering import inverse
from ..kernels.sparse.selection import kept_entries
from ..matrix import Matrix
from ..matrix.remembered import labelled
from .adjacency import (
    adjacency,
    as_one_block,
    edge_blocks,
    entries_and_bytes,
    pattern,
    persisted,
    position,
    vertex_labels,
)

_INT = np.dtype(np.int64)
# Counting the triangles of fewer edges takes less time than starting a task does.
_SMALLEST_SHARE = 100_000


def degrees(A: Any, direction: str = "out") -> da.Array:
    """How many edges leave each vertex, or with ``direction="in"`` reach it. A loop counts once.

    Examples
    --------
    >>> degrees([[0, 5, 2], [0, 0, 1], [0, 0, 0]]).compute()
    array([2, 1, 0])
    """
    blocks, by_row = _as_stored(A, direction)
    if not by_row or not (blocks.at_hand or blocks.grid[1] == 1):
        return labelled(persisted(pattern(blocks).sum(axis=int(by_row))), vertex_labels(A).read())
    heights = working_chunks(blocks, _INT.itemsize * blocks.shape[0])[0]
    nodes = [Task(None, _row_lengths, blocks.region(rows)) for rows in spans(heights)]
    counts = array_of("degrees", nodes, heights, _INT, [blocks.graph], {})
    return labelled(persisted(counts), vertex_labels(A).read())


def neighbors(A: Any, vertex: int, direction: str = "out") -> da.Array:
    """Where a vertex's edges lead, or with ``direction="in"`` come from; ascending.

    Examples
    --------
    >>> neighbors([[0, 5, 2], [0, 0, 1], [0, 0, 0]], 0).compute()
    array([1, 2])
    """
    blocks, by_row = _as_stored(A, direction)
    at = position(vertex, blocks.shape[0], "vertex")
    if by_row:
        nodes = [Task(None, getattr, blocks.region(slice(at, at + 1)), "indices")]
    else:
        searches = [
            Task(None, _rows_with, blocks.region(rows, columns), at - columns.start, rows.start)
            for rows, columns in tiles(blocks)
            if columns.start <= at < columns.stop
        ]
        nodes = [
            Task(None, np.concatenate, List(*(searches[number] for number in batch)))
            for batch in task_groups(blocks, searches)
        ]
    found = np.concatenate([np.empty(0, _INT), *run("neighbors", nodes, [blocks])])
    return da.from_array(np.sort(found), name=False)


def _as_stored(A: Any, direction: str) -> tuple[Blocks, bool]:
    """The edges as they are laid out, and whether a vertex's are then in its row."""
    arguments.one_of(direction, ("out", "in"), "direction")
    blocks = edge_blocks(adjacency(A))
    return blocks.stored, (direction == "out") == (blocks.flipped is None)


def _row_lengths(block: sp.csr_array) -> np.ndarray:
    return np.subtract(block.indptr[1:], block.indptr[:-1], dtype=_INT)


def _rows_with(block: sp.csr_array, column: int, top: int) -> np.ndarray:
    places = np.flatnonzero(block.indices == column).astype(block.indptr.dtype)
    return np.searchsorted(block.indptr, places, side="right") - 1 + top


def triangles(A: Any) -> int:
    """How many sets of three vertices are all joined. Directions, weights and loops are ignored.

    Examples
    --------
    >>> triangles(np.ones((4, 4)))
    4
    """
    blocks = edge_blocks(adjacency(A)).stored
    n, (entries, joining) = blocks.shape[0], entries_and_bytes(Matrix(blocks))
    if not entries:
        return 0
    shares = min(thread_count(), 1 + entries // _SMALLEST_SHARE)
    # The oriented edges; a pointer and a degree for each vertex, and a mark for it in each share.
    if joining + 8 * entries + (16 + shares) * n > holding_room():
        return _masked_product(pattern(blocks))
    (whole, blocks), stages = as_one_block(blocks), Stages()
    graph = stages.add("orient-edges", Task(None, forward.oriented, whole))
    nodes = [Task(None, forward.count, graph, share, shares) for share in range(shares)]
    return sum(run("count-triangles", nodes, [blocks], stages))


def _masked_product(ones: Matrix) -> int:
    """Within any budget: the sum of L @ L where L has entries.

    L turns each edge towards its end of higher degree, which leaves even hubs few edges.
    """
    degree = (ones.sum(axis=0) + ones.sum(axis=1)).compute()
    rank = inverse(np.argsort(degree, kind="stable").astype(index_dtype(len(degree))))
    up, down = (
        Matrix(positional("orient-edges", ones.blocks, bool, partial(_rising, order)))
        for order in (rank, -rank)
    )
    L = (up + down.T).astype(index_dtype(len(degree)))
    return int(matmul(L, L, mask=L).sum().compute())


def _rising(rank: np.ndarray, block: sp.csr_array, top: int, left: int) -> sp.csr_array:
    """The entries whose column ranks above their row."""
    of_row = np.repeat(rank[top : top + block.shape[0]], np.diff(block.indptr))
    rising = of_row < rank[left:][block.indices]
    return kept_entries(with_values(block, rising), rising)
