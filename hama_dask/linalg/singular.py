"""SciPy's partial singular value decomposition."""

from typing import Any

import numpy as np

from ..api.svds import svds as singular_triplets
from .eigen import computed, is_operator, limits
from .handover import is_count, is_matrix, or_scipy, require


@or_scipy
def svds(
    A: Any, k: int = 6, ncv: int | None = None, tol: float = 0, which: str = "LM", v0: Any = None,
    maxiter: int | None = None, return_singular_vectors: Any = True, solver: str = "arpack",
    rng: Any = None, options: Any = None, *, random_state: Any = None,
) -> Any:  # fmt: skip
    """As :func:`scipy.sparse.linalg.svds`. The values ascend."""
    require(which == "LM" and solver == "arpack" and not options, "this which, solver or options")
    require(is_matrix(A) or is_operator(A), "this shape or type of A")
    require(is_count(k) and k < min(A.shape) and ncv != min(A.shape), "this k or ncv")
    require(return_singular_vectors in (True, False, "u", "vh"), "this return_singular_vectors")
    if v0 is not None:
        v0 = np.asarray(v0)
        require(v0.shape == (min(A.shape),) and v0.dtype.kind in "fc", "this v0")
    seed = random_state if rng is None else rng
    u, s, vh = computed(lambda: singular_triplets(A, k, **limits(A, k, ncv, maxiter, tol, seed)), A)
    if not return_singular_vectors:
        return s[::-1]
    # SciPy leaves out a side only where that saves it work.
    tall = A.shape[0] > A.shape[1]
    left = None if return_singular_vectors == "vh" and tall else u[:, ::-1]
    return left, s[::-1], None if return_singular_vectors == "u" and not tall else vh[::-1]
