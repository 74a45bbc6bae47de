"""Ids that are names: each gets a number as it is met, and a position once all are known."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..blocks.budget import charged, require
from ..kernels.text.names import Names
from ..kernels.text.words import SLACK

# What a label costs with the tables that find it: an integer, and a short name.
_LABEL_BYTES = {False: 40, True: 200}


@dataclass(frozen=True)
class Vocabulary:
    """The ids along one axis."""

    names: Names
    #: The position of each of their numbers.
    positions: np.ndarray
    #: The label of each position; None if the ids turned out to spell positions.
    labels: np.ndarray | None

    @classmethod
    def ascending(cls, names: Names, dtype: np.dtype) -> "Vocabulary":
        """``dtype`` is object for text, or else that which ``number_words`` was given."""
        if dtype.kind == "O":
            labels, positions = names.ordered()
        else:
            labels, positions = np.unique(
                names.text[: 8 * len(names)].view(dtype), return_inverse=True
            )
        return cls(names, positions, labels)

    def moved(self, places: np.ndarray, labels: np.ndarray | None) -> "Vocabulary":
        """With position k at ``places[k]``, and other labels."""
        return Vocabulary(self.names, places[self.positions], labels)

    def __sizeof__(self) -> int:
        return self.names.__sizeof__() + self.positions.nbytes


def number_strings(strings: Any, names: Names) -> np.ndarray:
    """The numbers of what an Arrow array holds, as text."""
    strings = strings.cast("large_string")
    _, offsets, text = strings.buffers()
    ends = np.frombuffer(offsets, np.int64)[strings.offset :][: len(strings) + 1]
    padded = np.append(np.frombuffer(text, np.uint8)[ends[0] : ends[-1]], np.zeros(SLACK, np.uint8))
    ends = ends - ends[0]
    return names.numbers(padded, ends[:-1], ends[1:])


def number_words(ids: np.ndarray, names: Names) -> np.ndarray:
    """The numbers of 64-bit integers or dates, whose eight bytes serve as a name."""
    ends = np.arange(0, 8 * len(ids) + 1, 8)
    padded = np.append(ids.view(np.uint8), np.zeros(SLACK, np.uint8))
    return names.numbers(padded, ends[:-1], ends[1:])


def charge_labels(labels: np.ndarray) -> None:
    """While these labels live, less of the budget is left for entries that wait in memory."""
    charged(labels, len(labels) * _LABEL_BYTES[labels.dtype.kind == "O"])


def require_labels(count: int, named: bool, limit: int) -> None:
    require(count * _LABEL_BYTES[named], limit, f"numbering {count} ids or more")
