"""The last step of each shortest path, found from the lengths of those paths."""

from functools import partial

import dask.array as da
import numpy as np
import scipy.sparse as sp

from ..algebra.structure.structured import positional
from ..blocks.grid import Blocks
from ..kernels.sparse.blocks import with_values
from ..kernels.sparse.selection import entry_rows, kept_entries
from ..matrix import Matrix


def on_shortest_paths(blocks: Blocks, lengths: np.ndarray, weighted: bool) -> Matrix:
    """True for each edge that ends a shortest path. Unless ``weighted``, ``lengths`` are levels."""
    change = partial(_tight_edges, lengths, weighted, blocks.flipped is not None)
    tight = Matrix(positional("tight-edges", blocks.stored, bool, change))
    return tight if blocks.flipped is None else tight.T


def _tight_edges(
    lengths: np.ndarray, weighted: bool, turned: bool, block: sp.csr_array, top: int, left: int
) -> sp.csr_array:
    ends = lengths[top:][entry_rows(block)], lengths[left:][block.indices]
    before, after = ends[::-1] if turned else ends
    reached = after < np.inf if weighted else before >= 0
    tight = reached & (before + (block.data if weighted else 1) == after)
    return kept_entries(with_values(block, tight), tight)


def parents(blocks: Blocks, levels: np.ndarray) -> da.Array:
    """For each vertex, the first with an edge to it from the level before; -1 if there is none."""
    first = on_shortest_paths(blocks, levels, False).argmax(axis=0)
    return da.where(da.from_array(levels > 0, first.chunks, name=False), first, -1)
