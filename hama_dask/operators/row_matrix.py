"""A square matrix as plain rows, from which peers build preconditioners together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..kernels.csr import index_dtype, wrap
from ..kernels.formats.piece import Triples
from ..kernels.triples import count_inside, place_inside, take_outside
from .comm import Mail
from .exchange import Exchange
from .vector import IndexMap, Vector

Array = np.ndarray


@dataclass
class RowMatrix:
    """Each of our parts has the rows that it owns, in local numbers. Rows need not be sorted."""

    map: IndexMap
    #: The entries whose column the part owns too.
    inner: list[sp.csr_array]
    #: The others: local rows, the slots of their columns, and values. Entries may repeat.
    border: list[Triples]

    @classmethod
    def of_pieces(
        cls,
        index_map: IndexMap,
        pieces: Sequence[Iterable[Triples]],
        row_slots: Sequence[Array],
        column_slots: Sequence[Array],
        dtype: np.dtype,
    ) -> "RowMatrix":
        """From each part's entries. Those that it borrows follow those that it owns, and have
        the given slots. Communicates."""
        comm, offsets = index_map.comm, index_map.offsets
        record = np.dtype([("row", np.int64), ("column", np.int64), ("value", dtype)])
        builders, outgoing = [], Mail()
        for k, part in enumerate(comm.numbers):
            size = len(index_map.owned[k])
            builders.append(builder := RowsBuilder((size, size), dtype))
            rows, columns, values = joined(map(builder.add, pieces[k]), dtype)
            for lines, slots in (rows, row_slots[k]), (columns, column_slots[k]):
                borrowed = lines >= size
                lines[borrowed] = slots[lines[borrowed] - size]
                lines[~borrowed] += offsets[part]
            strays = np.rec.fromarrays((rows, columns, values), dtype=record).view(np.ndarray)
            owners = np.searchsorted(offsets, rows, side="right") - 1
            outgoing |= {(part, int(q)): strays[owners == q] for q in np.unique(owners)}
        arrived, border = comm.inboxes(comm.all_to_all(outgoing, record), record), []
        for part, builder, strays in zip(comm.numbers, builders, arrived, strict=True):
            first, last = offsets[part : part + 2]
            rows, columns, values = strays["row"] - first, strays["column"], strays["value"]
            own = (first <= columns) & (columns < last)
            if own.any():
                builder.add((rows[own], columns[own] - first, values[own]))
            border.append((rows[~own], columns[~own], values[~own]))
        return cls(index_map, [builder.finish() for builder in builders], border)

    @property
    def dtype(self) -> np.dtype:
        return self.inner[0].dtype

    def count_entries(self) -> int:
        """In all parts. Communicates."""
        counts = [a.nnz + len(b[2]) for a, b in zip(self.inner, self.border, strict=True)]
        return int(self.map.comm.reduce(counts, np.add))

    def ghosts(self) -> tuple[Exchange, list[sp.csr_array]]:
        """The exchange that lends each part its border's columns, and the border as a block over
        what it lends. Communicates."""
        found = [np.unique(columns, return_inverse=True) for _, columns, _ in self.border]
        blocks = [
            sp.coo_array((values, (rows, local)), (len(own), len(slots))).tocsr()
            for (rows, _, values), (slots, local), own in zip(
                self.border, found, self.map.owned, strict=True
            )
        ]
        return Exchange.of_slots(self.map, [slots for slots, _ in found]), blocks

    def gathered(self) -> sp.csr_array | None:
        """The whole matrix, by slots, for the peer of the first part. Communicates."""
        comm, n = self.map.comm, self.map.size
        if len(comm.peer_of) == 1:
            return self.inner[0]
        record = np.dtype([("row", np.int64), ("column", np.int64), ("value", self.dtype)])
        outgoing = Mail()
        for part, block, (rows, columns, values) in zip(
            comm.numbers, self.inner, self.border, strict=True
        ):
            first, inner = self.map.offsets[part], block.tocoo()
            pieces = (
                (inner.row + first, inner.col + first, inner.data),
                (rows + first, columns, values),
            )
            outgoing[part, 0] = np.rec.fromarrays(joined(pieces, self.dtype), dtype=record)
        found = comm.inboxes(comm.all_to_all(outgoing, record), record)[0]
        if comm.numbers[0]:
            return None
        whole = sp.coo_array((found["value"], (found["row"], found["column"])), (n, n)).tocsr()
        return wrap(whole.data, whole.indices, whole.indptr, (n, n))

    def scaled(self, factors: complex | Vector) -> "RowMatrix":
        """With each row multiplied by one number, or by its entry of a vector."""
        inner, border = [], []
        for k, (block, (rows, columns, values)) in enumerate(
            zip(self.inner, self.border, strict=True)
        ):
            own: Any = factors
            edge: Any = factors
            if isinstance(factors, Vector):
                own, edge = np.repeat(factors[k], np.diff(block.indptr)), factors[k][rows]
            inner.append(unsorted(own * block.data, block.indices, block.indptr, block.shape))
            border.append((rows, columns, edge * values))
        return RowMatrix(self.map, inner, border)

    def __add__(self, other: "RowMatrix") -> "RowMatrix":
        inner = [a + b for a, b in zip(self.inner, other.inner, strict=True)]
        pairs = zip(self.border, other.border, strict=True)
        return RowMatrix(self.map, inner, [joined(pair, inner[0].dtype) for pair in pairs])


def joined(pieces: Iterable[Triples], dtype: np.dtype) -> Triples:
    """A copy of some pieces' entries, end to end."""
    none = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, dtype)
    rows, columns, values = map(np.concatenate, zip(none, *pieces, strict=True))
    return rows, columns, values


def unsorted(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> sp.csr_array:
    """A block over arrays whose rows may be in any order."""
    block = wrap(data, indices, indptr, shape)
    block.has_canonical_format = block.has_sorted_indices = False
    return block


class RowsBuilder:
    """Makes a block of the entries that lie within ``shape``."""

    def __init__(self, shape: tuple[int, int], dtype: np.dtype) -> None:
        self.shape, self.dtype = shape, dtype
        self._pieces: list[Triples] = []
        self._counts = np.zeros(shape[0], np.int64)

    def add(self, piece: Triples) -> Triples:
        """Gives the entries that lie outside."""
        count = count_inside(piece[0], piece[1], self.shape[1], self._counts)
        rows, columns = np.empty((2, count), np.int64)
        values = np.empty(count, self.dtype)
        if count:
            take_outside(*piece, *self.shape, rows, columns, values)
        if count < len(piece[0]):
            self._pieces.append(piece)
        return rows, columns, values

    def finish(self) -> sp.csr_array:
        """The block. Its rows are not sorted."""
        indptr = np.concatenate([[0], np.cumsum(self._counts)])
        index, cursor = index_dtype(*self.shape, indptr[-1]), indptr[:-1].copy()
        indices, data = np.empty(indptr[-1], index), np.empty(indptr[-1], self.dtype)
        while self._pieces:
            place_inside(*self._pieces.pop(0), self.shape[1], cursor, indices, data)
        return unsorted(data, indices, indptr, self.shape)
