"""Blocks from the arrays that users hold.

An array in memory travels inside the graph, and is not scattered, so that the scheduler can rebuild
what a lost worker held.
"""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef

from ..dask_compat import chunk_like, is_unfused
from ..errors import ShapeError
from ..kernels.sparse.blocks import as_block, conform, cut, is_pydata, require_matrix
from ..kernels.sparse.checking import if_canonical
from ..kernels.sparse.csr import Block, block_nbytes, value_dtype
from .counts import Certainty, Counts
from .graphs import Chunks, Layer, Node, extend, keyed, new_name
from .grid import Blocks, grid_positions
from .machine import team_for
from .ranges import assemble, spans
from .sizes import balanced_chunks, block_count, dense_row_chunks, parse_chunks
from .source import InMemory, Readable


def from_memory(obj: Any, chunks: Any = None) -> Blocks:
    """Blocks over a caller's array, sharing it."""
    return from_block(checked_block(obj), chunks)


def checked_block(obj: Any) -> Block:
    """A caller's array as one block, which shares its memory if it can."""
    whole = None
    if sp.issparse(obj) and obj.format == "csr":
        with team_for(np.size(obj.data)):
            whole = if_canonical(obj)
    return as_block(obj) if whole is None else whole


def from_block(whole: Block, chunks: Any = None) -> Blocks:
    """Blocks cut from one, which needs no checking. By default only long dense rows are cut."""
    sparse, chunks = sp.issparse(whole), _chunks_for(whole, chunks)
    name, across = new_name("matrix"), spans(chunks[1])
    grid = [[cut(whole, rows, columns) for columns in across] for rows in spans(chunks[0])]
    layer = {
        (name, i, j): DataNode((name, i, j), block)
        for i, row in enumerate(grid)
        for j, block in enumerate(row)
    }
    nnz = np.array([[len(b.data) for b in row] for row in grid], np.int64) if sparse else None
    graph = extend([], {name: layer})
    return Blocks(
        graph, name, chunks, whole.dtype, sparse, Counts.exact_if(sparse, nnz), InMemory(whole)
    )


def _chunks_for(whole: Block, chunks: Any = None) -> Chunks:
    """The caller's chunks, checked; or else row blocks of about equal bytes."""
    if chunks is not None:
        return parse_chunks(chunks, whole.shape, whole.dtype)
    if isinstance(whole, np.ndarray):
        return dense_row_chunks(whole.shape, whole.nbytes)
    return balanced_chunks(whole.indptr, block_count(block_nbytes(whole))), (whole.shape[1],)


def from_dask(array: da.Array, new_axis: int | None = None) -> Blocks:
    """The chunks of a dask array, each checked by the task that takes it.

    With ``new_axis`` the array is a vector, and becomes one row (0) or one column (1).
    """
    require_known_chunks(array)
    sizes = [tuple(map(int, axis)) for axis in array.chunks]
    if new_axis is not None:
        sizes.insert(new_axis, (1,))
    require_matrix(tuple(map(sum, sizes)))
    chunks, dtype = tuple(sizes), value_dtype(array.dtype)
    sparse = sp.issparse(chunk_like(array)) or is_pydata(chunk_like(array))
    name, graph = new_name("matrix"), settled_graph(array)
    block = partial(_checked_chunk, array.name, new_axis, chunks, dtype, sparse)
    layer = {(name, *at): keyed((name, *at), block(*at)) for at in grid_positions(chunks)}
    blocks = Blocks(extend([graph], {name: layer}), name, chunks, dtype, sparse)
    if _is_persisted(array):
        held = (graph[key] for key in flatten(array.__dask_keys__()))
        counts: list[Any] = [getattr(getattr(x, "value", x), "nnz", None) for x in held]
        nnz = np.reshape(counts, blocks.grid) if sparse and None not in counts else None
        window = partial(assemble, blocks.boundaries, block)
        return replace(blocks, counts=Counts(nnz), source=Readable(window))
    return blocks


def settled_graph(array: da.Array) -> HighLevelGraph:
    """An array's graph, optimised once and for all, so that every use of it has the same tasks."""
    graph = array.__dask_graph__()
    if _is_persisted(array) or any(layer.annotations for layer in graph.layers.values()):
        return graph
    optimized = array.__dask_optimize__(graph, array.__dask_keys__())
    # Our own layers stay as they are, so that operands can be seen to have them in common.
    ours = {
        name: layer
        for name, layer in graph.layers.items()
        if isinstance(layer, MaterializedLayer)
        and (holds_data(layer) or any(map(is_unfused, layer.values())))
    }
    kept = {key for layer in ours.values() for key in layer}
    rest = {k: t.copy() if type(t) is Task else t for k, t in optimized.items() if k not in kept}
    return extend([], {**ours, f"input-{array.name}": rest})


def _is_persisted(array: da.Array) -> bool:
    layer = array.__dask_graph__().layers.get(array.name)
    return isinstance(layer, MaterializedLayer) and holds_data(layer)


def _checked_chunk(
    name: str, new_axis: int | None, chunks: Chunks, dtype: np.dtype, sparse: bool, i: int, j: int
) -> Node:
    if new_axis is None:
        chunk: Node = TaskRef((name, i, j))
    else:
        chunk = Task(None, _with_axis, TaskRef((name, i + j)), new_axis)
    return Task(None, conform, chunk, (chunks[0][i], chunks[1][j]), dtype, sparse)


def _with_axis(vector: Any, axis: int) -> Any:
    return vector[:, None] if axis else vector[None, :]


def holds_data(layer: Layer) -> bool:
    """Whether a layer has only values and futures, as after ``persist``."""
    return all(
        isinstance(value, DataNode | TaskRef) or hasattr(value, "shape") for value in layer.values()
    )


def require_known_chunks(array: da.Array) -> None:
    if np.isnan(array.shape).any():
        raise ShapeError("the dask array's chunk sizes are unknown; call its compute_chunk_sizes()")


def is_from(obj: Any, package: str, *names: str) -> bool:
    """As ``isinstance``, for a package that may be absent, or slow to import."""
    kind: Any = type(obj)
    return not _names_from(kind, package).isdisjoint(names)


@lru_cache(maxsize=256)
def _names_from(kind: Any, package: str) -> frozenset[str]:
    bases = (base for base in kind.__mro__ if base.__module__.partition(".")[0] == package)
    return frozenset(base.__name__ for base in bases)


def from_persisted(layer: Layer, name: str, *fields: Any) -> Blocks:
    """Blocks over the graph that Dask hands back from ``persist`` or ``optimize``."""
    blocks = Blocks(extend([], {name: layer}), name, *fields)
    blocks = replace(blocks, source=InMemory()) if holds_data(layer) else blocks
    values = [layer[blocks.key(*at)] for at in blocks.positions()]
    if blocks.sparse and all(map(sp.issparse, values)):
        nnz = np.array([len(value.data) for value in values], np.int64).reshape(blocks.grid)
        return replace(blocks, counts=Counts(nnz, Certainty.EXACT))
    return blocks
