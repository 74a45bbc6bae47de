"""Eigenpairs, singular triplets and principal components: Lanczos, then a check of the answer.

All work is in double precision, and results are cast to ``dtype``. The last step is a small dense
problem in the space that Lanczos found, so singular values do not come from their squares.
"""

from typing import Any

import numpy as np

from ..errors import InputError
from ..kernels.basis import rotate
from ..kernels.vectors import axpby
from ..space import Side, Space, Vector
from .basis import Basis
from .lanczos import FLOOR, Lanczos, Wanted
from .scaling import Centred, Scaled
from .stopping import Reason
from .symmetry import asymmetry, rounding

Array = np.ndarray


def eigenpairs(wanted: Wanted, dtype: np.dtype, space: Space) -> dict[str, Any]:
    k, wide = wanted.k, np.result_type(dtype, np.float64)
    matrix, skew = Scaled(space, wide), asymmetry(space, wide)
    if skew > rounding(space, wide):
        raise InputError(
            f"eigsh needs a symmetric or Hermitian matrix, but ‖A - Aᴴ‖ is about {skew:.1g}·‖A‖; "
            "use (A + A.H) / 2 if that is rounding, or else svds"
        )
    lanczos = Lanczos(space, matrix.forward, "u", wide, wanted, gram=False)
    reason, basis = lanczos.run(), lanczos.basis
    if reason is Reason.STALL:
        return {"reason": reason}
    vectors, images = basis.vectors.rows(slice(k)), basis.vectors.rows(slice(k, 2 * k))
    for i in range(k):
        matrix.forward(basis[i], basis[k + i])
    projected = space.total(lambda v, w: v.conj() @ w.T, vectors, images)
    found = space.agreed(np.vstack(np.linalg.eigh(np.nan_to_num(projected))))
    values = found[0].real
    for rows in (vectors, images):
        space.each(rotate, rows, found[1:])
    squares = [space.total(axpby, -values[i], basis[i], 1.0, basis[k + i]) for i in range(k)]
    floor = max(FLOOR, 30 * skew) * lanczos.norm
    outcome = _outcome(
        space, reason, squares, np.maximum(wanted.rtol * abs(values), floor), matrix.factor
    )
    vectors = _finished(space, vectors, _signs(space, vectors), dtype)
    return {**outcome, "values": values / matrix.factor, "vectors": vectors}


def singular_triplets(wanted: Wanted, dtype: np.dtype, space: Space) -> dict[str, Any]:
    matrix = Scaled(space, np.result_type(dtype, np.float64))
    outcome, u, values, v = _triplets(space, matrix, wanted, dtype, matrix.factor)
    signs = _signs(space, v)
    u, v = (_finished(space, x, signs, dtype) for x in (u, v))
    return {**outcome, "u": u, "values": values / matrix.factor, "v": v}


def principal_components(
    wanted: Wanted, dtype: np.dtype, standardise: bool, space: Space
) -> dict[str, Any]:
    matrix = Centred(space, np.dtype(np.float64), standardise)
    outcome, u, values, v = _triplets(space, matrix, wanted, dtype, matrix.unit)
    signs = _signs(space, v)
    return {
        **outcome,
        "scores": _finished(space, u, signs * values / matrix.unit, dtype),
        "components": _finished(space, v, signs, dtype),
        "values": values / matrix.unit,
        "ratios": values**2 / (matrix.squared or 1),
        "mean": Vector(((mean / matrix.factor).astype(dtype) for mean in matrix.mean), "v"),
        "scale": Vector((scale.astype(dtype) for scale in matrix.scale), "v"),
    }


def _triplets(
    space: Space, matrix: Scaled, wanted: Wanted, dtype: np.dtype, unit: float
) -> tuple[dict[str, Any], Vector, Array, Vector]:
    """Lanczos runs on AᴴA or AAᴴ, whichever is smaller."""
    k, wide, tall = wanted.k, np.result_type(dtype, np.float64), space.shape[0] >= space.shape[1]
    sides: list[Side] = ["v", "u"] if tall else ["u", "v"]
    there, back = (matrix.forward, matrix.adjoint) if tall else (matrix.adjoint, matrix.forward)
    long = Basis(space, sides[1], wide, k)

    def gram(x: Vector, y: Vector) -> None:
        there(x, long[0])
        back(long[0], y)

    lanczos = Lanczos(space, gram, sides[0], wide, wanted, gram=True)
    reason, short, triangle = lanczos.run(), lanczos.basis, np.zeros((k, k), wide)
    for i in range(k):
        there(short[i], long[i])
        triangle[:i, i], triangle[i, i] = long.extend(i)
        if not triangle[i, i]:
            long.extend_randomly(i, i)
    left, values, right = np.linalg.svd(np.nan_to_num(triangle))
    found = space.agreed(np.vstack([values, left, right.conj().T]))
    values = found[0].real
    long.rotate(0, found[1 : k + 1])
    short.rotate(0, found[k + 1 :])
    # Lanczos has bounded each residual. One product checks a random mixture of them all, where
    # k products would add a tenth to the work.
    weights, mixture = np.random.default_rng(0).uniform(0.5, 1, k) / k, long[0].zeros()
    long.combine(weights, mixture)
    back(mixture, short[k])
    short.combine(weights * values, short[k + 1])
    squares = [space.total(axpby, -1.0, short[k + 1], 1.0, short[k])]
    tolerance = max(wanted.rtol, 100 * FLOOR) * values[0] + matrix.noise
    u, v = (long.vectors, short.vectors.rows(slice(k)))[:: 1 if tall else -1]
    return _outcome(space, reason, squares, np.array([tolerance]), unit), u, values, v


def _outcome(
    space: Space, reason: Reason, squares: list[float], tolerances: Array, unit: float
) -> dict[str, Any]:
    residuals = np.sqrt(squares)
    if reason is Reason.CONVERGED and not (residuals <= tolerances).all():
        reason = Reason.STAGNATION
    worst = np.argmax(residuals - tolerances)
    return {
        "reason": reason,
        "history": space.history,
        "residual": residuals[worst] / unit,
        "tolerance": tolerances[worst] / unit,
    }


def _signs(space: Space, vectors: Vector) -> Array:
    """Makes each vector's largest entry positive, as scikit-learn does."""
    above, below = space.largest(_reach, vectors)
    return np.where(above >= below, 1.0, -1.0)


def _reach(rows: Array) -> Array:
    return np.array([rows.real.max(axis=1, initial=0), -rows.real.min(axis=1, initial=0)])


def _finished(space: Space, vectors: Vector, factors: Array, dtype: np.dtype) -> Vector:
    """Scaled, and as ``dtype``. A view is copied, so that the rest of its basis can be freed."""
    space.each(np.multiply, vectors, factors[:, None], vectors)
    return Vector(
        (rows.astype(dtype, copy=rows.base is not None) for rows in vectors), vectors.side
    )
