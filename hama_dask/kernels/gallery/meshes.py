"""Linear finite elements on a jittered grid, assembled a node at a time.

Each cell is cut into two triangles or six tetrahedra along its diagonal. A node's rows need only
its *star*, the elements around it, so any block can be made by itself.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..jit import kernel
from .stencils import Grid, RowTable, noise, surroundings

Array = np.ndarray
# How far a node may lie from its place in the grid, along each axis, in cells.
_JITTER = 0.2
# The discs that conduct better: how many, and as shares of the side, their radius and how far from
# the middle their centres may lie.
_DISCS, _RADIUS, _SPREAD = 20, 0.05, 0.4


@dataclass(frozen=True)
class Mesh:
    #: The nodes that carry unknowns, along each axis.
    grid: Grid
    #: Whether one more layer of nodes, held at zero, comes before them along the first axis.
    fixed: bool
    key: int

    @property
    def whole(self) -> Grid:
        return self.grid[0] + self.fixed, *self.grid[1:]

    @property
    def held(self) -> int:
        return self.fixed * math.prod(self.grid[1:])

    def stars(self, steps: Array, nodes: Array) -> tuple[Array, Array, Array]:
        """For each node and step: the neighbour's x, y and z, its number, and whether it exists."""
        places, numbers, inside = surroundings(self.whole, steps, nodes + self.held)
        points = np.zeros((*numbers.shape, 3))
        for axis, (place, size) in enumerate(zip(places, self.whole, strict=True)):
            free = (place > 0) & (place < size - 1)
            points[..., axis] = place + free * (_JITTER * noise(self.key, 3 * numbers + axis))
        return points, numbers - self.held, inside


@dataclass(frozen=True)
class Form:
    """∫ mass·u·v + diffusion·∇u:∇v + shear·∇uᵀ:∇v + bulk·(div u)(div v)."""

    #: For each node.
    unknowns: int = 1
    mass: float = 0.0
    diffusion: float = 0.0
    shear: float = 0.0
    bulk: float = 0.0
    #: The factor on all that inside some discs.
    contrast: float = 1.0


def element_table(mesh: Mesh, form: Form, nodes: Array) -> RowTable:
    steps, elements = _star(len(mesh.grid))
    points, numbers, inside = mesh.stars(steps, nodes)
    factors = inside.astype(float)
    if form.contrast != 1:
        factors[inside & _in_a_disc(mesh, points)] = form.contrast
    each = form.unknowns
    values = np.zeros((len(nodes), each, len(steps), each))
    _assemble(points, factors, elements, form.mass, form.diffusion, form.shear, form.bulk, values)
    columns = np.broadcast_to(each * numbers[:, None, :, None] + np.arange(each), values.shape)
    # The zeros of a mass matrix between a node's unknowns are no entries.
    kept = (columns >= 0) & (values != 0)
    rows = len(nodes) * each
    return values.reshape(rows, -1), columns.reshape(rows, -1), kept.reshape(rows, -1)


def rigid_body_rows(mesh: Mesh, rows: slice) -> Array:
    """Three shifts, and then the turns about the three axes through the mesh's centre."""
    nodes = np.arange(rows.start // 3, -(-rows.stop // 3))
    points = mesh.stars(np.zeros((1, 3), int), nodes)[0][:, 0] - (np.array(mesh.whole) - 1) / 2
    shifts = [np.tile(axis, len(nodes)) for axis in np.eye(3)]
    modes = np.column_stack([*shifts, *(np.cross(axis, points).ravel() for axis in np.eye(3))])
    return modes[rows.start % 3 :][: rows.stop - rows.start]


@cache
def _star(axes: int) -> tuple[Array, Array]:
    """The steps to a node's neighbours and itself, in order; and each element's corners among them.

    Elements are listed in one order for all nodes, so that mirrored entries get the same bits.
    """
    paths = [
        np.cumsum([np.zeros(axes, int), *order], axis=0)
        for order in itertools.permutations(np.eye(axes, dtype=int))
    ]
    cells = itertools.product((-1, 0), repeat=axes)
    around = [e for cell in cells for path in paths if not (e := path + cell).any(axis=1).all()]
    steps, corners = np.unique(np.concatenate(around), axis=0, return_inverse=True)
    return steps, corners.reshape(-1, axes + 1)


def _in_a_disc(mesh: Mesh, points: Array) -> Array:
    sides = np.array(mesh.whole[:2]) - 1
    centres = sides * (0.5 + _SPREAD * noise(mesh.key, -1 - np.arange(2 * _DISCS).reshape(-1, 2)))
    found = np.zeros(points.shape[:2], bool)
    for x, y in centres:
        found |= (points[..., 0] - x) ** 2 + (points[..., 1] - y) ** 2 < _RADIUS**2 * sides.prod()
    return found


@kernel
def _assemble(
    points: Array, factors: Array, elements: Array,
    mass: float, diffusion: float, shear: float, bulk: float, values: Array,
) -> None:  # fmt: skip
    """An element takes the least of its corners' ``factors``, which are 0 outside the mesh."""
    corners, centre, each = elements.shape[1], points.shape[1] // 2, values.shape[1]
    edges, g = np.eye(3), np.empty((4, 3))
    for node in range(len(points)):
        for element in elements:
            factor, a = np.inf, 0
            for b in range(corners):
                factor = min(factor, factors[node, element[b]])
                a = b if element[b] == centre else a
            if factor == 0:
                continue
            # A triangle keeps the third edge of the identity, which points out of its plane.
            for b in range(1, corners):
                for i in range(3):
                    edges[b - 1, i] = points[node, element[b], i] - points[node, element[0], i]
            weight = factor * _gradients(edges, corners, g) / (2 if corners == 3 else 6)
            for b in range(corners):
                same = diffusion * (g[a, 0] * g[b, 0] + g[a, 1] * g[b, 1] + g[a, 2] * g[b, 2])
                same += mass * (1 + (a == b)) / (corners * (corners + 1))
                for i in range(each):
                    for j in range(each):
                        mixed = bulk * (g[a, i] * g[b, j]) + shear * (g[a, j] * g[b, i])
                        values[node, i, element[b], j] += weight * (mixed + same * (i == j))


@kernel
def _gradients(edges: Array, corners: int, g: Array) -> float:
    """Set those of the shape functions. Gives the volume of the box that the edges span."""
    for b in range(3):
        p, q = (b + 1) % 3, (b + 2) % 3
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            g[b + 1, i] = edges[p, j] * edges[q, k] - edges[p, k] * edges[q, j]
    volume = edges[0, 0] * g[1, 0] + edges[0, 1] * g[1, 1] + edges[0, 2] * g[1, 2]
    for i in range(3):
        g[0, i] = 0.0
        for b in range(1, corners):
            g[b, i] *= 1 / volume
            g[0, i] -= g[b, i]
    return abs(volume)
