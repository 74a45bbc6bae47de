"""Entries sent to the row blocks that they belong to: triples, and sparse transposes."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from ..blocks.graphs import Chunks, Node, constant, edges, extend, new_name
from ..blocks.grid import Blocks, overlapped, spans, spread, stored_bytes, tiled
from ..blocks.running import run
from ..blocks.sizes import block_count, even_chunks, task_room
from ..blocks.tiling import tiles
from ..errors import ShapeError
from ..kernels.csr import check_range, index_dtype, value_dtype
from ..kernels.pieces import entry_rows
from ..kernels.transpose import transposed
from ..kernels.triples import Triples, merge_triples, split_triples
from ..shuffle.route import route

_SAMPLE = 1 << 14
_PEEKS = 32
# Entries that a chunk of unknown size is taken to have.
_PARTITION = 1 << 21


def from_triples(parts: Sequence[np.ndarray | da.Array], shape: tuple[int, int]) -> Blocks:
    """Row blocks from vectors of rows, columns and values, all of one length."""
    dtype, lazy = value_dtype(parts[2].dtype), [p for p in parts if isinstance(p, da.Array)]
    if np.isnan(parts[2].shape[0]):  # Columns of one data frame, whose partitions match.
        sizes = (_PARTITION,) * lazy[0].numblocks[0]
    else:
        blocks = block_count(stored_bytes(shape, dtype, len(parts[2])))
        sizes = lazy[0].chunks[0] if lazy else even_chunks(len(parts[2]), blocks)
        parts = [part.rechunk((sizes,)) if isinstance(part, da.Array) else part for part in parts]
    count = sum(sizes)
    nbytes = stored_bytes(shape, dtype, count)
    sample = parts[0][:: count // _SAMPLE + 1] if isinstance(parts[0], np.ndarray) else None
    chunks = _row_chunks(shape, nbytes, sample)
    sources = [
        Task(
            None,
            _split_checked,
            *(_chunk(part, n, span) for part in parts),
            edges(chunks[0]),
            shape,
        )
        for n, span in enumerate(spans(sizes))
    ]
    graphs = [part.__dask_graph__() for part in parts if isinstance(part, da.Array)]
    nnz = _estimate(count, chunks, sample)
    return _merged("triples", sources, None, graphs, chunks, dtype, nnz)


def _chunk(part: np.ndarray | da.Array, number: int, span: slice) -> Node:
    return TaskRef((part.name, number)) if isinstance(part, da.Array) else constant(part[span])


def _split_checked(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    cuts: np.ndarray,
    shape: tuple[int, int],
) -> dict[int, Triples]:
    if not len(rows) == len(columns) == len(values):
        raise ShapeError("the chunks of rows, cols and values differ in length")
    if not len(values):
        return {}
    check_range(rows, shape[0], "row")
    check_range(columns, shape[1], "column")
    return split_triples(
        rows, columns, np.asarray(values, value_dtype(values.dtype)), cuts, shape[1]
    )


def transposed_rows(source: Blocks, chunks: Chunks | None = None) -> Blocks:
    """The transpose of a sparse matrix, in full-width row blocks."""
    shape = source.shape[1], source.shape[0]
    nbytes = stored_bytes(shape, source.dtype, source.entries)
    if chunks is None and block_count(nbytes) == 1:
        whole = Task(None, transposed, source.piece(slice(0, shape[1])))
        nnz = None if source.nnz is None else np.array([[source.entries]])
        chunks = (shape[0],), (shape[1],)
        return tiled("transpose", chunks, source.dtype, True, lambda *_: whole, [source], nnz=nnz)
    sample = _column_sample(source)
    chunks = chunks or _row_chunks(shape, nbytes, sample)
    cuts, parts = edges(chunks[0]), tiles(source)
    sources = [
        Task(None, _split_reversed, source.piece(rows, columns), rows, columns, cuts, shape[1])
        for rows, columns in parts
    ]
    reach = [overlapped(cuts.tolist(), columns) for _, columns in parts]
    nnz = _estimate(source.entries, chunks, sample)
    return _merged("transpose", sources, reach, [source.graph], chunks, source.dtype, nnz)


def _split_reversed(
    block: sp.csr_array, rows: slice, columns: slice, cuts: np.ndarray, width: int
) -> dict[int, Triples]:
    index = index_dtype(int(cuts[-1]), width)
    new_rows = np.add(block.indices, columns.start, dtype=index) if columns.start else block.indices
    new_columns = entry_rows(block).astype(index, copy=False)
    new_columns += rows.start
    return split_triples(new_rows, new_columns, block.data, cuts, width)


def _column_sample(source: Blocks) -> np.ndarray | None:
    """Columns of some entries, if they are at hand, or cheap to read and a skew could hurt."""
    if source.whole is not None:
        return _some_columns(source.whole, _SAMPLE)
    if not source.steady or source.nbytes < task_room() or source.nbytes < 1 << 24:
        return None
    height = max(1, source.shape[0] // (64 * _PEEKS))
    starts = np.linspace(0, source.shape[0] - height, _PEEKS).astype(int).tolist()
    peeks = [source.piece(slice(start, start + height)) for start in starts]
    nodes = [Task(None, _some_columns, peek, _SAMPLE // _PEEKS) for peek in peeks]
    return np.concatenate(run("sample-columns", nodes, [source]))


def _some_columns(block: sp.csr_array, most: int) -> np.ndarray:
    count = len(block.indices)
    return block.indices[np.random.default_rng(0).integers(max(count, 1), size=min(count, most))]


def _row_chunks(shape: tuple[int, int], nbytes: int, sample: np.ndarray | None) -> Chunks:
    """Equal heights, cut again where a sample of the entries' rows is crowded."""
    count = block_count(nbytes)
    cuts = edges(even_chunks(shape[0], count))
    if sample is not None and len(sample) and count > 1:
        ordered = np.sort(sample).astype(np.int64)
        share, bounds = len(sample) / count, np.searchsorted(ordered, cuts)
        for start, stop in pairwise(bounds):
            parts = np.linspace(start, stop, round((stop - start) / share), endpoint=False)[1:]
            cuts = np.union1d(cuts, ordered[parts.astype(int)])
    return tuple(np.diff(cuts).tolist()), (shape[1],)


def _estimate(entries: int, chunks: Chunks, sample: np.ndarray | None) -> np.ndarray:
    if sample is None or not len(sample):
        return spread(entries, chunks)
    counts = np.histogram(sample, edges(chunks[0]))[0] + 0.5
    return np.ceil(counts * (entries / counts.sum())).astype(np.int64)[:, None]


def _merged(
    label: str,
    sources: list[Task],
    reach: list[range] | None,
    graphs: list[HighLevelGraph],
    chunks: Chunks,
    dtype: np.dtype,
    nnz: np.ndarray,
) -> Blocks:
    name = new_name(label)
    targets = {
        (name, i, 0): partial(merge_triples, (height, chunks[1][0]), dtype)
        for i, height in enumerate(chunks[0])
    }
    return Blocks(extend(graphs, route(sources, targets, reach)), name, chunks, dtype, True, nnz)
