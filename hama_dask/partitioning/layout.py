"""Rules that say which part owns each entry of the matrix."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy.sparse as sp

from ..errors import InputError
from ..kernels.formats.dense import as_slice
from ..kernels.jit import kernel
from ..kernels.sparse.csr import Block
from ..kernels.sparse.routing import Parcel, cut_rows, deal
from .selection import Selection

Array = np.ndarray


@dataclass(frozen=True)
class Layout:
    """Entry (i, j) belongs to part ``by_row[i] + by_column[j]``; None stands for zeros.

    A row with a negative ``by_row`` is too heavy for one part, and goes by ``spread[j]``.
    """

    parts: int
    by_row: Array | None
    by_column: Array | None = None
    spread: Array | None = None

    @property
    def homes(self) -> tuple[Array | None, Array | None]:
        """The part of each row, and of each column, where whole lines go to one part."""
        return (
            self.by_row if self.by_column is None else None,
            self.by_column if self.by_row is None else None,
        )

    @property
    def diagonal(self) -> Array | None:
        """On a grid over a square matrix: the part of each diagonal place, stored or not."""
        if self.by_row is None or self.by_column is None:
            return None
        return self.by_row + self.by_column

    def __sizeof__(self) -> int:
        return sum(m.nbytes for m in (self.by_row, self.by_column, self.spread) if m is not None)

    def split(self, block: Block, top: int, values: bool = True) -> dict[int, Parcel]:
        """Each part's share of a full-width block that begins at row ``top``."""
        height, width = block.shape
        by_row = (
            np.zeros(height, np.int32) if self.by_row is None else self.by_row[top : top + height]
        )
        if not height * width:
            return {}
        if not sp.issparse(block):
            return self._split_dense(block, top, by_row, values)
        if self.by_column is None and by_row[0] >= 0 and (by_row[1:] >= by_row[:-1]).all():
            parts = np.arange(by_row[0], by_row[-1] + 2, dtype=by_row.dtype)
            cuts = np.searchsorted(by_row, parts)
            return {
                int(part): cut_rows(block, top, start, stop)
                for part, start, stop in zip(parts, cuts, cuts[1:], strict=False)
                if block.indptr[start] < block.indptr[stop]
            }
        labels, none = np.empty(block.nnz, np.int32), np.empty(0, np.int32)
        by_column, spread = (none if m is None else m for m in (self.by_column, self.spread))
        _label(block.indptr, block.indices, by_row, by_column, spread, labels)
        return deal(block, top, labels, self.parts, values)

    def _split_dense(
        self, block: Array, top: int, by_row: Array, values: bool
    ) -> dict[int, Parcel]:
        by_column = np.zeros(block.shape[1], np.int32) if self.by_column is None else self.by_column
        across = Selection.by_label(by_column)
        down = Selection.by_label(by_row)
        shares: dict[int, Parcel] = {}
        for r, c in product(down.partners, across.partners):
            rows, columns = down.of(r), across.of(c)
            kept = submatrix(block, rows, columns) if values else np.empty(0)
            shares[r + c] = rows + np.int64(top), columns, kept
        return shares


@dataclass(frozen=True)
class EntryParts:
    """The part of each entry of one sparse block."""

    parts: int
    labels: Array
    homes = None, None
    diagonal = None

    def __sizeof__(self) -> int:
        return self.labels.nbytes

    def split(self, block: Block, top: int, values: bool = True) -> dict[int, Parcel]:
        return deal(block, top, self.labels, self.parts, values)


def submatrix(block: Array, rows: Array, columns: Array) -> Array:
    """Ascending rows and columns of a dense block; a view where they are ranges."""
    return block[as_slice(rows)][:, as_slice(columns)]


def contiguous(weights: Array, parts: int) -> Array:
    """The part of each line, when the lines are cut into stretches of equal weight."""
    return np.repeat(np.arange(parts, dtype=np.int32), np.diff(cuts_by_weight(weights, parts)))


def cuts_by_weight(weights: Array, parts: int) -> Array:
    """The first line of each of ``parts`` stretches of equal weight, and the number of lines."""
    if not len(weights):
        return np.zeros(parts + 1, np.int64)
    before = np.zeros(len(weights) + 1, np.int64)
    np.cumsum(weights if weights.any() else np.ones_like(weights), out=before[1:])
    inner = cuts_at(before, np.arange(1, parts) * (before[-1] / parts))
    return np.concatenate([[0], inner, [len(weights)]])


def cuts_at(before: Array, targets: Array) -> Array:
    """Where to cut for each target weight, given the weight ``before`` each line and the end."""
    ends = np.searchsorted(before, np.ceil(targets).astype(before.dtype)).clip(1, len(before) - 1)
    # A line that straddles a cut goes to the side of its middle.
    return ends - (before[ends - 1] / 2 + before[ends] / 2 >= targets)


def cyclic(size: int, parts: int, block_size: int) -> Array:
    """Hama's map of the diagonal: d(i) = (i div b) mod P."""
    return (np.arange(size) // block_size % parts).astype(np.int32)


def cartesian(down: Array, across: Array, grid: tuple[int, int]) -> Layout:
    """owner(i, j) = d(i) mod M + M·(d(j) div M), for maps d of the rows and of the columns."""
    m, n = grid
    return Layout(m * n, down % m, across // m * m if n > 1 else None)


def squarest(parts: int, shape: tuple[int, int]) -> tuple[int, int]:
    """The M × N grid of ``parts`` that is nearest to square, longer where the matrix is."""
    n = max(k for k in range(1, math.isqrt(parts) + 1) if parts % k == 0)
    return (parts // n, n) if shape[0] >= shape[1] else (n, parts // n)


def given_labels(block: sp.csr_array, owners: Block, top: int) -> Array:
    """The 0-based parts that a caller's block of part + 1 gives to a block's entries."""
    if not sp.issparse(owners):
        marks = owners[np.repeat(np.arange(block.shape[0]), np.diff(block.indptr)), block.indices]
    elif np.array_equal(block.indptr, owners.indptr) and np.array_equal(
        block.indices, owners.indices
    ):
        marks = owners.data
    else:
        raise InputError(
            f"owners must have the pattern of A, stored zeros included, but they differ within "
            f"rows {top} to {top + block.shape[0] - 1}"
        )
    return whole_numbers(marks, 1, "the entries of owners (part + 1)") - 1


def whole_numbers(values: Array, least: int, name: str) -> Array:
    """``values`` as int32, or an error that names the first that is not a part number."""
    with np.errstate(invalid="ignore"):
        whole = values.real.astype(np.int32)
    bad = (whole != values) | (whole < least)
    if bad.any():
        raise InputError(f"{name} must be whole numbers from {least}, not {values[bad][0]}")
    return whole


@kernel
def _label(
    indptr: Array, indices: Array, by_row: Array, by_column: Array, spread: Array, labels: Array
) -> None:
    for i in range(len(by_row)):
        base, across = (by_row[i], by_column) if by_row[i] >= 0 else (np.int32(0), spread)
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            labels[k] = base + across[np.uint64(indices[k])] if len(across) else base
