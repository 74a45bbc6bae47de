"""A symmetric block as its lower triangle L with half the diagonal, so that it is L + Lᵀ.

Its product then has no special case for the diagonal. An entry that cannot be halved exactly is
left to a tile.
"""

import numpy as np

from ..jit import kernel
from .batch import Batch

Array = np.ndarray
#: What :func:`match` says of each entry: it has no mirror image; it goes into L; its image does;
#: or its image could only be in a later batch.
STRAY, KEPT, IMPLIED, AHEAD = range(4)
# A strip is given up once unpaired entries outnumber the paired by one in this many of its entries.
_GIVING_UP = 32


def match(batch: Batch) -> Array:
    """Pair each entry of sorted, consecutive rows with a mirror image that is exactly equal.

    The image must lie in the same strip or the one before, as the ``Schedule`` needs.
    """
    marks = np.zeros(len(batch.values), np.uint8)
    batch.each_strip(_match, int(batch.rows[0]), marks)
    return marks


def halve_diagonal(lower: Batch) -> None:
    """Turn the KEPT entries, in place, into L."""
    lower.each_strip(_halve, int(lower.rows[0]), lower.values)


@kernel
def _halve(
    strip: int, cuts: Array, indptr: Array, columns: Array, values: Array, first: int, out: Array
) -> None:
    for i in range(cuts[strip], cuts[strip + 1]):
        last = np.uint64(indptr[i + 1] - 1)
        if indptr[i] < indptr[i + 1] and columns[last] == first + i:
            out[last] = values[last] / 2


@kernel
def _match(
    strip: int, cuts: Array, indptr: Array, columns: Array, values: Array, first: int, marks: Array
) -> None:
    floor, top, bottom = cuts[max(strip - 1, 0)], cuts[strip], cuts[strip + 1]
    # For each row from ``floor`` on, how many of its entries have been passed.
    cursor = np.zeros(bottom - floor, indptr.dtype)
    most_excess = (indptr[bottom] - indptr[top]) // _GIVING_UP
    lower = paired = 0
    for i in range(top, bottom):
        if lower - 2 * paired > most_excess:  # Far from symmetric, so the rest stay STRAY.
            return
        row = first + i
        k, end = np.uint64(indptr[i]), np.uint64(indptr[i + 1])
        while k < end and columns[k] < row:
            if columns[k] >= first + floor:
                lower += 1
                # Rows come in order, so each earlier row's cursor only moves forward.
                j = np.uint64(columns[k] - first)
                start, stop = np.uint64(indptr[j]), np.uint64(indptr[j + np.uint64(1)])
                m = start + np.uint64(cursor[j - np.uint64(floor)])
                while m < stop and columns[m] < row:
                    m += np.uint64(1)
                if m < stop and columns[m] == row and values[m] == values[k]:
                    marks[k], marks[m] = KEPT, IMPLIED
                    paired += 1
                    m += np.uint64(1)
                cursor[j - np.uint64(floor)] = m - start
            k += np.uint64(1)
        if k < end and columns[k] == row:
            half = values.dtype.type(values[k] / 2)
            if half + half == values[k]:
                marks[k] = KEPT
        cursor[np.uint64(i - floor)] = k - np.uint64(indptr[i])
        while end > k and columns[end - np.uint64(1)] >= first + cuts[-1]:
            end -= np.uint64(1)
            marks[end] = AHEAD
