"""The product of sparse matrices: each task makes a row block of C from one of A.

What differs is how the rows of B reach it. A process that can hold B shares it among its tasks.
On a cluster the holders of B pick out the rows that each task needs. Beyond memory, each task
reads the panels that it needs.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from dask.task_spec import List, Task

from ..blocks.graphs import Node, Stages, deferred
from ..blocks.grid import Blocks, spans, spread, tiled
from ..blocks.machine import current_client, process_count
from ..blocks.sizes import task_room
from ..kernels.pieces import empty_block
from ..kernels.spgemm import prune
from ..kernels.transpose import transposed
from .gather import NEGLIGIBLE
from .parking import fits, parked
from .rechunk import alignable, row_blocks
from .reuse import computed, reusable
from .sparse_plan import Job, Plan, plan_product
from .sparse_steps import Step, needed_rows, rows_of

#: Gives the task for a step, from nodes for the rows of A and of the mask.
Multiplier = Callable[[Step, Node, Node], Node]

# Picking rows costs more than sending all of a B this small.
_TINY = 1 << 16


def sparse_product(job: Job) -> Blocks:
    """``job.a @ job.b``. Lazy operands are computed now if the result could be large."""
    a, b = job.a, job.b
    if a.flipped is not None and not fits(a) and job.is_modest(job.shape[0] * job.shape[1] / 3):
        return _long_inner(job)
    look = not job.is_modest(job.most_entries)
    ready = _ready(a, look)
    if job.pruning and b.flipped is not None and not fits(b) and not b.flipped.at_hand:
        return _by_columns(replace(job, a=ready))
    job = replace(job, a=ready, b=ready if b is a else _ready(b, look))
    return _by_rows(job, plan_product(job, _trial))


def _ready(blocks: Blocks, look: bool) -> Blocks:
    """Row blocks; if the plan must ``look`` at them, ones that can be read again."""
    if blocks.at_hand:
        return blocks
    if not look:
        return row_blocks(blocks)
    if fits(blocks) and current_client() is None:
        return row_blocks(computed(blocks)) if blocks.flipped is None else computed(blocks)
    return computed(row_blocks(blocks))


def _trial(job: Job) -> Blocks:
    return _by_rows(job, Plan(job.shape[:1], np.ones((1, 1), np.int64), False, None))


def _by_rows(job: Job, plan: Plan) -> Blocks:
    b, stages = job.b, Stages()
    everything, client = slice(0, b.shape[0]), current_client()
    if b.at_hand or b.nbytes < _TINY or (fits(b) and (client is None or _widely_needed(job, plan))):
        whole = b.piece(everything) if b.at_hand else stages.add("collect", b.piece(everything))
        return _blocks(
            job, plan, stages, lambda step, a, mask: Task(None, step.with_whole, a, whole, mask)
        )
    b = reusable(row_blocks(b))
    ranges = [rows for rows in spans(b.chunks[0]) if rows.start < rows.stop]
    if client is None or b.window is not None:
        panels = List(*(List(rows, deferred(b.piece(rows))) for rows in ranges))
        return _blocks(
            replace(job, b=b),
            plan,
            stages,
            lambda step, a, mask: Task(None, step.with_row_panels, a, panels, mask),
        )

    def with_picked_rows(step: Step, a: Node, mask: Node) -> Node:
        needed = stages.add("find-needed-rows", Task(None, needed_rows, a))
        picks = (Task(None, rows_of, b.piece(rows), needed, rows.start) for rows in ranges)
        parts = List(*(stages.add("pick-rows", pick) for pick in picks))
        return Task(None, step.with_rows, a, needed, parts, mask)

    return _blocks(replace(job, b=b), plan, stages, with_picked_rows)


def _widely_needed(job: Job, plan: Plan) -> bool:
    """Whether one copy of B for each worker beats picking rows for each block."""
    if not job.a.steady and not fits(job.a):
        return True  # The blocks of A would wait in memory for their rows.
    return plan.demand is not None and plan.demand > 2 * process_count()


def _by_columns(job: Job) -> Blocks:
    """Pruned ``a @ b.T`` for a b beyond memory, which is read as it is stored."""
    stored = parked(row_blocks(job.b.stored))
    panels = List(*(List(rows, deferred(stored.piece(rows))) for rows in spans(stored.chunks[0])))
    job = replace(job, b=replace(job.b, graph=stored.graph))
    return _blocks(
        job,
        plan_product(job, _trial),
        Stages(),
        lambda step, a, mask: Task(None, step.with_column_panels, a, panels, mask),
    )


def _step(job: Job, guess: int) -> Step:
    room = NEGLIGIBLE if job.shape[0] * job.shape[1] < 1 << 20 else max(task_room(), NEGLIGIBLE)
    return Step(job.dtype, job.pruning, guess, room, job.shape)


def _blocks(job: Job, plan: Plan, stages: Stages, multiplier: Multiplier) -> Blocks:
    chunks = plan.heights, job.shape[1:]
    a, mask = job.a, job.mask and alignable(row_blocks(job.mask), chunks)
    step, nnz = _step(job, 0), plan.nnz.copy()
    nodes = []
    for i, rows in enumerate(spans(plan.heights)):
        if a.is_empty(rows, slice(0, a.shape[1])) or not job.b.entries:
            nnz[i] = 0
            nodes.append(Task(None, empty_block, (plan.heights[i], job.shape[1]), job.dtype))
        else:
            own = replace(step, guess=int(nnz[i, 0]))
            nodes.append(multiplier(own, a.piece(rows), mask and mask.piece(rows)))
    inputs, tasks = [a, job.b, *([mask] if mask else [])], iter(nodes)
    known = {"nnz": nnz, "forecast": plan.tried}
    return tiled(
        "multiply-rows", chunks, job.dtype, True, lambda *_: next(tasks), inputs, stages, **known
    )


def _long_inner(job: Job) -> Blocks:
    """``x.T @ y`` with a small result: the sum of the products of matching row blocks."""
    x, stages = row_blocks(job.a.stored), Stages()
    y = alignable(row_blocks(job.b), (x.chunks[0], job.shape[1:]))
    step = _step(job, 0)
    mask = job.mask and stages.add("collect", job.mask.piece(slice(0, job.shape[0])))
    products = [
        Task(
            None, step.with_whole, Task(None, transposed, x.piece(rows)), y.piece(rows), mask, False
        )
        for rows in spans(x.chunks[0])
    ]
    total = stages.reduce(("multiply-blocks", "sum-products"), products, step.summed)
    node, chunks = Task(None, prune, total, job.pruning), (job.shape[:1], job.shape[1:])
    inputs, nnz = [x, y, *([job.mask] if job.mask else [])], spread(job.most_entries, chunks)
    return tiled("product", chunks, job.dtype, True, lambda *_: node, inputs, stages, nnz=nnz)
