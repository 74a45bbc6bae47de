"""SciPy's Krylov methods for Ax = b."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

from ..api.creation import eye
from ..api.iterates import solve_showing_iterates
from ..api.partition import partition
from ..api.solve import solve
from ..blocks.machine import current_client
from ..solvers.stopping import Reason
from .handover import (
    is_count,
    is_matrix,
    is_tolerance,
    or_scipy,
    require,
    require_large_matrix,
    vector,
)

Array = np.ndarray
#: SciPy's kind, which is shown each iterate.
IterateCallback = Callable[[Array], Any] | None
# SciPy's ``info`` for a breakdown.
_BREAKDOWN = -10
# SciPy's defaults for GMRES: the steps in a cycle, and the most cycles for each row.
_RESTART, _CYCLES_A_ROW = 20, 10
# Where we refuse a matrix for these reasons, SciPy goes on, and often gets there.
_REFUSALS = Reason.NOT_HERMITIAN, Reason.NOT_POSITIVE_DEFINITE


@or_scipy
def cg(
    A: Any, b: Any, x0: Any = None, *, rtol: float = 1e-5, atol: float = 0.0,
    maxiter: int | None = None, M: Any = None, callback: IterateCallback = None,
) -> tuple[Array, int]:  # fmt: skip
    """As :func:`scipy.sparse.linalg.cg`."""
    return _solved("cg", A, b, x0, rtol, atol, maxiter, M, callback)


@or_scipy
def bicgstab(
    A: Any, b: Any, x0: Any = None, *, rtol: float = 1e-5, atol: float = 0.0,
    maxiter: int | None = None, M: Any = None, callback: IterateCallback = None,
) -> tuple[Array, int]:  # fmt: skip
    """As :func:`scipy.sparse.linalg.bicgstab`."""
    return _solved("bicgstab", A, b, x0, rtol, atol, maxiter, M, callback)


@or_scipy
def minres(
    A: Any, b: Any, x0: Any = None, *, rtol: float = 1e-5, shift: float = 0.0,
    maxiter: int | None = None, M: Any = None, callback: IterateCallback = None, show: bool = False,
    check: bool = False,
) -> tuple[Array, int]:  # fmt: skip
    """As :func:`scipy.sparse.linalg.minres`."""
    require(not (show or check), "show or check")
    require_large_matrix(A)
    if shift:
        A = (A if hasattr(A, "matvec") else partition(A)) - shift * eye(A.shape[0], dtype=A.dtype)
    return _solved("minres", A, b, x0, rtol, 0, maxiter, M, callback)


@or_scipy
def gmres(
    A: Any, b: Any, x0: Any = None, *, rtol: float = 1e-5, atol: float = 0.0,
    restart: int | None = None, maxiter: int | None = None, M: Any = None,
    callback: Callable[[Any], Any] | None = None, callback_type: str | None = None,
) -> tuple[Array, int]:  # fmt: skip
    """As :func:`scipy.sparse.linalg.gmres`. ``maxiter`` counts cycles."""
    require(callback is None and callback_type is None, "a callback")
    require_large_matrix(A)
    require(all(x is None or is_count(x) for x in (restart, maxiter)), "this restart or maxiter")
    restart = min(restart or _RESTART, A.shape[0])
    steps = (maxiter or _CYCLES_A_ROW * A.shape[0]) * restart
    x, info = _solved("gmres", A, b, x0, rtol, atol, steps, M, None, restart=restart)
    return x, math.ceil(info / restart) if info > 0 else info


def _solved(
    method: str, A: Any, b: Any, x0: Any, rtol: float, atol: float, maxiter: int | None, M: Any,
    callback: IterateCallback, **more: Any,
) -> tuple[Array, int]:  # fmt: skip
    require_large_matrix(A)
    require(is_tolerance(rtol) and is_tolerance(atol), "this tolerance")
    require(maxiter is None or is_count(maxiter), "this maxiter")
    require(M is None or getattr(M, "shape", None) == A.shape, "this shape of M")
    foreign = callback is not None or not (M is None or is_matrix(M))
    require(not foreign or current_client() is None, "a callback or an operator M on a cluster")
    b = vector(b, A.shape[0], "b")
    if isinstance(x0, str):
        require(x0 == "Mb" and (M is None or hasattr(M, "matvec") or sp.issparse(M)), "this x0")
        x0 = b if M is None else aslinearoperator(M).matvec(b)
    x0 = None if x0 is None else vector(x0, len(b), "x0")
    # SciPy's answer is in single precision only if b is too.
    b = b if b.dtype.kind in "fc" else b.astype(float)
    more |= {"x0": x0, "rtol": rtol, "atol": atol, "maxiter": maxiter}
    if callback is None:
        result = solve(A, b, method, M, check=False, **more)
    else:
        result = solve_showing_iterates(A, b, method, M, callback, **more)
    require(result.reason not in _REFUSALS, f"a matrix that is {result.reason}")
    if result.converged:
        return result.x.compute(), 0
    broken = result.reason in (Reason.BREAKDOWN, Reason.NAN)
    return result.x.compute(), _BREAKDOWN if broken else max(result.iterations, 1)
