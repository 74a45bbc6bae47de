"""Whether a mass matrix is positive semidefinite. If it is not, every method misses values.

Conjugate gradients tell. Until they meet a direction of negative curvature, their residual keeps
all that it had of each eigenvector with a negative value. A random vector has some of each, so a
small residual shows that there is none. For a usual mass matrix that takes a few dozen products.
A harder one is factored, if there is room.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from ...errors import BudgetError, InputError
from ...kernels.vector.vectors import axpby, combine, dot, fill_random, squared_norm
from ...operators.composed import Diagonal, Product, Sum
from ...operators.linop import LinOp
from .exclusion import RISK
from .factorer import Factorer
from .pencil import Pencil, precision

# The steps before M is factored; and for each unknown, those after which more would show nothing.
_TRIAL, _SWEEPS = 100, 10
# Eigenvalues of M that are this share of its diagonal, or so many times the precision of its
# entries, may be zeros with rounding errors.
_ZERO, _TIMES_PRECISION = 1e-12, 30


def mass_lift(M: LinOp) -> float:
    """The share of its diagonal whose addition makes a semidefinite M definite."""
    return max(_ZERO, _TIMES_PRECISION * precision(M))


def is_semidefinite(pencil: Pencil, factorer: Factorer) -> bool:
    if pencil.M is None:
        return True
    weights = pencil.map.make(lambda m, at: at / m**0.5, pencil.rows.mass, pencil.massive)
    W, lift = Diagonal(pencil.map, weights), mass_lift(pencil.M)
    lifted = Sum([(1.0, Product(W, Product(pencil.M, W))), (lift, Diagonal(pencil.map))])
    verdicts = _verdicts(lifted, pencil.dtype)
    if (definite := _first(verdicts, _TRIAL)) is not None:
        return definite
    if pencil.M.has_entries:
        with suppress(BudgetError):
            return not factorer.factored(pencil.held_mass(lift)).negative
    if (definite := _first(verdicts, _SWEEPS * pencil.map.size)) is None:
        raise InputError("M is so nearly singular that products cannot show it to be semidefinite")
    return definite


def _first(verdicts: Iterator[bool | None], most: int) -> bool | None:
    return next((verdict for verdict in islice(verdicts, most) if verdict is not None), None)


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
