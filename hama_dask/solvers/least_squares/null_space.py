"""Which columns of a matrix depend on others, and how to make a minimiser the shortest.

With its columns scaled to length 1, LSQR minimises ‖Az‖ from a random z. What remains of z is a
random vector of the null space, which is zero at every column that no others can stand in for.
"""

import math
from dataclasses import replace

import numpy as np
import scipy.linalg

from ...kernels.vector.vectors import fill_random
from ...operators.journal import Journal
from ...operators.vector import Vector
from ..linear.system import System
from ..scaling.lengths import length
from ..stopping import Monitor, Reason, Stopping
from .columns import Columns
from .lsqr import WIDTHS, Recurrence, lsqr
from .problem import Problem

Array = np.ndarray
# A random vector is this short along a given direction only with about this chance.
_VANISHED = 1e-6
# A search ends at this share of its first ‖z‖, or at this cosine; rounding allows no less.
_FLOOR, _COSINE = 1.5e-15, 1e-14
# A search may take this many times the steps of the solve before it, and so many more.
_TIMES_STEPS, _MORE_STEPS = 4, 500
# The most operations that orthogonalising a basis may take.
_BASIS_WORK = 1e10
# Entries of a sample above this are never taken for noise.
_MOST_NOISE = 1e-5


class NullSpace:
    """Vectors are held as columns, in the units of the scaled matrix."""

    def __init__(self, solved: Problem, room: float) -> None:
        """For the matrix of a problem that has just been ``solved``. It may take ``room`` bytes."""
        self._solved, self._room = solved, room
        A, self._dtype = solved.system.A, solved.system.x.dtype
        #: Columns that are dependent to within the rounding of their entries count as dependent.
        self.rounding = 2 * float(np.finfo(A.dtype if A.dtype.kind in "fc" else float).eps)
        #: An estimate of 1/σ for the least singular value that is not zero.
        self.inverse_norm = 1.0
        # The most that ‖Az‖ may be in any sample. It is infinite if a search did not end.
        self._residual = 0.0
        self._samples = self._search(0, 1)
        squared = length(first := self._samples.rows(np.s_[:, 0])) ** 2
        #: A rough count, until there is a basis. Each adds 1/3 to ‖z‖² on average.
        self.dimensions = math.ceil(3 * squared) if squared > _VANISHED**2 else 0
        #: Marks at least those columns that depend on others.
        self.involved = A.domain.make(lambda z: abs(z) > self._noise(), first)
        self._basis: tuple[Vector, tuple[Array, bool]] | None = None

    def _noise(self) -> float:
        """How large a sample's entries may be where they should be zero."""
        ended = self._residual < math.inf
        return min(self._residual * self.inverse_norm, _MOST_NOISE) if ended else 0.0

    def _search(self, seed: int, count: int) -> Vector:
        """``count`` random vectors of the null space.

        Most matrices have none, so a first run goes only as far as it takes z to vanish.
        """
        scaling = self._solved.scaling
        problems = [self._from_random(seed + k) for k in range(count)]
        floor = _FLOOR * scaling.size(problems[0].system.x)
        going, enough = problems, _VANISHED / self._solved.inverse_norm / 2
        while going:
            recurrences = []
            for problem in going:
                goal = max(floor, enough, self.rounding * scaling.size(problem.system.x))
                problem.system.monitor.gauge.tolerance = goal
                if (start := problem.start()).alpha and start.beta > goal:
                    recurrences.append(Recurrence(problem, start))
            claims = lsqr(recurrences, problems[0].system.monitor.journal.pause)
            if any(claim is not Reason.CONVERGED for claim in claims):
                self._residual = math.inf
                break
            going, enough = [problem for problem in going if self._can_gain(problem, floor)], 0
        for problem in problems:
            self.inverse_norm = max(self.inverse_norm, problem.inverse_norm)
            self._residual = max(self._residual, problem.system.monitor.gauge.tolerance)
        lengths = scaling.columns.lengths
        return lengths.map.make(_stacked, lengths, *(problem.system.x for problem in problems))

    def _from_random(self, seed: int) -> Problem:
        """The problem of minimising ‖Ax‖, without damping, from a random x."""
        solved, scaling = self._solved.system, replace(self._solved.scaling, damp=0)
        A, x = scaling.columns.A, solved.x.zeros()
        A.comm.each(fill_random, A.domain.indices, 1000 + seed, x)
        most = _TIMES_STEPS * solved.monitor.iterations + _MORE_STEPS
        monitor = Monitor(Journal(A.comm), Stopping(0, 0, most), 1)
        system = System(A, solved.b.zeros(), scaling.of(x, x), monitor, self._dtype, False)
        return Problem(system, scaling, _COSINE)

    def _can_gain(self, problem: Problem, floor: float) -> bool:
        """Whether z is still there, and its last run had a much looser goal than rounding sets."""
        size, goal = problem.scaling.size(problem.system.x), problem.system.monitor.gauge.tolerance
        return size > _VANISHED and goal > 2 * max(floor, self.rounding * size)

    def is_doubtful(self, weighted: Columns) -> bool:
        """Whether some x may seem null only because heavy rows dwarf what it does to light ones."""
        if self._residual == math.inf or not self.dimensions:
            return self._residual == math.inf
        A, z = weighted.A, self._samples.rows(np.s_[:, 0])
        x = self._solved.scaling.of(z, A.domain.zeros(self._dtype))
        A.apply(x, image := A.range.zeros(self._dtype))
        size = length(A.domain.make(np.multiply, x, weighted.lengths))
        return length(image) > max(_VANISHED / 10, 10 * self.rounding) * size

    def find_basis(self) -> bool:
        """Take samples until they span the null space. Gives whether that was affordable."""
        samples, comm, make = self._samples, self._samples.map.comm, self._samples.map.make
        while self._basis is None and (batch := self._affordable_batch()):
            have = samples[0].shape[1]
            count = min(batch, max(self.dimensions + 1 - have, 1 + have // 8))
            samples = make(lambda *both: np.hstack(both), samples, self._search(have, count))
            if have + count < self.dimensions:
                continue
            found = comm.agreed(np.vstack(np.linalg.eigh(comm.total(_gram, samples))))
            squares, noise = found[0].real, self._noise()
            real = squares > max(100 * noise**2, _VANISHED**2, 1e-14 * squares[-1])
            self.dimensions = int(real.sum())
            if self._residual < math.inf and not real.all():
                basis = make(np.matmul, samples, found[1:, real] / np.sqrt(squares[real]))
                self._grade(basis, 4 * noise / math.sqrt(squares[real].min(initial=1)))
        return self._basis is not None

    def _affordable_batch(self) -> int:
        """How many searches fit beside a basis; none if that is too large or takes too long."""
        (rows, columns), count = self._solved.system.A.shape, self.dimensions + 2
        numbers = self._room / self._dtype.itemsize - 3 * count * columns
        if self._residual == math.inf or columns * count**2 > _BASIS_WORK:
            return 0
        return int(np.clip(numbers / (4 * rows + 8 * columns), 0, WIDTHS[-1]))

    def move_towards(self, anchor: Vector, x: Vector) -> None:
        """Move x within the null space, as near to ``anchor`` as it can come. Needs the basis."""
        assert self._basis is not None
        comm, (basis, gram) = x.map.comm, self._basis
        # Each pass gains 16 digits at best, and x may have to shrink by more.
        for _ in range(3):
            along = comm.total(lambda z, x, a: z.conj().T @ (x - a), basis, x, anchor)
            weights = comm.agreed(scipy.linalg.cho_solve(gram, along, check_finite=False))
            comm.each(lambda z, x, w: np.subtract(x, z @ w, out=x), basis, x, weights)

    def _grade(self, basis: Vector, noise: float) -> None:
        """Turn an orthonormal basis into one that is well conditioned in the caller's units.

        This is a QR factorisation of its transpose, pivoted in those units. Noise is cleared on the
        way: in a short column it would pass for a large entry.
        """
        comm, factors, count = basis.map.comm, self._solved.scaling.factors, self.dimensions
        for i in range(count):
            rest = basis.rows(np.s_[:, i:])
            offers = comm.gathered(comm.each(_pivot, rest, factors, noise, count))
            row = offers[np.argmax(offers[:, 0].real), 1:][: count - i].conj()
            row[0] += np.linalg.norm(row) * (row[0] / abs(row[0]) if row[0] else 1)
            comm.each(_reflect, rest, comm.agreed(row / (np.linalg.norm(row) or 1)), noise)
        self._solved.scaling.of(basis, basis)
        sizes = comm.largest(lambda z: abs(z).max(axis=0, initial=0), basis)
        comm.each(np.divide, basis, np.where(sizes > 0, sizes, 1), basis)
        gram = comm.total(_gram, basis)
        gram += np.diag(1e-13 * gram.diagonal() + (sizes == 0))
        self._basis = basis, scipy.linalg.cho_factor(gram)


def _stacked(lengths: Array, *iterates: Array) -> Array:
    return np.column_stack(iterates) * lengths[:, None]


def _gram(columns: Array) -> Array:
    return columns.conj().T @ columns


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
