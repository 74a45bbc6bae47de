"""Degrees, neighbours and triangles, by block algebra."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp

from ..api import arguments
from ..api.algebra import matmul
from ..kernels.csr import index_dtype, wrap
from ..kernels.ordering import inverse
from ..matrix import Matrix
from .adjacency import adjacency, mapped, pattern, position


def degrees(A: Any, direction: str = "out") -> da.Array:
    """How many edges leave each vertex, or with ``direction="in"`` reach it. A loop counts once.

    Examples
    --------
    >>> degrees([[0, 5, 2], [0, 0, 1], [0, 0, 0]]).compute()
    array([2, 1, 0])
    """
    arguments.one_of(direction, ("out", "in"), "direction")
    return pattern(adjacency(A)).sum(axis=int(direction == "out")).persist()


def neighbors(A: Any, vertex: int, direction: str = "out") -> da.Array:
    """Where a vertex's edges lead, or with ``direction="in"`` come from; ascending.

    Examples
    --------
    >>> neighbors([[0, 5, 2], [0, 0, 1], [0, 0, 0]], 0).compute()
    array([1, 2])
    """
    arguments.one_of(direction, ("out", "in"), "direction")
    edges = pattern(adjacency(A))
    at = position(vertex, edges.shape[0], "vertex")
    line = edges[at : at + 1, :] if direction == "out" else edges[:, at : at + 1].T
    return da.from_array(line.compute().indices.astype(np.int64), name=False)


def triangles(A: Any) -> int:
    """How many sets of three vertices are all joined. Directions, weights and loops are ignored.

    Each edge is turned towards its end of higher degree, which leaves even hubs few edges. The
    count is then the sum of L @ L where L has entries.

    Examples
    --------
    >>> triangles(np.ones((4, 4)))
    4
    """
    edges = pattern(adjacency(A))
    if not edges.shape[0]:
        return 0
    degree = (edges.sum(axis=0) + edges.sum(axis=1)).compute()
    rank = inverse(np.argsort(degree, kind="stable").astype(index_dtype(len(degree))))
    up, down = (
        Matrix(mapped("orient", edges.blocks, bool, partial(_rising, order)))
        for order in (rank, -rank)
    )
    L = (up + down.T).astype(index_dtype(len(degree))).persist()
    return int(matmul(L, L, mask=L).sum().compute())


def _rising(rank: np.ndarray, block: sp.csr_array, top: int, left: int) -> sp.csr_array:
    """The entries whose column ranks above their row."""
    of_row = np.repeat(rank[top : top + block.shape[0]], np.diff(block.indptr))
    kept = np.flatnonzero(of_row < rank[left:][block.indices])
    indptr = np.searchsorted(kept, block.indptr)
    return wrap(np.ones(len(kept), bool), block.indices[kept], indptr, block.shape)
