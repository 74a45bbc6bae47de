"""Whether a matrix is Hermitian, from two products with random vectors."""

import math

import numpy as np

from ..kernels.vectors import dot_and_norm, fill_random, magnitude
from ..space import Space, Vector


def asymmetry(space: Space, dtype: np.dtype, weights: Vector | None = None) -> float:
    """About ‖B - Bᴴ‖ / ‖B‖ in the Frobenius norm, where B is A with ``weights`` on both sides."""
    x, y, image = (space.zeros("u", dtype) for _ in range(3))
    found, unit = [], 0.0
    for seed, vector in enumerate((x, y)):
        space.each(fill_random, space.indices("u"), seed, vector)
    for source, other in ((x, y), (y, x)):
        if weights is not None:
            source = Vector(space.each(np.multiply, weights, source), "u")
        space.multiply(source, image)
        if weights is not None:
            space.each(np.multiply, weights, image, image)
        unit = unit or space.largest(magnitude, image) or 1.0
        space.each(np.divide, image, unit, image)
        found.append(space.total(dot_and_norm, image, other))
    (forth, first), (back, second) = found
    return abs(forth - back.conjugate()) / (math.sqrt((first + second).real) or 1)


def rounding(space: Space, dtype: np.dtype) -> float:
    """The asymmetry that rounding explains, in the matrix's values or in working with them."""
    kinds = [dtype, space.dtype] if space.dtype.kind in "fc" else [dtype]
    return max(1e-12, 50 * max(float(np.finfo(kind).eps) for kind in kinds))
