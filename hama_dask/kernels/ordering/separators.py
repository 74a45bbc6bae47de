"""Vertex separators, from breadth-first fronts, refined by moves as Fiduccia and Mattheyses's.

A move takes a vertex from the separator to one side, and so pulls its neighbours on the other side
into the separator (Ashcraft and Liu, 1994). Each pass moves to one side only, the best move first,
and then goes back to the best separator that it saw.

A domain is a range of a list of vertices. Its vertices have three labels that no others have: the
domain's ``label`` for the separator, and the next two for the sides. So all domains are cut in
place, in one graph, at the same time.
"""

from typing import Any

import numpy as np

from ..jit import inlined_kernel
from ..prefetch import prefetch
from ..steps import inlined_step
from .rings import insert, remove

Array = np.ndarray
Cut = Any  # a record of TRIAL

#: One attempt to cut one domain, on one level of coarsening.
TRIAL = np.dtype(
    [
        ("first", "i8"),  # the domain's range in the level's list
        ("last", "i8"),
        ("label", "i8"),
        ("row", "i8"),  # of the labels and the work arrays
        ("source", "i8"),  # the row of the coarser level's labels to start from, or -1
        ("start", "i8"),  # with no source: the vertex to search from
        ("needs_end", "i8"),  # whether to go on beyond the last front that could serve
        ("end", "i8"),  # the last vertex that the search came to
        ("heads", "i8"),  # the first of its buckets in its row of links
        ("shift", "i8"),  # a bucket spans 2 ** shift of weight
        ("border", "i8"),  # the number of vertices in the separator
        ("separator", "i8"),  # its weight
        ("near", "i8"),  # the weight of the side that the next pass moves to
        ("far", "i8"),
        ("cost", "f8"),
    ]
)
BUCKETS = 128
#: The cost of a cut whose smaller side has under _LEAST_SHARE of both sides' weight starts here.
LOPSIDED = 2.0**32
_LEAST_SHARE = 0.25
# A pass goes on past its best for about a layer of moves, but for no more than this many.
_PATIENCE = 300
# Refinement ends after this many passes, or once a pass to each side has gained under 2%.
_PASSES, _GAIN = 8, 0.98
_AHEAD = 4


@inlined_step
def _cost(separator: int, one: int, other: int) -> float:
    """The separator's weight over the product of the sides'."""
    if min(one, other) <= _LEAST_SHARE * (one + other):
        return LOPSIDED + abs(one - other)
    return (separator + 1) / (one * other)


@inlined_step
def _project(
    trial: Cut, weights: Array, vertices: Array, groups: Array, coarse_labels: Array,
    labels: Array, border: Array,
) -> None:  # fmt: skip
    """Give each vertex its group's side, or with no source, put all on the second.

    One whose group went to another domain starts in the separator, which is always safe.
    """
    label, has_source = trial.label, trial.source >= 0
    listed = separator = near = total = np.int64(0)
    for k in range(len(vertices)):
        v = vertices[k]
        side = coarse_labels[groups[v]] - label if has_source else 2
        if not 1 <= side <= 2:
            side, border[listed] = 0, v
            listed, separator = listed + 1, separator + weights[v]
        labels[v] = label + side
        near += weights[v] * (side == 1)
        total += weights[v]
    trial.border, trial.separator = listed, separator
    trial.near, trial.far = near, total - separator - near


@inlined_step
def _search(
    trial: Cut, starts: Array, neighbours: Array, weights: Array, vertices: Array,
    labels: Array, queue: Array, border: Array,
) -> None:  # fmt: skip
    """Search a domain breadth first, and take the front that costs least as its separator."""
    v, total, seen, unseen = np.uint32(trial.start), trial.far, trial.label + 1, trial.label + 2
    tail = front = behind = unreached = best_head = best_tail = np.int64(0)
    least = np.inf
    for head in range(len(vertices)):
        if head == tail:  # A component begins.
            while labels[v] != unseen:
                v, unreached = vertices[unreached], unreached + 1
            queue[tail], labels[v] = v, seen
            tail, front = tail + 1, front + weights[v]
        if head + 2 * _AHEAD < tail:
            prefetch(starts, queue[head + 2 * _AHEAD])
            prefetch(neighbours, starts[queue[head + _AHEAD]])
        v = queue[head]
        for at in range(np.uint64(starts[v]), np.uint64(starts[v + 1])):
            u = neighbours[at]
            if labels[u] == unseen:
                queue[np.uint64(tail)], labels[u] = u, seen
                tail, front = tail + 1, front + weights[u]
        front, behind = front - weights[v], behind + weights[v]
        cost = _cost(front, behind, total - front - behind)
        if cost < least:
            least, best_head, best_tail = cost, np.int64(head + 1), tail
            trial.separator, trial.near = front, behind
        elif cost >= LOPSIDED > least and not trial.needs_end:
            break
    trial.border, trial.far = best_tail - best_head, total - trial.separator - trial.near
    trial.end = v
    for k in range(best_tail, tail):
        labels[queue[k]] = unseen
    for k in range(trial.border):
        border[k] = queue[best_head + k]
        labels[border[k]] = trial.label


@inlined_step
def _enqueue(trial: Cut, links: Array, v: int, loss: int) -> int:
    """Queue a move by what it adds to the separator's weight. Returns its bucket's head."""
    head = trial.heads + min(max((loss >> trial.shift) + BUCKETS // 4, 0), BUCKETS - 1)
    insert(links, np.uint32(head), v)
    return head


@inlined_step
def _enter(
    trial: Cut, v: int, far_label: int, starts: Array, neighbours: Array, weights: Array,
    labels: Array, links: Array, losses: Array,
) -> int:  # fmt: skip
    """Queue a vertex of the separator, or pull one into it. Returns the lowest head used."""
    label, is_pulled = trial.label, labels[v] == far_label
    labels[v], loss, lowest = label, -np.int64(weights[v]), trial.heads + BUCKETS
    for at in range(np.uint64(starts[v]), np.uint64(starts[v + 1])):
        u = neighbours[at]
        loss += weights[u] * (labels[u] == far_label)
        if is_pulled and labels[u] == label and u != v:
            losses[u] -= weights[v]
            remove(links, u)
            lowest = min(lowest, _enqueue(trial, links, u, np.int64(losses[u])))
    losses[v] = loss
    return min(lowest, _enqueue(trial, links, v, loss))


@inlined_step
def _one_pass(
    trial: Cut, side: int, starts: Array, neighbours: Array, weights: Array,
    labels: Array, links: Array, losses: Array, border: Array, moved: Array,
) -> None:  # fmt: skip
    """Move vertices to a side, 1 or 2. ``border`` lists the separator, before and after."""
    far_label = trial.label + 3 - side
    lowest = end_of_heads = trial.heads + BUCKETS
    for head in range(trial.heads, end_of_heads):
        links[head].before = links[head].after = head
    separator, near, far = trial.separator, trial.near, trial.far
    listed, patience = trial.border, min(5 + 3 * trial.border // 2, _PATIENCE)
    queued = moves = best_moves = 0
    trial.cost = np.inf
    while moves - best_moves < patience:
        for k in range(queued, listed):
            v = border[k]
            head = _enter(trial, v, far_label, starts, neighbours, weights, labels, links, losses)
            lowest = min(lowest, head)
        queued, cost = listed, _cost(separator, near, far)
        if cost < trial.cost:
            trial.cost, trial.border, best_moves = cost, listed, moves
            trial.separator, trial.near, trial.far = separator, near, far
        while lowest < end_of_heads and links[lowest].after == lowest:
            lowest += 1
        if lowest == end_of_heads or far < _LEAST_SHARE * (near + far):
            break
        v = links[lowest].after
        remove(links, v)
        labels[v], moved[moves] = trial.label + side, v
        moves, near = moves + 1, near + weights[v]
        separator, far = separator + losses[v], far - losses[v] - weights[v]
        for at in range(np.uint64(starts[v]), np.uint64(starts[v + 1])):
            if labels[neighbours[at]] == far_label:
                border[listed] = neighbours[at]
                listed += 1
    for k in range(best_moves, moves):  # Take back all after the best.
        labels[moved[k]] = trial.label
    for k in range(trial.border, listed):
        labels[border[k]] = far_label
    kept = 0
    for k in range(trial.border):
        border[kept] = border[k]
        kept += labels[border[k]] == trial.label
    trial.border = kept


@inlined_kernel
def separate(
    strip: int, trials: Array, starts: Array, neighbours: Array, weights: Array, listed: Array,
    groups: Array, coarse_labels: Array, labels: Array, links: Array, losses: Array, lists: Array,
) -> None:  # fmt: skip
    """Make one trial: take a separator from the coarser level, or search for one, and refine it."""
    trial = trials[strip]
    row, domain = trial.row, slice(trial.first, trial.last)
    vertices, border, moved = listed[domain], lists[0, row][domain], lists[1, row][domain]
    own_labels = labels[row]
    _project(trial, weights, vertices, groups, coarse_labels[trial.source], own_labels, border)
    if trial.source < 0:
        _search(trial, starts, neighbours, weights, vertices, own_labels, moved, border)
    side, last_cost, failures = np.int64(1), np.inf, 0
    for count in range(_PASSES):
        if count or trial.near > trial.far:  # The first pass moves to the lighter side.
            side, trial.near, trial.far = 3 - side, trial.far, trial.near
        _one_pass(
            trial, side, starts, neighbours, weights,
            own_labels, links[row], losses[row], border, moved,
        )  # fmt: skip
        failures = 0 if trial.cost < _GAIN * last_cost else failures + 1
        if failures == 2:
            break
        last_cost = trial.cost


@inlined_kernel
def split(
    strip: int, trials: Array, labels: Array, seeds: Array,
    listed: Array, spare: Array, bounds: Array,
) -> None:  # fmt: skip
    """Sort a domain's list into its two sides, each in the order that it had, and its separator.

    A vertex goes where its seed, a vertex of the finest level, was put by the domain's trial.
    ``bounds[strip]`` has the range in its first and last columns, and gets the sides' ends.
    """
    label, own_labels = trials[strip].label, labels[trials[strip].row]
    first, last = bounds[strip, 0], bounds[strip, 3]
    ones, others, between = first, first, last
    for k in range(np.uint64(first), np.uint64(last)):
        v = listed[k]
        side = own_labels[seeds[v]] - label
        listed[np.uint64(ones)] = spare[np.uint64(others)] = v
        ones += side == 1
        others += side == 2
        if side == 0:
            between -= 1
            spare[between] = v
    for k in range(others - first):
        listed[np.uint64(ones + k)] = spare[np.uint64(first + k)]
    for k in range(between, last):
        listed[k] = spare[k]
    bounds[strip, 1], bounds[strip, 2] = ones, between
