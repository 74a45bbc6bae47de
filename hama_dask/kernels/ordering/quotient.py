"""Graphs from graphs: united, or with vertices merged or left out."""

import numpy as np

from ..jit import inlined_kernel
from ..prefetch import prefetch
from ..team import strip_range
from ..views import ONE

Array = np.ndarray

#: The group of a vertex that is left out.
NOWHERE = 2**32 - 1
# The search for an equal row reads no more than this many times the row, however many nearly are.
_PATIENCE = 8
# A vertex gathers a group of this many, and looks beyond its neighbours if they give fewer than
# enough. Larger groups give worse separators, and smaller ones take longer for no gain.
_AGGREGATE, _ENOUGH = 5, 4
# It uses no edge that is this many times weaker than its strongest.
_WEAK = 4
# Rows are asked for this far ahead, as they may lie anywhere if the mesh is in no order.
_AHEAD = 6


@inlined_kernel
def unite(
    strip: int, count: int, starts: Array, neighbours: Array, other_starts: Array, others: Array,
    new_starts: Array, new_neighbours: Array,
) -> None:  # fmt: skip
    """Merge the sorted rows of two patterns. With no room for that, give each row's length."""
    first, last = strip_range(strip, count, len(starts) - 1)
    is_counting = len(new_neighbours) == 0
    for v in range(first, last):
        i, end, j, other_end = starts[v], starts[v + 1], other_starts[v], other_starts[v + 1]
        top = 0 if is_counting else new_starts[v]
        while i < end or j < other_end:
            one = neighbours[np.uint64(i)] if i < end else NOWHERE
            other = others[np.uint64(j)] if j < other_end else NOWHERE
            if not is_counting:
                new_neighbours[np.uint64(top)] = min(one, other)
            top += 1
            if one == other:  # This is the rule, and a branch lets the processor run ahead.
                i, j = i + 1, j + 1
            else:
                i, j = i + (one < other), j + (other < one)
        if is_counting:
            new_starts[v + 1] = top


@inlined_kernel
def find_twins(
    strip: int, firsts: Array, lasts: Array, starts: Array, neighbours: Array, twins: Array
) -> None:
    """For each vertex of a strip, an earlier neighbour with the same other neighbours.

    A vertex that has none is its own twin. Rows must be sorted for twins to be seen.
    """
    for v in range(firsts[strip], lasts[strip]):
        start, end = starts[v], starts[v + 1]
        twins[v], patience = v, _PATIENCE * (end - start)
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
                twins[v] = u
                break
            patience -= i - start
            if patience < 0:
                break


@inlined_kernel
def aggregate(starts: Array, neighbours: Array, strengths: Array, leaders: Array) -> None:
    """Gather the vertices in small, compact groups. ``leaders`` start as NOWHERE.

    Each vertex gets the leader of its group, which is itself or an earlier vertex.
    """
    lone, lone_count, has_strengths = 0, _AGGREGATE, len(strengths) > 0
    for v in range(len(leaders)):
        if leaders[v] != NOWHERE:
            continue
        start, end = np.uint64(starts[v]), np.uint64(starts[v + 1])
        leaders[v], count, strongest = v, 1, 0
        if has_strengths:
            for at in range(start, end):
                strongest = max(strongest, strengths[at] * (leaders[neighbours[at]] == NOWHERE))
        centre, newest = -1, v
        while count < _ENOUGH and newest != centre:
            centre = newest
            for at in range(np.uint64(starts[centre]), np.uint64(starts[centre + 1])):
                u = neighbours[at]
                is_strong = not has_strengths or _WEAK * strengths[at] >= strongest
                if leaders[u] == NOWHERE and is_strong and count < _AGGREGATE:
                    leaders[u], newest, count = v, u, count + 1
        if count > 1:
            continue
        # With no neighbour free, it joins its strongest; with none at all, others like it.
        for at in range(start, end):
            strength = strengths[at] if has_strengths else 1
            if strength > strongest and neighbours[at] != v:
                strongest, leaders[v] = strength, leaders[neighbours[at]]
        if strongest == 0:
            if lone_count == _AGGREGATE:
                lone, lone_count = v, 0
            leaders[v] = lone
            lone_count += 1


@inlined_kernel
def gather_groups(leaders: Array, groups: Array, member_starts: Array, members: Array) -> int:
    """Number the groups in which each vertex follows its leader, and list their members.

    ``member_starts`` are n + 2 zeros. Returns the number of groups.
    """
    count = 0
    for v in range(len(leaders)):
        groups[v] = count
        groups[v] = group = groups[leaders[v]]
        count += leaders[v] == v
        member_starts[group + 2] += 1
    for group in range(count):
        member_starts[group + 2] += member_starts[group + 1]
    for v in range(len(leaders)):
        members[member_starts[groups[v] + 1]] = v
        member_starts[groups[v] + 1] += 1
    return count


@inlined_kernel
def measure_groups(
    strip: int, firsts: Array, starts: Array, weights: Array, member_starts: Array, members: Array,
    new_weights: Array, edges: Array,
) -> None:  # fmt: skip
    """The weight of each group from ``firsts[strip]`` on, and the strip's number of edges."""
    count = 0
    for group in range(firsts[strip], firsts[strip + 1]):
        weight = 0
        for m in range(np.uint64(member_starts[group]), np.uint64(member_starts[group + 1])):
            v = members[m]
            weight += weights[v]
            count += starts[v + 1] - starts[v]
        new_weights[group] = weight
    edges[strip] = count


@inlined_kernel
def contract(
    strip: int, firsts: Array, starts: Array, neighbours: Array, strengths: Array,
    groups: Array, member_starts: Array, members: Array, slots: Array, rooms: Array,
    new_ends: Array, new_neighbours: Array, new_strengths: Array,
) -> None:  # fmt: skip
    """A strip's rows of the graph of groups, each the union of its members' rows.

    The strip has the groups from ``firsts[strip]`` on, and writes from ``rooms[strip]`` on. An
    edge's strength is the sum of those that it stands for, which are 1 if none are given.
    ``slots`` has a zero for each strip and group.
    """
    top, ends, last = np.uint64(rooms[strip]), slots[strip], member_starts[-1] - 1
    for row in range(firsts[strip], firsts[strip + 1]):
        bottom = listed = top
        # The groups are listed first and merged after, so that no scattered read waits for another.
        for m in range(np.int64(member_starts[row]), np.int64(member_starts[row + 1])):
            prefetch(starts, members[min(m + 2 * _AHEAD, last)])
            prefetch(neighbours, starts[members[min(m + _AHEAD, last)]])
            v = members[m]
            for at in range(np.uint64(starts[v]), np.uint64(starts[v + 1])):
                group = groups[neighbours[at]]
                new_neighbours[listed] = group
                new_strengths[listed] = strengths[at] if len(strengths) else 1
                listed += np.uint64((group != NOWHERE) & (group != row))
        for at in range(bottom, listed):
            group, strength = new_neighbours[at], new_strengths[at]
            new_neighbours[top], new_strengths[top] = group, 0
            is_new = ends[group] <= bottom
            top += np.uint64(is_new)
            ends[group] = end = top if is_new else ends[group]
            new_strengths[end - ONE] += strength
        new_ends[row] = top


@inlined_kernel
def take_with_halo(
    starts: Array, neighbours: Array, vertices: Array, places: Array, first: int,
    first_outside: int, numbers: Array, halo: Array, last_rows: Array,
    new_starts: Array, new_neighbours: Array,
) -> int:  # fmt: skip
    """The graph on some vertices, followed by their other neighbours, which have no edges together.

    ``vertices`` have the places from ``first`` on. The others have places from ``first_outside``
    on, for each of which ``numbers`` has a zero; those that share a place are taken as one.
    ``new_starts`` are zeros. It writes the halo's places, and returns the number of all vertices.
    """
    count = size = len(vertices)
    top = 0
    for row in range(size):
        prefetch(starts, vertices[min(row + 2 * _AHEAD, size - 1)])
        prefetch(neighbours, starts[vertices[min(row + _AHEAD, size - 1)]])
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


@inlined_kernel
def fill_ball(starts: Array, neighbours: Array, centre: int, is_free: Array, ball: Array) -> int:
    """List the free vertices that are nearest to a centre, of which there must be enough.

    Where a component runs out, it goes on with the next vertex. Returns the number of edges from
    the ball to vertices that are still free.
    """
    tail = leaving = 0
    for head in range(len(ball)):
        if head == tail:
            while not is_free[centre]:
                centre = (centre + 1) % len(is_free)
            is_free[centre], ball[tail], tail = False, centre, tail + 1
        for at in range(starts[ball[head]], starts[ball[head] + 1]):
            u = neighbours[at]
            if is_free[u] and tail < len(ball):
                is_free[u], ball[tail], tail = False, u, tail + 1
            leaving += is_free[u]
    return leaving
