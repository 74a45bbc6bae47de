"""The methods and preconditioners for Ax = b, and the order in which "auto" tries them."""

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
    #: The most vectors that it makes, a basis aside, and the products in each step.
    vectors: int
    products: int = 1
    hermitian: bool = False
    #: Whether x and r are up to date after each step.
    current: bool = True
    #: Whether x and r may be packs.
    takes_packs: bool = False


class Preconditioning(NamedTuple):
    make: Callable[[LinOp, Setting], LinOp]
    vectors: int
    #: The copies of the matrix's entries that it needs room for, and its work in products.
    copies: float = 0
    products: float = 0


def _multigrid(A: LinOp, setting: Setting) -> LinOp:
    return (SaddlePoint if setting.saddle else Multigrid)(A, setting)


METHODS = {
    "cg": Method(cg, 2, hermitian=True, takes_packs=True),
    "minres": Method(minres, 6, hermitian=True, takes_packs=True),
    "bicgstab": Method(bicgstab, 6, products=2, takes_packs=True),
    "gmres": Method(gmres, 2, products=2, current=False),
    "jacobi": Method(jacobi, 2),
    # With a factorisation as M, Richardson's iteration is iterative refinement.
    "direct": Method(jacobi, 2),
}
PRECONDITIONERS: dict[str | None, Preconditioning] = {
    None: Preconditioning(lambda A, _: Diagonal(A.range), 0),
    "jacobi": Preconditioning(Jacobi, 1),
    "amg": Preconditioning(_multigrid, 1, products=3),
    "ilu": Preconditioning(IncompleteLU, 3, copies=3, products=2),
    "chebyshev": Preconditioning(Chebyshev, 3, products=4),
}
#: What results call a preconditioner that the caller supplied.
GIVEN = "given"
_RESTART, _LONG_RESTART = 30, 500
# With multigrid. On a saddle point, a method rests for long on each small eigenvalue.
_CYCLE_PATIENCE = {"cg": 100, "minres": 1000}
# Up to this size GMRES needs no restart, and is as good as a direct method.
_TINY = 30


class Choice(NamedTuple):
    method: str
    preconditioner: str | None
    #: The steps that it may take without halving the residual, if there is a reason to doubt it.
    patience: float
    restart: int = 0
    #: Whether it runs only for as long as it promises to finish before the next choice would.
    trial: bool = False

    @property
    def preconditioning(self) -> Preconditioning:
        return PRECONDITIONERS.get(self.preconditioner, PRECONDITIONERS["jacobi"])

    @property
    def vectors(self) -> int:
        return METHODS[self.method].vectors + self.preconditioning.vectors + self.restart


DIRECT = Choice("direct", None, 3)


class Traits(NamedTuple):
    """What the order of choices depends on. See ``Analysis``."""

    n: int
    hermitian: bool = True
    positive: bool = True
    saddle: bool = False
    has_entries: bool = True
    sparse: bool = True
    flow_dominates: bool = False


@dataclass(frozen=True)
class Preferences:
    """The caller's arguments, and what the budget leaves for them."""

    method: str
    preconditioner: str | None
    restart: int | None = None
    blocks: BlockPreconditioner | None = None
    #: Whether set-up is for many solves, and so need not be won back in one.
    reused: bool = False
    #: The words that a product exchanges, for each unknown and each cut between parts.
    exchanged: float = 0
    #: The choice that an earlier run settled on, if it is still among the choices.
    start: Choice | None = None
    #: The bytes of a vector, and of a copy of the matrix.
    vector: float = 1
    matrix: float = 0
    #: The bytes that are spare in all processes together, and in any one.
    room: float = math.inf
    process_room: float = math.inf

    @property
    def may_factor(self) -> bool:
        return self.method == "auto" and self.preconditioner == "auto"

    def choices(self, traits: Traits) -> list[Choice]:
        """In order. If none fits in the room, the one that needs least."""
        if self.method == "direct":
            return [DIRECT]
        listed = self._automatic(traits) if self.method == "auto" else self._named(traits)
        if self.preconditioner != "auto" and (self.preconditioner or self.method != "jacobi"):
            listed = [c._replace(preconditioner=self.preconditioner, trial=False) for c in listed]
        elif not traits.has_entries:
            listed = [c._replace(preconditioner=None, trial=False) for c in listed]
        elif not traits.sparse:  # ILU would be a complete factorisation, and a slow one.
            listed = [c for c in listed if c.preconditioner != "ilu"]
        # Of equal choices the first gives the place, and the last its greater patience.
        distinct = {c._replace(patience=0): c for c in map(self._fitted, listed)}.values()
        fitting = [choice for choice in distinct if self.need(choice) <= self.room]
        if len(fitting) > 1 and fitting[0][:2] == fitting[1][:2] and not self.may_factor:
            del fitting[0]  # A trial with nothing to give way to.
        return fitting or [min(reversed(distinct), key=self.need)]

    def _automatic(self, traits: Traits) -> list[Choice]:
        n, listed = traits.n, []
        if traits.hermitian and traits.positive:
            listed += self._named(traits, "cg")
        if traits.hermitian:
            listed += [*self._named(traits, "minres"), Choice("minres", None, n)]
            traits = traits._replace(saddle=False)  # MINRES makes the best use of its blocks.
        if n <= _TINY:
            listed += [Choice("gmres", "jacobi", n, min(n, self.restart or n))]
        *others, unpreconditioned = self._named(traits, "bicgstab")
        if traits.hermitian:
            others = others[-2:]
        short, long = (min(n, self.restart or size) for size in (_RESTART, _LONG_RESTART))
        patience = unpreconditioned.patience
        listed += [*others, Choice("gmres", "ilu", patience, short), unpreconditioned]
        return [*listed, Choice("gmres", None, max(patience, 2 * long), long)]

    def _named(self, traits: Traits, method: str = "") -> list[Choice]:
        n, method = traits.n, method or self.method
        patience = min(n, max(200, 5 * math.sqrt(n)))
        restart = min(n, self.restart or _RESTART) if method == "gmres" else 0
        if method == "jacobi":
            return [Choice(method, "jacobi", patience)]
        if METHODS[method].hermitian:
            # CG's residual may rise for most of n steps and still be on its way.
            listed = [Choice(method, "jacobi", n * (1 + (method == "cg")))]
        else:
            first = patience / 4 if method == "bicgstab" else patience
            listed = [Choice(method, "jacobi", first, restart)]
            listed += [Choice(method, other, patience, restart) for other in ("ilu", None)]
        blocks, whole = traits.saddle and method != "cg", traits.positive and method != "minres"
        if traits.sparse and (blocks or whole):
            steps = _CYCLE_PATIENCE.get(method, 200 if blocks else 30)
            cycles = Choice(method, "amg", steps, restart)
            # Jacobi has had its trial, so ILU is the likelier to do what multigrid could not.
            others = sorted(listed, key=lambda choice: choice.preconditioner != "ilu")
            trials = listed[: 2 if traits.flow_dominates and not METHODS[method].hermitian else 1]
            listed = [*(choice._replace(trial=True) for choice in trials), cycles, *others]
        return listed

    def need(self, choice: Choice) -> float:
        """In bytes."""
        return choice.vectors * self.vector + choice.preconditioning.copies * self.matrix

    def _fitted(self, choice: Choice) -> Choice:
        """With a shorter restart, if the budget demands it and the caller named none."""
        excess = (self.need(choice) - self.room) / self.vector
        if self.restart is not None or excess <= 0:
            return choice
        return choice._replace(restart=max(min(5, choice.restart), int(choice.restart - excess)))
