"""Smaller graphs from a graph: with vertices merged, or left out."""

import numpy as np

from ..jit import inlined_kernel

Array = np.ndarray

#: The group of a vertex that is left out.
NOWHERE = 2**32 - 1
# The search for an equal row reads no more than this many times the row, however many nearly are.
_PATIENCE = 8


@inlined_kernel
def find_twins(starts: Array, neighbours: Array, first: int, twins: Array) -> None:
    """For the vertices from ``first`` on, an earlier neighbour with the same other neighbours.

    A vertex that has none is its own twin. Rows must be sorted for twins to be seen.
    """
    for v in range(first, first + len(twins)):
        start, end = starts[v], starts[v + 1]
        twins[v - first], patience = v, _PATIENCE * (end - start)
        for at in range(end - 1, start - 1, -1):
            u = neighbours[at]
            if u >= v or abs(starts[u + 1] - starts[u] - (end - start)) > 1:
                continue
            i, j, other_end = start, starts[u], starts[u + 1]
            while True:
                while i < end and (neighbours[i] == u or neighbours[i] == v):
                    i += 1
                while j < other_end and (neighbours[j] == u or neighbours[j] == v):
                    j += 1
                if i == end or j == other_end or neighbours[i] != neighbours[j]:
                    break
                i, j = i + 1, j + 1
            if i == end and j == other_end:
                twins[v - first] = u
                break
            patience -= i - start
            if patience < 0:
                break


@inlined_kernel
def gather_groups(twins: Array, groups: Array, member_starts: Array, members: Array) -> int:
    """Number the groups that ``twins`` join, and list them. ``member_starts`` are n + 2 zeros."""
    count = 0
    for v in range(len(twins)):
        groups[v] = count if twins[v] == v else groups[twins[v]]
        count += twins[v] == v
        member_starts[groups[v] + 2] += 1
    for group in range(count):
        member_starts[group + 2] += member_starts[group + 1]
    for v in range(len(twins)):
        members[member_starts[groups[v] + 1]] = v
        member_starts[groups[v] + 1] += 1
    return count


@inlined_kernel
def contract(
    starts: Array, neighbours: Array, strengths: Array, groups: Array,
    first: int, member_starts: Array, members: Array, slots: Array,
    new_starts: Array, new_neighbours: Array, new_strengths: Array,
) -> None:  # fmt: skip
    """The rows of the graph of groups, from ``first`` on, as the union of their members' rows.

    An edge's strength is the sum of those that it stands for, which are 1 if none are given.
    ``slots`` has a zero for each group. The new edges need room for one more than the old.
    """
    top = np.uint64(0)
    for row in range(len(member_starts) - 1):
        new_starts[row] = bottom = top
        for m in range(np.uint64(member_starts[row]), np.uint64(member_starts[row + 1])):
            v = members[m]
            for at in range(np.uint64(starts[v]), np.uint64(starts[v + 1])):
                group = groups[neighbours[at]]
                if group == NOWHERE or group == first + row:
                    continue
                new_neighbours[top], new_strengths[top] = group, 0
                is_new = slots[group] <= bottom
                top += np.uint64(is_new)
                slots[group] = end = top if is_new else np.uint64(slots[group])
                new_strengths[end - np.uint64(1)] += strengths[at] if len(strengths) else 1
    new_starts[len(member_starts) - 1] = top


@inlined_kernel
def take_with_halo(
    starts: Array, neighbours: Array, vertices: Array, places: Array, first: int, first_outside: int,
    numbers: Array, halo: Array, last_rows: Array, new_starts: Array, new_neighbours: Array,
) -> int:  # fmt: skip
    """The graph on some vertices, followed by their other neighbours, which have no edges together.

    ``vertices`` have the places from ``first`` on. The others have places from ``first_outside``
    on, for each of which ``numbers`` has a zero; those that share a place are taken as one.
    ``new_starts`` are zeros. It writes the halo's places, and returns the number of all vertices.
    """
    count = size = len(vertices)
    top = 0
    for row in range(size):
        v = vertices[row]
        for at in range(np.uint64(starts[v]), np.uint64(starts[v + 1])):
            place = places[neighbours[at]]
            u = place - first
            if not 0 <= u < size:
                if numbers[place - first_outside] == 0:
                    numbers[place - first_outside], halo[count - size] = count, place
                    last_rows[count - size] = -1
                    count += 1
                u = numbers[place - first_outside]
                if last_rows[u - size] == row:
                    continue
                last_rows[u - size] = row
                new_starts[u + 2] += 1
            new_neighbours[np.uint64(top)] = u
            top += u != row
        new_starts[row + 1] = top
    if count > size:
        new_starts[size + 1] = top
        for u in range(size, count):
            new_starts[u + 2] += new_starts[u + 1]
        for row in range(size):
            for at in range(np.uint64(new_starts[row]), np.uint64(new_starts[row + 1])):
                u = new_neighbours[at]
                if u >= size:
                    new_neighbours[new_starts[u + 1]] = row
                    new_starts[u + 1] += 1
    return count
