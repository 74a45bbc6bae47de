"""Grouping a matrix's unknowns into aggregates.

While aggregates form, each unknown names its aggregate's *leader*, which is one of its members.
They then get numbers in the order of their leaders. An unknown that is left out has -1 for both.
"""

from typing import Any

import numpy as np

from ..jit import inlined_kernel, kernel
from .strips import Spans, span

Array = np.ndarray
u64 = np.uint64
#: Marks an unknown that has no aggregate yet.
FREE = -2
# A later neighbour must be better by this factor, so that regular grids get regular aggregates.
_BETTER = 1.02
# An unknown waits for a neighbour beyond its strips if that is stronger by this factor.
_WORTH_WAITING = 1.3
# Positive entries undo negative ones, so a link must be this many times the row's largest positive
# entry. That keeps the unknowns of discontinuous elements from pairing with those of another point.
_OVER_POSITIVE = 1.5
# However large the positive entries, a link counts if it has this share of the row's strongest.
_NEARLY_STRONGEST = 0.9
# An aggregate's strengths fall once it keeps under half of its diagonal, but only to this share.
_THINNEST = 0.25
# An entry with this share of its diagonal is about the weakest that holds an aggregate together.
_WEAK = 0.01


@kernel
def start_pairing(
    strip: int, cuts: Array, diagonal: Array, left_out: Array, inverse: Array, leaders: Array
) -> None:
    first, last = span(cuts, strip)
    for i in range(first, last):
        inverse[i], leaders[i] = 1 / abs(diagonal[i]), -1 if left_out[i] else FREE


@kernel
def continue_pairing(
    strip: int, cuts: Array, rows: Spans, diagonal: Array, inverse: Array, leaders: Array
) -> None:
    """For aggregates, whose ``rows`` start with the diagonal entry, and sums of ``diagonal``.

    An aggregate that has swallowed most of its diagonal is long and thin. The smoother is worse
    inside it than the pairs' strengths say, so it needs a stronger reason to grow.
    """
    first, last = span(cuts, strip)
    for a in range(first, last):
        size = abs(diagonal[a])
        inverse[a] = min(max(2 * abs(rows[3][rows[0][a]]) / size, _THINNEST), 1.0) / size
        leaders[a] = FREE


@inlined_kernel
def _weakest_link(rows: Spans, i: Any, turn: Any) -> float:
    """What an entry of row i, times ``turn``, must exceed to link two unknowns."""
    starts, ends, columns, values = rows
    positive = negative = 0.0
    for k in range(u64(starts[i]), u64(ends[i])):
        turned = (turn * values[k]).real * (u64(columns[k]) != i)
        positive, negative = max(positive, -turned), max(negative, turned)
    return min(_OVER_POSITIVE * positive, _NEARLY_STRONGEST * negative)


@kernel
def pair_up(
    group: int, width: int, cuts: Array, rows: Spans, diagonal: Array, inverse: Array, least: float,
    state: tuple[Array, Array, Array, Array, Array], phases: Array | None,
) -> int:  # fmt: skip
    """Pair each FREE unknown of ``width`` strips with its best free neighbour in those strips.

    ``inverse`` is one over the size of the smoother's diagonal. A pair's strength,
    -aᵢⱼ(1/dᵢ + 1/dⱼ), is one over the quality measure of Napov and Notay (2012), and must be at
    least ``least``. An unknown with no such neighbour joins the aggregate of its strongest, or else
    stays alone. With ``phases``, unknowns are turned so that the entry that joins them is negative.

    An unknown whose best neighbour is in other strips waits for a call with a greater width. It is
    listed in ``waiting``, from its strip's first row on. Gives how many wait.
    """
    starts, ends, columns, values = rows
    # Nobody joins through an unknown that joined late itself, or a chain could grow without end.
    leaders, late, waiting, waits, tallies = state
    top, bottom = group * width, min(group * width + width, len(waits))
    low, reach, total = u64(cuts[top]), u64(cuts[bottom] - cuts[top]), 0
    for strip in range(top, bottom):
        first, kept, led = u64(cuts[strip]), u64(0), 0
        for at in range(first, first + u64(waits[strip])):
            i = at if width == 1 else u64(waiting[at])
            if leaders[i] != FREE:
                continue
            best, strongest, rival = least, least, 0.0
            free = taken = none = u64(ends[i])
            turn = -np.conj(diagonal[i]) / abs(diagonal[i])
            floor = _weakest_link(rows, i, turn) if phases is None else 0.0
            for k in range(u64(starts[i]), none):
                j, turned = u64(columns[k]), turn * values[k]
                size = abs(turned) * ((turned.real > floor) if phases is None else (j != i))
                strength = size * (inverse[i] + inverse[j])
                if j - low >= reach:
                    rival = max(rival, strength)
                    continue
                if leaders[j] == FREE and strength > best:
                    best, free = _BETTER * strength, u64(k)
                if leaders[j] >= 0 and size * inverse[i] > strongest and not late[j]:
                    strongest, taken = size * inverse[i], u64(k)
            if rival > (least if free == none else _WORTH_WAITING * best):
                waiting[first + kept], kept = i, kept + u64(1)
            elif free == none and taken != none:
                j, turned = u64(columns[taken]), turn * values[taken]
                leaders[i], late[i] = leaders[j], True
                if phases is not None:
                    phases[i] = turned / abs(turned) * phases[j]
            else:
                leaders[i], led = i, led + 1
                if free != none:
                    j, turned = u64(columns[free]), turn * values[free]
                    leaders[j] = i
                    if phases is not None:
                        phases[j] = np.conj(turned) / abs(turned)
        waits[strip] = kept
        total += waits[strip]
        tallies[strip] += led
    return total


@kernel
def number_leaders(strip: int, cuts: Array, leaders: Array, firsts: Array, numbers: Array) -> None:
    """Each strip's leaders get ``numbers`` from its entry of ``firsts`` on."""
    first, last = span(cuts, strip)
    count = firsts[strip]
    for i in range(first, last):
        numbers[i] = count
        count += leaders[i] == np.int64(i)


@kernel
def renumber(strip: int, cuts: Array, aggregates: Array, new_numbers: Array) -> None:
    first, last = span(cuts, strip)
    for i in range(first, last):
        if aggregates[i] >= 0:
            aggregates[i] = new_numbers[u64(aggregates[i])]


@kernel
def tally_members(strip: int, cuts: Array, aggregates: Array, shift: int, tallies: Array) -> None:
    """Count a strip's unknowns in each *batch*: a run of 2^``shift`` aggregates."""
    first, last = span(cuts, strip)
    batch, run = 0, 0
    for i in range(first, last):
        if aggregates[i] >= 0:
            if aggregates[i] >> shift != batch:
                tallies[strip, batch] += run
                batch, run = aggregates[i] >> shift, 0
            run += 1
    tallies[strip, batch] += run


@kernel
def list_members(
    batch: int, batches: Array, cuts: Array, aggregates: Array, tallies: Array, tops: Array,
    starts: Array, members: Array,
) -> None:  # fmt: skip
    """Aggregate a gets ``members[starts[a]:starts[a + 1]]``. ``starts`` must be zero.

    A batch has its members from its entry of ``tops`` on, and reads only the strips that have some.
    """
    low, high = span(batches, batch)
    cursors = starts[1:]
    for placing in False, True:
        for strip in range(len(tallies)):
            first, last = span(cuts, strip)
            for i in range(first, last if tallies[strip, batch] else first):
                own = u64(np.int64(aggregates[i]))
                if own - low < high - low:
                    if placing:
                        members[u64(cursors[own])] = i
                    cursors[own] += 1
        total = tops[batch]
        for a in range(low, low if placing else high):
            cursors[a], total = total, total + cursors[a]


@kernel
def add_by_aggregate(
    batch: int, batches: Array, starts: Array, members: Array, values: Array,
    weights: Array | None, out: Array,
) -> None:  # fmt: skip
    """out ← the diagonal of PᴴDP, for the diagonal matrix of ``values``."""
    low, high = span(batches, batch)
    width = u64(1) if weights is None else u64(weights.shape[1])
    for a in range(low, high):
        for c in range(width):
            total = out.dtype.type(0)
            for m in range(u64(starts[a]), u64(starts[a + u64(1)])):
                i = u64(members[m])
                total += values[i] if weights is None else values[i] * abs(weights[i, c]) ** 2
            out[a * width + c] = total


@kernel
def measure_slack(
    strip: int, cuts: Array, rows: Spans, diagonal: Array, aggregates: Array, out: Array
) -> None:
    """How loosely each unknown is tied to the rest of its aggregate, whatever the entries' order.

    Each entry within the aggregate adds 1 if it vanishes beside the diagonal, and little if strong.
    """
    starts, ends, columns, values = rows
    first, last = span(cuts, strip)
    for i in range(first, last):
        total, weak = 0.0, _WEAK * abs(diagonal[i])
        for k in range(u64(starts[i]), u64(ends[i])):
            inside = aggregates[columns[k]] == aggregates[i]
            total += weak / (weak + abs(values[k])) if inside else 0.0
        out[i] = total if aggregates[i] >= 0 else -1.0
