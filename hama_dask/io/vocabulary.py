"""Ids that are labels: tasks note them as they are met, and each then gets a position."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..blocks.budget import charged, require
from ..errors import InputError
from ..kernels.graph.labels import Positions
from ..kernels.sparse.routing import sorted_distinct
from ..kernels.text.names import Names
from ..kernels.text.words import SLACK

# What a label costs with the tables that find it: an integer, and a short name.
_LABEL_BYTES = {False: 40, True: 200}
# The ids of new batches wait until they outnumber the merged ones, so merging takes linear time.
_MOST_UNMERGED = 3


class Integers:
    """The distinct ones among 64-bit integers or dates. Sorting them is quicker than hashing."""

    def __init__(self) -> None:
        self.parts = [np.empty(0, np.int64)]

    def __len__(self) -> int:
        """How many there are at least."""
        return len(self.parts[0])

    def add(self, ids: np.ndarray) -> None:
        self.parts.append(sorted_distinct(ids.view(np.int64)))
        if sum(map(len, self.parts)) > _MOST_UNMERGED * len(self):
            self.parts = [self.distinct()]

    def distinct(self) -> np.ndarray:
        return sorted_distinct(np.concatenate(self.parts))


@dataclass(frozen=True)
class Vocabulary:
    """The ids along one axis, each of which has a number."""

    #: The label of each position; None if the ids turned out to spell positions.
    labels: np.ndarray | None
    #: What numbers them: readers do that for names, and ``locate`` for integers and dates.
    names: Names | None = None
    integers: Positions | None = None
    #: The position of each number, unless that is the number.
    positions: np.ndarray | None = None

    @classmethod
    def of_integers(cls, tables: Sequence[Integers], dtype: np.dtype, limit: int) -> "Vocabulary":
        every = Integers()
        for table in tables:
            every.add(table.distinct())
        labels = np.sort(every.distinct().view(dtype))
        require_labels(len(labels), False, limit)
        return cls(labels, integers=Positions(labels))

    def locate(self, ids: np.ndarray) -> np.ndarray:
        """The positions of ids as a reader gives them."""
        numbers = ids if self.integers is None else self.integers(ids)
        known: Any = self.integers.offsets if self.integers else self.positions
        if len(numbers) and numbers.max() >= len(known):
            raise InputError("the ids have changed since they were first read; read them again")
        return numbers if self.positions is None else self.positions[numbers]

    def moved(self, places: np.ndarray, labels: np.ndarray | None) -> "Vocabulary":
        """With position k at ``places[k]``, and other labels."""
        positions = places if self.positions is None else places[self.positions]
        return replace(self, labels=labels, positions=positions)

    def __sizeof__(self) -> int:
        return sum(map(sys.getsizeof, (self.names, self.integers, self.positions)))


def number_strings(strings: Any, names: Names) -> np.ndarray:
    """The numbers of what an Arrow array holds, as text."""
    strings = strings.cast("large_string")
    _, offsets, text = strings.buffers()
    ends = np.frombuffer(offsets, np.int64)[strings.offset :][: len(strings) + 1]
    padded = np.append(np.frombuffer(text, np.uint8)[ends[0] : ends[-1]], np.zeros(SLACK, np.uint8))
    ends = ends - ends[0]
    return names.numbers(padded, ends[:-1], ends[1:])


def widest(dtype: Any) -> np.dtype:
    """The dtype in which a column's labels are held: of 64 bits, or object for names."""
    if dtype.kind in "iu":
        return np.dtype(f"{dtype.kind}8")
    return dtype if dtype.kind == "M" else np.dtype(object)


def as_ids(ids: np.ndarray, dtype: np.dtype | None) -> np.ndarray:
    """Integers or dates in the dtype of their labels, if they have any; or a ValueError."""
    if dtype == np.int64 and ids.dtype == np.uint64 and ids.max(initial=0) >> 63:
        raise ValueError("an id is 2**63 or more; pass ids='names'")
    return ids if dtype is None else ids.astype(dtype, copy=False)


def charge_labels(labels: np.ndarray) -> None:
    """While these labels live, less of the budget is left for entries that wait in memory."""
    charged(labels, len(labels) * _LABEL_BYTES[labels.dtype.kind == "O"])


def require_labels(count: int, named: bool, limit: int) -> None:
    require(count * _LABEL_BYTES[named], limit, f"numbering {count} ids or more")
