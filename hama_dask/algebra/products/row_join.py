"""The rows of B sent to the blocks of A that need them, through two exchanges.

When B is beyond memory and each block of A needs a few rows from all over it, reading B for each
block would take quadratic time. This reads it once.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse as sp
from dask.task_spec import Task, TaskRef

from ...blocks.graphs import Node, Stages, new_name
from ...blocks.grid import Blocks
from ...blocks.ranges import spans
from ...kernels.sparse.blocks import block_arrays, block_from_arrays, take_lines
from ...kernels.sparse.csr import row_slice
from ...kernels.sparse.routing import sorted_distinct
from ...shuffle.route import Parcel, route
from .sparse_steps import BlockProduct


def joined_rows(
    a: Blocks, heights: tuple[int, ...], b: Blocks, nbytes: float, stages: Stages
) -> list[Node]:
    """For each block of A, a node for the parcels that hold its rows of B, ``nbytes`` in all."""
    ranges, cuts = spans(b.chunks[0]), np.array(b.boundaries[0][1:-1])
    asks = [Task(None, _ask, i, a.region(rows), cuts) for i, rows in enumerate(spans(heights))]
    requests = _routed("requests", asks, len(ranges), nbytes, stages)
    answers = [
        Task(None, _answer, asked, b.region(rows), rows.start)
        for asked, rows in zip(requests, ranges, strict=True)
    ]
    return _routed("rows-of-b", answers, len(heights), nbytes, stages)


def _routed(
    label: str, sources: list[Task], count: int, nbytes: float, stages: Stages
) -> list[Node]:
    name = new_name(label)
    stages.update(route(sources, {(name, n): list for n in range(count)}, nbytes=nbytes))
    return [TaskRef((name, n)) for n in range(count)]


def _ask(number: int, a: sp.csr_array, cuts: np.ndarray) -> dict[int, Parcel]:
    needed = sorted_distinct(a.indices)
    wanted = np.split(needed, np.searchsorted(needed, cuts.astype(needed.dtype)))
    return {k: (np.array([number]), rows) for k, rows in enumerate(wanted) if len(rows)}


def _answer(requests: Iterable[Parcel], b: sp.csr_array, first: int) -> Iterator[dict[int, Parcel]]:
    batch, count = [], 0
    for request in requests:
        batch.append(request)
        count += len(request[1])
        if count > b.shape[0] / 2:  # Popular rows would make the replies far larger than the block.
            yield _replies(batch, b, first)
            batch, count = [], 0
    if batch:
        yield _replies(batch, b, first)


def _replies(requests: list[Parcel], b: sp.csr_array, first: int) -> dict[int, Parcel]:
    numbers, rows = zip(*requests, strict=True)
    taken = take_lines(b, np.concatenate(rows) - first, 0)
    shares = (row_slice(taken, span.start, span.stop) for span in spans(list(map(len, rows))))
    return {
        int(number[0]): (wanted, *block_arrays(share))
        for number, wanted, share in zip(numbers, rows, shares, strict=True)
    }


def multiply_joined(
    step: BlockProduct, a: sp.csr_array, replies: Iterable[Parcel], mask: sp.csr_array | None
) -> sp.csr_array:
    needed, shares = [np.empty(0, a.indices.dtype)], []
    for rows, *arrays in replies:
        needed.append(rows)
        shares.append(block_from_arrays(arrays, step.shape[1]))
    return step.with_rows(a, np.concatenate(needed), shares, mask)
