"""The client's handle on an operator that is made of partitioned matrices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..operators.formula import Added, Formula, Multiplied, Stored, Wrapped
from ..operators.local_matrix import View
from .operator import Operator


@dataclass(frozen=True)
class Composition:
    formula: Formula
    #: The matrices that the formula names.
    stored: dict[str, Operator]
    shape: tuple[int, int]
    dtype: np.dtype
    #: The tokens of the layouts of u and v in u = Av.
    layouts: tuple[str, str]

    @classmethod
    def of(cls, matrix: "Operator | Composition") -> "Composition":
        if isinstance(matrix, Composition):
            return matrix
        view, (rows, columns) = matrix.view, matrix.shape
        return cls(
            Stored(matrix.name, matrix.shape, matrix.dtype, sum(matrix.loads), view),
            {matrix.name: matrix},
            (columns, rows) if view.transposed else (rows, columns),
            matrix.dtype,
            _layouts(matrix, view),
        )

    @classmethod
    def sum(cls, terms: Sequence[tuple[complex, "Composition"]]) -> "Composition":
        """Of operators with one shape."""
        first = terms[0][1]
        for _, term in terms:
            first.require_layouts(term.layouts)
        return cls(
            Added(tuple((c, term.formula) for c, term in terms)),
            {name: matrix for _, term in terms for name, matrix in term.stored.items()},
            first.shape,
            np.result_type(*(c for c, _ in terms), *(term.dtype for _, term in terms)),
            first.layouts,
        )

    def times(self, right: "Composition") -> "Composition":
        _require_alike(self.layouts[1] == right.layouts[0])
        return Composition(
            Multiplied(self.formula, right.formula),
            self.stored | right.stored,
            (self.shape[0], right.shape[1]),
            np.result_type(self.dtype, right.dtype),
            (self.layouts[0], right.layouts[1]),
        )

    def require_layouts(self, layouts: tuple[str, str]) -> None:
        _require_alike(self.layouts == layouts)

    def turned(self, conjugate: bool) -> "Composition":
        (rows, columns), (u, v) = self.shape, self.layouts
        formula = self.formula.turned(conjugate)
        return replace(self, formula=formula, shape=(columns, rows), layouts=(v, u))

    def wrapping(self, operator: Any, has_adjoint: bool, dtype: np.dtype) -> "Composition":
        """A SciPy ``LinearOperator`` of our shape, on vectors that are laid out as ours."""
        return replace(self, formula=Wrapped(operator, has_adjoint, self.formula), dtype=dtype)

    @property
    def frame(self) -> Operator:
        """One of the matrices, seen so that its vectors are laid out as ours."""
        if isinstance(self.formula, Stored):
            return replace(self.stored[self.formula.name], view=self.formula.view)
        for view in View(), View(transposed=True), View(both="v"), View(both="u"):
            for matrix in self.stored.values():
                if _layouts(matrix, view) == self.layouts:
                    return replace(matrix, view=view)
        raise InputError(
            "no factor of this product has both its rows and its columns, as an iterative method "
            "needs; multiply the matrices first, and partition the result"
        )

    @property
    def entries(self) -> int:
        return sum(sum(matrix.loads) for matrix in self.stored.values())

    @property
    def nbytes(self) -> int:
        """The bytes in memory of the matrices, their index maps and their buffers."""
        return sum(matrix.nbytes + matrix.overhead for matrix in self.stored.values())

    @property
    def streamed(self) -> bool:
        return any(matrix.streamed for matrix in self.stored.values())


def _layouts(matrix: Operator, view: View) -> tuple[str, str]:
    return matrix.layouts[view.side("u")], matrix.layouts[view.side("v")]


def _require_alike(alike: bool) -> None:
    if not alike:
        raise InputError(
            "these matrices lay their vectors out differently; partition one of them, K, and then "
            "the others with hd.partition(M, like=K)"
        )
