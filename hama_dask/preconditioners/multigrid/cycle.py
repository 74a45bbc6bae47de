"""Applying the levels of a hierarchy."""

from contextlib import suppress
from typing import Protocol

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from ...kernels.formats.panels import panels
from ...kernels.preconditioning import gauss_seidel
from ...kernels.vector.vectors import combine
from ...operators.composed import Spare
from ...operators.linop import LinOp
from ...operators.vector import IndexMap, Vector
from .prolongation import Prolongation

Array = np.ndarray
# Piecewise constant corrections are too short, so they are boosted. The boost is then the largest
# eigenvalue of a cycle times its matrix, and the cycle positive definite while boost·step < 2.
# These are the step and the boost. Convection takes less, since its corrections overshoot.
_WEIGHTS = {True: (1.45, 1.3), False: (1.3, 1.15)}


class Smoother(Protocol):
    """See ``GaussSeidel``."""

    @property
    def nbytes(self) -> int: ...

    def down(self, r: Vector, x: Vector, rest: Vector) -> None: ...

    def up(self, r: Vector, x: Vector, rest: Vector, residual: Vector | None) -> None: ...


class Level(LinOp):
    """One cycle from this level down. It takes one vector, or several as columns."""

    def __init__(
        self,
        index_map: IndexMap,
        smoother: Smoother,
        prolongations: list[Prolongation],
        coarser: LinOp | None,
    ) -> None:
        super().__init__(index_map, index_map, float)
        self.smoother, self.prolongations, self.coarser = smoother, prolongations, coarser
        self._rest = Spare(index_map)
        self._coarse = [Spare(coarser.range) for _ in range(2)] if coarser else []

    def apply(self, r: Vector, x: Vector, residual: Vector | None = None) -> None:
        rest = self._rest.like(r)
        self.smoother.down(r, x, rest)
        if self.coarser is None:
            self.comm.each(np.ndarray.fill, rest, 0)
        else:
            coarse, correction = (spare.like(r) for spare in self._coarse)
            for P, source, target in zip(self.prolongations, rest, coarse, strict=True):
                for pair in panels(source, target):
                    gauss_seidel.restrict(P.aggregates, P.weights, len(target), *pair)
            self.coarser.apply(coarse, correction)
            for P, source, target in zip(self.prolongations, correction, x, strict=True):
                for pair in panels(source, target):
                    gauss_seidel.prolong(P.aggregates, P.weights, *pair)
        self.smoother.up(r, x, rest, residual)


class Twice(LinOp):
    """Two cycles, weighted by a fixed Chebyshev polynomial (Axelsson and Vassilevski, 1989).

    Plain aggregates need this to keep the steps from growing with the levels. Notay's K-cycle finds
    the weights by inner products instead. Fixed ones converge as fast, need no reductions, and keep
    the cycle linear, so that any Krylov method can use it, on many vectors at once.
    """

    def __init__(self, level: Level, hermitian: bool) -> None:
        super().__init__(level.range, level.range, float)
        self._step, self._boost = _WEIGHTS[hermitian]
        self.level, self._spares = level, [Spare(level.range) for _ in range(2)]

    def apply(self, r: Vector, x: Vector) -> None:
        left, second = (spare.like(r) for spare in self._spares)
        step, weight = self._step, self._boost * self._step
        self.level.apply(r, x, left)
        for given, own in zip(r, left, strict=True):
            combine(1 - step, given.reshape(-1), step, own.reshape(-1))
        self.level.apply(left, second)
        for change, own in zip(second, x, strict=True):
            combine(weight, change.reshape(-1), weight, own.reshape(-1))


class Coarsest(LinOp):
    """The pseudo-inverse of a small matrix that one part holds."""

    def __init__(self, index_map: IndexMap, A: sp.csr_array, bulk: Array, noise: float) -> None:
        """What is below the share ``noise`` of the diagonal ``bulk`` counts as zero."""
        super().__init__(index_map, index_map, A.dtype)
        root = np.where(bulk > 0, bulk, 1) ** -0.5
        scaled = np.nan_to_num(root[:, None] * A.toarray() * root)
        self.inverse = root[:, None] * _pseudo_inverse(scaled, noise) * root

    def apply(self, x: Vector, y: Vector) -> None:
        np.matmul(self.inverse, x[0], out=y[0])


def _pseudo_inverse(A: Array, noise: float) -> Array:
    """An SVD is slow, so it runs only if a singular value may be near ``noise``."""
    with suppress(np.linalg.LinAlgError):
        if 100 * noise * np.linalg.norm(inverse := np.linalg.inv(A)) < 1:
            return inverse
    return scipy.linalg.pinv(A, atol=noise, rtol=0)
