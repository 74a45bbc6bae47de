"""What surrounds a solve with factors: scaling, ordering and checking. Each takes one strip."""

from typing import Any

import numpy as np

from ..formats import panels as panels  # It teaches Numba the arithmetic of their rows.
from ..jit import fusing_kernel, kernel
from ..team import strip_range
from .front import size_of
from .pointers import tail

Array = np.ndarray
# The columns of this many rows are read one after another, from the cache.
_CACHED_ROWS = 256
# Smaller terms have lost digits to underflow, which no refinement gives back.
_UNDERFLOWING = 1e-290


@kernel
def copy_columns(
    strip: int, count: int, source: Array, left: int, target: Array, place: int, width: int
) -> None:
    """Copy ``width`` columns from ``left`` on, to those from ``place`` on."""
    first, end = strip_range(strip, count, len(source))
    for row in range(first, end):
        taken = tail(source, row * source.shape[1] + left)
        given = tail(target, row * target.shape[1] + place)
        for j in range(width):
            given[j] = taken[j]


@kernel
def gather_scaled(strip: int, count: int, x: Any, index: Array, scale: Array, out: Any) -> None:
    first, end = strip_range(strip, count, len(index))
    for k in range(np.uint64(first), np.uint64(end)):
        out[k] = scale[k] * x[index[k]]


@fusing_kernel
def residual(strip: int, count: int, matrix: tuple, x: Any, b: Any, r: Any) -> None:
    indptr, indices, data = matrix
    first, end = strip_range(strip, count, len(indptr) - 1)
    for row in range(np.uint64(first), np.uint64(end)):
        left = b[row]
        for entry in range(indptr[row], indptr[row + np.uint64(1)]):
            left = left - data[entry] * x[indices[entry]]
        r[row] = left


@kernel
def largest_entries(strip: int, count: int, x: Array, scale: Array, found: Array) -> None:
    """Set ``found[strip]`` to the largest entries of each column of x, and of x / scale."""
    first, end = strip_range(strip, count, len(x))
    for start in range(first, end, _CACHED_ROWS):
        for column in range(x.shape[1]):
            plain, scaled = found[strip, 0, column], found[strip, 1, column]
            for row in range(np.uint64(start), np.uint64(min(end, start + _CACHED_ROWS))):
                size = size_of(x[row, column])
                if size > plain:
                    plain = size
                if size > scaled * scale[row]:
                    scaled = size / scale[row]
            found[strip, 0, column], found[strip, 1, column] = plain, scaled


@kernel
def largest_errors(
    strip: int, count: int, r: Array, b: Array, norms: Array, largest: Array, found: Array
) -> None:
    """Set ``found[strip]`` to each column's backward error, in the units that make it larger."""
    first, end = strip_range(strip, count, len(r))
    for start in range(first, end, _CACHED_ROWS):
        for column in range(r.shape[1]):
            worst, plain, scaled = found[strip, column], largest[0, column], largest[1, column]
            for row in range(np.uint64(start), np.uint64(min(end, start + _CACHED_ROWS))):
                reach = min(norms[0, row] * plain, norms[1, row] * scaled)
                size, bound = size_of(r[row, column]), reach + size_of(b[row, column])
                if size > worst * bound:
                    worst = size / bound
                elif size != size:
                    worst = np.inf
            found[strip, column] = worst


@fusing_kernel
def errors_by_entry(
    strip: int, count: int, matrix: tuple, x: Array, b: Array, r: Array, found: Array
) -> None:
    """Set ``found[strip]`` to each column's componentwise backward error."""
    indptr, indices, data = matrix
    first, end = strip_range(strip, count, len(r))
    for row in range(np.uint64(first), np.uint64(end)):
        for column in range(np.uint64(r.shape[1])):
            terms = size_of(b[row, column]) + _UNDERFLOWING
            for entry in range(indptr[row], indptr[row + np.uint64(1)]):
                terms += size_of(data[entry]) * size_of(x[indices[entry], column])
            if size_of(r[row, column]) > found[strip, column] * terms:
                found[strip, column] = size_of(r[row, column]) / terms
