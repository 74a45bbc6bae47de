"""What an eigenvalue method is asked for, and the record that the stages of ``eigsh`` share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...operators.journal import State
from ...preconditioners.blocks import BlockPreconditioner
from ...preconditioners.setting import Setting

Array = np.ndarray
# Columns are worked on in groups of this many, since sparse kernels are compiled for each width.
_GROUP = 4
# LOBPCG has at least this many columns beyond the k that are wanted, and one more for so many of k.
_GUARDS, _VALUES_A_GUARD = 2, 16
# The blocks that LOBPCG holds, and the vectors that a pencil and its accuracy do.
_BLOCKS, _VECTORS = 6, 8
# A pair's residual can be larger in the pencil than in its inverse, so we ask for this much less.
_WAY_BACK = 100
_MERITS: dict[str, Callable[[Array], Array]] = {
    "LM": np.abs,
    "LA": np.real,
    "LR": np.real,
    "SA": lambda values: -values.real,
    "SR": lambda values: -values.real,
    "LI": np.imag,
    "SI": lambda values: -values.imag,
}


@dataclass(frozen=True)
class Wanted:
    """Which values a Krylov method is to find, and within what limits."""

    k: int
    which: str
    rtol: float
    maxiter: int
    #: The vectors of the basis, locked ones included: at least 2k + 2.
    capacity: int
    #: What Arnoldi's basis may grow to.
    longest: int
    #: The lowest degree of filter that saves time; it depends on the cost of a product.
    least_degree: float
    seed: int
    #: ``which`` ranks the values less this.
    centre: float = 0.0

    def merit(self, values: Array) -> Array:
        """The more, the better."""
        return _MERITS[self.which](values - self.centre)

    def with_solves(self) -> "Wanted":
        """For an operator that solves with factors, which costs so much that no filter pays."""
        return replace(self, rtol=self.rtol / _WAY_BACK, least_degree=math.inf)


@dataclass(frozen=True)
class EigenRequest:
    """All that ``eigsh`` or ``eigs`` is told, beside its matrices and vectors."""

    wanted: Wanted
    #: That of the result.
    dtype: np.dtype
    sigma: Any = None
    #: A name, or ``GIVEN`` for ``blocks`` or an operator.
    preconditioner: str | None = "auto"
    blocks: BlockPreconditioner | None = None
    #: The bytes that are spare in all processes together, and in any one.
    room: float = math.inf
    process_room: float = math.inf
    #: Whether the matrices were exchanged, and σ inverted, so that M is the stiffness.
    buckling: bool = False

    @property
    def wide(self) -> np.dtype:
        return np.result_type(self.dtype, np.float64)

    def setting(self, n: int) -> Setting:
        """For a preconditioner or factors, beside the vectors."""
        taken = block_bytes(self.wanted.k, n, self.dtype)
        share = 1 - taken / self.room if self.room > 0 else 0
        return Setting(
            self.wide, True, room=self.room - taken, process_room=self.process_room * share
        )


def block_width(k: int) -> int:
    """LOBPCG's columns for k values: a few more, in whole groups."""
    return whole_groups(k + _GUARDS + k // _VALUES_A_GUARD)


def whole_groups(count: int) -> int:
    return -(-count // _GROUP) * _GROUP


def block_bytes(k: int, n: int, dtype: np.dtype) -> float:
    """What LOBPCG needs for k values, beside its preconditioner."""
    return (_BLOCKS * block_width(k) + k + _VECTORS) * n * np.result_type(dtype, float).itemsize


@dataclass
class Place(State):
    """Where ``eigsh`` is, so that a run can go on from a checkpoint."""

    stage: int = 0
    #: In a search for the lowest values, the s for which K + sM was last meant to be definite.
    shift: float | None = None
