"""A few steps of Chebyshev iteration on the Jacobi-scaled system (Saad, algorithm 12.1).

It trades reductions for products. The number of steps is odd, so that M is positive definite for
any Hermitian matrix, even if the estimate of the largest eigenvalue is too low.
"""

import math

import numpy as np

from ..kernels.krylov import chebyshev_step
from ..kernels.vectors import fill_random, squared_norm
from ..space import Space, Vector
from .base import Preconditioner
from .jacobi import Jacobi

_STEPS, _POWER_STEPS = 5, 12
# The interval that is damped, as multiples of the estimated spectral radius.
_LOW, _HIGH = 0.03, 1.15


class Chebyshev(Preconditioner):
    diagonal = False

    def __init__(self, space: Space, dtype: np.dtype, definite: bool) -> None:
        super().__init__(space, dtype, definite)
        self.jacobi = Jacobi(space, dtype, definite)
        self.d, self.q = space.zeros("u", dtype), space.zeros("u", dtype)
        self.radius = self._spectral_radius() or 1.0

    def _spectral_radius(self) -> float:
        space, x, y = self.space, self.d, self.q
        space.each(fill_random, space.indices("u"), 0, x)
        for _ in range(_POWER_STEPS):
            space.multiply(x, y)
            self.jacobi.apply(y, y)
            size = math.sqrt(space.total(squared_norm, y))
            if not size:
                break
            space.each(np.multiply, y, 1 / size, x)
        return size

    def apply(self, r: Vector, z: Vector) -> None:
        space, d, q = self.space, self.d, self.q
        centre, half = self.radius * (_HIGH + _LOW) / 2, self.radius * (_HIGH - _LOW) / 2
        self.jacobi.apply(r, z)
        space.each(np.multiply, z, 1 / centre, d)
        space.each(np.copyto, z, d)
        rho = half / centre
        for _ in range(_STEPS - 1):
            space.multiply(z, q)
            previous, rho = rho, 1 / (2 * centre / half - rho)
            space.each(
                chebyshev_step, rho * previous, d, 2 * rho / half, r, q, self.jacobi.scale, z
            )
