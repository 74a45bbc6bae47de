"""Sums, variances, extremes and norms: map each block to a statistic, and reduce those."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List, Task

from ...blocks.filling import array_of
from ...blocks.from_arrays import from_block
from ...blocks.graphs import Node, Stages
from ...blocks.grid import Blocks
from ...blocks.ranges import spans
from ...blocks.tiling import groups_sharing_reads, merged, tiles
from ...errors import ShapeError
from ...kernels.sparse.blocks import fills
from ...kernels.sparse.csr import Block
from ...kernels.summaries import reductions
from ...kernels.summaries.statistics import Extreme, ExtremePosition, Statistic, Total, Variance
from .lines import line_states

_FLOAT = np.dtype(float)


def norm(blocks: Blocks, kind: Any) -> da.Array:
    """The norm 1, inf, "fro" or "max", in the real float dtype that NumPy gives."""
    source, stages, dtype = blocks.stored, Stages(), real_dtype(blocks)
    axis = int((kind == 1) == (blocks.flipped is not None))
    if kind == "fro":
        node = _scalar(_values(source), reductions.frobenius, _root_of_squares, stages)
    elif kind == "max":
        node = _scalar(_values(source), reductions.largest, _maximum, stages)
    else:
        source, _, sums = line_states(source, axis, Total(_FLOAT, absolute=True), stages)
        maxima = [Task(None, _maximum, share) for share in sums]
        node = stages.reduce(("add-lines", "take-maximum"), maxima, _maximum)
    return array_of("norm", [Task(None, _finish, node, dtype)], None, dtype, [source.graph], stages)


def total(blocks: Blocks, axis: int | None, mean: bool) -> da.Array:
    """The sum or the mean, of all entries or along an axis."""
    dtype = (np.mean if mean else np.sum)(np.zeros(1, blocks.dtype)).dtype
    sums = Total(dtype, reduced_count(blocks, axis) if mean else None)
    if axis is not None:
        return reduced(blocks, axis, sums)
    stages, measure = Stages(), partial(reductions.total, dtype=sums.state)
    node = _scalar(_values(blocks.stored), measure, partial(np.sum, dtype=sums.state), stages)
    node = Task(None, _finish, Task(None, sums.finish, node), dtype)
    return array_of(sums.name, [node], None, dtype, [blocks.graph], stages)


def variance(blocks: Blocks, axis: int | None, ddof: float, root: bool) -> da.Array:
    """Of real values, in one pass; or its ``root``."""
    count = reduced_count(blocks, axis)
    return reduced(blocks, axis, Variance(real_dtype(blocks), count, ddof, root))


def extreme(blocks: Blocks, axis: int | None, name: str) -> da.Array:
    """The "max", "min", "argmax" or "argmin". Missing entries are zeros."""
    if not reduced_count(blocks, axis):
        raise ShapeError(f"there is no {name} of no entries: the matrix has shape {blocks.shape}")
    if name.startswith("arg"):
        return reduced(blocks, axis, ExtremePosition(name[3:], blocks.dtype, blocks.shape[1]))
    if axis is not None:
        return reduced(blocks, axis, Extreme(name, blocks.dtype))
    stages = Stages()
    node = _scalar(merged(blocks.stored), methodcaller(name), getattr(np, name), stages, True)
    return array_of(name, [node], None, blocks.dtype, [blocks.graph], stages)


def reduced(blocks: Blocks, axis: int | None, statistic: Statistic) -> da.Array:
    """A statistic of each column (axis 0), of each row (1), or of all entries (None)."""
    stages, dtype = Stages(), statistic.dtype
    if axis is None and not isinstance(statistic, ExtremePosition):
        blocks = blocks.stored
    along = int((axis != 0) == (blocks.flipped is None))
    source, sizes, nodes = line_states(blocks.stored, along, statistic, stages)
    if axis is None:
        shares = zip(nodes, spans(sizes), strict=True)
        nodes = [Task(None, statistic.pooled, node, span.start) for node, span in shares]
        nodes = [stages.reduce(("pool-lines", "merge-pools"), nodes, statistic.merge)]
    nodes = [Task(None, statistic.finish, node) for node in nodes]
    nodes = [Task(None, _finish, Task(None, _only, x) if axis is None else x, dtype) for x in nodes]
    chunks = None if axis is None else sizes
    return array_of(statistic.name, nodes, chunks, dtype, [source.graph], stages)


def real_dtype(blocks: Blocks) -> np.dtype:
    """The dtype that NumPy gives norms and variances."""
    return np.empty(0, blocks.dtype).real.dtype if blocks.dtype.kind in "fc" else _FLOAT


def reduced_count(blocks: Blocks, axis: int | None) -> int:
    """How many entries each result is of."""
    return blocks.shape[0] * blocks.shape[1] if axis is None else blocks.shape[axis]


def _only(values: np.ndarray) -> Any:
    return values[0] if len(values) else np.nan


def count_entries(blocks: Blocks) -> da.Array:
    stages, dtype = Stages(), np.dtype(np.int64)
    node = Task(None, _finish, _scalar(blocks.stored, _entries, sum, stages), dtype)
    return array_of("nnz", [node], None, dtype, [blocks.graph], stages)


def _values(blocks: Blocks) -> Blocks:
    """The stored values in any shape. Those of a sparse matrix in memory are one dense column."""
    if blocks.sparse and blocks.at_hand and blocks.whole is not None:
        return from_block(blocks.whole.data[:, None])
    return blocks


def _entries(block: Block) -> int:
    return len(block.data)


@fills
def _finish(value: Any, dtype: np.dtype, out: Any = None) -> Any:
    if out is None:
        return np.asarray(value).astype(dtype, copy=False)[()]
    np.copyto(out, value, "unsafe")
    return out


def _maximum(values: Any) -> float:
    return np.max(values, initial=0.0)


def _root_of_squares(values: Sequence[float]) -> float:
    return reductions.frobenius(np.array([values], float))


def _scalar(
    blocks: Blocks, measure: Callable, combine: Callable, stages: Stages, empty: bool = False
) -> Node:
    """Measure each block, and combine lists of the measures into one.

    Blocks that are known to have no entries are left out, unless ``empty`` is true.
    """
    regions = [blocks.region(*tile) for tile in tiles(blocks, empty=empty)]
    regions, groups = groups_sharing_reads(blocks, regions)
    nodes = [
        Task(None, combine, List(*(Task(None, measure, regions[number]) for number in batch)))
        for batch in groups or [[]]
    ]
    return stages.reduce(("measure-blocks", "combine-measures"), nodes, combine)
