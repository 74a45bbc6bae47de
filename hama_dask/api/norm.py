"""Matrix norms."""

import math
from typing import Any

import dask.array as da
import numpy as np

from ..algebra import reductions
from ..errors import InputError
from ..matrix import Matrix, asmatrix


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
    known = None, "fro", "max", 1, 2, np.inf, "inf"
    if not (ord is None or np.isscalar(ord)) or ord not in known:
        raise InputError(f'ord must be "fro", 1, inf, "max" or 2, not {ord!r}')
    A = asmatrix(A)
    return _spectral_norm(A) if ord == 2 else reductions.norm(A.blocks, ord or "fro")


def _spectral_norm(A: Matrix) -> da.Array:
    from .spectral import svds

    largest = reductions.norm(A.blocks, "max").persist()
    size = float(largest)
    if not 0 < size < np.inf:
        return largest
    # The method squares the values, so extreme ones are first brought near 1, exactly.
    exponent = math.frexp(size)[1]
    if abs(exponent) < 16:
        return svds(A, 1)[1][0].astype(largest.dtype)
    half, rest = 2.0 ** (exponent // 2), 2.0 ** (exponent - exponent // 2)
    return (svds(A / half / rest, 1)[1][0] * half * rest).astype(largest.dtype)
