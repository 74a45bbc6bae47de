"""Rows of model problems in which each point of a grid meets a fixed set of neighbours."""

import math
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.ndimage import map_coordinates
from scipy.special import ndtri

from ..sparse.csr import index_dtype, wrap
from ..vector.vectors import fill_random

Array = np.ndarray
Grid = tuple[int, ...]
#: For some points: each row's values and columns in order, and which of those are entries.
RowTable = tuple[Array, Array, Array]
# Points whose tables are made together, so that they stay in cache.
_STRIP = 2048
# A cell and those across its faces, in the order of their numbers. The cell itself is number 3.
_CROSS = np.vstack([-np.eye(3, dtype=int), [0, 0, 0], np.eye(3, dtype=int)[::-1]])
# The cells between independent values of the permeability, along each axis. Powers of two keep
# the interpolation the same to the last bit, wherever a block begins.
_SPACING = np.array([2, 8, 8])
# A reservoir's cells are five times as wide as deep, so they couple 25 times as strongly downwards.
_COUPLING = np.array([25, 1, 1, 0, 1, 1, 25])
# Its permeability spans this many orders of magnitude on either side of 1.
_DECADES = 3


def tabulated(
    table: Callable[[Array], RowTable], each: int, size: int, rows: slice
) -> sp.csr_array:
    """Some rows of a matrix of ``size`` rows, of which ``table`` gives ``each`` for each point."""
    first, last = rows.start // each, -(-rows.stop // each)
    data, indices, counts = [np.empty(0)], [np.empty(0, index_dtype(size))], [np.zeros(1, int)]
    for start in range(first, last, _STRIP):
        span = slice(max(rows.start - start * each, 0), rows.stop - start * each)
        values, columns, kept = (
            a[span] for a in table(np.arange(start, min(start + _STRIP, last)))
        )
        data.append(values[kept])
        indices.append(columns[kept].astype(indices[0].dtype))
        counts.append(kept.sum(axis=1))
    shape, indptr = (rows.stop - rows.start, size), np.concatenate(counts).cumsum()
    return wrap(np.concatenate(data), np.concatenate(indices), indptr, shape)


def surroundings(grid: Grid, steps: Array, points: Array) -> tuple[Array, Array, Array]:
    """For each point and step: the neighbour's place (axis first), its number, and if it exists."""
    places = np.array(np.unravel_index(points, grid))[:, :, None] + steps.T[:, None, :]
    inside = ((places >= 0) & (places < np.array(grid)[:, None, None])).all(axis=0)
    strides = [math.prod(grid[axis + 1 :]) for axis in range(len(grid))]
    return places, points[:, None] + steps @ strides, inside


def noise(key: int, numbers: Array) -> Array:
    """Uniform values in [-1, 1), each of which depends only on the key and its number."""
    fill_random(numbers.ravel(), key >> 2, values := np.empty(numbers.size))
    return values.reshape(numbers.shape)


def reservoir_table(grid: Grid, key: int, cells: Array) -> RowTable:
    places, numbers, inside = surroundings(grid, _CROSS, cells)
    permeability = 10 ** np.clip(
        _smooth_field(grid, key, np.maximum(places, 0)), -_DECADES, _DECADES
    )
    own = permeability[:, 3:4]
    fluxes = inside * _COUPLING * (2 / (1 / own + 1 / permeability))
    fluxes[:, 3] = -fluxes.sum(axis=1) - 2 * own[:, 0] * (places[2, :, 3] == 0)
    return -fluxes, numbers, inside


def _smooth_field(grid: Grid, key: int, places: Array) -> Array:
    """Normal values of variance about 1, interpolated from those on a coarser grid."""
    coarse = places / _SPACING[:, None, None]
    low, high = coarse.min(axis=(1, 2)).astype(int), coarse.max(axis=(1, 2)).astype(int) + 2
    knots = np.ravel_multi_index(np.ix_(*map(range, low, high)), tuple(grid // _SPACING + 2))
    values = ndtri(0.5 + 0.4999 * noise(key, knots))  # Just under a half, to stay finite.
    # Interpolation leaves a third of the variance.
    return math.sqrt(3) * map_coordinates(values, coarse - low[:, None, None], order=1)


def convection_table(grid: Grid, peclet: float, points: Array) -> RowTable:
    places, numbers, inside = surroundings(grid, _CROSS, points)
    x, y, z = (places[:, :, 3] + 1) * np.pi / (np.array(grid)[:, None] + 1)
    flow = np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y), np.sin(2 * z) * np.cos(x) / 4
    inflow = -peclet * sum(
        speed[:, None] * step for speed, step in zip(flow, _CROSS.T, strict=True)
    )
    values = -1 - np.maximum(inflow, 0)
    values[:, 3] = -values.sum(axis=1) - 1
    return values, numbers, inside
