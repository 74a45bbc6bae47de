"""The transpose, which is free until a consumer needs it laid out."""

from typing import Any

import numpy as np
from dask.task_spec import Task

from ...blocks.grid import Blocks, tiled
from ...blocks.source import Transposed
from ...blocks.tiling import merged
from ...kernels.sparse.blocks import fills
from ...kernels.sparse.csr import Block
from ...kernels.sparse.transpose import laid_out, transposed


def transpose(blocks: Blocks) -> Blocks:
    """Block (i, j) is block (j, i) reversed. Consumers that read ``flipped`` run none of this."""
    if blocks.flipped is not None:
        return blocks.flipped
    grid = merged(blocks)
    return tiled(
        "transpose",
        grid.chunks[::-1],
        blocks.dtype,
        blocks.sparse,
        lambda rows, columns: Task(None, reverse, blocks.region(columns, rows)),
        [blocks],
        counts=blocks.counts._replace(nnz=None if grid.nnz is None else grid.nnz.T),
        source=Transposed(blocks),
    )


@fills
def reverse(block: Block, out: Any = None) -> Block:
    return laid_out(block.T, out) if isinstance(block, np.ndarray) else transposed(block)
