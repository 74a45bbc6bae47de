"""The arguments that graph functions share, and the forms in which they take a graph."""

import numbers
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp

from ..algebra.layout.rechunk import row_blocks
from ..algebra.layout.transpose import transpose
from ..algebra.structure.structured import positional
from ..api.operands import Operand, operand
from ..blocks import progress
from ..blocks.graphs import Node, constant
from ..blocks.grid import Blocks
from ..blocks.machine import current_client
from ..blocks.ranges import assemble
from ..errors import InputError, UnsupportedTypeError
from ..kernels.sparse.blocks import with_values
from ..matrix import Matrix
from ..matrix.inputs import axes_of
from ..matrix.labels import AxisLabels, first_known, known
from ..matrix.matching import with_one_order
from .reading import Graph


def adjacency(A: Any, weighted: bool = False) -> Operand:
    """A square sparse matrix; if ``weighted``, of real values."""
    if hasattr(A, "is_multigraph"):
        raise UnsupportedTypeError("convert a NetworkX graph with networkx.to_scipy_sparse_array")
    matrix = operand(A.adjacency if isinstance(A, Graph) else A, square=True)
    if weighted and matrix.dtype.kind == "c":
        raise InputError("a graph's weights must be real, but these are complex")
    matrix = with_one_order(matrix)
    if isinstance(matrix, Matrix):
        if not matrix.is_sparse and matrix.dtype.kind in "fc":
            # SciPy takes these for no edge. Where weights count, NaN stays, and is refused.
            matrix = np.nan_to_num(matrix, nan=np.nan if weighted else 0, posinf=0, neginf=0)
        return matrix.to_sparse()
    if not matrix.operator.sparse:
        raise InputError("a partitioned graph must be sparse: partition A.to_sparse()")
    return matrix


def vertex_labels(A: Any) -> AxisLabels:
    if isinstance(A, Graph):
        return known(A.labels)
    return first_known(axes_of(A))


def position(vertex: Any, n: int, name: str) -> int:
    if isinstance(vertex, da.Array | np.ndarray) and not vertex.ndim:
        vertex = np.asarray(vertex).item()
    whole = isinstance(vertex, numbers.Integral) and not isinstance(vertex, bool)
    if not whole or not 0 <= vertex < n:
        raise InputError(
            f"{name} must be the position of one of the {n:,} vertices, not {vertex!r}; "
            "Graph.position finds that of an id or name"
        )
    return int(vertex)


def edge_blocks(matrix: Operand) -> Blocks:
    """Blocks with an entry, of any value, for each edge."""
    return (matrix if isinstance(matrix, Matrix) else matrix.owners().entries).blocks


def pattern(blocks: Blocks) -> Matrix:
    """1 for each entry."""
    if blocks.flipped is not None:
        return Matrix(transpose(pattern(blocks.flipped).blocks))
    return Matrix(positional("pattern", blocks, np.int8, _ones, exact=blocks.exact))


def _ones(block: sp.csr_array, top: int, left: int) -> sp.csr_array:
    return with_values(block, np.ones(block.nnz, np.int8))


def entries_and_bytes(matrix: Matrix) -> tuple[int, int]:
    """The entries, and the bytes that it takes to join the blocks. A guess is not enough here."""
    blocks = matrix.blocks
    entries = matrix.nnz if blocks.nnz is None or blocks.forecast else blocks.entries
    return entries, 0 if blocks.at_hand else 2 * entries * (8 + blocks.dtype.itemsize)


def as_one_block(blocks: Blocks) -> tuple[Node, Blocks]:
    """A node for the whole matrix as one block, and the blocks whose graph it needs."""
    if blocks.at_hand:
        return constant(blocks.whole), blocks
    blocks, every = row_blocks(blocks) if blocks.flipped else blocks, slice(0, blocks.shape[0])
    return assemble(blocks.boundaries, blocks.ref, every, every), blocks


def persisted(array: da.Array) -> da.Array:
    """The array computed now, on the workers if there are any."""
    with progress.tasks("Computing") as hooks:
        array = array.persist(**hooks)
        if current_client() is not None:
            from distributed import futures_of, wait

            for future in wait(futures_of(array)).done:
                if future.status == "error":
                    future.result()
    return array
