"""The product of two sparse blocks, pruned as it is made."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..views import csr_arrays, unsigned
from .blocks import empty_block, with_values
from .csr import index_dtype, trimmed, wrap
from .gustavson import masked_rows, product_rows
from .selection import without_zeros


@dataclass(frozen=True)
class Pruning:
    """Keep in each row the ``top_k`` largest of the values above ``threshold``."""

    top_k: int | None = None
    threshold: float | None = None
    #: Whether a mask names the entries to leave out, instead of those to keep.
    excluding: bool = False

    def __bool__(self) -> bool:
        return self.top_k is not None or self.threshold is not None

    def floor(self, dtype: np.dtype) -> float | None:
        """The least value kept, or None if all are."""
        if self.threshold is None:
            return -np.inf if self else None
        if dtype.kind != "f":
            return float(np.floor(self.threshold)) + 1
        with np.errstate(over="ignore"):
            return float(np.nextafter(dtype.type(self.threshold), dtype.type(np.inf)))


KEEP_ALL = Pruning()
# An accumulator may have this many columns for each entry, and this many in any case. A wider one
# would cost more to make than it takes to renumber the columns that are in use.
_COLUMNS_AN_ENTRY, _FREE_COLUMNS = 4, 1 << 16


class TooManyEntries(Exception):
    """A product passed its limit. ``share`` of the work was done by then."""

    def __init__(self, share: float) -> None:
        self.share = share


def multiply(
    a: sp.csr_array,
    b: sp.csr_array,
    dtype: np.dtype,
    pruning: Pruning = KEEP_ALL,
    mask: sp.csr_array | None = None,
    guess: int = 0,
    limit: int = 2**62,
) -> sp.csr_array:
    """``a @ b`` with no zeros stored, at the entries of ``mask`` or, if excluding, off them.

    Room is made for ``guess`` entries, and grows up to ``limit``.
    """
    shape = a.shape[0], b.shape[1]
    if not len(a.data) or not len(b.data) or pruning.top_k == 0:
        return empty_block(shape, dtype)
    patterns = [b] if mask is None else [b, mask]
    columns = None
    if shape[1] > _COLUMNS_AN_ENTRY * sum(len(x.data) for x in patterns) + _FREE_COLUMNS:
        columns, patterns = narrowed(patterns)
    if mask is None or pruning.excluding:
        barred = None if mask is None else patterns[1]
        c = _product(a, patterns[0], dtype, pruning, barred, guess, limit)
    else:
        c = prune(_masked(a, patterns[0], patterns[1], dtype), pruning)
    return c if columns is None else wrap(c.data, columns[c.indices], c.indptr, shape)


def prune(block: sp.csr_array, pruning: Pruning) -> sp.csr_array:
    """A block without its zeros and what ``pruning`` drops."""
    if not pruning:
        return without_zeros(block)
    steps = np.arange(block.shape[0] + 1)
    identity = wrap(np.ones(len(steps) - 1, block.dtype), steps[:-1], steps, (len(steps) - 1,) * 2)
    return multiply(identity, block, block.dtype, pruning, guess=len(block.data))


def narrowed(blocks: list[sp.csr_array]) -> tuple[np.ndarray, list[sp.csr_array]]:
    """The columns in use, and the blocks over those alone, to keep the accumulator small."""
    used = [block.indices for block in blocks if len(block.data)]
    low, high = min(map(np.min, used)), max(map(np.max, used))
    if high - low < 2 * sum(map(len, used)):
        columns = np.arange(low, high + 1, dtype=low.dtype)
        renamed = [block.indices - low for block in blocks]
    else:
        columns, inverse = np.unique(np.concatenate(used), return_inverse=True)
        renamed = np.split(inverse, [len(blocks[0].data)])
    return columns, [
        wrap(block.data, indices, block.indptr, (block.shape[0], len(columns)))
        for block, indices in zip(blocks, renamed, strict=False)
    ]


def _masked(a: sp.csr_array, b: sp.csr_array, mask: sp.csr_array, dtype: np.dtype) -> sp.csr_array:
    index = np.result_type(a.indices, b.indices, mask.indices)
    out = np.zeros(len(mask.data), dtype)
    operands = [csr_arrays(block, dtype, index) for block in (a, b, with_values(mask, out))]
    masked_rows(*operands, unsigned(np.zeros(b.shape[1], index)), out)
    return with_values(mask, out)


def _product(
    a: sp.csr_array,
    b: sp.csr_array,
    dtype: np.dtype,
    pruning: Pruning,
    barred: sp.csr_array | None,
    guess: int,
    limit: int,
) -> sp.csr_array:
    height, width = a.shape[0], b.shape[1]
    index = index_dtype(*a.shape, width, len(a.data), len(b.data))
    operands = csr_arrays(a, dtype, index), csr_arrays(b, dtype, index)
    banned = (
        None if barred is None else csr_arrays(with_values(barred, np.empty(0)), np.dtype(float))
    )
    per_row = min(width, pruning.top_k or width)
    # The heap, sums, seen, found, bits and follows of ``product_rows``. The bits are a word for 64
    # columns, a word for 64 of those, and so on: at most 1/63 of a word a column.
    scratch = (
        unsigned(np.empty(per_row if pruning else 0, index)),
        np.zeros(width, dtype),
        np.zeros(width, np.uint8),
        unsigned(np.empty(width + 1, index)),
        np.zeros(width // 63 + 4, np.uint64),
        np.zeros(b.shape[0], np.uint8),
    )
    # Pages that are never written cost nothing, so ample room saves a pass to count entries.
    most = min(height * per_row, limit)
    room = min(most, 2 * max(guess, len(a.data)) + per_row)
    indptr, indices, data = (
        np.zeros(height + 1, np.uint64),
        np.empty(room, index),
        np.empty(room, dtype),
    )
    row = 0
    while True:
        c = indptr, unsigned(indices), data
        row = product_rows(*operands, banned, c, row, pruning.floor(dtype), *scratch)
        count = int(indptr[row])
        if row == height:
            del c
            return wrap(trimmed(data, count), trimmed(indices, count), indptr, (height, width))
        if room == most:
            raise TooManyEntries(int(a.indptr[row + 1]) / len(a.data))
        room = min(most, 4 * room)
        indices, data = _grown(indices, count, room), _grown(data, count, room)


def _grown(array: np.ndarray, count: int, room: int) -> np.ndarray:
    larger = np.empty(room, array.dtype)
    larger[:count] = array[:count]
    return larger
