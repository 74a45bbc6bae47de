"""SciPy's product with a matrix exponential."""

from typing import Any

import numpy as np

from ..api.expm_multiply import expm_multiply as exponential_times
from .handover import is_ordinary, or_scipy, require, require_large_matrix


@or_scipy
def expm_multiply(
    A: Any, B: Any, start: Any = None, stop: Any = None, num: int | None = None,
    endpoint: bool | None = None, traceA: Any = None,
) -> np.ndarray:  # fmt: skip
    """As :func:`scipy.sparse.linalg.expm_multiply`. ``traceA`` is not needed."""
    require_large_matrix(A)
    dense = isinstance(B, np.ndarray) and is_ordinary(B.dtype) and B.ndim in (1, 2)
    require(dense and B.size and len(B) == A.shape[0], "this shape or type of B")
    times: Any = 1
    if any(x is not None for x in (start, stop, num, endpoint)):
        given: dict[str, Any] = {"num": num, "endpoint": endpoint}
        times = np.linspace(start, stop, **{k: x for k, x in given.items() if x is not None})
        require(len(times) > 1, "a single time point")
    return exponential_times(A, np.asarray(B), times).compute()
