"""Operations that depend on where entries are: triangles, Kronecker products, ``nonzero``."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.task_spec import List, Task

from ...blocks.counts import Counts
from ...blocks.filling import array_of
from ...blocks.graphs import Node
from ...blocks.grid import Blocks, spread, stored_bytes, tiled
from ...blocks.ranges import spans
from ...blocks.running import run
from ...blocks.sizes import row_chunks
from ...blocks.source import Readable, derived
from ...blocks.tiling import merged
from ...kernels.sparse.blocks import cast, cut, empty_block, join, rewrap, sparsify
from ...kernels.sparse.csr import Block
from ...kernels.sparse.selection import entry_rows, kept_entries, without_zeros
from ..layout.convert import to_sparse
from ..layout.rechunk import regrouped, row_blocks
from ..layout.reuse import reusable
from ..layout.transpose import transpose


def positional(
    label: str, blocks: Blocks, dtype: Any, change: Callable[..., Block], exact: bool = False
) -> Blocks:
    """``change(region, top, left)`` of each region. It adds no entry; if ``exact``, drops none."""
    make = partial(_changed_region, blocks, change)
    chunks, dtype = blocks.chunks, np.dtype(dtype)
    return derived(
        label, chunks, dtype, blocks.sparse, make, [blocks], Counts.exact_if(exact, blocks.nnz)
    )


def _changed_region(
    blocks: Blocks, change: Callable[..., Block], rows: slice, columns: slice
) -> Node:
    return Task(None, change, blocks.region(rows, columns), rows.start, columns.start)


def band(blocks: Blocks, low: int, high: int, inside: bool = True) -> Blocks:
    """The entries on the diagonals from ``low`` to ``high``; or, unless ``inside``, the others."""
    if blocks.flipped is not None:
        return transpose(band(blocks.flipped, -high, -low, inside))
    return positional("band", merged(blocks), blocks.dtype, partial(_in_band, low, high, inside))


def _in_band(low: int, high: int, inside: bool, block: Block, top: int, left: int) -> Block:
    low, high = (int(np.clip(k + top - left, -block.shape[0], block.shape[1])) for k in (low, high))
    if isinstance(block, np.ndarray):
        rows, columns = np.ogrid[: block.shape[0], : block.shape[1]]
        kept = ((columns >= rows + low) & (columns <= rows + high)) == inside
        return np.where(kept, block, block.dtype.type(0))
    offsets = block.indices - entry_rows(block)
    return kept_entries(block, ((offsets >= low) & (offsets <= high)) == inside)


def kron(a: Blocks, b: Blocks) -> Blocks:
    sparse, dtype = a.sparse or b.sparse, np.result_type(a.dtype, b.dtype)
    a, b = (reusable(regrouped(to_sparse(x) if sparse else x)) for x in (a, b))
    shape, entries = (a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]), a.entries * b.entries
    # SciPy makes a sparse product as triples first, which take as much again.
    chunks = row_chunks(
        shape, (1 + sparse) * stored_bytes(shape, dtype, entries if sparse else None)
    )
    make, nnz = partial(_kron_region, a, b, dtype), spread(entries, chunks) if sparse else None
    source = Readable(make, sifts=True)
    return tiled("kron", chunks, dtype, sparse, make, [a, b], None, Counts(nnz), source)


def _kron_region(a: Blocks, b: Blocks, dtype: np.dtype, rows: slice, columns: slice) -> Node:
    """Rows of A times all of B, with part of B for the first and the last if need be."""
    height, at, grid = b.shape[0], rows.start, []
    while at < rows.stop:
        i, k = divmod(at, height)
        count = 1 if k else max(1, (rows.stop - at) // height)
        stop = min(height, k + rows.stop - at)
        pair = a.region(slice(i, i + count)), b.region(slice(k, stop))
        grid.append(List(Task(None, _kron, *pair, dtype, columns)))
        at += count * (stop - k)
    if not grid:
        return Task(None, empty_block, (0, columns.stop - columns.start), dtype, a.sparse)
    return Task(None, join, List(*grid))


def _kron(a: Block, b: Block, dtype: np.dtype, columns: slice) -> Block:
    if isinstance(a, np.ndarray):
        return np.kron(a, b)[:, columns]
    # SciPy's other formats would fill in a factor that is half full.
    full = without_zeros(cast(rewrap(sp.kron(a, b, "coo").tocsr()), dtype))
    return cut(full, slice(0, full.shape[0]), columns)


def nonzero(blocks: Blocks) -> tuple[da.Array, da.Array]:
    """The rows and the columns of the values that are not zero. It counts them at once."""
    blocks = reusable(row_blocks(blocks))
    ranges = spans(blocks.chunks[0])
    counts = run("count", [Task(None, _count, blocks.region(span)) for span in ranges], [blocks])

    def along(axis: int) -> da.Array:
        nodes = [Task(None, _places, blocks.region(span), axis, span.start) for span in ranges]
        return array_of("nonzero", nodes, tuple(counts), np.dtype(np.intp), [blocks.graph], {})

    return along(0), along(1)


def _count(block: Block) -> int:
    return int(np.count_nonzero(block if isinstance(block, np.ndarray) else block.data))


def _places(block: Block, axis: int, top: int) -> np.ndarray:
    block = without_zeros(sparsify(block))
    return block.indices.astype(np.intp) if axis else np.add(entry_rows(block), top, dtype=np.intp)
