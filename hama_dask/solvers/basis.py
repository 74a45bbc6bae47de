"""Krylov bases, which grow by one vector at a time.

Classical Gram-Schmidt is only stable when done twice, which reads the basis four times. We read
it twice: the sweep that projects the new vector also measures how far the one before it is from
orthogonal, and the projection is corrected by that, as in the low-synchronisation methods of
Świrydowicz, Langou, Ananthan, Yang and Thomas (2020).
"""

import math

import numpy as np

from ..kernels.vector import basis as sweeps
from ..kernels.vector.vectors import fill_random, squared_norm, two_dots
from ..operators.vector import IndexMap, Vector

Array = np.ndarray
# A vector that shrinks to this share of its length has lost digits, and is projected again.
_CANCELLED = 0.01


class Basis:
    def __init__(self, index_map: IndexMap, dtype: np.dtype, capacity: int) -> None:
        self.comm, self.vectors = index_map.comm, index_map.zeros(dtype, capacity)
        self._rows = [self.vectors.rows(i) for i in range(capacity)]
        #: That of the space which the vectors lie in.
        self.dimension = index_map.size
        #: VᴴV - I.
        self._error = np.zeros((capacity, capacity), np.result_type(dtype, np.float64))

    def __getitem__(self, index: int) -> Vector:
        return self._rows[index]

    def __len__(self) -> int:
        return len(self._rows)

    def extend(self, count: int) -> tuple[Array, float]:
        """Make vector ``count`` orthonormal to those before it.

        Gives its components along them, and the length of the rest. If that is 0, it lay in their
        span and is now meaningless.
        """
        comm, w = self.comm, self[count]
        components = np.zeros(count, self._error.dtype)
        length = 0.0 if count else math.sqrt(comm.total(squared_norm, w))
        for _ in range(3 if count else 0):
            change = self.components(count)
            length = math.sqrt(comm.total(sweeps.subtract, self.vectors, change.astype(w.dtype), w))
            components += change
            if not length <= _CANCELLED * np.linalg.norm(change):
                break
        else:
            length = 0.0 if count else length
        if length:
            comm.each(np.multiply, w, 1 / length, w)
        return components, length

    def components(self, count: int) -> Array:
        """Those of vector ``count`` along the vectors before it."""
        error = self._error
        previous, products = self.comm.total(self._products, self.vectors, count)[:, :count]
        previous[-1] -= 1
        error[:count, count - 1], error[count - 1, :count] = previous, previous.conj()
        return products - error[:count, :count] @ products

    def _products(self, rows: Array, count: int) -> Array:
        out = np.zeros((2, len(rows)), self._error.dtype)
        sweeps.project(rows, count, out)
        return out

    def extend_randomly(self, count: int, seed: int) -> None:
        """Make vector ``count`` a random one, orthonormal to those before it."""
        self.comm.each(fill_random, self.vectors.map.indices, seed, self[count])
        self.extend(count)

    def rotate(self, first: int, mixing: Array) -> None:
        """Replace the vectors from ``first`` on by the combinations in ``mixing``'s columns."""
        old, new = (slice(first, first + size) for size in mixing.shape)
        self.comm.each(sweeps.rotate, self.vectors.rows(old), mixing)
        self._error[:, new] = self._error[:, old] @ mixing
        self._error[new] = mixing.conj().T @ self._error[old]

    def combine(self, weights: Array, out: Vector, first: int = 0) -> float:
        """out ← Σ weights[i]·(vector first + i). Gives its length."""
        self.comm.each(np.ndarray.fill, out, 0)
        rows = self.vectors.rows(slice(first, None))
        return math.sqrt(self.comm.total(sweeps.subtract, rows, -weights.astype(out.dtype), out))


class ShortBasis(Basis):
    """Each vector is made orthogonal only to the two before it, so a step costs few sweeps.

    For a Hermitian or skew-Hermitian matrix that loses nothing. To spare one more sweep, vectors
    are stored with the length that they happen to have; weights refer to those of length 1.
    """

    def __init__(self, index_map: IndexMap, dtype: np.dtype, capacity: int) -> None:
        super().__init__(index_map, dtype, capacity)
        self._lengths = np.ones(capacity)

    def extend(self, count: int) -> tuple[Array, float]:
        """Vector ``count`` must be the image of the one before it, as that is stored."""
        if not count:
            return super().extend(0)
        before = [max(count - 2, 0), count - 1]
        (u, v), w, lengths = (self[i] for i in before), self[count], self._lengths[before]
        along = np.conj(self.comm.total(two_dots, w, u, v)) / lengths / lengths[1]
        along[0] *= count > 1
        weights = np.append(along / lengths, 1 / lengths[1])
        self._lengths[count] = math.sqrt(self.comm.total(sweeps.subtract_two, weights, u, v, w))
        return np.append(np.zeros(count), along)[-count:], self._lengths[count]

    def combine(self, weights: Array, out: Vector, first: int = 0) -> float:
        return super().combine(weights / self._lengths[first:][: len(weights)], out, first)
