"""Checks of the dtype and shape that a file declares, before any of its values are read."""

from typing import Any

import numpy as np

from ..blocks.budget import ALWAYS_ALLOWED, budget, require
from ..blocks.grid import stored_bytes
from ..blocks.sizes import block_count
from ..errors import BudgetError, UnsupportedTypeError
from ..kernels.sparse.csr import value_dtype
from .file import Location

# A graph of this many tasks takes about a gigabyte by itself.
_MOST_BLOCKS = 1 << 20


def checked_dtype(where: Location, dtype: Any) -> np.dtype:
    try:
        return value_dtype(dtype)
    except (UnsupportedTypeError, TypeError) as error:
        raise where.error(str(error)) from None


def matrix_shape(where: Location, shape: Any) -> tuple[int, int]:
    """A stated shape, checked. A vector is one column."""
    sizes = np.asarray(shape)
    if sizes.shape not in ((1,), (2,)) or sizes.dtype.kind not in "iu" or (sizes < 0).any():
        raise where.error(f"the shape {shape} is not that of a matrix or a vector")
    return int(sizes[0]), int(sizes[1]) if len(sizes) == 2 else 1


def refuse_absurd(where: Location, shape: tuple[int, int], nbytes: int) -> None:
    """Refuse a size for which the task graph alone would not fit."""
    count = block_count(min(nbytes, 1 << 100))
    if count > _MOST_BLOCKS:
        raise BudgetError(
            f"{where.name} says that it is {shape[0]} by {shape[1]}, which needs {count} blocks at "
            f"this budget (hama.memory); the limit is {_MOST_BLOCKS}"
        )


def refuse_empty_rows(
    where: Location, shape: tuple[int, int], dtype: np.dtype, count: int, hint: str = ""
) -> None:
    """Refuse a shape whose row pointers dwarf both its entries and the budget."""
    pointers = stored_bytes(shape, dtype, 0)
    if pointers > max(256 * count, ALWAYS_ALLOWED):
        require(pointers, budget(), f"{where.name}, with {shape[0]} nearly empty rows{hint},")
