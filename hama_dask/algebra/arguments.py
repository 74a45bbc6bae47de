"""Checks on what callers give the algebra."""

from numbers import Integral
from typing import Any

import numpy as np

from ..blocks.budget import allowance, charged, require
from ..errors import InputError, ShapeError, UnsupportedTypeError
from ..kernels.sparse.csr import index_dtype, value_dtype

_LARGEST = 2**63 - 1
# A long mask is searched in slices, so that temporaries stay near a megabyte.
_MASK_AT_ONCE = 1 << 17


class PositionError(InputError, IndexError):
    """An index is out of range, or of a kind that cannot be used."""


def whole_number(value: Any, name: str, least: int = 0, most: int = _LARGEST) -> int:
    """An argument as an int, if it is one in range."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        limit = f"of at least {least}" if most == _LARGEST else f"from {least} to {most}"
        raise InputError(f"{name} must be an integer {limit}, not {value!r}")
    return int(value)


def seed_key(seed: Any) -> int:
    """64 bits from a seed, a NumPy generator, or None for fresh ones."""
    try:
        return int(np.random.default_rng(seed).integers(2**64, dtype=np.uint64))
    except (TypeError, ValueError) as error:
        raise InputError(f"seed must be a non-negative integer or None, not {seed!r}") from error


def parse_shape(shape: Any) -> tuple[int, int]:
    sizes = tuple(shape) if np.iterable(shape) else ()
    if len(sizes) != 2 or not all(isinstance(n, Integral) and 0 <= int(n) < 2**48 for n in sizes):
        raise ShapeError(
            f"a shape is a pair of integers from 0 to 2**48, such as (5, 5), not {shape!r}"
        )
    return int(sizes[0]), int(sizes[1])


def parse_axis(axis: Any, dimensions: int = 2) -> int:
    return whole_number(axis, "axis", -dimensions, dimensions - 1) % dimensions


def parse_offset(offset: Any, name: str) -> int:
    """The number of a diagonal. Its bound leaves room to add a position within 64 bits."""
    return whole_number(offset, name, -(2**62))


def is_scalar(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.ndim == 0 and value.dtype.kind in "biufc"
    return isinstance(value, int | float | complex)


def typed_weights(weights: list[Any], dtypes: list[np.dtype]) -> np.ndarray:
    """Scalar weights in the dtype that NumPy gives their products with values of ``dtypes``."""
    if not all(map(is_scalar, weights)):
        raise UnsupportedTypeError(f"weights must be numbers, not {weights!r}")
    dtype = value_dtype(np.result_type(*dtypes, *weights))
    try:
        return np.array(weights, dtype)
    except OverflowError as error:
        raise InputError(f"{error}; convert the matrix with astype first") from error


def parse_index(index: Any, size: int, name: str) -> int | slice | np.ndarray:
    """One axis of an index: a position, a range with step 1, or an array of positions."""
    if isinstance(index, slice):
        try:
            start, stop, step = index.indices(size)
        except (TypeError, ValueError) as error:
            raise PositionError(f"cannot use {index} for {name}s: {error}") from error
        if step == 1:
            return slice(start, max(start, stop))
        _require_room(len(range(start, stop, step)), size, name)
        return charged(np.arange(start, stop, step, dtype=index_dtype(size + abs(step))))
    positions = np.asarray(index)
    if positions.dtype == bool and positions.ndim == 1:
        if len(positions) != size:
            raise PositionError(f"the mask has {len(positions)} values for {size} {name}s")
        return charged(_true_places(positions, name))
    if positions.ndim > 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise PositionError(
            f"{name}s are chosen by an integer, a slice, a list of integers or a mask"
        )
    for position in (positions.min(), positions.max()) if positions.size else ():
        if not -size <= int(position) < size:
            raise PositionError(f"{name} {position} is out of range for {size} {name}s")
    if not positions.ndim:
        return int(positions) % size
    _require_room(len(positions), size, name)
    positions = positions.astype(index_dtype(size))
    if positions.size and positions.min() < 0:
        positions %= size
    return charged(positions)


def _require_room(count: int, size: int, name: str) -> None:
    """Positions are kept, so they may take half of the budget."""
    need = 2 * count * index_dtype(size).itemsize
    require(need, allowance(), f"choosing {count:,} {name}s")


def _true_places(mask: np.ndarray, name: str) -> np.ndarray:
    """As ``np.flatnonzero``, in half of the memory."""
    count = int(np.count_nonzero(mask))
    _require_room(count, len(mask), name)
    places, at = np.empty(count, index_dtype(len(mask))), 0
    for start in range(0, len(mask), _MASK_AT_ONCE):
        found = np.flatnonzero(mask[start : start + _MASK_AT_ONCE])
        places[at : at + len(found)] = found + start
        at += len(found)
    return places
