"""Row blocks from entries that come in any order."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import ceil, isqrt
from typing import Any

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task

from ..blocks.budget import allowance, require
from ..blocks.counts import Counts
from ..blocks.graphs import Chunks, Layer, boundaries, constant, extend, new_name
from ..blocks.grid import Blocks, stored_bytes
from ..blocks.machine import thread_count
from ..blocks.sizes import block_count, task_room
from ..kernels.sparse.csr import Block, index_dtype
from ..kernels.sparse.entries import Dealt, Entries, by_block, summed
from .route import Audit, Merge, exchange, route, taking

Build = Callable[[list[Entries], tuple[int, int], np.dtype], Block]

# Handling a smaller parcel costs more than passing its entries through scratch once more.
_LEAST_PARCEL, _FEW_BLOCKS = 16 << 10, 32
# A stream's sample is thinned to about this many rows, but never to gaps much over this stride.
_SAMPLE, _WIDEST_STRIDE = 1 << 11, 1 << 11
# It is thinned by an odd factor, so that it does not fall in step with entries that come in pairs.
_THINNING = 3
# The bytes that an entry may take while it is read and dealt, text and all copies included.
_READING_BYTES = 512
# A batch has enough entries to outweigh its Python, and never so many as to need fresh pages.
_LEAST_BATCH, _MOST_BATCH = 1 << 10, 1 << 19
# Building a block holds its entries and the block, which together take this many times the entries.
_BUILDING = 7 / 4


def batch_length() -> int:
    """How many entries a source should read and deal at a time."""
    return int(np.clip(task_room() // _READING_BYTES, _LEAST_BATCH, _MOST_BATCH))


def from_entries(
    label: str,
    sources: Sequence[Task],
    heights: tuple[int, ...],
    shape: tuple[int, int],
    dtype: np.dtype,
    graphs: Iterable[HighLevelGraph] = (),
    nnz: np.ndarray | None = None,
    audit: Audit | None = None,
    build: Build = summed,
) -> Blocks:
    """Row blocks of ``heights``, from sources that give or yield what ``by_block`` makes.

    ``nnz`` estimates each block's entries, with 0 only where there are surely none.
    """
    limit = allowance()
    merges = [partial(_merge, build, (height, shape[1]), dtype, limit) for height in heights]
    each = dtype.itemsize + 2 * index_dtype(max(heights), shape[1]).itemsize
    nbytes = None if nnz is None else each * int(np.sum(nnz))
    chunks = heights, (shape[1],)
    # Every source sends to every block, so with very many blocks the parcels would be tiny.
    if nbytes and len(heights) > _FEW_BLOCKS and nbytes / len(heights) ** 2 < _LEAST_PARCEL:
        stages, sources = _relayed(label, sources, chunks, nbytes, audit)
        graphs, audit = [extend(graphs, stages)], None
    blocks = routed_rows(label, sources, merges, chunks, dtype, nnz, graphs, nbytes, audit)
    return replace(blocks, sparse=True)


def _relayed(
    label: str, sources: Sequence[Task], chunks: Chunks, nbytes: int, audit: Audit | None
) -> tuple[dict[str, Layer], list[Task]]:
    """A first exchange, to groups of blocks, and the sources that deal each group to its blocks."""
    cuts, count = boundaries(chunks[0]), len(chunks[0])
    step = max(2, min(isqrt(count), count // (2 * thread_count())))
    stages, mailbox = exchange(
        f"{label}-to-groups", [Task(None, _coarser, task, step) for task in sources], nbytes, audit
    )
    batch = nbytes // count
    relays = [
        Task(None, _relay, first, constant(cuts[first : first + step + 1]), chunks[1][0], batch)
        for first in range(0, count, step)
    ]
    return stages, [taking(relay, mailbox, group) for group, relay in enumerate(relays)]


def _coarser(output: Any, step: int) -> Iterator[Mapping[int, Any]]:
    for given in [output] if isinstance(output, Mapping) else output:
        yield given.coarser(step) if isinstance(given, Dealt) else given


def _relay(
    parcels: Iterator[Entries], first: int, cuts: np.ndarray, width: int, batch: int
) -> Iterator[dict[int, Entries]]:
    while some := _up_to(parcels, batch):
        rows, columns, values = map(np.concatenate, zip(*some, strict=True))
        del some
        dealt = by_block(rows, columns, values, cuts - cuts[0], width)
        yield {first + k: entries for k, entries in dealt.items()}


def _up_to(parcels: Iterator[Entries], nbytes: int) -> list[Entries]:
    """The next parcels, until they come to ``nbytes``."""
    some = []
    for parcel in parcels:
        some.append(parcel)
        nbytes -= sum(array.nbytes for array in parcel)
        if nbytes <= 0:
            break
    return some


def routed_rows(
    label: str,
    sources: Sequence[Task],
    merges: Sequence[Merge],
    chunks: Chunks,
    dtype: np.dtype,
    nnz: np.ndarray | None = None,
    graphs: Iterable[HighLevelGraph] = (),
    nbytes: float | None = None,
    audit: Audit | None = None,
) -> Blocks:
    """Row blocks, each the target of an exchange. They are sparse if ``nnz`` is given."""
    name = new_name(label)
    targets = {(name, i, 0): merge for i, merge in enumerate(merges)}
    graph = extend(graphs, route(sources, targets, nbytes=nbytes, audit=audit))
    counts = None if nnz is None else np.reshape(nnz, (-1, 1)).astype(np.int64)
    return Blocks(graph, name, chunks, dtype, nnz is not None, Counts(counts))


class RowSample:
    """The rows of evenly spaced entries of a stream."""

    def __init__(self) -> None:
        self.rows, self.count, self.stride = np.empty(0, np.int64), 0, 1

    def add(self, rows: np.ndarray) -> None:
        while self.count + len(rows) > _SAMPLE * self.stride and self.stride < _WIDEST_STRIDE:
            self.rows, self.stride = self.rows[::_THINNING], self.stride * _THINNING
        picked = rows[-self.count % self.stride :: self.stride]
        self.rows = np.concatenate([self.rows, picked.astype(np.int64)])
        self.count += len(rows)

    @staticmethod
    def joined(samples: Sequence["RowSample"]) -> tuple[np.ndarray, int]:
        """One sample of several streams, and how many entries they have."""
        stride = max((sample.stride for sample in samples), default=1)
        rows = [sample.rows[:: stride // sample.stride] for sample in samples]
        return np.concatenate([np.empty(0, np.int64), *rows]), sum(s.count for s in samples)


def sampled_heights(
    sample: np.ndarray, entries: int, shape: tuple[int, int], dtype: np.dtype
) -> tuple[tuple[int, ...], np.ndarray]:
    """Row blocks of about equal bytes, and their likely entries, from a sample of entries' rows."""
    nbytes = stored_bytes(shape, dtype, entries)
    count, rows = block_count(nbytes), shape[0]
    if count == 1 or rows == 0:
        return (rows,), np.array([entries])
    # Without a sample, the entries are taken to be spread evenly: a few for each block will do.
    sample = np.sort(sample) if len(sample) else np.linspace(0, rows - 1, 4 * count).astype(int)
    marks = np.unique(np.concatenate([[0, rows], sample, sample + 1]))
    above = np.searchsorted(sample, marks) * (entries / len(sample))
    pointer = index_dtype(*shape, entries).itemsize
    cost = above * (dtype.itemsize + pointer) + marks * float(pointer)
    cuts = np.interp(np.arange(1, count) * (cost[-1] / count), cost, marks).round()
    cuts = np.unique([0, *cuts.astype(np.int64), rows])
    likely = np.diff(np.searchsorted(sample, cuts)) * (entries / len(sample))
    return tuple(np.diff(cuts).tolist()), np.maximum(np.ceil(likely), min(entries, 1))


def _merge(
    build: Build, shape: tuple[int, int], dtype: np.dtype, limit: int, parcels: Iterable[Entries]
) -> Block:
    some = _up_to(iter(parcels), int(limit / _BUILDING) + 1)
    held = sum(array.nbytes for parcel in some for array in parcel)
    require(ceil(_BUILDING * held), limit, f"gathering the entries of {shape[0]} row(s)")
    return build(some, shape, dtype)
