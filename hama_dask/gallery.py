"""Test matrices of any size, generated block by block."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .algebra.arguments import seed_key, whole_number
from .algebra.generate import from_rows, generate
from .errors import ShapeError
from .kernels.generators import poisson_entries, poisson_rows, rmat_rows
from .matrix import Matrix

_RMAT_SHARES = 0.57, 0.19, 0.19, 0.05


def poisson(grid: int | Sequence[int], *, chunks: Any = None) -> Matrix:
    """The finite-difference Laplacian on a grid, with Dirichlet boundaries.

    Parameters
    ----------
    grid : tuple of int
        Points along each of the d axes. They are numbered in C order.
    chunks : optional
        Block sizes, as for :func:`~hama_dask.asmatrix`.

    Returns
    -------
    Matrix
        Sparse and positive definite, with 2d on the diagonal and -1 between neighbours.

    Examples
    --------
    >>> poisson((3,)).compute().toarray()
    array([[ 2., -1.,  0.],
           [-1.,  2., -1.],
           [ 0., -1.,  2.]])
    """
    given: Any = grid if np.iterable(grid) else (grid,)
    sizes = tuple(whole_number(size, "each size of the grid", 1) for size in given)
    n = math.prod(sizes)
    if not sizes or n >= 2**48:
        raise ShapeError(f"the grid needs at least one axis and under 2**48 points, not {grid}")
    before = partial(poisson_entries, sizes)
    rule = from_rows(poisson_rows, sizes)
    return Matrix(generate("poisson", (n, n), float, rule, chunks, before(n), before))


def rmat(scale: int, edge_factor: int = 16, seed: Any = 0, *, chunks: Any = None) -> Matrix:
    """The adjacency matrix of a directed power-law graph, by the R-MAT model.

    The quadrants have probabilities (0.57, 0.19, 0.19, 0.05), and vertex numbers are shuffled.
    Every edge has weight 1. An edge that is drawn twice is stored once; self-loops are kept.

    Parameters
    ----------
    scale : int
        The graph has ``2**scale`` vertices.
    edge_factor : int
        Edges drawn for each vertex, on average.
    seed : int or None
        One seed gives one graph, whatever the chunks or the cluster.
    chunks : optional
        Block sizes, as for :func:`~hama_dask.asmatrix`.

    Examples
    --------
    >>> rmat(10).shape
    (1024, 1024)
    """
    scale = whole_number(scale, "scale", 0, 40)
    edges = whole_number(edge_factor, "edge_factor") << scale
    rule = from_rows(rmat_rows, scale, edges, _RMAT_SHARES, seed_key(seed))
    return Matrix(generate("rmat", (1 << scale, 1 << scale), float, rule, chunks, edges))
