"""What ``+``, ``-``, ``*`` and ``/`` mean for each kind of operand."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..blocks.grid import Blocks
from ..errors import InputError, ShapeError, UnsupportedTypeError
from ..kernels.csr import value_dtype
from . import elementwise
from .arguments import typed_weights

# As many as the kernel adds in one pass.
_MOST_TERMS = 8


@dataclass(frozen=True)
class Terms:
    """A matrix as a weighted sum, so that ``A + B - 2 * C`` can be one pass."""

    parts: tuple[Blocks, ...]
    weights: tuple[Any, ...]


def plus(left: Blocks, right: Blocks, sign: int, known: tuple[Terms | None, Terms | None]) -> Terms:
    """The terms of ``left + sign * right``. They round as the sums would, done one by one."""
    dtype = np.result_type(left.dtype, right.dtype)
    if sign < 0 and dtype.kind == "b":
        raise UnsupportedTypeError("bool matrices cannot be subtracted; convert one with astype")
    first, second = known
    alike = left.sparse == right.sparse
    if first is None or len(first.parts) >= _MOST_TERMS or left.dtype != dtype or not alike:
        first = Terms((left,), (1,))
    if second is None or len(second.parts) > 1 or right.dtype != dtype:
        second = Terms((right,), (1,))
    weights = np.array([*map(dtype.type, (*first.weights, *second.weights))], dtype)
    if sign < 0:
        weights[-1:] = -weights[-1:]
    return Terms(first.parts + second.parts, tuple(weights))


def with_scalar(ufunc: np.ufunc, blocks: Blocks, scalar: Any, reflected: bool) -> Blocks:
    """``ufunc`` of each entry and a scalar. A sparse matrix's missing entries must stay zero."""
    if ufunc is not np.divide:
        scalar = typed_weights([scalar], [blocks.dtype])[0]
    if ufunc is np.subtract and scalar.dtype.kind == "b":
        raise UnsupportedTypeError("bool matrices cannot be subtracted; convert one with astype")
    if ufunc is np.power and scalar.dtype.kind == "i" and scalar < 0:
        raise InputError("integers cannot be raised to a negative power; convert with astype")
    fills: dict[Any, bool] = {
        np.add: scalar != 0,
        np.subtract: scalar != 0,
        np.divide: reflected,
        np.power: np.real(scalar) <= 0,
    }
    if blocks.sparse and fills.get(ufunc, False):
        raise InputError(
            f"{ufunc.__name__} with {scalar} would fill a sparse matrix; call to_dense() first"
        )
    result = elementwise.apply(ufunc, blocks, scalar, reflected=reflected)
    value_dtype(result.dtype)
    return result


def require_same_shape(verb: str, left: tuple[int, ...], right: tuple[int, ...]) -> None:
    if left != right:
        raise ShapeError(f"cannot {verb} shapes {left} and {right}: they must be the same")
