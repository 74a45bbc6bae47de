"""The lazy forms of NumPy's functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..algebra.arguments import is_scalar, parse_axis, parse_offset
from ..algebra.entrywise import elementwise
from ..algebra.entrywise.operators import require_repeatable
from ..algebra.structure import structured
from ..algebra.structure.stack import concatenate as concatenated
from ..errors import InputError, ShapeError
from . import labels
from .base import common_axes
from .core import Matrix, as_operand
from .matching import in_one_order
from .numpy_protocol import LAZY_FORMS, is_matrix, loaded, never_changes


def triu(A: Any, k: int = 0) -> Matrix:
    """The entries on and above diagonal k.

    Examples
    --------
    >>> triu([[1, 2], [3, 4]]).compute()
    array([[1, 2],
           [0, 4]])
    """
    A, k = _operand(A), parse_offset(k, "k")
    return Matrix(structured.band(A.blocks, k, A.shape[1]), A.axes)


def tril(A: Any, k: int = 0) -> Matrix:
    """The entries on and below diagonal k."""
    A, k = _operand(A), parse_offset(k, "k")
    return Matrix(structured.band(A.blocks, -A.shape[0], k), A.axes)


def kron(A: Any, B: Any) -> Matrix:
    """The Kronecker product: each entry of A times all of B. It is sparse if either is.

    Examples
    --------
    >>> kron([[1, 10]], [[1, 2], [3, 4]]).compute()
    array([[ 1,  2, 10, 20],
           [ 3,  4, 30, 40]])
    """
    return Matrix(structured.kron(_operand(A).blocks, _operand(B).blocks))


def concatenate(matrices: list[Matrix], axis: int) -> Matrix:
    for matrix in matrices:
        if matrix.shape[1 - axis] != matrices[0].shape[1 - axis]:
            raise ShapeError(
                f"cannot stack shapes {matrices[0].shape} and {matrix.shape}: "
                f"their numbers of {('columns', 'rows')[axis]} differ"
            )
    along = labels.joined([matrix.axes[axis] for matrix in matrices])
    across = labels.first_known(matrix.axes[1 - axis] for matrix in matrices)
    axes = (across, along) if axis else (along, across)
    return Matrix(concatenated([matrix.blocks for matrix in matrices], axis), axes)


def _operand(obj: Any) -> Matrix:
    return as_operand(obj[None] if getattr(obj, "ndim", 2) == 0 else obj, 0)[0]


def entrywise(function: Callable[..., Any], name: str, *operands: Any) -> Matrix:
    """``function`` of scalars and of matrices, of which dense ones may be one row or one column."""
    given = [x if is_scalar(x) else _operand(x) for x in in_one_order(operands)]
    matrices = [x for x in given if isinstance(x, Matrix)]
    rows, columns = zip(*(matrix.shape for matrix in matrices), strict=True)
    shape = max(rows, key=lambda n: n != 1), max(columns, key=lambda n: n != 1)
    for matrix in matrices:
        require_repeatable(name, matrix.shape, shape)
    values = [x.blocks if isinstance(x, Matrix) else x for x in given]
    return Matrix(
        elementwise.of_entries(function, name, values, shape), common_axes(matrices, shape)
    )


def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    if np.shape(a1) != np.shape(a2):
        return False
    return not entrywise(partial(_differ, equal_nan), "compare", a1, a2).any()


def _differ(equal_nan: bool, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a != b) & ~(equal_nan & (a != a) & (b != b))


def _allclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    if is_scalar(a) or is_scalar(b):
        a, b = (x.to_dense() if isinstance(x, Matrix) else x for x in (a, b))
    return not entrywise(partial(_far, equal_nan), "compare", a, b, rtol, atol).any()


def _isclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Matrix:
    return entrywise(partial(np.isclose, equal_nan=equal_nan), "isclose", a, b, rtol, atol)


def _far(equal_nan: bool, a: Any, b: Any, rtol: Any, atol: Any) -> np.ndarray:
    return ~np.isclose(a, b, rtol, atol, equal_nan)


def _nan_to_num(
    x: Matrix, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Matrix:
    if not copy:
        raise never_changes("nan_to_num with copy=False")
    return entrywise(partial(np.nan_to_num, nan=nan, posinf=posinf, neginf=neginf), "clean", x)


def _where(condition: Any, *choices: Any) -> Any:
    if len(choices) == 1:
        raise InputError("np.where takes both of x and y, or neither")
    return entrywise(np.where, "where", condition, *choices) if choices else condition.nonzero()


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return _operand(a).clip(min if a_min is None else a_min, max if a_max is None else a_max)


def _stacked(axis: int, arrays: Any) -> Matrix:
    axis = parse_axis(axis)
    return concatenate(list(map(_operand, in_one_order(arrays, [1 - axis]))), axis)


def _concatenate(arrays: Any, axis: int | None = 0) -> Any:
    return (
        np.concatenate(loaded("concatenate", arrays), None)
        if axis is None
        else _stacked(axis, arrays)
    )


def _with_numpy_order(method: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy has ``dtype`` where the methods have ``ddof``."""
    return lambda a, axis=None, dtype=None, *, ddof=0, keepdims=False: method(
        a, axis, ddof, dtype=dtype, keepdims=keepdims
    )


_METHODS = "sum mean max min argmax argmin any all count_nonzero nonzero round trace".split()  # noqa: SIM905
LAZY_FORMS |= {
    **{getattr(np, name): getattr(Matrix, name) for name in _METHODS},
    np.amax: Matrix.max,
    np.amin: Matrix.min,
    np.around: Matrix.round,
    np.var: _with_numpy_order(Matrix.var),
    np.std: _with_numpy_order(Matrix.std),
    np.clip: _clip,
    np.where: _where,
    np.nan_to_num: _nan_to_num,
    np.array_equal: _array_equal,
    np.allclose: _allclose,
    np.isclose: _isclose,
    np.triu: triu,
    np.tril: tril,
    np.kron: kron,
    np.dot: lambda a, b: a.dot(b) if is_matrix(a) else a * b if is_scalar(a) else np.matmul(a, b),
    np.diag: lambda v, k=0: v.diagonal(k),
    np.diagonal: lambda a, offset=0: a.diagonal(offset),
    np.transpose: lambda a: a.T,
    np.real: lambda val: val.real,
    np.imag: lambda val: val.imag,
    np.vstack: partial(_stacked, 0),
    np.hstack: partial(_stacked, 1),
    np.concatenate: _concatenate,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: 2,
    np.size: lambda a, axis=None: a.shape[0] * a.shape[1] if axis is None else a.shape[axis],
    np.iscomplexobj: lambda x: x.dtype.kind == "c",
    np.isrealobj: lambda x: x.dtype.kind != "c",
    np.result_type: lambda *xs: np.result_type(*(x.dtype if is_matrix(x) else x for x in xs)),
}
