"""A solver that keeps its set-up, for many right-hand sides that come one after another."""

import copy
import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..bsp import resident
from ..bsp.shelf import Shelves
from ..errors import InputError
from ..matrix.labels import NO_AXES
from ..operators.formula import Stored
from ..solvers.linear import programs
from . import arguments
from .composed import PartitionedOperator, laid_out_like
from .equations import Equations
from .operands import Callback, require_room
from .partition import PartitionedMatrix
from .result import Result
from .right_hand_side import PathOrUrl, RightHandSide


class Solver:
    """Solves Ax = b for one b after another, and sets up only once.

    It partitions and analyses A and makes the preconditioner at once. All that stays on the
    workers until the solver is dropped, and is made again if a worker is lost.

    The arguments are those of :func:`solve`. ``rtol``, ``atol`` and ``maxiter`` become the
    defaults of this solver's calls. ``print(solver)`` shows what was chosen.

    Examples
    --------
    >>> import numpy as np
    >>> import hama_dask as hd
    >>> K = hd.partition(hd.gallery.poisson((30, 30)))
    >>> solver, u = hd.Solver(hd.eye(900) + 0.1 * K), np.ones(900)
    >>> for _ in range(3):
    ...     u = solver.solve(u, x0=u).x
    >>> round(float(u.mean().compute()), 2)
    0.97
    """

    def __init__(
        self,
        A: Any,
        method: str = "auto",
        preconditioner: Any = "auto",
        *,
        rtol: float | None = None,
        atol: float = 0,
        maxiter: int | None = None,
        restart: int | None = None,
        nullspace: Any = None,
        near_nullspace: Any = None,
    ) -> None:
        self._defaults = rtol, atol, maxiter
        self._equations = Equations(A, method, preconditioner, restart, nullspace, near_nullspace)
        self._prepare(None)

    def _prepare(self, older: Shelves | None) -> None:
        equations = self._equations
        equations.lay_out(10**9, math.inf)
        equations.matrix = self.operator  # The caller's own matrix need not stay in memory.
        self._shelves = Shelves(equations.vectors, older)
        program = partial(programs.prepare, equations.preferences, **equations.values)
        options: dict[str, Any] = {"operators": equations.operators, "shelves": self._shelves}
        self._note(resident.run(equations.operator, program, {}, **options))

    def _note(self, found: dict[str, Any]) -> None:
        self._description = found["description"]
        # If the set-up is ever lost, it is made again with no new trial.
        preferences = self._equations.preferences
        self._equations.preferences = replace(preferences, start=found["choice"])

    @property
    def operator(self) -> PartitionedOperator:
        """A, partitioned."""
        composition = self._equations.operator
        axes = getattr(self._equations.matrix, "axes", NO_AXES)
        if isinstance(composition.formula, Stored):
            return PartitionedMatrix(composition.frame, axes)
        return PartitionedOperator(composition, axes)

    def solve(
        self,
        b: Any,
        x0: Any = None,
        rtol: float | None = None,
        atol: float | None = None,
        maxiter: int | None = None,
        check: bool = True,
        callback: Callback | None = None,
        checkpoint: PathOrUrl | None = None,
        *,
        trans: str = "N",
        storage_options: dict[str, Any] | None = None,
    ) -> Result:
        """As :func:`solve`, with no set-up.

        With ``trans="T"`` or ``"H"`` it solves Aᵀx = b or Aᴴx = b. Factors serve those too; a
        preconditioner for them is made at the first such call, and kept.
        """
        arguments.one_of(trans, ["N", "T", "H"], "trans")
        equations, A = self._equations, self.operator
        if trans != "N" and not equations.has_adjoint:
            raise InputError(
                f'trans="{trans}" multiplies by Aᴴ, so a LinearOperator needs an rmatvec'
            )
        rhs = RightHandSide(A if trans == "N" else A.T, b, "b", x0)
        pairs = zip((rtol, atol, maxiter), self._defaults, strict=True)
        stopping = equations.stopping(
            rhs, *(own if given is None else given for given, own in pairs)
        )
        saved = equations.checkpoint(checkpoint, storage_options, trans)
        require_room(rhs.nbytes(2), "solving", equations.operator)
        result, found = equations.solve(rhs, stopping, check, callback, saved, self._shelves, trans)
        if trans == "N":
            self._note(found)
        return result

    @property
    def shape(self) -> tuple[int, int]:
        return self._equations.operator.shape

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(self._equations.operator.dtype, np.float32)

    def matvec(self, b: Any) -> np.ndarray:
        """A⁻¹b as a NumPy array. With this, SciPy takes a solver as a preconditioner."""
        return self.solve(b).x.compute()

    def rmatvec(self, b: Any) -> np.ndarray:
        """A⁻ᴴb as a NumPy array."""
        return self.solve(b, trans="H").x.compute()

    def with_values(self, A: Any) -> "Solver":
        """A solver for a matrix with the same pattern and new values. This one stays as it is.

        It keeps the layout, the choice of method, the ordering of factors, and those of
        multigrid's aggregates that still fit. Another pattern gives right answers too.
        """
        solver = copy.copy(self)
        solver._equations = equations = copy.copy(self._equations)
        equations.matrix = laid_out_like(A, self.operator, "the new matrix")
        solver._prepare(self._shelves)
        return solver

    def __repr__(self) -> str:
        return "\n  ".join([f"Solver for {self.operator!r}", *self._description])
