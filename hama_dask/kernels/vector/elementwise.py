"""NumPy's functions of single entries, on the team.

The strips call NumPy's own inner loops, which its C interface offers. So there is nothing to
compile for each function and dtype, and the results are NumPy's.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from ..jit import kernel
from ..team import LEAST_WORK, launch, strip_count, strip_range, team_size

Array = np.ndarray
#: Fewer entries take NumPy less time than it takes to prepare a launch.
_FEW = 8 * LEAST_WORK


class _Ufunc(ctypes.Structure):
    """The start of NumPy's ``PyUFuncObject``."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
    )


def on_team(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function of this file that stands for one of NumPy's; any other as it is."""
    if type(function) is np.ufunc:
        return partial(apply, function)
    return _TWINS.get(id(function), function)


def apply(ufunc: np.ufunc, *arguments: Any) -> Any:
    """``ufunc(*arguments)``, where a last argument may be ``out``.

    It must be one of the others, or apart from them. What needs casting or broadcasting of arrays
    is left to NumPy.
    """
    arrays = [a for a in arguments if type(a) is np.ndarray and a.ndim]
    if not arrays or arrays[0].size < _FEW or team_size() == 1:
        return ufunc(*arguments)
    shape, operands = arrays[0].shape, [*arguments, None][: ufunc.nin + 1]
    loop = _loop(ufunc, *map(_kind, operands))
    evenly_spaced = len(shape) == 1 or all(a.flags.c_contiguous for a in arrays)
    if loop is None or not evenly_spaced or any(a.shape != shape for a in arrays):
        return ufunc(*arguments)
    function, data, dtypes = loop
    if operands[-1] is None:
        operands[-1] = np.empty(shape, dtypes[-1])
    pairs: Any = zip(operands, dtypes, strict=True)
    if any(np.ndim(a) and (type(a) is not np.ndarray or a.dtype != dtype) for a, dtype in pairs):
        return ufunc(*arguments)
    taken = list(map(np.asarray, operands, dtypes))
    strides = [a.strides[0] if a.ndim == 1 else a.ndim and a.itemsize for a in taken]
    places = np.array([[a.ctypes.data for a in taken], strides])
    count = strip_count(arrays[0].size)
    launch(_run_loop, count, count, arrays[0].size, function, data, places)
    return operands[-1]


def copy_to(out: Array, values: Any) -> None:
    """As ``np.copyto``."""
    if out.size < _FEW or out.dtype == bool or getattr(values, "dtype", None) != out.dtype:
        np.copyto(out, values)
    else:
        apply(np.positive, values, out)


def fill(out: Array, value: Any) -> Array:
    copy_to(out, out.dtype.type(value))
    return out


def copy(x: Array) -> Array:
    """A contiguous copy."""
    copy_to(out := np.empty(x.shape, x.dtype), x)
    return out


def counting(first: int, last: int, dtype: Any) -> Array:
    """As ``np.arange``."""
    if last - first < _FEW:
        return np.arange(first, last, dtype=dtype)
    out, count = np.empty(last - first, dtype), strip_count(last - first)
    launch(_count_up, count, count, int(first), out)
    return out


def running_sums(counts: Array, out: Array) -> Array:
    """As ``np.cumsum(counts, out=out)``, for integers."""
    if len(counts) < _FEW:
        return np.cumsum(counts, out=out)
    count = strip_count(len(counts))
    sums = np.zeros(count + 1, np.int64)
    if count > 1:
        launch(_add_up, count, count, counts, sums, out[:0])
    launch(_add_up, count, count, counts, sums.cumsum(), out)
    return out


_FILL = np.ndarray.fill
_TWINS: dict[int, Callable[..., Any]] = {
    id(np.copyto): copy_to,
    id(np.copy): copy,
    id(_FILL): fill,
    id(np.ones_like): lambda x, dtype=None: fill(np.empty_like(x, dtype), 1),
}


def _kind(operand: Any) -> Any:
    """As ``resolve_dtypes`` takes it. Python's numbers adapt to the arrays beside them."""
    if type(operand) in (int, float, complex):
        return type(operand)
    return None if operand is None else np.asarray(operand).dtype


@cache
def _loop(ufunc: np.ufunc, *kinds: Any) -> tuple[int, int, tuple[np.dtype, ...]] | None:
    """The address of the loop for these operands, its last argument, and the dtypes it takes."""
    if ufunc.nout != 1 or ufunc.signature:
        return None
    dtypes = ufunc.resolve_dtypes(kinds)
    codes = "".join(dtype.char for dtype in dtypes)
    name = f"{codes[:-1]}->{codes[-1]}"
    # An integer's negative power raises, which takes the GIL.
    if name not in ufunc.types or dtypes[0].kind not in ("bfc" if ufunc is np.power else "biufc"):
        return None
    fields, at = _Ufunc.from_address(id(ufunc)), ufunc.types.index(name)
    function = fields.functions[at]
    return function and (function, fields.data[at] or 0, dtypes)


@intrinsic
def _call(typing: Any, function: Any, pointers: Any, length: Any, steps: Any, data: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, words: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [word.type for word in words[1:]])
        builder.call(builder.inttoptr(words[0], kind.as_pointer()), words[1:])

    return types.void(*[types.intp] * 5), generate


@kernel
def _run_loop(strip: int, count: int, size: int, function: int, data: int, places: Array) -> int:
    """``places`` has a row of the operands' addresses, and one of their strides."""
    first, last = strip_range(strip, count, size)
    operands = places.shape[1]
    own = np.empty(operands + 1, np.intp)
    for k in range(operands):
        own[k] = places[0, k] + first * places[1, k]
    own[operands], start = last - first, own.ctypes.data
    _call(function, start, start + 8 * operands, places[1].ctypes.data, data)
    return int(own[operands])  # Numba would free it before the call, if that were its last use.


@kernel
def _add_up(strip: int, count: int, counts: Array, sums: Array, out: Array) -> None:
    """With an empty ``out``, note each strip's sum. Otherwise go on from the earlier strips'."""
    first, last = strip_range(strip, count, len(counts))
    total = sums[strip] if len(out) else 0
    for i in range(np.uint64(first), np.uint64(last)):
        total += counts[i]
        if len(out):
            out[i] = total
    if not len(out):
        sums[strip + 1] = total


@kernel
def _count_up(strip: int, count: int, start: int, out: Array) -> None:
    first, last = strip_range(strip, count, len(out))
    for i in range(np.uint64(first), np.uint64(last)):
        out[i] = start + np.int64(i)
