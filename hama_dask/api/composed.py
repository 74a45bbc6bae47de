"""Sums, scalings and products of partitioned matrices, which are applied and never formed."""

import copy
import numbers
from dataclasses import replace
from typing import Any, Self

import dask.array as da
import numpy as np
import scipy.sparse as sp

from ..bsp.composition import Composition
from ..bsp.product import product
from ..bsp.setup.build import lay_out
from ..bsp.setup.search import Request
from ..errors import InputError, ShapeError
from ..kernels.sparse.csr import value_dtype
from ..matrix import Matrix, asmatrix
from ..matrix.inputs import labels_along
from ..matrix.labelled import Labelled
from ..matrix.labels import NO_AXES, Axes, first_known
from ..matrix.matching import aligned_to, as_factors, in_order_of
from ..matrix.remembered import labelled
from ..operators.formula import Added, Formula, Multiplied, Stored
from . import arguments


class PartitionedOperator(Labelled):
    """What a partitioned matrix, and any sum, scaling or product of such matrices, can do.

    ``M + 0.1 * K``, ``K.T @ K`` and ``K - 2 * hd.eye(n)`` move no entries and form no new matrix.
    They multiply vectors with ``@``, and every solver takes them.
    """

    __array_ufunc__ = None  # NumPy then leaves ``x @ op`` to us.
    __array_priority__ = 20  # So does dask.array.
    ndim = 2

    def __init__(self, composition: Composition, axes: Axes = NO_AXES) -> None:
        self.composition, self.axes = composition, axes

    @property
    def shape(self) -> tuple[int, int]:
        return self.composition.shape

    @property
    def dtype(self) -> np.dtype:
        return self.composition.dtype

    @property
    def T(self) -> "PartitionedOperator":
        """The transpose."""
        return PartitionedOperator(self.composition.turned(conjugate=False), self.axes[::-1])

    @property
    def H(self) -> "PartitionedOperator":
        """The conjugate transpose."""
        return PartitionedOperator(self.composition.turned(conjugate=True), self.axes[::-1])

    def without_labels(self) -> Self:
        """The same operator with no labels, so that it meets other operands by position."""
        plain = copy.copy(self)
        plain.axes = NO_AXES
        return plain

    def __matmul__(self, x: Any) -> Any:
        if not isinstance(x, PartitionedOperator):
            return labelled(self._times(x, copy=True), self.axes[0], labels_along(x, 1))
        as_factors(self, x)  # It raises unless their labels are in one order.
        if self.shape[1] != x.shape[0]:
            raise ShapeError(f"cannot multiply shapes {self.shape} and {x.shape}")
        axes = self.axes[0], x.axes[1]
        return PartitionedOperator(self.composition.times(x.composition), axes)

    def __rmatmul__(self, x: Any) -> da.Array:
        x = x if hasattr(x, "T") else np.asarray(x)
        if len(x.shape) == 1:
            return self.T @ x
        x = in_order_of(self.axes[0], x, 1, "the left operand's columns and the matrix's rows")
        return labelled((self.T @ x.T).T, labels_along(x, 0), self.axes[1])

    def _times(self, x: Any, copy: bool) -> da.Array:
        x = arguments.vectors(x, "the right operand", self, 1)
        dtype = np.result_type(self.dtype, value_dtype(x.dtype))
        return _applied(self.composition, self.composition.formula, x, dtype, copy)

    def __add__(self, other: Any) -> "PartitionedOperator":
        return self._sum(1, 1, other)

    __radd__ = __add__

    def __sub__(self, other: Any) -> "PartitionedOperator":
        return self._sum(1, -1, other)

    def __rsub__(self, other: Any) -> "PartitionedOperator":
        return self._sum(-1, 1, other)

    def _sum(self, own: int, theirs: int, other: Any) -> "PartitionedOperator":
        if isinstance(other, numbers.Number):
            if other == 0:  # This is where the built-in sum starts.
                return self * own
            raise InputError(f"to shift the diagonal, add {other!r} * hd.eye({self.shape[0]})")
        other = laid_out_like(other, self, "the other term")
        total = Composition.sum([(own, self.composition), (theirs, other.composition)])
        rows, columns = map(first_known, zip(self.axes, other.axes, strict=True))
        return PartitionedOperator(total, (rows, columns))

    def __mul__(self, factor: Any) -> "PartitionedOperator":
        if isinstance(factor, np.generic | np.ndarray) and not factor.ndim:
            factor = factor.item()
        if not isinstance(factor, int | float | complex):
            return NotImplemented
        return PartitionedOperator(Composition.sum([(factor, self.composition)]), self.axes)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> "PartitionedOperator":
        return self * (1 / divisor)

    def __neg__(self) -> "PartitionedOperator":
        return self * -1

    def matvec(self, x: Any) -> np.ndarray:
        """``self @ x`` as a NumPy array, computed now. SciPy's solvers call this."""
        return self._times(x, copy=False).compute()

    def rmatvec(self, y: Any) -> np.ndarray:
        """As ``matvec``, with the conjugate transpose."""
        return self.H.matvec(y)

    def aslinearoperator(self) -> "sp.linalg.LinearOperator":
        """For SciPy's solvers. Each product goes through Dask's scheduler, and comes back here."""
        from scipy.sparse.linalg import LinearOperator

        forward, adjoint = self.matvec, self.rmatvec
        return LinearOperator(self.shape, forward, adjoint, forward, self.dtype, adjoint)

    def __repr__(self) -> str:
        count = len(self.composition.stored)
        return (
            f"<PartitionedOperator {self.shape[0]:,} × {self.shape[1]:,} {self.dtype}, "
            f"composed of {count} partitioned {'matrix' if count == 1 else 'matrices'}>"
        )


def laid_out_like(other: Any, like: PartitionedOperator, name: str) -> PartitionedOperator:
    """As ``alike``, with its labels. It is first put in the order of those of ``like``."""
    other = aligned_to(like.axes, other, f"the partitioned matrix and {name}")
    matrix = other if isinstance(other, PartitionedOperator) else asmatrix(other)
    rows, columns = map(first_known, zip(matrix.axes, like.axes, strict=True))
    return PartitionedOperator(alike(matrix, like.composition, name), (rows, columns))


def alike(other: Any, like: Composition, name: str, reserved: float = 0) -> Composition:
    """An operator of the same shape. A plain matrix is partitioned so that its vectors fit."""
    matrix: Matrix | PartitionedOperator
    matrix = other if isinstance(other, PartitionedOperator) else asmatrix(other)
    if matrix.shape != like.shape:
        raise ShapeError(f"{name} has shape {matrix.shape}, but needs {like.shape}")
    if isinstance(matrix, PartitionedOperator):
        like.require_layouts(matrix.composition.layouts)
        return matrix.composition
    shared = like.layouts[0] == like.layouts[1]
    request = Request(shared, like=like.frame, reserved=reserved)
    return Composition.of(lay_out(matrix.blocks, request))


def _applied(whole: Composition, formula: Formula, x: Any, dtype: np.dtype, copy: bool) -> da.Array:
    match formula:
        case Stored():
            return product(replace(whole.stored[formula.name], view=formula.view), x, dtype, copy)
        case Added(terms):
            images = [(c, _applied(whole, term, x, dtype, copy)) for c, term in terms]
            first, *others = (image if c == 1 else c * image for c, image in images)
            return sum(others, first)
    assert isinstance(formula, Multiplied)
    return _applied(
        whole, formula.left, _applied(whole, formula.right, x, dtype, copy), dtype, copy
    )
