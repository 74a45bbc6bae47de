"""SciPy's eigensolvers."""

from collections.abc import Callable
from typing import Any

import dask
import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator

from ..api.eigs import eigs as general_pairs
from ..api.eigsh import eigsh as hermitian_pairs
from ..blocks.machine import current_client
from ..errors import ConvergenceError
from .handover import is_count, is_matrix, is_ordinary, is_tolerance, or_scipy, require, vector

Array = np.ndarray
# SciPy's default ``ncv`` is 2k + 1, but at least this.
_LEAST_NCV = 20


@or_scipy
def eigsh(
    A: Any, k: int = 6, M: Any = None, sigma: Any = None, which: str = "LM", v0: Any = None,
    ncv: int | None = None, maxiter: int | None = None, tol: float = 0,
    return_eigenvectors: bool = True, Minv: Any = None, OPinv: Any = None, mode: str = "normal",
    rng: Any = None,
) -> Any:  # fmt: skip
    """As :func:`scipy.sparse.linalg.eigsh`. Repeated values are all found."""
    _require_pencil(A, k, 1, M, sigma, which, Minv, OPinv)
    require(which in ("LM", "LA", "SA", "SM"), f"which={which!r}")
    require(mode == "normal" or (mode == "buckling" and M is not None and sigma), f"{mode=}")
    require(sigma is None or not np.iscomplexobj(sigma), "a complex sigma")
    v0 = None if v0 is None else vector(v0, A.shape[0], "v0")
    options = limits(A, k, ncv, maxiter, tol, rng)
    pencil: dict[str, Any] = {"M": M, "sigma": sigma, "mode": mode, "v0": v0}
    w, V = computed(lambda: hermitian_pairs(A, k, which, **pencil, **options), A)
    if return_eigenvectors:
        return w, V
    # Without vectors, ARPACK puts the most wanted value last.
    merits = {"LM": abs(w), "SM": -abs(w), "LA": w, "SA": -w}[which] if sigma is None else w
    return w[np.argsort(merits, kind="stable")]


@or_scipy
def eigs(
    A: Any, k: int = 6, M: Any = None, sigma: Any = None, which: str = "LM", v0: Any = None,
    ncv: int | None = None, maxiter: int | None = None, tol: float = 0,
    return_eigenvectors: bool = True, Minv: Any = None, OPinv: Any = None,
    OPpart: str | None = None, rng: Any = None,
) -> Any:  # fmt: skip
    """As :func:`scipy.sparse.linalg.eigs`. The most wanted value comes first."""
    _require_pencil(A, k, 2, M, sigma, which, Minv, OPinv)
    real = A.dtype.kind != "c"
    require(which in ("LM", "SM", "LR", "SR", "LI") or (which == "SI" and not real), f"{which=}")
    require(not (real and np.imag(sigma or 0)), "a complex sigma for a real matrix")
    require(OPpart is None or (OPpart == "r" and real and sigma is not None), "this OPpart")
    if v0 is not None:
        vector(v0, A.shape[0], "v0")
    options = limits(A, k, ncv, maxiter, tol, rng) | {"M": M, "sigma": sigma}
    w, V = computed(lambda: general_pairs(A, k, which, **options), A)
    return (w, V) if return_eigenvectors else w


def _require_pencil(
    A: Any, k: int, spare: int, M: Any, sigma: Any, which: str, Minv: Any, OPinv: Any
) -> None:
    """ARPACK leaves at least ``spare`` values unfound."""
    require(Minv is None and OPinv is None, "Minv or OPinv")
    by_products = M is None and sigma is None and which != "SM"
    require(is_matrix(A) or (by_products and is_operator(A)), "this type of A")
    require(M is None or (is_matrix(M) and M.shape == A.shape), "this shape or type of M")
    require(A.shape[0] == A.shape[1], "a matrix that is not square")
    require(is_count(k) and k <= A.shape[0] - spare, f"{k=}")
    require(sigma is None or which != "SM", 'which="SM" beside sigma')


def is_operator(A: Any) -> bool:
    """Whether it is a SciPy operator that our methods can call."""
    usable = isinstance(A, LinearOperator) and current_client() is None
    return usable and min(A.shape) > 0 and is_ordinary(np.dtype(A.dtype))


def limits(
    A: Any, k: int, ncv: int | None, maxiter: int | None, tol: float, rng: Any
) -> dict[str, Any]:
    """Our arguments for ARPACK's. Its ``maxiter`` counts restarts of a basis of ``ncv`` vectors."""
    require(ncv is None or (is_count(ncv) and k < ncv <= min(A.shape)), f"{ncv=}")
    require((maxiter is None or is_count(maxiter)) and is_tolerance(tol), "this maxiter or tol")
    precision = np.finfo(A.dtype if A.dtype.kind in "fc" else float)
    return {
        "rtol": tol or float(precision.resolution),
        "maxiter": maxiter and maxiter * (ncv or max(2 * k + 1, _LEAST_NCV)),
        "seed": 0 if rng is None else int(np.random.default_rng(rng).integers(1 << 30)),
    }


def computed(call: Callable[[], Any], A: Any) -> tuple[Array, ...]:
    """The call's results as NumPy arrays, or its failure as SciPy's."""
    try:
        return dask.compute(*call())
    except ConvergenceError as error:
        none = np.empty(0), np.empty((A.shape[0], 0))
        raise ArpackNoConvergence(f"No convergence: {error}", *none) from error
