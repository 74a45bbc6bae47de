"""Passes over the rows of a canonical CSR matrix before it is factored. Each takes one strip."""

from typing import Any

import numpy as np

from ..jit import kernel
from ..team import strip_range
from .front import size_of

Array = np.ndarray

#: Mirrored entries are equal if they differ by this share of their size, or of their diagonals'.
ROUNDING = 1e-14
# A diagonal entry counts as at most this many times the other, so a penalty hides no difference.
_UNEVEN = 1e3


@kernel
def find_diagonal(strip: int, count: int, matrix: tuple, sizes: Array) -> int:
    """Set the ``sizes`` of the diagonal entries, and count the entries to their left."""
    indptr, indices, data = matrix
    first, end = strip_range(strip, count, len(sizes))
    lower = 0
    for row in range(first, end):
        at, stop = indptr[row], indptr[row + 1]
        while at < stop and indices[at] < row:
            at += np.uint64(1)
            lower += 1
        sizes[row] = size_of(data[at]) if at < stop and indices[at] == row else 0.0
    return lower


@kernel
def compare_mirrors(
    strip: int, count: int, matrix: tuple, diagonal: Array, hints: Array, upper: bool
) -> tuple[Any, ...]:
    """Compare the entries of one triangle with those that face them, where a missing one is zero.

    Gives how many face an entry, and how many do not; and whether A ≠ Aᵀ, and A ≠ Aᴴ. It stops
    once both are known. ``hints`` start as zeros, and say where in each row to look first. Threads
    may spoil each other's, which only costs a search.
    """
    indptr, indices, data = matrix
    first, end = strip_range(strip, count, len(diagonal))
    faced = alone = np.int64(0)
    skew = skew_conjugate = False
    for row in range(first, end):
        for entry in range(indptr[row], indptr[row + 1]):
            column, value = indices[entry], data[entry]
            if (column >= row) != upper:
                continue
            low, stop = np.uint64(indptr[column]), np.uint64(indptr[column + 1])
            at = np.uint64(entry) if column == row else low + hints[column]
            if at >= stop or indices[at] != row:
                at, high = low, stop
                while at < high:
                    middle = (at + high) >> np.uint64(1)
                    if indices[middle] < row:
                        at = middle + np.uint64(1)
                    else:
                        high = middle
            found = at < stop and indices[at] == row
            facing = data[at] if found else 0 * value
            if column != row:
                hints[column] = at - low + np.uint64(found)
                faced, alone = faced + found, alone + (not found)
            gap = 0.0 if skew else size_of(value - facing)
            conjugate_gap = 0.0 if skew_conjugate else size_of(value - facing.conjugate())
            if max(gap, conjugate_gap) > ROUNDING * size_of(value):
                a, b = min(diagonal[row], diagonal[column]), max(diagonal[row], diagonal[column])
                noise = ROUNDING * max(size_of(value), min(np.sqrt(a) * np.sqrt(b), _UNEVEN * a))
                skew |= gap > noise
                skew_conjugate |= conjugate_gap > noise
        if skew and skew_conjugate:
            break
    return faced, alone, skew, skew_conjugate


@kernel
def measure_rows(strip: int, count: int, matrix: tuple, scale: Array, norms: Array) -> None:
    """Set the 1-norms of A's rows, then the 1-norms and largest entries of those of A·scale."""
    indptr, indices, data = matrix
    first, end = strip_range(strip, count, len(scale))
    for row in range(first, end):
        plain = scaled = largest = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            size = size_of(data[entry])
            plain += size
            size *= scale[indices[entry]]
            scaled, largest = scaled + size, max(largest, size)
        norms[0, row], norms[1, row], norms[2, row] = plain, scaled, largest


@kernel
def pair_up(matches: Array, lonely: Array, partners: Array) -> None:
    """Give ``lonely`` unknowns ``partners`` next to them in the cycles of a matching."""
    for start in range(len(matches)):
        unknown = start
        while partners[unknown] < 0 and partners[matches[unknown]] < 0:
            other = matches[unknown]
            if other == unknown or not lonely[unknown]:
                break
            partners[unknown], partners[other] = other, unknown
            unknown = matches[other]
