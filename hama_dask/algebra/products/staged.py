"""Hama's two dense products, with each of their map and reduce stages as tasks of its own.

They are for reading, profiling and teaching. ``dense_product`` fuses the same steps.
"""

from math import ceil, prod

import numpy as np
from dask.task_spec import List, Task, TaskRef

from ...blocks.graphs import Layer, Stages
from ...blocks.grid import Blocks, from_nodes
from ...blocks.machine import thread_count
from ...blocks.ranges import extent, spans
from ...blocks.sizes import even_chunks
from ...dask_compat import run_anywhere
from ...kernels.blas import single_threaded_blas
from ...kernels.dense.gemm import add_dense_product
from ...kernels.summaries.statistics import add_up
from ..layout.reuse import reusable
from .dense import product_task
from .dense_plan import DensePlan, panel_depth, panels, plan_dense, suits_one_task, worth_fetching

# A tile's product and two sums of it are in memory together, where a fused task has one tile.
_SHRINK = 3
# A small product follows its operands' blocks, if that takes at most this many multiplications.
_MOST_FOLLOWED = 1000
# A thread's share of the inner dimension must be this deep to outweigh adding its product.
_LEAST_DEPTH = 64


def by_blocks(a: Blocks, b: Blocks) -> Blocks:
    """Collect each pair A(i, k) and B(k, j), multiply it, and sum the products over k."""
    dtype = np.result_type(a.dtype, b.dtype)
    plan = _plan(a, b, dtype, by_rows=False)
    stages, sums = Stages(), []
    for rows in spans(plan.rows):
        for columns in spans(plan.columns):
            products = []
            for inner in (panel for group in plan.groups for panel in group):
                regions = List(plan.a.region(rows, inner), plan.b.region(inner, columns))
                pair = stages.add("collect-blocks", regions)
                multiply = Task(None, _multiply, pair, extent(rows, columns), dtype)
                products.append(stages.add("multiply-blocks", multiply))
            terms = products[:2]
            for product in products[2:]:  # A running sum lets each go soon after it is made.
                terms = [stages.add("sum-so-far", Task(None, add_up, List(*terms))), product]
            sums.append(Task(None, add_up, List(*terms)))
    if worth_fetching(plan.a, plan.b):
        run_anywhere(stages.tasks("collect-blocks"))
    return from_nodes("sum-products", plan.chunks, dtype, False, sums, [plan.a, plan.b], stages)


def by_rows(a: Blocks, b: Blocks) -> Blocks:
    """For one block row i after another, multiply each A(i, k) by B's block row k, and sum."""
    dtype = np.result_type(a.dtype, b.dtype)
    plan = _plan(a, b, dtype, by_rows=True)
    columns, layers, sums = slice(0, b.shape[1]), dict[str, Layer](), list[TaskRef]()
    for rows in spans(plan.rows):
        stages = Stages()
        # Only this small task, and not every product, needs the row before.
        start = stages.add("start-row", Task(None, _nothing, sums[-1])) if sums else None
        products = [
            stages.add("multiply-rows", product_task(plan, rows, columns, group, dtype, start))
            for group in plan.groups
        ]
        if worth_fetching(plan.a, plan.b):
            run_anywhere(stages.tasks("multiply-rows"))
        sums.append(stages.add("sum-row", Task(None, add_up, List(*products))))
        layers.update(stages)
    return from_nodes("join-rows", plan.chunks, dtype, False, sums, [plan.a, plan.b], layers)


def _plan(a: Blocks, b: Blocks, dtype: np.dtype, by_rows: bool) -> DensePlan:
    a, b = reusable(a), reusable(b)
    if suits_one_task(a, b) and prod(a.grid) * b.grid[1] <= _MOST_FOLLOWED:
        groups = [[span] for span in spans(a.chunks[1]) if span.start < span.stop]
        return DensePlan(a, b, a.chunks[0], b.shape[1:] if by_rows else b.chunks[1], groups, False)
    tiles = plan_dense(a, b, dtype, by_rows, _SHRINK, in_turn=by_rows)
    height, width, inner = max(tiles.rows), max(tiles.columns), a.shape[1]
    depth = panel_depth(height + width, dtype)
    if by_rows:
        shares = spans(even_chunks(inner, min(thread_count(), ceil(inner / _LEAST_DEPTH))))
        groups = [panels(span, depth) for span in shares]
    else:
        groups = [panels(slice(0, inner), max(depth, min(height, width)))]
    return DensePlan(tiles.a, tiles.b, tiles.rows, tiles.columns, groups, False)


def _multiply(pair: list[np.ndarray], shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    out = np.empty(shape, dtype)
    with single_threaded_blas():
        add_dense_product(pair[0], pair[1], out, True)
    return out


def _nothing(_: object) -> None:
    pass
