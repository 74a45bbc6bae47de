"""Least squares with few columns, from the R factor of [A b], in one pass."""

from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from ..algebra import qr
from ..blocks.budget import allowance
from ..kernels.dense.householder import triangle
from ..kernels.dense.shortest_minimiser import nearest_minimiser
from ..kernels.summaries.statistics import Length
from ..matrix import Matrix, asmatrix
from ..matrix.inputs import labels_along
from ..matrix.remembered import labelled
from ..solvers.stopping import Reason, Stopping
from .result import Result, conclude
from .right_hand_side import RightHandSide

Array = np.ndarray
# A factorisation of under this many nanoseconds is always chosen.
_QUICK = 2e8
# Rough nanoseconds for each entry in one step of LSQR.
_STEP = 2.0
# Ordinary tables take LSQR about as many steps as they have columns, up to this.
_STEPS = 500
# Rough nanoseconds for each entry of the table in QR: to read it, and for each column.
_READ, _REFLECT = 2.0, 0.1
# The roundings that a column may gather: in the data, and for each reflection of the factorisation.
_DATA_ROUNDINGS, _QR_ROUNDINGS = 2, 4


class Minimiser(NamedTuple):
    #: A column for each of b's. It is NaN if that column or A is not finite.
    x: Array
    #: ‖b - Ax‖ and ‖b‖, for each column of b.
    residuals: Array
    b_norms: Array


def has_few_columns(A: Matrix, count: int, dtype: np.dtype) -> bool:
    """Whether ``minimiser`` fits the budget for ``count`` columns of b, and beats iterating."""
    (rows, columns), wide = A.shape, np.result_type(dtype, float)
    width = columns + count
    if not rows or not columns or qr.least_room(width, wide) > allowance():
        return False
    cost = rows * width * (_READ + _REFLECT * width) + width**3
    return cost < max(_QUICK, count * min(columns, _STEPS) * _STEP * A.blocks.entries)


def by_factoring(
    A: Matrix, rhs: RightHandSide, damp: float, stopping: Stopping, check: bool
) -> Result:
    """The ``minimiser`` as the result of a method that took no steps."""
    b = rhs.vectors["b"]
    found = minimiser(A, b, damp, rhs.vectors.get("x0"), rhs.dtype)
    ended = [
        {"first": k, "end": k + 1, "stages": [], "residual": residual, "b_norm": b_norm}
        | {"tolerance": max(stopping.rtol * b_norm, stopping.atol)}
        | {"reason": Reason.CONVERGED if np.isfinite(residual) else Reason.NAN}
        for k, (residual, b_norm) in enumerate(zip(found.residuals, found.b_norms, strict=True))
    ]
    x = da.from_array(found.x if b.ndim == 2 else found.x[:, 0], name=False)
    x = labelled(x, labels_along(A, 1).read())
    reason = Reason.CONVERGED if np.isfinite(found.residuals).all() else Reason.NAN
    outcome = {"x": x, "ended": ended, "reason": reason, "history": found.residuals}
    return conclude(outcome, "qr", check)


def minimiser(A: Matrix, b: Any, damp: float, x0: Any, dtype: np.dtype) -> Minimiser:
    """Of the x that minimise ‖b - Ax‖² + damp²‖x‖², the nearest to ``x0``, or else the shortest."""
    (rows, columns), wide = A.shape, np.result_type(dtype, float)
    b = asmatrix(b[:, None] if b.ndim == 1 else b)
    r = _joint_triangle(A, b, wide)
    shape = columns, b.shape[1]
    start = np.zeros(shape) if x0 is None else np.asarray(x0).reshape(shape)
    finite = np.isfinite(r[:, columns:]).all(axis=0) & np.isfinite(start).all(axis=0)
    x = np.full(shape, np.nan, dtype)
    if finite.any() and np.isfinite(r[:, :columns]).all():
        damped = np.hstack([r[:, :columns], r[:, columns:][:, finite]])
        if damp:
            damped = triangle([np.vstack([damped, damp * np.eye(columns, damped.shape[1])])], wide)
        left, right = damped[:columns, :columns], damped[:columns, columns:]
        noise = _noise(A.dtype, rows, columns)
        x[:, finite] = nearest_minimiser(left, right, start[:, finite], noise)
    # Q has orthonormal columns, so these are the norms of b - Ax and b themselves.
    with np.errstate(invalid="ignore"):
        sides = r[:, columns:] - r[:, :columns] @ x, r[:, columns:]
    return Minimiser(x, *(Length(np.dtype(float)).of(side, 0, 0) for side in sides))


def _joint_triangle(A: Matrix, b: Matrix, dtype: np.dtype) -> Array:
    """R of [A b]. Where a column of b is not finite, only that column of R is NaN."""
    r, columns = Matrix(qr.triangle([A.blocks, b.blocks], dtype)).compute(), A.shape[1]
    if np.isfinite(r[:, :-1]).all() or not np.isfinite(r[:, :columns]).all():
        return r
    # A reflection spreads NaN to the columns after its own, so factor again without those of b.
    finite = np.isfinite(b.to_dense()).all(axis=0).compute()
    without = Matrix(qr.triangle([A.blocks, b[:, finite].blocks], dtype)).compute()
    r = np.full((len(without), r.shape[1]), np.nan, dtype)
    r[:, np.r_[np.ones(columns, bool), finite]] = without
    return r


def _noise(dtype: np.dtype, rows: int, columns: int) -> float:
    """How far rounding, in the data or in the factorisation, moves a column of length 1."""
    given = np.finfo(dtype).eps if dtype.kind in "fc" else 0
    factoring = _QR_ROUNDINGS * float(np.finfo(float).eps) * (columns + rows**0.5)
    return max(_DATA_ROUNDINGS * float(given), factoring)
