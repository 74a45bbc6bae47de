"""A few eigenvalues of a Hermitian matrix, or of a pair of them."""

import math
import numbers
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ..blocks.budget import budget
from ..blocks.machine import process_count
from ..bsp import resident
from ..bsp.inputs import Input
from ..errors import InputError
from ..matrix.inputs import axes_of
from ..matrix.matching import aligned_to
from ..preconditioners.blocks import BlockPreconditioner
from ..solvers.eigen.hermitian import eigenpairs
from ..solvers.eigen.lowest import block_bytes
from ..solvers.eigen.request import Request
from ..solvers.linear.choices import GIVEN, PRECONDITIONERS
from . import arguments
from .operands import Callback, companion, linear_operand, require_room, spare_bytes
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
        The mass matrix, which is positive definite apart from rows of zeros.
    sigma : float, optional
        Find the values nearest to this.
    v0 : array, optional
        A start vector, or up to k as columns, such as the modes of a similar problem.
    preconditioner : str, matrix or BlockPreconditioner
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
    job = SpectralCall("eigsh", A, k, rtol, maxiter, seed)
    name, blocks, inverse = _preconditioning(preconditioner)
    if name != "auto" and not (which == "SA" if sigma is None else sigma <= 0):
        raise InputError('a preconditioner serves the lowest values: pass which="SA"')
    others = {"M": M, "preconditioner": inverse}
    others = {
        key: linear_operand(aligned_to(axes_of(job.matrix), x, f"the matrix and {key}"), False)
        for key, x in others.items()
        if x is not None
    }
    if "M" in others and others["M"].dtype.kind in "fc":
        job.dtype = np.result_type(job.dtype, others["M"].dtype)
    vectors = _vectors(job, v0=v0, near_nullspace=near_nullspace)
    if inverse is not None and others["preconditioner"].dtype.kind == "c" != job.dtype.kind:
        raise InputError("the preconditioner must be real, as the matrix is")

    inputs = sum(x.nbytes for x, _, _ in vectors.values())
    need = block_bytes(job.k, job.n, job.dtype)
    by_blocks = bool(others) or sigma is not None or name != "auto"
    # Multigrid needs about half as much again, and saves more than keeping the matrix would.
    reserved = inputs + 1.5 * need if by_blocks else 0
    operator, wanted = job.lay_out(which, reserved)
    operators, taken = {}, inputs
    for key, other in others.items():
        operators[key] = companion(other, operator, key, reserved + taken - inputs)
        taken += operators[key].nbytes
    if by_blocks:
        require_room(taken + need, f"eigsh with k={job.k}", operator)
    room = spare_bytes(operator) - taken
    rooms = room, min(budget(), room / process_count())
    request = Request(wanted, job.dtype, sigma, name, blocks, *rooms)
    program = partial(eigenpairs, request)
    found = resident.run(operator, program, vectors, callback, operators=operators)
    return job.checked(found, (job.real_array(found["values"]), job.with_labels(found["vectors"])))


def _target(which: Any, sigma: Any) -> tuple[str, float | None]:
    if hasattr(which, "shape") or which is None:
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
