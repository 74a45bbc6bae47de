"""What a reader gives, and a writer takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..blocks.grid import Blocks

#: The labels along axis 0 or 1, or None. Reading them waits until they are wanted.
LabelReader = Callable[[int], np.ndarray | None]


def no_labels(axis: int) -> None:
    return None


@dataclass(frozen=True)
class StoredMatrix:
    blocks: Blocks
    labels: LabelReader = no_labels
    #: As ``labels``, for a DataFrame with more about each row or column.
    tables: Callable[[int], Any] = no_labels
    #: Whether the one column was given as a vector, which NumPy's formats then keep.
    vector: bool = False
