"""Scales for a matrix's rows and columns. They are powers of two, so they round nothing."""

from collections.abc import Callable

import numpy as np

from ..kernels.vector import elementwise

Array = np.ndarray
#: Given scales for a matrix's columns, this gives the largest entry in each row.
Largest = Callable[[Array], Array]

_EXPONENT = np.int64(0x7FF << 52)
# Each sweep takes the square root of how far the rows' largest entries are from 1.
_MOST_SWEEPS = 12


def power_of_two(positive: Array) -> Array:
    """Rounded down to one, in place."""
    bits = positive.view(np.int64)
    elementwise.apply(np.bitwise_and, bits, _EXPONENT, bits)
    return positive


def near_inverse(sizes: Array) -> Array:
    """Scales that bring these sizes near 1, but for zeros."""
    return 1 / power_of_two(np.where(sizes >= np.finfo(float).tiny, sizes, 1))


def equilibrated(size: int, of_rows: Largest, of_columns: Largest | None) -> tuple[Array, Array]:
    """Scales under which the largest entry of each row and column is near 1 (Ruiz, 2001).

    They stay close to the given units. ``of_columns`` is None for a symmetric matrix.
    """
    rows = columns = np.ones(size)
    for _ in range(_MOST_SWEEPS):
        down = near_inverse(np.sqrt(rows * of_rows(columns)))
        across = near_inverse(np.sqrt(columns * of_columns(rows))) if of_columns else down
        if (down == 1).all() and (across == 1).all():
            break
        rows, columns = rows * down, columns * across
    return rows, columns
