"""A square matrix as plain rows, from which peers build preconditioners together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..kernels.formats.piece import Piece, Triples
from ..kernels.formats.sink import Sink
from ..kernels.preconditioning import plain_rows
from ..kernels.preconditioning.strips import cuts_by_entries, offsets, on_strips, rows_of
from ..kernels.sparse.csr import index_dtype, wrap
from ..kernels.sparse.strips import balanced_cuts, sort_rows
from ..kernels.sparse.triples import count_inside, place_inside, take_outside
from ..kernels.team import strip_count
from ..kernels.vector.elementwise import copy, fill, running_sums
from ..kernels.views import unsigned
from .comm import Mail
from .exchange import Exchange
from .vector import IndexMap, Vector

Array = np.ndarray
_NO_ENTRIES = sp.csr_array((0, 0))


class Border(NamedTuple):
    """A part's entries in other parts' columns."""

    #: The local rows that have any.
    rows: Array
    #: Over those rows, and the entries that the part borrows.
    block: sp.csr_array


@dataclass
class RowMatrix:
    """Each of our parts has the rows that it owns, in local numbers.

    Rows need not be sorted. Their arrays may be the caller's own, so nobody writes to them.
    """

    map: IndexMap
    #: The entries whose column the part owns too.
    inner: list[sp.csr_array]
    #: The others: local rows, the slots of their columns, and values. Entries may repeat.
    border: list[Triples]

    @classmethod
    def of_pieces(
        cls,
        index_map: IndexMap,
        pieces: Sequence[Iterable[Triples | Piece]],
        row_slots: Sequence[Array],
        column_slots: Sequence[Array],
        dtype: np.dtype,
    ) -> "RowMatrix":
        """From each part's entries. Those that it borrows follow those that it owns, and have
        the given slots. Communicates."""
        comm, tops = index_map.comm, index_map.offsets
        record = np.dtype([("row", np.int64), ("column", np.int64), ("value", dtype)])
        builders, outgoing = [], Mail()
        for k, part in enumerate(comm.numbers):
            size = len(index_map.owned[k])
            builders.append(builder := RowsBuilder((size, size), dtype))
            rows, columns, values = joined(map(builder.add, pieces[k]), dtype)
            for lines, slots in (rows, row_slots[k]), (columns, column_slots[k]):
                borrowed = lines >= size
                lines[borrowed] = slots[lines[borrowed] - size]
                lines[~borrowed] += tops[part]
            strays = np.rec.fromarrays((rows, columns, values), dtype=record).view(np.ndarray)
            owners = np.searchsorted(tops, rows, side="right") - 1
            outgoing |= {(part, int(q)): strays[owners == q] for q in np.unique(owners)}
        arrived, border = comm.inboxes(comm.all_to_all(outgoing, record), record), []
        for part, builder, strays in zip(comm.numbers, builders, arrived, strict=True):
            first, last = tops[part : part + 2]
            rows, columns, values = strays["row"] - first, strays["column"], strays["value"]
            own = (first <= columns) & (columns < last)
            if own.any():
                builder.add((rows[own], columns[own] - first, values[own]))
            border.append((rows[~own], columns[~own], values[~own]))
        return cls(index_map, [builder.finish() for builder in builders], border)

    @classmethod
    def of_blocks(cls, index_map: IndexMap, blocks: list[sp.csr_array]) -> "RowMatrix":
        """A matrix with no entries between parts."""
        return cls(index_map, blocks, [joined((), block.dtype) for block in blocks])

    @property
    def dtype(self) -> np.dtype:
        return self.inner[0].dtype

    def count_entries(self) -> int:
        """In all parts. Communicates."""
        counts = [a.nnz + len(b[2]) for a, b in zip(self.inner, self.border, strict=True)]
        return int(self.map.comm.reduce(counts, np.add))

    def borders(self) -> tuple[Exchange, list[Border]]:
        """The exchange that lends each part its border's columns, and the borders. Communicates."""
        wanted, borders, wide = [], [], np.result_type(self.dtype, np.float64)
        for rows, columns, values in self.border:
            (lines, i), (slots, j) = (np.unique(a, return_inverse=True) for a in (rows, columns))
            shape = len(lines), len(slots)
            block = sp.csr_array((values, (i, j)), shape, wide) if len(values) else _NO_ENTRIES
            borders.append(
                Border(lines, wrap(block.data.astype(wide), block.indices, block.indptr, shape))
            )
            wanted.append(slots)
        return Exchange.of_slots(self.map, wanted), borders

    def times(self, x: Vector, exchange: Exchange, borders: list[Border]) -> Vector:
        """The product, given what ``borders`` returns. It is meant for set-up. Communicates."""
        y = self.map.zeros(np.result_type(self.dtype, x.dtype))
        for block, *pair in zip(self.inner, x, y, strict=True):
            on_strips(plain_rows.multiply, cuts_by_entries(block.indptr), rows_of(block), *pair)
        for own, border, ghosts in zip(y, borders, exchange.fan_out(x), strict=True):
            own[border.rows] += border.block @ ghosts
        return y

    def gathered(self) -> sp.csr_array | None:
        """The whole matrix, by slots and sorted, for the peer of the first part. Communicates."""
        comm, n = self.map.comm, self.map.size
        if len(comm.peer_of) == 1:
            return _sorted(self.inner[0])
        index, firsts = index_dtype(n, self.count_entries()), self.map.offsets[comm.numbers]
        blocks = list(map(partial(_whole_rows, n, index), self.inner, self.border, firsts.tolist()))

        def at_first_part(arrays: list[Array], dtype: np.dtype) -> Array:
            outgoing = {(part, 0): own for part, own in zip(comm.numbers, arrays, strict=True)}
            return comm.inboxes(comm.all_to_all(outgoing, dtype), dtype)[0]

        lengths = at_first_part([np.diff(block.indptr) for block in blocks], index)
        columns = at_first_part([block.indices for block in blocks], index)
        values = at_first_part([block.data for block in blocks], self.dtype)
        if comm.numbers[0]:
            return None
        return wrap(values, columns, offsets(lengths).astype(index), (n, n))

    def scaled(self, rows: complex | Vector, columns: Vector | None = None) -> "RowMatrix":
        """With each row multiplied by one number, or by its entry of a vector; likewise each
        column. Communicates, given ``columns``."""
        if not isinstance(rows, Vector):
            rows = Vector((np.full(len(own), rows) for own in self.map.owned), self.map)
        inner, border = [], self._scaled_border(rows, columns)
        for k, block in enumerate(self.inner):
            data, cuts = np.empty(block.nnz, border[k][2].dtype), cuts_by_entries(block.indptr)
            on_strips(plain_rows.scale, cuts, rows_of(block), rows[k], columns and columns[k], data)
            inner.append(unsorted(data, block.indices, block.indptr, block.shape))
        return RowMatrix(self.map, inner, border)

    def selected(
        self, rows: Vector, columns: Vector, diagonal: Vector | None = None
    ) -> "RowMatrix":
        """As ``scaled``, for factors with many zeros: no entry that becomes zero is kept. A row
        whose factor is zero gets its entry of ``diagonal``. Communicates."""
        inner, border = [], self._scaled_border(rows, columns)
        for k, block in enumerate(self.inner):
            cuts, dtype = cuts_by_entries(block.indptr), border[k][2].dtype
            given = rows_of(block), rows[k], columns[k], diagonal[k] if diagonal else np.empty(0)
            counts, nothing = np.zeros(len(cuts) - 1, np.int64), unfilled(0, 0, dtype)[1]
            on_strips(plain_rows.select, cuts, *given, counts, tuple(a[:0] for a in nothing))
            found, out = unfilled(block.shape[0], counts.sum(), dtype)
            on_strips(plain_rows.select, cuts, *given, offsets(counts), out)
            inner.append(found)
        return RowMatrix(self.map, inner, border)

    def _scaled_border(self, rows: Vector, columns: Vector | None) -> list[Triples]:
        """Without the entries that become zero."""
        factors: list[Any] = [1] * len(rows)
        if columns is not None:
            found = [np.unique(slots, return_inverse=True) for _, slots, _ in self.border]
            theirs = Exchange.of_slots(self.map, [slots for slots, _ in found]).fan_out(columns)
            factors = [own[local] for own, (_, local) in zip(theirs, found, strict=True)]
        border = []
        for left, (i, j, values), right in zip(rows, self.border, factors, strict=True):
            values = left[i] * values * right
            border.append((i[kept := values != 0], j[kept], values[kept]))
        return border

    def __add__(self, other: "RowMatrix") -> "RowMatrix":
        inner = [a + b for a, b in zip(self.inner, other.inner, strict=True)]
        pairs = zip(self.border, other.border, strict=True)
        return RowMatrix(self.map, inner, [joined(pair, inner[0].dtype) for pair in pairs])


def joined(pieces: Iterable[Triples], dtype: np.dtype) -> Triples:
    """A copy of some pieces' entries, end to end."""
    none = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, dtype)
    rows, columns, values = map(np.concatenate, zip(none, *pieces, strict=True))
    return rows, columns, values


def _whole_rows(
    width: int, index: np.dtype, inner: sp.csr_array, border: Triples, first: int
) -> sp.csr_array:
    """A part's rows, sorted, with slots as their columns. Its own slots begin at ``first``."""
    # Empty rows end at one place, where ``insert`` keeps the order that it is given.
    by_row = np.argsort(border[0], kind="stable")
    rows, slots, values = (array[by_row] for array in border)
    height, ends = inner.shape[0], inner.indptr[rows + 1]
    columns = np.insert(np.add(inner.indices, first, dtype=index), ends, slots)
    indptr = (inner.indptr + offsets(np.bincount(rows, minlength=height))).astype(index)
    block = unsorted(np.insert(inner.data, ends, values), columns, indptr, (height, width))
    block.sum_duplicates()
    return block


def _sorted(block: sp.csr_array) -> sp.csr_array:
    """The block, or a copy whose rows are sorted. Other matrices may share its indices."""
    if block.has_sorted_indices:
        return block
    block = wrap(copy(block.data), copy(block.indices), block.indptr, block.shape)
    sort_rows(block, balanced_cuts(block.indptr, strip_count(block.nnz)))
    return block


def unsorted(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> sp.csr_array:
    """A block over arrays whose rows may be in any order."""
    block = wrap(data, indices, indptr, shape)
    block.has_canonical_format = block.has_sorted_indices = False
    return block


def unfilled(size: int, entries: int, dtype: np.dtype) -> tuple[sp.csr_array, tuple[Array, ...]]:
    """A square block that is yet to be filled, and its CSR arrays as kernels write them."""
    index = index_dtype(size, entries)
    arrays = np.empty(entries, dtype), np.empty(entries, index), np.zeros(size + 1, index)
    return unsorted(*arrays, (size, size)), (unsigned(arrays[2]), unsigned(arrays[1]), arrays[0])


class RowsBuilder:
    """Makes a block of the entries that lie within ``shape``."""

    def __init__(self, shape: tuple[int, int], dtype: np.dtype) -> None:
        self.shape, self.dtype = shape, dtype
        self._pieces: list[Triples | Piece] = []
        #: A zero, and then each row's entries.
        self._lengths = fill(np.empty(shape[0] + 1, np.int64), 0)
        self._counts, self._entries = self._lengths[1:], 0

    def add(self, piece: Triples | Piece) -> Triples:
        """Gives the entries that lie outside. A ``Piece`` must have none, and is not copied."""
        if isinstance(piece, Piece):
            no_rows, no_values = np.empty(0, np.int64), np.empty(0, self.dtype)
            counting = Sink(self._counts, no_rows, np.empty(0, np.int32), no_values)
            self._entries += piece.emit(counting)
            self._pieces.append(piece)
            return no_rows, no_rows, no_values
        count = count_inside(piece[0], piece[1], self.shape[1], self._counts)
        self._entries += len(piece[0]) - count
        rows, columns = np.empty((2, count), np.int64)
        values = np.empty(count, self.dtype)
        if count:
            take_outside(*piece, *self.shape, rows, columns, values)
        if count < len(piece[0]):
            self._pieces.append(piece)
        return rows, columns, values

    def finish(self) -> sp.csr_array:
        """The block. Its rows are not sorted."""
        index = index_dtype(*self.shape, self._entries)
        indptr = running_sums(self._lengths, np.empty(self.shape[0] + 1, index))
        total, cursor = indptr[-1], running_sums(self._lengths, self._lengths)[:-1]
        indices, data = np.empty(total, index), np.empty(total, self.dtype)
        while self._pieces:
            if isinstance(piece := self._pieces.pop(0), Piece):
                piece.emit(Sink(cursor, cursor[:0], indices, data))
            else:
                place_inside(*piece, self.shape[1], cursor, indices, data)
        return unsorted(data, indices, indptr, self.shape)
