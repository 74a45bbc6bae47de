"""Grouping a matrix's unknowns into aggregates, and summing the matrix by them.

An aggregate's number is -1 for an unknown that is left out. Rows need not be sorted.
"""

from typing import Any

import numpy as np

from ..jit import fusing_kernel, kernel

Array = np.ndarray
#: Row pointers, columns and values, with unsigned indices.
Rows = tuple[Array, Array, Array]
u64 = np.uint64
#: Marks an unknown that has no aggregate yet.
FREE = -2
# A later neighbour must be better by this factor, so that regular grids get regular aggregates.
_BETTER = 1.02


@kernel
def pair_up(rows: Rows, inverse: Array, least: float, out: Array, phases: Array | None) -> int:
    """Pair each FREE unknown with its best free neighbour. Gives the number of aggregates.

    ``inverse`` is one over the smoother's diagonal. A pair's strength, -aᵢⱼ(1/dᵢ + 1/dⱼ), is one
    over the quality measure of Napov and Notay (2012), and must be at least ``least``. An unknown
    with no such neighbour joins the aggregate of its strongest, or else stays alone. With
    ``phases``, unknowns are turned so that the entry that joins them is real and negative.
    """
    indptr, indices, data = rows
    # Nobody joins through an unknown that joined late itself, or a chain could grow without end.
    count, late = 0, np.zeros(len(out), np.bool_)
    for i in range(u64(len(out))):
        if out[i] != FREE:
            continue
        best, strongest = least, least
        free = taken = none = u64(indptr[i + u64(1)])
        for k in range(u64(indptr[i]), none):
            j = u64(indices[k])
            size = -data[k].real if phases is None else abs(data[k]) * (j != i)
            strength = size * (inverse[i] + inverse[j])
            if out[j] == FREE and strength > best:
                best, free = _BETTER * strength, u64(k)
            if out[j] >= 0 and size * inverse[i] > strongest and not late[j]:
                strongest, taken = size * inverse[i], u64(k)
        if free == none and taken != none:
            out[i], late[i] = out[u64(indices[taken])], True
            if phases is not None:
                phases[i] = -data[taken] / abs(data[taken]) * phases[u64(indices[taken])]
            continue
        out[i] = count
        if free != none:
            out[u64(indices[free])] = count
            if phases is not None:
                phases[u64(indices[free])] = -np.conj(data[free]) / abs(data[free])
        count += 1
    return count


@kernel
def list_members(aggregates: Array, starts: Array, members: Array) -> None:
    """Aggregate a gets ``members[starts[a]:starts[a + 1]]``. ``starts`` has two spare zeros."""
    for a in aggregates:
        starts[u64(a + 2)] += a >= 0
    for a in range(2, len(starts)):
        starts[a] += starts[a - 1]
    for i in range(len(aggregates)):
        if aggregates[i] >= 0:
            cursor = u64(aggregates[i] + 1)
            members[u64(starts[cursor])] = i
            starts[cursor] += 1


@fusing_kernel
def sum_by_aggregate(
    rows: Rows, aggregates: Array, starts: Array, members: Array, weights: Array | None,
    place: Array, out: Rows,
) -> None:  # fmt: skip
    """out ← PᴴAP, where P has one weight in each row. ``place`` has a zero for each aggregate."""
    indptr, indices, data = rows
    pointers, columns, values = out
    zero, end = values.dtype.type(0), u64(0)
    for a in range(len(pointers) - 1):
        first = end
        for m in range(u64(starts[a]), u64(starts[a + 1])):
            i = u64(members[m])
            for k in range(u64(indptr[i]), u64(indptr[i + u64(1)])):
                j = u64(indices[k])
                if aggregates[j] >= 0:
                    b, value = u64(aggregates[j]), data[k]
                    if weights is not None:
                        value = np.conj(weights[i]) * value * weights[j]
                    # There is no branch on whether the column is new, since none could be foreseen.
                    columns[end], values[end] = b, zero
                    new = u64(place[b]) <= first
                    end += u64(new)
                    at = end if new else u64(place[b])
                    place[b] = at
                    values[at - u64(1)] += value
        pointers[a + 1] = end


@kernel
def add_by_aggregate(aggregates: Array, values: Array, out: Array) -> None:
    for i in range(len(aggregates)):
        if aggregates[i] >= 0:
            out[u64(aggregates[i])] += values[i]


@kernel
def renumber(aggregates: Array, new_numbers: Array) -> None:
    for i in range(len(aggregates)):
        if aggregates[i] >= 0:
            aggregates[i] = new_numbers[u64(aggregates[i])]


@kernel
def find_nodes(rows: Rows, out: Array) -> int:
    """Number the groups of neighbours whose rows have the same columns. Gives their count."""
    indptr, indices, _ = rows
    keys = np.zeros(len(out), u64)
    for i in range(len(out)):
        for k in range(u64(indptr[i]), u64(indptr[i + 1])):
            mixed = (u64(indices[k]) + u64(1)) * u64(0x9E3779B97F4A7C15)
            keys[i] += mixed ^ (mixed >> u64(29))
    count, out[:] = 0, FREE
    for i in range(len(out)):
        if out[i] == FREE:
            out[i] = count
            for k in range(u64(indptr[i]), u64(indptr[i + 1])):
                if keys[indices[k]] == keys[i]:
                    out[indices[k]] = count
            count += 1
    return count


@fusing_kernel
def orthonormalise(starts: Array, members: Array, vectors: Array, out: Array) -> None:
    """Factor each aggregate's rows of ``vectors`` as QR. Q replaces them, and R goes to ``out``.

    A column that adds nothing to those before it becomes zero.
    """
    width = vectors.shape[1]
    for a in range(len(out) // width):
        own, top = members[starts[a] : starts[a + 1]], a * width
        for c in range(width):
            before = 0.0
            for i in own:
                before += abs(vectors[i, c]) ** 2
            for earlier in range(2 * c):  # Twice, as one pass leaves too much after cancellation.
                e, product = earlier % c, vectors.dtype.type(0)
                for i in own:
                    product += np.conj(vectors[i, e]) * vectors[i, c]
                for i in own:
                    vectors[i, c] -= product * vectors[i, e]
                out[top + e, c] += product
            after = 0.0
            for i in own:
                after += abs(vectors[i, c]) ** 2
            length = np.sqrt(after) if after > 1e-22 * before else 0.0
            out[top + c, c] = length
            for i in own:
                vectors[i, c] = vectors[i, c] / length if length else 0


@kernel
def count_blocks(rows: Rows, aggregates: Array, starts: Array, members: Array, count: int) -> int:
    """How many pairs of aggregates have an entry between them."""
    indptr, indices, _ = rows
    seen, total = np.full(count + 1, -1), 0
    for a in range(count):
        seen[0] = a  # This place stands for the unknowns that are left out.
        for i in members[starts[a] : starts[a + 1]]:
            for k in range(u64(indptr[i]), u64(indptr[i + 1])):
                b = u64(aggregates[indices[k]] + 1)
                total += seen[b] != a
                seen[b] = a
    return total


@fusing_kernel
def sum_blocks_by_aggregate(
    rows: Rows, aggregates: Array, starts: Array, members: Array, weights: Array, lanes: Any,
    out: Rows,
) -> None:  # fmt: skip
    """out ← PᴴAP, where P has several weights in each row.

    ``lanes`` is a tuple with an item for each, which tells the compiler their number.
    """
    indptr, indices, data = rows
    pointers, columns, values = out
    width, count = u64(len(lanes)), len(pointers) // len(lanes)
    flat, place, met = weights.reshape(-1), np.full(count + 1, -1), np.empty(count + 1, np.int64)
    image, hit = np.zeros(u64(count + 1) * width, values.dtype), np.zeros(count + 1, np.bool_)
    end = u64(0)
    for a in range((len(pointers) - 1) // len(lanes)):
        found = 0
        for i in members[starts[a] : starts[a + 1]]:
            for k in range(u64(indptr[i]), u64(indptr[i + 1])):
                b = aggregates[indices[k]]
                if b >= 0 and place[b] < 0:
                    place[b], met[found] = found, b
                    found += 1
        length = u64(found) * width
        for c in range(width):
            for at in range(length):
                columns[end + c * length + at] = u64(met[at // width]) * width + at % width
                values[end + c * length + at] = 0
            pointers[u64(a) * width + c + u64(1)] = end + (c + u64(1)) * length
        for i in members[starts[a] : starts[a + 1]]:
            for k in range(u64(indptr[i]), u64(indptr[i + 1])):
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
