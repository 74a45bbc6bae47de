"""A linear solve that shows each iterate to the caller, as SciPy's do. It runs only on threads."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..bsp.composition import Composition
from ..bsp.peer import Program
from ..kernels.vector.vectors import magnitude
from ..operators.central import Central
from ..operators.journal import Journal, State
from ..operators.linop import LinOp
from ..operators.vector import Vector
from .equations import Equations
from .result import Result
from .right_hand_side import RightHandSide

Show = Callable[[np.ndarray], Any]


def solve_showing_iterates(
    A: Any, b: Any, method: str, M: Any, show: Show, x0: Any, **stopping: Any
) -> Result:
    """``show`` gets a copy of x after each step of a method that keeps x up to date."""
    equations = Equations(A, method, M, None, None, None)
    rhs = _Shown(equations.matrix, b, "b", x0)
    rhs.show, rule = show, equations.stopping(rhs, **stopping)
    equations.lay_out(rule.maxiter, rhs.nbytes(2))
    return equations.solve(rhs, rule, False, None, None)[0]


class _Shown(RightHandSide):
    show: Show

    def run(self, operator: Composition, program: Program, *more: Any, **options: Any) -> Any:
        return super().run(operator, partial(_run, program, self.show), *more, **options)


def _run(program: Program, show: Show, journal: Journal, A: LinOp, b: Vector, **more: Any) -> Any:
    return program(_ShowingJournal(journal, show, b), A, b=b, **more)


class _ShowingJournal(Journal):
    """Reads x from the state that the solve keeps for checkpoints. It saves none itself."""

    def __init__(self, journal: Journal, show: Show, b: Vector) -> None:
        super().__init__(journal.comm)
        self.journal, self.history, self.show, self.dtype = journal, journal.history, show, b.dtype
        #: The power of two by which ``Systems`` divides x.
        self.unit = 2.0 ** math.frexp(self.comm.largest(magnitude, b))[1]
        self.central = Central(b.map, b.dtype, None)
        self.places = np.argsort(self.central.gather(b.map.indices))

    def step(self, measure: float, *states: State) -> None:
        if self.history and len(x := self.central.gather(self.named()["x"])):
            self.show((x[self.places] * self.unit).astype(self.dtype, copy=False))
        self.journal.step(measure)
