"""What a preconditioner is told of its matrix."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..operators.vector import Vector


class Unsuitable(Exception):
    """This preconditioner cannot serve this matrix. All peers raise it together."""

    def __init__(self, error: Exception) -> None:
        #: What to raise if there is no other choice.
        self.error = error


@dataclass(frozen=True)
class Setting:
    #: That of the vectors.
    dtype: np.dtype
    #: Whether the matrix is Hermitian, and the method needs a positive definite M.
    definite: bool
    #: In proportion to one over a positive size for each row, and the factor; see ``Analysis``.
    inverse_scale: Vector | None = None
    unit: float = 1.0
    #: Whether rows whose diagonal entry is not positive are constraints on the others.
    saddle: bool = False
    #: Vectors that the matrix nearly takes to zero, one a row.
    near_nullspace: Vector | None = None
    #: The bytes that it may take, in all processes together, and in any one.
    room: float = math.inf
    process_room: float = math.inf
    #: See ``Kept``.
    hints: list[dict[str, Any]] = field(default_factory=list)
    #: Whether the matrix is known to be singular.
    singular: bool = False
