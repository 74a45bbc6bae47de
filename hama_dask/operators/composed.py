"""Operators made of other operators. They are applied, and never formed."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..kernels.vector.elementwise import apply
from ..kernels.vector.vectors import combine
from .linop import LinOp
from .row_matrix import RowMatrix
from .vector import IndexMap, Vector

Array = np.ndarray


class Spare:
    """Work vectors on one index map, allocated once for each kind."""

    def __init__(self, index_map: IndexMap) -> None:
        self.map, self._made = index_map, dict[Any, Vector]()

    def like(self, x: Vector) -> Vector:
        """A vector with x's dtype and columns."""
        tail, dtype = kind = x[0].shape[1:], x.dtype
        if kind not in self._made:
            self._made[kind] = self.map.columns(dtype, *tail) if tail else self.map.zeros(dtype)
        return self._made[kind]


class Diagonal(LinOp):
    """Multiplies each entry by its factor. With no factors it is the identity.

    Unlike other operators, it may be given one vector as both x and y.
    """

    entrywise = takes_columns = True

    def __init__(self, index_map: IndexMap, factors: Vector | None = None) -> None:
        super().__init__(index_map, index_map, float if factors is None else factors.dtype)
        self.factors = factors

    def apply(self, x: Vector, y: Vector) -> None:
        if self.factors is None:
            self.comm.each(np.copyto, y, x)
        else:
            self.comm.each(_scale_rows, self.factors, x, y)

    def apply_adjoint(self, x: Vector, y: Vector) -> None:
        conjugated = self.factors and self.range.make(np.conjugate, self.factors)
        Diagonal(self.range, conjugated).apply(x, y)


def _scale_rows(factors: Array, x: Array, y: Array) -> None:
    apply(np.multiply, factors if x.ndim == 1 else factors[:, None], x, y)


class Sum(LinOp):
    """Σ cₖAₖ, for terms (cₖ, Aₖ) whose vectors are laid out alike."""

    def __init__(self, terms: Sequence[tuple[complex, LinOp]]) -> None:
        first = terms[0][1]
        dtype = np.result_type(*(c for c, _ in terms), *(A.dtype for _, A in terms))
        super().__init__(first.range, first.domain, dtype)
        self.terms, self._spares = terms, (Spare(first.range), Spare(first.domain))
        self.has_entries = all(A.has_entries for _, A in terms)
        self.has_adjoint = all(A.has_adjoint for _, A in terms)
        self.takes_columns = all(A.takes_columns for _, A in terms)
        self.entries = sum(A.entries for _, A in terms)

    def apply(self, x: Vector, y: Vector) -> None:
        self._add([(c, A.apply) for c, A in self.terms], x, y, self._spares[0])

    def apply_adjoint(self, x: Vector, y: Vector) -> None:
        self._add([(c.conjugate(), A.apply_adjoint) for c, A in self.terms], x, y, self._spares[1])

    def apply_magnitudes(self, x: Vector, y: Vector, power: int = 1) -> None:
        """Terms that cancel still count, since their rounding errors do not."""
        terms = [
            (abs(c) ** power, lambda x, y, A=A: A.apply_magnitudes(x, y, power))
            for c, A in self.terms
        ]
        self._add(terms, x, y, self._spares[0])

    def apply_adjoint_magnitudes(self, x: Vector, y: Vector, power: int = 1) -> None:
        terms = [
            (abs(c) ** power, lambda x, y, A=A: A.apply_adjoint_magnitudes(x, y, power))
            for c, A in self.terms
        ]
        self._add(terms, x, y, self._spares[1])

    def _add(
        self, terms: Sequence[tuple[Any, Callable[..., None]]], x: Vector, y: Vector, spare: Spare
    ) -> None:
        (factor, apply), *others = terms
        apply(x, y)
        if not others and factor != 1:
            self.comm.each(np.multiply, y, factor, y)
        for c, apply in others:
            apply(x, term := spare.like(x))
            for source, target in zip(term, y, strict=True):
                combine(c, source.reshape(-1), factor, target.reshape(-1))
            factor = 1.0

    def diagonal(self) -> Vector:
        total = self.range.zeros(self.dtype)
        for c, A in self.terms:
            self.comm.each(combine, c, A.diagonal().astype(self.dtype), 1.0, total)
        return total

    def rows(self) -> RowMatrix:
        (c, first), *others = self.terms
        total = first.rows().scaled(c)
        for c, A in others:
            total = total + A.rows().scaled(c)
        return total

    def dense_rows(self, dtype: np.dtype) -> Vector:
        total = self.range.columns(dtype, self.shape[1])
        for c, A in self.terms:
            for term, own in zip(A.dense_rows(dtype), total, strict=True):
                combine(c, term.reshape(-1), 1.0, own.reshape(-1))
        return total


class Product(LinOp):
    """``left`` after ``right``."""

    def __init__(self, left: LinOp, right: LinOp) -> None:
        super().__init__(left.range, right.domain, np.result_type(left.dtype, right.dtype))
        self.left, self.right, self._between = left, right, Spare(right.range)
        self.varying, self.entries = left.varying or right.varying, left.entries + right.entries
        self.takes_columns = left.takes_columns and right.takes_columns
        self.has_adjoint = left.has_adjoint and right.has_adjoint

    def apply(self, x: Vector, y: Vector) -> None:
        self.right.apply(x, between := self._between.like(x))
        self.left.apply(between, y)

    def apply_adjoint(self, x: Vector, y: Vector) -> None:
        self.left.apply_adjoint(x, between := self._between.like(x))
        self.right.apply_adjoint(between, y)


class RowScaled(LinOp):
    """A with each row multiplied by its real weight."""

    def __init__(self, weights: Vector, A: LinOp) -> None:
        super().__init__(A.range, A.domain, np.result_type(A.dtype, weights.dtype))
        self.weights, self.A, self._spare = weights, A, Spare(A.range)
        self.has_entries, self.has_adjoint, self.entries = A.has_entries, A.has_adjoint, A.entries
        self.takes_columns = A.takes_columns

    def apply(self, x: Vector, y: Vector) -> None:
        self.A.apply(x, y)
        self.comm.each(_scale_rows, self.weights, y, y)

    def apply_adjoint(self, x: Vector, y: Vector) -> None:
        self.comm.each(_scale_rows, self.weights, x, weighted := self._spare.like(x))
        self.A.apply_adjoint(weighted, y)

    def apply_magnitudes(self, x: Vector, y: Vector, power: int = 1) -> None:
        self.A.apply_magnitudes(x, y, power)
        self.comm.each(lambda w, y: np.multiply(abs(w) ** power, y, out=y), self.weights, y)

    def apply_adjoint_magnitudes(self, x: Vector, y: Vector, power: int = 1) -> None:
        weighted = self.range.make(lambda w, x: abs(w) ** power * x, self.weights, x)
        self.A.apply_adjoint_magnitudes(weighted, y, power)

    def diagonal(self) -> Vector:
        return self.range.make(np.multiply, self.weights, self.A.diagonal())

    def rows(self) -> RowMatrix:
        return self.A.rows().scaled(self.weights)

    def dense_rows(self, dtype: np.dtype) -> Vector:
        self.comm.each(_scale_rows, self.weights, rows := self.A.dense_rows(dtype), rows)
        return rows
