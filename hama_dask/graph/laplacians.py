"""The graph Laplacian."""

from typing import Any

import dask.array as da

from ..algebra.structure.structured import band
from ..api.creation import diags
from ..errors import UnsupportedTypeError
from ..matrix import Matrix
from .adjacency import adjacency


def laplacian(A: Any, normed: bool = False) -> Matrix:
    """D - A, sparse and lazy, as ``scipy.sparse.csgraph.laplacian`` defines it.

    Loops are ignored, and D holds the weight of the edges that reach each vertex. With ``normed``
    it is scaled by the inverse root of D on both sides; an isolated vertex keeps its zeros.

    Examples
    --------
    >>> laplacian([[0, 2, 0], [2, 0, 1], [0, 1, 0]]).toarray()
    array([[ 2, -2,  0],
           [-2,  3, -1],
           [ 0, -1,  1]])
    """
    matrix = adjacency(A)
    if not isinstance(matrix, Matrix):
        raise UnsupportedTypeError("laplacian takes the matrix that was partitioned")
    if matrix.dtype.kind in "biu":  # Narrow or unsigned values would wrap round.
        matrix = matrix.astype(float if normed else int)
    weights = Matrix(band(matrix.blocks, 0, 0, inside=False), matrix.axes)
    degrees = weights.sum(axis=0)
    if not normed:
        return diags(degrees) - weights
    linked = degrees != 0
    roots = da.sqrt(da.where(linked, degrees, 1))
    return diags(linked, dtype=matrix.dtype) - weights / roots / roots[:, None]
