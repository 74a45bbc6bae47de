"""Descriptions of operators, small enough to send to every peer, which builds them on its parts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .central import Foreign
from .comm import Comm
from .composed import Product, Sum
from .dist_matrix import DistMatrix
from .linop import LinOp
from .local_matrix import LocalMatrix, View

#: A peer's parts of each stored matrix, by the matrix's name.
Parts = Mapping[str, list[Any]]


@dataclass(frozen=True)
class Stored:
    """A partitioned matrix. ``shape`` is as it is stored."""

    name: str
    shape: tuple[int, int]
    dtype: np.dtype
    entries: int
    view: View

    def build(self, comm: Comm, parts: Parts) -> LinOp:
        own: list[LocalMatrix] = parts[self.name]
        return DistMatrix(comm, self.shape, self.dtype, self.entries, self.view, own)

    def turned(self, conjugate: bool) -> "Stored":
        return replace(self, view=self.view.turned(conjugate and self.dtype.kind == "c"))


@dataclass(frozen=True)
class Added:
    terms: tuple[tuple[complex, "Formula"], ...]

    def build(self, comm: Comm, parts: Parts) -> LinOp:
        return Sum([(c, term.build(comm, parts)) for c, term in self.terms])

    def turned(self, conjugate: bool) -> "Added":
        turned = ((c.conjugate() if conjugate else c, t.turned(conjugate)) for c, t in self.terms)
        return Added(tuple(turned))


@dataclass(frozen=True)
class Multiplied:
    left: "Formula"
    right: "Formula"

    def build(self, comm: Comm, parts: Parts) -> LinOp:
        return Product(self.left.build(comm, parts), self.right.build(comm, parts))

    def turned(self, conjugate: bool) -> "Multiplied":
        return Multiplied(self.right.turned(conjugate), self.left.turned(conjugate))


@dataclass(frozen=True)
class Wrapped:
    """A SciPy ``LinearOperator``, whose vectors are laid out as those of ``like``."""

    operator: Any
    has_adjoint: bool
    like: "Formula"

    def build(self, comm: Comm, parts: Parts) -> LinOp:
        like = self.like.build(comm, parts)
        return Foreign(like.range, like.domain, self.operator, self.has_adjoint)

    def turned(self, conjugate: bool) -> "Wrapped":
        operator = self.operator.H if conjugate else self.operator.T
        return Wrapped(operator, True, self.like.turned(conjugate))


Formula = Stored | Added | Multiplied | Wrapped
