"""Dealing a block's entries to parts, and renumbering them there."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..jit import kernel
from ..team import launch, strip_count, strip_range
from ..vector.elementwise import counting
from ..views import frozen
from .csr import index_dtype
from .strips import balanced_cuts

Array = np.ndarray
#: What one task sends another in a shuffle. From a sparse block to a part: the global numbers of
#: some rows, then their CSR ``indptr``, global columns and values. From a dense one: global rows,
#: global columns, and the values where they cross.
Parcel = tuple[Array, ...]
_SparseParcel = tuple[Array, Array, Array, Array]
# Rows that are tested together for having only owned columns, and then copied as one.
_ROWS_AT_ONCE = 64
# A table over a range of integers beats sorting or searching, up to these places for each integer.
_FLAGS_FOR_EACH, _NUMBERS_FOR_EACH = 16, 8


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


def sorted_distinct(values: Array) -> Array:
    """Each of some integers once, ascending, in memory that follows their number."""
    if not len(values):
        return values.copy()
    low, high = int(values.min()), int(values.max())
    if high - low >= _FLAGS_FOR_EACH * len(values):
        ordered = np.sort(values)  # Several times quicker than the hashing of np.unique.
        return ordered[np.append(True, ordered[1:] != ordered[:-1])]
    used = np.zeros(high - low + 1, bool)
    used[values - low] = True
    return np.flatnonzero(used).astype(values.dtype, copy=False) + low


def places_among(known: Array, columns: Array) -> Array:
    """Where each of ``columns`` stands in ``known``, which ascends and has them all."""
    low, span = known[0], known[-1] - known[0] + 1
    if span == len(known):
        return columns - low
    if span >= _NUMBERS_FOR_EACH * len(columns):
        return np.searchsorted(known, columns).astype(columns.dtype)
    numbers = np.empty(span, columns.dtype)
    numbers[known - low] = np.arange(len(known))
    return numbers[columns - low]


def columns_outside(block: sp.csr_array, rows: slice, owned: slice) -> Array:
    """The ``sorted_distinct`` of some rows that lie outside the range ``owned``."""
    indptr = frozen(block.indptr[rows.start : rows.stop + 1])
    found = np.empty(indptr[-1] - indptr[0], block.indices.dtype)  # Unused pages cost nothing.
    count = _outside(indptr, frozen(block.indices), owned.start, owned.stop, found)
    return sorted_distinct(found[:count])


def split_by_owned(
    parcels: Sequence[Parcel], owned: slice, first: int, borrows: bool, dtype: np.dtype
) -> tuple[_SparseParcel, _SparseParcel]:
    """Consecutive CSR strips, whose local rows begin at ``first``, as two sparse parcels.

    The first has every row, with its entries in the columns ``owned``, counted from their start.
    It may share the parcels' arrays. The second has the other entries, with global columns; only
    a part that ``borrows`` has any.
    """
    parcels = [tuple(map(frozen, parcel)) for parcel in parcels]
    sizes = [_split_sizes(parcel, owned, borrows) for parcel in parcels]
    starts = np.concatenate([np.zeros((1, 4), np.int64), *sizes]).cumsum(axis=0)
    height, kept, lines, left = starts[-1]
    index = np.result_type(index_dtype(kept + left), *(columns for _, columns, _ in parcels))
    rows = counting(first, first + height, np.int64)
    far_rows, *far = np.empty(lines, np.int64), *_csr_room(lines, left, index, dtype)
    if len(parcels) == 1 and not (left or owned.start) and parcels[0][2].dtype == dtype:
        return (rows, *parcels[0]), (far_rows, *far)  # type: ignore[return-value]
    near = _csr_room(height, kept, index, dtype)
    for parcel, own in zip(parcels, sizes, strict=True):
        ranges, out = (owned.start, owned.stop, first), (*near, far_rows, *far)
        launch(_split, len(own), starts, *parcel, *ranges, *out)
        starts = starts[len(own) :]
    return (rows, *near), (far_rows, *far)  # type: ignore[return-value]


def _split_sizes(parcel: Parcel, owned: slice, borrows: bool) -> Array:
    """For each strip: its rows, and entries in owned columns; its rows with others, and those."""
    indptr, columns, _ = parcel
    cuts = balanced_cuts(indptr, strip_count(len(columns)))
    sizes = np.zeros((len(cuts) - 1, 4), np.int64)
    if borrows:
        launch(_count_outside, len(sizes), cuts, indptr, columns, owned.start, owned.stop, sizes)
    sizes[:, 0], sizes[:, 1] = np.diff(cuts), np.diff(indptr[cuts]) - sizes[:, 3]
    return sizes


def _csr_room(rows: int, entries: int, index: Any, dtype: Any) -> tuple[Array, Array, Array]:
    return np.zeros(rows + 1, index), np.empty(entries, index), np.empty(entries, dtype)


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
        count, lengths = strip_count(len(columns)), (indptr[1 : height + 1], indptr[height + 1 :])
        launch(_count_local, count, count, bounds, columns, slot, local, owned, *lengths)
    np.cumsum(indptr, out=indptr)
    index = index_dtype(len(local), int(indptr[-1]))
    indptr = indptr.astype(index, copy=False)
    indices, data = np.empty(indptr[-1], index), np.empty(indptr[-1], dtype)
    for (_, bounds, columns, values), slot in zip(parcels, slots, strict=True):
        count, out = strip_count(len(columns)), (indptr, indices, data)
        launch(_fill_local, count, count, bounds, columns, values, slot, local, owned, *out)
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
    strip: int, strips: int,
    bounds: Array, columns: Array, slot: Array, local: Array, owned: int, near: Array, far: Array,
) -> None:  # fmt: skip
    for i in range(*strip_range(strip, strips, len(slot))):
        count = 0
        for k in range(np.uint64(bounds[i]), np.uint64(bounds[i + 1])):
            count += local[np.uint64(columns[k])] < owned
        near[slot[i]] = count
        far[slot[i]] = bounds[i + 1] - bounds[i] - count


@kernel
def _fill_local(
    strip: int, strips: int,
    bounds: Array, columns: Array, values: Array, slot: Array, local: Array, owned: int,
    indptr: Array, indices: Array, data: Array,
) -> None:  # fmt: skip
    height = len(indptr) // 2
    for i in range(*strip_range(strip, strips, len(slot))):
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
def _count_outside(
    strip: int, cuts: Array, indptr: Array, columns: Array, low: int, high: int, sizes: Array
) -> None:
    lines = entries = 0
    for i in range(cuts[strip], cuts[strip + 1]):
        start, end = np.int64(indptr[i]), np.int64(indptr[i + 1])
        if start < end and (columns[start] < low or columns[end - 1] >= high):
            lines += 1
            for k in range(np.uint64(start), np.uint64(end)):
                entries += (columns[k] < low) | (columns[k] >= high)
    sizes[strip, 2], sizes[strip, 3] = lines, entries


@kernel
def _split(
    strip: int, starts: Array, indptr: Array, columns: Array, values: Array,
    low: int, high: int, first: int,
    near_indptr: Array, near_columns: Array, near_values: Array,
    far_rows: Array, far_indptr: Array, far_columns: Array, far_values: Array,
) -> None:  # fmt: skip
    """``starts`` has the running sums of ``_split_sizes``, from this parcel's first strip on."""
    one, above, lines = np.uint64(1), starts[0, 0], starts[strip, 2]
    near, far, end = np.uint64(starts[strip, 1]), np.uint64(starts[strip, 3]), starts[strip + 1, 0]
    for top in range(starts[strip, 0] - above, end - above, _ROWS_AT_ONCE):
        bottom = min(top + _ROWS_AT_ONCE, end - above)
        begin, count = np.uint64(indptr[top]), np.uint64(indptr[bottom] - indptr[top])
        # Most rows have only owned columns, and many of those are copied faster as one.
        strays = False
        for k in range(begin, begin + count):
            strays |= (columns[k] < low) | (columns[k] >= high)
        if not strays:
            for k in range(count):
                near_columns[near + k] = columns[begin + k] - low
            for k in range(count):
                near_values[near + k] = values[begin + k]
            for i in range(top, bottom):
                near_indptr[above + i + 1] = near + np.uint64(indptr[i + 1]) - begin
            near += count
        for i in range(top, bottom if strays else top):
            before = far
            for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                if low <= columns[k] < high:
                    near_columns[near], near_values[near] = columns[k] - low, values[k]
                    near += one
                else:
                    far_columns[far], far_values[far] = columns[k], values[k]
                    far += one
            near_indptr[above + i + 1] = near
            if far > before:
                far_rows[lines], far_indptr[lines + 1] = first + above + i, far
                lines += 1
