"""Incomplete LU with no fill (Saad, Iterative Methods for Sparse Linear Systems, 10.3).

A ≈ (I + L)·D·(I + U), where the even strips of rows come first and then the odd ones. Entries that
join two even strips, or two odd ones, are dropped, so that a team can take all of a kind at once.
In a mesh there are few of those. Kernels take the strips from ``parity`` on, in steps of two.
"""

from typing import Any

import numpy as np

from ..jit import fusing_kernel, inlined_kernel, kernel
from ..team import thread_index
from .strips import Spans, span

Array = np.ndarray
#: CSR arrays with unsigned indices. Each strip has one more pointer than rows, so row i of strip s
#: starts at ``pointers[i + s]``. L's rows are in the order of elimination, and U's are sorted.
Factor = tuple[Array, Array, Array]
u64 = np.uint64
# A row of U this many times longer than the row that it updates is searched, not walked.
# Otherwise one full row and column would take quadratic time.
_LOPSIDED = 16


@inlined_kernel
def _strip_of(cuts: Array, row: Any) -> int:
    low, high = 0, len(cuts) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if u64(cuts[middle]) <= row else (low, middle)
    return low


@kernel
def split_pattern(
    strip: int, cuts: Array, rows: Spans, tops: Array, lower: Factor, upper: Factor
) -> None:
    """Fill in the triangles' pointers and columns, from a strip's column of ``tops`` on.

    If the triangles have no pointers, that column gets the strip's entries in each instead.
    """
    starts, ends, columns, _ = rows
    (first, last), one, counting = span(cuts, strip), u64(1), not len(lower[0])
    below, above = u64(tops[0, strip]), u64(tops[1, strip])
    for i in range(first, last + one):
        if not counting:
            lower[0][i + u64(strip)], upper[0][i + u64(strip)] = below, above
        if i == last:
            break
        for k in range(u64(starts[i]), u64(ends[i] if strip & 1 else starts[i])):
            if u64(columns[k]) - first >= last - first and not _strip_of(cuts, columns[k]) & 1:
                if not counting:
                    lower[1][below] = columns[k]
                below += one
        for k in range(u64(starts[i]), u64(ends[i])):
            j = u64(columns[k])
            inside = j - first < last - first
            if inside and j < i:
                if not counting:
                    lower[1][below] = j
                below += one
            elif j > i if inside else _strip_of(cuts, j) & ~strip & 1 == 1:
                if not counting:
                    upper[1][above] = j
                above += one
    if counting:
        tops[0, strip], tops[1, strip] = below, above


@kernel
def _look_up(i: Any, wanted: Array, value: Any, right: Array, values: Array, work: Array) -> None:
    """Take ``value`` times a row of U from ``work``, in column i and the ``wanted`` ones only."""
    for k in range(len(wanted) + 1):
        column = u64(wanted[k]) if k < len(wanted) else i
        low, high = 0, len(right) - 1
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if right[middle] < column else (low, middle)
        if right[low] == column and (column != i or k == len(wanted)):
            work[column] -= value * values[low]


@kernel
def factor(
    task: int, parity: int, cuts: Array, rows: Spans, shift: float, tiny: float, definite: bool,
    lower: Factor, upper: Factor, inverse: Array, spaces: Array,
) -> bool:  # fmt: skip
    """Factor A with each diagonal entry grown by ``shift`` times its row's largest.

    ``inverse`` gets 1/D. Pivots below ``tiny`` times the row's largest entry are replaced by it. If
    ``definite``, it fails, and gives True, when a pivot falls that low or changes sign. ``spaces``
    has a row for each thread.
    """
    starts, ends, columns, data = rows
    (l_pointers, left, l_values), (u_pointers, right, u_values) = lower, upper
    strip, work, one = 2 * task + parity, spaces[thread_index()], u64(1)
    first, last = span(cuts, strip)
    for i in range(first, last):
        size, work[i], line = 0.0, 0, i + u64(strip)
        for k in range(u64(starts[i]), u64(ends[i])):
            work[columns[k]] = data[k]
            size = max(size, abs(data[k]))
        sign = -1.0 if work[i].real < 0 else 1.0
        size = size or 1.0
        work[i] += sign * shift * size
        own = abs(work[i])
        # Fill lands in places of ``work`` that this row never reads.
        for at in range(u64(l_pointers[line]), u64(l_pointers[line + one])):
            j = u64(left[at])
            theirs = j + u64(strip if j - first < last - first else _strip_of(cuts, j))
            value, l_values[at] = work[j], work[j] * inverse[j]
            top, end = u64(u_pointers[theirs]), u64(u_pointers[theirs + one])
            if end - top > u64(_LOPSIDED) * u64(ends[i] - starts[i]):
                wanted = columns[starts[i] : ends[i]]
                _look_up(i, wanted, value, right[top:end], u_values[top:end], work)
                continue
            for m in range(top, end):
                work[right[m]] -= value * u_values[m]
        pivot = work[i]
        if definite and own and not sign * pivot.real > tiny * own:
            return True
        if not abs(pivot) > tiny * (own or size):
            pivot = sign * size
        inverse[i] = 1 / pivot
        for at in range(u64(u_pointers[line]), u64(u_pointers[line + one])):
            u_values[at] = work[right[at]] * inverse[i]
    return False


@fusing_kernel
def solve_lower(task: int, parity: int, cuts: Array, lower: Factor, r: Any, z: Any) -> None:
    """z ← (I + L)⁻¹·r, for a vector or a panel."""
    strip, (pointers, columns, values) = 2 * task + parity, lower
    first, last = span(cuts, strip)
    for i in range(first, last):
        total, line = r[i], i + u64(strip)
        for k in range(u64(pointers[line]), u64(pointers[line + u64(1)])):
            total -= values[k] * z[columns[k]]
        z[i] = total


@fusing_kernel
def solve_upper(task: int, parity: int, cuts: Array, upper: Factor, inverse: Array, z: Any) -> None:
    """z ← (I + U)⁻¹·D⁻¹·z."""
    strip, (pointers, columns, values) = 2 * task + parity, upper
    first, last = span(cuts, strip)
    for back in range(last - first):
        i = last - u64(1) - back
        total, line = inverse[i] * z[i], i + u64(strip)
        # Farthest first: the nearest entry is the one that was written last.
        top, at = u64(pointers[line]), u64(pointers[line + u64(1)])
        while at > top:
            at -= u64(1)
            total -= values[at] * z[columns[at]]
        z[i] = total
