"""Whether a matrix, or a pair of its blocks, is Hermitian, from products with random vectors."""

import math

import numpy as np

from ..kernels.vector.vectors import dot, dot_and_norm, fill_random, magnitude
from ..operators.linop import LinOp
from ..operators.vector import Vector


def asymmetry(A: LinOp, dtype: np.dtype, weights: Vector | None = None) -> float:
    """About ‖B - Bᴴ‖ / ‖B‖ in the Frobenius norm, where B is A with ``weights`` on both sides."""
    x, y, image = (A.range.zeros(dtype) for _ in range(3))
    found, unit = [], 0.0
    for seed, vector in enumerate((x, y)):
        A.comm.each(fill_random, A.range.indices, seed, vector)
    for source, other in ((x, y), (y, x)):
        if weights is not None:
            source = A.range.make(np.multiply, weights, source)
        A.apply(source, image)
        if weights is not None:
            A.comm.each(np.multiply, weights, image, image)
        unit = unit or A.comm.largest(magnitude, image) or 1.0
        A.comm.each(np.divide, image, unit, image)
        found.append(A.comm.total(dot_and_norm, image, other))
    (forth, first), (back, second) = found
    return abs(forth - back.conjugate()) / (math.sqrt((first + second).real) or 1)


def mirror_factor(A: LinOp, dtype: np.dtype, first: Vector, second: Vector) -> float | None:
    """The real c for which A₂₁ = c·A₁₂ᴴ, if there is one.

    ``first`` and ``second`` hold weights for the rows of their block, and zeros for all others.
    """
    x, y, image = (A.range.zeros(dtype) for _ in range(3))
    factors = []
    for seed in 0, 2:
        for offset, (vector, weights) in enumerate(((x, first), (y, second))):
            A.comm.each(fill_random, A.range.indices, seed + offset, vector)
            A.comm.each(np.multiply, weights, vector, vector)
        A.apply(x, image)
        below = A.comm.total(dot, y, image)
        A.apply(y, image)
        factors.append(below / (A.comm.total(dot, image, x) or math.nan))
    factor = factors[0].real
    return factor if abs(factors[1] - factor) < 1e-3 * abs(factor) else None


def rounding(A: LinOp, dtype: np.dtype) -> float:
    """The asymmetry that rounding explains, in the matrix's values or in working with them."""
    kinds = [dtype, A.dtype] if A.dtype.kind in "fc" else [dtype]
    return max(1e-12, 50 * max(float(np.finfo(kind).eps) for kind in kinds))
