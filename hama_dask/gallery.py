"""Test matrices of any size, generated block by block.

One seed gives one matrix, whatever the chunks or the cluster. Grids are numbered in C order.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from .algebra.arguments import seed_key, whole_number
from .algebra.structure.generate import from_rows, generate
from .errors import InputError, ShapeError
from .kernels.gallery.meshes import Form, Mesh, element_table, rigid_body_rows
from .kernels.gallery.poisson import poisson_entries, poisson_rows
from .kernels.gallery.rmat import rmat_rows
from .kernels.gallery.sheets import sheet_table
from .kernels.gallery.stencils import RowTable, convection_table, reservoir_table, tabulated
from .matrix import Matrix

# Those of the Graph 500 benchmark.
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
    n = math.prod(sizes := _sizes(grid))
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


def reservoir(grid: Sequence[int], seed: Any = 0, *, chunks: Any = None) -> Matrix:
    """Flow through layered rock, by two-point fluxes between the cells of a grid of three axes.

    The permeability is log-normal over six orders of magnitude, in thin layers across the first
    axis. Cells couple 25 times more strongly along it. The side at the start of the last axis is
    open, so the matrix is positive definite.

    Examples
    --------
    >>> reservoir((4, 10, 10)).shape
    (400, 400)
    """
    table = partial(reservoir_table, sizes := _sizes(grid, 3), seed_key(seed))
    return _from_table("reservoir", table, math.prod(sizes), 7, chunks)


def convection(grid: Sequence[int], peclet: float = 4, *, chunks: Any = None) -> Matrix:
    """Convection and diffusion in a recirculating flow, by upwind differences on three axes.

    ``peclet`` bounds the cell Péclet number. At 0 this is :func:`poisson`; otherwise it is not
    symmetric.

    Examples
    --------
    >>> convection((5, 5, 5)).nnz
    725
    """
    table = partial(
        convection_table, sizes := _sizes(grid, 3), _between(peclet, "peclet", -math.inf)
    )
    return _from_table("convection", table, math.prod(sizes), 7, chunks)


def neighbors(n: int, seed: Any = 0, *, chunks: Any = None) -> Matrix:
    """The Laplacian of a weighted 10-nearest-neighbour graph of n points on a sheet, in no order.

    Each cell of a square grid holds one random point, and neighbours lie at most three cells away.
    Every 10,000th vertex, from the first on, is pinned by adding 1 to its diagonal entry.

    Examples
    --------
    >>> float(neighbors(500).sum().compute().round(8))
    1.0
    """
    n = whole_number(n, "n", 1, 2**48 - 1)
    return _from_table("neighbors", partial(sheet_table, n, seed_key(seed)), n, 12, chunks)


def triangles(
    grid: Sequence[int],
    seed: Any = 0,
    *,
    contrast: float = 1e4,
    fixed: bool = True,
    chunks: Any = None,
) -> Matrix:
    """Diffusion by linear triangles on a jittered grid, with jumps in the conductivity.

    Parameters
    ----------
    grid : tuple of int
        The nodes that carry unknowns, along each axis. They are about 1 apart.
    seed : int or None
        Calls with the same ``grid``, ``seed`` and ``fixed`` share their mesh.
    contrast : float
        How many times better twenty random discs conduct.
    fixed : bool
        Whether one more layer of nodes, before the first axis begins, is held at zero. If not, the
        matrix is singular.
    chunks : optional
        Block sizes, as for :func:`~hama_dask.asmatrix`.

    Examples
    --------
    >>> triangles((30, 20)).shape
    (600, 600)
    """
    form = Form(diffusion=1.0, contrast=_between(contrast, "contrast", 0))
    return _assembled("triangles", _mesh(grid, seed, fixed, 2), form, chunks)


def tetrahedra(
    grid: Sequence[int], seed: Any = 0, *, fixed: bool = True, chunks: Any = None
) -> Matrix:
    """Diffusion by linear tetrahedra on a jittered grid, so that some couplings are positive.

    The arguments are those of :func:`triangles`.

    Examples
    --------
    >>> tetrahedra((5, 4, 3)).shape
    (60, 60)
    """
    return _assembled("tetrahedra", _mesh(grid, seed, fixed, 3), Form(diffusion=1.0), chunks)


def elasticity(
    grid: Sequence[int],
    seed: Any = 0,
    *,
    poisson_ratio: float = 0.3,
    fixed: bool = True,
    chunks: Any = None,
) -> Matrix:
    """The stiffness of a block with Young's modulus 1, on the mesh of :func:`tetrahedra`.

    Each node has three consecutive unknowns. With ``fixed``, the block is a cantilever along the
    first axis.

    Examples
    --------
    >>> elasticity((8, 2, 2)).shape
    (96, 96)
    """
    ratio = _between(poisson_ratio, "poisson_ratio", -1, 0.5)
    shear = 1 / (2 + 2 * ratio)
    form = Form(3, diffusion=shear, shear=shear, bulk=2 * shear * ratio / (1 - 2 * ratio))
    return _assembled("elasticity", _mesh(grid, seed, fixed, 3), form, chunks)


def rigid_body_modes(
    grid: Sequence[int], seed: Any = 0, *, fixed: bool = True, chunks: Any = None
) -> Matrix:
    """The three shifts and three turns of the block of :func:`elasticity`, as dense columns.

    Examples
    --------
    >>> rigid_body_modes((8, 2, 2)).shape
    (96, 6)
    """
    mesh = _mesh(grid, seed, fixed, 3)
    shape, rule = (3 * math.prod(mesh.grid), 6), from_rows(rigid_body_rows, mesh)
    return Matrix(generate("rigid-body-modes", shape, float, rule, chunks))


def mass(
    grid: Sequence[int], seed: Any = 0, *, unknowns: int = 1, fixed: bool = True, chunks: Any = None
) -> Matrix:
    """The consistent mass matrix of the mesh of :func:`triangles` or :func:`tetrahedra`.

    The density is 1. Each node has ``unknowns`` consecutive unknowns: 3 suits :func:`elasticity`.

    Examples
    --------
    >>> float(mass((5, 4, 3), fixed=False).sum().compute().round(8))    # the volume
    24.0
    """
    form = Form(whole_number(unknowns, "unknowns", 1, 3), mass=1.0)
    return _assembled("mass", _mesh(grid, seed, fixed, 2, 3), form, chunks)


def _sizes(grid: Any, *axes: int) -> tuple[int, ...]:
    """``axes`` are the numbers of axes that will do, if not all will."""
    given = grid if np.iterable(grid) else (grid,)
    sizes = tuple(whole_number(size, "each size of the grid", 1) for size in given)
    if axes and len(sizes) not in axes:
        raise ShapeError(f"the grid needs {' or '.join(map(str, axes))} axes, not {grid}")
    if not sizes or math.prod(sizes) >= 2**48:
        raise ShapeError(f"the grid needs at least one axis and under 2**48 points, not {grid}")
    return sizes


def _between(value: Any, name: str, low: float, high: float = math.inf) -> float:
    if not (isinstance(value, Real) and low < float(value) < high):
        raise InputError(f"{name} must lie strictly between {low} and {high}, not {value!r}")
    return float(value)


def _mesh(grid: Any, seed: Any, fixed: bool, *axes: int) -> Mesh:
    mesh = Mesh(_sizes(grid, *axes), bool(fixed), seed_key(seed))
    if min(mesh.whole) < 2:
        raise ShapeError(f"the grid needs two nodes along each axis to hold elements, not {grid}")
    return mesh


def _assembled(name: str, mesh: Mesh, form: Form, chunks: Any) -> Matrix:
    # A node meets itself, and 6 others among triangles or 14 among tetrahedra.
    star, each = 2 ** (len(mesh.grid) + 1) - 1, form.unknowns
    table, width = partial(element_table, mesh, form), star if form.mass else star * each
    return _from_table(name, table, math.prod(mesh.grid) * each, width, chunks, each)


def _from_table(
    name: str,
    table: Callable[[np.ndarray], RowTable],
    n: int,
    width: int,
    chunks: Any,
    each: int = 1,
) -> Matrix:
    """A matrix of n rows, ``each`` for a point, with about ``width`` entries in a row."""
    rule = from_rows(tabulated, table, each, n)
    return Matrix(generate(name, (n, n), float, rule, chunks, n * min(width, n)))
