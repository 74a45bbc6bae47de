"""Breadth-first search, shortest paths and components."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import Task

from ..api import arguments
from ..api.operands import Operand, laid_out, require_room, spare_bytes
from ..blocks.budget import holding_room
from ..blocks.filling import array_of
from ..blocks.graphs import Stages
from ..blocks.grid import Blocks
from ..blocks.machine import process_count, thread_count, threads_per_process
from ..bsp import resident
from ..bsp.csr_parts import lay_out_as_csr
from ..bsp.operator import Operator
from ..errors import InputError, UnsupportedTypeError
from ..kernels.graph.levels import levels_from
from ..kernels.sparse.csr import index_dtype
from ..matrix import Matrix
from ..matrix.inputs import labels_along
from ..matrix.labels import UNLABELLED
from ..matrix.remembered import labelled
from .adjacency import adjacency, as_one_block, edge_blocks, entries_and_bytes, persisted, position
from .predecessors import on_shortest_paths, parents
from .programs import components as forests
from .programs.paths import distances_from, paths
from .strong_components import strong_components

Array = np.ndarray
# A part with fewer entries spends more time on exchanges than it saves.
_SMALLEST_PART = 1 << 20
# A part's labels, queue and index maps, for each vertex that it holds.
_NODE_BYTES = 40
# The level and the place in the queue of a breadth-first search in one task.
_LEVEL_BYTES = 16
# A breadth-first search in one task is faster than one that this many threads share.
_ALONE = 4
# Each part keeps a label for every vertex, so it needs this many entries for each of them too.
_ENTRIES_A_VERTEX = 3


def bfs(A: Any, source: Any, return_predecessors: bool = False, *, min_only: bool = False) -> Any:
    """The fewest edges that lead from ``source`` to each vertex; -1 if none do.

    Parameters
    ----------
    A : Graph, PartitionedMatrix, Matrix, or whatever :func:`asmatrix` takes
    source : int, or sequence of int
        Several give a row each, as in ``scipy.sparse.csgraph``.
    return_predecessors : bool
        Also give the vertex before each on a shortest path; -1 at a source, or where there is none.
    min_only : bool
        Search from all the sources at once, and give one row: the way from the nearest.

    Examples
    --------
    >>> bfs([[0, 1, 0], [0, 0, 1], [0, 0, 0]], 1).compute()
    array([-1,  0,  1])
    """
    return _from_each(adjacency(A), source, False, return_predecessors, min_only)


def shortest_paths(
    A: Any, source: Any, return_predecessors: bool = False, *, min_only: bool = False
) -> Any:
    """The least weight of a path from ``source`` to each vertex; inf if there is none.

    Weights may be negative. A negative cycle that ``source`` can reach raises ``InputError``. The
    other arguments are those of :func:`bfs`.

    Examples
    --------
    >>> distances, before = shortest_paths([[0, 1, 5], [0, 0, 2], [0, 0, 0]], 0, True)
    >>> distances.compute(), before.compute()
    (array([0., 1., 3.]), array([-1,  0,  1]))
    """
    matrix = adjacency(A, weighted=True)
    if return_predecessors and not isinstance(matrix, Matrix):
        raise UnsupportedTypeError("for predecessors, give the matrix that was partitioned")
    return _from_each(matrix, source, True, return_predecessors, min_only)


def _from_each(matrix: Operand, source: Any, weighted: bool, traced: bool, min_only: bool) -> Any:
    n, several = matrix.shape[0], np.ndim(source) == 1
    given = np.asarray(source) if isinstance(source, da.Array) else source
    sources = np.array([position(s, n, "source") for s in (given if several else [given])], int)
    if not len(sources):
        raise InputError("source must hold at least one vertex")
    starts = [np.unique(sources)] if min_only else list(sources[:, None])
    require_room(8 * n * len(starts) * (1 + traced), f"searching from {len(starts):,} source(s)")
    results = [_lengths(matrix, starts, weighted)]
    if traced:
        pairs = zip(starts, results[0], strict=True)
        results.append([_predecessors(edge_blocks(matrix), *pair, weighted) for pair in pairs])
    arrays = [da.stack(rows) if several and not min_only else rows[0] for rows in results]
    vertices = labels_along(matrix, 0).read()
    arrays = [labelled(x, *[UNLABELLED] * (x.ndim - 1), vertices) for x in arrays]
    return tuple(arrays) if traced else arrays[0]


def _predecessors(blocks: Blocks, start: Array, lengths: da.Array, weighted: bool) -> da.Array:
    if weighted:  # Edges of weight 0 can form cycles, so take the paths with the fewest edges.
        tight = on_shortest_paths(blocks, lengths.compute(), True)
        blocks, [lengths] = tight.blocks, _lengths(tight, [start], False)
    return persisted(parents(blocks, lengths.compute()))


def _lengths(matrix: Operand, starts: list[Array], weighted: bool) -> list[da.Array]:
    """The levels or distances from each set of sources."""
    if isinstance(matrix, Matrix) and _suits_one_task(matrix, len(starts), weighted):
        return _each_in_one_task(matrix.blocks, starts, weighted)
    return _in_parts(matrix, starts, weighted)


def _each_in_one_task(blocks: Blocks, starts: list[Array], weighted: bool) -> list[da.Array]:
    (whole, blocks), stages = as_one_block(blocks), Stages()
    search, dtype = (distances_from, np.float64) if weighted else (levels_from, np.int64)
    graph, sizes = stages.add("collect", whole), blocks.shape[:1] * len(starts)
    nodes = [Task(None, search, graph, start) for start in starts]
    lengths = persisted(array_of("search", nodes, sizes, np.dtype(dtype), [blocks.graph], stages))
    return list(lengths.blocks) if starts[1:] else [lengths]


def components(A: Any, connection: str = "weak") -> da.Array:
    """Each vertex's component, numbered from 0 in the order of their first vertices.

    A "weak" component ignores the edges' directions. In a "strong" one, each vertex can reach
    every other.

    Examples
    --------
    >>> components([[0, 0, 0], [0, 0, 0], [1, 0, 0]]).compute()
    array([0, 1, 0])
    """
    arguments.one_of(connection, ("weak", "strong"), "connection")
    matrix = adjacency(A)
    n = matrix.shape[0]
    if not n:
        return da.zeros(0, dtype=np.int64)
    vertices = labels_along(matrix, 0).read()
    if connection == "strong":
        return labelled(strong_components(edge_blocks(matrix)), vertices)
    operator = _laid_out(matrix)
    # Each peer holds its own forest, another peer's, and the list of vertices that joins them.
    peers = min(len(operator.parts), thread_count())
    require_room(3 * n * index_dtype(n).itemsize * peers, "components")
    program = partial(forests.components, operator.scheme == "csr")
    return labelled(resident.run(operator, program, {})["labels"], vertices)


def _suits_one_task(matrix: Matrix, searches: int, weighted: bool) -> bool:
    """Whether parts would be no faster, and a process has room for the graph and its searches."""
    n, threads = matrix.shape[0], thread_count()
    parts_pay = weighted or process_count() > 1 or threads > _ALONE
    if parts_pay and searches < _parts(matrix.blocks.entries, n):
        return False
    each = n * (_NODE_BYTES if weighted else _LEVEL_BYTES)
    need = entries_and_bytes(matrix)[1] + each * min(searches, threads_per_process())
    return need <= holding_room()


def _in_parts(matrix: Operand, starts: list[Array], weighted: bool) -> list[da.Array]:
    n = matrix.shape[0]
    require_room(_NODE_BYTES * n, "a search")
    operator = _laid_out(matrix)
    as_csr, entries = operator.scheme == "csr", sum(operator.loads)
    # Turning the parts' own formats into CSR takes about three copies of the entries.
    decoding = 3 * entries * (8 + operator.dtype.itemsize)
    in_memory = as_csr or decoding + _NODE_BYTES * n < spare_bytes(operator)
    # Whether a search that gains nothing from the parts could start again in one task.
    joinable = isinstance(matrix, Matrix) and as_csr and len(operator.parts) > 1
    joinable = joinable and 2 * operator.nbytes + _NODE_BYTES * n <= holding_room()
    lengths: list[da.Array] = []
    for start in starts:
        search = partial(paths, start, weighted, in_memory, entries if joinable else None)
        if found := resident.run(operator, search, {}):
            lengths.append(found["labels"])
        else:  # Paths keep crossing between parts, and each crossing takes a superstep.
            lengths += _each_in_one_task(edge_blocks(matrix), [start], weighted)
    return lengths


def _laid_out(matrix: Operand) -> Operator:
    """The rows as they stand, if they fit: partitioning takes longer than a traversal."""
    if isinstance(matrix, Matrix):
        entries, joining = entries_and_bytes(matrix)
        for parts in (_parts(entries, matrix.shape[0]), thread_count()):
            nbytes = joining + parts * matrix.shape[0] * _NODE_BYTES
            if nbytes / min(parts, process_count()) <= holding_room():
                return lay_out_as_csr(matrix.blocks, parts)
    return laid_out(matrix, True, 1)


def _parts(entries: int, n: int) -> int:
    return max(1, min(thread_count(), entries // max(_SMALLEST_PART, _ENTRIES_A_VERTEX * n)))
