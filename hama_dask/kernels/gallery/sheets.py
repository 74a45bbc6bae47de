"""The Laplacian of a nearest-neighbour graph on a sheet, a row at a time.

Each cell of a square grid holds one random point, so a point's neighbours are in the cells nearby.
"""

import math

import numpy as np

from ..jit import kernel
from .stencils import RowTable
from .streams import scramble, uniform

Array = np.ndarray
#: How many neighbours each point chooses.
NEAREST = 10
# One vertex in this many gets more on its diagonal, so that the matrix is not singular.
_PINNED = 10_000
# Neighbours are sought this many cells away, and theirs as far again.
_REACH = 3
_WINDOW, _PATCH = 2 * _REACH + 1, 4 * _REACH + 1


def sheet_table(n: int, key: int, vertices: Array) -> RowTable:
    values, columns = (
        np.zeros((len(vertices), _WINDOW**2)),
        np.zeros((len(vertices), _WINDOW**2), int),
    )
    _rows(n, math.isqrt(n - 1) + 1, (n - 1).bit_length(), np.uint64(key), vertices, values, columns)
    return values, columns, values != 0


@kernel
def _shuffled(number: int, n: int, bits: int, first: np.uint64, second: np.uint64) -> int:
    """A permutation of ``range(n)``. Swapping the keys gives its inverse."""
    while True:
        number = scramble(scramble(number, bits, first), bits, second)
        if number < n:
            return number


@kernel
def _rows(
    n: int, side: int, bits: int, key: np.uint64, vertices: Array, values: Array, columns: Array
) -> None:
    x, y, middle = np.empty((_PATCH, _PATCH)), np.empty((_PATCH, _PATCH)), 2 * _REACH
    other = key * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    for row, vertex in enumerate(vertices):
        top, left = divmod(_shuffled(vertex, n, bits, key, other), side)
        for i in range(_PATCH):
            for j in range(_PATCH):
                down, across = top + i - middle, left + j - middle
                cell = down * side + across
                there = 0 <= across < side and 0 <= cell < n
                x[i, j] = down + uniform(key, 2 * cell) if there else np.inf
                y[i, j] = across + uniform(key, 2 * cell + 1)
        count, degree = 0, 1.0 * (vertex % _PINNED == 0)
        for i in range(_REACH, _REACH + _WINDOW):
            for j in range(_REACH, _REACH + _WINDOW):
                squared = (x[i, j] - x[middle, middle]) ** 2 + (y[i, j] - y[middle, middle]) ** 2
                if not 0 < squared < np.inf:
                    continue
                links = _is_near(x, y, middle, middle, squared) + _is_near(x, y, i, j, squared)
                if links:
                    # On average, the farthest neighbour's squared distance is NEAREST / π.
                    weight = links * math.exp(-squared * np.pi / NEAREST)
                    cell = (top + i - middle) * side + left + j - middle
                    column = _shuffled(cell, n, bits, other, key)
                    _insert(column, -weight, count, columns[row], values[row])
                    count += 1
                    degree += weight
        _insert(vertex, degree, count, columns[row], values[row])


@kernel
def _is_near(x: Array, y: Array, i: int, j: int, squared: float) -> int:
    """1 if a point at this squared distance is among the nearest to the point of cell (i, j)."""
    nearer = -1  # The point itself is counted too.
    for down in range(i - _REACH, i + _REACH + 1):
        for across in range(j - _REACH, j + _REACH + 1):
            nearer += (x[down, across] - x[i, j]) ** 2 + (y[down, across] - y[i, j]) ** 2 < squared
        if nearer >= NEAREST:
            return 0
    return 1


@kernel
def _insert(column: int, value: float, count: int, columns: Array, values: Array) -> None:
    while count and columns[count - 1] > column:
        columns[count], values[count] = columns[count - 1], values[count - 1]
        count -= 1
    columns[count], values[count] = column, value
