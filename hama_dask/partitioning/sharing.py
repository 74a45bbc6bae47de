"""Which parts hold entries of each row and column. All communication follows from that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..kernels.jit import kernel
from ..kernels.sparse.csr import Block, index_dtype
from ..kernels.sparse.routing import distinct
from .layout import EntryParts, Layout

Array = np.ndarray


@dataclass(frozen=True)
class Footprint:
    """The global rows and columns in which some blocks give one part ``load`` entries.

    Footprints give a layout's exact cost before any entry moves, and without the whole matrix.
    """

    rows: Array
    columns: Array
    load: int

    def __sizeof__(self) -> int:
        return self.rows.nbytes + self.columns.nbytes


def footprints(block: Block, top: int, rule: Layout | EntryParts) -> dict[int, Footprint]:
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
    def of(cls, held: Sequence[tuple[int, Array]], size: int) -> "Sharing":
        """From pairs of a part and the distinct lines that it holds, in the order of parts."""
        total = sum(len(lines) for _, lines in held)
        indptr, parts = np.zeros(size + 2, index_dtype(size, total)), np.empty(total, np.int32)
        for part, lines in held:
            _enter(lines, part, indptr[2:], parts[:0])
        np.cumsum(indptr, out=indptr)
        for part, lines in held:
            _enter(lines, part, indptr[1:], parts)
        return cls(indptr[:-1], parts)

    @property
    def counts(self) -> Array:
        """λ: how many parts hold each line."""
        return np.diff(self.indptr)

    @property
    def volume(self) -> int:
        """Σ(λ - 1)."""
        return len(self.parts) - int(np.count_nonzero(self.indptr[1:] != self.indptr[:-1]))

    def others(self, owner: Array) -> tuple[Array, Array]:
        """Each pair of a line and a part that holds but does not own it: one word to send."""
        # Pages that are never written cost nothing.
        lines, users = np.empty(len(self.parts), self.indptr.dtype), np.empty_like(self.parts)
        count = _others(self.indptr, self.parts, owner, lines, users)
        return lines[:count].copy(), users[:count].copy()


@kernel
def _enter(lines: Array, part: int, cursor: Array, parts: Array) -> None:
    """Advance each line's cursor, past ``part`` if there are ``parts`` to write it in."""
    for line in lines:
        if len(parts):
            parts[np.uint64(cursor[np.uint64(line)])] = part
        cursor[np.uint64(line)] += 1


@kernel
def _others(indptr: Array, parts: Array, owner: Array, lines: Array, users: Array) -> np.uint64:
    count = np.uint64(0)
    for line in range(len(owner)):
        for k in range(np.uint64(indptr[line]), np.uint64(indptr[line + 1])):
            lines[count], users[count] = line, parts[k]
            count += np.uint64(parts[k] != owner[line])
    return count
