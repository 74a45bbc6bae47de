"""The prolongation P, from a level's aggregates to its unknowns, and the coarse matrix PᴴAP."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ...kernels.formats.piece import Triples
from ...kernels.preconditioning import aggregation
from ...kernels.sparse.csr import index_dtype, trimmed
from ...kernels.views import unsigned
from ...operators.comm import Comm
from ...operators.exchange import Exchange
from ...operators.row_matrix import Border, joined, unsorted
from ...operators.vector import IndexMap, Vector

Array = np.ndarray


@dataclass
class Prolongation:
    """P, for one part. Row i has ``weights[i]`` in the columns of aggregate ``aggregates[i]``."""

    #: -1 for a row that is empty.
    aggregates: Array
    count: int
    #: A column for each unknown of an aggregate. None stands for a single column of ones.
    weights: Array | None = None

    @property
    def width(self) -> int:
        return 1 if self.weights is None else self.weights.shape[1]

    @property
    def size(self) -> int:
        """The coarse unknowns."""
        return self.count * self.width

    @property
    def nbytes(self) -> int:
        return self.aggregates.nbytes + (0 if self.weights is None else self.weights.nbytes)

    def members(self) -> tuple[Array, Array]:
        """The rows of each aggregate, as row pointers and columns."""
        index = index_dtype(len(self.aggregates))
        starts, members = np.zeros(self.count + 2, index), np.empty(len(self.aggregates), index)
        aggregation.list_members(self.aggregates, starts, members)
        return starts, members

    def add_up(self, values: Array) -> Array:
        """The diagonal of PᴴDP, for the diagonal matrix of ``values``."""
        sums = np.zeros((self.width, self.count))
        for c, out in enumerate(sums):
            terms = values if self.weights is None else values * abs(self.weights[:, c]) ** 2
            aggregation.add_by_aggregate(self.aggregates, terms, out)
        return sums.T.ravel()

    def galerkin(self, A: sp.csr_array) -> sp.csr_array:
        """PᴴAP."""
        size, width = self.size, self.width
        # Pages that are never written cost nothing, so ample room saves a pass to count entries.
        room = min(A.nnz, self.count**2) + 1
        if width > 1:
            room = (
                aggregation.count_blocks(arrays(A), self.aggregates, *self.members(), self.count)
                * width**2
            )
        index, dtype = index_dtype(size, room), np.result_type(A.dtype, np.float64)
        indptr, indices, data = (
            np.zeros(size + 1, index),
            np.empty(room, index),
            np.empty(room, dtype),
        )
        given, out = (
            (arrays(A), self.aggregates, *self.members()),
            (unsigned(indptr), unsigned(indices), data),
        )
        if width > 1:
            aggregation.sum_blocks_by_aggregate(*given, self.weights, (0,) * width, out)
        else:
            weights = None if self.weights is None else self.weights.ravel()
            aggregation.sum_by_aggregate(*given, weights, unsigned(np.zeros(size, index)), out)
        del out
        return unsorted(
            trimmed(data, indptr[-1]), trimmed(indices, indptr[-1]), indptr, (size, size)
        )


def arrays(A: sp.csr_array) -> tuple[Array, Array, Array]:
    return unsigned(A.indptr), unsigned(A.indices), A.data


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
