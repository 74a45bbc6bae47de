"""What the caller of ``eigsh`` asks for, and the record that its stages share."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...operators.journal import Journal
from ...preconditioners.blocks import BlockPreconditioner
from .lanczos import Wanted


@dataclass(frozen=True)
class Request:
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


class Staged(Journal):
    """Adds ``saved`` to each checkpoint, so that a run can go on in the stage that it was in."""

    def __init__(self, journal: Journal, *names: str) -> None:
        self.journal, self.comm = journal, journal.comm
        self.history, self.resumed = journal.history, journal.resumed
        self.saved = {name: self.resumed.pop(name) for name in names if name in self.resumed}

    def step(self, residual: float, **state: Any) -> None:
        self.journal.step(residual, **self.saved, **state)
