"""Which columns of a matrix depend on others: the one search for a null space.

With its columns scaled to length 1, LSQR minimises ‖Az‖ from a random z. What remains of z is a
random vector of the null space, which is zero at every column that no others can stand in for.
"""

import math
from dataclasses import replace

import numpy as np

from ...kernels.vector.vectors import fill_random
from ...operators.journal import Journal
from ...operators.vector import Vector
from ..linear.system import System
from ..scaling.lengths import RANDOM_VARIANCE, length
from ..stopping import Monitor, Reason, Stopping
from .columns import Columns
from .lsqr import WIDTHS, Recurrence, lsqr
from .null_basis import NullBasis, gram_matrix
from .problem import Problem

Array = np.ndarray
# A random vector is this short along a given direction only with about this chance. So a sample
# that ends shorter shows that there is no null space.
_VANISHED = 1e-6
# A search ends at a ‖Az‖ of this share of its first ‖z‖, or at this cosine. Rounding allows
# no less.
_FLOOR, _COSINE = 1.5e-15, 1e-14
# A search may take this many times the steps of the solve before it, and so many more.
_TIMES_STEPS, _MORE_STEPS = 4, 500
# The most operations that orthogonalising a basis may take: a few seconds.
_BASIS_WORK = 1e10
# Entries of a sample above this are never taken for noise.
_MOST_NOISE = 1e-5
# What exceeds an estimate of the noise by this factor is surely not noise.
_SURELY = 10
# Entries of a basis may have this many times the noise that its samples' estimate gives.
_BASIS_NOISE = 4
# Eigenvalues of the samples' Gram matrix below this share of the largest are its rounding errors.
_GRAM_ROUNDING = 1e-14
# Once the estimated dimension is passed, each batch adds this share to the samples.
_BATCH_GROWTH = 1 / 8
# The vectors that a search holds, on the side of the rows and on that of the columns; and the
# copies of each sample that are held while a basis is made.
_LONG_VECTORS, _SHORT_VECTORS, _COPIES = 4, 8, 3
# Seeds start here, clear of those from which the columns' lengths were estimated.
_FIRST_SEED = 1000


class SampledNullSpace:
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
        #: A rough count, until there is a basis. Each adds one entry's variance to ‖z‖².
        self.dimensions = math.ceil(squared / RANDOM_VARIANCE) if squared > _VANISHED**2 else 0
        #: Marks at least those columns that depend on others.
        self.involved = A.domain.make(lambda z: abs(z) > self._noise(), first)
        self._basis: NullBasis | None = None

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
        A.comm.each(fill_random, A.domain.indices, _FIRST_SEED + seed, x)
        most = _TIMES_STEPS * solved.monitor.iterations + _MORE_STEPS
        monitor = Monitor(Journal(A.comm), Stopping(0, 0, most), 1)
        system = System(A, solved.b.zeros(), scaling.of(x, x), monitor, self._dtype, False)
        return Problem(system, scaling, _COSINE)

    def _can_gain(self, problem: Problem, floor: float) -> bool:
        """Whether z has not vanished, and its last run stopped well short of rounding."""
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
        return length(image) > max(_VANISHED / _SURELY, _SURELY * self.rounding) * size

    def basis(self) -> NullBasis | None:
        """Take samples until they span the null space. None if that is not affordable."""
        samples, comm, make = self._samples, self._samples.map.comm, self._samples.map.make
        while self._basis is None and (batch := self._affordable_batch()):
            have = samples[0].shape[1]
            count = min(batch, max(self.dimensions + 1 - have, 1 + int(_BATCH_GROWTH * have)))
            samples = make(lambda *both: np.hstack(both), samples, self._search(have, count))
            if have + count < self.dimensions:
                continue
            found = comm.agreed(np.vstack(np.linalg.eigh(gram_matrix(samples))))
            squares, noise = found[0].real, self._noise()
            real = squares > max(_SURELY * noise, _VANISHED) ** 2
            real &= squares > _GRAM_ROUNDING * squares[-1]
            self.dimensions = int(real.sum())
            # Samples span the space once one of them adds no direction.
            if self._residual < math.inf and not real.all():
                basis = make(np.matmul, samples, found[1:, real] / np.sqrt(squares[real]))
                noise *= _BASIS_NOISE / math.sqrt(squares[real].min(initial=1))
                self._basis = NullBasis(basis, self._solved.scaling, noise)
        return self._basis

    def _affordable_batch(self) -> int:
        """How many searches fit beside a basis; none if that is too large or takes too long."""
        (rows, columns), count = self._solved.system.A.shape, self.dimensions + 2
        numbers = self._room / self._dtype.itemsize - _COPIES * count * columns
        if self._residual == math.inf or columns * count**2 > _BASIS_WORK:
            return 0
        each = _LONG_VECTORS * rows + _SHORT_VECTORS * columns
        return int(np.clip(numbers / each, 0, WIDTHS[-1]))


def _stacked(lengths: Array, *iterates: Array) -> Array:
    return np.column_stack(iterates) * lengths[:, None]
