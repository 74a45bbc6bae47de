"""A matrix's operators and NumPy's ufuncs: how they take their operands."""

from collections.abc import Callable
from typing import Any, Self

import dask.array as da
import numpy as np
import scipy.sparse as sp

from ..algebra.arguments import is_scalar
from ..algebra.entrywise import elementwise, operators
from ..algebra.entrywise.alignment import stretch
from ..errors import InputError, UnsupportedTypeError
from .base import LabelledBlocks, common_axes
from .inputs import is_array, operand_as
from .matching import in_one_order
from .products import product_as


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: "Operators", other: Any) -> Any:
        return self._binary(ufunc, other, reflected)

    return method


def _method(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    def method(self: "Operators", other: Any) -> Any:
        if not (is_scalar(other) or is_array(other)):
            raise UnsupportedTypeError(f"expected a number or an array, not {other!r:.60}")
        return self._binary(ufunc, other, False)

    method.__doc__ = f"``np.{ufunc.__name__}(A, other)``, under SciPy's name."
    return method


class Operators(LabelledBlocks):
    #: If it is a weighted sum: the terms, so that adding one more still takes a single pass.
    _terms: operators.Terms | None = None

    def __abs__(self) -> Self:
        return self._unary(np.absolute)

    def __neg__(self) -> Self:
        return self._unary(np.negative)

    def __pos__(self) -> Self:
        return self

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, True)
    __mul__, __pow__ = _operator(np.multiply), _operator(np.power)
    __and__, __rand__ = _operator(np.bitwise_and), _operator(np.bitwise_and, True)
    __or__, __ror__ = _operator(np.bitwise_or), _operator(np.bitwise_or, True)
    __xor__, __rxor__ = _operator(np.bitwise_xor), _operator(np.bitwise_xor, True)
    __rpow__ = _operator(np.power, True)
    __floordiv__, __mod__ = _operator(np.floor_divide), _operator(np.remainder)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __hash__ = object.__hash__
    multiply, power = _method(np.multiply), _method(np.power)
    maximum, minimum = _method(np.maximum), _method(np.minimum)

    def dot(self, other: Any) -> Any:
        """``np.dot(A, other)``. Unlike ``@``, it takes a scalar, and puts A's rows first."""
        result = _method(np.multiply if is_scalar(other) else np.matmul)(self, other)
        return da.moveaxis(result, -2, 0) if result.ndim > 2 else result

    def __rmul__(self, other: Any) -> Any:
        if isinstance(other, sp.spmatrix | np.matrix):
            raise UnsupportedTypeError(
                f"* is the matrix product for a {type(other).__name__}, but is entry by entry for "
                "a Matrix; use @, or hd.asmatrix on the left operand"
            )
        return self._binary(np.multiply, other, True)

    def __bool__(self) -> bool:
        raise InputError("a matrix is neither true nor false; test A.any(), A.all() or A.nnz")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        entrywise = ufunc.nout == 1 and ufunc.nin <= 2 and not ufunc.signature
        if method != "__call__" or options or not (entrywise or ufunc is np.matmul):
            return NotImplemented
        if ufunc.nin == 1:
            return self._unary(ufunc)
        reflected = inputs[0] is not self
        return self._binary(ufunc, inputs[0 if reflected else 1], reflected)

    def _unary(self, ufunc: np.ufunc) -> Self:
        return self._like(operators.unary(ufunc, self.blocks))

    def _binary(self, ufunc: np.ufunc, other: Any, reflected: bool) -> Any:
        """A product or an entry-by-entry operation. If ``reflected``, ``other`` is on the left."""
        if is_scalar(other) and ufunc is not np.matmul:
            return self._with_scalar(ufunc, other, reflected)
        if not is_array(other):
            return NotImplemented
        if ufunc is np.matmul:
            return product_as(type(self), *((other, self) if reflected else (self, other)))
        other = self._matched(ufunc.__name__, other, reflected)
        a, b = (other, self) if reflected else (self, other)
        axes = common_axes([a, b], self.shape)
        if ufunc not in (np.add, np.subtract):
            return type(self)(operators.binary(ufunc, a.blocks, b.blocks, self.shape), axes)
        first, second = (stretch(x.blocks, self.shape) for x in (a, b))
        terms = operators.plus(first, second, 1 if ufunc is np.add else -1, (a._terms, b._terms))
        result = type(self)(elementwise.add(terms.operands, np.array(terms.weights)), axes)
        result._terms = terms
        return result

    def _with_scalar(self, ufunc: np.ufunc, scalar: Any, reflected: bool) -> Self:
        result = self._like(operators.with_scalar(ufunc, self.blocks, scalar, reflected))
        if ufunc is np.multiply and result.dtype == self.dtype and result.dtype.kind != "c":
            result._terms = operators.Terms((self.blocks,), (result.dtype.type(scalar),))
        return result

    def _matched(self, verb: str, given: Any, reflected: bool) -> Self:
        """The other operand of an entry-by-entry operation, as a matrix in this one's order."""
        repeatable = not isinstance(given, LabelledBlocks)  # Only an array may be one row.
        _, given = in_one_order([self, given])
        lazy_scalar = isinstance(given, da.Array) and given.ndim == 0
        other, is_vector = operand_as(type(self), given[None] if lazy_scalar else given, 0)
        if repeatable and not other.is_sparse:
            operators.require_repeatable(verb, other.shape[is_vector:], self.shape)
        else:
            shapes = (other.shape, self.shape) if reflected else (self.shape, other.shape)
            operators.require_same_shape(verb, *shapes)
        return other
