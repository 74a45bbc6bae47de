"""Singular triplets and principal components: Lanczos, then a check of the answer.

All work is in double precision, and results are cast to ``dtype``. The last step is a small dense
problem in the space that Lanczos found, so singular values do not come from their squares.
"""

import math
from typing import Any

import numpy as np

from ...kernels.python_strips import map_stretches
from ...kernels.vector.vectors import axpby
from ...operators.dist_matrix import DistMatrix
from ...operators.journal import Journal
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..basis import Basis
from ..scaling.safe_range import Scaled
from ..stopping import Reason
from .centred import Centred
from .lanczos import Lanczos
from .request import Wanted
from .rounds import CHECKED_FLOOR, product_cost

Array = np.ndarray


def singular_triplets(
    wanted: Wanted, dtype: np.dtype, journal: Journal, A: LinOp
) -> dict[str, Any]:
    matrix = Scaled(A, np.result_type(dtype, np.float64))
    outcome, u, values, v = _triplets(journal, matrix, wanted, dtype, matrix.factor)
    signs = signs_of(v)
    u, v = (finished(x, signs, dtype) for x in (u, v))
    return {**outcome, "u": u, "values": values / matrix.factor, "v": v}


def principal_components(
    wanted: Wanted, dtype: np.dtype, standardise: bool, journal: Journal, A: DistMatrix
) -> dict[str, Any]:
    matrix = Centred(A, np.dtype(np.float64), standardise)
    outcome, u, values, v = _triplets(journal, matrix, wanted, dtype, matrix.unit)
    signs = signs_of(v)
    return {
        **outcome,
        "scores": finished(u, signs * values / matrix.unit, dtype),
        "components": finished(v, signs, dtype),
        "values": values / matrix.unit,
        "ratios": values**2 / (matrix.squared or 1),
        "mean": Vector(((mean / matrix.factor).astype(dtype) for mean in matrix.mean), A.domain),
        "scale": matrix.scale.astype(dtype),
    }


def _triplets(
    journal: Journal, matrix: Scaled, wanted: Wanted, dtype: np.dtype, unit: float
) -> tuple[dict[str, Any], Vector, Array, Vector]:
    """Lanczos runs on AᴴA or AAᴴ, whichever is smaller."""
    k, wide, tall = wanted.k, np.result_type(dtype, np.float64), matrix.shape[0] >= matrix.shape[1]
    comm, sides = matrix.comm, (matrix.domain, matrix.range)[:: 1 if tall else -1]
    there, back = (
        (matrix.apply, matrix.apply_adjoint) if tall else (matrix.apply_adjoint, matrix.apply)
    )
    long = Basis(sides[1], wide, k, padded=False)

    def gram(x: Vector, y: Vector) -> None:
        there(x, long[0])
        back(long[0], y)

    cost = 2 * product_cost(matrix)
    short, triangle = Basis(sides[0], wide, wanted.capacity), np.zeros((k, k), wide)
    reason = Lanczos(journal, gram, short, wanted, cost, gram=True).run()
    for i in range(k):
        there(short[i], long[i])
        triangle[:i, i], triangle[i, i] = long.extend(i)
        if not triangle[i, i]:
            long.extend_randomly(i, i)
    left, values, right = np.linalg.svd(np.nan_to_num(triangle))
    found = comm.agreed(np.vstack([values, left, right.conj().T]))
    values = found[0].real
    long.rotate(0, found[1 : k + 1])
    short.rotate(0, found[k + 1 :])
    # Lanczos has bounded each residual. One product checks a random mixture of them all, where
    # k products would add a tenth to the work.
    weights, mixture = np.random.default_rng(0).uniform(0.5, 1, k) / k, long[0].zeros()
    long.combine(weights, mixture)
    back(mixture, short[k])
    short.combine(weights * values, short[k + 1])
    residual = math.sqrt(comm.total(axpby, -1.0, short[k + 1], 1.0, short[k]))
    tolerance = max(wanted.rtol, CHECKED_FLOOR) * values[0] + matrix.noise
    if reason is Reason.CONVERGED and not residual <= tolerance:
        reason = Reason.STAGNATION
    outcome: dict[str, Any] = {"reason": reason, "history": journal.history}
    outcome |= {"residual": residual / unit, "tolerance": tolerance / unit}
    u, v = (long.vectors, short.vectors.rows(slice(k)))[:: 1 if tall else -1]
    return outcome, u, values, v


def signs_of(vectors: Vector) -> Array:
    """Makes each vector's largest entry positive, as scikit-learn does."""
    above, below = vectors.map.comm.largest(_reach, vectors)
    return np.where(above >= below, 1.0, -1.0)


def _reach(rows: Array) -> Array:
    def of(span: slice) -> Array:
        part = rows[:, span].real
        return np.array([part.max(axis=1, initial=0), -part.min(axis=1, initial=0)])

    return np.max(map_stretches(of, *rows.shape[::-1]), axis=0)


def finished(vectors: Vector, factors: Array, dtype: np.dtype) -> Vector:
    """Scaled, and as ``dtype``. A view is copied, so that the rest of its basis can be freed."""
    for i, factor in enumerate(factors.tolist()):
        if factor != 1:
            vectors.map.comm.each(np.multiply, row := vectors.rows(i), factor, row)
    return Vector((rows.astype(dtype, copy=rows.base is not None) for rows in vectors), vectors.map)
