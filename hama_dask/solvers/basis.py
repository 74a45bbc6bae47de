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
# Two passes are enough for a vector that is independent of the basis, and a third shows that.
_MOST_PASSES = 3
# Rows that lie a multiple of this many bytes apart compete for the same few lines of a cache, which
# slows a sweep by a third. So long rows are padded until they lie this far beyond such a multiple.
_CACHE_WAY, _STAGGER = 1 << 14, (1 << 12) + 64
# Shorter rows, in bytes, would waste too much on that.
_LEAST_PADDED = 16 * _CACHE_WAY


class Basis:
    #: A pass that leaves less than this share of what it took has lost digits, and is repeated.
    cancelled = 0.01
    #: Components below this share of them all are left in a new vector. In Lanczos most are mere
    #: rounding, and their rows then need not be read a second time.
    negligible = 0.0

    def __init__(
        self, index_map: IndexMap, dtype: np.dtype, capacity: int, padded: bool = True
    ) -> None:
        """Unless they are ``padded``, the ``vectors`` are a contiguous array of their own."""
        self.comm = index_map.comm
        self._stored = index_map.make(_storage, index_map.indices, dtype, capacity, padded)
        self.vectors = index_map.make(_unpadded, self._stored, index_map.indices)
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
        w, components = self[count], np.zeros(count, self._error.dtype)
        length = 0.0 if count else self._length(w, self.comm.total(squared_norm, w))
        for _ in range(_MOST_PASSES if count else 0):
            change = self.components(count)
            taken = np.linalg.norm(change)
            change[abs(change) < self.negligible * taken] = 0
            left = self._length(w, self._subtract(change, w))
            components += change
            if not left <= self.cancelled * taken:
                length = left
                break
        if length:
            self.comm.each(np.multiply, w, 1 / length, w)
        return components, length

    def components(self, count: int) -> Array:
        """Those of vector ``count`` along the vectors before it."""
        error = self._error
        previous, products = self.comm.total(sweeps.project, self._stored, count, self[count])
        previous[-1] -= 1
        error[:count, count - 1], error[count - 1, :count] = previous, previous.conj()
        return products - error[:count, :count] @ products

    def _length(self, w: Vector, squares: float) -> float:
        """In the basis's inner product, given the sum of the ``squares`` of w's entries."""
        return math.sqrt(squares)

    def _subtract(self, weights: Array, w: Vector, first: int = 0) -> float:
        """w ← w - Σ weights[i]·(vector first + i). Gives the sum of its squares."""
        rows = self._stored.rows(slice(first, None))
        return self.comm.total(sweeps.subtract, rows, weights.astype(w.dtype), w)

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
        return math.sqrt(self._subtract(-weights, out, first))


def _storage(owned: Array, dtype: np.dtype, capacity: int, padded: bool) -> Array:
    size = np.dtype(dtype).itemsize
    nbytes = len(owned) * size
    padding = (_STAGGER - nbytes) % _CACHE_WAY if padded and nbytes >= _LEAST_PADDED else 0
    # NumPy's zeros take no memory until they are written, and a basis may never fill up.
    return np.zeros((capacity, (nbytes + padding) // size), dtype)


def _unpadded(stored: Array, owned: Array) -> Array:
    return stored if stored.shape[1] == len(owned) else stored[:, : len(owned)]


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
        weights = np.array([*(along / lengths), 1 / lengths[1]])
        self._lengths[count] = math.sqrt(self.comm.total(sweeps.subtract_two, weights, u, v, w))
        components = np.zeros(count, along.dtype)
        components[-2:] = along[-count:]
        return components, self._lengths[count]

    def combine(self, weights: Array, out: Vector, first: int = 0) -> float:
        return super().combine(weights / self._lengths[first:][: len(weights)], out, first)
