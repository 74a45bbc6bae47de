"""A few steps of Chebyshev iteration on the Jacobi-scaled system (Saad, algorithm 12.1).

It trades reductions for products. The number of steps is odd, so that M is positive definite for
any Hermitian matrix, even if the estimate of the largest eigenvalue is too low.
"""

import math

import numpy as np

from ..kernels.vector.krylov import chebyshev_step
from ..kernels.vector.vectors import fill_random, squared_norm
from ..operators.linop import LinOp
from ..operators.vector import Vector
from .jacobi import Jacobi
from .setting import Setting

# The steps of the iteration, and those of the power method that estimates the spectral radius.
_STEPS, _POWER_STEPS = 5, 12
# The interval that is damped, as multiples of the estimated spectral radius.
_LOW, _HIGH = 0.03, 1.15


class Chebyshev(LinOp):
    def __init__(self, A: LinOp, setting: Setting) -> None:
        super().__init__(A.range, A.domain, setting.dtype)
        self.A, self.jacobi = A, Jacobi(A, setting)
        self.d, self.q = A.range.zeros(setting.dtype), A.range.zeros(setting.dtype)
        self.radius = self._spectral_radius() or 1.0

    def _spectral_radius(self) -> float:
        comm, x, y = self.comm, self.d, self.q
        comm.each(fill_random, self.range.indices, 0, x)
        for _ in range(_POWER_STEPS):
            self.A.apply(x, y)
            self.jacobi.apply(y, y)
            size = math.sqrt(comm.total(squared_norm, y))
            if not size:
                break
            comm.each(np.multiply, y, 1 / size, x)
        return size

    def apply(self, r: Vector, z: Vector) -> None:
        comm, d, q = self.comm, self.d, self.q
        centre, half = self.radius * (_HIGH + _LOW) / 2, self.radius * (_HIGH - _LOW) / 2
        self.jacobi.apply(r, z)
        comm.each(np.multiply, z, 1 / centre, d)
        comm.each(np.copyto, z, d)
        rho = half / centre
        for _ in range(_STEPS - 1):
            self.A.apply(z, q)
            previous, rho = rho, 1 / (2 * centre / half - rho)
            comm.each(
                chebyshev_step, rho * previous, d, 2 * rho / half, r, q, self.jacobi.factors, z
            )
