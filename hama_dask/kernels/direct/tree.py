"""From supernodes to fronts, and from fronts to the branches that threads and workers take.

In all these trees a parent comes after its children, and a root has the parent -1.
"""

import numpy as np

from ..jit import kernel
from .pointers import step

Array = np.ndarray

# Nanoseconds on one core: for any front; for an entry of it, which is cleared, added to and copied;
# for an entry of L, which is also kept and solved with; and for an operation of the update.
_FRONT, _ENTRY, _KEPT, _OPERATION = 150.0, 1.6, 3.5, 0.042
# A front has work for one more thread in each square of this many entries.
_SHARED = 300.0**2

#: What a branch takes if no pivot is delayed. Entries count one triangle. ``ALONE`` and ``SHARED``
#: are nanoseconds on one thread and with the team.
ENTRIES, LABELS, HEIGHT, STACK, UPDATE, ALONE, SHARED = range(7)
MEASURES = 7


@step
def _entries(width: float, height: float) -> float:
    return width * (height - (width + 1) / 2)


@step
def _time(width: float, height: float) -> float:
    operations = width * (height * (height - width) + width * width / 3)
    moving = _ENTRY * height * height / 2 + _KEPT * _entries(width, height)
    return _FRONT + moving + _OPERATION * operations


@kernel
def amalgamate(starts: Array, parents: Array, heights: Array, widths: Array, owners: Array) -> None:
    """Merge supernodes into their parents where the zeros that this stores cost less than a front
    (Ashcraft and Grimes, 1989).

    Sets the supernode that ``owners`` each one, and that one's ``widths`` and ``heights``.
    """
    zeros = np.empty(len(parents))
    for s in range(len(parents)):
        widths[s], owners[s], zeros[s] = starts[s + 1] - starts[s], s, 0.0
    for s in range(len(parents)):
        parent, border = parents[s], np.float64(heights[s] - widths[s])
        if parent >= 0:
            added = zeros[s] + widths[s] * (heights[parent] - border)
            if added * (_KEPT + 2 * _OPERATION * border) <= _FRONT + _ENTRY * border * border / 2:
                owners[s] = parent
                widths[parent] += widths[s]
                heights[parent] += widths[s]
                zeros[parent] += added
    for s in range(len(parents) - 1, -1, -1):
        owners[s] = owners[owners[s]]


@kernel
def cut(
    widths: Array,
    parents: Array,
    heights: Array,
    limits: tuple[float, float, int],
    branches: Array,
    above: Array,
) -> int:
    """Put each front in one of ``branches``, and set the branch ``above`` each. Gives their count.

    A branch is either some whole subtrees, or a path that is too high up to be in one. Here a
    branch has a lower number than those below it. ``limits`` has the least time that is worth a
    branch, the most entries that one should hold, and into how many to cut the whole.
    """
    least_time, most_entries, parts = limits
    count = len(parents)
    # A subtree's share is its time or its entries over the most that a branch may have. If that is
    # over 1 it is heavy, and its root goes into a path.
    shares, heavy_children = np.empty(count), np.empty(count, np.int32)
    total = 0.0
    for s in range(count):
        total += _time(1.0 * widths[s], 1.0 * heights[s])
        shares[s], heavy_children[s] = 0.0, 0
    most_time = max(least_time, total / parts)
    for s in range(count):
        width, height = 1.0 * widths[s], 1.0 * heights[s]
        shares[s] += max(_time(width, height) / most_time, width * height / most_entries)
        if parents[s] >= 0:
            shares[parents[s]] += shares[s]
            heavy_children[parents[s]] += shares[s] > 1
    # Light subtrees below one branch are gathered into one, until its load would pass 1. The roots
    # have a place here too, at the end.
    gathering, loads = np.empty(count + 1, np.int32), np.empty(count)
    gathering[count], made = -1, 0
    for s in range(count - 1, -1, -1):
        parent = parents[s]
        over = branches[parent] if parent >= 0 else -1
        if parent >= 0 and shares[parent] <= 1:
            branches[s] = over
            continue
        if shares[s] > 1:
            branch = over if parent >= 0 and heavy_children[parent] == 1 else -1
            load = 1.0 * widths[s] * heights[s] / most_entries
        else:
            branch, load = gathering[over], shares[s]
        if branch < 0 or loads[branch] + load > 1:
            branch, above[made], gathering[made], loads[made] = made, over, -1, 0.0
            made += 1
            if shares[s] <= 1:
                gathering[over] = branch
        branches[s] = branch
        loads[branch] += load
    return made


@kernel
def gather_order(order: Array, starts: Array, fronts: Array, cursors: Array, out: Array) -> None:
    """List the unknowns of each supernode from the cursor of its front on."""
    for s in range(len(fronts)):
        for k in range(starts[s], starts[s + 1]):
            out[cursors[fronts[s]]] = order[k]
            cursors[fronts[s]] += 1


@kernel
def measure(
    starts: Array, parents: Array, heights: Array, ends: Array, threads: int, table: Array
) -> None:
    """Fill a row of zeros in ``table`` for each branch, whose fronts stop at one of ``ends``."""
    waiting = np.empty(len(parents))
    for s in range(len(parents)):
        waiting[s] = 0.0
    first = 0
    for b in range(len(ends)):
        for s in range(first, ends[b]):
            width, height = 1.0 * (starts[s + 1] - starts[s]), 1.0 * heights[s]
            update, time = (height - width) * (height - width + 1) / 2, _time(width, height)
            if 0 <= parents[s] < ends[b]:
                waiting[parents[s]] += update
            table[b, UPDATE] += update - waiting[s]
            table[b, STACK] = max(table[b, STACK], table[b, UPDATE])
            table[b, ENTRIES] += _entries(width, height)
            table[b, LABELS] += height
            table[b, HEIGHT] = max(table[b, HEIGHT], height)
            table[b, ALONE] += time
            table[b, SHARED] += time / min(1.0 * threads, max(1.0, height * height / _SHARED))
        first = ends[b]
