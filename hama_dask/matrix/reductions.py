"""The methods that reduce a matrix to a dask vector or scalar. Missing entries count as zeros."""

from numbers import Real
from typing import Any

import dask.array as da
import numpy as np

from ..algebra.arguments import parse_axis, parse_offset
from ..algebra.entrywise import elementwise
from ..algebra.layout import convert
from ..algebra.statistics import reductions
from ..algebra.structure import select
from ..blocks.grid import Blocks
from ..errors import InputError
from ..kernels.sparse.csr import value_dtype
from .base import LabelledBlocks
from .labels import UNLABELLED
from .remembered import labelled

Axis = int | tuple[int, ...] | None


class Reductions(LabelledBlocks):
    def sum(self, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> da.Array:
        """The sum of all entries, of each column (``axis=0``) or of each row (``axis=1``)."""
        found = reductions.total(self._typed(dtype), _one(axis), False)
        return self._shaped(found, axis, keepdims, dtype)

    def mean(self, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> da.Array:
        """As :meth:`sum`, divided by the count. Missing entries count as zeros."""
        found = reductions.total(self._typed(dtype), _one(axis), True)
        return self._shaped(found, axis, keepdims, dtype)

    def var(
        self, axis: Axis = None, ddof: float = 0, *, dtype: Any = None, keepdims: bool = False
    ) -> da.Array:
        """The sum of squared deviations from the mean, over the count less ``ddof``."""
        return self._shaped(self._spread(axis, ddof, dtype, False), axis, keepdims)

    def std(
        self, axis: Axis = None, ddof: float = 0, *, dtype: Any = None, keepdims: bool = False
    ) -> da.Array:
        """The square root of :meth:`var`."""
        return self._shaped(self._spread(axis, ddof, dtype, True), axis, keepdims)

    def _spread(self, axis: Axis, ddof: float, dtype: Any, root: bool) -> da.Array:
        if not isinstance(ddof, Real):
            raise InputError(f"ddof must be a number, not {ddof!r}")
        values = self._typed(dtype)
        if values.dtype.kind != "c":
            return reductions.variance(values, _one(axis), ddof, root)
        real, imaginary = (
            reductions.variance(elementwise.apply(part, values), _one(axis), ddof, root)
            for part in (elementwise.real, elementwise.imag)
        )
        return da.hypot(real, imaginary) if root else real + imaginary

    def max(self, axis: Axis = None, *, keepdims: bool = False) -> da.Array:
        """The largest entry, of all or along an axis. Missing entries count as zeros."""
        return self._shaped(reductions.extreme(self.blocks, _one(axis), "max"), axis, keepdims)

    def min(self, axis: Axis = None, *, keepdims: bool = False) -> da.Array:
        """As :meth:`max`, for the least."""
        return self._shaped(reductions.extreme(self.blocks, _one(axis), "min"), axis, keepdims)

    def argmax(self, axis: Axis = None, *, keepdims: bool = False) -> da.Array:
        """Where :meth:`max` first occurs. With no axis, the position counts along the rows."""
        return self._shaped(reductions.extreme(self.blocks, _one(axis), "argmax"), axis, keepdims)

    def argmin(self, axis: Axis = None, *, keepdims: bool = False) -> da.Array:
        """As :meth:`argmax`, for the least."""
        return self._shaped(reductions.extreme(self.blocks, _one(axis), "argmin"), axis, keepdims)

    def count_nonzero(self, axis: Axis = None, *, keepdims: bool = False) -> da.Array:
        """How many values are not zero. Unlike ``nnz``, it leaves out stored zeros."""
        return self._shaped(reductions.total(self._typed(bool), _one(axis), False), axis, keepdims)

    def any(self, axis: Axis = None, *, keepdims: bool = False) -> da.Array:
        """Whether some entry is not zero."""
        return self._truth("max", axis, keepdims)

    def all(self, axis: Axis = None, *, keepdims: bool = False) -> da.Array:
        """Whether no entry is zero."""
        return self._truth("min", axis, keepdims)

    def _truth(self, extreme: str, axis: Axis, keepdims: bool) -> da.Array:
        count = reductions.reduced_count(self.blocks, _one(axis))
        if count and not self.blocks.sparse:  # Dense bools are compared far faster than counted.
            found = reductions.extreme(self._typed(bool), _one(axis), extreme)
            return self._shaped(found, axis, keepdims)
        found = self.count_nonzero(axis) >= (1 if extreme == "max" else count)
        return self._shaped(found, axis, keepdims)

    def diagonal(self, k: int = 0) -> da.Array:
        """The entries (i, i + k). The main diagonal has the rows' labels."""
        k = parse_offset(k, "k")
        found, rows = select.diagonal(self.blocks, k), self.axes[0]
        if k or rows is UNLABELLED or len(found) != self.blocks.shape[0]:
            return found
        return labelled(found, rows)

    def trace(self, offset: int = 0) -> da.Array:
        """The sum of the entries (i, i + offset)."""
        return select.trace(self.blocks, parse_offset(offset, "offset"))

    def max_abs_row_sum(self) -> da.Array:
        """The infinity norm."""
        return reductions.norm(self.blocks, np.inf)

    def max_abs_column_sum(self) -> da.Array:
        """The 1-norm."""
        return reductions.norm(self.blocks, 1)

    def _shaped(self, result: da.Array, axis: Axis, keepdims: bool, dtype: Any = None) -> da.Array:
        result = result if dtype is None else result.astype(dtype)
        if (gone := _one(axis)) is None:
            return result[None, None] if keepdims else result
        if not keepdims:
            return labelled(result, self.axes[1 - gone])
        axes = (UNLABELLED if k == gone else own for k, own in enumerate(self.axes))
        return labelled(da.expand_dims(result, gone), *axes)

    def _typed(self, dtype: Any) -> Blocks:
        if dtype is None:
            return self.blocks
        return convert.convert(self.blocks, value_dtype(dtype), self.blocks.sparse)


def _one(axis: Axis) -> int | None:
    """The axis to reduce, or None for both."""
    if isinstance(axis, tuple) and axis:
        axes = set(map(parse_axis, axis))
        return axes.pop() if len(axes) == 1 else None
    return None if axis is None else parse_axis(axis)
