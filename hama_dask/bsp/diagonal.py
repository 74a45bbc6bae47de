"""Gathering each part's diagonal block. In a 2D layout, other parts hold some of its entries."""

from collections.abc import Iterable, Sequence

import numpy as np
import scipy.sparse as sp

from ..kernels.csr import index_dtype
from ..kernels.formats.piece import Triples
from ..partitioning.plan import Halo
from .parcels import Courier, by_partner, lent_places
from .post import Post


def diagonal_blocks(
    post: Post,
    peer_of: Sequence[int],
    halos: dict[int, tuple[Halo, Halo]],
    entries: Sequence[Iterable[Triples]],
    dtype: np.dtype,
) -> list[sp.csr_array]:
    """Given each part's row and column halos, and its entries in local numbers."""
    record = np.dtype([("at", np.int64), ("column", np.int64), ("value", dtype)])
    kept, outgoing = {}, {}
    for (part, (down, across)), pieces in zip(halos.items(), entries, strict=True):
        kept[part], strays = _sort_out(pieces, len(down.owned), record)
        for partner, parcel in by_partner(strays, down.borrowed).items():
            span = across.borrowed.partners.get(partner, slice(0, 0))
            parcel = parcel[(span.start <= parcel["column"]) & (parcel["column"] < span.stop)]
            parcel["column"] -= span.start
            outgoing[part, partner] = parcel
    courier = Courier(post, peer_of, {part: down for part, (down, _) in halos.items()})
    senders = {part: down.lent for part, (down, _) in halos.items()}
    for (partner, part), parcel in courier.trade(outgoing, senders, record).items():
        if len(parcel):
            down, across = halos[part]
            rows = lent_places(down.lent, partner, parcel["at"])
            columns = lent_places(across.lent, partner, parcel["column"])
            kept[part].append((rows, columns, parcel["value"]))
    return [joined(kept.pop(p), (len(down.owned),) * 2, dtype) for p, (down, _) in halos.items()]


def _sort_out(
    pieces: Iterable[Triples], owned: int, record: np.dtype
) -> tuple[list[Triples], np.ndarray]:
    """The entries whose row and column are both owned, and those with both borrowed."""
    kept, strays, index = [], [np.empty(0, record)], index_dtype(owned)
    for rows, columns, values in pieces:
        if max(rows.max(initial=0), columns.max(initial=0)) >= owned:
            away = (rows >= owned) & (columns >= owned)
            fields = rows[away] - owned, columns[away] - owned, values[away]
            strays.append(np.rec.fromarrays(fields, dtype=record).view(np.ndarray))
            here = (rows < owned) & (columns < owned)
            rows, columns, values = rows[here], columns[here], values[here]
        kept.append((rows.astype(index, copy=False), columns.astype(index, copy=False), values))
    return kept, np.concatenate(strays)


def joined(pieces: list[Triples], shape: tuple[int, int], dtype: np.dtype) -> sp.csr_array:
    """Triples as one block. The list is emptied, so that their memory is free early."""
    kinds = index_dtype(*shape), index_dtype(*shape), dtype
    rows, columns, values = (
        np.concatenate([np.empty(0, kind), *(p[k] for p in pieces)], dtype=kind, casting="unsafe")
        for k, kind in enumerate(kinds)
    )
    pieces.clear()
    return sp.coo_array((values, (rows, columns)), shape).tocsr()
