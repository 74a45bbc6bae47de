"""What is known of how many entries a sparse matrix's blocks store."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np


class Certainty(Enum):
    #: It may be far off.
    ESTIMATE = auto()
    #: From a trial of a product on some rows. It is checked before the whole product is held.
    FORECAST = auto()
    #: No block has more, and each is likely to have as many.
    BOUND = auto()
    EXACT = auto()


class Counts(NamedTuple):
    #: A number for each block, which is 0 only where that is surely empty; None if unknown.
    nnz: np.ndarray | None = None
    certainty: Certainty = Certainty.ESTIMATE

    @classmethod
    def exact_if(cls, exact: bool, nnz: np.ndarray | None) -> "Counts":
        return cls(nnz, Certainty.EXACT if exact else Certainty.ESTIMATE)


UNKNOWN = Counts()
