"""A matrix times an array of more than two axes, along one of them."""

from itertools import product
from math import ceil, prod

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef

from ..blocks.from_arrays import require_known_chunks, settled_graph
from ..blocks.graphs import dask_array, extend, new_name
from ..blocks.grid import Blocks
from ..blocks.machine import thread_count
from ..blocks.ranges import spans
from ..blocks.sizes import block_count, even_chunks
from ..blocks.tiling import subdivided
from ..kernels.blas import single_threaded_blas
from ..kernels.sparse.blocks import as_block, densify
from ..kernels.sparse.csr import Block, value_dtype
from .dense_plan import TASK_WORK
from .holding import fits, for_one_pass, retiled
from .rechunk import regrouped
from .reuse import reusable


def batched_product(w: Blocks, array: da.Array, axis: int) -> da.Array:
    """``w @ x`` for each line x of the array along ``axis``."""
    require_known_chunks(array)
    dtype = np.result_type(w.dtype, value_dtype(array.dtype))
    array = _in_small_chunks(da.moveaxis(array, axis, 0), max(w.shape) * dtype.itemsize)
    w, lines = reusable(regrouped(w)), _flattened(array)
    if lines.grid[0] > 1 and not fits(lines):
        lines = retiled(lines, (lines.shape[:1], lines.chunks[1]))
    lines = for_one_pass(lines, [w], lines.chunks)
    threads = min(thread_count(), ceil(w.entries * lines.shape[1] / TASK_WORK))
    count = ceil(threads / lines.grid[1]) if fits(w) else block_count(w.nbytes)
    heights = even_chunks(w.shape[0], count)
    name, layer = new_name("multiply-lines"), {}
    places = zip(np.ndindex(array.numblocks[1:]), product(*array.chunks[1:]), strict=True)
    for (at, shape), columns in zip(places, spans(lines.chunks[1]), strict=True):
        x = lines.region(slice(0, w.shape[1]), columns)
        for i, rows in enumerate(spans(heights)):
            layer[name, i, *at] = Task((name, i, *at), _multiply, w.region(rows), x, shape)
    graph = extend([w.graph, lines.graph], {name: layer})
    return da.moveaxis(dask_array(graph, name, (heights, *array.chunks[1:]), dtype), 0, axis)


def _in_small_chunks(array: da.Array, line_bytes: int) -> da.Array:
    """Chunks are split along the other axes until their whole lines, in or out, make a block."""
    total = line_bytes * prod(array.shape[1:])
    chunks = list(array.chunks)
    for axis in range(1, array.ndim):
        excess = line_bytes * prod(map(max, chunks[1:])) * block_count(total) / max(total, 1)
        if excess > 2:
            chunks[axis] = subdivided(chunks[axis], np.full(len(chunks[axis]), ceil(excess)))
    return array.rechunk(tuple(chunks))


def _flattened(array: da.Array) -> Blocks:
    """A matrix with a block for each chunk, whose columns are that chunk's lines."""
    name, dtype = new_name("lines"), value_dtype(array.dtype)
    layer = {
        (name, i, j): Task((name, i, j), _as_lines, TaskRef((array.name, i, *at)))
        for i in range(array.numblocks[0])
        for j, at in enumerate(np.ndindex(array.numblocks[1:]))
    }
    chunks = array.chunks[0], tuple(map(prod, product(*array.chunks[1:])))
    return Blocks(extend([settled_graph(array)], {name: layer}), name, chunks, dtype, False)


def _as_lines(chunk: np.ndarray) -> np.ndarray:
    return densify(as_block(chunk.reshape((chunk.shape[0], prod(chunk.shape[1:])))))


def _multiply(w: Block, lines: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    with single_threaded_blas():
        return (w @ lines).reshape(w.shape[0], *shape)
