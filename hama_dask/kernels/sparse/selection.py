"""Rows, columns and entries of sparse blocks, taken or put together. Stored zeros are kept."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from ..jit import inlined_kernel, kernel
from ..prefetch import prefetch
from ..views import ONE, ZERO, Csr, frozen, raw, unsigned
from .csr import index_dtype, trimmed, wrap

Index: TypeAlias = np.uint64
#: The ``guide``, ``sorted`` and ``shift`` of ``ChosenColumns``, as kernels take them.
ColumnGuide = tuple[np.ndarray, np.ndarray, Index]
# How many rows ahead a row is fetched. Copying that many takes about as long as a read from memory.
_AHEAD = Index(16)
# In a row of more entries, a range of columns is found sooner by bisection than by a scan.
_LONG = Index(64)
# A table of this many positions stays in cache.
_GUIDE = 1 << 18


def entry_rows(block: sp.csr_array) -> np.ndarray:
    """The row of each entry."""
    rows = np.zeros(len(block.indices) + 1, block.indices.dtype)
    _number_rows(frozen(unsigned(block.indptr)), unsigned(rows))
    return rows[:-1]


def take_rows(block: sp.csr_array, rows: np.ndarray) -> sp.csr_array:
    """The rows at positions that are in range."""
    source, wanted = _source(block), frozen(unsigned(rows.astype(np.int64, copy=False)))
    starts, ends = np.empty(len(rows), np.uint64), np.zeros(len(rows) + 1, np.uint64)
    _locate_rows(source[0], wanted, starts, ends)
    shape, count = (len(rows), block.shape[1]), int(ends[-1])
    data, indices = np.empty(count, block.dtype), np.empty(count, index_dtype(*shape, count))
    _copy_rows(source, starts, ends, unsigned(indices), raw(data))
    return wrap(data, indices, ends, shape)


class ChosenColumns:
    """Positions that are in range, arranged so that each entry soon finds where it goes.

    The memory follows the number of positions, however wide the matrix is.
    """

    def __init__(self, columns: np.ndarray, width: int) -> None:
        index = index_dtype(width, len(columns))
        columns = columns.astype(index, copy=False)
        self.ascending = bool((columns[1:] >= columns[:-1]).all())
        #: The place in the result of each sorted column; empty if they came sorted.
        self.places = np.argsort(columns[:0] if self.ascending else columns).astype(index)
        self.sorted = columns if self.ascending else columns[self.places]
        self.shift = (width // max(4 * _GUIDE, len(columns) // 4)).bit_length()
        #: Where the sorted columns with each value of ``column >> shift`` start.
        self.guide = np.zeros((width >> self.shift) + 2, index)
        _fill_guide(frozen(self.sorted), self.shift, self.guide)


def take_columns(block: sp.csr_array, columns: np.ndarray | ChosenColumns) -> sp.csr_array:
    """The columns at positions that are in range."""
    chosen = ChosenColumns(columns, block.shape[1]) if isinstance(columns, np.ndarray) else columns
    shape, source = (block.shape[0], len(chosen.sorted)), _source(block)
    if not shape[1]:
        return cut_columns(block, slice(0, 0))
    finder = frozen(unsigned(chosen.guide)), frozen(unsigned(chosen.sorted)), Index(chosen.shift)
    count = _count_copies(source[1], finder)
    index = index_dtype(*shape, count)
    data, indices = np.empty(count + 1, block.dtype), np.empty(count + 1, index)
    indptr = np.zeros(shape[0] + 1, index)
    _copy_columns(source, finder, (unsigned(indptr), unsigned(indices), raw(data)))
    if chosen.ascending:
        return wrap(data[:count], indices[:count], indptr, shape)
    taken = wrap(data[:count], chosen.places[indices[:count]], indptr, shape)
    taken.has_sorted_indices = False
    taken.sort_indices()
    return wrap(taken.data, taken.indices, indptr, shape)


def places_within(positions: np.ndarray, span: slice) -> np.ndarray:
    """Which of some positions lie in a range. It takes no memory for those that do not."""
    starts = range(0, len(positions), _GUIDE)
    groups = (positions[start : start + _GUIDE] for start in starts)
    found = (np.flatnonzero((group >= span.start) & (group < span.stop)) for group in groups)
    return np.concatenate([at + start for at, start in zip(found, starts, strict=True)])


def side_by_side(blocks: Sequence[sp.csr_array]) -> sp.csr_array:
    """One block from several of one height and dtype."""
    if len(blocks) == 1:
        return blocks[0]
    shape = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    count = sum(len(block.data) for block in blocks)
    index = index_dtype(*shape, count)
    data, indices = np.empty(count, blocks[0].dtype), np.empty(count, index)
    # Each row's start is its cursor, and so moves to where the next one starts.
    indptr, left = np.zeros(shape[0] + 1, index), 0
    for block in blocks:
        indptr[1:] += block.indptr[:-1]
    for block in blocks:
        if len(block.data):
            _append(
                _source(block), Index(left), (unsigned(indptr)[1:], unsigned(indices), raw(data))
            )
        left += block.shape[1]
    return wrap(data, indices, indptr, shape)


def cut_columns(block: sp.csr_array, columns: slice) -> sp.csr_array:
    """A range of columns."""
    shape = block.shape[0], columns.stop - columns.start
    room = min(len(block.data), shape[0] * shape[1]) + 1
    data, indices = np.empty(room, block.dtype), np.empty(room, block.indices.dtype)
    indptr = np.zeros_like(block.indptr)
    result = unsigned(indptr), unsigned(indices), raw(data)
    _keep_columns(_source(block), Index(columns.start), Index(shape[1]), result)
    del result
    return wrap(trimmed(data, indptr[-1]), trimmed(indices, indptr[-1]), indptr, shape)


def values_at(pattern: sp.csr_array, dense: np.ndarray) -> np.ndarray:
    """The values of a dense block, which may repeat one row, where a sparse one has entries."""
    values = np.empty(len(pattern.data), dense.dtype)
    indptr, indices, _ = _source(pattern)
    if len(values) and not dense.strides[0]:  # All rows are alike, so take the entries as one row.
        indptr, dense = frozen(indptr[[0, -1]]), dense[:1]
    _look_up(indptr, indices, raw(dense), raw(values))
    return values


def look_up_panel(pattern: sp.csr_array, panel: np.ndarray, left: int, out: np.ndarray) -> None:
    """As ``values_at`` of one repeated row, for the stretch of it that starts at ``left``."""
    _look_up_panel(_source(pattern)[1], frozen(raw(panel.ravel())), left, raw(out))


def without_zeros(block: sp.csr_array) -> sp.csr_array:
    if block.data.all():
        return block
    block = block.copy()
    block.eliminate_zeros()
    return wrap(block.data, block.indices, block.indptr, block.shape)


def kept_entries(block: sp.csr_array, kept: np.ndarray) -> sp.csr_array:
    """The entries at which a mask is true."""
    places = np.flatnonzero(kept)
    indptr = np.searchsorted(places, block.indptr)
    return wrap(block.data[places], block.indices[places], indptr, block.shape)


def _source(block: sp.csr_array) -> Csr:
    return frozen(unsigned(block.indptr)), frozen(unsigned(block.indices)), frozen(raw(block.data))


@inlined_kernel
def _number_rows(indptr: np.ndarray, rows: np.ndarray) -> None:
    """Mark where each row starts, and carry the marks along. A loop for each row is slower."""
    for i in range(len(indptr) - 1):
        rows[indptr[i]] = i
    row = rows[0]
    for p in range(len(rows)):
        row = max(row, rows[p])
        rows[p] = row


@inlined_kernel
def _locate_rows(
    indptr: np.ndarray, rows: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> None:
    at = ZERO
    for n in range(len(rows)):
        starts[n] = indptr[rows[n]]
        at += indptr[rows[n] + ONE] - starts[n]
        ends[n + 1] = at


@inlined_kernel
def _copy_rows(
    source: Csr, starts: np.ndarray, ends: np.ndarray, indices: np.ndarray, data: np.ndarray
) -> None:
    _, columns, values = source
    count = Index(len(starts))
    for n in range(count):
        soon = starts[min(n + _AHEAD, count - ONE)]
        prefetch(columns, soon)
        prefetch(values, soon)
        shift = starts[n] - ends[n]
        for at in range(ends[n], ends[n + ONE]):
            indices[at], data[at] = columns[at + shift], values[at + shift]


@inlined_kernel
def _fill_guide(columns: np.ndarray, shift: int, guide: np.ndarray) -> None:
    for column in columns:
        guide[(column >> shift) + 1] += 1
    for k in range(1, len(guide)):
        guide[k] += guide[k - 1]


@inlined_kernel
def _copies(finder: ColumnGuide, column: Index) -> tuple[Index, Index]:
    """The range of the sorted columns that equal this one."""
    guide, columns, shift = finder
    start, stop = Index(guide[column >> shift]), Index(guide[(column >> shift) + ONE])
    if shift:
        start = _first_from(columns, start, stop, column)
        stop = _first_from(columns, start, stop, column + ONE)
    return start, stop


@inlined_kernel
def _count_copies(columns: np.ndarray, finder: ColumnGuide) -> Index:
    count = ZERO
    for p in range(len(columns)):
        start, stop = _copies(finder, Index(columns[p]))
        count += stop - start
    return count


@inlined_kernel
def _copy_columns(source: Csr, finder: ColumnGuide, result: Csr) -> None:
    """Each entry goes to its places among the sorted columns. The result has one spare entry."""
    indptr, indices, data = source
    at = ZERO
    for i in range(len(indptr) - 1):
        for p in range(indptr[i], indptr[i + 1]):
            start, stop = _copies(finder, Index(indices[p]))
            # Always write, and advance only if the column is wanted: a branch would mispredict.
            result[1][at], result[2][at] = start, data[p]
            at += Index(start < stop)
            for q in range(start + ONE, stop):
                result[1][at], result[2][at] = q, data[p]
                at += ONE
        result[0][i + 1] = at


@inlined_kernel
def _append(source: Csr, left: Index, result: Csr) -> None:
    indptr, indices, data = source
    cursors = result[0]
    for i in range(len(cursors)):
        at = Index(cursors[i])
        for p in range(indptr[i], indptr[i + 1]):
            result[1][at], result[2][at] = left + indices[p], data[p]
            at += ONE
        cursors[i] = at


@inlined_kernel
def _first_from(indices: np.ndarray, low: Index, high: Index, column: Index) -> Index:
    while low < high:
        middle = (low + high) >> ONE
        if indices[middle] < column:
            low = middle + ONE
        else:
            high = middle
    return low


@inlined_kernel
def _keep_columns(source: Csr, left: Index, width: Index, result: Csr) -> None:
    indptr, indices, data = source
    at = ZERO
    for i in range(len(indptr) - 1):
        start, stop = Index(indptr[i]), Index(indptr[i + 1])
        if start < stop and indices[start] < left + width and indices[stop - ONE] >= left:
            if stop - start > _LONG:
                start = _first_from(indices, start, stop, left)
                stop = _first_from(indices, start, stop, left + width)
            for p in range(start, stop):
                column = indices[p] - left  # Unsigned, so one that is too low is far too high.
                result[1][at], result[2][at] = column, data[p]
                at += Index(column < width)
        result[0][i + 1] = at


@kernel
def _look_up(indptr: np.ndarray, indices: np.ndarray, dense: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(indptr) - 1):
        for p in range(indptr[i], indptr[i + 1]):
            out[p] = dense[i, indices[p]]


@inlined_kernel
def _look_up_panel(indices: np.ndarray, panel: np.ndarray, left: int, out: np.ndarray) -> None:
    for p in range(len(indices)):
        at = Index(np.int64(indices[p]) - left)  # Unsigned, so one that is too low is far too high.
        if at < Index(len(panel)):
            out[p] = panel[at]
