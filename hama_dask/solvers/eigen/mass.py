"""Whether a mass matrix is definite, or at least semidefinite. If not, every method misses values.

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

# The steps after which M is factored instead.
_TRIAL = 100
# Without factors, the most steps for each unknown. Exact arithmetic would need one.
_SWEEPS = 10
# Eigenvalues of M that are this share of its diagonal, or so many times the precision of its
# entries, may be zeros with rounding errors.
_ZERO, _TIMES_PRECISION = 1e-12, 30


def mass_lift(pencil: Pencil, factorer: Factorer) -> float | None:
    """The share of its diagonal whose addition makes M definite: 0 unless it is singular.

    None if it is indefinite.
    """
    if pencil.M is None:
        return 0.0
    rounding = max(_ZERO, _TIMES_PRECISION * precision(pencil.M))
    if _is_definite(pencil, factorer, -rounding):
        return 0.0
    return rounding if _is_definite(pencil, factorer, rounding) else None


def _is_definite(pencil: Pencil, factorer: Factorer, lift: float) -> bool:
    assert pencil.M is not None
    weights = pencil.map.make(lambda m, at: at / m**0.5, pencil.rows.mass, pencil.massive)
    W = Diagonal(pencil.map, weights)
    added = Diagonal(pencil.map, pencil.map.make(np.where, pencil.massive, lift, 1.0))
    lifted = Sum([(1.0, Product(W, Product(pencil.M, W))), (1.0, added)])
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
