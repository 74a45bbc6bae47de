"""What an eigenvalue method is asked for, and the record that the stages of ``eigsh`` share."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...operators.journal import Journal
from ...preconditioners.blocks import BlockPreconditioner

Array = np.ndarray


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
    least_degree: int
    seed: int
    #: Lanczos gives way to another method after this many products.
    most_products: float = math.inf
    #: It also does once the k-th smallest value proves to be below this share of the norm.
    least_share: float = 0.0
    #: Whether small values wait for a round without the large ones, as they always do in AᴴA.
    graded: bool = False

    def merit(self, values: Array) -> Array:
        return abs(values) if self.which == "LM" else values if self.which == "LA" else -values


@dataclass(frozen=True)
class Request:
    """All that ``eigsh`` is told, beside its matrices and vectors."""

    wanted: Wanted
    #: That of the result.
    dtype: np.dtype
    sigma: float | None = None
    #: A name, or ``GIVEN`` for ``blocks`` or an operator.
    preconditioner: str | None = "auto"
    blocks: BlockPreconditioner | None = None
    #: The bytes that are spare in all processes together, and in any one.
    room: float = math.inf
    process_room: float = math.inf

    @property
    def wide(self) -> np.dtype:
        return np.result_type(self.dtype, np.float64)


class StagedJournal(Journal):
    """Adds ``saved`` to each checkpoint, so that a run can go on in the stage that it was in."""

    def __init__(self, journal: Journal, *names: str) -> None:
        self.journal, self.comm = journal, journal.comm
        self.history, self.resumed = journal.history, journal.resumed
        self.saved = {name: self.resumed.pop(name) for name in names if name in self.resumed}

    def step(self, measure: float, *states: Any, **state: Any) -> None:
        self.journal.step(measure, *states, **self.saved, **state)
