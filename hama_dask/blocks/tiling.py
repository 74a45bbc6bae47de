"""How an operation that reads each value once divides a matrix among tasks."""

from collections import defaultdict
from collections.abc import Sequence
from math import prod

import numpy as np
from dask.task_spec import TaskRef

from .counts import Counts
from .graphs import Chunks, Node, boundaries, dependencies
from .grid import Blocks, tiled
from .machine import current_client, thread_count, threads_per_process
from .ranges import extent, spans
from .sharing import sharing_read
from .sizes import (
    TINY_BYTES,
    balanced_chunks,
    block_count,
    dense_row_chunks,
    even_chunks,
    task_room,
)
from .source import Readable

Tile = tuple[slice, slice]

# Up to this many blocks are left as they are. More are merged, up to these bytes, since a task
# costs about a millisecond on a cluster.
_FEW, _MERGED = 64, 16 << 20
# Merging copies, so it must make the blocks at least this many times fewer.
_LEAST_GAIN = 4
# The share of a task's room for all that an operation touches. The rest is for blocks that wait.
_WORKING_SHARE = 1 / 3


def working_chunks(blocks: Blocks, nbytes: float) -> Chunks:
    """The chunks to work in, for an operation that touches ``nbytes`` in all."""
    if blocks.sparse and blocks.at_hand:
        assert blocks.whole is not None
        return balanced_chunks(blocks.whole.indptr, block_count(nbytes)), (blocks.shape[1],)
    if blocks.stored.at_hand and not blocks.sparse:
        return dense_row_chunks(blocks.shape, nbytes)
    if blocks.in_memory or not blocks.steady or nbytes < TINY_BYTES:
        return blocks.chunks
    if blocks.nnz is None:
        area = max(prod(blocks.shape), 1)
        shares = np.array(blocks.chunks[0]) * (max(blocks.chunks[1]) / area)
    else:
        shares = blocks.nnz.max(axis=1) / max(blocks.entries, 1)
    counts = np.ceil(shares * nbytes / max(_WORKING_SHARE * task_room(), TINY_BYTES))
    return subdivided(blocks.chunks[0], counts), blocks.chunks[1]


def subdivided(sizes: Sequence[int], counts: np.ndarray) -> tuple[int, ...]:
    """Each chunk cut into its count of equal ones."""
    groups = (even_chunks(size, int(count)) for size, count in zip(sizes, counts, strict=True))
    return tuple(size for group in groups for size in group)


def coalesced(
    sizes: Sequence[int], most: float, weights: Sequence[float] | None = None
) -> tuple[int, ...]:
    """Neighbouring chunks joined, up to ``most`` together: by size, or else by ``weights``."""
    joined, load = [0], 0.0
    for size, weight in zip(sizes, sizes if weights is None else weights, strict=True):
        if joined[-1] and load + weight > most:
            joined.append(0)
            load = 0
        joined[-1] += size
        load += weight
    return tuple(joined)


def merged(blocks: Blocks) -> Blocks:
    """The same matrix in fewer blocks, if its own are so small that tasks would outweigh work."""
    count = prod(blocks.grid)
    if count <= _FEW or not blocks.steady or (blocks.sparse and blocks.nnz is None):
        return blocks
    most = min(_MERGED, blocks.nbytes / block_count(blocks.nbytes))
    if count * most < _LEAST_GAIN * blocks.nbytes:
        return blocks
    heights, widths = blocks.chunks
    values = np.array(heights) * blocks.shape[1] if blocks.nnz is None else blocks.nnz.sum(axis=1)
    row_bytes = (values + heights) * (blocks.nbytes / max(blocks.entries + blocks.shape[0], 1))
    width = blocks.shape[1] * most / max(row_bytes.max(), 1)
    chunks = coalesced(heights, most, row_bytes.tolist()), coalesced(widths, width)
    counts = Counts.exact_if(blocks.exact, recount(blocks, chunks))
    source = Readable(blocks.region, blocks.stored.fused, whole=blocks.whole)
    dtype, sparse = blocks.dtype, blocks.sparse
    return tiled("merge", chunks, dtype, sparse, blocks.region, [blocks], None, counts, source)


def recount(blocks: Blocks, chunks: Chunks) -> np.ndarray | None:
    """The entries in each block of ``chunks``, taking those of a block to be evenly spread."""
    if blocks.nnz is None or chunks == blocks.chunks:
        return blocks.nnz
    counts = blocks.nnz.astype(float)
    for old, sizes in zip(map(np.array, blocks.boundaries), chunks, strict=True):
        new = boundaries(sizes)
        cuts = np.union1d(old, new)
        source, target = (np.searchsorted(ends, cuts[:-1], "right") - 1 for ends in (old, new))
        shares = np.diff(cuts) / np.diff(old)[source]
        shared = np.zeros((len(sizes), counts.shape[1]))
        np.add.at(shared, target, counts[source] * shares[:, None])
        counts = shared.T
    return np.ceil(counts).astype(np.int64)


def tiles(blocks: Blocks, nbytes: float | None = None, empty: bool = False) -> list[Tile]:
    """The working blocks that may store something; with ``empty``, all that have an area."""
    rows, columns = map(spans, working_chunks(blocks, nbytes or blocks.nbytes))
    every = ((down, across) for down in rows for across in columns if all(extent(down, across)))
    return [tile for tile in every if empty or not blocks.is_empty(*tile)]


def groups_sharing_reads(blocks: Blocks, regions: list[Node]) -> tuple[list[Node], list[list[int]]]:
    """The regions and their ``task_groups``. If most can share a read, each gets its own task."""
    shared = [sharing_read(region, blocks.graph) for region in regions]
    if 2 * sum(node is None for node in shared) > len(regions):
        return regions, task_groups(blocks, regions)
    nodes = [old if new is None else new for old, new in zip(regions, shared, strict=True)]
    return nodes, [[number] for number in range(len(nodes))]


def task_groups(blocks: Blocks, regions: Sequence[Node]) -> list[list[int]]:
    """The numbers of a matrix's regions, in groups that one task each can take one by one.

    There is a group for each thread, unless that would hold lazy blocks or move kept ones.
    """
    numbers = list(range(len(regions)))
    if not blocks.steady or len(regions) < 2:
        return [[number] for number in numbers]
    client = current_client()
    if client is None or not any(map(dependencies, regions)):
        return _shared(numbers, min(block_count(blocks.nbytes), thread_count()))
    if len(regions) <= thread_count():
        return [[number] for number in numbers]
    keys = [min(dependencies(region), default=None) for region in regions]
    futures = [value for key in keys if key and isinstance(value := blocks.graph[key], TaskRef)]
    holders = client.who_has(futures) if futures else {}
    homes = defaultdict(list)
    for number, key in enumerate(keys):
        homes[min(holders.get(key) or [number])].append(number)
    threads = threads_per_process()
    return [batch for home in homes.values() for batch in _shared(home, threads)]


def _shared(numbers: list[int], count: int) -> list[list[int]]:
    return [numbers[span] for span in spans(even_chunks(len(numbers), count))]
