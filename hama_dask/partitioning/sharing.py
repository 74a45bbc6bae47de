"""Which parts hold entries of each row and column. All communication follows from that."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..kernels.csr import Block, index_dtype
from ..kernels.routing import distinct
from .layout import Labels, Layout

Array = np.ndarray


@dataclass(frozen=True)
class Footprint:
    """The global rows and columns in which some blocks give one part ``load`` entries."""

    rows: Array
    columns: Array
    load: int

    def __sizeof__(self) -> int:
        return self.rows.nbytes + self.columns.nbytes


def footprints(block: Block, top: int, rule: Layout | Labels) -> dict[int, Footprint]:
    """The footprint of each part in a block that begins at row ``top``."""
    seen, index = np.zeros(block.shape[1], bool), index_dtype(top + block.shape[0], block.shape[1])
    found = {}
    for part, parcel in rule.split(block, top, values=False).items():
        if sp.issparse(block):
            columns, load = distinct(parcel[2], seen), len(parcel[2])
        else:
            columns, load = parcel[1].astype(index), len(parcel[0]) * len(parcel[1])
        found[part] = Footprint(parcel[0].astype(index), columns, load)
    return found


def unite(width: int, groups: Sequence[dict[int, Footprint]]) -> dict[int, Footprint]:
    """The footprints of several groups of blocks as those of one."""
    by_part: dict[int, list[Footprint]] = {}
    for group in groups:
        for part, footprint in group.items():
            by_part.setdefault(part, []).append(footprint)
    seen = np.zeros(width, bool)
    return {
        part: prints[0]
        if len(prints) == 1
        else Footprint(
            np.concatenate([f.rows for f in prints]),
            distinct(np.concatenate([f.columns for f in prints]), seen),
            sum(f.load for f in prints),
        )
        for part, prints in sorted(by_part.items())
    }


@dataclass(frozen=True)
class Sharing:
    """Line k (a row, or a column) has entries in ``parts[indptr[k]:indptr[k + 1]]``, ascending."""

    indptr: Array
    parts: Array

    @classmethod
    def of(cls, held: Sequence[tuple[int, Array]], size: int, count: int) -> "Sharing":
        """From pairs of a part and lines that it holds."""
        index = index_dtype(size, sum(len(lines) for _, lines in held))
        lines = np.concatenate([np.empty(0, index), *(lines for _, lines in held)], dtype=index)
        parts = np.repeat(np.array([p for p, _ in held], index), [len(k) for _, k in held])
        table = sp.coo_array((np.ones(len(lines), bool), (lines, parts)), (size, count)).tocsr()
        return cls(table.indptr, table.indices)

    @cached_property
    def counts(self) -> Array:
        """λ: how many parts hold each line."""
        return np.diff(self.indptr)

    @property
    def volume(self) -> int:
        """Σ(λ - 1)."""
        return len(self.parts) - int(np.count_nonzero(self.counts))

    def others(self, owner: Array) -> tuple[Array, Array]:
        """Each pair of a line and a part that holds but does not own it: one word to send."""
        away = np.flatnonzero(self.parts != np.repeat(owner, self.counts))
        lines = np.repeat(np.arange(len(owner), dtype=self.indptr.dtype), self.counts)
        return lines[away], self.parts[away]
