"""Between dense and sparse blocks, and out to dask arrays."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.task_spec import Task

from ...blocks.counts import Counts
from ...blocks.filling import array_of, can_fill
from ...blocks.graphs import Chunks, constant, dask_array
from ...blocks.grid import Blocks, of_regions, spread, stored_bytes, tiled
from ...blocks.ranges import extent, spans
from ...blocks.sharing import sharing_read
from ...blocks.sizes import block_count
from ...blocks.source import derived
from ...blocks.tiling import merged, subdivided, working_chunks
from ...kernels.sparse.blocks import densify, empty_block, fills, recast
from ...kernels.sparse.selection import entry_rows
from .transpose import transpose


def to_sparse(blocks: Blocks) -> Blocks:
    """The matrix in sparse blocks."""
    return convert(blocks, blocks.dtype, True)


def convert(blocks: Blocks, dtype: np.dtype, sparse: bool) -> Blocks:
    """The matrix with values of ``dtype``, in dense or sparse blocks."""
    if (dtype, sparse) == (blocks.dtype, blocks.sparse):
        return blocks
    if blocks.flipped is not None:
        return transpose(convert(blocks.flipped, dtype, sparse))
    blocks = merged(blocks)
    if sparse and blocks.sparse:
        chunks, counts = blocks.chunks, Counts.exact_if(blocks.exact, blocks.nnz)
    elif sparse:
        chunks = working_chunks(blocks, 3 * blocks.nbytes)  # The result may be twice as large.
        counts = Counts(spread(blocks.entries, chunks))
    else:
        chunks, counts = dense_chunks(blocks, dtype), Counts()
    make = of_regions(partial(recast, dtype=dtype, sparse=sparse), blocks)
    return derived("convert", chunks, dtype, sparse, make, [blocks], counts)


def dense_chunks(blocks: Blocks, dtype: np.dtype) -> Chunks:
    """Chunks for a dense matrix made from this one, which may be far smaller."""
    if not blocks.sparse:
        return working_chunks(blocks, 2 * blocks.nbytes)
    count = block_count(stored_bytes(blocks.shape, dtype, None))
    shares = np.array(blocks.chunks[0]) / max(blocks.shape[0], 1) / blocks.grid[1]
    return subdivided(blocks.chunks[0], np.ceil(shares * count)), blocks.chunks[1]


def to_dask(blocks: Blocks, csr: bool = False) -> da.Array:
    """A dask array of ndarray or ``sparse.COO`` chunks. Dask mishandles ``csr_array`` ones."""
    if not blocks.sparse:
        return dask_array(blocks.graph, blocks.name, blocks.chunks, blocks.dtype)
    export = _csr_matrix if csr else _coo
    label, make = "to-csr" if csr else "to-coo", of_regions(export, blocks)
    chunks = tiled(label, blocks.chunks, blocks.dtype, True, make, [blocks])
    meta = export(empty_block((0, 0), blocks.dtype))
    return dask_array(chunks.graph, chunks.name, chunks.chunks, chunks.dtype, meta)


def to_vector(label: str, blocks: Blocks) -> da.Array:
    """A new matrix of one row or one column as a dense dask vector, made by the same tasks."""
    axis = int(blocks.shape[1] != 1)
    if blocks.flipped is not None:
        return to_vector(label, blocks.flipped)
    nodes = []
    for n, span in enumerate(spans(blocks.chunks[axis])):
        tile = (slice(0, 1), span) if axis else (span, slice(0, 1))
        task = blocks.graph[blocks.key(*((0, n) if axis else (n, 0)))]
        if blocks.sparse or blocks.grid[1 - axis] > 1 or not can_fill(task):
            task = Task(None, densify, blocks.region(*tile))
        call = constant((task.func, can_fill(task), extent(*tile)))
        node = Task(None, _raveled, call, *task.args, **task.kwargs)
        nodes.append(sharing_read(node, blocks.graph) or node)
    return array_of(label, nodes, blocks.chunks[axis], blocks.dtype, [blocks.graph], {})


@fills
def _raveled(call: tuple[Any, ...], *arguments: Any, out: Any = None, **options: Any) -> np.ndarray:
    """A block's own function, whose line goes straight to a vector's ``out`` if it can."""
    function, filling, shape = call
    if filling and out is not None:
        options["out"] = out.reshape(shape)
    block = function(*arguments, **options)
    return out if block is options.get("out") else block.ravel()


def _coo(block: sp.csr_array) -> Any:
    import sparse

    coords = np.stack([entry_rows(block), block.indices], dtype=np.intp)
    return sparse.COO(coords, block.data.copy(), block.shape, has_duplicates=False, sorted=True)


def _csr_matrix(block: sp.csr_array) -> sp.csr_matrix:
    """A copy, since scanpy changes chunks in place."""
    return sp.csr_matrix(block, copy=True)
