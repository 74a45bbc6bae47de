"""The methods and preconditioners for Ax = b, and what the caller asked for."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ...operators.composed import Diagonal
from ...operators.linop import LinOp
from ...preconditioners.blocks import BlockPreconditioner
from ...preconditioners.chebyshev import Chebyshev
from ...preconditioners.ilu import IncompleteLU
from ...preconditioners.jacobi import Jacobi
from ...preconditioners.multigrid.hierarchy import Multigrid
from ...preconditioners.saddle import SaddlePoint
from ...preconditioners.setting import Setting
from ..stopping import Reason
from .bicgstab import bicgstab
from .cg import cg
from .gmres import gmres
from .jacobi import jacobi
from .minres import minres


class Method(NamedTuple):
    #: ``improve(A, M, x, r, monitor)`` improves x from its residual r, changing both, until the
    #: monitor or the recurrence stops it.
    improve: Callable[..., Reason]
    #: The most vectors that it makes, a basis aside.
    vectors: int
    hermitian: bool = False
    #: Whether x and r are up to date after each step.
    current: bool = True
    #: Whether x and r may be packs.
    takes_packs: bool = False


class Preconditioning(NamedTuple):
    make: Callable[[LinOp, Setting], LinOp]
    vectors: int
    #: The copies of the matrix's entries that it needs room for.
    copies: float = 0


def _multigrid(A: LinOp, setting: Setting) -> LinOp:
    return (SaddlePoint if setting.saddle else Multigrid)(A, setting)


METHODS = {
    "cg": Method(cg, 2, hermitian=True, takes_packs=True),
    "minres": Method(minres, 6, hermitian=True, takes_packs=True),
    "bicgstab": Method(bicgstab, 6, takes_packs=True),
    "gmres": Method(gmres, 2, current=False),
    "jacobi": Method(jacobi, 2),
    # With a factorisation as M, Richardson's iteration is iterative refinement.
    "direct": Method(jacobi, 2, takes_packs=True),
}
PRECONDITIONERS: dict[str | None, Preconditioning] = {
    None: Preconditioning(lambda A, _: Diagonal(A.range), 0),
    "jacobi": Preconditioning(Jacobi, 1),
    "amg": Preconditioning(_multigrid, 1),
    "ilu": Preconditioning(IncompleteLU, 3, copies=3),
    "chebyshev": Preconditioning(Chebyshev, 3),
}
#: What results call a preconditioner that the caller supplied.
GIVEN = "given"


class Choice(NamedTuple):
    method: str
    preconditioner: str | None
    restart: int = 0
    #: Whether it runs only for as long as it promises to finish before the next choice would.
    trial: bool = False

    @property
    def preconditioning(self) -> Preconditioning:
        return PRECONDITIONERS.get(self.preconditioner, PRECONDITIONERS["jacobi"])

    @property
    def vectors(self) -> int:
        return METHODS[self.method].vectors + self.preconditioning.vectors + self.restart

    def __str__(self) -> str:
        if self == DIRECT:
            return self.method
        return f"{self.method} with {self.preconditioner or 'no preconditioner'}"


DIRECT = Choice("direct", None)


@dataclass(frozen=True)
class Preferences:
    """The caller's arguments, and what the budget leaves for them."""

    method: str
    preconditioner: str | None
    restart: int | None = None
    blocks: BlockPreconditioner | None = None
    #: The right-hand sides that the set-up is for. A ``Solver`` has no end of them.
    solves: float = 1
    #: The choice that an earlier run settled on, if it is still among the choices.
    start: Choice | None = None
    #: The bytes of a vector, and of a copy of the matrix.
    vector: float = 1
    matrix: float = 0
    #: The bytes that are spare in all processes together, and in any one.
    room: float = math.inf
    process_room: float = math.inf

    @property
    def reused(self) -> bool:
        return self.solves == math.inf

    @property
    def may_factor(self) -> bool:
        return self.method == "auto" and self.preconditioner == "auto"

    def need(self, choice: Choice) -> float:
        """In bytes."""
        return choice.vectors * self.vector + choice.preconditioning.copies * self.matrix
