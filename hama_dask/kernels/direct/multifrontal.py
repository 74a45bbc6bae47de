"""Factoring a run of fronts in turn: the multifrontal method, with delayed pivots (Liu, 1992).

A front's rows are, in order: those for which its children found no stable pivot, which are
*delayed*; its own; and its *border*, which belong to fronts above it.
"""

from typing import NamedTuple

import numpy as np

from ..jit import kernel
from .arrowheads import Lines
from .assembly import (
    add_line,
    add_update,
    clear,
    merge_labels,
    store,
    trapezoid_length,
    update_length,
)
from .blocks import Workspace, block_width, factor_front
from .front import Front
from .pivoting import survey_pivots
from .pointers import Pointer, as_int64, pointer_at, step, tail
from .products import TILE_COLUMNS, TILE_ROWS

Array = np.ndarray

#: The columns of a table of updates that wait for their parent front. An update is ``SIZE`` square,
#: with ``DELAYED`` rows first. Its labels start at ``LABELS``, and its values at ``OFFSET`` in the
#: stack, or else at ``ADDRESS`` in memory.
PARENT, SIZE, DELAYED, LABELS, OFFSET, ADDRESS = range(6)
#: What a run has done so far, and the items that its next front needs in each array.
FRONTS, PIVOTS, ARRIVED, WAITING = range(4)
USED_VALUES, USED_LABELS, USED_STACK = range(4, 7)
NEED_VALUES, NEED_LABELS, NEED_STACK, NEED_HEIGHT = range(7, 11)
#: Whether it gave up, at a pivot below ``Settings.least_pivot``.
TOO_SMALL = 11
STATE_LENGTH = 12


class Run(NamedTuple):
    """Fronts that come one after another in the order of elimination."""

    #: The number of the first. The others have the labels of each one's own unknowns, the number
    #: of its parent, and its rows if nothing is delayed.
    first: int
    starts: Array
    parents: Array
    heights: Array


class Settings(NamedTuple):
    symmetry: int
    #: A pivot must be at least this share of the largest entry in its column.
    threshold: float
    #: What is added to the diagonal.
    shift: float
    #: As ``Workspace.tiny``.
    tiny: float
    least_pivot: float


class Output(NamedTuple):
    #: The pivots and the rows of each front.
    widths: Array
    heights: Array
    #: Each front's labels in turn. If symmetric, the two are one array, as are the next two.
    rows: Array
    columns: Array
    #: Each front's L and Uᵀ in turn, as ``store`` lays them out.
    lower: Array
    upper: Array
    #: D, as in ``Pivots``.
    diagonal: Array
    coupling: Array


class Room(NamedTuple):
    """Where a thread works.

    ``places`` has each label's row in the current front. It is never reset: finding a border marks
    some labels in it, and assembling that front then overwrites every mark.
    """

    front: Array
    panels: Array
    corner: Array
    corner_labels: Array
    limits: Array
    places: Array
    #: An item for each row of the highest front.
    line: Array


@step
def stride_for(height: int) -> int:
    """With room for a tile to overrun. An odd number of tiles keeps columns apart in the cache."""
    return ((height + 2 * TILE_ROWS - 2) // TILE_ROWS | 1) * TILE_ROWS


@step
def panel_length(height: int) -> int:
    return stride_for(height) * (block_width(height) + TILE_COLUMNS)


@step
def _line(lines: Lines, k: int) -> tuple[Pointer, Pointer, int]:
    start = lines.starts[k]
    return tail(lines.labels, start), tail(lines.values, start), lines.starts[k + 1] - start


@step
def _find_border(
    border: Pointer,
    most: int,
    own: tuple[int, int, int],
    children: Array,
    labels: Array,
    arrowheads: tuple[Lines, Lines],
    room: Room,
) -> int:
    """The labels beyond the front's own that its children or its arrowheads have, in order."""
    line, start, end = own
    count, places, new = as_int64(0), tail(room.places, 0), tail(room.line, 0)
    for c in range(len(children)):
        theirs = tail(labels, children[c, LABELS])
        count = merge_labels(border, count, theirs, children[c, SIZE], end, places, new)
    for k in range(line, line + end - start):
        for lines in arrowheads:
            if count < most:
                theirs, _, length = _line(lines, k)
                count = merge_labels(border, count, theirs, length, end, places, new)
    return count


@step
def _assemble(
    front: Front,
    own: tuple[int, int, int],
    delayed: int,
    children: Array,
    out: Output,
    stack: Array,
    arrowheads: tuple[Lines, Lines],
    room: Room,
    shift: float,
) -> None:
    values, stride, height, rows, columns, symmetry = front
    line, start, end = own
    places, targets = tail(room.places, 0), tail(room.line, 0)
    for k in range(end - start):
        rows[delayed + k] = start + k
    for i in range(delayed, height):
        places[rows[i]], columns[i] = i, rows[i]
    clear(front)
    for k in range(end - start):
        at = delayed + k
        values[at + at * stride] = shift
        labels, entries, count = _line(arrowheads[0], line + k)
        add_line(tail(values, at * stride), 1, labels, entries, count, places)
        labels, entries, count = _line(arrowheads[1], line + k)
        add_line(tail(values, at), stride, labels, entries, count, places)
    taken = 0
    for c in range(len(children)):
        size, at = children[c, SIZE], children[c, LABELS]
        for i in range(children[c, DELAYED]):
            rows[taken], columns[taken], targets[i] = out.rows[at + i], out.columns[at + i], taken
            taken += 1
        for i in range(children[c, DELAYED], size):
            targets[i] = places[out.rows[at + i]]
        update = tail(stack, children[c, OFFSET])
        if children[c, ADDRESS]:
            update = pointer_at(children[c, ADDRESS], update_length(size, size, symmetry), stack)
        add_update(front, update, size, targets)


@kernel
def factor_run(
    run: Run,
    arrowheads: tuple[Lines, Lines],
    arriving: Array,
    waiting: Array,
    stack: Array,
    out: Output,
    room: Room,
    state: Array,
    settings: Settings,
    stop: Array,
) -> None:
    """Go on from ``state`` until all fronts are done, an array is too short, or ``stop[0]`` is set.

    ``arrowheads`` has their columns, and their rows unless the matrix is symmetric. ``arriving``
    lists, by parent, the updates from other runs. ``waiting`` is a stack of such rows, and ends
    with the updates for other runs.
    """
    symmetry, threshold, shift, tiny, least_pivot = settings
    while state[FRONTS] < len(run.parents) and not stop[0]:
        s = state[FRONTS]
        while state[ARRIVED] < len(arriving) and arriving[state[ARRIVED], PARENT] == run.first + s:
            for field in range(waiting.shape[1]):
                waiting[state[WAITING], field] = arriving[state[ARRIVED], field]
            waiting[state[WAITING], OFFSET] = state[USED_STACK]
            state[ARRIVED] += 1
            state[WAITING] += 1
        # The children's updates are on top of the stack, and this front's will replace them.
        eldest, delayed, top = state[WAITING], as_int64(0), state[USED_STACK]
        while eldest > 0 and waiting[eldest - 1, PARENT] == run.first + s:
            eldest -= 1
            delayed, top = delayed + waiting[eldest, DELAYED], waiting[eldest, OFFSET]
        children = waiting[eldest : state[WAITING]]

        start, end = as_int64(run.starts[s]), as_int64(run.starts[s + 1])
        # It has at most the planned rows, and those that were delayed.
        summed, most = delayed + end - start, delayed + run.heights[s]
        labels, values = state[USED_LABELS], state[USED_VALUES]
        state[NEED_HEIGHT], state[NEED_LABELS] = most, labels + most
        if most > len(room.line) or state[NEED_LABELS] > len(out.rows):
            return

        # The number of its first arrowhead, and the labels of its own unknowns.
        own = start - run.starts[0], start, end
        rows, columns = tail(out.rows, labels), tail(out.columns, labels)
        border = tail(rows, summed)
        height = summed + _find_border(
            border, most - summed, own, children, out.rows, arrowheads, room
        )
        front = Front(tail(room.front, 0), stride_for(height), height, rows, columns, symmetry)
        _assemble(front, own, delayed, children, out, stack, arrowheads, room, shift)
        panels = tail(room.panels, 0), tail(room.panels, panel_length(height))
        work = Workspace(
            tail(room.corner, 0), tail(room.corner_labels, 0), *panels, tail(room.limits, 0), tiny
        )
        diagonal, coupling = tail(out.diagonal, state[PIVOTS]), tail(out.coupling, state[PIVOTS])
        width = factor_front(front, summed, diagonal, coupling, work, threshold, tail(stop, 0))
        if least_pivot and survey_pivots(diagonal, coupling, width)[0] < least_pivot:
            state[TOO_SMALL] = True
            return

        # If pivots were delayed, an array may prove too short. The front is then made again.
        size = height - width
        state[NEED_VALUES] = values + trapezoid_length(height, width)
        state[NEED_STACK] = top + update_length(size, size, symmetry)
        if state[NEED_VALUES] > len(out.lower) or state[NEED_STACK] > len(stack):
            return
        store(front, width, tail(out.lower, values), tail(out.upper, values), tail(stack, top))
        out.widths[s], out.heights[s] = width, height
        waiting[eldest, PARENT], waiting[eldest, SIZE] = run.parents[s], size
        waiting[eldest, DELAYED], waiting[eldest, LABELS] = summed - width, labels + width
        waiting[eldest, OFFSET], waiting[eldest, ADDRESS] = top, 0
        state[WAITING] = eldest + (size > 0)
        state[USED_VALUES], state[USED_STACK] = state[NEED_VALUES], state[NEED_STACK]
        state[USED_LABELS] += height
        state[PIVOTS] += width
        state[FRONTS] += 1


@kernel
def relabel(labels: Array, new: Array) -> None:
    for k in range(len(labels)):
        labels[k] = new[labels[k]]
