"""Seven classes of linear system, assembled with NumPy and SciPy alone, at any size.

Each function takes the rough number of unknowns, and gives a ``System``.
"""

import itertools
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial import Delaunay, KDTree


class System(NamedTuple):
    A: sp.csr_array
    symmetric: bool = True
    #: Rigid-body modes, as columns.
    modes: np.ndarray | None = None


def _tidy(A):
    A = sp.csr_array(A)
    A.sum_duplicates()
    return sp.csr_array((A.data, A.indices.astype(np.int32), A.indptr.astype(np.int32)), A.shape)


def _faces(shape):
    """For each axis, the numbers of the cells on both sides of each inner face."""
    cells = np.arange(np.prod(shape)).reshape(shape)
    for axis in range(len(shape)):
        yield np.delete(cells, -1, axis).ravel(), np.delete(cells, 0, axis).ravel()


def _laplacian(i, j, weights, extra):
    W = sp.coo_array((weights, (i, j)), (len(extra),) * 2).tocsr()
    W = W + W.T
    return _tidy(sp.diags_array(W.sum(axis=1) + extra) - W)


def poisson(n, rng):
    side = round(n ** (1 / 3))
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return System(_tidy(sp.kronsum(sp.kronsum(line, line), line)))


def reservoir(n, rng):
    """Two-point fluxes, with permeability over six orders in thin layers. One side is open."""
    from scipy.ndimage import gaussian_filter

    side = round((n / 0.4) ** (1 / 3))
    shape = round(0.4 * side), side, side
    field = gaussian_filter(rng.standard_normal(shape), (0.7, 5, 5))
    permeability = 10 ** np.clip(field / field.std(), -3, 3).ravel()
    i, j, weights = [], [], []
    for (left, right), factor in zip(_faces(shape), (25, 1, 1), strict=True):
        i.append(left), j.append(right)
        weights.append(2 * factor / (1 / permeability[left] + 1 / permeability[right]))
    extra = 2 * permeability * (np.arange(len(permeability)) % side == 0)
    A = _laplacian(*map(np.concatenate, (i, j, weights)), extra)
    # Cells are numbered down each column. Layer by layer, the strong couplings would be far apart
    # and cross between the ranks, and hypre's set-up would take twice as long.
    by_columns = np.arange(A.shape[0]).reshape(shape).transpose(1, 2, 0).ravel()
    return System(_tidy(A[by_columns][:, by_columns]))


def _gradients(points, cells):
    """Of each cell's linear shape functions; and its volume."""
    edges = points[cells[:, 1:]] - points[cells[:, :1]]
    inner = np.linalg.inv(edges).transpose(0, 2, 1)
    volumes = abs(np.linalg.det(edges)) / (2 if points.shape[1] == 2 else 6)
    return np.concatenate([-inner.sum(axis=1, keepdims=True), inner], axis=1), volumes


def _assembled(size, cells, element, fixed):
    """``element(slice)`` gives some cells' unknowns and matrices."""
    A = sp.csr_array((size, size))
    for start in range(0, cells, 1 << 19):
        unknowns, local = element(slice(start, start + (1 << 19)))
        rows, columns = np.broadcast_arrays(unknowns[:, :, None], unknowns[:, None, :])
        A = A + sp.coo_array((local.ravel(), (rows.ravel(), columns.ravel())), A.shape).tocsr()
    A = A[~fixed][:, ~fixed]
    return _tidy((A + A.T) / 2)


def _diffusion(points, cells, conductivity, fixed):
    def element(span):
        gradients, volumes = _gradients(points, cells[span])
        weights = (volumes * conductivity[span])[:, None, None]
        return cells[span], weights * (gradients @ gradients.transpose(0, 2, 1))

    return System(_assembled(len(points), len(cells), element, fixed))


def _jittered(shape, rng, amount):
    points = np.indices(shape).reshape(len(shape), -1).T.astype(float)
    inside = (points > 0) & (points < np.array(shape) - 1)
    return points + inside * rng.uniform(-amount, amount, points.shape)


def triangles(n, rng):
    """Linear elements on a Delaunay mesh. Twenty discs conduct 10,000 times better."""
    side = round(n**0.5) + 2
    points = _jittered((side, side), rng, 0.35)
    cells = Delaunay(points).simplices
    distances, _ = KDTree(rng.uniform(0.1, 0.9, (20, 2)) * side).query(points[cells].mean(axis=1))
    fixed = ((points == 0) | (points == side - 1)).any(axis=1)
    return _diffusion(points, cells, np.where(distances < 0.05 * side, 1e4, 1), fixed)


def _tetrahedral_mesh(shape, rng):
    """Six tetrahedra in each cell of a jittered grid."""
    corners = np.arange(np.prod(shape)).reshape(shape)[:-1, :-1, :-1].ravel()
    strides = shape[1] * shape[2], shape[2], 1
    paths = np.array([np.cumsum([0, *order]) for order in itertools.permutations(strides)])
    return _jittered(shape, rng, 0.2), (corners[:, None, None] + paths).reshape(-1, 4)


def tetrahedra(n, rng):
    points, cells = _tetrahedral_mesh((round(n ** (1 / 3)),) * 3, rng)
    return _diffusion(points, cells, np.ones(len(cells)), points[:, 0] == 0)


def elasticity(n, rng):
    """A cantilever of 4 × 1 × 1, with Poisson's ratio 0.3."""
    side = round((n / 12) ** (1 / 3))
    points, cells = _tetrahedral_mesh((4 * side, side, side), rng)
    lame, shear = 0.3 / (1.3 * 0.4), 1 / 2.6

    def element(span):
        g, volumes = _gradients(points, cells[span])
        outer = np.einsum("cai,cbj->caibj", g * volumes[:, None, None], g)
        local = lame * outer + shear * outer.transpose(0, 1, 4, 3, 2)
        local += shear * np.einsum("cakbk,ij->caibj", outer, np.eye(3))
        return (3 * cells[span, :, None] + np.arange(3)).reshape(-1, 12), local.reshape(-1, 12, 12)

    fixed = np.repeat(points[:, 0] == 0, 3)
    shifts = [np.tile(axis, len(points)) for axis in np.eye(3)]
    modes = np.column_stack([*shifts, *(np.cross(axis, points).ravel() for axis in np.eye(3))])
    return System(_assembled(len(fixed), len(cells), element, fixed), modes=modes[~fixed])


def convection(n, rng):
    """Upwind differences in a recirculating flow, with cell Péclet numbers up to 4."""
    side = round(n ** (1 / 3))
    x, y, z = (np.indices((side,) * 3).reshape(3, -1) + 1) * np.pi / (side + 1)
    flow = 4 * np.sin(x) * np.cos(y), -4 * np.cos(x) * np.sin(y), np.sin(2 * z) * np.cos(x)
    A = sp.diags_array(6 + sum(map(abs, flow)))
    for (left, right), speed in zip(_faces((side,) * 3), flow, strict=True):
        A = A - sp.coo_array((1 + np.maximum(speed[right], 0), (right, left)), A.shape)
        A = A - sp.coo_array((1 + np.maximum(-speed[left], 0), (left, right)), A.shape)
    return System(_tidy(A), symmetric=False)


def neighbours(n, rng):
    """A weighted 10-nearest-neighbour graph on a rolled sheet, in no order, with a few pins."""
    angle, height = 1.5 * np.pi * (1 + 2 * rng.random(n)), 21 * rng.random(n)
    points = np.column_stack([angle * np.cos(angle), height, angle * np.sin(angle)])
    distances, nearest = KDTree(points).query(points, range(2, 12))
    weights = np.exp(-((distances / distances[:, -1:]) ** 2)).ravel()
    pins = (np.arange(n) % 10_000 == 0).astype(float)
    return System(_laplacian(np.repeat(np.arange(n), 10), nearest.ravel(), weights, pins))


#: Each class, and its full size.
SYSTEMS = {
    "poisson": (poisson, 3_300_000),
    "reservoir": (reservoir, 2_000_000),
    "triangles": (triangles, 1_400_000),
    "tetrahedra": (tetrahedra, 1_000_000),
    "elasticity": (elasticity, 420_000),
    "convection": (convection, 1_900_000),
    "neighbours": (neighbours, 900_000),
}
