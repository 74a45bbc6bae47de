"""Sums, means, extremes and norms: map each block to numbers or line sums, and reduce those."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import chain
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List, Task

from ..blocks.filling import array_of
from ..blocks.graphs import Node, Stages, constant, deferred, edges
from ..blocks.grid import Blocks, overlaps, spans
from ..blocks.machine import thread_count
from ..blocks.sizes import even_chunks, task_room
from ..blocks.sources import from_block
from ..blocks.tiling import Tile, batches, coalesced, merged, tiles, working_chunks
from ..errors import ShapeError
from ..kernels import reductions
from ..kernels.blocks import densify, fills
from ..kernels.csr import Block
from .reuse import reusable

_FLOAT = np.dtype(float)
# Line sums up to this many bytes are cheaper to keep whole than to split among tasks.
_SHORT = 1 << 20


def norm(blocks: Blocks, kind: Any) -> da.Array:
    """The norm 1, inf, "fro" or "max", in the real float dtype that NumPy gives."""
    dtype = np.empty(0, blocks.dtype).real.dtype if blocks.dtype.kind in "fc" else _FLOAT
    source, stages = blocks.stored, Stages()
    axis = int((kind == 1) == (blocks.flipped is not None))
    if kind == "fro":
        node = _scalar(_values(source), reductions.frobenius, _root_of_squares, stages)
    elif kind == "max":
        node = _scalar(_values(source), reductions.largest, _maximum, stages)
    elif axis == 1 and len(working_chunks(source, source.nbytes)[1]) == 1:
        node = _scalar(source, _largest_row_sum, _maximum, stages)
    else:
        source, _, sums = _line_sums(source, axis, None, stages)
        maxima = [Task(None, _maximum, share) for share in sums]
        node = stages.reduce(("add-lines", "take-maximum"), maxima, _maximum)
    return array_of("norm", [Task(None, _finish, node, dtype)], None, dtype, [source.graph], stages)


def total(blocks: Blocks, axis: int | None, mean: bool) -> da.Array:
    """The sum or the mean, of all entries or along an axis."""
    dtype = (np.mean if mean else np.sum)(np.zeros(1, blocks.dtype)).dtype
    wide = np.result_type(dtype, float) if dtype.kind in "fc" else dtype
    source, stages = blocks.stored, Stages()
    if axis is None:
        add, sizes = partial(np.sum, dtype=wide), None
        nodes = [_scalar(_values(source), partial(reductions.total, dtype=wide), add, stages)]
    else:
        along = axis if blocks.flipped is None else 1 - axis
        source, sizes, nodes = _line_sums(source, along, wide, stages)
    count = blocks.shape[0] * blocks.shape[1] if axis is None else blocks.shape[axis]
    nodes = [Task(None, _finish, node, dtype, float(count) if mean else None) for node in nodes]
    return array_of("mean" if mean else "sum", nodes, sizes, dtype, [source.graph], stages)


def extreme(blocks: Blocks, axis: int | None, name: str) -> da.Array:
    """The "max" or the "min", of all entries or along an axis. Missing entries are zeros."""
    if 0 in (blocks.shape if axis is None else [blocks.shape[axis]]):
        raise ShapeError(f"there is no {name} of no entries: the matrix has shape {blocks.shape}")
    if blocks.flipped is not None:
        return extreme(blocks.flipped, None if axis is None else 1 - axis, name)
    chunks, stages = working_chunks(merged(blocks), blocks.nbytes), Stages()
    down, across = ([span for span in spans(sizes) if span.start < span.stop] for sizes in chunks)
    grid = [[(rows, columns) for columns in across] for rows in down]
    lines: Any = [chain(*grid)] if axis is None else grid if axis else zip(*grid, strict=True)
    combine = partial(reduce, np.maximum if name == "max" else np.minimum)

    def of_line(line: Sequence[Tile]) -> Node:
        regions = [blocks.region(*tile) for tile in line]
        steps = [deferred(Task(None, _extreme, region, axis, name)) for region in regions]
        found = [
            Task(None, _in_turn, combine, List(*(steps[number] for number in batch)))
            for batch in batches(blocks, regions)
        ]
        return stages.reduce((f"{name}-of-blocks", f"{name}-of-several"), found, combine)

    nodes = list(map(of_line, lines)) or [Task(None, np.empty, 0, blocks.dtype)]
    sizes = None if axis is None else tuple(filter(None, chunks[1 - axis])) or (0,)
    return array_of(name, nodes, sizes, blocks.dtype, [blocks.graph], stages)


def _in_turn(combine: Callable, steps: list[Callable]) -> Any:
    return combine(step() for step in steps)


def _extreme(block: Block, axis: int | None, name: str) -> Any:
    found = getattr(block, name)(axis)
    return found if axis is None else densify(found).ravel()


def count_entries(blocks: Blocks) -> da.Array:
    stages, dtype = Stages(), np.dtype(np.int64)
    node = Task(None, _finish, _scalar(blocks.stored, _entries, sum, stages), dtype)
    return array_of("nnz", [node], None, dtype, [blocks.graph], stages)


def _values(blocks: Blocks) -> Blocks:
    """The stored values in any shape: if they are at hand, one that has no rows to cut."""
    if blocks.sparse and blocks.at_hand and blocks.whole is not None:
        return from_block(blocks.whole.data[:, None])
    return blocks


def _entries(block: Block) -> int:
    return len(block.data)


@fills
def _finish(value: Any, dtype: np.dtype, count: float | None = None, out: Any = None) -> Any:
    if count is not None:
        value = np.divide(value, count)
    if out is None:
        return np.asarray(value).astype(dtype, copy=False)[()]
    np.copyto(out, value, "unsafe")
    return out


def _maximum(values: Any) -> float:
    return np.max(values, initial=0.0)


def _root_of_squares(values: Sequence[float]) -> float:
    return reductions.frobenius(np.array([values], float))


def _largest_row_sum(block: Block) -> float:
    sums = np.zeros(block.shape[0])
    reductions.add_line_sums(block, 1, True, sums)
    return _maximum(sums)


def _scalar(blocks: Blocks, measure: Callable, combine: Callable, stages: Stages) -> Node:
    """``combine`` of a list, over ``measure`` of each block."""
    regions = [blocks.region(*tile) for tile in tiles(blocks)]
    nodes = [
        Task(None, combine, List(*(Task(None, measure, regions[number]) for number in batch)))
        for batch in batches(blocks, regions) or [[]]
    ]
    return stages.reduce(("measure-blocks", "combine-measures"), nodes, combine)


def _line_sums(
    blocks: Blocks, axis: int, dtype: np.dtype | None, stages: Stages
) -> tuple[Blocks, tuple[int, ...], list[Node]]:
    """The operand as used, the result's chunks and a node for each. No dtype means magnitudes."""
    kept, itemsize = 1 - axis, (dtype or _FLOAT).itemsize
    blocks, sizes, alone = _line_chunks(blocks, kept, itemsize)
    nodes, cuts = [], edges(sizes).tolist()
    crossing: list[list[Tile]] = [[] for _ in sizes]
    for tile in tiles(blocks):
        for number, within in overlaps(cuts, tile[kept]):
            span = slice(cuts[number] + within.start, cuts[number] + within.stop)
            crossing[number].append((span, tile[1]) if kept == 0 else (tile[0], span))
    for span, shares in zip(spans(sizes), crossing, strict=True):
        regions = [blocks.region(*share) for share in shares]
        steps = [
            List(deferred(region), constant(share[kept].start - span.start))
            for region, share in zip(regions, shares, strict=True)
        ]
        groups = [list(range(len(steps)))] if alone else batches(blocks, regions)
        add = partial(_add_lines, axis, span.stop - span.start, dtype)
        sums = [Task(None, add, List(*(steps[n] for n in batch))) for batch in groups or [[]]]
        nodes.append(stages.reduce(("line-sums", "add-lines"), sums, add_up))
    return blocks, sizes, nodes


def _line_chunks(blocks: Blocks, axis: int, itemsize: int) -> tuple[Blocks, tuple[int, ...], bool]:
    """The operand, the chunks of its line sums, and whether each is too long to make in shares."""
    sizes = working_chunks(blocks, blocks.nbytes)[axis]
    if blocks.steady and len(sizes) > thread_count():
        sizes = coalesced(sizes, _SHORT / itemsize)
    nbytes = max(sizes) * itemsize
    # Partial sums wait in the tree, and more of them for lazy blocks.
    if nbytes <= _SHORT or nbytes <= task_room() / (3 if blocks.steady else 10):
        return blocks, sizes, False
    count = -(-sum(sizes) * itemsize // max(_SHORT, task_room() // 3))
    return reusable(blocks), even_chunks(sum(sizes), max(count, thread_count())), True


def _add_lines(axis: int, size: int, dtype: np.dtype | None, steps: list[Any]) -> np.ndarray:
    out = np.zeros(size, dtype or _FLOAT)
    for load, start in steps:
        block = load()
        reductions.add_line_sums(
            block, axis, dtype is None, out[start : start + block.shape[1 - axis]]
        )
    return out


@fills
def add_up(arrays: Sequence[np.ndarray], out: np.ndarray | None = None) -> np.ndarray:
    """The sum of partial results, which are left as they are: a task may be run again."""
    if len(arrays) == 1:
        return arrays[0]
    total = np.add(arrays[0], arrays[1], out=out)
    for array in arrays[2:]:
        total += array
    return total
