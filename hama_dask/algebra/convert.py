"""Between dense and sparse blocks, and out to dask arrays."""

from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.task_spec import Task

from ..blocks.graphs import dask_array
from ..blocks.grid import Blocks, spread, tiled
from ..kernels.pieces import empty_block, sparsify


def to_sparse(blocks: Blocks) -> Blocks:
    """The matrix in sparse blocks."""
    if blocks.sparse:
        return blocks
    return tiled(
        "to-sparse",
        blocks.chunks,
        blocks.dtype,
        True,
        lambda rows, columns: Task(None, sparsify, blocks.piece(rows, columns)),
        [blocks],
        nnz=spread(blocks.entries, blocks.chunks),
    )


def to_dask(blocks: Blocks) -> da.Array:
    """A dask array of ndarray or ``sparse.COO`` chunks. Dask mishandles ``csr_array`` ones."""
    if not blocks.sparse:
        return dask_array(blocks.graph, blocks.name, blocks.chunks, blocks.dtype)
    coo = tiled(
        "to-coo",
        blocks.chunks,
        blocks.dtype,
        True,
        lambda rows, columns: Task(None, _coo, blocks.piece(rows, columns)),
        [blocks],
    )
    meta = _coo(empty_block((0, 0), blocks.dtype))
    return dask_array(coo.graph, coo.name, coo.chunks, coo.dtype, meta)


def _coo(block: sp.csr_array) -> Any:
    import sparse

    rows = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
    coords = np.stack([rows, block.indices])
    return sparse.COO(coords, block.data.copy(), block.shape, has_duplicates=False, sorted=True)
