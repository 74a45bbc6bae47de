"""Applying the levels of a hierarchy."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from ...kernels.preconditioning import transfer
from ...kernels.preconditioning.strips import even_cuts
from ...kernels.team import strip_count
from ...operators.composed import Spare
from ...operators.vector import IndexMap, Vector
from ..steps import CycleStep, Stepwise, on_panels, prepared
from .prolongation import Prolongation

Array = np.ndarray
# The weights of ``Twice``: the step length between its two cycles, and a boost of their sum, since
# piecewise constant corrections are too short. No eigenvalue of a cycle times its matrix then
# exceeds the boost, and the cycle is positive definite while boost·step < 2.
_HERMITIAN_WEIGHTS = 1.45, 1.3
# Convection has complex eigenvalues. With the weights above, a strong swirl does not converge.
_OTHER_WEIGHTS = 1.3, 1.15
# An inverse is trusted if its norm leaves the singular values this many times above the noise.
_CLEAR_OF_NOISE = 100


class Smoother(Protocol):
    """See ``GaussSeidel``."""

    @property
    def nbytes(self) -> int: ...

    def down(self, r: Vector, x: Vector, rest: Vector) -> Iterator[CycleStep]: ...

    def up(
        self, r: Vector, x: Vector, rest: Vector, residual: Vector | None
    ) -> Iterator[CycleStep]: ...


class Level(Stepwise):
    """One cycle from this level down."""

    def __init__(
        self,
        index_map: IndexMap,
        smoother: Smoother,
        prolongations: list[Prolongation],
        coarser: Stepwise,
    ) -> None:
        super().__init__(index_map, index_map, float)
        self.smoother, self.prolongations, self.coarser = smoother, prolongations, coarser
        self._spares = Spare(index_map), Spare(coarser.range), Spare(coarser.range)
        #: For each kind of vector, the steps from ``rest`` to the coarse correction. They use only
        #: vectors of ours, so they are prepared once.
        self._below: dict[Any, list[CycleStep]] = {}

    def steps(self, r: Vector, x: Vector, residual: Vector | None = None) -> Iterator[CycleStep]:
        rest, coarse, correction = (spare.like(r) for spare in self._spares)
        if (kind := (r[0].shape[1:], r.dtype)) not in self._below:
            self._below[kind] = prepared(self._correct(rest, coarse, correction))
        yield from self.smoother.down(r, x, rest)
        yield from self._below[kind]
        for P, *own in zip(self.prolongations, correction, x, rest, strict=True):
            yield from on_panels(transfer.prolong, P.cuts, (P.aggregates, P.weights), *own)
        yield from self.smoother.up(r, x, rest, residual)

    def _correct(self, rest: Vector, coarse: Vector, correction: Vector) -> Iterator[CycleStep]:
        for P, *own in zip(self.prolongations, rest, coarse, strict=True):
            *members, batches = P.members
            yield from on_panels(transfer.restrict, batches, (*members, P.weights), *own)
        yield from self.coarser.steps(coarse, correction)


class Twice(Stepwise):
    """Two cycles, weighted by a fixed Chebyshev polynomial (Axelsson and Vassilevski, 1989).

    Plain aggregates need this to keep the steps from growing with the levels. Notay's K-cycle finds
    the weights by inner products instead. Fixed ones converge as fast, need no reductions, and keep
    the cycle linear, so that any Krylov method can use it, on many vectors at once.
    """

    def __init__(self, level: Level, hermitian: bool) -> None:
        super().__init__(level.range, level.range, float)
        self._step, self._boost = _HERMITIAN_WEIGHTS if hermitian else _OTHER_WEIGHTS
        self.level, self._spares = level, [Spare(level.range) for _ in range(2)]

    def steps(self, r: Vector, x: Vector) -> Iterator[CycleStep]:
        left, second = (spare.like(r) for spare in self._spares)
        step, weight = self._step, self._boost * self._step
        yield from self.level.steps(r, x, left)
        yield from _mixed(1 - step, r, step, left)
        yield from self.level.steps(left, second)
        yield from _mixed(weight, second, weight, x)


def _mixed(a: float, x: Vector, b: float, y: Vector) -> Iterator[CycleStep]:
    """y ← ax + by."""
    for source, target in zip(x, y, strict=True):
        cuts = even_cuts(source.size, count := strip_count(source.size))
        yield transfer.mix, count, cuts, a, source.reshape(-1), b, target.reshape(-1)


class Nothing(Stepwise):
    """What lies below a level that does not coarsen. It leaves the correction at zero."""

    def __init__(self, index_map: IndexMap) -> None:
        super().__init__(index_map, index_map, float)

    def steps(self, r: Vector, x: Vector) -> Iterator[CycleStep]:
        return iter(())


class Coarsest(Stepwise):
    """The pseudo-inverse of a small matrix that one part holds."""

    def __init__(self, index_map: IndexMap, A: sp.csr_array, bulk: Array, noise: float) -> None:
        """What is below the share ``noise`` of the diagonal ``bulk`` counts as zero."""
        super().__init__(index_map, index_map, A.dtype)
        root = np.where(bulk != 0, abs(bulk), 1) ** -0.5
        scaled = np.nan_to_num(root[:, None] * A.toarray() * root)
        self.inverse = np.ascontiguousarray(root[:, None] * _pseudo_inverse(scaled, noise) * root)

    def steps(self, r: Vector, x: Vector) -> Iterator[CycleStep]:
        cuts = even_cuts(len(self.inverse), strip_count(self.inverse.size))
        yield from on_panels(transfer.times_dense, cuts, (self.inverse,), r[0], x[0])


def _pseudo_inverse(A: Array, noise: float) -> Array:
    """An SVD is slow, so it runs only if a singular value may be near ``noise``."""
    with suppress(np.linalg.LinAlgError):
        if _CLEAR_OF_NOISE * noise * np.linalg.norm(inverse := np.linalg.inv(A)) < 1:
            return inverse
    return scipy.linalg.pinv(A, atol=noise, rtol=0)
