"""Building a part from the parcels that the blocks send it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...blocks.heap import release_freed
from ...kernels.formats.batch import Batch
from ...kernels.formats.choice import Encoder
from ...kernels.formats.dense import Dense
from ...kernels.formats.piece import Blank, Piece
from ...kernels.formats.tiles import Tiles
from ...kernels.sparse.csr import index_dtype
from ...kernels.sparse.ordering import inverse, number
from ...kernels.sparse.routing import Parcel, diagonal_of, localise, places_among, split_by_owned
from ...kernels.vector.elementwise import copy_to
from ...operators.local_matrix import QUADRANTS, Quadrant
from ...partitioning.layout import submatrix
from ...partitioning.plan import Halo
from ...shuffle.scratch import Scratch
from ...shuffle.worker_store import keep
from ..part import Part
from ..streamed import Streamed

Array = np.ndarray
# With over this share of its rows ``touched``, a part finds xᵀAx sooner by a sweep of its own.
_MOST_TOUCHED = 0.25
# Encoding a batch takes about this many times its bytes.
_ENCODING = 3


@dataclass(frozen=True)
class Recipe:
    shape: tuple[int, int]
    dtype: np.dtype
    sparse: bool
    shared: bool
    #: How many bytes of parcels to encode at a time, and of pieces to keep in memory.
    batch: float = math.inf
    room: float = math.inf
    #: The size of the team that builds the part, and for which it is laid out.
    threads: int = 1
    #: Whether the part may start as its CSR or dense rows, and share them with the caller.
    plain: bool = False

    @property
    def stored_dtype(self) -> np.dtype:
        return np.dtype(np.uint8) if self.dtype == bool else self.dtype


def assemble(recipe: Recipe, u: Halo, v: Halo, parcels: Iterable[Parcel]) -> Part:
    """A part of any layout. Its parcels have global rows and columns."""
    builder = _PartBuilder(recipe, u, v)
    numbers = _local_numbers(u, recipe.shape[0]), _local_numbers(v, recipe.shape[1])
    if recipe.sparse:
        for batch in _batches(parcels, recipe.batch):
            builder.add_sparse(batch, *numbers)
    else:
        for rows, columns, values in parcels:
            builder.add_dense(numbers[0][rows], numbers[1][columns], values)
    return builder.finish()


def assemble_stretch(
    recipe: Recipe, u: Halo, v: Halo, owned: slice, parcels: Iterable[Parcel]
) -> Part:
    """A part that owns the columns ``owned``. Its parcels are its whole rows, in order."""
    builder = _PartBuilder(recipe, u, v)
    if recipe.sparse:
        for batch in _batches(parcels, recipe.batch):
            builder.add_whole_rows(batch, owned)
        return builder.finish()
    top, across = 0, inverse(v.held) if len(u.owned) else v.held
    for (values,) in parcels:
        builder.add_dense(np.arange(top, top + len(values), dtype=across.dtype), across, values)
        top += len(values)
    return builder.finish()


def _batches(parcels: Iterable[Parcel], nbytes: float) -> Iterator[list[Parcel]]:
    """Lists of about ``nbytes``, which the caller empties as soon as it has copied them."""
    batch: list[Parcel] = []
    for parcel in parcels:
        batch.append(parcel)
        del parcel
        if sum(array.nbytes for waiting in batch for array in waiting) >= nbytes:
            yield batch
            release_freed(_ENCODING * nbytes)  # Kept pieces would pin the gaps between them.
    if batch:
        yield batch


class _PartBuilder:
    def __init__(self, recipe: Recipe, u: Halo, v: Halo) -> None:
        self.recipe, self.u, self.v = recipe, u, v
        self.dtype = recipe.stored_dtype
        self.encoder = Encoder(len(v.owned), recipe.shared)
        self.room = recipe.room
        self.saved = 0  # How many bytes fewer the pieces take than CSR would.
        self.file: Scratch | None = None
        self.leads: list[Piece] = []
        self.rest: dict[Quadrant, list[Piece]] = {}
        self.covered = 0  # The leads so far set the owned rows below this.
        self.touched = np.zeros(len(u.owned), bool)
        self.touched[u.lent.positions] = True
        height = len(u.owned) + len(u.borrowed.positions)
        self.diagonal = np.zeros(height, self.dtype) if recipe.shared else None

    def add_whole_rows(self, parcels: list[Parcel], owned: slice) -> None:
        """Encode the next rows, given as CSR strips."""
        borrows = len(self.v.borrowed.positions) > 0
        near, far = (
            Batch(*arrays, ascending=True)
            for arrays in split_by_owned(parcels, owned, self.covered, borrows, self.dtype)
        )
        if self.diagonal is not None and len(near.rows):
            near.take_diagonal(self.diagonal)
        self.saved += sum(array.nbytes for parcel in parcels for array in parcel)
        parcels.clear()
        self.covered += len(near.rows)
        self._add_own(near)
        if far.nnz:
            far.columns = places_among(self.v.borrowed.positions, far.columns)
            self._add_tiles(far, (False, True))

    def add_sparse(self, parcels: list[Parcel], local_row: Array, local_column: Array) -> None:
        """Encode parcels whose owned rows all come after those added so far."""
        owned = len(self.u.owned)
        rows = [local_row.take(parcel[0]) for parcel in parcels]
        if self.diagonal is not None:
            for local, parcel in zip(rows, parcels, strict=True):
                self.diagonal[local] = diagonal_of(parcel)
        every = np.concatenate(rows)
        first = self.covered
        self.covered = max(first, int(every.max(where=every < owned, initial=-1)) + 1)
        foreign = np.sort(every[every >= owned])
        lines = np.arange(first, self.covered), (foreign - owned).astype(np.int64)
        slots = [local - first for local in rows]
        for slot, local in zip(slots, rows, strict=True):
            away = local >= owned
            slot[away] = len(lines[0]) + np.searchsorted(foreign, local[away])
        height = len(lines[0]) + len(lines[1])
        indptr, columns, values = localise(
            parcels, slots, height, local_column, len(self.v.owned), self.dtype
        )
        self.saved += columns.nbytes + values.nbytes + 4 * len(lines[0])
        parcels.clear()
        for row, column in QUADRANTS:
            top = column * height + row * len(lines[0])
            batch = Batch(lines[row], indptr[top : top + len(lines[row]) + 1], columns, values)
            if row or column:
                self._add_tiles(batch, (row, column))
            elif len(batch.rows):
                self._add_own(batch)

    def _add_own(self, batch: Batch) -> None:
        """Add entries whose rows and columns the part both owns."""
        lead, left_over = self.encoder.encode(batch)
        self.leads.append(self._place(lead))
        for entries in left_over:
            self._add_tiles(entries, (False, False))

    def _add_tiles(self, batch: Batch, quadrant: Quadrant) -> None:
        if batch.nnz:
            width = len(self.v.borrowed.positions if quadrant[1] else self.v.owned)
            self._add(Tiles.encode(batch, width), quadrant, batch.rows[np.diff(batch.indptr) > 0])

    def add_dense(self, down: Array, across: Array, values: Array) -> None:
        """Add the values where some local rows and columns cross."""
        if self.diagonal is not None:
            rows, columns = self._held[0][down], self._held[1][across]
            _, i, j = np.intersect1d(rows, columns, assume_unique=True, return_indices=True)
            self.diagonal[down[i]] = values[i, j]
        top, left = len(self.u.owned), len(self.v.owned)
        for row, column in QUADRANTS:
            i, j = np.flatnonzero((down >= top) == row), np.flatnonzero((across >= left) == column)
            if len(i) and len(j):
                block = submatrix(values, i, j)
                # Local numbers must ascend, and those of borrowed lines go by their owners.
                if (np.diff(down[i]) < 0).any() or (np.diff(across[j]) < 0).any():
                    i, j = i[np.argsort(down[i])], j[np.argsort(across[j])]
                    block = values[np.ix_(i, j)]
                own = block
                if not (self.recipe.plain and block.flags.carray and block.dtype == self.dtype):
                    copy_to(own := np.empty(block.shape, self.dtype), block)
                piece = Dense(down[i] - row * top, across[j] - column * left, own)
                self._add(piece, (row, column), piece.rows)

    @cached_property
    def _held(self) -> tuple[Array, Array]:
        return self.u.held, self.v.held

    def _add(self, piece: Piece, quadrant: Quadrant, rows: Array) -> None:
        self.rest.setdefault(quadrant, []).append(self._place(piece))
        if not quadrant[0]:
            self.touched[rows] = True

    def _place(self, piece: Piece) -> Piece:
        """The piece in memory while there is room, and after that on disk."""
        if piece.nbytes <= self.room:
            self.saved -= piece.nbytes
            self.room -= piece.nbytes
            return piece
        self.file = Scratch() if self.file is None else self.file
        return Streamed.put(piece, self.file)

    def finish(self) -> Part:
        for batch in self.encoder.finish():
            self._add_tiles(batch, (False, False))
        owned = len(self.u.owned)
        if self.covered < owned:
            self.leads.append(Blank(self.covered, owned, self.dtype))
        touched = np.flatnonzero(self.touched).astype(index_dtype(self.recipe.shape[0]))
        fused = self.recipe.shared and len(touched) <= _MOST_TOUCHED * owned
        diagonal = self.diagonal
        if diagonal is not None and len(diagonal) and (diagonal == diagonal[0]).all():
            diagonal = np.broadcast_to(diagonal[:1].copy(), diagonal.shape)
        elif diagonal is not None and self.recipe.sparse and self.file is None:
            # It can be decoded again, so keep it only for one call or in room that encoding saved.
            # A streamed part always keeps it, since it has no memory to spare for decoding.
            diagonal = diagonal if self.recipe.plain or diagonal.nbytes <= self.saved else None
        part = Part(
            self.u, self.v, self.leads, self.rest, touched if fused else None, diagonal, self.dtype
        )
        if self.file is None:
            return part
        part.ticket = keep(self.file)
        return part if part.ticket.address else part.opened()


def _local_numbers(halo: Halo, size: int) -> Array:
    """Global index to local. Only the pages of entries that the part holds are ever touched."""
    local = np.empty(size, index_dtype(size))
    number(halo.owned, 0, local)
    number(halo.borrowed.positions, len(halo.owned), local)
    return local
