"""Strong components. A depth-first search cannot be shared out, so one task holds the edges."""

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.task_spec import Task
from scipy.sparse.csgraph import connected_components

from ..blocks.budget import allowance, require
from ..blocks.filling import array_of
from ..blocks.grid import Blocks
from ..kernels.graph.forest import renumber
from ..kernels.sparse.blocks import with_values
from ..kernels.sparse.csr import index_dtype
from ..matrix import Matrix
from .adjacency import as_one_block, entries_and_bytes, pattern, persisted

# The search's stacks and labels, and the renumbering, for each vertex.
_VERTEX_BYTES = 40


def strong_components(blocks: Blocks) -> da.Array:
    blocks = blocks.stored  # Turning every edge round changes no component.
    n, (entries, _) = blocks.shape[0], entries_and_bytes(Matrix(blocks))
    # Blocks and their joined copy each take an index and a byte for an edge.
    joining = 0 if blocks.at_hand else 2 * entries * (1 + index_dtype(n, entries).itemsize)
    need = joining + _VERTEX_BYTES * n
    require(need, allowance(), "holding the edges for strong components")
    whole, blocks = as_one_block(blocks if blocks.at_hand else pattern(blocks).blocks)
    nodes = [Task(None, _numbered, whole)]
    return persisted(
        array_of("strong-components", nodes, (n,), np.dtype(np.int64), [blocks.graph], {})
    )


def _numbered(block: sp.csr_array) -> np.ndarray:
    """Each vertex's component, counted in the order of their first vertices."""
    ones = with_values(block, np.broadcast_to(1.0, len(block.indices)))
    count, found = connected_components(ones, connection="strong")
    numbers = np.empty(len(found), np.int64)
    renumber(found, np.full(count, -1, found.dtype), numbers)
    return numbers
