"""Matrix norms."""

from typing import Any

import dask.array as da
import numpy as np

from ..algebra import reductions
from ..errors import InputError
from ..matrix import asmatrix


def norm(A: Any, ord: Any = "fro") -> da.Array:
    """A norm of a matrix, with NumPy's meanings. No step overflows unless the answer does.

    Parameters
    ----------
    A : Matrix or array
    ord : {"fro", 1, inf, "max", 2}
        The root of the sum of squares; the largest absolute column sum; the largest absolute row
        sum; the largest absolute value; or the largest singular value, which is found at once.

    Returns
    -------
    dask.array.Array
        A scalar: float32 for single-precision values, and float64 otherwise.

    Examples
    --------
    >>> float(norm([[1, -2], [-3, 4]], 1)), float(norm([[1, -2], [-3, 4]], np.inf))
    (6.0, 7.0)
    """
    kinds: dict[Any, Any] = {
        None: "fro",
        "fro": "fro",
        "max": "max",
        1: 1,
        np.inf: np.inf,
        "inf": np.inf,
    }
    if not (ord is None or np.isscalar(ord)) or ord not in kinds:
        raise InputError(f'ord must be "fro", 1, inf, "max" or 2, not {ord!r}')
    return reductions.norm(asmatrix(A).blocks, kinds[ord])
