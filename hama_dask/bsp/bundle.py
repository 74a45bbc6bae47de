"""What passes into and out of a resident run."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..operators.vector import Side

Array = np.ndarray


@dataclass
class Bundle:
    """Named values, of an input, a checkpoint or a result: small ones, and some parts' segments."""

    values: dict[str, Any] = field(default_factory=dict)
    #: The side, dtype and leading shape of each vector.
    vectors: dict[str, tuple[Side, np.dtype, tuple[int, ...]]] = field(default_factory=dict)
    #: By name and part. Several vectors are one a row, not one a column.
    segments: dict[tuple[str, int], Array] = field(default_factory=dict)
    #: In a checkpoint or a result: the journal's.
    history: list[float] = field(default_factory=list)
    #: In a result, where parts do not own plain stretches: their entries, by side and part.
    owned: dict[tuple[Side, int], Array] = field(default_factory=dict)

    @classmethod
    def merge(cls, bundles: Sequence["Bundle"]) -> "Bundle":
        merged = cls()
        for bundle in bundles:
            merged.update(bundle)
        return merged

    def update(self, other: "Bundle") -> None:
        self.values.update(other.values)
        self.vectors.update(other.vectors)
        self.segments.update(other.segments)
        self.history = other.history or self.history

    def segment(self, name: str, part: int) -> Array:
        return self.segments[name, part]

    def columns(self, name: str, part: int) -> Array:
        """A segment as users see vectors: one a column."""
        return self.segments[name, part].T

    def detached(self) -> "Bundle":
        """With small values of its own, since peers may change theirs in place."""
        return replace(self, values=pickle.loads(pickle.dumps(self.values)))

    def head(self) -> "Bundle":
        return Bundle(self.values, self.vectors, history=self.history)

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in (*self.segments.values(), *self.owned.values()))
