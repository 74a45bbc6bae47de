"""``A.rows``: the whole rows that a crew's parts own, with their global column numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..kernels.formats.dense import Dense, as_slice
from ..kernels.sparse.csr import row_slice, wrap
from ..kernels.sparse.strips import balanced_cuts, sort_rows
from ..kernels.team import strip_count
from ..kernels.views import frozen
from ..operators.comm import Mail
from ..operators.dist_matrix import DistMatrix
from ..operators.exchange import Exchange
from ..operators.local_matrix import LocalMatrix
from ..operators.vector import Vector

Array = np.ndarray


def sparse_rows(A: DistMatrix, split: bool) -> sp.csr_array:
    """With ``split``, some parts hold entries of rows that others own, and this communicates."""
    blocks, outgoing = [], Mail()
    record = np.dtype([("row", np.int64), ("column", np.int64), ("value", A.dtype)])
    halos = zip(A.row_exchange.halos, A.column_exchange.halos, strict=True)
    for part, (block, first), (down, across) in zip(
        A.comm.numbers, A.local_rows(), halos, strict=True
    ):
        borrowed, size = across.borrowed.positions, len(down.owned)
        block = _renumbered(block, np.r_[borrowed[:first], across.owned, borrowed[first:]], A)
        blocks.append(row_slice(block, 0, size))
        for owner, span in down.borrowed.partners.items():
            theirs = row_slice(block, size + span.start, size + span.stop).tocoo()
            outgoing[part, owner] = np.rec.fromarrays((*theirs.coords, theirs.data), dtype=record)
    if split:
        arrived = A.comm.all_to_all(outgoing, record)
        for k, (part, halo) in enumerate(zip(A.comm.numbers, A.row_exchange.halos, strict=True)):
            own = blocks[k].tocoo()
            found = [(*own.coords, own.data)]
            for (sender, owner), sent in arrived.items():
                if owner == part:
                    found.append((halo.lent.of(sender)[sent["row"]], sent["column"], sent["value"]))
            rows, columns, values = map(np.concatenate, zip(*found, strict=True))
            blocks[k] = sp.coo_array((values, (rows, columns)), own.shape).tocsr()
    return blocks[0] if len(blocks) == 1 else sp.vstack(blocks, "csr")


def _renumbered(block: sp.csr_array, columns: Array, A: DistMatrix) -> sp.csr_array:
    """A sorted copy, since the block may be the caller's own."""
    shape = block.shape[0], A.shape[1]
    block = wrap(block.data.astype(A.dtype), columns[block.indices], block.indptr, shape)
    sort_rows(block, balanced_cuts(block.indptr, strip_count(block.nnz)))
    block.has_canonical_format = True
    return block


def stored_rows(A: DistMatrix, split: bool) -> Array | None:
    """A dense matrix's rows with no copy, if one piece in memory is just that."""
    if len(A.parts) > 1 or split or A.view.transposed or A.view.conjugated:
        return None
    [part] = A.parts
    shape, in_order = (len(part.u.owned), A.shape[1]), np.arange(A.shape[1])
    whole = [p.values for p in part.pieces if isinstance(p, Dense) and p.values.shape == shape]
    return whole[0] if whole and np.array_equal(part.v.held, in_order) else None


def dense_rows(A: DistMatrix, split: bool) -> Array:
    """As ``sparse_rows``."""
    rows, partial = Vector((), A.range), []
    for part, (down, across), own in zip(A.parts, A.held(), A.range.owned, strict=True):
        held = np.zeros((len(down), A.shape[1]), A.dtype)
        for i, j, values in _rectangles(part):
            i, j, values = (j, i, values.T) if A.view.transposed else (i, j, values)
            held[_rectangle(i, across[j])] = values.conj() if A.view.conjugated else values
        rows.append(held[: len(own)])
        partial.append(held[len(own) :])
    if split:  # An exchange of its own, so that these large buffers are not kept.
        Exchange(A.comm, A.row_exchange.halos).fan_in(partial, rows)
    return rows[0] if len(rows) == 1 else np.concatenate(rows)


def _rectangles(part: LocalMatrix) -> Iterator[tuple[Array, Array, Array]]:
    """The local rows, local columns and values of each piece of a dense part."""
    top, left = len(part.u.owned), len(part.v.owned)
    for (row, column), pieces in part.rest.items():
        for piece in pieces:
            dense = piece.loaded()
            assert isinstance(dense, Dense)
            yield dense.rows + row * top, dense.columns + column * left, dense.values


def _rectangle(rows: Array, columns: Array) -> Any:
    """An index for those rows, which ascend, and columns. Slices are many times faster."""
    if (np.diff(columns) == 1).all():
        return as_slice(rows), as_slice(columns)
    return np.ix_(rows, columns)


def read_only(rows: Any, stretch: slice) -> Any:
    """A view of some rows."""
    if isinstance(rows, np.ndarray):
        return frozen(rows[stretch])
    some = row_slice(rows, stretch.start, stretch.stop)
    some = wrap(some.data, some.indices, some.indptr, some.shape)
    some.data, some.indices, some.indptr = map(frozen, (some.data, some.indices, some.indptr))
    return some
