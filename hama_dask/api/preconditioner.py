"""What a caller may give as ``preconditioner=``, beside a name or a matrix."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ..errors import ShapeError
from .composed import PartitionedOperator


def as_operator(given: Any, matrix: Any) -> Any:
    """A ``Solver``, factors or a function as a SciPy operator for M⁻¹. All else stays as it is."""
    if isinstance(given, PartitionedOperator | LinearOperator):
        return given
    # SciPy's factors have only ``solve``.
    function = getattr(given, "matvec", None) or getattr(given, "solve", given)
    if not callable(function):
        return given

    def inverse(r: np.ndarray) -> np.ndarray:
        z = np.asarray(function(r.ravel()))
        if z.size != r.size:
            raise ShapeError(f"the preconditioner gave shape {z.shape} for {r.size} unknowns")
        return z

    dtype = np.result_type(getattr(given, "dtype", matrix.dtype), np.float64)
    return LinearOperator(getattr(given, "shape", matrix.shape), inverse, dtype=dtype)
