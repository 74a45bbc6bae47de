"""Linear systems, solved at once on the resident runner."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ..bsp import resident
from ..bsp.search import Request
from ..bsp.setup import lay_out
from ..errors import ConvergenceError, InputError, ShapeError
from ..kernels.csr import value_dtype
from ..matrix import Matrix, asmatrix
from ..preconditioners.base import Preconditioner
from ..preconditioners.jacobi import Jacobi
from ..solvers import system
from ..solvers.cg import cg
from ..solvers.fixed_point import fixed_point
from ..solvers.stopping import ADVICE, Reason, Stopping
from . import arguments
from .partition import PartitionedMatrix

METHODS: dict[str, system.Method] = {"cg": cg}
PRECONDITIONERS: dict[str | None, type[Preconditioner]] = {None: Preconditioner, "jacobi": Jacobi}

Callback = Callable[[int, float], Any]


@dataclass(frozen=True)
class Result:
    """What an iterative method found."""

    #: The last iterate. It stays where it was computed until you ask for it.
    x: da.Array = field(repr=False)
    iterations: int
    #: ‖b - Ax‖, computed afresh from x.
    residual: float
    converged: bool
    reason: Reason
    method: str
    preconditioner: str | None
    #: The residual at the start and after each iteration, as the method estimated it.
    history: np.ndarray = field(repr=False)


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
) -> Result:
    """Solve Ax = b, until the true residual meets ‖b - Ax‖ ≤ max(rtol·‖b‖, atol).

    Parameters
    ----------
    A : PartitionedMatrix, Matrix, or whatever :func:`asmatrix` takes
        Partition it first to solve with it more than once.
    b : array
    method : {"auto", "cg"}
        CG needs a Hermitian positive definite matrix.
    preconditioner : {"auto", "jacobi", None}
    x0 : array, optional
        Where to start; by default zero.
    rtol, atol : float
        ``rtol`` defaults to 1e-8 in double precision and 1e-4 in single.
    maxiter : int, optional
        By default 10n.
    check : bool
        If false, a missed tolerance returns the result instead of raising.
    callback : callable, optional
        Called in this thread as ``callback(iteration, residual)``, shortly after each iteration.
        An exception from it ends the solve.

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
    arguments.one_of(preconditioner, ["auto", *PRECONDITIONERS], "preconditioner")
    method = "cg" if method == "auto" else method
    preconditioner = "jacobi" if preconditioner == "auto" else preconditioner
    problem = _Problem(A, b, "b", x0)
    stopping = problem.stopping(rtol, atol, maxiter, least_default=0)
    program = partial(system.solve, METHODS[method], PRECONDITIONERS[preconditioner], stopping)
    return problem.run(program, method, preconditioner, check, callback)


def iterate(
    B: Any,
    c: Any,
    x0: Any = None,
    rtol: float | None = None,
    atol: float = 0,
    maxiter: int | None = None,
    check: bool = True,
    callback: Callback | None = None,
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
    problem = _Problem(B, c, "c", x0)
    stopping = problem.stopping(rtol, atol, maxiter, least_default=10_000)
    return problem.run(partial(fixed_point, stopping), "iterate", None, check, callback)


class _Problem:
    """A square system whose arguments are checked before any work is done."""

    def __init__(self, A: Any, b: Any, name: str, x0: Any) -> None:
        self.matrix: Matrix | PartitionedMatrix = (
            A if isinstance(A, PartitionedMatrix) else asmatrix(A)
        )
        shape = self.matrix.shape
        if shape[0] != shape[1]:
            raise ShapeError(f"the matrix must be square, but has shape {shape}")
        self.vectors = {"b": self._vector(b, name)}
        if x0 is not None:
            self.vectors["x0"] = self._vector(x0, "x0")
        dtype = np.result_type(self.matrix.dtype, value_dtype(self.vectors["b"].dtype))
        dtype = dtype if dtype.kind in "fc" else np.dtype(np.float64)
        if x0 is not None and self.vectors["x0"].dtype.kind == "c":
            dtype = np.result_type(dtype, np.complex64)
        self.dtype = dtype

    def _vector(self, x: Any, name: str) -> np.ndarray | da.Array:
        x = arguments.vectors(x, self.matrix.shape[0], name, self.matrix.shape)
        if x.shape[1:] not in ((), (1,)):
            raise ShapeError(f"{name} must be one vector, but has shape {x.shape}")
        return x

    def stopping(
        self, rtol: float | None, atol: float, maxiter: int | None, least_default: int
    ) -> Stopping:
        if rtol is None:
            rtol = 1e-4 if np.finfo(self.dtype).bits == 32 else 1e-8
        if maxiter is None:
            maxiter = max(10 * self.matrix.shape[0], least_default)
        return Stopping(
            arguments.non_negative(rtol, "rtol"),
            arguments.non_negative(atol, "atol"),
            arguments.whole(maxiter, "maxiter", 0),
        )

    def run(
        self,
        program: Any,
        method: str,
        preconditioner: str | None,
        check: bool,
        callback: Callback | None,
    ) -> Result:
        matrix = self.matrix
        if isinstance(matrix, Matrix):
            matrix = PartitionedMatrix(lay_out(matrix.blocks, Request(shared=True, reuse=False)))
        if not matrix.operator.shared:
            raise InputError('solvers need a matrix that was partitioned with vectors="shared"')
        inputs: dict[str, resident.Input] = {
            name: (x[:, 0] if x.ndim == 2 else x, "u", self.dtype)
            for name, x in self.vectors.items()
        }
        found = resident.run(matrix.operator, program, inputs, callback)
        history, reason = np.array(found["history"]), found["reason"]
        x = found["x"][:, None] if self.vectors["b"].ndim == 2 else found["x"]
        iterations, residual, converged = (
            len(history) - 1,
            float(history[-1]),
            reason is Reason.CONVERGED,
        )
        result = Result(x, iterations, residual, converged, reason, method, preconditioner, history)
        if check and not converged:
            raise ConvergenceError(
                f"{method} stopped after {iterations:,} iterations with residual {residual:.3g}, "
                f"not {found['tolerance']:.3g}: {ADVICE[reason]}.",
                result,
            )
        return result
