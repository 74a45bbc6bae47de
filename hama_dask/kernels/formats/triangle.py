"""A symmetric block as its lower triangle L with half the diagonal, so that it is L + Lᵀ."""

import numpy as np

from ..jit import kernel
from .piece import Strip

Array = np.ndarray
#: What :func:`match` says of each entry. One that is AHEAD has its mirror place in a later strip.
STRAY, KEPT, IMPLIED, AHEAD = range(4)


def match(strip: Strip) -> Array:
    """Pair each entry of sorted, consecutive rows with a mirror image that is exactly equal."""
    marks = np.zeros(len(strip.values), np.uint8)
    cursor = strip.indptr[:-1].copy()
    _match(int(strip.rows[0]), strip.indptr, strip.columns, strip.values, cursor, marks)
    return marks


def halve_diagonal(lower: Strip) -> None:
    """Turn the KEPT entries, in place, into L."""
    _halve(int(lower.rows[0]), lower.indptr, lower.columns, lower.values)


@kernel
def _halve(first: int, indptr: Array, columns: Array, values: Array) -> None:
    for i in range(len(indptr) - 1):
        last = np.uint64(indptr[i + 1] - 1)
        if indptr[i] < indptr[i + 1] and columns[last] == first + i:
            values[last] /= 2


@kernel
def _match(
    first: int, indptr: Array, columns: Array, values: Array, cursor: Array, marks: Array
) -> None:
    lower = paired = 0
    for i in range(len(cursor)):
        if lower - 2 * paired > len(marks) >> 5:  # Far from symmetric, so the rest stay STRAY.
            return
        row = first + i
        k, end = np.uint64(indptr[i]), np.uint64(indptr[i + 1])
        while k < end and columns[k] < row:
            if columns[k] >= first:
                lower += 1
                # Rows come in order, so each earlier row's cursor only moves forward.
                j = np.uint64(columns[k] - first)
                m, stop = np.uint64(cursor[j]), np.uint64(indptr[j + np.uint64(1)])
                while m < stop and columns[m] < row:
                    m += np.uint64(1)
                if m < stop and columns[m] == row and values[m] == values[k]:
                    marks[k], marks[m] = KEPT, IMPLIED
                    paired += 1
                    m += np.uint64(1)
                cursor[j] = m
            k += np.uint64(1)
        if k < end and columns[k] == row:
            half = values.dtype.type(values[k] / 2)
            if half + half == values[k]:
                marks[k] = KEPT
        cursor[i] = k
        while end > k and columns[end - np.uint64(1)] >= first + len(cursor):
            end -= np.uint64(1)
            marks[end] = AHEAD
