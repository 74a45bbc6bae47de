"""The arguments that graph functions share."""

import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask.task_spec import Task

from ..algebra.rechunk import row_blocks
from ..algebra.transpose import transpose
from ..api.operands import Operand, operand
from ..blocks.grid import Blocks, derived
from ..errors import InputError
from ..kernels.blocks import with_values
from ..matrix import Matrix
from .reading import Graph


def adjacency(A: Any, weighted: bool = False) -> Operand:
    """A square sparse matrix; if ``weighted``, of real values."""
    matrix = operand(A.adjacency if isinstance(A, Graph) else A, square=True)
    if weighted and matrix.dtype.kind == "c":
        raise InputError("a graph's weights must be real, but these are complex")
    if isinstance(matrix, Matrix):
        return matrix.to_sparse()
    if not matrix.operator.sparse:
        raise InputError("a partitioned graph must be sparse: partition A.to_sparse()")
    return matrix


def position(vertex: Any, n: int, name: str) -> int:
    if (
        isinstance(vertex, bool)
        or not isinstance(vertex, numbers.Integral)
        or not 0 <= int(vertex) < n
    ):
        raise InputError(
            f"{name} must be the position of one of the {n:,} vertices, not {vertex!r}; "
            "Graph.position finds that of an id or name"
        )
    return int(vertex)


def pattern(matrix: Operand) -> Matrix:
    """1 for each edge."""
    blocks = (matrix if isinstance(matrix, Matrix) else matrix.owners().entries).blocks
    if blocks.flipped is not None:
        return Matrix(transpose(pattern(Matrix(blocks.flipped)).blocks))
    ones = mapped("pattern", blocks, np.int8, _ones, exact=blocks.exact)
    return Matrix(ones)


def mapped(
    label: str, blocks: Blocks, dtype: Any, change: Callable[..., Any], **known: Any
) -> Blocks:
    """``change(piece, top, left)`` of each piece, which gives it no new entries."""
    blocks = blocks if blocks.flipped is None else row_blocks(blocks)
    make = partial(_changed_piece, blocks, change)
    return derived(
        label, blocks.chunks, np.dtype(dtype), True, make, [blocks], nnz=blocks.nnz, **known
    )


def _changed_piece(blocks: Blocks, change: Callable[..., Any], rows: slice, columns: slice) -> Task:
    return Task(None, change, blocks.region(rows, columns), rows.start, columns.start)


def _ones(block: sp.csr_array, top: int, left: int) -> sp.csr_array:
    return with_values(block, np.ones(block.nnz, np.int8))
