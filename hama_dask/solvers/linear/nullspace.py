"""Known null spaces of singular systems: the caller's, or the constant vector."""

import math
from collections.abc import Callable

import numpy as np

from ...errors import InputError
from ...kernels.vector.vectors import axpy, dot, magnitude, squared_norm
from ...operators.composed import Spare
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..basis import Basis
from .analysis import Analysis

Array = np.ndarray
# The caller's vectors may have been computed, or rounded to single precision.
_GIVEN = 1e-5
# One row in so many is tried first, which settles it for most matrices.
_SAMPLED = 101


class NullSpace:
    """Orthonormal bases of the vectors that A takes to zero, and of those that Aᴴ does."""

    def __init__(self, right: list[Vector], left: list[Vector], given: bool) -> None:
        #: ``left`` is empty where it is not known.
        self.right, self.left, self.given = right, left, given

    @classmethod
    def find(
        cls, analysis: Analysis, given: Vector | str | None, examine: Callable[[], None]
    ) -> "NullSpace | None":
        """``given`` is "constant" or vectors, one a row. Without it, the constant is tried.

        ``examine`` completes the analysis, and is called only if there is a null space.
        """
        A, dtype = analysis.A, analysis.dtype
        if isinstance(given, Vector):
            dtype = np.result_type(dtype, given.dtype)
            right = _orthonormal([given.rows(i).astype(dtype) for i in range(len(given[0]))])
        elif given or (analysis.maybe_singular and A.has_entries and A.shape[0] > 1):
            right = [A.domain.zeros(dtype)]
            A.comm.each(np.ndarray.fill, right[0], 1 / math.sqrt(A.shape[0] or 1))
        else:
            return None
        rounding = float(np.finfo(A.dtype if A.dtype.kind in "fc" else float).eps)
        share = _GIVEN if given is not None else rounding
        for number, vector in enumerate(right):
            if not _vanishes(analysis, vector, share, adjoint=False):
                if given is None:
                    return None
                which = "the constant vector" if isinstance(given, str) else f"column {number}"
                raise InputError(f"nullspace is wrong: A times {which} is not zero")
        examine()
        left = right
        if analysis.weights is not None:
            left = _orthonormal([A.range.make(np.multiply, analysis.weights, v) for v in right])
        if not analysis.hermitian:
            known = A.has_adjoint and all(_vanishes(analysis, v, 4 * share, True) for v in left)
            left = left if known else []
        return cls(right, left, given is not None)


def remove(basis: list[Vector], x: Vector) -> float:
    """Take x's components along an orthonormal basis out of it. Gives their length."""
    comm, length = x.map.comm, 0.0
    for vector in basis:
        component = comm.total(dot, vector, x)
        comm.each(axpy, -component, vector, x)
        length = math.hypot(length, abs(component))
    return length


class Projected(LinOp):
    """A made exactly singular, where rounding in its entries or in the null space spoils that."""

    def __init__(self, A: LinOp, null: NullSpace) -> None:
        super().__init__(A.range, A.domain, A.dtype)
        self.A, self.null, self._spare = A, null, Spare(A.domain)

    def apply(self, x: Vector, y: Vector) -> None:
        if self.null.given:
            self.comm.each(np.copyto, x_copy := self._spare.like(x), x)
            remove(self.null.right, x := x_copy)
        self.A.apply(x, y)
        remove(self.null.left, y)


def _orthonormal(vectors: list[Vector]) -> list[Vector]:
    if not vectors:
        return []
    basis, count = Basis(vectors[0].map, vectors[0].dtype, len(vectors)), 0
    for vector in vectors:
        vector.map.comm.each(np.copyto, basis[count], vector)
        components, length = basis.extend(count)
        if not math.isfinite(length):
            raise InputError("nullspace holds NaN or infinity")
        count += length > 1e-10 * float(np.linalg.norm(components))
    return [basis[i] for i in range(count)]


def _vanishes(analysis: Analysis, x: Vector, share: float, adjoint: bool) -> bool:
    """Whether Ax, or Aᴴx, is at most about ``share`` of the terms that it adds up."""
    A, comm, image = analysis.A, analysis.comm, x.zeros()
    (A.apply_adjoint if adjoint else A.apply)(x, image)
    if analysis.sums is None:
        A.apply(x.map.make(lambda own, i: own * np.cos(i), x, x.map.indices), other := x.zeros())
        return comm.total(squared_norm, image) <= share**2 * comm.total(squared_norm, other)
    share *= comm.largest(magnitude, x)

    def over_bound(image: Array, sums: Array) -> tuple[float, float]:
        ratios = image / np.where(sums > 0, sums * share, 1)
        return float(np.count_nonzero(~(abs(ratios) <= 4))), float(ratios.real.sum())

    if comm.total(lambda a, b: over_bound(a[::_SAMPLED], b[::_SAMPLED])[0], image, analysis.sums):
        return False
    # Rounding errors differ in sign, where a small shift of the diagonal does not.
    beyond, bias = comm.total(over_bound, image, analysis.sums)
    return not beyond and abs(bias) <= 0.5 * A.shape[0] + 4
