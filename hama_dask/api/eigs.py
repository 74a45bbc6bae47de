"""A few eigenvalues of a matrix that need not be Hermitian."""

import cmath
import numbers
from typing import Any

import dask.array as da
import numpy as np

from ..errors import InputError
from ..solvers.eigen.general import matrix_pairs, pencil_pairs
from . import arguments
from .operands import Callback
from .spectral import SpectralCall

# Beside factors, a value takes two vectors of the basis and one complex result; the rest is spare.
_VECTORS_EACH, _VECTORS = 4, 30


def eigs(
    A: Any,
    k: int = 6,
    which: str = "LM",
    rtol: float | None = None,
    maxiter: int | None = None,
    seed: int = 0,
    callback: Callback | None = None,
    *,
    M: Any = None,
    sigma: complex | None = None,
) -> tuple[da.Array, da.Array]:
    """k solutions of Ax = λx, or of Ax = λMx, for any square matrices; repeated ones included.

    Parameters
    ----------
    A : PartitionedOperator, Matrix, or whatever :func:`asmatrix` takes
    k : int
        From 1 to n.
    which : {"LM", "SM", "LR", "SR", "LI", "SI"}
        The largest or smallest magnitude, real part or imaginary part. For a real problem, "LI"
        goes by the absolute value, and "SI" is refused. With ``sigma`` it refers to
        1 / (λ - sigma), as in SciPy, so "LM" gives the nearest values.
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
    M : matrix, optional
        Any matrix of A's shape. If it is singular, give a ``sigma``.
    sigma : number, optional
        Find the values nearest to this, which may be complex.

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
    arguments.one_of(which, ("LM", "SM", "LR", "SR", "LI", "SI"), "which")
    others, shift = job.beside(M=M), _shift(which, sigma)
    if isinstance(shift, complex):
        job.dtype = np.result_type(job.dtype, np.complex64)
    if which == "SI" and job.dtype.kind == "f":
        raise InputError(
            'for a real matrix, which="SI" asks for any of its real values. Give a sigma instead'
        )
    if not others and shift is None:
        found = job.run(matrix_pairs, which, callback)
    else:
        need = (
            (_VECTORS_EACH * job.k + _VECTORS) * job.n * np.result_type(job.dtype, float).itemsize
        )
        which = "LM" if which == "SM" else which
        found = job.run_on_pencil(pencil_pairs, which, callback, others, {}, need, sigma=shift)
    values = da.from_array(found["values"], name=False)
    return job.checked(found, (values, job.with_labels(found["vectors"])))


def _shift(which: str, sigma: Any) -> complex | None:
    """A float unless it has an imaginary part."""
    if sigma is None:
        return 0.0 if which == "SM" else None
    if not isinstance(sigma, numbers.Complex) or not cmath.isfinite(sigma):
        raise InputError(f"sigma must be a finite number, not {sigma!r}")
    if which == "SM":
        raise InputError('with sigma, which="LM" gives the nearest values, and "SM" is not offered')
    return complex(sigma) if sigma.imag else float(sigma.real)
