"""Entries sent to the row blocks that they belong to: triples, and sparse transposes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.task_spec import Task, TaskRef

from ...blocks.counts import Counts
from ...blocks.from_arrays import settled_graph
from ...blocks.graphs import Node, boundaries
from ...blocks.grid import Blocks, from_nodes, spread, stored_bytes
from ...blocks.ranges import spans
from ...blocks.running import run
from ...blocks.sizes import balanced_chunks, block_count, even_chunks, task_room
from ...blocks.tiling import merged, tiles
from ...errors import ShapeError
from ...kernels.sparse.csr import check_range, index_dtype, row_slice, value_dtype
from ...kernels.sparse.entries import Entries, by_block
from ...kernels.sparse.selection import entry_rows
from ...kernels.sparse.transpose import transposed
from ...shuffle.entries import from_entries, sampled_heights
from .snapshot import snapshot

# A task deals out this many entries at a time, which take some tens of megabytes on their way.
_ENTRIES_AT_ONCE = 1 << 21
# The entries that are sampled to balance the blocks, and the places that a file is read at for it.
_SAMPLE, _PEEKS = 1 << 14, 32
# The peeks together read at most this share of a file, and only of one of at least these bytes.
_PEEKED_SHARE, _WORTH_PEEKING = 1 / 64, 16 << 20
_NO_SAMPLE = np.empty(0, np.int64)
# Entries that a chunk of unknown size is taken to have.
_PARTITION = 1 << 21
# The share of the budget that the copy of each of the three vectors may take in memory.
_COPY_SHARE = 0.1


def from_triples(vectors: Sequence[Any], shape: tuple[int, int]) -> Blocks:
    """Row blocks from NumPy or dask vectors of rows, columns and values, all of one length."""
    dtype, lazy = value_dtype(vectors[2].dtype), [p for p in vectors if isinstance(p, da.Array)]
    if np.isnan(vectors[2].shape[0]):  # Columns of one data frame, whose partitions match.
        sizes = (_PARTITION,) * lazy[0].numblocks[0]
    else:
        blocks = block_count(stored_bytes(shape, dtype, len(vectors[2])))
        sizes = lazy[0].chunks[0] if lazy else even_chunks(len(vectors[2]), blocks)
        vectors = [
            vector.rechunk((sizes,)) if isinstance(vector, da.Array) else vector
            for vector in vectors
        ]
    sample = _some(vectors[0], _SAMPLE) if isinstance(vectors[0], np.ndarray) else _NO_SAMPLE
    heights, nnz = sampled_heights(sample, sum(sizes), shape, dtype)
    vectors = [x if isinstance(x, da.Array) else _copied(x, sizes) for x in vectors]
    cuts = boundaries(heights)
    sources = [
        Task(None, _deal_checked, *(_chunk(vector, n, span) for vector in vectors), cuts, shape)
        for n, span in enumerate(spans(sizes))
    ]
    graphs = [settled_graph(x) if isinstance(x, da.Array) else x.graph for x in vectors]
    return from_entries("triples", sources, heights, shape, dtype, graphs, nnz)


def _copied(vector: np.ndarray, sizes: tuple[int, ...]) -> Blocks:
    return snapshot(vector[:, None], (sizes, 1), _COPY_SHARE)


def _chunk(vector: Blocks | da.Array, number: int, span: slice) -> Node:
    if isinstance(vector, da.Array):
        return TaskRef((vector.name, number))
    return Task(None, np.ravel, vector.region(span))


def _deal_checked(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, cuts: Any, shape: tuple[int, int]
) -> Mapping[int, Entries]:
    if not len(rows) == len(columns) == len(values):
        raise ShapeError("the chunks of rows, cols and values differ in length")
    if not len(values):
        return {}
    check_range(rows, shape[0], "row")
    check_range(columns, shape[1], "column")
    return by_block(rows, columns, np.asarray(values, value_dtype(values.dtype)), cuts, shape[1])


def transposed_rows(source: Blocks, heights: tuple[int, ...] | None = None) -> Blocks:
    """The transpose of a sparse matrix, in full-width row blocks."""
    shape = source.shape[1], source.shape[0]
    if heights is not None:
        nnz = spread(source.entries, (heights, shape[1:]))
    elif block_count(stored_bytes(shape, source.dtype, source.entries)) == 1:
        node = Task(None, transposed, source.region(slice(0, shape[1])))
        counts = Counts(None if source.nnz is None else np.array([[source.entries]]))
        chunks = shape[:1], shape[1:]
        return from_nodes("transpose", chunks, source.dtype, True, [node], [source], counts=counts)
    else:
        heights, nnz = sampled_heights(_column_sample(source), source.entries, shape, source.dtype)
    cuts = boundaries(heights)
    sources = [
        Task(None, _deal_reversed, source.region(rows, columns), rows, columns, cuts, shape[1])
        for rows, columns in tiles(merged(source))
    ]
    return from_entries("transpose", sources, heights, shape, source.dtype, [source.graph], nnz)


def _deal_reversed(
    block: sp.csr_array, rows: slice, columns: slice, cuts: np.ndarray, width: int
) -> Iterator[Mapping[int, Entries]]:
    """Entries take far more room on their way than in a block, so a large one goes in turns."""
    index = index_dtype(int(cuts[-1]), width)
    for span in spans(balanced_chunks(block.indptr, 1 + len(block.data) // _ENTRIES_AT_ONCE)):
        some = row_slice(block, span.start, span.stop)
        new_rows = np.add(some.indices, columns.start, dtype=index)
        new_columns = np.add(entry_rows(some), rows.start + span.start, dtype=index)
        yield by_block(new_rows, new_columns, some.data, cuts, width)


def _column_sample(source: Blocks) -> np.ndarray:
    """Columns of some entries, if they are at hand, or cheap to read and a skew could hurt."""
    if source.whole is not None:
        return _some_columns(source.whole, _SAMPLE)
    if not source.steady or source.nbytes < max(task_room(), _WORTH_PEEKING):
        return _NO_SAMPLE
    height = max(1, int(_PEEKED_SHARE * source.shape[0] / _PEEKS))
    starts = np.linspace(0, source.shape[0] - height, _PEEKS).astype(int).tolist()
    peeks = [source.region(slice(start, start + height)) for start in starts]
    nodes = [Task(None, _some_columns, peek, _SAMPLE // _PEEKS) for peek in peeks]
    sample = np.concatenate(run("sample-columns", nodes, [source]))
    # In a banded matrix these rows miss most columns, so evenly spaced ones are mixed in.
    return np.concatenate([sample, np.linspace(0, source.shape[1] - 1, len(sample)).astype(int)])


def _some_columns(block: sp.csr_array, most: int) -> np.ndarray:
    return _some(block.indices, most)


def _some(values: np.ndarray, most: int) -> np.ndarray:
    if len(values) > most:
        values = values[np.random.default_rng(0).integers(len(values), size=most)]
    return values.astype(np.int64)
