"""Whether a mass matrix is positive semidefinite. If it is not, every method misses values.

Conjugate gradients tell. Until they meet a direction of negative curvature, their residual keeps
all that it had of each eigenvector with a negative value. A random vector has some of each, so a
small residual shows that there is none. For a usual mass matrix that takes a few dozen products.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from ...errors import InputError
from ...kernels.vector.vectors import axpby, combine, dot, fill_random, squared_norm
from ...operators.composed import Diagonal, Product, Sum
from ...operators.linop import LinOp
from ...operators.vector import Vector
from .lanczos import RISK

#: What an indefinite M is told.
INDEFINITE = (
    "M is not positive semidefinite. If A is positive definite, exchange the two: the values of "
    "Mx = μAx are the reciprocals"
)
# The steps for each unknown after which more would show nothing.
_SWEEPS = 10


def require_semidefinite(M: LinOp, mass: Vector, dtype: np.dtype, rounding: float) -> None:
    """On the unknowns whose ``mass`` is not zero. Values of ``rounding`` times that are zeros."""
    weights = M.range.make(lambda m: np.divide(1, np.sqrt(m), np.zeros(len(m)), where=m > 0), mass)
    W, identity = Diagonal(M.range, weights), Diagonal(M.range)
    verdicts = _verdicts(Sum([(1.0, Product(W, Product(M, W))), (rounding, identity)]), dtype)
    for definite in islice(verdicts, 1000 + _SWEEPS * M.shape[0]):
        if definite is not None:
            if definite:
                return
            raise InputError(INDEFINITE)
    raise InputError("M is so nearly singular that products cannot show it to be semidefinite")


def _verdicts(A: LinOp, dtype: np.dtype) -> Iterator[bool | None]:
    """After each step, whether A is positive definite, or None if that is still open."""
    comm, r = A.comm, A.range.zeros(dtype)
    comm.each(fill_random, A.range.indices, 2, r)
    p, image, squared = r.copy(), r.zeros(), comm.total(squared_norm, r)
    while math.sqrt(squared) > RISK:
        comm.endpoint.check()
        A.apply(p, image)
        if not (curvature := comm.total(dot, p, image).real) > 0:
            yield False
        squared, before = comm.total(axpby, -squared / curvature, image, 1.0, r), squared
        comm.each(combine, 1.0, r, squared / before, p)
        yield None
    yield True
