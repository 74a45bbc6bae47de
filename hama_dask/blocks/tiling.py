"""How an operation that reads each value once divides a matrix among tasks."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from dask.task_spec import TaskRef

from .graphs import Chunks, Node, dependencies
from .grid import Blocks, spans
from .machine import current_client, thread_count, threads_per_process
from .sizes import balanced_chunks, block_count, dense_row_chunks, even_chunks, task_room

Tile = tuple[slice, slice]


def working_chunks(blocks: Blocks, nbytes: float) -> Chunks:
    """The chunks to work in, for an operation that touches ``nbytes`` in all."""
    if blocks.sparse and blocks.at_hand:
        assert blocks.whole is not None
        return balanced_chunks(blocks.whole.indptr, block_count(nbytes)), (blocks.shape[1],)
    if blocks.stored.at_hand and not blocks.sparse:
        return dense_row_chunks(blocks.shape, nbytes)
    if blocks.in_memory or not blocks.steady or nbytes < 1 << 16:
        return blocks.chunks
    if blocks.nnz is None:
        shares = (
            np.array(blocks.chunks[0])
            * max(blocks.chunks[1])
            / max(np.prod(blocks.shape, dtype=float), 1)
        )
    else:
        shares = blocks.nnz.max(axis=1) / max(blocks.entries, 1)
    counts = np.ceil(shares * nbytes / max(task_room() / 3, 1 << 16))
    return subdivided(blocks.chunks[0], counts), blocks.chunks[1]


def subdivided(sizes: Sequence[int], counts: np.ndarray) -> tuple[int, ...]:
    """Each chunk cut into its count of equal parts."""
    parts = (even_chunks(size, int(count)) for size, count in zip(sizes, counts, strict=True))
    return tuple(size for part in parts for size in part)


def coalesced(sizes: Sequence[int], most: float) -> tuple[int, ...]:
    """Neighbouring chunks joined, up to ``most`` together."""
    joined = [0]
    for size in sizes:
        if joined[-1] and joined[-1] + size > most:
            joined.append(0)
        joined[-1] += size
    return tuple(joined)


def tiles(blocks: Blocks, nbytes: float | None = None) -> list[Tile]:
    """The working blocks that may store something."""
    rows, columns = map(spans, working_chunks(blocks, nbytes or blocks.nbytes))
    return [
        (down, across) for down in rows for across in columns if not blocks.is_empty(down, across)
    ]


def batches(blocks: Blocks, regions: Sequence[Node]) -> list[list[int]]:
    """The numbers of a matrix's regions, in groups that one task each can take one by one.

    There is a group for each thread, unless that would hold lazy blocks or move kept ones.
    """
    numbers = list(range(len(regions)))
    if not blocks.steady or len(regions) < 2:
        return [[number] for number in numbers]
    client = current_client()
    if client is None or not any(map(dependencies, regions)):
        return _shared(numbers, min(block_count(blocks.nbytes), thread_count()))
    keys = [min(dependencies(region), default=None) for region in regions]
    futures = [value for key in keys if key and isinstance(value := blocks.graph[key], TaskRef)]
    holders = client.who_has(futures) if futures else {}
    homes = defaultdict(list)
    for number, key in enumerate(keys):
        homes[min(holders.get(key) or [number])].append(number)
    threads = threads_per_process()
    return [batch for home in homes.values() for batch in _shared(home, threads)]


def _shared(numbers: list[int], count: int) -> list[list[int]]:
    ends = np.cumsum([0, *even_chunks(len(numbers), count)])
    return [numbers[start:stop] for start, stop in pairwise(ends)]
