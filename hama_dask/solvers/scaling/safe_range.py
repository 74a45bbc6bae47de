"""The matrix times one power of two, so that no norm in a Krylov method overflows or vanishes."""

import math
from typing import Any

import numpy as np

from ...kernels.vector.vectors import fill_random
from ...operators.linop import LinOp
from ...operators.vector import Vector
from .lengths import require_finite

# Numbers within this power of two leave room for products of a dozen of them.
_SAFE_EXPONENT = 60
# The largest power of two that is used, since the inverse of a subnormal number overflows.
_MOST_EXPONENT = 1000


def near_one(sizes: Any) -> Any:
    """Powers of four that bring these sizes near 1. Their roots too round nothing."""
    return 4.0 ** -(np.frexp(sizes)[1].clip(-_MOST_EXPONENT, _MOST_EXPONENT) // 2)


def safe_factor(size: float) -> float:
    """As ``near_one``; but 1, if no power of ``size`` that a method forms will overflow."""
    return float(near_one(size)) if abs(math.frexp(size)[1]) > _SAFE_EXPONENT else 1.0


class Scaled(LinOp):
    """A times its ``safe_factor``."""

    #: The rounding error of a product with a unit vector, where it is beyond ε‖A‖.
    noise = 0.0

    def __init__(self, A: LinOp, dtype: np.dtype) -> None:
        super().__init__(A.range, A.domain, dtype)
        self.A, self.entries, self.has_adjoint, comm = A, A.entries, A.has_adjoint, A.comm
        v, u = A.domain.zeros(dtype), A.range.zeros(dtype)
        comm.each(fill_random, A.domain.indices, 0, v)
        A.apply(v, u)
        self.factor = safe_factor(require_finite(u))

    def apply(self, v: Vector, u: Vector) -> None:
        self.A.apply(v, u)
        self._scale(u)

    def apply_adjoint(self, u: Vector, v: Vector) -> None:
        self.A.apply_adjoint(u, v)
        self._scale(v)

    def _scale(self, x: Vector) -> None:
        if self.factor != 1:
            self.comm.each(np.multiply, x, self.factor, x)
