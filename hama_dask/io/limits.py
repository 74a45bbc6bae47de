"""Checks of a dtype and a shape against what a file can hold, before any values are touched."""

from typing import Any

import numpy as np

from ..blocks.budget import ALWAYS_ALLOWED, budget, require
from ..blocks.grid import Blocks, stored_bytes
from ..blocks.sizes import block_count
from ..errors import BudgetError, InputError, UnsupportedTypeError
from ..kernels.sparse.csr import value_dtype
from .file import Location

# A graph of this many tasks takes about a gigabyte by itself.
_MOST_BLOCKS = 1 << 20
# With more bytes of row pointers than this for each entry, the shape is likely a stray large id.
_POINTER_BYTES_AN_ENTRY = 256


def checked_dtype(where: Location, dtype: Any) -> np.dtype:
    try:
        return value_dtype(dtype)
    except (UnsupportedTypeError, TypeError) as error:
        raise where.error(str(error)) from None


def require_dense(where: Location, blocks: Blocks) -> None:
    if blocks.sparse:
        raise InputError(
            f"{where.name} cannot hold a sparse matrix; write .parquet, .zarr, .npz or .mtx, "
            "or make it dense first (to_dense(), or --dense in convert)"
        )


def require_real(where: Location, blocks: Blocks) -> None:
    if blocks.dtype.kind == "c":
        raise InputError(f"{where.name} cannot hold a complex matrix; write .mtx or .npz")


def matrix_shape(where: Location, shape: Any) -> tuple[int, int]:
    """A stated shape, checked. A vector is one column."""
    sizes = np.asarray(shape)
    if sizes.shape not in ((1,), (2,)) or sizes.dtype.kind not in "iu" or (sizes < 0).any():
        raise where.error(f"the shape {shape} is not that of a matrix or a vector")
    return int(sizes[0]), int(sizes[1]) if len(sizes) == 2 else 1


def refuse_absurd(where: Location, shape: tuple[int, int], nbytes: int) -> None:
    """Refuse a size for which the task graph alone would not fit."""
    count = block_count(min(nbytes, 1 << 100))  # A stated size may be too large for a float.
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
    if pointers > max(_POINTER_BYTES_AN_ENTRY * count, ALWAYS_ALLOWED):
        require(pointers, budget(), f"{where.name}, with {shape[0]} nearly empty rows{hint},")
