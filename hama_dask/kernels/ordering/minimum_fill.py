"""Elimination by approximate minimum fill, on a quotient graph.

An eliminated vertex becomes an *element*: the clique of its neighbours, held as a list of them.
The vertices that remain are *variables*. A variable's degree is bounded as by Amestoy, Davis and
Duff (1996), and the pivot is the one of least approximate mean fill (Rothberg and Eisenstat, 1998).
Variables are eliminated by stages, so those of a later stage act as the halo of the earlier ones
(Pellegrini, Roman and Amestoy, 2000). An element is its pivot's column of L, so the elimination
tree and the exact column counts come with the order.

A variable with a far longer list than the pivots have would be read through at every step nearby.
It is put to *sleep*: it joins elements, but its own list is made afresh only when it is woken.
"""

import numpy as np

from ..jit import inlined_kernel
from ..steps import inlined_step
from .rings import insert, remove

Array = np.ndarray

#: A variable, or the element that it has become. It fills one cache line.
NODE = np.dtype(
    [
        # Its list is pool[start:end]. A variable's has its variables first and its elements last,
        # with a gap between. Both keep their order, so that equal sets are equal sequences.
        ("start", "i8"),
        ("end", "i8"),
        ("variables", "u4"),
        ("elements", "u4"),
        ("weight", "i4"),  # of a variable and those merged into it
        ("degree", "i4"),  # the weight of a variable's neighbours, at most; of an element, exactly
        ("outside", "i4"),  # the part of that which is outside the newest element
        ("seen", "i4"),  # the last step that came by, or GONE
        ("stage", "i4"),  # or ~stage, while it sleeps
        ("next_member", "u4"),  # the variables merged into one form a ring
        ("checksum", "u4"),  # of a variable's list
        ("weighed", "i4"),  # the step at which an element's ``outside`` was found
        ("members", "i4"),  # the vertices that a variable holds
        ("position", "i4"),  # the last that an element's vertices take in the order
    ]
)
PROGRESS = np.dtype(
    [
        ("eliminated", "i8"),  # vertices
        ("waiting", "i8"),  # vertices of this stage that are left
        ("remaining", "i8"),  # the weight of all variables
        ("lowest", "i8"),  # no bucket below this holds a variable
        ("top", "i8"),  # the end of the elements' lists in the pool
        ("entries", "i8"),  # of L, so far
        ("tallest", "i8"),  # the greatest column count so far
        ("alarm", "i8"),  # one above this wakes the sleepers
    ]
)
BUCKETS = 2048
GONE = 2**31 - 1
# Buckets for each doubling of the fill. Coarser ones give worse orders, and finer ones no better.
_BUCKET_BITS = 5


@inlined_step
def _enqueue(nodes: Array, links: Array, v: int) -> int:
    """Queue a variable by the logarithm of its fill for each unknown. Returns its bucket."""
    node = nodes[v]
    # The neighbours inside its newest element are joined already.
    fill = np.float32(node.outside) * np.float32(2 * node.degree - node.outside - 1)
    bits = np.float32(np.float32(1) + fill / np.float32(node.weight)).view(np.int32)
    bucket = (bits >> (23 - _BUCKET_BITS)) - (127 << _BUCKET_BITS)
    insert(links, np.uint32(len(links) - BUCKETS + bucket), v)
    return int(bucket)


@inlined_kernel
def load(
    starts: Array, pool: Array, weights: Array, stages: Array, nodes: Array, links: Array
) -> None:
    """Make variables of a graph's vertices, none of which lists itself. ``nodes`` are zeros."""
    for v in range(len(links)):
        links[v].before = links[v].after = v
    for v in range(len(nodes)):
        node = nodes[v]
        node.start, node.end = starts[v], starts[v + 1]
        degree = 0
        for k in range(np.uint64(node.start), np.uint64(node.end)):
            degree += weights[pool[k]]
        node.variables = node.end - node.start
        node.degree = node.outside = degree
        node.weight, node.stage = weights[v], stages[v]
        node.next_member, node.members = v, 1


@inlined_kernel
def open_stage(nodes: Array, links: Array, stage: int) -> int:
    """Queue the variables of a stage that are awake. Returns the vertices that all of it holds."""
    count = 0
    for v in range(len(nodes) - 1, -1, -1):
        node = nodes[v]
        remove(links, np.uint32(v))
        if node.seen != GONE and max(node.stage, ~node.stage) == stage:
            count += node.members
            if node.stage == stage:
                _enqueue(nodes, links, np.uint32(v))
    return count


@inlined_step
def _take_variables(nodes: Array, pool: Array, start: int, end: int, step: int, top: int) -> int:
    """Append those of a list that this step has not seen to the pool. Returns its new top."""
    for k in range(np.uint64(start), np.uint64(end)):
        v = pool[k]
        seen = nodes[v].seen
        pool[np.uint64(top)] = v
        top += seen < step
        nodes[v].seen = max(seen, step)
    return top


@inlined_step
def _form_element(
    nodes: Array, pool: Array, p: int, position: int, top: int, parents: Array
) -> None:
    """Make an element of the pivot p, which absorbs the elements that it was in."""
    pivot, step = nodes[p], position + 1
    pivot.seen, pivot.position = GONE, position
    end = _take_variables(nodes, pool, pivot.start, pivot.start + pivot.variables, step, top)
    for k in range(np.uint64(pivot.end - pivot.elements), np.uint64(pivot.end)):
        element = nodes[pool[k]]
        end = _take_variables(nodes, pool, element.start, element.end, step, end)
        element.end, element.outside = element.start, -1
        element.weighed = step
        parents[element.position] = position
    pivot.start, pivot.end = top, end


@inlined_step
def _weigh_outsides(nodes: Array, links: Array, pool: Array, p: int) -> int:
    """Find what each element that overlaps the new one has outside it. Returns its own weight."""
    pivot, total = nodes[p], 0
    step = pivot.position + 1
    for at in range(np.uint64(pivot.start), np.uint64(pivot.end)):
        remove(links, pool[at])
        node = nodes[pool[at]]
        weight = node.weight
        total += weight
        for k in range(np.uint64(node.end - node.elements), np.uint64(node.end)):
            element = nodes[pool[k]]
            outside, degree = element.outside, element.degree
            element.outside = (outside if element.weighed == step else degree) - weight
            element.weighed = step
    return total


@inlined_step
def _prune(nodes: Array, pool: Array, v: int, p: int, step: int) -> None:
    """Put the new element p in a variable's list, in place of all that p covers."""
    node = nodes[v]
    outside = checksum = 0
    kept = node.start
    for k in range(np.uint64(node.start), np.uint64(node.start + node.variables)):
        u = pool[k]
        stays = nodes[u].seen < step
        pool[np.uint64(kept)] = u
        kept += stays
        outside += stays * nodes[u].weight
        checksum += stays * u
    node.variables = kept - node.start
    free = last = node.end - 1
    for back in range(np.int64(node.elements)):
        e = pool[np.uint64(last - back)]
        stays = nodes[e].outside >= 0
        pool[np.uint64(free)] = e
        free -= stays
        outside += stays * nodes[e].outside
        checksum += stays * e
    pool[np.uint64(free)] = p
    node.elements = node.end - free
    node.outside, node.checksum = min(outside, node.degree), checksum


@inlined_step
def _are_indistinguishable(nodes: Array, pool: Array, u: int, v: int) -> bool:
    one, other = nodes[u], nodes[v]
    if one.checksum != other.checksum or one.stage != other.stage:
        return False
    if one.variables != other.variables or one.elements != other.elements:
        return False
    differences = 0
    for k in range(np.int64(one.variables)):
        differences += pool[np.uint64(one.start + k)] != pool[np.uint64(other.start + k)]
    for k in range(1, np.int64(one.elements)):
        differences += pool[np.uint64(one.end - k)] != pool[np.uint64(other.end - k)]
    return differences == 0


@inlined_step
def _merge(nodes: Array, u: int, v: int) -> None:
    """Let u stand for v too. A ring runs from the last to be eliminated to the first."""
    kept, gone = nodes[u], nodes[v]
    kept.next_member, gone.next_member = gone.next_member, kept.next_member
    kept.weight += gone.weight
    kept.members += gone.members
    gone.seen = GONE


@inlined_step
def _update_variables(nodes: Array, pool: Array, p: int, table: Array) -> int:
    """Prune the lists of the new element's variables, and merge those that are then equal.

    A variable that has only this element left is eliminated with the pivot. ``table`` is room for
    a hash table. Returns the number of list entries visited.
    """
    pivot, work = nodes[p], 0
    size = 8
    while size < 4 * (pivot.end - pivot.start):
        size *= 2
    for slot in range(size):
        table[slot] = p
    for at in range(np.uint64(pivot.start), np.uint64(pivot.end)):
        v = pool[at]
        node = nodes[v]
        if node.stage < 0:
            continue
        work += int(np.int64(node.variables) + np.int64(node.elements))
        _prune(nodes, pool, v, p, pivot.position + 1)
        if node.variables == 0 and node.elements == 1 and node.stage == pivot.stage:
            _merge(nodes, p, v)
            continue
        slot = int(np.int64(node.checksum) * 0x61C88647 >> 24) & (size - 1)
        while table[slot] != p and not _are_indistinguishable(nodes, pool, table[slot], v):
            slot = (slot + 1) & (size - 1)
        if table[slot] == p:
            table[slot] = v
        else:
            _merge(nodes, table[slot], v)
    return work


@inlined_step
def _requeue(nodes: Array, links: Array, pool: Array, p: int, remaining: int) -> int:
    """Give the new element's variables their new degrees. Returns the lowest bucket used."""
    pivot, lowest = nodes[p], BUCKETS
    kept = pivot.start
    for at in range(np.uint64(pivot.start), np.uint64(pivot.end)):
        v = pool[at]
        node = nodes[v]
        if node.seen == GONE:
            continue
        pool[np.uint64(kept)] = v
        kept += 1
        clique = pivot.degree - node.weight
        node.outside = min(node.outside, remaining - pivot.degree)
        node.degree = node.outside + clique
        if node.stage == pivot.stage:
            lowest = min(lowest, _enqueue(nodes, links, v))
    pivot.end = kept
    return lowest


@inlined_kernel
def eliminate(
    nodes: Array, links: Array, pool: Array, table: Array, weights: Array, progress: Array,
    most_work: int, sequence: Array, parents: Array, heights: Array,
) -> int:  # fmt: skip
    """Eliminate the queued variables, until the work is spent, the pool is full or the alarm rings.

    For each position in the order, it writes the vertex, its parent's position and its column
    count. Returns the number of list entries visited.
    """
    state, work = progress[0], 0
    while state.waiting and work < most_work and state.top + len(nodes) < len(pool):
        if state.lowest == BUCKETS or state.tallest > state.alarm:
            break
        head = len(links) - BUCKETS + state.lowest
        p = links[head].after
        if p == head:
            state.lowest += 1
            continue
        pivot, position = nodes[p], state.eliminated
        remove(links, p)
        _form_element(nodes, pool, p, position, state.top, parents)
        height = pivot.weight
        height += _weigh_outsides(nodes, links, pool, p)
        work += pivot.end - pivot.start + 1 + _update_variables(nodes, pool, p, table)
        pivot.degree = height - pivot.weight
        state.remaining -= pivot.weight
        state.lowest = min(state.lowest, _requeue(nodes, links, pool, p, state.remaining))
        state.tallest = max(state.tallest, height)
        state.entries += pivot.weight * (height + pivot.degree + 1) // 2
        state.eliminated += pivot.members
        state.waiting -= pivot.members
        state.top = pivot.end
        pivot.position = state.eliminated - 1
        member, height = p, np.int64(pivot.degree)
        for k in range(state.eliminated - 1, position - 1, -1):
            member = nodes[member].next_member
            height += weights[member]
            sequence[k], parents[k], heights[k] = member, k + 1, height
        parents[pivot.position] = -1
    return work


@inlined_kernel
def wake(nodes: Array, pool: Array, sequence: Array, bottom: int, remaining: int) -> None:
    """Bring the sleepers' lists and degrees up to date. The elements' lists start at ``bottom``."""
    for v in range(len(nodes)):
        node = nodes[v]
        if node.stage < 0:
            kept, node.degree = node.start, 0
            for k in range(node.start, node.start + node.variables):
                if nodes[pool[k]].seen != GONE:
                    node.degree += nodes[pool[k]].weight
                    pool[kept], kept = pool[k], kept + 1
            node.variables = kept - node.start
    for position in range(len(sequence)):
        element = nodes[sequence[position]]
        for k in range(element.start, element.end if element.start >= bottom else 0):
            node = nodes[pool[k]]
            if node.stage < 0:
                node.elements += 1
                pool[node.end - node.elements] = sequence[position]
                node.degree = min(node.degree + element.degree, remaining) - node.weight
    for v in range(len(nodes)):
        node = nodes[v]
        if node.stage < 0:
            node.stage, node.outside = ~node.stage, node.degree


@inlined_kernel
def put_to_sleep(nodes: Array, longest: int) -> int:
    """Those whose lists are longer. Returns how many."""
    count = 0
    for v in range(len(nodes)):
        node = nodes[v]
        if node.seen != GONE and np.int64(node.variables) + np.int64(node.elements) > longest:
            node.stage, node.elements = ~node.stage, 0
            count += 1
    return count


@inlined_kernel
def compact(nodes: Array, pool: Array, sequence: Array, top: int) -> int:
    """Move the lists of the elements that are left down to ``top``. Returns the new top."""
    bottom = top
    for position in range(len(sequence)):
        element = nodes[sequence[position]]
        if element.start >= bottom:
            start, element.start = element.start, top
            for k in range(start, element.end):
                pool[top] = pool[k]
                top += 1
            element.end = top
    return top
