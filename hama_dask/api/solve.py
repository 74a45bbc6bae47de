"""Linear systems, solved at once on the resident runner."""

from functools import partial
from typing import Any

from ..errors import ShapeError
from ..solvers.linear.fixed_point import fixed_point
from .checkpoints import SystemCheckpoint
from .equations import Equations
from .operands import Callback, linear_operand
from .result import Result, conclude
from .right_hand_side import PathOrUrl, RightHandSide


def solve(
    A: Any,
    b: Any,
    method: str = "auto",
    preconditioner: Any = "auto",
    x0: Any = None,
    rtol: float | None = None,
    atol: float = 0,
    maxiter: int | None = None,
    check: bool = True,
    callback: Callback | None = None,
    checkpoint: PathOrUrl | None = None,
    *,
    restart: int | None = None,
    nullspace: Any = None,
    near_nullspace: Any = None,
    storage_options: dict[str, Any] | None = None,
) -> Result:
    """Solve Ax = b, until the true residual is small and x is right.

    By default that is to within 1e-5 of max|x|, or as near as rounding allows. To solve with one
    matrix many times, use a :class:`Solver`.

    Parameters
    ----------
    A : Matrix, partitioned matrix or operator, or whatever :func:`asmatrix` takes
        On threads it may also be a SciPy ``LinearOperator``.
    b : array
        One right-hand side, or several as columns. Each must meet the tolerance by itself.
    method : {"auto", "cg", "minres", "bicgstab", "gmres", "jacobi", "direct"}
        CG needs a Hermitian positive definite matrix, MINRES a Hermitian one, and Jacobi a
        dominant diagonal. "direct" factors the matrix in one process. "auto" factors or iterates,
        whichever costs less.
    preconditioner : {"auto", "amg", "jacobi", "ilu", "chebyshev", None}, or your own
        "amg" is algebraic multigrid, and "ilu" factors each part's diagonal block. "none" is None.
        Your own is a matrix or operator that stands for M⁻¹, or a :class:`BlockPreconditioner`.
    x0 : array, optional
        Where to start; by default zero. The change from it is found to about 1e-3.
    rtol, atol : float
        For ‖b - Ax‖ ≤ max(rtol·‖b‖, atol), in any units. ``rtol`` defaults to 1e-8, or as near to
        that as rounding allows. With ``atol``, or an ``rtol`` of 1e-8 or more, the residual alone
        decides.
    maxiter : int, optional
        For each right-hand side. By default 10n, and for Jacobi at least 10,000.
    check : bool
        If false, a missed tolerance returns the result instead of raising.
    callback : callable, optional
        Called in this thread as ``callback(iteration, residual)``, shortly after each iteration.
        An exception from it ends the solve.
    checkpoint : path or URL, optional
        A folder in which progress is saved. The same call later goes on from there, on any
        cluster or none; ``maxiter`` counts the earlier iterations too.
    restart : int, optional
        The steps of a GMRES cycle. By default 30, or as many as the budget holds.
    nullspace : "constant" or array, optional
        Vectors that a singular A takes to zero, as columns. The part of b that no x can explain is
        then discarded, and x is orthogonal to them.
    near_nullspace : array, optional
        Vectors that A nearly takes to zero, as columns, for multigrid. In elasticity they are the
        rigid-body modes.
    storage_options : dict, optional
        For the file system of ``checkpoint``.

    Raises
    ------
    ConvergenceError
        Says why and what to try. Its ``result`` holds the best iterate.

    Examples
    --------
    >>> import hama_dask as hd
    >>> hd.solve([[4, 1], [1, 3]], [6, 7]).x.compute().round(8)
    array([1., 2.])
    """
    equations = Equations(A, method, preconditioner, restart, nullspace, near_nullspace)
    rhs = RightHandSide(equations.matrix, b, "b", x0)
    stopping = equations.stopping(rhs, rtol, atol, maxiter)
    saved = equations.checkpoint(checkpoint, storage_options)
    # ``lay_out`` allows for one real or complex b, as the matrix is, and no x0.
    extra_bytes = rhs.nbytes(0) - 4 * equations.vector_bytes
    equations.lay_out(rhs.count * stopping.maxiter, rhs.count, extra_bytes)
    return equations.solve(rhs, stopping, check, callback, saved)[0]


def iterate(
    B: Any,
    c: Any,
    x0: Any = None,
    rtol: float | None = None,
    atol: float = 0,
    maxiter: int | None = None,
    check: bool = True,
    callback: Callback | None = None,
    checkpoint: PathOrUrl | None = None,
    *,
    storage_options: dict[str, Any] | None = None,
) -> Result:
    """Repeat x ← Bx + c, which solves (I - B)x = c when B's spectral radius is below 1.

    The other arguments are those of :func:`solve`, and the residual is ‖c - (I - B)x‖.
    ``maxiter`` defaults to 10n but at least 10,000, since the steps needed do not shrink with n.

    Examples
    --------
    >>> import hama_dask as hd
    >>> hd.iterate([[0, 0.5], [0.5, 0]], [1, 1]).x.compute().round(6)
    array([2., 2.])
    """
    rhs = RightHandSide(linear_operand(B, True), c, "c", x0)
    if rhs.count != 1:
        raise ShapeError(f"c must be one vector, but has shape {rhs.vectors['b'].shape}")
    stopping = rhs.stopping(rtol, atol, maxiter, 10_000)
    saved = SystemCheckpoint.at(checkpoint, "iterate", "iterate", storage_options)
    operator = rhs.lay_out("iterating", True, 0, stopping)
    found = rhs.run(operator, partial(fixed_point, stopping), callback, saved)
    return conclude(found, "iterate", check)
