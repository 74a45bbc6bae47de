"""Matrix norms."""

import math
from typing import Any

import dask.array as da
import numpy as np

from ..algebra.arguments import parse_axis
from ..algebra.statistics import reductions
from ..errors import InputError
from ..kernels.summaries.statistics import Length
from ..matrix import Matrix, as_operand

# Values within this many powers of two from 1 can be squared as they are, even in single precision.
_SAFE_EXPONENT = 16


def norm(A: Any, ord: Any = "fro", axis: int | None = None, keepdims: bool = False) -> da.Array:
    """A norm of a matrix or a vector, with NumPy's meanings.

    No step overflows unless the answer does.

    Parameters
    ----------
    A : Matrix or array
    ord : {"fro", 1, inf, "max", 2}
        The root of the sum of squares; the largest absolute column sum; the largest absolute row
        sum; the largest absolute value; or the largest singular value, which is found at once.
        For vectors, "fro" is 2 and "max" is inf.
    axis : int, optional
        Take the norm of each column (0) or of each row (1).
    keepdims : bool
        Keep the axes that are reduced, with length 1.

    Returns
    -------
    dask.array.Array
        Float32 for single-precision values, and float64 otherwise.

    Examples
    --------
    >>> float(norm([[1, -2], [-3, 4]], 1)), float(norm([[1, -2], [-3, 4]], np.inf))
    (6.0, 7.0)
    """
    known = None, "fro", "max", 1, 2, np.inf, "inf"
    if not (ord is None or np.isscalar(ord)) or ord not in known:
        raise InputError(f'ord must be "fro", 1, inf, "max" or 2, not {ord!r}')
    kind = np.inf if ord == "inf" else ord or "fro"
    matrix, is_vector = as_operand(A, 1)
    if axis is not None and not is_vector:
        return _line_norms(matrix, kind, axis, keepdims)
    if axis is not None:
        parse_axis(axis, 1)
    if kind != 2 or is_vector:
        found = reductions.norm(matrix.blocks, "fro" if kind == 2 else kind)
    else:
        found = _spectral_norm(matrix)
    return found[(None,) * (2 - is_vector)] if keepdims else found


def _line_norms(A: Matrix, kind: Any, axis: int, keepdims: bool) -> da.Array:
    A = A if A.dtype.kind in "fc" else A.astype(float)
    if kind == 1:
        return abs(A).sum(axis, keepdims=keepdims)
    if kind in ("max", np.inf):
        return abs(A).max(axis, keepdims=keepdims)
    axis = parse_axis(axis)
    lengths = reductions.reduced(A.blocks, axis, Length(reductions.real_dtype(A.blocks)))
    return A._shaped(lengths, axis, keepdims)


def _spectral_norm(A: Matrix) -> da.Array:
    from .svds import svds

    largest = reductions.norm(A.blocks, "max").persist()
    size = float(largest)
    if not 0 < size < np.inf:
        return largest
    # The method squares the values, so extreme ones are first brought near 1, exactly.
    exponent = math.frexp(size)[1]
    if abs(exponent) < _SAFE_EXPONENT:
        return svds(A, 1)[1][0].astype(largest.dtype)
    half, rest = 2.0 ** (exponent // 2), 2.0 ** (exponent - exponent // 2)
    return (svds(A / half / rest, 1)[1][0] * half * rest).astype(largest.dtype)
