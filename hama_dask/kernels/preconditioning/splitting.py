"""Splitting a matrix for Gauss-Seidel within strips: into a diagonal, triangles and a *seam*.

The seam has the entries that join different strips. Those act as in Jacobi's method, which can
diverge where they outweigh the diagonal. So a sweep divides by a diagonal that has grown by enough
to prevent that: the ℓ1 smoother of Baker, Falgout, Kolev and Yang (2011). The seam takes the
growth back, so that the three still add up to the matrix.
"""

from typing import NamedTuple

import numpy as np

from ..jit import kernel
from .strips import Spans, span

Array = np.ndarray
#: Row pointers, columns and values, with unsigned indices; and a tuple that is as long as the
#: shortest row, since the compiler knows a tuple's length. Each strip has one more pointer than
#: rows, so row i of strip s starts at ``pointers[i + s]``.
Triangle = tuple[Array, Array, Array, tuple[int, ...]]
#: The rows that have entries, and then those entries as CSR arrays, negated.
Seam = tuple[Array, Array, Array, Array]
u64 = np.uint64
# With diagonal d and outside entries of size s, a sweep converges if it divides by over (d + s)/2.
# Counting s this many times keeps it well away from that edge, so that it still smooths.
_SAFETY = 1.5
# The smoother alone deals with a row whose diagonal is this many times all the rest.
DOMINANT = 5
# A row fixes its unknown if the rest is below this share of the diagonal.
_FIXING = 1e-6
# Rows this far from dominant show that the unknowns are in very different units.
_UNBALANCED = 50
# A row still counts as weakly dominant if the rest is this many times the diagonal, from rounding.
_BARELY = 1.01
# Padding names a column this far off, so that it waits for nothing that a sweep has just written.
_PADDING_DISTANCE = 8


class RowFacts(NamedTuple):
    """What one pass tells of a part's rows."""

    #: The diagonal, with a stand-in where it is lost in rounding; and what a sweep divides by.
    diagonal: Array
    divisors: Array
    #: The entries of the row's strip to the left of the diagonal, and to its right.
    lower: Array
    upper: Array
    #: Whether the row is ``DOMINANT``; is free, so does not fix its unknown; has any entry other
    #: than zero off the diagonal; and crosses strips.
    dominant: Array
    free: Array
    coupled: Array
    crosses: Array
    #: For each strip, the rows and the entries of its seam.
    seams: Array


@kernel
def survey_rows(
    strip: int, cuts: Array, rows: Spans, outside: Array, bulk: Array, noise: float, cautious: bool,
    facts: tuple[Array, ...],
) -> tuple[bool, bool]:  # fmt: skip
    """Fill in ``RowFacts``. Gives whether some row is not dominant, and whether one is far from it.

    ``outside`` has the sum of each row's sizes in other parts. A diagonal entry is lost if it is
    below the share ``noise`` of its ``bulk``, as that of a piece that floats freely is. Either
    array may be empty. If ``cautious``, every divisor outweighs the rest of its row.
    """
    starts, ends, columns, values = rows
    diagonal, divisors, lower, upper, dominant, free, coupled, crosses, seams = facts
    first, last = span(cuts, strip)
    weak, unbalanced, seam_rows, seam_entries = False, False, 0, 0
    for i in range(first, last):
        own, below, above, crossing = diagonal.dtype.type(0), u64(0), u64(0), 0
        others = exposed = outside[i] if len(outside) else 0.0
        for k in range(u64(starts[i]), u64(ends[i])):
            j = u64(columns[k])
            own = values[k] if j == i else own
            others += 0.0 if j == i else abs(values[k])
            if j - first < last - first:
                below, above = below + u64(j < i), above + u64(j > i)
            else:
                exposed, crossing = exposed + abs(values[k]), crossing + 1
        unbalanced |= others > _UNBALANCED * abs(own)
        whole = abs(bulk[i]) if len(bulk) else 0.0
        if abs(own) <= noise * whole:
            own = diagonal.dtype.type(whole if whole > 0 else 1.0)
        size = abs(own)
        needed = max(0.5 * (size + _SAFETY * exposed), others if cautious else 0.0)
        diagonal[i], divisors[i] = own, own * (needed / size) if needed > size else own
        lower[i], upper[i], weak = below, above, weak | (others > _BARELY * size)
        dominant[i], free[i] = size >= DOMINANT * others, others > _FIXING * size
        coupled[i], crosses[i] = others != 0, crossing > 0
        crossing += divisors[i] != diagonal[i]
        seam_rows, seam_entries = seam_rows + (crossing > 0), seam_entries + crossing
    seams[0, strip], seams[1, strip] = seam_rows, seam_entries
    return weak, unbalanced


@kernel
def sweep_growth(strip: int, cuts: Array, rows: Spans, divisors: Array, below: bool) -> float:
    """The squared length of what a sweep makes of signs, with the diagonal scaled to 1."""
    starts, ends, columns, values = rows
    first, last = span(cuts, strip)
    x, total = np.zeros(last - first + u64(1), divisors.dtype), 0.0
    for step in range(last - first):
        i = first + step if below else last - u64(1) - step
        root = np.sqrt(abs(divisors[i]))
        value = divisors.dtype.type(root if (i * u64(0x9E3779B1)) & u64(1 << 20) else -root)
        for k in range(u64(starts[i]), u64(ends[i])):
            value -= values[k] * x[min(u64(columns[k]) - first, last - first)]
        x[i - first] = value / divisors[i]
        total += abs(value / root) ** 2
    return total


@kernel
def count_padded(strip: int, cuts: Array, lengths: Array, least: int, rooms: Array) -> None:
    """The room for each strip of a triangle, with one spare place."""
    first, last = span(cuts, strip)
    total = 1
    for i in range(first, last):
        total += max(lengths[i], least)
    rooms[strip] = total


@kernel
def take_triangle(
    strip: int, cuts: Array, rows: Spans, divisors: Array, free: Array, below: bool, least: int,
    tops: Array, out: tuple[Array, Array, Array],
) -> None:  # fmt: skip
    """Fill a strip of L or U, from its entry of ``tops`` on. Rows are padded to ``least``.

    A row that fixes its unknown has no mirror image of its column. Corrections there are zero, so
    only the ``free`` columns are taken.
    """
    starts, ends, indices, data = rows
    pointers, columns, values = out
    first, last = span(cuts, strip)
    one = u64(1)
    pointers[first + u64(strip)] = at = u64(tops[strip])
    for i in range(first, last):
        top, factor = at, -1 / divisors[i]
        low, reach = (first, i - first) if below else (i + one, last - i - one)
        for k in range(u64(starts[i]), u64(ends[i])):
            j = u64(indices[k])
            columns[at], values[at] = j, factor * data[k]
            at += u64((j - low < reach) & free[j])
        while at < top + u64(least):
            away = min(at - top + u64(_PADDING_DISTANCE), reach)
            columns[at], values[at], at = i - away if below else i + away, 0, at + one
        pointers[i + u64(strip) + one] = at
        # A sweep has only just written the nearest unknown, so that one is needed last.
        for k in range(top, at):
            if u64(columns[k]) == (i - one if below else i + one):
                columns[k], columns[at - one] = columns[at - one], columns[k]
                values[k], values[at - one] = values[at - one], values[k]


@kernel
def take_seam(
    strip: int, cuts: Array, rows: Spans, facts: tuple[Array, ...], first_rows: Array, tops: Array,
    out: Seam,
) -> None:  # fmt: skip
    """A strip writes rows from its entry of ``first_rows`` on, and entries from its ``tops``."""
    starts, ends, indices, data = rows
    diagonal, divisors, _, _, _, _, _, crosses, _ = facts
    listed, pointers, columns, values = out
    first, last = span(cuts, strip)
    row, at, one = u64(first_rows[strip]), u64(tops[strip]), u64(1)
    for i in range(first, last):
        top = at
        if divisors[i] != diagonal[i]:
            columns[at], values[at], at = i, divisors[i] - diagonal[i], at + one
        if crosses[i]:
            for k in range(u64(starts[i]), u64(ends[i])):
                if u64(indices[k]) - first >= last - first:
                    columns[at], values[at], at = indices[k], -data[k], at + one
        if at > top:
            listed[row], pointers[row + one], row = i, at, row + one
