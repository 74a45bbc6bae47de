"""The QR factorisation."""

from typing import Any

import numpy as np

from ..algebra import qr as tree
from ..algebra.structure import generate
from ..matrix import Matrix, asmatrix
from ..matrix.labels import UNLABELLED
from . import arguments


def qr(A: Any, mode: str = "reduced") -> Any:
    """A = Q @ R for a matrix with many more rows than columns, in one pass over it.

    Parameters
    ----------
    A : Matrix, or whatever :func:`asmatrix` takes
        Dense or sparse, of any rank.
    mode : {"reduced", "r"}
        With "r" it gives only R, for less work.

    Returns
    -------
    Q, R : Matrix
        Dense and lazy; compute or persist them together. Q has orthonormal columns. R is upper
        triangular, with no negative value on its diagonal.

    Examples
    --------
    >>> Q, R = qr([[3.0, 0], [4, 5], [0, 0]])
    >>> R.compute().round(8)
    array([[5., 4.],
           [0., 3.]])
    """
    arguments.one_of(mode, ("reduced", "r"), "mode")
    A = asmatrix(A)
    dtype = A.dtype if A.dtype.kind in "fc" else np.dtype(float)
    if 0 in A.shape:
        q, r = (generate.zeros(shape, dtype, False) for shape in ((A.shape[0], 0), (0, A.shape[1])))
    elif mode == "r":
        r = tree.triangle([A.blocks], dtype)
    else:
        q, r = tree.factors(A.blocks, dtype)
    R = Matrix(r, (UNLABELLED, A.axes[1]))
    return R if mode == "r" else (Matrix(q, (A.axes[0], UNLABELLED)), R)
