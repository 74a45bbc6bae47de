"""Dense blocks dealt to the tiles of another grid."""

from collections.abc import Iterable, Iterator

import numpy as np
from dask.task_spec import Task

from ..blocks.graphs import Chunks, boundaries, constant
from ..blocks.grid import Blocks
from ..blocks.ranges import overlaps, spans
from ..kernels.sparse.transpose import laid_out
from .route import Parcel

GridCuts = tuple[list[int], list[int]]


def tile_sources(blocks: Blocks, chunks: Chunks) -> list[Task]:
    """Sources that send each block's share to the tiles of ``chunks``, numbered row by row."""
    cuts = constant(tuple(boundaries(sizes).tolist() for sizes in chunks))
    return [
        Task(None, deal_tile, blocks.ref(i, j), rows, columns, cuts)
        for i, rows in enumerate(spans(blocks.chunks[0]))
        for j, columns in enumerate(spans(blocks.chunks[1]))
        if not blocks.is_empty(rows, columns)
    ]


def deal_tile(block: np.ndarray, rows: slice, columns: slice, cuts: GridCuts) -> dict[int, Parcel]:
    """For each tile that a block overlaps: the corner at which its share goes, and the share."""
    return {
        i * (len(cuts[1]) - 1) + j: (np.array([top, left]), block[down, across])
        for i, top, down in _shares(cuts[0], rows)
        for j, left, across in _shares(cuts[1], columns)
    }


def fill_tile(shape: tuple[int, int], dtype: np.dtype, parcels: Iterable[Parcel]) -> np.ndarray:
    """A tile from the shares that cover it."""
    tile = np.empty(shape, dtype)
    for (top, left), share in parcels:
        if share.shape == shape:
            return share
        laid_out(share, tile[top : top + share.shape[0], left : left + share.shape[1]])
    return tile


def _shares(cuts: list[int], span: slice) -> Iterator[tuple[int, int, slice]]:
    for k, inside in overlaps(cuts, span):
        shift = cuts[k] - span.start
        yield k, inside.start, slice(inside.start + shift, inside.stop + shift)
