"""A few eigenvalues of a matrix that need not be Hermitian."""

from typing import Any

import dask.array as da

from ..errors import InputError
from ..solvers.eigen.krylov_schur import MERITS, eigenpairs
from . import arguments
from .operands import Callback
from .spectral import SpectralCall


def eigs(
    A: Any,
    k: int = 6,
    which: str = "LM",
    rtol: float | None = None,
    maxiter: int | None = None,
    seed: int = 0,
    callback: Callback | None = None,
) -> tuple[da.Array, da.Array]:
    """k eigenvalues and eigenvectors of any square matrix, repeated ones included.

    Parameters
    ----------
    A : PartitionedOperator, Matrix, or whatever :func:`asmatrix` takes
    k : int
        From 1 to n.
    which : {"LM", "LR", "SR", "LI", "SI"}
        The largest in magnitude; the largest or smallest real part; the largest or smallest
        imaginary part. For a real matrix, "LI" goes by the absolute value, and "SI" is refused.
    rtol : float, optional
        Each pair meets ‖Av - λv‖ ≤ max(rtol·|λ|, 1e-12·‖A‖). By default 1e-10, or 1e-6 for a
        matrix in single precision. A badly scaled matrix is balanced first.
    maxiter : int, optional
        The most Arnoldi steps; by default 10n, but at least 10,000. Where convergence is slow, a
        step takes up to 13 products.
    seed : int
        Seeds the start vectors.
    callback : callable, optional
        Called as ``callback(step, residual)``.

    Returns
    -------
    w : dask.array.Array
        The eigenvalues, complex, with the most wanted first.
    V : dask.array.Array
        Their eigenvectors, as complex columns of length 1.

    Raises
    ------
    ConvergenceError
        Also for values that rounding alone would move by over a millionth. Its ``result`` holds
        the last ``(w, V)``.

    Examples
    --------
    >>> import hama_dask as hd
    >>> w, V = hd.eigs([[1, -2, 0], [2, 1, 0], [0, 0, 1]], k=2)
    >>> w.compute().round(6)
    array([1.+2.j, 1.-2.j])
    """
    job = SpectralCall("eigs", A, k, rtol, maxiter, seed)
    if isinstance(which, str) and (which == "SM" or (which == "SI" and job.dtype.kind == "f")):
        raise InputError(
            f'which="{which}" asks for values inside the spectrum, which products alone do not '
            'find. If all real parts are positive, try which="SR"; if A is Hermitian, use eigsh'
        )
    arguments.one_of(which, MERITS, "which")
    found = job.run(eigenpairs, which, callback)
    values = da.from_array(found["values"], name=False)
    return job.checked(found, (values, job.with_labels(found["vectors"])))
