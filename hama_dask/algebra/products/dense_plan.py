"""Working blocks for a dense product, from the budget and threads, whatever the input chunks."""

from dataclasses import dataclass
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from ...blocks.graphs import Chunks, dependencies
from ...blocks.grid import Blocks
from ...blocks.machine import current_client, process_count, thread_count
from ...blocks.ranges import spans
from ...blocks.sizes import LEAST_ROOM, even_chunks, task_room
from ...blocks.tiling import coalesced, merged
from ..layout.holding import fits, for_one_pass
from ..layout.reuse import reusable
from ..layout.transpose import transpose

#: Multiply-adds that are worth a task of their own.
TASK_WORK = 2e7
# This many take less time than planning them would.
_TRIVIAL_WORK = TASK_WORK / 8
# Moving a value from memory takes as long as this many multiply-adds.
_MOVE_COST = 16
# Fetching a value from another worker takes as long as this many.
_FETCH_COST = 100
# The bytes of a tile at most, however large the budget: BLAS gains nothing from more.
_LARGEST_TILE = 256 << 20
# Panels this deep, or of this many bytes, keep BLAS at full speed; deeper ones only take memory.
_DEPTH, _PANEL = 512, 8 << 20
# A task's room in tiles: its own, the panels and a copy on its way. Integers are multiplied by
# way of 64-bit copies, so narrow ones need far more.
_TILES_A_TASK, _INTEGER_TILES_A_TASK = 3.5, 24
# A dimension dwarfs the others if it is this many times as long.
_SKINNY = 8
# Up to this many vectors are sent to the blocks of the other operand.
_THIN = 16
# Tasks that are made only to occupy threads, at most. Further threads join them as teams, since a
# task takes about ten times the Python of a strip.
_MOST_TASKS = 4
# A tile is not cut for the threads' sake once all its sides are below this, at which BLAS is slow;
# nor once each thread has this many tasks, of which an odd one out matters little.
LEAST_SIDE, _ENOUGH_EACH = 32, 8
# Cutting the inner dimension costs a tile for each group, so it must be this many times as long.
_INNER_PENALTY = 4
# The shares of a task's room for a pair of panels, and for a partial product that waits in a tree.
_PANEL_SHARE, _WAITING_SHARE = 1 / 5, 1 / 10
# Small blocks along a long dimension are joined up to this many values, which are worth a task.
_JOINED_VALUES = 1 << 19
ROWS, COLUMNS, INNER = range(3)


@dataclass(frozen=True)
class DensePlan:
    """C(i, j) is the sum over ``groups``; a task takes the panels of one group in turn."""

    a: Blocks
    b: Blocks
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    groups: list[list[slice]]
    #: Whether b is a.T, so that one triangle is enough.
    symmetric: bool
    #: The size of each task's team.
    threads: int = 1

    @property
    def chunks(self) -> Chunks:
        return self.rows, self.columns


class _Fetching(NamedTuple):
    """The most values that a task may fetch, and whether it must fetch each operand."""

    most: float
    a: bool
    b: bool


def plan_dense(
    a: Blocks, b: Blocks, dtype: np.dtype, by_rows: bool, shrink: int = 1, in_turn: bool = False
) -> DensePlan:
    """How to cut C = a @ b into tiles, and the inner dimension into groups of panels.

    With ``by_rows``, tiles are as wide as C. ``shrink`` leaves room for work on each tile.

    Tiles that are made ``in_turn`` are cut only to fit the budget, and not to occupy threads.
    """
    sizes = a.shape[0], b.shape[1], a.shape[1]
    gram = a.stored.name == b.stored.name and (a.flipped is None) != (b.flipped is None)
    if suits_one_task(a, b):
        return DensePlan(a, b, sizes[:1], sizes[1:2], [[slice(0, sizes[INNER])]], gram)
    room = _room(dtype)
    tiles = _TILES_A_TASK if dtype.kind in "fc" else _INTEGER_TILES_A_TASK
    tile = min(room / tiles, _LARGEST_TILE / dtype.itemsize) / shrink
    streamed = _long_dimension(a, b, tile, by_rows)
    if streamed is None and not gram and (thin := _plan_for_few_vectors(a, b, dtype, by_rows)):
        return thin
    team = 1
    if streamed is None:
        a = reusable(merged(a))
        b = transpose(a) if gram else reusable(merged(b))
        threads = 1 if in_turn else max(1, min(thread_count(), int(_work(a, b) / TASK_WORK)))
        # A team shares only BLAS's work, and so suits tasks that do nothing else.
        in_teams = shrink == 1 and _viewed(a, b, dtype)
        tasks = threads // ceil(threads / _MOST_TASKS) if in_teams else threads
        most = room / 2 if current_client() else np.inf
        fetching = _Fetching(most, _must_be_fetched(a), _must_be_fetched(b))
        counts = _counts(sizes, tile, tasks, fetching, gram and not by_rows, by_rows)
        chunks = [even_chunks(size, count) for size, count in zip(sizes, counts, strict=True)]
        if in_teams:
            team = max(1, int(threads / _full_tasks(counts, gram and not by_rows)))
    else:
        axis, along = streamed
        a, b = _ready_to_stream(a, b, axis, gram)
        chunks = [along if n == axis else (size,) for n, size in enumerate(sizes)]
    across = max(chunks[ROWS]) + max(chunks[COLUMNS])
    depth = sizes[INNER] if _viewed(a, b, dtype) else panel_depth(across, dtype)
    groups = [panels(span, depth) for span in spans(chunks[INNER])]
    symmetric = gram and chunks[ROWS] == chunks[COLUMNS]
    return DensePlan(a, b, chunks[ROWS], chunks[COLUMNS], groups, symmetric, team)


def _ready_to_stream(a: Blocks, b: Blocks, axis: int, gram: bool) -> tuple[Blocks, Blocks]:
    """An operand that has the long ``axis`` is read once. Every task needs all of any other."""
    if axis == ROWS:
        return for_one_pass(a, [b]), reusable(b)
    if axis == COLUMNS:
        return reusable(a), for_one_pass(b, [a])
    return (a, b) if gram else (for_one_pass(a, [b]), for_one_pass(b, [a]))


def suits_one_task(a: Blocks, b: Blocks) -> bool:
    """Whether a product is too little work to share among tasks."""
    return _work(a, b) < _TRIVIAL_WORK


def worth_fetching(a: Blocks, b: Blocks) -> bool:
    """Whether workers that hold neither operand should fetch both, and share in the product."""
    workers = process_count()
    if max(prod(a.grid), prod(b.grid)) >= workers or not (fits(a) and fits(b)):
        return False
    return a.entries * b.shape[1] / workers > _FETCH_COST * (a.entries + b.entries)


def _work(a: Blocks, b: Blocks) -> float:
    result = a.shape[0] * b.shape[1]
    return result * a.shape[1] + _MOVE_COST * (a.entries + b.entries + result)


def _room(dtype: np.dtype) -> float:
    """How many values one task may hold."""
    return max(task_room(), LEAST_ROOM) / dtype.itemsize


def _must_be_fetched(blocks: Blocks) -> bool:
    """Whether regions are cut from blocks that a task must be given, and so must hold."""
    return bool(dependencies(blocks.region(slice(0, 1), slice(0, 1))))


def _viewed(a: Blocks, b: Blocks, dtype: np.dtype) -> bool:
    """Whether BLAS can read any regions where they lie, at no cost."""
    return all(x.stored.at_hand and x.dtype == dtype for x in (a, b)) and dtype.kind in "fc"


def _stays_put(blocks: Blocks) -> bool:
    """Whether each block is best used by one task: it lies on a worker, or is made only once."""
    return _must_be_fetched(blocks) and (current_client() is not None or not blocks.steady)


def _plan_for_few_vectors(a: Blocks, b: Blocks, dtype: np.dtype, by_rows: bool) -> DensePlan | None:
    """A task for each block of one operand, if the other is a few vectors, which can go to it."""
    if b.shape[1] <= _THIN < a.shape[0] and _stays_put(a) and fits(b):
        rows, inner = merged(a).chunks
        if max(rows) * b.shape[1] * dtype.itemsize < _WAITING_SHARE * task_room():
            groups = [[span] for span in spans(inner) if span.start < span.stop]
            return DensePlan(for_one_pass(a, [b]), reusable(b), rows, b.shape[1:], groups, False)
    elif a.shape[0] <= _THIN < b.shape[1] and not by_rows:
        plan = _plan_for_few_vectors(transpose(b), transpose(a), dtype, by_rows)
        if plan is not None:
            a, b = transpose(plan.b), transpose(plan.a)
            return DensePlan(a, b, plan.columns, plan.rows, plan.groups, False)
    return None


def _long_dimension(
    a: Blocks, b: Blocks, tile: float, by_rows: bool
) -> tuple[int, tuple[int, ...]] | None:
    """A dimension that dwarfs the others, and its chunks, if tasks should follow the long operand.

    Each of its blocks is then used once, where it lies, and let go.
    """
    sizes = a.shape[0], b.shape[1], a.shape[1]
    axis = int(np.argmax(sizes))
    across = max(size for n, size in enumerate(sizes) if n != axis)
    long = [(a, 0)] if axis == ROWS else [(b, 1)] if axis == COLUMNS else [(a, 1), (b, 0)]
    bound = [(x, n) for x, n in long if _stays_put(x)]
    if not bound or sizes[axis] < _SKINNY * across or (by_rows and axis == COLUMNS):
        return None
    blocks_too_long = any(max(x.chunks[n]) * across > 2 * tile for x, n in bound)
    if blocks_too_long or prod(sizes) / sizes[axis] > tile:
        return None
    lead, n = bound[0]
    return axis, coalesced(lead.chunks[n], min(tile, _JOINED_VALUES) / across)


def _counts(
    sizes: tuple[int, int, int],
    tile: float,
    threads: int,
    fetching: _Fetching,
    symmetric: bool,
    by_rows: bool,
) -> list[int]:
    """Cut the longest side until tiles fit, operands that travel fit, and all threads have work."""
    counts = [1, 1, 1]
    while True:
        height, width, depth = (
            ceil(size / count) for size, count in zip(sizes, counts, strict=True)
        )
        tasks = _full_tasks(counts, symmetric)
        too_large = height * width > tile and (height > 1 or not by_rows)
        too_heavy = (height * fetching.a + width * fetching.b) * depth > fetching.most
        uneven = tasks % threads and tasks < _ENOUGH_EACH * threads
        inner = 0 if too_large else depth if too_heavy else depth / _INNER_PENALTY
        sides = height, 0 if by_rows else width, inner
        if not too_large and (max(sides) < LEAST_SIDE or not (too_heavy or uneven)):
            return counts
        axis = int(np.argmax(sides))
        counts[axis] += max(1, counts[axis] // 16)  # Large counts grow faster, to end soon.
        if symmetric and axis != INNER:
            counts[1 - axis] = counts[axis]


def _full_tasks(counts: list[int], symmetric: bool) -> float:
    """The work in whole tiles. Of a symmetric product, only one triangle is made."""
    return prod(counts) / (2 if symmetric and counts[ROWS] > 1 else 1)


def panel_depth(across: int, dtype: np.dtype) -> int:
    """How much of the inner dimension to take at once, for tiles of this height plus width."""
    enough = max(_DEPTH, _PANEL / dtype.itemsize / across)
    return max(1, int(min(_PANEL_SHARE * _room(dtype) / across, enough)))


def panels(span: slice, depth: int) -> list[slice]:
    size = span.stop - span.start
    cuts = spans(even_chunks(size, ceil(size / depth)))
    return [slice(span.start + cut.start, span.start + cut.stop) for cut in cuts]
