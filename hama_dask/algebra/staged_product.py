"""Hama's two dense products, with each of their map and reduce stages as tasks of its own.

They are for reading, profiling and teaching. ``dense_product`` fuses the same steps.
"""

from math import ceil, prod

import numpy as np
from dask.task_spec import List, Task

from ..blocks.graphs import Key, Layer, Stages, extend, keyed, new_name
from ..blocks.grid import Blocks
from ..blocks.machine import thread_count
from ..blocks.ranges import extent, spans
from ..blocks.sizes import even_chunks
from ..dask_compat import run_anywhere
from ..kernels.blas import single_threaded_blas
from ..kernels.dense.gemm import add_dense_product
from .dense_plan import DensePlan, is_small, panel_depth, panels, plan_dense, worth_fetching
from .dense_product import product_task
from .reductions import add_up
from .reuse import reusable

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
    name, stages, layer = new_name("sum-products"), Stages(), dict[Key, Task]()
    for i, rows in enumerate(spans(plan.rows)):
        for j, columns in enumerate(spans(plan.columns)):
            products = []
            for inner in (panel for group in plan.groups for panel in group):
                regions = List(plan.a.region(rows, inner), plan.b.region(inner, columns))
                pair = stages.add("collect-blocks", regions)
                multiply = Task(None, _multiply, pair, extent(rows, columns), dtype)
                products.append(stages.add("multiply-blocks", multiply))
            terms = products[:2]
            for product in products[2:]:  # A running sum lets each go soon after it is made.
                terms = [stages.add("sum-so-far", Task(None, add_up, List(*terms))), product]
            total = Task(None, add_up, List(*terms))
            layer[name, i, j] = keyed((name, i, j), total)
    if worth_fetching(a, b):
        run_anywhere(stages.tasks("collect-blocks"))
    return _result(plan, dtype, name, {**stages, name: layer})


def by_rows(a: Blocks, b: Blocks) -> Blocks:
    """For one block row i after another, multiply each A(i, k) by B's block row k, and sum."""
    dtype = np.result_type(a.dtype, b.dtype)
    plan = _plan(a, b, dtype, by_rows=True)
    name, layers, layer = new_name("join-rows"), dict[str, Layer](), dict[Key, Task]()
    columns, previous = slice(0, b.shape[1]), None
    for i, rows in enumerate(spans(plan.rows)):
        stages = Stages()
        # Only this small task, and not every product, needs the row before.
        start = previous and stages.add("start-row", Task(None, _nothing, previous))
        products = [
            stages.add("multiply-rows", product_task(plan, rows, columns, group, dtype, start))
            for group in plan.groups
        ]
        if worth_fetching(a, b):
            run_anywhere(stages.tasks("multiply-rows"))
        previous = stages.add("sum-row", Task(None, add_up, List(*products)))
        layers.update(stages)
        layer[name, i, 0] = keyed((name, i, 0), previous)
    return _result(plan, dtype, name, {**layers, name: layer})


def _plan(a: Blocks, b: Blocks, dtype: np.dtype, by_rows: bool) -> DensePlan:
    a, b = reusable(a), reusable(b)
    if is_small(a, b) and prod(a.grid) * b.grid[1] <= _MOST_FOLLOWED:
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


def _result(plan: DensePlan, dtype: np.dtype, name: str, layers: dict[str, Layer]) -> Blocks:
    graph = extend([plan.a.graph, plan.b.graph], layers)
    return Blocks(graph, name, (plan.rows, plan.columns), dtype, False)


def _multiply(pair: list[np.ndarray], shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    out = np.empty(shape, dtype)
    with single_threaded_blas():
        add_dense_product(pair[0], pair[1], out, True)
    return out


def _nothing(_: object) -> None:
    pass
