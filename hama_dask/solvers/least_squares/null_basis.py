"""A basis of a null space, along which a minimiser is moved until it is the shortest."""

import numpy as np
import scipy.linalg

from ...operators.vector import Vector
from .columns import ColumnScaling

Array = np.ndarray
# Each move gains 16 digits at best, and with columns in very different units x must shrink by more.
_MOVES = 3
# This share of its diagonal keeps the Gram matrix definite in spite of rounding.
_LIFT = 1e-13


class NullBasis:
    """Its vectors are columns, and are well conditioned in the caller's units."""

    def __init__(self, orthonormal: Vector, scaling: ColumnScaling, noise: float) -> None:
        """From a basis in the scaled units, which it overwrites. ``noise`` bounds its errors.

        This is a QR factorisation of its transpose, pivoted in the caller's units. Noise is cleared
        on the way: in a short column it would pass for a large entry.
        """
        self._vectors = basis = orthonormal
        comm, count = basis.map.comm, basis[0].shape[1]
        for i in range(count):
            rest = basis.rows(np.s_[:, i:])
            offers = comm.gathered(comm.each(_pivot, rest, scaling.factors, noise, count))
            row = offers[np.argmax(offers[:, 0].real), 1:][: count - i].conj()
            row[0] += np.linalg.norm(row) * (row[0] / abs(row[0]) if row[0] else 1)
            comm.each(_reflect, rest, comm.agreed(row / (np.linalg.norm(row) or 1)), noise)
        scaling.of(basis, basis)
        sizes = comm.largest(lambda z: abs(z).max(axis=0, initial=0), basis)
        comm.each(np.divide, basis, np.where(sizes > 0, sizes, 1), basis)
        gram = gram_matrix(basis)
        gram += np.diag(_LIFT * gram.diagonal() + (sizes == 0))
        self._cholesky = scipy.linalg.cho_factor(gram)

    def move_towards(self, anchor: Vector, x: Vector) -> None:
        """Move x within the null space, as near to ``anchor`` as it can come."""
        comm, basis = x.map.comm, self._vectors
        for _ in range(_MOVES):
            along = comm.total(lambda z, x, a: z.conj().T @ (x - a), basis, x, anchor)
            weights = comm.agreed(scipy.linalg.cho_solve(self._cholesky, along, check_finite=False))
            comm.each(lambda z, x, w: np.subtract(x, z @ w, out=x), basis, x, weights)


def gram_matrix(columns: Vector) -> Array:
    return columns.map.comm.total(lambda own: own.conj().T @ own, columns)


def _pivot(rest: Array, factors: Array, noise: float, width: int) -> Array:
    """The size in the caller's units of this part's largest row, and then that row."""
    sizes, offer = np.linalg.norm(rest, axis=1), np.zeros(width + 1, rest.dtype)
    rest[sizes <= noise] = 0
    if len(sizes := np.where(sizes > noise, sizes * factors, 0)):
        offer[0], offer[1 : rest.shape[1] + 1] = sizes.max(), rest[sizes.argmax()]
    return offer


def _reflect(rest: Array, normal: Array, noise: float) -> None:
    rest -= np.outer(rest @ normal, 2 * normal.conj())
    rest[abs(rest[:, 0]) <= noise, 0] = 0
