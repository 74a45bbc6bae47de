"""The product of dense matrices.

Each task collects the panels A(i, k) and B(k, j) of one tile in turn, and adds their product to
the tile in place. Only when there are too few tiles is the inner dimension shared among tasks,
whose tiles are then summed in a tree.
"""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
from dask.task_spec import List, Task, TaskRef

from ...blocks.graphs import Key, Node, Stages, deferred, extend, keyed, new_name
from ...blocks.grid import Blocks
from ...blocks.ranges import extent, spans
from ...blocks.sizes import even_chunks
from ...dask_compat import run_anywhere
from ...kernels.blas import single_threaded_blas
from ...kernels.dense.gemm import add_dense_product, add_gram_triangle, mirror
from ...kernels.python_strips import map_strips
from ...kernels.sparse.blocks import fills
from ...kernels.summaries.statistics import add_up
from ...kernels.team import team, team_size
from ..layout.transpose import reverse
from .dense_plan import LEAST_SIDE, DensePlan, plan_dense, worth_fetching


def dense_product(a: Blocks, b: Blocks, by_rows: bool = False, shrink: int = 1) -> Blocks:
    """``a @ b`` in square tiles, or in whole block rows."""
    dtype = np.result_type(a.dtype, b.dtype)
    plan = plan_dense(a, b, dtype, by_rows, shrink)
    label = "multiply-rows" if by_rows else "multiply-blocks"
    name, stages = new_name(label if len(plan.groups) == 1 else "sum-products"), Stages()
    layer: dict[Key, Task] = {}
    across = spans(plan.columns)
    for i, rows in enumerate(spans(plan.rows)):
        for j, columns in enumerate(across):
            if plan.symmetric and i > j:
                node = Task(None, reverse, TaskRef((name, j, i)))
            else:
                products = [
                    product_task(plan, rows, columns, group, dtype) for group in plan.groups
                ]
                node = stages.reduce((label, "sum-products"), products, add_up)
            layer[name, i, j] = keyed((name, i, j), node)
    if worth_fetching(plan.a, plan.b):
        run_anywhere(stages.tasks(label) or layer.values())
    graph = extend([plan.a.graph, plan.b.graph], {**stages, name: layer})
    return Blocks(graph, name, plan.chunks, dtype, False)


def product_task(
    plan: DensePlan,
    rows: slice,
    columns: slice,
    group: list[slice],
    dtype: np.dtype,
    after: TaskRef | None = None,
) -> Node:
    """A tile's product over one group of panels. It does not start before ``after`` is done."""
    diagonal = plan.symmetric and rows == columns
    pairs = [
        deferred(
            List(plan.a.region(rows, inner), *([] if diagonal else [plan.b.region(inner, columns)]))
        )
        for inner in group
    ]
    alone = len(plan.rows) == len(plan.columns) == len(plan.groups) == 1
    shape, threads = extent(rows, columns), None if alone and plan.threads == 1 else plan.threads
    return Task(None, _multiply, List(*pairs), shape, dtype, diagonal, threads, after)


@fills
def _multiply(
    pairs: list[Callable[[], list[np.ndarray]]],
    shape: tuple[int, int],
    dtype: np.dtype,
    diagonal: bool,
    threads: int | None,
    after: object = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """With ``threads`` of None it is the product's only task, and BLAS may use its own threads."""
    out = np.empty(shape, dtype) if out is None else out
    add: Callable[..., None] = _add_triangle if diagonal else _add_product
    with single_threaded_blas() if threads else nullcontext(), team(threads or 1):
        for number, collect in enumerate(pairs):
            add(*collect(), out, number == 0)
    if diagonal:
        mirror(out)
    return out


def _add_product(a: np.ndarray, b: np.ndarray, out: np.ndarray, fresh: bool) -> None:
    """On the team, by strips along the tile's longer side."""
    if out.shape[0] >= out.shape[1]:
        _by_strips(lambda rows: add_dense_product(a[rows], b, out[rows], fresh), out.shape[0])
    else:
        _by_strips(lambda at: add_dense_product(a, b[:, at], out[:, at], fresh), out.shape[1])


def _add_triangle(a: np.ndarray, out: np.ndarray, fresh: bool) -> None:
    """The upper triangle of ``a @ a.T``. A strip of it is a triangle, and all right of that."""

    def add(rows: slice) -> None:
        add_gram_triangle(a[rows], out[rows, rows], fresh)
        if rows.stop < len(a):
            add_dense_product(a[rows], a[rows.stop :].T, out[rows, rows.stop :], fresh)

    _by_strips(add, len(a))


def _by_strips(work: Callable[[slice], None], length: int) -> None:
    strips = spans(even_chunks(length, min(team_size(), length // LEAST_SIDE)))
    map_strips(lambda k: work(strips[k]), len(strips))
