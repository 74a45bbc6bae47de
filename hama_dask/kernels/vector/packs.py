"""What lets one sweep serve a vector, or a *pack*: ``WIDTH`` real vectors as columns.

A row of a pack acts as one number, as a panel's does. Where a vector has a scalar, such as a step
length or a norm, a pack has an array of them.
"""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import overload

from ..formats.panels import Panel, inlined_overload
from ..lanes import load, zeros

#: A row of a pack fills a cache line.
WIDTH = 8
_LANES = (0,) * WIDTH


def row_view(x: Any) -> Any:
    """In kernels: a vector as it is, or a pack as a panel."""


def scalar(value: Any, x: Any) -> Any:
    """In kernels: a number in the dtype of x, or a pack's scalars as one row."""


@overload(row_view, strict=False)  # It returns an array, so it must count references.
def _row_view(x: Any) -> Any:
    if x.ndim == 1:
        return lambda x: x
    return lambda x: Panel(x.reshape(-1), np.uint64(WIDTH), _LANES)


@inlined_overload(scalar)
def _scalar(value: Any, x: Any) -> Any:
    if isinstance(value, types.Array):
        return lambda value, x: load(value, np.uint64(0), zeros(WIDTH, x))
    return lambda value, x: x.dtype.type(value)
