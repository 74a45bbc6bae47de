"""Summing a matrix by aggregates, which gives PᴴAP. A thread takes a batch of aggregates."""

from typing import Any

import numpy as np
from numba.core import types

from ..formats.panels import inlined_overload
from ..jit import fusing_kernel, kernel
from .strips import Spans, span

Array = np.ndarray
u64 = np.uint64
#: Each unknown's aggregate, and the members of each aggregate, as row pointers and columns.
Membership = tuple[Array, Array, Array]


def _entry(value: Any, magnitudes: bool | None) -> Any:
    """In kernels: the value, or unless ``magnitudes`` is None its absolute value."""


@inlined_overload(_entry)
def _typed_entry(value: Any, magnitudes: Any) -> Any:
    if magnitudes == types.none:
        return lambda value, magnitudes: value
    return lambda value, magnitudes: abs(value)


@kernel
def bound_entries(
    batch: int, batches: Array, rows: Spans, groups: Membership, rooms: Array, longest: Array
) -> None:
    """The most entries that a batch's rows of PᴴAP can have in all, and in any one."""
    starts, ends, _, _ = rows
    _, pointers, members = groups
    low, high = span(batches, batch)
    total = most = u64(0)
    for a in range(low, high):
        length = u64(1)
        for m in range(u64(pointers[a]), u64(pointers[a + u64(1)])):
            length += u64(ends[u64(members[m])] - starts[u64(members[m])])
        length = min(length, u64(len(pointers)))
        total, most = total + length, max(most, length)
    rooms[batch], longest[batch] = total + u64(1), most


@fusing_kernel
def sum_by_aggregate(
    batch: int, batches: Array, rows: Spans, groups: Membership, weights: Array | None,
    magnitudes: bool | None, tops: Array, tables: Array, out: Spans,
) -> None:  # fmt: skip
    """out ← PᴴAP, where P has one weight in each row. Each row starts with its diagonal entry.

    With ``magnitudes``, A stands for its entries' absolute values. A batch writes from its entry
    of ``tops`` on. It finds a column's place in a hash table, whose length it takes from
    ``tables``: a power of two, and more than any row's.
    """
    starts, ends, indices, data = rows
    aggregates, pointers, members = groups
    new_starts, new_ends, columns, values = out
    low, high = span(batches, batch)
    zero, one, end, mask = values.dtype.type(0), u64(1), u64(tops[batch]), u64(tables[batch] - 1)
    places = np.full(tables[batch], end, new_starts.dtype)
    for a in range(low, high):
        # Places are kept one too high, and those of earlier rows count as empty.
        first, end = end, end + one
        columns[first], values[first], places[a & mask] = a, zero, end
        for m in range(u64(pointers[a]), u64(pointers[a + one])):
            i = u64(members[m])
            for k in range(u64(starts[i]), u64(ends[i])):
                j = u64(indices[k])
                if aggregates[j] < 0:
                    continue
                b, value = u64(aggregates[j]), _entry(data[k], magnitudes)
                if weights is not None:
                    value = np.conj(weights[i, 0]) * value * weights[j, 0]
                # There is no branch on whether the column is new, since none could be foreseen.
                columns[end], values[end], slot = b, zero, b & mask
                at = u64(places[slot]) if places[slot] > first else end + one
                while columns[at - one] != b:
                    slot = (slot + ((b * u64(0x9E3779B1)) >> u64(16) | one)) & mask
                    at = u64(places[slot]) if places[slot] > first else end + one
                places[slot], end = at, max(end, at)
                values[at - one] += value
        new_starts[a], new_ends[a] = first, end


@kernel
def close_gaps(
    batch: int, batches: Array, rows: Spans, tops: Array, out: tuple[Array, Array, Array]
) -> None:
    """Copy a batch's rows, which have no gaps between them, to CSR arrays."""
    starts, ends, columns, values = rows
    low, high = span(batches, batch)
    if low < high:
        first, top = u64(starts[low]), u64(tops[batch])
        for a in range(low, high):
            out[0][a + u64(1)] = u64(ends[a]) - first + top
        for k in range(u64(ends[high - u64(1)]) - first):
            out[1][top + k], out[2][top + k] = columns[first + k], values[first + k]


@kernel
def count_blocks(
    batch: int, batches: Array, rows: Spans, groups: Membership, counts: Array
) -> None:
    """How many pairs of aggregates have an entry between them."""
    starts, ends, indices, _ = rows
    aggregates, pointers, members = groups
    low, high = span(batches, batch)
    seen, total = np.zeros(len(pointers), aggregates.dtype), 0
    for a in range(np.int64(low) + 1, np.int64(high) + 1):
        seen[0] = a  # This place stands for the unknowns that are left out.
        for i in members[pointers[a - 1] : pointers[a]]:
            for k in range(u64(starts[i]), u64(ends[i])):
                b = u64(aggregates[indices[k]] + 1)
                total += seen[b] != a
                seen[b] = a
    counts[batch] = total


@fusing_kernel
def sum_blocks_by_aggregate(
    batch: int, batches: Array, rows: Spans, groups: Membership, weights: Array, lanes: Any,
    tops: Array, out: tuple[Array, Array, Array],
) -> None:  # fmt: skip
    """out ← PᴴAP as CSR arrays, where P has several weights in each row.

    ``lanes`` is a tuple with an item for each, which tells the compiler their number.
    """
    starts, ends, indices, data = rows
    aggregates, firsts, members = groups
    pointers, columns, values = out
    width, flat, end = u64(len(lanes)), weights.reshape(-1), u64(tops[batch])
    place, met = np.full(len(firsts), -1, aggregates.dtype), np.empty(len(firsts), np.int64)
    image, hit = np.empty(u64(len(met)) * width, values.dtype), np.empty(len(met), np.bool_)
    for a in range(batches[batch], batches[batch + 1]):
        found = 0
        for i in members[firsts[a] : firsts[a + 1]]:
            for k in range(u64(starts[i]), u64(ends[i])):
                b = aggregates[indices[k]]
                if b >= 0 and place[b] < 0:
                    place[b], met[found], hit[found] = found, b, False
                    found += 1
        length = u64(found) * width
        for c in range(width):
            for at in range(length):
                columns[end + c * length + at] = u64(met[at // width]) * width + at % width
                values[end + c * length + at] = image[at] = 0
            pointers[u64(a) * width + c + u64(1)] = end + (c + u64(1)) * length
        for i in members[firsts[a] : firsts[a + 1]]:
            for k in range(u64(starts[i]), u64(ends[i])):
                j = u64(indices[k])
                if aggregates[j] >= 0:
                    slot, value = u64(place[u64(aggregates[j])]), data[k]
                    hit[slot] = True
                    for c in range(width):
                        image[slot * width + c] += value * flat[j * width + c]
            for number in range(found):
                slot = u64(number)
                if hit[slot]:
                    for e in range(width):
                        factor, top = np.conj(flat[u64(i) * width + e]), end + e * length
                        for c in range(width):
                            values[top + slot * width + c] += factor * image[slot * width + c]
                    for c in range(width):
                        image[slot * width + c] = 0
                    hit[slot] = False
        for b in met[:found]:
            place[b] = -1
        end += width * length
