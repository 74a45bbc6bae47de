"""Row blocks from entries that come in any order."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task

from ..blocks.budget import budget, require
from ..blocks.graphs import extend, new_name
from ..blocks.grid import Blocks, stored_bytes
from ..blocks.sizes import block_count
from ..kernels.csr import Block, index_dtype
from ..kernels.entries import Entries, summed
from .route import Audit, route

Build = Callable[[list[Entries], tuple[int, int], np.dtype], Block]

# One block may take this much whatever the budget says: the interpreter's own memory varies more.
_ALWAYS = 16 << 20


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
    sparse: bool = True,
) -> Blocks:
    """Row blocks of ``heights``, from sources that give or yield what ``by_block`` makes.

    ``nnz`` estimates each block's entries, with 0 only where there are surely none.
    """
    name, limit = new_name(label), max(budget(), _ALWAYS)
    targets = {
        (name, i, 0): partial(_merge, build, (height, shape[1]), dtype, limit)
        for i, height in enumerate(heights)
    }
    each = dtype.itemsize + 2 * index_dtype(max(heights), shape[1]).itemsize
    nbytes = None if nnz is None else each * int(np.sum(nnz))
    graph = extend(graphs, route(sources, targets, nbytes=nbytes, audit=audit))
    counts = np.reshape(nnz, (-1, 1)).astype(np.int64) if sparse and nnz is not None else None
    return Blocks(graph, name, (heights, (shape[1],)), dtype, sparse, counts)


def sampled_heights(
    sample: np.ndarray, entries: int, shape: tuple[int, int], dtype: np.dtype
) -> tuple[tuple[int, ...], np.ndarray]:
    """Row blocks of about equal bytes, and their likely entries, from a sample of entries' rows."""
    nbytes = stored_bytes(shape, dtype, entries)
    count, rows = block_count(nbytes), shape[0]
    if count == 1 or rows == 0:
        return (rows,), np.array([entries])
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
    parts, held = [], 0
    for parcel in parcels:
        parts.append(parcel)
        held += sum(array.nbytes for array in parcel)
        require(held * 7 // 4, limit, f"gathering the entries of {shape[0]} row(s)")
    return build(parts, shape, dtype)
