"""A few eigenvalues of a Hermitian matrix, or of a pair of them."""

import math
import numbers
from typing import Any

import dask.array as da
import numpy as np

from ..bsp.inputs import Input
from ..errors import InputError
from ..preconditioners.blocks import BlockPreconditioner
from ..solvers.eigen.hermitian import eigenpairs
from ..solvers.eigen.request import block_bytes
from ..solvers.linear.choices import GIVEN, PRECONDITIONERS
from . import arguments
from .operands import Callback
from .preconditioner import as_operator
from .spectral import SpectralCall


def eigsh(
    A: Any,
    k: int = 6,
    which: str = "LM",
    rtol: float | None = None,
    maxiter: int | None = None,
    seed: int = 0,
    callback: Callback | None = None,
    *,
    M: Any = None,
    sigma: float | None = None,
    mode: str = "normal",
    v0: Any = None,
    preconditioner: Any = "auto",
    near_nullspace: Any = None,
) -> tuple[da.Array, da.Array]:
    """k solutions of Ax = λx, or of Ax = λMx, for Hermitian matrices; repeated ones included.

    Parameters
    ----------
    A : PartitionedMatrix, Matrix, or whatever :func:`asmatrix` takes
    k : int
        From 1 to n.
    which : {"LM", "LA", "SA", "SM"}
        The largest in magnitude, the largest, the smallest, or the smallest in magnitude. With
        ``sigma`` it refers to 1 / (λ - sigma), as in SciPy: "LM" gives the nearest values, "LA"
        the nearest above, and "SA" the nearest below.
    rtol : float, optional
        The residual of each pair, as a share of its own value, unless rounding explains more. By
        default 1e-10, or 1e-6 for a matrix in single precision.
    maxiter : int, optional
        The most steps; by default 10n, but at least 10,000.
    seed : int
        Seeds the start vectors.
    callback : callable, optional
        Called as ``callback(step, residual)``.
    M : matrix, optional
        The mass matrix, which is positive semidefinite.
    sigma : float, optional
        Find the values nearest to this.
    mode : {"normal", "buckling"}
        With "buckling", A is positive definite and M may be indefinite. ``which`` then refers to
        λ / (λ - sigma), as in SciPy, and VᴴAV = I.
    v0 : array, optional
        A start vector, or up to k as columns, such as the modes of a similar problem.
    preconditioner : str, or your own
        For the lowest values: one that :func:`solve` takes, or "direct" for a factorisation.
    near_nullspace : array, optional
        For multigrid: columns that A nearly takes to zero, such as rigid-body modes.

    Returns
    -------
    w : dask.array.Array
        The eigenvalues, ascending.
    V : dask.array.Array
        Their eigenvectors as columns, with VᴴMV = I.

    Raises
    ------
    ConvergenceError
        Its ``result`` holds the last ``(w, V)``.

    Examples
    --------
    >>> import hama_dask as hd
    >>> w, V = hd.eigsh([[4, 3, 2, 1], [3, 4, 3, 2], [2, 3, 4, 3], [1, 2, 3, 4]], k=2)
    >>> w.compute().round(6)
    array([ 3.414214, 11.09902 ])
    """
    which, sigma = _target(which, sigma)
    arguments.one_of(mode, ("normal", "buckling"), "mode")
    job = SpectralCall("eigsh", A, k, rtol, maxiter, seed)
    name, blocks, inverse = _preconditioning(as_operator(preconditioner, job.matrix))
    buckling = mode == "buckling"
    if name != "auto" and (buckling or not (which == "SA" if sigma is None else sigma <= 0)):
        raise InputError('a preconditioner serves the lowest values: pass which="SA"')
    others = job.beside(M=M, preconditioner=inverse)
    vectors = _vectors(job, v0=v0, near_nullspace=near_nullspace)
    if inverse is not None and others["preconditioner"].dtype.kind == "c" != job.dtype.kind:
        raise InputError("the preconditioner must be real, as the matrix is")
    if buckling:
        if M is None or not sigma:
            raise InputError('mode="buckling" needs M, and a sigma that is not zero')
        # Mx = μAx has a definite right side, and λ / (λ - σ) is 1 / (μ - 1/σ) times -1/σ.
        job.matrix, others["M"] = others["M"], job.matrix
        which = {"LA": "SA", "SA": "LA"}.get(which, which) if sigma > 0 else which
        sigma = 1 / sigma
    by_blocks = bool(others) or sigma is not None or name != "auto"
    need = block_bytes(job.k, job.n, job.dtype) if by_blocks else 0
    asked = {"sigma": sigma, "preconditioner": name, "blocks": blocks, "buckling": buckling}
    found = job.run_on_pencil(eigenpairs, which, callback, others, vectors, need, **asked)
    return job.checked(found, (job.real_array(found["values"]), job.with_labels(found["vectors"])))


def _target(which: Any, sigma: Any) -> tuple[str, float | None]:
    if not isinstance(which, str):
        raise InputError(
            "the third argument of hd.eigsh is which, where SciPy has M. Pass the mass matrix by "
            'name: the lowest modes are hd.eigsh(K, k, "SA", M=M)'
        )
    arguments.one_of(which, ("LM", "LA", "SA", "SM"), "which")
    if sigma is None:
        return ("LM", 0.0) if which == "SM" else (which, None)
    if not isinstance(sigma, numbers.Real) or not math.isfinite(sigma):
        raise InputError(f"sigma must be a finite real number, not {sigma!r}")
    if which == "SM":
        raise InputError('with sigma, which="LM" gives the nearest values, and "SM" is not offered')
    return which, float(sigma)


def _preconditioning(given: Any) -> tuple[str | None, BlockPreconditioner | None, Any]:
    """Its name, and the blocks or the operator if the caller made it."""
    if isinstance(given, BlockPreconditioner):
        return GIVEN, given, None
    if hasattr(given, "shape"):
        return GIVEN, None, given
    arguments.one_of(given, ["auto", *PRECONDITIONERS, "direct", "none"], "preconditioner")
    return None if given == "none" else given, None, None


def _vectors(job: SpectralCall, **named: Any) -> dict[str, Input]:
    wide = np.result_type(job.dtype, np.float64)
    return {
        name: (arguments.columns(given, name, job.matrix, job.dtype), "u", wide)
        for name, given in named.items()
        if given is not None
    }
