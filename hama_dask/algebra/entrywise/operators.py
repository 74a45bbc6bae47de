"""What operators and NumPy's ufuncs mean for each kind of operand."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...blocks.grid import Blocks
from ...errors import InputError, ShapeError, UnsupportedTypeError
from ..arguments import typed_weights
from ..layout.convert import convert
from . import elementwise

# As many as the kernel adds in one pass.
_MOST_TERMS = 8


@dataclass(frozen=True)
class Terms:
    """A matrix as a weighted sum, so that ``A + B - 2 * C`` can be one pass."""

    operands: tuple[Blocks, ...]
    weights: tuple[Any, ...]


def plus(left: Blocks, right: Blocks, sign: int, known: tuple[Terms | None, Terms | None]) -> Terms:
    """The terms of ``left + sign * right``, given those that each side is ``known`` to have.

    Terms are joined only where one pass rounds exactly as the separate operations would.
    """
    dtype = np.result_type(left.dtype, right.dtype)
    if sign < 0 and dtype.kind == "b":
        raise UnsupportedTypeError("bool matrices cannot be subtracted; convert one with astype")
    first, second = known
    alike = left.sparse == right.sparse
    if first is None or len(first.operands) >= _MOST_TERMS or left.dtype != dtype or not alike:
        first = Terms((left,), (1,))
    if second is None or len(second.operands) > 1 or right.dtype != dtype:
        second = Terms((right,), (1,))
    weights = np.array([*map(dtype.type, (*first.weights, *second.weights))], dtype)
    if sign < 0:
        weights[-1:] = -weights[-1:]
    return Terms(first.operands + second.operands, tuple(weights))


def unary(ufunc: np.ufunc, blocks: Blocks) -> Blocks:
    """``ufunc`` of each entry. A sparse matrix's missing entries must stay zero."""
    if ufunc is np.negative and blocks.dtype == bool:
        raise UnsupportedTypeError("a bool matrix cannot be negated; convert it with astype")
    if ufunc is np.conjugate and blocks.dtype.kind != "c":
        return blocks
    if blocks.sparse:
        _require_zero(ufunc.__name__, ufunc, blocks.dtype.type(0))
    return elementwise.apply(ufunc, blocks)


def with_scalar(ufunc: np.ufunc, blocks: Blocks, scalar: Any, reflected: bool) -> Blocks:
    """The same, for ``ufunc`` of each entry and a scalar, which is first if ``reflected``."""
    scalar = scalar[()] if isinstance(scalar, np.ndarray) else scalar  # The caller may change it.
    if ufunc in (np.add, np.subtract, np.multiply, np.power):
        scalar = typed_weights([scalar], [blocks.dtype])[0]
    if ufunc is np.subtract and scalar.dtype.kind == "b":
        raise UnsupportedTypeError("bool matrices cannot be subtracted; convert one with astype")
    if ufunc is np.power and not reflected and scalar.dtype.kind == "i" and scalar < 0:
        raise InputError("integers cannot be raised to a negative power; convert with astype")
    # As in SciPy, scaling by inf or NaN leaves missing entries alone.
    scaling = ufunc is np.multiply or (ufunc is np.divide and not reflected)
    if blocks.sparse and not scaling:
        pair = blocks.dtype.type(0), scalar
        _require_zero(f"{ufunc.__name__} with {scalar}", ufunc, *pair[:: -1 if reflected else 1])
    if ufunc is np.power and not reflected and scalar == 2 and scalar.dtype == blocks.dtype:
        return elementwise.apply(np.square, blocks)
    result = elementwise.apply(ufunc, blocks, scalar, reflected=reflected)
    test = result.sparse and result.dtype == bool and not scaling
    return elementwise.drop_zeros(result) if test else result


def binary(ufunc: np.ufunc, a: Blocks, b: Blocks, shape: tuple[int, int]) -> Blocks:
    """``ufunc`` of the entries of two matrices, but for sums. One may be a row or a column."""
    if ufunc is np.divide and b.sparse:
        raise InputError("dividing by a sparse matrix divides by zero; call to_dense() on it first")
    if a.sparse and b.sparse and ufunc is np.equal:
        raise InputError(
            "== would fill a sparse matrix; count differences by (A != B).nnz, or call to_dense() "
            "on one first"
        )
    if a.sparse and b.sparse and ufunc not in elementwise.SPARSE_PAIRS:
        return elementwise.of_entries(ufunc, ufunc.__name__, [a, b], shape)
    if a.sparse != b.sparse and ufunc not in (np.multiply, np.divide):
        a, b = (convert(x, x.dtype, False) for x in (a, b))
    return elementwise.combine(ufunc, a, b, shape)


def _require_zero(what: str, ufunc: np.ufunc, *arguments: Any) -> None:
    with np.errstate(all="ignore"):
        if ufunc(*arguments) != 0:
            raise InputError(f"{what} would fill a sparse matrix; call to_dense() first")


def require_repeatable(verb: str, array: tuple[int, ...], shape: tuple[int, int]) -> None:
    """An array beside a matrix has its shape, or is one row or one column."""
    if any(n not in (1, size) for n, size in zip(array[::-1], shape[::-1], strict=False)):
        advice = "; for a value in each row, use v[:, None]" if array == shape[:1] else ""
        raise ShapeError(
            f"cannot {verb} shapes {shape} and {array}: the array must have the shape of the "
            f"matrix, of one row or of one column{advice}"
        )


def require_same_shape(verb: str, left: tuple[int, ...], right: tuple[int, ...]) -> None:
    if left != right:
        raise ShapeError(f"cannot {verb} shapes {left} and {right}: they must be the same")
