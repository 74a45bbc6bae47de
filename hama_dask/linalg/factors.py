"""SciPy's direct solvers."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as sla

from ..api.factor import FactoredMatrix, factor
from ..api.solver import Solver
from ..errors import BudgetError, ConvergenceError, InputError, ShapeError
from ..matrix import Matrix
from .handover import ForScipy, is_ordinary, or_scipy, require, require_large_matrix

Array = np.ndarray
# From this many unknowns on, iterating to every digit can cost much less than factors.
_MAY_ITERATE = 100_000
# The backward error of refined factors, and the corrections in which an iteration must reach it.
_EXACT, _CORRECTIONS = 1e-14, 3
# A correction aims lower, so that it does not end just short of that.
_AIM = _EXACT / 10
# The columns of a sparse b that are made dense at a time: two of the factors' panels.
_WIDTH = 16
# It is taken now, since a program may put ours in its place.
_SCIPYS_SPLU = sla.splu


@or_scipy
def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Any:
    """As :func:`scipy.sparse.linalg.spsolve`, and as accurate whether it factors or iterates."""
    require_large_matrix(A)
    given = b.toarray() if sp.issparse(b) and b.shape[1:] <= (1,) else b
    if sp.issparse(given):
        require(sp.issparse(A) and given.shape[0] == A.shape[0], "this sparse b")
        return _sparse_solution(A, sp.csc_array(given))
    given = np.asarray(given)
    fits = given.ndim in (1, 2) and len(given) == A.shape[0] and given.size
    require(fits and is_ordinary(given.dtype) and np.isfinite(given).all(), "this b")
    given = given.ravel() if given.size == len(given) else given
    dtype = np.result_type(A.dtype, given.dtype, np.float32)
    given = given.astype(np.result_type(dtype if given.dtype.kind == "c" else float, float))
    x = _iterated(A, given) if A.shape[0] >= _MAY_ITERATE or hasattr(A, "matvec") else None
    return (_factors(A).matvec(given) if x is None else x).astype(dtype, copy=False)


def _iterated(A: Any, b: Array) -> Array | None:
    """By whatever ``solve`` chooses, and then corrected. None if that misses the last digits."""
    try:
        solver = Solver(A)
        result = solver.solve(b)
        for _ in range(_CORRECTIONS):
            if result.backward_error is None or result.backward_error <= _EXACT:
                break
            result = solver.solve(b, result.x, _AIM, check=False)
    except (ConvergenceError, InputError):
        return None
    return result.x.compute() if (result.backward_error or 0) <= _EXACT else None


def _sparse_solution(A: Any, b: sp.csc_array) -> Any:
    """A few columns at a time, so that only the result's own entries stay in memory."""
    solve, starts = _factors(A).matvec, range(0, b.shape[1], _WIDTH)
    pieces = [sp.csc_array(solve(b[:, first : first + _WIDTH].toarray())) for first in starts]
    return (type(A) if A.format in ("csr", "csc") else sp.csc_array)(sp.hstack(pieces))


def _factors(A: Any) -> FactoredMatrix:
    require(not hasattr(A, "matvec"), "a partitioned matrix")
    try:
        return factor(A)
    except BudgetError:
        raise
    except (np.linalg.LinAlgError, InputError) as error:
        raise ForScipy(f"this matrix ({error})") from None


class SuperLU:
    """What :func:`splu` gives: our factors, with the attributes of SciPy's."""

    def __init__(self, factors: FactoredMatrix, theirs: Callable[[], sla.SuperLU]) -> None:
        self._factors, self._make_theirs = factors, theirs
        self.shape, self.nnz = factors.shape, factors.entries

    def solve(self, rhs: Any, trans: str = "N") -> Array:
        """x for Ax = rhs; or for the transpose with ``"T"``, or the adjoint with ``"H"``."""
        # Programs match these words of SciPy's messages.
        rhs = np.asarray(rhs).astype(self._factors.dtype, casting="safe", copy=False)
        if rhs.ndim > 2:
            raise ShapeError("the right-hand side is an object too deep for desired array")
        if rhs.shape[:1] != self.shape[:1]:
            raise ShapeError(f"the right-hand side is of incompatible size, {rhs.shape}")
        if not np.isfinite(rhs).all():
            return np.full_like(rhs, np.nan)
        return (
            self._factors.matvec(rhs) if trans == "N" else self._factors.solve(rhs, trans).compute()
        )

    @cached_property
    def _theirs(self) -> sla.SuperLU:
        return self._make_theirs()

    def __getattr__(self, name: str) -> Any:
        """Our factors are not two triangles, so SciPy factors again for whoever wants those."""
        if name not in ("L", "U", "perm_r", "perm_c"):
            raise AttributeError(f"'SuperLU' object has no attribute {name!r}")
        return getattr(self._theirs, name)


@or_scipy
def splu(
    A: Any, permc_spec: str | None = None, diag_pivot_thresh: float | None = None,
    relax: int | None = None, panel_size: int | None = None, options: Any = None,
) -> Any:  # fmt: skip
    """As :func:`scipy.sparse.linalg.splu`. The options bear only on ``L``, ``U`` and the orders."""
    require_large_matrix(A)
    factors, kept = _factors(A), A if isinstance(A, Matrix) else sp.csc_array(A, copy=True)
    given = permc_spec, diag_pivot_thresh, relax, panel_size, options
    return SuperLU(factors, partial(_by_superlu, kept, *given))


def _by_superlu(A: Any, *options: Any) -> sla.SuperLU:
    return _SCIPYS_SPLU(sp.csc_array(A.compute()) if isinstance(A, Matrix) else A, *options)


@or_scipy
def factorized(A: Any) -> Callable[[Any], Array]:
    """As :func:`scipy.sparse.linalg.factorized`."""
    require_large_matrix(A)
    return splu(A).solve
