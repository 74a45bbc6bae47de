"""The same matrix in other blocks."""

import numpy as np

from ..blocks.graphs import Chunks
from ..blocks.grid import Blocks, overlaps, spans, tiled
from ..blocks.sizes import block_count, row_chunks
from ..blocks.sources import from_memory


def rechunk(blocks: Blocks, chunks: Chunks) -> Blocks:
    """The matrix in blocks of ``chunks``."""
    if chunks == blocks.chunks:
        return blocks
    if blocks.whole is not None:
        return from_memory(blocks.whole, chunks)
    return tiled(
        "rechunk",
        chunks,
        blocks.dtype,
        blocks.sparse,
        blocks.piece,
        [blocks],
        nnz=recount(blocks, chunks),
        window=blocks.window,
    )


def row_blocks(blocks: Blocks) -> Blocks:
    """Full-width row blocks of a size that suits the threads and the budget."""
    count = block_count(blocks.nbytes)
    if blocks.grid[1] == 1 and 2 * blocks.grid[0] > min(count, blocks.shape[0]):
        return blocks
    if blocks.whole is not None:
        return from_memory(blocks.whole)
    return rechunk(blocks, row_chunks(blocks.shape, blocks.nbytes))


def recount(blocks: Blocks, chunks: Chunks) -> np.ndarray | None:
    """An estimate of the entries in each block of ``chunks``; 0 only where surely empty."""
    if blocks.nnz is None or chunks == blocks.chunks:
        return blocks.nnz
    counts = blocks.nnz.astype(float)
    for edges, old, new in zip(blocks.edges, blocks.chunks, chunks, strict=True):
        shared = np.zeros((len(new), counts.shape[1]))
        for k, span in enumerate(spans(new)):
            for source, part in overlaps(edges, span):
                shared[k] += counts[source] * ((part.stop - part.start) / old[source])
        counts = shared.T
    return np.ceil(counts).astype(np.int64)
