"""A better start for each of a sequence of solves, from how x changed in the last few.

In time stepping, each change is close to a combination of the changes before it. We take the
combination that leaves the least residual (Fischer, 1998). That often removes most of it, for about
the cost of one step.
"""

from collections import deque

import numpy as np

from ...kernels.vector import basis as sweeps
from ...kernels.vector.vectors import axpby
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..basis import Basis

#: The most directions that are kept. Each takes two vectors.
DIRECTIONS = 16
# A change adds a direction only if at least this share of it is new.
_NEW = 1e-4


class Trend:
    """Directions for x, whose images under A are orthonormal once their rows are weighted."""

    def __init__(self, A: LinOp, dtype: np.dtype, weights: Vector | None, capacity: int) -> None:
        self.A, self.dtype, self._weights, self._capacity = A, dtype, weights or 1, capacity
        # One more image makes room for the residual that is being projected.
        self._images = Basis(A.range, dtype, capacity + 1)
        self._directions, self._count = A.domain.zeros(dtype, capacity), 0
        #: In all parts together.
        self.nbytes = (2 * capacity + 1) * A.shape[0] * dtype.itemsize
        #: The latest changes of x, as combinations of the directions.
        self._changes: deque[np.ndarray] = deque(maxlen=3 * capacity // 4)

    def predict(self, x: Vector, r: Vector) -> bool:
        """Improve x, whose residual is r. Gives whether it changed. ``learn`` may follow."""
        comm, count = self.A.comm, self._count
        self._predicted = np.zeros(self._capacity, self.dtype)
        if count:
            comm.each(np.multiply, self._weights, r, self._images[count])
            self._predicted[:count] = self._images.components(count)
            comm.each(sweeps.subtract, self._directions, -self._predicted[:count], x)
        comm.each(np.copyto, self._directions.rows(count), x)
        return count > 0

    def learn(self, x: Vector) -> None:
        """Take in what the solve added to the prediction, and so ended with x."""
        comm, count, change = self.A.comm, self._count, self._predicted
        direction, image = self._directions.rows(count), self._images[count]
        comm.each(axpby, 1.0, x, -1.0, direction)
        self.A.apply(direction, image)
        comm.each(np.multiply, self._weights, image, image)
        known, length = self._images.extend(count)
        if not _NEW * np.linalg.norm(known) < length < np.inf:
            return  # What is new in it would be mostly rounding.
        if count:
            comm.each(sweeps.subtract, self._directions, known, direction)
        comm.each(np.multiply, direction, 1 / length, direction)
        change[: count + 1] += [*known, length]
        self._changes.append(change)
        self._count += 1
        if self._count == self._capacity:
            self._forget_the_oldest()

    def _forget_the_oldest(self) -> None:
        mixing, kept = np.linalg.qr(np.column_stack(self._changes))
        self._images.rotate(0, mixing)
        self.A.comm.each(sweeps.rotate, self._directions, mixing)
        self._count = len(kept)
        self._changes.extend(np.pad(kept, [(0, self._capacity - len(kept)), (0, 0)]).T)
