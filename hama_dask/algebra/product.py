"""The matrix product: which of the three kinds to build."""

import numpy as np
import scipy.sparse as sp
from dask.task_spec import Task

from ..blocks.grid import Blocks, spread, tiled
from ..kernels.blocks import sparsify, with_values
from ..kernels.selection import values_at
from ..kernels.spgemm import KEEP_ALL, Pruning, prune
from .convert import to_sparse
from .dense_product import dense_product
from .generate import zeros
from .mixed_product import mixed_product
from .rechunk import alignable, row_blocks
from .sparse_plan import Job
from .sparse_product import sparse_product

# Pruning a dense tile takes this many times its bytes.
_PRUNING_ROOM = 8


def product(
    a: Blocks,
    b: Blocks,
    method: str = "auto",
    pruning: Pruning = KEEP_ALL,
    mask: Blocks | None = None,
) -> Blocks:
    """``a @ b``: sparse if both are, or if anything is pruned."""
    job = Job(a, b, pruning, mask and to_sparse(mask))
    pruned = bool(pruning) or mask is not None
    if 0 in (*a.shape, *b.shape):
        sparse = pruned or (a.sparse and b.sparse)
        return zeros(job.shape, job.dtype, sparse)
    if a.sparse and b.sparse:
        return sparse_product(job)
    if a.sparse or b.sparse:
        full = mixed_product(a, b)
    else:
        full = dense_product(a, b, "rows", _PRUNING_ROOM) if pruned else dense_product(a, b, method)
    return _pruned(row_blocks(full), job) if pruned else full


def _pruned(full: Blocks, job: Job) -> Blocks:
    mask = job.mask and alignable(row_blocks(job.mask), full.chunks)
    return tiled(
        "prune",
        full.chunks,
        full.dtype,
        True,
        lambda rows, _: Task(
            None, _keep, full.region(rows), job.pruning, mask and mask.region(rows)
        ),
        [full, *([mask] if mask else [])],
        nnz=spread(job.most_entries, full.chunks),
    )


def _keep(block: np.ndarray, pruning: Pruning, mask: sp.csr_array | None) -> sp.csr_array:
    if mask is None:
        return prune(sparsify(block), pruning)
    return prune(with_values(mask, values_at(mask, block)), pruning)
