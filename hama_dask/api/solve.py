"""Linear systems and least squares, solved at once on the resident runner."""

import math
import os
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ..bsp import resident
from ..bsp.checkpoint.keeper import Checkpoint
from ..bsp.operator import Operator
from ..errors import InputError, ShapeError
from ..kernels.csr import value_dtype
from ..solvers import strategy
from ..solvers.fixed_point import fixed_point
from ..solvers.lsqr import lsqr
from ..solvers.stopping import Stopping
from ..solvers.strategy import METHODS, PRECONDITIONERS, Preferences
from . import arguments
from .operands import Callback, laid_out, operand, require_room, spare_bytes
from .result import Result, conclude

Location = str | os.PathLike
# On its way to being factored, a block is held as triples and as CSR.
_ILU_COPIES = 3


def solve(
    A: Any,
    b: Any,
    method: str = "auto",
    preconditioner: str | None = "auto",
    x0: Any = None,
    rtol: float | None = None,
    atol: float = 0,
    maxiter: int | None = None,
    check: bool = True,
    callback: Callback | None = None,
    checkpoint: Location | None = None,
    *,
    restart: int | None = None,
) -> Result:
    """Solve Ax = b, until the true residual meets ‖b - Ax‖ ≤ max(rtol·‖b‖, atol).

    Parameters
    ----------
    A : PartitionedMatrix, Matrix, or whatever :func:`asmatrix` takes
        Partition it first to solve with it more than once.
    b : array
        One right-hand side, or several as columns. Each must meet the tolerance by itself.
    method : {"auto", "cg", "minres", "bicgstab", "gmres", "jacobi"}
        CG needs a Hermitian positive definite matrix, MINRES a Hermitian one, and Jacobi a
        dominant diagonal. "auto" looks at the matrix, and moves on when a choice fails or stalls.
    preconditioner : {"auto", "jacobi", "ilu", "chebyshev", None}
        "auto" starts with Jacobi. "ilu" factors each part's diagonal block. "none" is None.
    x0 : array, optional
        Where to start; by default zero.
    rtol, atol : float
        ``rtol`` defaults to 1e-8 in double precision and 1e-4 in single.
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

    Raises
    ------
    ConvergenceError
        Says why and what to try. Its ``result`` holds the last iterate.

    Examples
    --------
    >>> import hama_dask as hd
    >>> hd.solve([[4, 1], [1, 3]], [6, 7]).x.compute().round(8)
    array([1., 2.])
    """
    arguments.one_of(method, ["auto", *METHODS], "method")
    arguments.one_of(preconditioner, ["auto", *PRECONDITIONERS, "none"], "preconditioner")
    preconditioner = None if preconditioner == "none" else preconditioner
    if restart is not None:
        restart = arguments.whole(restart, "restart", 1)
        if method not in ("auto", "gmres"):
            raise InputError(f'restart belongs to method="gmres", not to {method!r}')
    problem = _Problem(A, b, "b", x0, square=True)
    stopping = problem.stopping(rtol, atol, maxiter, 10_000 if method == "jacobi" else 0)
    saved = Checkpoint.at(checkpoint, "solve", f"{method} {preconditioner}")

    n, preferences = problem.matrix.shape[0], Preferences(method, preconditioner, restart, room=0)
    [least] = preferences.choices(n, True, True)
    operator = problem.lay_out(f"solving by {method}", least.vectors, stopping)
    vector = max(1, n) * problem.dtype.itemsize
    factors = _ILU_COPIES * sum(operator.loads) * (problem.dtype.itemsize + 4) / vector
    room = (spare_bytes(operator) - problem.nbytes(1)) / vector
    if preconditioner == "ilu":
        require_room(problem.nbytes(least.vectors + factors), 'preconditioner="ilu"', operator)
    # The first choice of each kind runs if it can at all, whatever is spare for the others.
    room = max(room, least.vectors + (factors if preconditioner == "ilu" else 0))
    preferences = replace(preferences, room=room, factors=factors)
    if saved is not None and method in ("auto", "cg") and preconditioner == "ilu":
        saved = replace(saved, recipe=f"{saved.recipe} {operator.scheme} {operator.loads}")
    program = partial(strategy.solve, preferences, stopping)
    return conclude(problem.run(operator, program, callback, saved), method, check)


def iterate(
    B: Any,
    c: Any,
    x0: Any = None,
    rtol: float | None = None,
    atol: float = 0,
    maxiter: int | None = None,
    check: bool = True,
    callback: Callback | None = None,
    checkpoint: Location | None = None,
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
    problem = _Problem(B, c, "c", x0, square=True)
    if problem.count != 1:
        raise ShapeError(f"c must be one vector, but has shape {problem.vectors['b'].shape}")
    stopping = problem.stopping(rtol, atol, maxiter, 10_000)
    program = partial(fixed_point, stopping)
    saved = Checkpoint.at(checkpoint, "iterate", "iterate")
    operator = problem.lay_out("iterating", 0, stopping)
    return conclude(problem.run(operator, program, callback, saved), "iterate", check)


def lstsq(
    A: Any,
    b: Any,
    damp: float = 0,
    x0: Any = None,
    rtol: float | None = None,
    atol: float = 0,
    maxiter: int | None = None,
    check: bool = True,
    callback: Callback | None = None,
    checkpoint: Location | None = None,
) -> Result:
    """Minimise ‖b - Ax‖² + damp²‖x‖² by LSQR, for a matrix of any shape and rank.

    It stops when r = b - Ax meets the tolerance of :func:`solve`, or when ‖Aᴴr‖ ≤ rtol·‖A‖·‖r‖.
    With damping, A and r in these tests stand for [A; damp·I] and [b - Ax; -damp·x]. Of many
    minimisers it finds the one nearest to ``x0``, so by default the shortest.

    The other arguments are those of :func:`solve`. ``maxiter`` defaults to ten times the number
    of columns, but at least 1,000.

    Examples
    --------
    >>> import hama_dask as hd
    >>> hd.lstsq([[1, 0], [1, 1], [1, 2]], [0, 2, 1]).x.compute().round(8)
    array([0.5, 0.5])
    """
    damp = arguments.non_negative(damp, "damp")
    problem = _Problem(A, b, "b", x0, square=False)
    stopping = problem.stopping(rtol, atol, maxiter, 1000)
    program = partial(lsqr, damp, stopping)
    saved = Checkpoint.at(checkpoint, f"lstsq, damp={damp!r}", "lsqr")
    operator = problem.lay_out("least squares", 1, stopping)
    return conclude(problem.run(operator, program, callback, saved), "lsqr", check)


class _Problem:
    """A system whose arguments are checked before any work is done."""

    def __init__(self, A: Any, b: Any, name: str, x0: Any, square: bool) -> None:
        self.matrix, self.square = operand(A, square, "; hd.lstsq takes any shape"), square
        shape = self.matrix.shape
        b = arguments.vectors(b, shape[0], name, shape)
        self.vectors, self.count = {"b": b}, math.prod(b.shape[1:])
        if not self.count:
            raise ShapeError(f"{name} has shape {b.shape}, and so no right-hand side")
        dtype = np.result_type(self.matrix.dtype, value_dtype(b.dtype))
        self.dtype = dtype if dtype.kind in "fc" else np.dtype(np.float64)
        if x0 is not None:
            x0 = self.vectors["x0"] = arguments.vectors(x0, shape[1], "x0", shape)
            if math.prod(x0.shape[1:]) != self.count:
                raise ShapeError(f"x0 has shape {x0.shape}, but {name} has shape {b.shape}")
            if x0.dtype.kind == "c":
                self.dtype = np.result_type(self.dtype, np.complex64)

    def stopping(
        self, rtol: float | None, atol: float, maxiter: int | None, least_default: int
    ) -> Stopping:
        if rtol is None:
            rtol = 1e-4 if np.finfo(self.dtype).bits == 32 else 1e-8
        if maxiter is None:
            maxiter = max(10 * self.matrix.shape[1], least_default)
        return Stopping(
            arguments.non_negative(rtol, "rtol"),
            arguments.non_negative(atol, "atol"),
            arguments.whole(maxiter, "maxiter", 0),
        )

    def nbytes(self, more: float) -> float:
        """The bytes of the inputs, x, the scaled b, the residual, and ``more`` vectors."""
        rows, columns = self.matrix.shape
        entries = (self.count + 2 + more) * rows + len(self.vectors) * self.count * columns
        return (entries + (0 if self.square else 4 * columns)) * self.dtype.itemsize

    def lay_out(self, what: str, more: int, stopping: Stopping) -> Operator:
        require_room(self.nbytes(more), what)
        operator = laid_out(self.matrix, self.square, self.count * stopping.maxiter)
        require_room(self.nbytes(more), what, operator)
        return operator

    def run(
        self, operator: Operator, program: Any, callback: Callback | None, saved: Checkpoint | None
    ) -> dict[str, Any]:
        inputs: dict[str, resident.Input] = {
            name: (self._plain(x), "u" if name == "b" else "v", self.dtype)
            for name, x in self.vectors.items()
        }
        found = resident.run(operator, program, inputs, callback, saved)
        if self.vectors["b"].shape[1:] == (1,):
            found["x"] = found["x"][:, None]
        return found

    def _plain(self, x: np.ndarray | da.Array) -> np.ndarray | da.Array:
        return x[:, 0] if x.shape[1:] == (1,) else x
