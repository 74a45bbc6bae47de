"""Rows that fix their unknowns, and the check that the rest of a pencil is Hermitian.

Boundary values come in two forms. A *penalty* row has a huge diagonal entry, and is part of the
problem. A *constraint* is a row that fixes its unknown and cannot be part of a Hermitian problem:
its column was left in place, or it has no mass. Those unknowns are held at zero.
"""

from typing import NamedTuple, NoReturn

import numpy as np

from ...errors import InputError
from ...operators.composed import RowScaled
from ...operators.exchange import Exchange
from ...operators.linop import LinOp
from ...operators.row_matrix import RowMatrix
from ...operators.vector import Vector
from ..linear.analysis import Analysis
from ..symmetry import asymmetry, rounding


class Constraints(NamedTuple):
    #: Marks the rows that do not fix their unknowns, in either form.
    loose: Vector
    #: Marks the unknowns that are not held at zero; or is None if none is.
    free: Vector | None
    #: What is left of the matrices' asymmetry, as a share of their norms.
    skew: float


def find_constraints(
    A: LinOp, M: LinOp | None, mass: Vector, dtype: np.dtype, allowed: bool
) -> Constraints:
    """A is the caller's stiffness. Unless constraints are ``allowed``, no unknown is held."""
    analysis = Analysis(A)
    analysis.examine(False, 0)
    loose, free = analysis.free(), None
    # Weights make small rows count beside large ones.
    fixing = analysis.fixed and analysis.inverse_scale
    weights = A.range.make(np.sqrt, fixing) if fixing else None
    skews = [asymmetry(A, dtype, weights)] + ([asymmetry(M, dtype)] if M else [])
    limits = [rounding(matrix, dtype) for matrix in (A, M) if matrix]
    if analysis.fixed and allowed:
        if any(skew > limit for skew, limit in zip(skews, limits, strict=True)):
            free, skews = loose, [analysis.skew] + ([asymmetry(M, dtype, loose)] if M else [])
        elif A.comm.largest(lambda m, at: bool((m[~at] == 0).any()), mass, loose):
            free = A.range.make(lambda m, at: at | (m > 0), mass, loose)
    for name, skew, limit in zip("AM", skews, limits, strict=False):
        if skew > limit:
            refuse_asymmetry(skew, name)
    return Constraints(loose, free, max(skews))


def refuse_asymmetry(skew: float, name: str = "A") -> NoReturn:
    raise InputError(
        f"eigsh needs a symmetric or Hermitian matrix, but ‖{name} - {name}ᴴ‖ is about "
        f"{skew:.1g}·‖{name}‖; use ({name} + {name}.H) / 2 if that is rounding, or else "
        "eigs or svds"
    )


class Held(RowScaled):
    """Products need only the constraints' rows cleared, but factors need their columns too."""

    def rows(self) -> RowMatrix:
        return self.A.rows().scaled(self.weights, self.range.make(np.sign, self.weights))

    def dense_rows(self, dtype: np.dtype) -> Vector:
        everything = [np.arange(self.shape[0]) for _ in self.comm.numbers]
        free = Exchange.of_slots(self.range, everything).fan_out(self.weights)[0]
        rows = super().dense_rows(dtype)
        for own in rows:
            own[:, free == 0] = 0
        return rows
