"""Gathering each part's diagonal block. In a 2D layout, other parts hold some of its entries."""

from collections.abc import Iterable, Sequence

import numpy as np
import scipy.sparse as sp

from ..kernels.csr import index_dtype, wrap
from ..kernels.formats.piece import Triples
from ..kernels.triples import count_inside, place_inside
from ..partitioning.plan import Halo
from .messages.links import Endpoint
from .messages.records import RecordExchange, by_partner, lent_places


def diagonal_blocks(
    endpoint: Endpoint,
    peer_of: Sequence[int],
    halos: dict[int, tuple[Halo, Halo]],
    entries: Sequence[Iterable[Triples]],
    dtype: np.dtype,
) -> list[sp.csr_array]:
    """Given each part's row and column halos, and its entries in local numbers."""
    record = np.dtype([("at", np.int64), ("column", np.int64), ("value", dtype)])
    kept, outgoing = {}, {}
    for (part, (down, across)), pieces in zip(halos.items(), entries, strict=True):
        owned = len(down.owned)
        kept[part] = builder = RowsBuilder((owned, owned), dtype)
        found = [_strays(piece, owned, record) for piece in pieces if builder.add(piece)]
        strays = np.concatenate([np.empty(0, record), *found])
        for partner, message in by_partner(strays, down.borrowed).items():
            span = across.borrowed.partners.get(partner, slice(0, 0))
            message = message[(span.start <= message["column"]) & (message["column"] < span.stop)]
            message["column"] -= span.start
            outgoing[part, partner] = message
    exchange = RecordExchange(endpoint, peer_of, {part: down for part, (down, _) in halos.items()})
    senders = {part: down.lent for part, (down, _) in halos.items()}
    for (partner, part), message in exchange.trade(outgoing, senders, record).items():
        if len(message):
            down, across = halos[part]
            rows = lent_places(down.lent, partner, message["at"])
            columns = lent_places(across.lent, partner, message["column"])
            kept[part].add(
                (rows.astype(np.int64), columns.astype(np.int64), message["value"].copy())
            )
    blocks = [builder.finish() for builder in kept.values()]
    for block in blocks:
        block.sort_indices()
    return blocks


class RowsBuilder:
    """Makes a block of the entries that lie within ``shape``."""

    def __init__(self, shape: tuple[int, int], dtype: np.dtype) -> None:
        self.shape, self.dtype = shape, dtype
        self._pieces: list[Triples] = []
        self._counts = np.zeros(shape[0], np.int64)

    def add(self, piece: Triples) -> int:
        """Gives how many of the entries are both below and to the right of the block."""
        self._pieces.append(piece)
        return count_inside(piece[0], piece[1], self.shape[1], self._counts)

    def finish(self) -> sp.csr_array:
        """The block. Its rows are not sorted."""
        indptr = np.concatenate([[0], np.cumsum(self._counts)])
        index, cursor = index_dtype(*self.shape, indptr[-1]), indptr[:-1].copy()
        indices, data = np.empty(indptr[-1], index), np.empty(indptr[-1], self.dtype)
        while self._pieces:
            place_inside(*self._pieces.pop(0), self.shape[1], cursor, indices, data)
        block = wrap(data, indices, indptr, self.shape)
        block.has_canonical_format = block.has_sorted_indices = False
        return block


def _strays(piece: Triples, owned: int, record: np.dtype) -> np.ndarray:
    """The entries whose row and column are both borrowed."""
    rows, columns, values = piece
    away = (rows >= owned) & (columns >= owned)
    fields = rows[away] - owned, columns[away] - owned, values[away]
    return np.rec.fromarrays(fields, dtype=record).view(np.ndarray)
