"""The product of a sparse matrix S and a dense one X, which is dense.

S @ X gives each row block of S the rows of X. S.T @ X adds up the contributions of the row blocks
of S, so that S is not regrouped, as long as the result is small. X @ S is (S.T @ X.T).T.
"""

from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask.task_spec import List, Task

from ...blocks.graphs import Node, Stages, deferred
from ...blocks.grid import Blocks, from_nodes, stored_bytes, tiled
from ...blocks.machine import current_client, spare_team, thread_count
from ...blocks.ranges import extent, spans
from ...blocks.sizes import TINY_BYTES, block_count, even_chunks, is_long_row, task_room
from ...blocks.tiling import coalesced, subdivided, task_groups, tiles, working_chunks
from ...kernels.sparse.blocks import cut, fills
from ...kernels.sparse.spmm import add_sparse_product, add_transposed_product
from ...kernels.sparse.transpose import laid_out
from ...kernels.summaries.statistics import add_up
from ...kernels.team import team
from ..layout.holding import fits, for_one_pass
from ..layout.rechunk import alignable, regrouped, row_blocks
from ..layout.reuse import reusable
from ..layout.transpose import transpose

# The shares of a task's room: for its rows of S and of the result, or one partial result; for a
# partial result of a lazy S, since several of those wait to be added; and for a panel of X.
_OWN_SHARE, _WAITING_SHARE, _PANEL_SHARE = 1 / 3, 1 / 10, 1 / 5
# Regrouping S by columns costs about as much as writing this many times its bytes.
_REGROUPING_COST = 8


def mixed_product(a: Blocks, b: Blocks) -> Blocks:
    if b.sparse:
        return transpose(mixed_product(transpose(b), transpose(a)))
    dtype = np.result_type(a.dtype, b.dtype)
    nbytes = stored_bytes((a.shape[0], b.shape[1]), dtype, None)
    if is_long_row(b.shape[1], dtype):
        return _by_columns(reusable(regrouped(a)), reusable(b), dtype)
    if a.flipped is not None and (nbytes < TINY_BYTES or _cheap_to_repeat(a.flipped, nbytes)):
        return _scattered(a.flipped, b, dtype)
    return _gathered(a if a.at_hand else for_one_pass(row_blocks(a), [b]), b, dtype, nbytes)


def _by_columns(s: Blocks, x: Blocks, dtype: np.dtype) -> Blocks:
    """Where a row of the result is longer than a block, each task makes some of its columns."""
    count = block_count(stored_bytes((max(s.shape), x.shape[1]), dtype, None))
    widths = even_chunks(x.shape[1], count)
    heights = even_chunks(s.shape[0], 1 if fits(s) else block_count(s.nbytes))
    inner = slice(0, x.shape[0])

    def make(rows: slice, columns: slice) -> Node:
        return _multiplying(s, x.region(inner, columns), dtype, 1, rows, columns)

    return tiled("multiply-columns", (heights, widths), dtype, False, make, [s, x])


def _cheap_to_repeat(s: Blocks, nbytes: int) -> bool:
    """Whether each task can hold a whole partial result, of ``nbytes``, to be summed later."""
    copies = thread_count() if s.steady else s.grid[0]
    room = task_room() * (_OWN_SHARE if s.steady else _WAITING_SHARE)
    return nbytes < room and nbytes * copies < _REGROUPING_COST * s.nbytes


def _gathered(s: Blocks, x: Blocks, dtype: np.dtype, nbytes: int) -> Blocks:
    """``s @ x``, of ``nbytes``."""
    heights = working_chunks(s, s.nbytes + nbytes)[0]
    if (count := block_count(nbytes)) > 1:  # Rows with few entries still make full rows.
        heights = subdivided(heights, np.round(np.array(heights) / s.shape[0] * count))
    stages, everything = Stages(), slice(0, x.shape[0])
    if x.at_hand and x.dtype == dtype and np.asarray(x.whole).flags.c_contiguous:
        whole = x.region(everything)
    elif fits(x) or (x.stored.in_memory and current_client() is None and x.nbytes < task_room()):
        whole = stages.add("collect", Task(None, _contiguous, x.region(everything), dtype))
    else:
        return _in_panels(s, reusable(x), dtype, heights, nbytes)
    make = partial(_multiplying, s, whole, dtype, spare_team(s.entries * x.shape[1], len(heights)))
    return tiled("multiply-rows", (heights, x.shape[1:]), dtype, False, make, [s, x], stages)


def _contiguous(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return laid_out(x.astype(dtype, copy=False))


def _multiplying(
    s: Blocks, x: Node, dtype: np.dtype, threads: int, rows: slice, columns: slice
) -> Node:
    return Task(None, _multiply, s.region(rows), x, dtype, threads)


@fills
def _multiply(
    s: sp.csr_array, x: np.ndarray, dtype: np.dtype, threads: int, out: np.ndarray | None = None
) -> np.ndarray:
    if out is None or not out.flags.c_contiguous:  # It may be some columns of a whole result.
        out = np.empty((s.shape[0], x.shape[1]), dtype)
    with team(threads):
        add_sparse_product(s, x, out, True)
    return out


def _in_panels(
    s: Blocks, x: Blocks, dtype: np.dtype, heights: tuple[int, ...], nbytes: int
) -> Blocks:
    """As ``_gathered``, for an X that a task cannot hold."""
    if s.steady:  # Each task may have to read all of X, so there should be few.
        row_bytes = (2 * s.nbytes + nbytes) / s.shape[0]  # A row of S is held and then cut.
        heights = coalesced(heights, _OWN_SHARE * task_room() / row_bytes)
    ranges = spans(even_chunks(x.shape[0], ceil(x.nbytes / (_PANEL_SHARE * task_room()))))
    panels = List(*(List(rows, deferred(x.region(rows))) for rows in ranges))

    def make(rows: slice, columns: slice) -> Node:
        return Task(None, _add_panels, s.region(rows), panels, extent(rows, columns), dtype)

    return tiled("multiply-rows", (heights, x.shape[1:]), dtype, False, make, [s, x])


def _add_panels(
    s: sp.csr_array, panels: list[Any], shape: tuple[int, int], dtype: np.dtype
) -> np.ndarray:
    """Only the panels of X that these rows of S need are read."""
    out = np.zeros(shape, dtype)
    low, high = s.indices.min(initial=s.shape[1]), s.indices.max(initial=-1)
    for span, load in panels:
        if span.start <= high and low < span.stop:
            share = cut(s, slice(0, len(out)), span)
            if len(share.data):
                add_sparse_product(share, load(), out, False)
    return out


def _scattered(s: Blocks, x: Blocks, dtype: np.dtype) -> Blocks:
    """``s.T @ x``."""
    ranges = tiles(s, s.nbytes + x.nbytes)
    x = alignable(x, (s.chunks[0], x.shape[1:])) if s.grid[1] == 1 else reusable(x)
    s, x = for_one_pass(s, [x]), for_one_pass(x, [s])
    regions = [s.region(rows, columns) for rows, columns in ranges]
    steps = [
        deferred(List(region, x.region(rows), columns))
        for region, (rows, columns) in zip(regions, ranges, strict=True)
    ]
    shape, stages = (s.shape[1], x.shape[1]), Stages()
    groups = task_groups(s, regions) if x.steady or fits(x) else [[n] for n in range(len(steps))]
    products = [
        Task(None, _scatter, List(*(steps[number] for number in batch)), shape, dtype)
        for batch in groups or [[]]
    ]
    node = stages.reduce(("multiply-blocks", "sum-products"), products, add_up)
    return from_nodes("product", (shape[:1], shape[1:]), dtype, False, [node], [s, x], stages)


def _scatter(steps: list[Callable[[], Any]], shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    out = np.zeros(shape, dtype)
    for load in steps:
        s, x, columns = load()
        add_transposed_product(s, x, out[columns])
    return out
