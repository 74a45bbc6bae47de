"""The product of sparse matrices: each task makes a row block of C from one of A.

What differs is how the rows of B reach it. A process that can hold B shares it among its tasks.
Otherwise each task reads the panels that it needs, or is sent its rows if they lie thinly over many
panels.
"""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from dask.task_spec import List, Task

from ...blocks.budget import SMALL_RESULT
from ...blocks.counts import Certainty, Counts
from ...blocks.graphs import Node, Stages, deferred
from ...blocks.grid import Blocks, from_nodes, spread
from ...blocks.machine import current_client
from ...blocks.ranges import spans
from ...blocks.sizes import task_room
from ...blocks.source import Readable
from ...kernels.sparse.blocks import empty_block
from ...kernels.sparse.spgemm import prune
from ...kernels.sparse.transpose import transposed
from ...shuffle.spill import spilled
from ..layout.holding import fits, for_one_pass, rereadable
from ..layout.rechunk import alignable, row_blocks
from ..layout.reuse import computed, reusable
from .row_join import joined_rows, multiply_joined
from .sparse_plan import ProductSpec, SparsePlan, plan_sparse
from .sparse_steps import BlockProduct

#: Gives a block's task from its number, its step, and nodes for its rows of A and of the mask.
Multiplier = Callable[[int, BlockProduct, Node, Node], Node]

# Sending a byte through scratch takes about as long as reading this many.
_EXCHANGE_COST = 4
# The share of a task's room for the rows of B that it is sent.
_ROWS_SHARE = 1 / 4
# Summing partial products is chosen if a result that is this full would be modest.
_LIKELY_DENSITY = 1 / 3


def sparse_product(spec: ProductSpec) -> Blocks:
    """``spec.a @ spec.b``. Lazy operands are computed now if the result could be large."""
    a, b = spec.a, spec.b
    if a.flipped is not None and not fits(a) and spec.is_modest(_LIKELY_DENSITY * prod(spec.shape)):
        return _long_inner(spec)
    sampled = not spec.is_modest(spec.most_entries)
    ready = _ready(a, sampled)
    if spec.pruning and b.flipped is not None and not fits(b) and not b.flipped.at_hand:
        return _by_column_panels(replace(spec, a=ready))
    right = ready if b is a else _ready(b, sampled)
    spec = replace(spec, a=for_one_pass(ready, [right]), b=right)
    return _by_rows(spec, plan_sparse(spec, _trial))


def _ready(blocks: Blocks, sampled: bool) -> Blocks:
    """Row blocks. If the plan has to sample them, they are computed once and kept or spilled."""
    if blocks.at_hand:
        return blocks
    if not sampled:
        return row_blocks(blocks)
    if fits(blocks) and current_client() is None:
        return row_blocks(computed(blocks)) if blocks.flipped is None else computed(blocks)
    return computed(row_blocks(blocks))


def _trial(spec: ProductSpec) -> Blocks:
    """The product of a few sampled rows, in one block, from which the plan learns its size."""
    return _by_rows(spec, SparsePlan(spec.shape[:1], np.ones((1, 1), np.int64), False))


def _by_rows(spec: ProductSpec, plan: SparsePlan) -> Blocks:
    stages = Stages()
    if spec.b.at_hand or fits(spec.b):
        return _blocks(spec, plan, stages, _shared(spec.b, stages))
    b = reusable(row_blocks(spec.b))
    # A task that depended on blocks that lie on workers would fetch them all at once.
    on_workers = not isinstance(b.source, Readable) and current_client() is not None
    if (on_workers or not b.in_memory) and _thinly_needed(spec, plan):
        spec = replace(spec, b=b)
        return _blocks(spec, plan, stages, _joined(spec, plan, stages))
    spec = replace(spec, b=spilled(b) if on_workers else b)
    return _blocks(spec, plan, stages, _streamed(spec.b, BlockProduct.with_row_panels))


def _thinly_needed(spec: ProductSpec, plan: SparsePlan) -> bool:
    """Whether the rows that blocks need are so few and far apart that they are best sent."""
    room = _ROWS_SHARE * task_room()
    if plan.demand is None or plan.reach is None:
        share = _share_needed(spec, plan)
        return spec.a.exact and _EXCHANGE_COST * share < 1 and share * spec.b.nbytes < room
    crowded = plan.demand.max() * spec.b.nbytes > room
    return not crowded and plan.reach.sum() > _EXCHANGE_COST * (1 + plan.demand.sum())


def _share_needed(spec: ProductSpec, plan: SparsePlan) -> float:
    """The rows of B that all blocks together need, over all of B."""
    return spec.a.entries / spec.b.shape[0] if plan.demand is None else plan.demand.sum()


def _shared(b: Blocks, stages: Stages) -> Multiplier:
    """Every task gets all of B."""
    whole = b.region(slice(0, b.shape[0]))
    whole = whole if b.at_hand else stages.add("collect", whole)
    return lambda _, step, a, mask: Task(None, step.with_whole, a, whole, mask)


def _joined(spec: ProductSpec, plan: SparsePlan, stages: Stages) -> Multiplier:
    """Each task is sent the rows of B that it needs."""
    rows = joined_rows(
        spec.a, plan.heights, spec.b, _share_needed(spec, plan) * spec.b.nbytes, stages
    )
    return lambda i, step, a, mask: Task(None, multiply_joined, step, a, rows[i], mask)


def _streamed(stored: Blocks, method: Callable[..., Any]) -> Multiplier:
    """Each task reads B itself, a panel at a time."""
    ranges = [rows for rows in spans(stored.chunks[0]) if rows.start < rows.stop]
    panels = List(*(List(rows, deferred(stored.region(rows))) for rows in ranges))
    return lambda _, step, a, mask: Task(None, method, step, a, panels, mask)


def _by_column_panels(spec: ProductSpec) -> Blocks:
    """Pruned ``a @ b.T`` for a b beyond memory, which is read as it is stored."""
    stored = rereadable(row_blocks(spec.b.stored))
    spec = replace(spec, b=replace(spec.b, graph=stored.graph))
    return _blocks(
        spec,
        plan_sparse(spec, _trial),
        Stages(),
        _streamed(stored, BlockProduct.with_column_panels),
    )


def _step(spec: ProductSpec) -> BlockProduct:
    return BlockProduct(spec.dtype, spec.pruning, 0, max(task_room(), SMALL_RESULT), spec.shape)


def _blocks(spec: ProductSpec, plan: SparsePlan, stages: Stages, multiplier: Multiplier) -> Blocks:
    chunks = plan.heights, spec.shape[1:]
    a, mask = spec.a, spec.mask and alignable(row_blocks(spec.mask), chunks)
    if mask is not None:
        a, mask = for_one_pass(a, [mask]), for_one_pass(mask, [a, spec.b])
    step, nnz = _step(spec), plan.nnz.copy()
    nodes = []
    for i, rows in enumerate(spans(plan.heights)):
        if a.is_empty(rows, slice(0, a.shape[1])) or not spec.b.entries:
            nnz[i] = 0
            nodes.append(Task(None, empty_block, (plan.heights[i], spec.shape[1]), spec.dtype))
        else:
            own = replace(step, guess=int(nnz[i, 0]))
            nodes.append(multiplier(i, own, a.region(rows), mask and mask.region(rows)))
    inputs = [a, spec.b, *([mask] if mask else [])]
    counts = Counts(nnz, Certainty.FORECAST if plan.tried else Certainty.ESTIMATE)
    return from_nodes("multiply-rows", chunks, spec.dtype, True, nodes, inputs, stages, counts)


def _long_inner(spec: ProductSpec) -> Blocks:
    """``x.T @ y`` with a small result: the sum of the products of matching row blocks."""
    x, stages = row_blocks(spec.a.stored), Stages()
    y = alignable(row_blocks(spec.b), (x.chunks[0], spec.shape[1:]))
    if y.name != x.name:
        x, y = for_one_pass(x, [y]), for_one_pass(y, [x])
    step = _step(spec)
    mask = spec.mask and stages.add("collect", spec.mask.region(slice(0, spec.shape[0])))
    products = []
    for rows in spans(x.chunks[0]):
        left = Task(None, transposed, x.region(rows))
        products.append(Task(None, step.with_whole, left, y.region(rows), mask, pruned=False))
    total = stages.reduce(("multiply-blocks", "sum-products"), products, step.summed)
    node, chunks = Task(None, prune, total, spec.pruning), (spec.shape[:1], spec.shape[1:])
    inputs, nnz = [x, y, *([spec.mask] if spec.mask else [])], spread(spec.most_entries, chunks)
    return from_nodes("product", chunks, spec.dtype, True, [node], inputs, stages, Counts(nnz))
