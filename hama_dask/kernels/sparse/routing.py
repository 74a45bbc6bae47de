"""Dealing a block's entries to parts, and renumbering them there."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from ..jit import kernel
from ..views import frozen
from .csr import index_dtype

Array = np.ndarray
#: What one task sends another in a shuffle. From a sparse block to a part: the global numbers of
#: some rows, then their CSR ``indptr``, global columns and values. From a dense one: global rows,
#: global columns, and the values where they cross.
Parcel = tuple[Array, ...]
_Rows = tuple[Array, Array, Array, Array]
_ROWS_AT_ONCE = 64


def cut_rows(block: sp.csr_array, top: int, start: int, stop: int) -> Parcel:
    """The nonempty rows in ``start:stop`` of a block that begins at global row ``top``."""
    indptr = block.indptr[start : stop + 1]
    span = slice(indptr[0], indptr[-1])
    filled = np.flatnonzero(indptr[1:] != indptr[:-1])
    bounds = np.append(indptr[filled], span.stop).astype(np.int64) - span.start
    return filled + (top + start), bounds, block.indices[span], block.data[span]


def deal(
    block: sp.csr_array, top: int, labels: Array, parts: int, values: bool
) -> dict[int, Parcel]:
    """A block's entries by their ``labels``, one an entry. Without ``values``, the pattern."""
    entries, lines = np.zeros((2, parts + 1), np.int64)
    latest = np.full(parts, -1, np.int64)
    _count(block.indptr, labels, entries[1:], lines[1:], latest)
    entries, lines = entries.cumsum(), lines.cumsum()
    rows, starts = np.empty((2, lines[-1]), np.int64)
    columns = np.empty_like(block.indices)
    data = np.empty(len(columns) if values else 0, block.dtype)
    latest[:] = -1
    _deal(
        *(block.indptr, block.indices, block.data, labels),
        *(entries.copy(), lines.copy(), latest, rows, starts, columns, data),
    )
    dealt: dict[int, Parcel] = {}
    for part in np.flatnonzero(np.diff(entries)).tolist():
        down, along = slice(*lines[part : part + 2]), slice(*entries[part : part + 2])
        bounds = np.append(starts[down], along.stop) - along.start
        dealt[part] = rows[down] + top, bounds, columns[along], data[along]
    return dealt


def distinct(columns: Array, seen: Array) -> Array:
    """Each of ``columns`` once. ``seen`` has a flag for every column, and is left all false."""
    found = np.empty(min(len(columns) + 1, len(seen) + 1), columns.dtype)
    return found[: _distinct(columns, seen, found)].copy()


def distinct_columns(columns: Array) -> Array:
    """Each of ``columns`` once, ascending, in memory that follows their number."""
    if not len(columns):
        return columns.copy()
    low, high = columns.min(), columns.max()
    if high - low >= 16 * len(columns):
        ordered = np.sort(columns)  # Several times quicker than the hashing of np.unique.
        return ordered[np.diff(ordered, prepend=-1) > 0]
    used = np.zeros(high - low + 1, bool)
    used[columns - low] = True
    return np.flatnonzero(used).astype(columns.dtype) + low


def places_among(known: Array, columns: Array) -> Array:
    """Where each of ``columns`` stands in ``known``, which ascends and has them all."""
    low, span = known[0], known[-1] - known[0] + 1
    if span == len(known):
        return columns - low
    if span >= 8 * len(columns):
        return np.searchsorted(known, columns).astype(columns.dtype)
    numbers = np.empty(span, columns.dtype)
    numbers[known - low] = np.arange(len(known))
    return numbers[columns - low]


def columns_outside(block: sp.csr_array, rows: slice, owned: slice) -> Array:
    """The ``distinct_columns`` of some rows that lie outside the range ``owned``."""
    indptr = frozen(block.indptr[rows.start : rows.stop + 1])
    found = np.empty(indptr[-1] - indptr[0], block.indices.dtype)  # Unused pages cost nothing.
    count = _outside(indptr, frozen(block.indices), owned.start, owned.stop, found)
    return distinct_columns(found[:count])


def split_by_owned(
    parcels: Sequence[Parcel], owned: slice, first: int, diagonal: Array, dtype: np.dtype
) -> tuple[_Rows, _Rows]:
    """Consecutive CSR strips, whose local rows begin at ``first``, as two sparse parcels.

    The first has every row, with its entries in the columns ``owned``, counted from their start.
    The second has the other entries, with global columns. Unless ``diagonal`` is empty, it gets
    the entries whose local row and column are equal.
    """
    height = sum(len(indptr) - 1 for indptr, _, _ in parcels)
    count = sum(len(columns) for _, columns, _ in parcels)
    index = np.result_type(index_dtype(count), *(columns for _, columns, _ in parcels))
    near, far = (
        (np.zeros(height + 1, index), np.empty(count, index), np.empty(count, dtype))
        for _ in range(2)
    )
    far_rows, row, lines = np.empty(height, np.int64), 0, 0
    for parcel in parcels:
        ranges = owned.start, owned.stop, first + row
        lines += _split(
            *map(frozen, parcel), *ranges, diagonal,
            near[0][row:], *near[1:], far_rows[lines:], far[0][lines:], *far[1:],
        )  # fmt: skip
        row += len(parcel[0]) - 1
    kept, left = near[0][-1], far[0][lines]
    return (
        (np.arange(first, first + height), near[0], near[1][:kept], near[2][:kept]),
        (far_rows[:lines], far[0][: lines + 1], far[1][:left], far[2][:left]),
    )


def localise(
    parcels: Sequence[Parcel],
    slots: Sequence[Array],
    height: int,
    local: Array,
    owned: int,
    dtype: np.dtype,
) -> tuple[Array, Array, Array]:
    """Parcels as one CSR matrix in local numbering, with 2·``height`` rows.

    Row r of a parcel goes to row ``slots[r]``, and its entries in columns that the part does not
    own go ``height`` rows further down. ``local`` maps global columns; the first ``owned`` local
    ones are the part's own, and the others count from 0 again.
    """
    indptr = np.zeros(2 * height + 1, np.int64)
    for (_, bounds, columns, _), slot in zip(parcels, slots, strict=True):
        _count_local(
            bounds, columns, slot, local, owned, indptr[1 : height + 1], indptr[height + 1 :]
        )
    np.cumsum(indptr, out=indptr)
    index = index_dtype(len(local), int(indptr[-1]))
    indptr = indptr.astype(index, copy=False)
    indices, data = np.empty(indptr[-1], index), np.empty(indptr[-1], dtype)
    for (_, bounds, columns, values), slot in zip(parcels, slots, strict=True):
        _fill_local(bounds, columns, values, slot, local, owned, indptr, indices, data)
    return indptr, indices, data


def diagonal_of(parcel: Parcel) -> Array:
    """The diagonal entry of each of a parcel's rows, or 0."""
    diagonal = np.zeros(len(parcel[0]), parcel[3].dtype)
    _diagonal(*parcel, diagonal)
    return diagonal


@kernel
def _count(indptr: Array, labels: Array, entries: Array, lines: Array, latest: Array) -> None:
    for i in range(len(indptr) - 1):
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            part = np.uint64(labels[k])
            entries[part] += 1
            lines[part] += latest[part] != i
            latest[part] = i


@kernel
def _deal(
    indptr: Array, indices: Array, values: Array, labels: Array,
    entries: Array, lines: Array, latest: Array,
    rows: Array, starts: Array, columns: Array, data: Array,
) -> None:  # fmt: skip
    for i in range(len(indptr) - 1):
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            part = np.uint64(labels[k])
            at = np.uint64(entries[part])
            entries[part] += 1
            if latest[part] != i:
                latest[part] = i
                rows[lines[part]], starts[lines[part]] = i, at
                lines[part] += 1
            columns[at] = indices[k]
            if len(data):
                data[at] = values[k]


@kernel
def _distinct(columns: Array, seen: Array, found: Array) -> np.uint64:
    count = np.uint64(0)
    for j in columns:
        found[count] = j
        count += np.uint64(not seen[np.uint64(j)])
        seen[np.uint64(j)] = True
    for j in found[:count]:
        seen[np.uint64(j)] = False
    return count


@kernel
def _count_local(
    bounds: Array, columns: Array, slot: Array, local: Array, owned: int, near: Array, far: Array
) -> None:
    for i in range(len(slot)):
        count = 0
        for k in range(np.uint64(bounds[i]), np.uint64(bounds[i + 1])):
            count += local[np.uint64(columns[k])] < owned
        near[slot[i]] = count
        far[slot[i]] = bounds[i + 1] - bounds[i] - count


@kernel
def _fill_local(
    bounds: Array, columns: Array, values: Array, slot: Array, local: Array, owned: int,
    indptr: Array, indices: Array, data: Array,
) -> None:  # fmt: skip
    height = len(indptr) // 2
    for i in range(len(slot)):
        near, far = np.int64(indptr[slot[i]]), np.int64(indptr[height + slot[i]])
        for k in range(np.uint64(bounds[i]), np.uint64(bounds[i + 1])):
            j = local[np.uint64(columns[k])]
            own = j < owned
            at = np.uint64(near if own else far)
            indices[at], data[at] = j if own else j - owned, values[k]
            near += own
            far += 1 - own


@kernel
def _diagonal(rows: Array, bounds: Array, columns: Array, values: Array, out: Array) -> None:
    for i in range(len(rows)):
        k, end = np.uint64(bounds[i]), np.uint64(bounds[i + 1])
        while k < end and columns[k] < rows[i]:
            k += np.uint64(1)
        if k < end and columns[k] == rows[i]:
            out[i] = values[k]


@kernel
def _outside(indptr: Array, columns: Array, low: int, high: int, found: Array) -> np.uint64:
    count, one = np.uint64(0), np.uint64(1)
    for i in range(len(indptr) - 1):
        start, end = np.uint64(indptr[i]), np.uint64(indptr[i + 1])
        while start < end and columns[start] < low:
            found[count] = columns[start]
            count, start = count + one, start + one
        while start < end and columns[end - one] >= high:
            found[count] = columns[end - one]
            count, end = count + one, end - one
    return count


@kernel
def _split(
    indptr: Array, columns: Array, values: Array, low: int, high: int, first: int, diagonal: Array,
    near_indptr: Array, near_columns: Array, near_values: Array,
    far_rows: Array, far_indptr: Array, far_columns: Array, far_values: Array,
) -> int:  # fmt: skip
    one, lines = np.uint64(1), 0
    near, far = np.uint64(near_indptr[0]), np.uint64(far_indptr[0])
    for top in range(0, len(indptr) - 1, _ROWS_AT_ONCE):
        bottom = min(top + _ROWS_AT_ONCE, len(indptr) - 1)
        begin, count = np.uint64(indptr[top]), np.uint64(indptr[bottom] - indptr[top])
        # Most rows have only owned columns, and many of those are copied faster as one.
        strays = False
        for k in range(count):
            column = columns[begin + k]
            near_columns[near + k] = column - low
            strays |= (column < low) | (column >= high)
        if not strays:
            for k in range(count):
                near_values[near + k] = values[begin + k]
            for i in range(top, bottom):
                near_indptr[i + 1] = near + np.uint64(indptr[i + 1]) - begin
            near += count
        for i in range(top, bottom if strays else top):
            for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                if low <= columns[k] < high:
                    near_columns[near], near_values[near] = columns[k] - low, values[k]
                    near += one
                else:
                    far_columns[far], far_values[far] = columns[k], values[k]
                    far += one
            near_indptr[i + 1] = near
            if far > np.uint64(far_indptr[lines]):
                far_rows[lines], far_indptr[lines + 1] = first + i, far
                lines += 1
        for i in range(top, bottom if len(diagonal) else top):
            at, end, own = np.uint64(indptr[i]), np.uint64(indptr[i + 1]), low + first + i
            while at < end and columns[at] < own:
                at += one
            if at < end and columns[at] == own:
                diagonal[first + i] = values[at]
    return lines
