"""Which columns of a matrix depend on others, and how to make a minimiser the shortest.

With its columns scaled to length 1, we minimise ‖Az‖ from a random z. What remains of z is a random
vector of the null space, which is zero at every column that no others can stand in for.
"""

import math

import numpy as np
import scipy.linalg

from ...kernels.vector.vectors import fill_random
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..lengths import length

Array = np.ndarray
# A random vector is this short along a given direction only with about this chance.
_VANISHED = 1e-6
# The most vectors that share a pass over the matrix, and the most operations to orthogonalise them.
_TOGETHER, _BASIS_WORK = 32, 1e10


class Dependence:
    """Vectors are held as columns, in the units of the scaled matrix."""

    def __init__(self, A: LinOp, factors: Vector, precision: np.dtype, most: int) -> None:
        """``factors`` scale A's columns. A search takes at most ``most`` steps."""
        self.A, self.comm, self.factors, self._most = A, A.comm, factors, most
        self.dtype = np.result_type(A.dtype, precision, float)
        #: Columns that are dependent to within the rounding of their entries count as dependent.
        self.rounding = 2 * float(np.finfo(A.dtype if A.dtype.kind in "fc" else float).eps)
        #: Estimates of 1/σ for the least singular value that is not zero, and of ‖Az‖ at most.
        self.condition, self._left = 1.0, 0.0
        #: Whether every search so far came to its end, and the steps of the last.
        self.settled, self.steps = True, 0
        self.samples = self._search(0, 1)
        squared = float(self.comm.total(_squares, self.samples)[0])
        #: A rough count of the null space's dimensions. Each adds 1/3 to ‖z‖² on average.
        self.nullity = math.ceil(3 * squared) if squared > _VANISHED**2 else 0
        #: Marks at least those columns that depend on others.
        self.involved = A.domain.make(lambda z: abs(z[:, 0]) > self._noise, self.samples)
        self._basis: Vector | None = None

    @property
    def _noise(self) -> float:
        return min(self._left * self.condition, 1e-5) if self.settled else 0.0

    def affordable(self, room: float) -> bool:
        """Whether ``find_basis`` would fit in ``room`` bytes, and end in reasonable time."""
        count, n = self.nullity + 2, self.A.shape[1]
        fits = self._batch(room / 2) > 0 and 3 * count * n * self.dtype.itemsize <= room / 2
        return self.settled and fits and n * count**2 <= _BASIS_WORK

    def _batch(self, room: float) -> int:
        rows, columns = self.A.shape
        return int(min(_TOGETHER, room / ((2 * rows + 4 * columns) * self.dtype.itemsize)))

    def find_basis(self, room: float) -> bool:
        """Take samples until they span the null space. Gives whether that was affordable."""
        make, samples = self.A.domain.make, self.samples
        while self._basis is None and self.affordable(room):
            have = samples[0].shape[1]
            count = min(self._batch(room / 2), max(self.nullity + 1 - have, 1 + have // 8))
            samples = make(lambda *both: np.hstack(both), samples, self._search(have, count))
            if have + count < self.nullity:
                continue
            gram = self.comm.total(lambda z: z.conj().T @ z, samples)
            found = self.comm.agreed(np.vstack(np.linalg.eigh(gram)))
            squares = found[0].real
            real = squares > max(100 * self._noise**2, _VANISHED**2, 1e-14 * squares[-1])
            self.nullity = int(real.sum())
            if self.settled and not real.all():
                basis = make(np.matmul, samples, found[1:, real] / np.sqrt(squares[real]))
                self._grade(basis, 4 * self._noise / math.sqrt(squares[real].min(initial=1)))
        return self._basis is not None

    def shorten(self, x: Vector, anchor: Vector) -> None:
        """Move x within the null space, as near to ``anchor`` as it can come. Needs the basis."""
        assert self._basis is not None
        comm, basis = self.comm, self._basis
        # Each pass gains 16 digits at best, and x may have to shrink by more.
        for _ in range(3 if self.nullity else 0):
            along = comm.total(lambda z, x, a: z.conj().T @ (x - a), basis, x, anchor)
            weights = comm.agreed(scipy.linalg.cho_solve(self._gram, along, check_finite=False))
            comm.each(lambda z, x, w: np.subtract(x, z @ w, out=x), basis, x, weights)

    def _grade(self, basis: Vector, noise: float) -> None:
        """Turn an orthonormal basis into one that is well conditioned in the caller's units.

        This is a QR factorisation of its transpose, pivoted in those units. Noise is cleared on the
        way: in a short column it would pass for a large entry.
        """
        comm = self.comm
        for i in range(self.nullity):
            rest = Vector((z[:, i:] for z in basis), basis.map)
            offers = comm.gathered(comm.each(_pivot, rest, self.factors, noise, self.nullity))
            row = offers[np.argmax(offers[:, 0].real), 1:][: self.nullity - i].conj()
            row[0] += np.linalg.norm(row) * (row[0] / abs(row[0]) if row[0] else 1)
            comm.each(_reflect, rest, comm.agreed(row / (np.linalg.norm(row) or 1)), noise)
        comm.each(lambda z, f: np.multiply(z, f[:, None], out=z), basis, self.factors)
        sizes = comm.largest(lambda z: abs(z).max(axis=0, initial=0), basis)
        comm.each(np.divide, basis, np.where(sizes > 0, sizes, 1), basis)
        gram = comm.total(lambda z: z.conj().T @ z, basis)
        gram += np.diag(1e-13 * gram.diagonal() + (sizes == 0))
        self._basis, self._gram = basis, scipy.linalg.cho_factor(gram)

    def hides_rows(self, weighted: LinOp, its_lengths: Vector) -> bool:
        """Whether some x seems null only because heavy rows dwarf what it does to the light ones.

        ``weighted`` is A with rows of one size, and columns of ``its_lengths``.
        """
        if not self.nullity or not self.settled:
            return not self.settled
        make, image = self.A.domain.make, self.A.range.zeros(self.dtype)
        weighted.apply(x := make(np.multiply, _as_vector(self.samples), self.factors), image)
        return length(image) > max(1e-7, 10 * self.rounding) * length(
            make(np.multiply, x, its_lengths)
        )

    def _product(self, z: Vector, spare: Vector, out: Vector) -> None:
        self.comm.each(_scale, self.factors, z, spare)
        self.A.apply(_as_vector(spare), _as_vector(out))

    def _search(self, seed: int, count: int) -> Vector:
        """``count`` random vectors of the null space, by conjugate gradients on AᴴAz = 0."""
        A, comm = self.A, self.comm
        z = A.domain.make(_random, A.domain.indices, self.factors, seed, count, self.dtype)
        r, p, g = A.range.columns(self.dtype, count), z.zeros(), z.zeros()
        self._product(z, g, r)
        q, before = r.zeros(), np.ones(count)
        floor = 1e-15 * np.sqrt(comm.total(_squares, z) + comm.total(_squares, r))
        for step in range(self._most + 1):
            self.steps = step
            comm.endpoint.check()
            A.apply_adjoint(_as_vector(r), _as_vector(g))
            comm.each(_scale, self.factors, g, g)
            sizes = comm.total(lambda *all_: np.array([_squares(y) for y in all_]), z, r, g)
            (size, left), slope = np.sqrt(sizes[:2]), sizes[2]
            goal = np.maximum(floor, self.rounding * size)
            going = (size > _VANISHED) & (left > goal) & (slope > (1e-14 * left) ** 2)
            if not going.any():
                break
            comm.each(_turn, g, going * slope / before, p)
            self._product(p, g, q)
            images, lengths = comm.total(lambda q, p: np.array([_squares(q), _squares(p)]), q, p)
            going &= images > 0
            images, before = np.where(going, images, 1), np.where(going, slope, 1)
            self.condition = max(self.condition, math.sqrt((going * lengths / images).max()))
            comm.each(_advance, p, going * slope / images, z, g)
            comm.each(_advance, q, going * slope / images, r, q)
        else:
            self.settled = False
        self._left = max(self._left, float(np.maximum(left, goal).max()))
        return z


def _as_vector(x: Vector) -> Vector:
    """A lone column as a plain vector, for which the products are compiled already."""
    return x.map.make(np.ravel, x) if x[0].shape[1] == 1 else x


def _random(indices: Array, factors: Array, seed: int, count: int, dtype: np.dtype) -> Array:
    rows = np.empty((count, len(indices)))
    for k, row in enumerate(rows):
        fill_random(indices, 1000 + seed + k, row)
    return np.ascontiguousarray((rows * (factors > 0)).T, dtype)


def _squares(x: Array) -> Array:
    return np.einsum("ij,ij->j", x.conj(), x).real


def _scale(factors: Array, x: Array, out: Array) -> None:
    np.multiply(x, factors[:, None], out=out)


def _turn(g: Array, weights: Array, p: Array) -> None:
    p *= weights
    p -= g


def _advance(p: Array, steps: Array, x: Array, spare: Array) -> None:
    x += np.multiply(p, steps, out=spare)


def _pivot(rest: Array, factors: Array, noise: float, width: int) -> Array:
    """The size in the caller's units of this part's largest row, and then that row."""
    sizes, offer = np.sqrt(_squares(rest.T)), np.zeros(width + 1, rest.dtype)
    rest[sizes <= noise] = 0
    if len(sizes := np.where(sizes > noise, sizes * factors, 0)):
        offer[0], offer[1 : rest.shape[1] + 1] = sizes.max(), rest[sizes.argmax()]
    return offer


def _reflect(rest: Array, normal: Array, noise: float) -> None:
    rest -= np.outer(rest @ normal, 2 * normal.conj())
    rest[abs(rest[:, 0]) <= noise, 0] = 0
