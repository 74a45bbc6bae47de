"""Checks of what a step hands to us."""

from functools import cache
from typing import Any

import numpy as np

from ..errors import InputError, ShapeError, UnsupportedTypeError
from ..kernels.sparse.blocks import require_unmasked
from ..kernels.sparse.csr import value_dtype

Array = np.ndarray
#: Each step asks several times.
kernel_dtype = cache(value_dtype)


def numbers(x: Any, what: str) -> Array:
    """A number, or an array of them, as an array."""
    if isinstance(x, np.ma.MaskedArray):
        require_unmasked(x)
    if (array := np.asarray(x)).dtype.kind not in "biufc":
        found = f"an array of {x.dtype}" if isinstance(x, np.ndarray) else f"{x!r:.60}"
        raise UnsupportedTypeError(f"{what} must be a number or a NumPy array of them, not {found}")
    return array


def rows_of(x: Any, length: int, what: str, why: str) -> Array:
    """One vector of this length, or several as columns, in a dtype that the kernels take."""
    array = numbers(x, what)
    if array.ndim not in (1, 2) or len(array) != length:
        raise ShapeError(
            f"{what} has shape {array.shape}, but needs ({length},) or ({length}, k): {why}"
        )
    return array.astype(kernel_dtype(array.dtype), copy=False)


def promoted(dtypes: list[str]) -> np.dtype:
    return np.dtype(dtypes[0]) if len(set(dtypes)) == 1 else np.result_type(*set(dtypes))


def place_among(name: Any, choices: tuple[str, ...], what: str) -> int:
    if not isinstance(name, str) or name not in choices:
        raise InputError(f"{what} must be one of {', '.join(map(repr, choices))}, not {name!r}")
    return choices.index(name)


def require_ordered(combiner: str, *dtypes: np.dtype) -> None:
    if combiner != "sum" and any(dtype.kind == "c" for dtype in dtypes):
        raise UnsupportedTypeError(f'complex numbers have no "{combiner}"')
