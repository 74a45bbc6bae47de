"""A matrix times an array of more than two axes, along one of them."""

from itertools import product
from math import ceil, prod
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef

from ...blocks.from_arrays import require_known_chunks, settled_graph
from ...blocks.graphs import dask_array, extend, new_name
from ...blocks.grid import Blocks
from ...blocks.machine import thread_count
from ...blocks.ranges import spans
from ...blocks.sizes import block_count, even_chunks
from ...blocks.tiling import subdivided
from ...dask_compat import run_anywhere
from ...kernels.blas import single_threaded_blas
from ...kernels.sparse.blocks import as_block, densify
from ...kernels.sparse.csr import Block, value_dtype
from ..layout.holding import fits, for_one_pass, retiled
from ..layout.rechunk import regrouped
from ..layout.reuse import reusable
from .dense_plan import TASK_WORK, worth_fetching


def batched_product(w: Blocks, array: da.Array, axis: int) -> da.Array:
    """``w @ x`` for each line x of the array along ``axis``."""
    require_known_chunks(array)
    dtype = np.result_type(w.dtype, value_dtype(array.dtype))
    axis %= array.ndim
    array = _in_small_chunks(array, axis, max(w.shape) * dtype.itemsize)
    others = _without(array.chunks, axis)
    w, lines = reusable(regrouped(w)), _flattened(array, axis)
    if lines.grid[0] > 1 and not fits(lines):
        lines = retiled(lines, (lines.shape[:1], lines.chunks[1]))
    lines = for_one_pass(lines, [w])
    threads = min(thread_count(), ceil(w.entries * lines.shape[1] / TASK_WORK))
    count = ceil(threads / lines.grid[1]) if fits(w) else block_count(w.nbytes)
    heights = even_chunks(w.shape[0], count)
    name, layer = new_name("multiply-lines"), {}
    places = zip(np.ndindex(*map(len, others)), product(*others), strict=True)
    for (at, shape), columns in zip(places, spans(lines.chunks[1]), strict=True):
        x = lines.region(slice(0, w.shape[1]), columns)
        for i, rows in enumerate(spans(heights)):
            key = name, *_with(at, axis, i)
            layer[key] = Task(key, _multiply, w.region(rows), x, shape, axis)
    if worth_fetching(w, lines):
        run_anywhere(layer.values())
    graph = extend([w.graph, lines.graph], {name: layer})
    return dask_array(graph, name, _with(others, axis, heights), dtype)


def _without(items: tuple[Any, ...], axis: int) -> tuple[Any, ...]:
    return items[:axis] + items[axis + 1 :]


def _with(items: tuple[Any, ...], axis: int, item: Any) -> tuple[Any, ...]:
    return *items[:axis], item, *items[axis:]


def _in_small_chunks(array: da.Array, axis: int, line_bytes: int) -> da.Array:
    """Chunks are split along the other axes until their whole lines, in or out, make a block."""
    total = line_bytes * prod(_without(array.shape, axis))
    others = list(_without(array.chunks, axis))
    for n, sizes in enumerate(others):
        excess = line_bytes * prod(map(max, others)) * block_count(total) / max(total, 1)
        if excess > 2:
            others[n] = subdivided(sizes, np.full(len(sizes), ceil(excess)))
    return array.rechunk(_with(tuple(others), axis, array.chunks[axis]))


def _flattened(array: da.Array, axis: int) -> Blocks:
    """A matrix with a block for each chunk, whose columns are that chunk's lines."""
    name, dtype = new_name("lines"), value_dtype(array.dtype)
    layer = {
        (name, i, j): Task(
            (name, i, j), _as_lines, TaskRef((array.name, *_with(at, axis, i))), axis
        )
        for i in range(array.numblocks[axis])
        for j, at in enumerate(np.ndindex(_without(array.numblocks, axis)))
    }
    chunks = array.chunks[axis], tuple(map(prod, product(*_without(array.chunks, axis))))
    return Blocks(extend([settled_graph(array)], {name: layer}), name, chunks, dtype, False)


def _as_lines(chunk: np.ndarray, axis: int) -> np.ndarray:
    chunk = chunk.transpose((axis, *_without(tuple(range(chunk.ndim)), axis)))
    return densify(as_block(chunk.reshape((chunk.shape[0], prod(chunk.shape[1:])))))


def _multiply(w: Block, lines: np.ndarray, shape: tuple[int, ...], axis: int) -> np.ndarray:
    with single_threaded_blas():
        return np.moveaxis((w @ lines).reshape(w.shape[0], *shape), 0, axis)
