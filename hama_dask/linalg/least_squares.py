"""SciPy's least squares by iteration."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..api.least_squares import lstsq
from ..api.norm import norm
from ..matrix import Matrix, asmatrix
from .handover import is_count, is_tolerance, or_scipy, require, require_large_matrix, vector

Array = np.ndarray
# SciPy's default ``conlim``. Any other is meant to regularise, which only SciPy's iterates do.
_CONLIM = 1e8
# SciPy's ``istop``: x = 0 is exact; Ax = b is solved; the residual is least; neither is so yet.
_ZERO, _SOLVED, _LEAST, _LIMIT = 0, 1, 2, 7


class _Fit(NamedTuple):
    x: Array
    istop: int
    steps: int
    #: ‖b - Ax‖, and that with the damping term.
    residual: float
    damped: float
    #: ‖Aᴴr‖ and the Frobenius norm of A, both with the damping.
    gradient: float
    size: float


@or_scipy
def lsqr(
    A: Any, b: Any, damp: float = 0.0, atol: float = 1e-6, btol: float = 1e-6,
    conlim: float = _CONLIM, iter_lim: int | None = None, show: bool = False,
    calc_var: bool = False, x0: Any = None,
) -> tuple[Any, ...]:  # fmt: skip
    """As :func:`scipy.sparse.linalg.lsqr`, but ``acond`` is NaN."""
    require(not (show or calc_var), "show or calc_var")
    fit = _fit(A, b, damp, atol, btol, conlim, iter_lim, x0)
    lengths = fit.residual, fit.damped, fit.size, math.nan, fit.gradient, np.linalg.norm(fit.x)
    return fit.x, fit.istop, fit.steps, *lengths, np.zeros(len(fit.x))


@or_scipy
def lsmr(
    A: Any, b: Any, damp: float = 0.0, atol: float = 1e-6, btol: float = 1e-6,
    conlim: float = _CONLIM, maxiter: int | None = None, show: bool = False, x0: Any = None,
) -> tuple[Any, ...]:  # fmt: skip
    """As :func:`scipy.sparse.linalg.lsmr`, but the steps are LSQR's, and ``conda`` is NaN."""
    require(not show, "show")
    fit = _fit(A, b, damp, atol, btol, conlim, maxiter, x0)
    lengths = fit.damped, fit.gradient, fit.size, math.nan, np.linalg.norm(fit.x)
    return fit.x, fit.istop, fit.steps, *lengths


def _fit(
    A: Any, b: Any, damp: float, atol: float, btol: float, conlim: float, maxiter: int | None,
    x0: Any,
) -> _Fit:  # fmt: skip
    require_large_matrix(A, square=False)
    require(all(map(is_tolerance, (damp, atol, btol))), "this damp or tolerance")
    require(conlim == _CONLIM and (maxiter is None or is_count(maxiter)), "conlim, or this limit")
    A = A if hasattr(A, "matvec") else asmatrix(A)
    b = vector(b, A.shape[0], "b")
    b = b.astype(np.result_type(b, float))
    start = 0 if x0 is None else vector(x0, A.shape[1], "x0")
    # SciPy damps the step from x0, and not x itself.
    left = b if x0 is None else b - np.asarray(A @ start)
    rtol = min(atol, btol)
    solved = rtol * float(np.linalg.norm(b))
    result = lstsq(A, left, damp, rtol=rtol, atol=solved, maxiter=maxiter, check=False)
    step = result.x.compute()
    r = left - np.asarray(A @ step)
    residual, gradient = np.linalg.norm(r), np.asarray(r.conj() @ A).conj() - damp**2 * step
    damped = math.hypot(residual, damp * np.linalg.norm(step))
    size = float(norm(A)) if isinstance(A, Matrix) else math.nan
    size = math.hypot(size, damp * math.sqrt(len(step)))
    istop = _SOLVED if damped <= max(solved, result.tolerance) else _LEAST
    istop = _LIMIT if not result.converged else istop if step.any() else _ZERO
    lengths = float(residual), damped, float(np.linalg.norm(gradient)), size
    return _Fit(start + step, istop, result.iterations, *lengths)
