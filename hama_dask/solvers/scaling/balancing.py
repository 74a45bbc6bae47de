"""Balancing (Osborne, 1960), from random products as in Chen and Demmel (2000).

Unknowns in different units turn A into DAD⁻¹. That has the same eigenvalues, but a small residual
no longer shows that a value is right. Giving each row the length of its column undoes D.
"""

import numpy as np

from ...kernels.vector.vectors import dot, squared_norm
from ...operators.composed import Diagonal, Product
from ...operators.linop import LinOp
from ...operators.vector import Vector
from .lengths import inverse, sampled

Array = np.ndarray
# A matrix is balanced only if its squared Frobenius norm then falls to this share.
_WORTHWHILE = 0.01
# Sweeps end after so many, or at one that leaves more than this share of that norm.
_MOST_SWEEPS, _NO_GAIN = 50, 0.99


def balancing(A: LinOp) -> Vector | None:
    """The diagonal of a D that balances D⁻¹AD; or None, where that would gain little."""
    if not A.has_adjoint:
        return None
    comm, rows, columns = A.comm, sampled(A, False, 1), sampled(A, True, 1)
    if not comm.total(dot, rows, columns) < _WORTHWHILE * comm.total(squared_norm, rows):
        return None
    d, squares = A.range.make(np.ones_like, rows), list[float]()
    for _ in range(_MOST_SWEEPS):
        rows = sampled(B := similar(A, d), False)
        squares.append(comm.total(squared_norm, rows))
        if len(squares) > 1 and squares[-1] > _NO_GAIN * squares[-2]:
            break
        d = A.range.make(_improved, d, rows, sampled(B, True))
    return d if squares[-1] < _WORTHWHILE * squares[0] else None


def similar(A: LinOp, d: Vector) -> LinOp:
    """D⁻¹AD."""
    return Product(Diagonal(A.range, inverse(d)), Product(A, Diagonal(A.range, d)))


def _improved(d: Array, rows: Array, columns: Array) -> Array:
    """All unknowns move at once, so each goes half as far as it would alone."""
    both = (rows > 0) & (columns > 0)
    alone = np.divide(np.sqrt(rows), np.sqrt(columns), out=np.ones_like(d), where=both)
    return d * np.sqrt(alone)
