"""Breadth-first search, shortest paths and components."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import Task

from ..api.operands import Operand, laid_out, require_room, spare_bytes
from ..blocks.budget import holding_room
from ..blocks.filling import array_of
from ..blocks.machine import process_count, thread_count
from ..bsp import resident
from ..bsp.operator import Operator
from ..bsp.plain import lay_out_plainly
from ..kernels.csr import index_dtype
from ..kernels.levels import levels_from
from ..matrix import Matrix
from .adjacency import adjacency, edges, joined, kept, measure, position
from .programs import components as forests
from .programs.paths import paths

# A part with fewer entries spends more time on exchanges than it saves.
_SMALLEST_PART = 1 << 20
# A part's labels, queue and index maps, for each vertex that it holds.
_NODE_BYTES = 40
# A breadth-first search in one task is faster than one that this many threads share.
_ALONE = 4


def bfs(A: Any, source: int) -> da.Array:
    """The fewest edges that lead from ``source`` to each vertex; -1 if none do.

    Examples
    --------
    >>> bfs([[0, 1, 0], [0, 0, 1], [0, 0, 0]], 1).compute()
    array([-1,  0,  1])
    """
    matrix = adjacency(A)
    n = matrix.shape[0]
    source = position(source, n, "source")
    if not isinstance(matrix, Matrix) or not _suits_one_task(matrix):
        return _search(matrix, source, weighted=False)
    whole, blocks = joined(matrix.blocks)
    nodes = [Task(None, levels_from, whole, source)]
    return kept(array_of("search", nodes, (n,), np.dtype(np.int64), [blocks.graph], {}))


def shortest_paths(A: Any, source: int) -> da.Array:
    """The least weight of a path from ``source`` to each vertex; inf if there is none.

    Weights may be negative. A negative cycle that ``source`` can reach raises ``InputError``.

    Examples
    --------
    >>> shortest_paths([[0, 1, 5], [0, 0, 2], [0, 0, 0]], 0).compute()
    array([0., 1., 3.])
    """
    matrix = adjacency(A, weighted=True)
    return _search(matrix, position(source, matrix.shape[0], "source"), weighted=True)


def components(A: Any) -> da.Array:
    """Each vertex's weak component, numbered from 0 in the order of their first vertices.

    Examples
    --------
    >>> components([[0, 0, 0], [0, 0, 0], [1, 0, 0]]).compute()
    array([0, 1, 0])
    """
    matrix = adjacency(A)
    n = matrix.shape[0]
    if not n:
        return da.zeros(0, dtype=np.int64)
    require_room(3 * n * index_dtype(n).itemsize * thread_count(), "components")
    operator = _laid_out(matrix)
    program = partial(forests.components, operator.scheme == "plain")
    return resident.run(operator, program, {})["labels"]


def _suits_one_task(matrix: Matrix) -> bool:
    n = matrix.shape[0]
    if (process_count() > 1 or thread_count() > _ALONE) and _parts(matrix.blocks.entries, n) > 1:
        return False
    return measure(matrix)[1] + 16 * n <= holding_room()


def _search(matrix: Operand, source: int, weighted: bool) -> da.Array:
    n = matrix.shape[0]
    require_room(_NODE_BYTES * n, "a search")
    operator = _laid_out(matrix)
    plain, entries = operator.scheme == "plain", sum(operator.loads)
    # Pieces become CSR by way of triples, and a copy of those.
    decoding = 3 * entries * (8 + operator.dtype.itemsize)
    in_memory = plain or decoding + _NODE_BYTES * n < spare_bytes(operator)
    search = partial(paths, source, weighted, in_memory)
    joinable = isinstance(matrix, Matrix) and plain and len(operator.parts) > 1
    if joinable and 2 * operator.nbytes + _NODE_BYTES * n <= holding_room():
        # Paths that keep crossing between parts take a superstep for each crossing.
        if found := resident.run(operator, partial(search, entries), {}):
            return found["labels"]
        operator = lay_out_plainly(edges(matrix), 1)
    return resident.run(operator, partial(search, None), {})["labels"]


def _laid_out(matrix: Operand) -> Operator:
    """The rows as they stand, if they fit: partitioning takes longer than a traversal."""
    if isinstance(matrix, Matrix):
        entries, joining = measure(matrix)
        for parts in (_parts(entries, matrix.shape[0]), thread_count()):
            nbytes = joining + parts * matrix.shape[0] * _NODE_BYTES
            if nbytes / min(parts, process_count()) <= holding_room():
                return lay_out_plainly(matrix.blocks, parts)
    return laid_out(matrix, True, 1)


def _parts(entries: int, n: int) -> int:
    # Each part labels every vertex, and graphs of low degree tend to have long paths.
    return max(1, min(thread_count(), entries // max(_SMALLEST_PART, 3 * n)))
