"""The matrix product: which of the three kinds to build."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from ...blocks.counts import Counts
from ...blocks.grid import Blocks, of_regions, spread, tiled
from ...kernels.sparse.blocks import sparsify, with_values
from ...kernels.sparse.selection import entry_rows, values_at
from ...kernels.sparse.spgemm import KEEP_ALL, Pruning, prune
from ..layout.convert import to_sparse
from ..layout.rechunk import alignable, row_blocks
from ..structure.generate import zeros
from .dense import dense_product
from .mixed import mixed_product
from .sparse import sparse_product
from .sparse_plan import ProductSpec
from .staged import by_blocks, by_rows

# Pruning a dense tile takes this many times its bytes.
_PRUNING_ROOM = 8
_DENSE_METHODS: dict[str, Callable[[Blocks, Blocks], Blocks]] = {
    "auto": dense_product,
    "blocks": by_blocks,
    "rows": by_rows,
}


def product(
    a: Blocks,
    b: Blocks,
    method: str = "auto",
    pruning: Pruning = KEEP_ALL,
    mask: Blocks | None = None,
) -> Blocks:
    """``a @ b``: sparse if both are, or if anything is pruned."""
    spec = ProductSpec(a, b, pruning, mask and to_sparse(mask))
    pruned = bool(pruning) or mask is not None
    if 0 in (*a.shape, *b.shape):
        sparse = pruned or (a.sparse and b.sparse)
        return zeros(spec.shape, spec.dtype, sparse)
    if a.sparse and b.sparse:
        return sparse_product(spec)
    if a.sparse or b.sparse:
        full = mixed_product(a, b)
    elif pruned:
        full = dense_product(a, b, True, _PRUNING_ROOM)
    else:
        full = _DENSE_METHODS[method](a, b)
    return _pruned(row_blocks(full), spec) if pruned else full


def _pruned(full: Blocks, spec: ProductSpec) -> Blocks:
    operands = [full, alignable(row_blocks(spec.mask), full.chunks)] if spec.mask else [full]
    make = of_regions(partial(_keep, spec.pruning), *operands)
    counts = Counts(spread(spec.most_entries, full.chunks))
    return tiled("prune", full.chunks, full.dtype, True, make, operands, counts=counts)


def _keep(pruning: Pruning, block: np.ndarray, mask: sp.csr_array | None = None) -> sp.csr_array:
    if mask is not None and pruning.excluding:
        block = block.copy()
        block[entry_rows(mask), mask.indices] = 0
    if mask is None or pruning.excluding:
        return prune(sparsify(block), pruning)
    return prune(with_values(mask, values_at(mask, block)), pruning)
