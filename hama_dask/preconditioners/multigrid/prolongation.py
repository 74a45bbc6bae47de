"""The prolongation P, from a level's aggregates to its unknowns, and the coarse matrix PᴴAP."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...kernels.formats.piece import Triples
from ...kernels.preconditioning import aggregation, galerkin
from ...kernels.preconditioning.strips import Spans, offsets, on_strips
from ...kernels.sparse.csr import index_dtype
from ...kernels.views import frozen
from ...operators.comm import Comm
from ...operators.exchange import Exchange
from ...operators.row_matrix import Border, joined, unfilled
from ...operators.vector import IndexMap, Vector

Array = np.ndarray
# Batches differ in their work, so each thread gets at least this many to even that out.
_BATCHES = 4


class Members(NamedTuple):
    #: Aggregate a has the rows ``rows[starts[a]:starts[a + 1]]``.
    starts: Array
    rows: Array
    #: The cuts between *batches*: runs of aggregates that one thread takes at a time.
    batches: Array


@dataclass
class Prolongation:
    """P, for one part. Row i has ``weights[i]`` in the columns of aggregate ``aggregates[i]``."""

    #: -1 for a row that is empty.
    aggregates: Array
    count: int
    #: Between the strips of its rows.
    cuts: Array
    #: A column for each unknown of an aggregate. None stands for a single column of ones.
    weights: Array | None = None
    _members: Members | None = None

    @property
    def width(self) -> int:
        return 1 if self.weights is None else self.weights.shape[1]

    @property
    def size(self) -> int:
        """The coarse unknowns."""
        return self.count * self.width

    @property
    def nbytes(self) -> int:
        arrays = self.aggregates, *self.members, *(() if self.weights is None else [self.weights])
        return sum(array.nbytes for array in arrays)

    @property
    def members(self) -> Members:
        if self._members is None:
            cuts, numbers = self.cuts, self.aggregates
            strips = len(cuts) - 1
            shift = (self.count // (2 * _BATCHES * strips if strips > 1 else 1)).bit_length()
            batches = np.append(np.arange(0, self.count or 1, 1 << shift), self.count)
            tallies = np.zeros((strips, len(batches) - 1), np.int64)
            on_strips(aggregation.tally_members, cuts, numbers, shift, tallies)
            found = np.zeros(self.count + 1, numbers.dtype), np.empty_like(numbers)
            tops = offsets(tallies.sum(axis=0))
            on_strips(aggregation.list_members, batches, cuts, numbers, tallies, tops, *found)
            self._members = Members(*found, batches)
        return self._members

    def followed_by(self, other: "Prolongation") -> "Prolongation":
        """The product with the P of its aggregates. This one's arrays are overwritten."""
        if self.weights is not None and other.weights is not None and other.count:
            self.weights *= other.weights[self.aggregates]
        on_strips(aggregation.renumber, self.cuts, self.aggregates, other.aggregates)
        return Prolongation(self.aggregates, other.count, self.cuts, self.weights)

    def add_up(self, values: Array) -> Array:
        """The diagonal of PᴴDP, for the diagonal matrix of ``values``."""
        (starts, rows, batches), sums = self.members, np.empty(self.size, values.dtype)
        on_strips(aggregation.add_by_aggregate, batches, starts, rows, values, self.weights, sums)
        return sums

    def galerkin(self, rows: Spans) -> sp.csr_array:
        """PᴴAP."""
        if self.width == 1:
            return self.without_gaps(self.summed(rows))
        *members, batches = self.members
        given, blocks = (rows, (self.aggregates, *members)), np.empty(len(batches) - 1, np.int64)
        on_strips(galerkin.count_blocks, batches, *given, blocks)
        tops, lanes = offsets(blocks * self.width**2), (0,) * self.width
        coarse, out = unfilled(self.size, tops[-1], np.result_type(rows[3].dtype, np.float64))
        on_strips(galerkin.sum_blocks_by_aggregate, batches, *given, self.weights, lanes, tops, out)
        return coarse

    def summed(self, rows: Spans, magnitudes: bool = False) -> Spans:
        """PᴴAP or Pᴴ|A|P, for a P of width 1. It has gaps, and rows start with their diagonal."""
        *members, batches = self.members
        given = rows, (self.aggregates, *members)
        rooms, longest = np.empty((2, len(batches) - 1), np.int64)
        on_strips(galerkin.bound_entries, batches, *given, rooms, longest)
        # Pages that are never written cost nothing, so ample room saves a pass to count entries.
        tops, tables = offsets(rooms), 2 << np.frexp(np.maximum(longest, batches[1]))[1].astype(int)
        index = f"u{index_dtype(self.count, tops[-1]).itemsize}"
        dtype = np.float64 if magnitudes else np.result_type(rows[3].dtype, np.float64)
        out = (
            *np.empty((2, self.count), index),
            np.empty(tops[-1], index),
            np.empty(tops[-1], dtype),
        )
        options = self.weights, magnitudes or None, tops, tables
        on_strips(galerkin.sum_by_aggregate, batches, *given, *options, out)
        return frozen(out[0]), frozen(out[1]), frozen(out[2]), frozen(out[3])

    def without_gaps(self, summed: Spans) -> sp.csr_array:
        """What ``summed`` gave, as a block."""
        batches, (starts, ends, _, values) = self.members.batches, summed
        lengths = ends[batches[1:] - 1] - starts[batches[:-1]] if self.count else np.zeros(1, int)
        tops = offsets(lengths.astype(np.int64))
        coarse, out = unfilled(self.count, tops[-1], values.dtype)
        on_strips(galerkin.close_gaps, batches, summed, tops, out)
        return coarse


def numbered(comm: Comm, sizes: list[int]) -> IndexMap:
    """The map of a coarse level, given the sizes of our parts. Communicates."""
    offsets = np.cumsum([0, *comm.gathered(sizes)])
    owned = [np.arange(offsets[p], offsets[p + 1]) for p in comm.numbers]
    return IndexMap(comm, int(offsets[-1]), owned, "u", offsets)


def borrowed_rows(
    exchange: Exchange, prolongations: list[Prolongation], coarse: IndexMap
) -> list[tuple[Array, sp.csr_array]]:
    """For each of our parts, the rows of P that it borrows: the slots of the columns that they use,
    and the rows over those. Communicates."""
    tops, found = coarse.offsets[coarse.comm.numbers], []
    for P, top, halo in zip(prolongations, tops, exchange.halos, strict=True):
        # Only the entries that are lent are ever read.
        found.append(firsts := np.empty(len(P.aggregates), np.int64))
        lent = P.aggregates[halo.lent.positions].astype(np.int64)
        firsts[halo.lent.positions] = np.where(lent < 0, -1, lent * P.width + top)
    theirs = exchange.fan_out(Vector(found, coarse))
    weights = Vector((P.weights for P in prolongations if P.weights is not None), coarse)
    return list(
        map(as_matrix, theirs, exchange.fan_out(weights) if weights else [None] * len(tops))
    )


def coarse_borders(
    exchange: Exchange, borders: list[Border], prolongations: list[Prolongation], coarse: IndexMap
) -> list[Triples]:
    """The entries of PᴴAP that join different parts. Communicates."""
    if not exchange.peers:
        return [joined((), border.block.dtype) for border in borders]
    found = []
    theirs = borrowed_rows(exchange, prolongations, coarse)
    for P, border, (slots, right) in zip(prolongations, borders, theirs, strict=True):
        weights = None if P.weights is None else P.weights[border.rows]
        rows, left = as_matrix(P.aggregates[border.rows].astype(np.int64) * P.width, weights)
        block = (left.T.conj().tocsr() @ (border.block @ right)).tocoo()
        found.append((rows[block.row], slots[block.col], block.data))
    return found


def as_matrix(firsts: Array, weights: Array | None) -> tuple[Array, sp.csr_array]:
    """Of rows of P with these first columns: the columns in use, and the rows over those."""
    kept = firsts >= 0
    weights = np.ones((np.count_nonzero(kept), 1)) if weights is None else weights[kept]
    steps, (used, local) = np.arange(weights.shape[1]), np.unique(firsts[kept], return_inverse=True)
    indices, indptr = local[:, None] * len(steps) + steps, np.append(0, kept.cumsum()) * len(steps)
    shape = len(firsts), len(used) * len(steps)
    rows = sp.csr_array((weights.ravel(), indices.ravel(), indptr), shape)
    return (used[:, None] + steps).ravel(), rows
