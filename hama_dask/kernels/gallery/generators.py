"""Loops that make the rows of generated matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..jit import kernel
from ..sparse.blocks import fills
from ..sparse.csr import index_dtype, wrap
from ..sparse.selection import without_zeros

# Rows that stay in cache while each band is written to them.
_STRIP = 256


@fills
def banded_block(
    shape: tuple[int, int],
    dtype: np.dtype,
    bands: Sequence[tuple[int, int, np.ndarray]],
    out: tuple[np.ndarray, np.ndarray] | None = None,
) -> sp.csr_array:
    """A block without zeros from its diagonals' offsets, lengths and values, in ascending order.

    One value is repeated along its diagonal.
    """
    table = np.array([(offset, size, line.size) for offset, size, line in bands], np.int64)
    offsets, sizes, given = table.reshape(-1, 3).T.copy()
    values = np.concatenate([np.empty(0, dtype), *(np.ravel(line) for *_, line in bands)])
    steps = (given > 1).astype(np.int64)
    origins = np.cumsum(given) - given + steps * np.minimum(offsets, 0)
    index = index_dtype(*shape, sizes.sum())
    data, indices = out or (np.empty(sizes.sum(), dtype), np.empty(sizes.sum(), index))
    indptr = np.zeros(shape[0] + 1, index)
    _bands(offsets, origins, steps, values, shape[1], indptr, indices, data)
    block = wrap(data, indices, indptr, shape)
    return block if values.all() else without_zeros(block)


@kernel
def _bands(
    offsets: np.ndarray,
    origins: np.ndarray,
    steps: np.ndarray,
    values: np.ndarray,
    width: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> None:
    """Row i takes ``values[origins[k] + steps[k] * i]`` from each band k that crosses it."""
    low = high = len(offsets)
    top, at, height = 0, np.uint64(0), len(indptr) - 1
    while top < height:
        while low and offsets[low - 1] + top >= 0:
            low -= 1
        while high and offsets[high - 1] + top >= width:
            high -= 1
        # The same bands cross every row down to here.
        bottom = min(height, top + _STRIP)
        bottom = min(bottom, -offsets[low - 1]) if low else bottom
        bottom = min(bottom, width - offsets[high - 1]) if high else bottom
        size, each = np.uint64(bottom - top), np.uint64(max(high - low, 0))
        for k in range(low, high):
            line, step = values[origins[k] + steps[k] * top :], np.uint64(steps[k])
            first, column = at + np.uint64(k - low), top + offsets[k]
            for i in range(size):
                indices[first + i * each], data[first + i * each] = (
                    column + np.int64(i),
                    line[i * step],
                )
        ends = indptr[top + 1 :]
        for i in range(size):
            ends[i] = at + i * each + each
        at += size * each
        top = bottom


def poisson_entries(grid: tuple[int, ...], rows: int) -> int:
    """The entries in the first ``rows`` rows of the Poisson matrix."""
    count, stride = rows, 1
    for size in reversed(grid):
        periods, rest = divmod(rows, stride * size)
        inner = stride * (size - 1)
        count += 2 * periods * inner + min(rest, inner) + max(rest - stride, 0)
        stride *= size
    return count


def poisson_rows(grid: tuple[int, ...], rows: slice) -> sp.csr_array:
    """Some rows of the Poisson matrix, with the grid's points in C order."""
    sizes = np.array(grid, np.int64)
    count = poisson_entries(grid, rows.stop) - poisson_entries(grid, rows.start)
    shape = rows.stop - rows.start, int(sizes.prod())
    index = index_dtype(*shape, count)
    data, indices, indptr = np.empty(count), np.empty(count, index), np.zeros(shape[0] + 1, index)
    strides = shape[1] // np.cumprod(sizes)
    _poisson(sizes, strides, rows.start // strides % sizes, rows.start, data, indices, indptr)
    return wrap(data, indices, indptr, shape)


@kernel
def _poisson(
    sizes: np.ndarray,
    strides: np.ndarray,
    point: np.ndarray,
    first: int,
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
) -> None:
    axes, p = len(sizes), 0
    for i in range(len(indptr) - 1):
        for axis in range(axes):
            if point[axis] > 0:
                data[p], indices[p] = -1.0, first + i - strides[axis]
                p += 1
        data[p], indices[p] = 2.0 * axes, first + i
        p += 1
        carry = 1
        for axis in range(axes - 1, -1, -1):
            if point[axis] < sizes[axis] - 1:
                data[p], indices[p] = -1.0, first + i + strides[axis]
                p += 1
                point[axis] += carry
                carry = 0
            elif carry:
                point[axis] = 0
        indptr[i + 1] = p


@kernel
def _mix(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def uniform(stream: np.uint64, position: int) -> float:
    """Number ``position`` of a stream, in [0, 1). Any block can start anywhere in any stream."""
    bits = _mix(stream + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15))
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@kernel
def scramble(vertex: int, scale: int, key: np.uint64) -> np.int64:
    """A permutation of ``range(2**scale)`` that is its own inverse: a palindromic Feistel net."""
    half = scale // 2
    low_mask, high_mask = np.uint64((1 << half) - 1), np.uint64((1 << (scale - half)) - 1)
    low, high = np.uint64(vertex) & low_mask, np.uint64(vertex) >> np.uint64(half)
    for turn in (1, 2, 1):
        if turn == 1:
            high ^= _mix(key + low) & high_mask
        else:
            low ^= _mix(~key + high) & low_mask
    return np.int64((high << np.uint64(half)) | low)


@fills
def random_dense(
    key: int, width: int, dtype: np.dtype, rows: slice, columns: slice, out: Any = None
) -> np.ndarray:
    """A range of the matrix whose entry (i, j) is number ``i * width + j`` of one stream."""
    if out is None or not out.flags.c_contiguous:
        out = np.empty((rows.stop - rows.start, columns.stop - columns.start), dtype)
    _fill(np.uint64(key), rows.start * width + columns.start, width, _below_one(dtype), out)
    return out


def random_rows(key: int, width: int, density: float, dtype: np.dtype, rows: slice) -> sp.csr_array:
    """Rows in which each entry is present with probability ``density``, by geometric skips."""
    shape = rows.stop - rows.start, width
    expected = shape[0] * width * density
    room = int(expected + 6 * expected**0.5) + 16
    gap = 0.0 if density == 1 else 1 / np.log1p(-density)
    while True:
        index = index_dtype(*shape, room)
        indptr, indices, data = (
            np.zeros(shape[0] + 1, index),
            np.empty(room, index),
            np.empty(room, dtype),
        )
        if _skip(np.uint64(key), rows.start, width, gap, _below_one(dtype), indptr, indices, data):
            return wrap(data[: indptr[-1]], indices[: indptr[-1]], indptr, shape)
        room *= 2


def _below_one(dtype: np.dtype) -> float:
    """Rounding to single precision must not give 1."""
    return 1 - float(np.finfo(dtype).epsneg)


@kernel
def _fill(key: np.uint64, first: int, width: int, top: float, out: np.ndarray) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = top * uniform(key, first + i * width + j)


@kernel
def _skip(
    key: np.uint64,
    first: int,
    width: int,
    gap: float,
    top: float,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> bool:
    at = 0
    for i in range(len(indptr) - 1):
        stream, column, draws = _mix(key + np.uint64(first + i)), 0, 0
        while True:
            skipped = gap * np.log(1.0 - uniform(stream, draws))
            if not skipped < width - column:
                break
            if at == len(data):
                return False
            column += int(skipped) + 1
            indices[at], data[at] = column - 1, top * (1.0 - uniform(stream, draws + 1))
            at, draws = at + 1, draws + 2
        indptr[i + 1] = at
    return True


def rmat_rows(
    scale: int, edges: int, shares: tuple[float, ...], key: int, rows: slice
) -> sp.csr_array:
    """Some rows of an R-MAT graph. Each row draws its own edges, so no entries are exchanged."""
    shape = rows.stop - rows.start, 1 << scale
    a, b, c, d = shares
    starts = np.zeros(shape[0] + 1, np.int64)
    ones = np.arange(scale + 1)
    expected = edges * (a + b) ** (scale - ones) * (c + d) ** ones
    _rmat_degrees(scale, expected, np.uint64(key), rows.start, starts)
    indices = np.empty(starts[-1], index_dtype(*shape, starts[-1]))
    right = np.array([b / (a + b), d / (c + d)])
    _rmat_targets(scale, right, np.uint64(key), rows.start, starts, indices)
    pattern = sp.csr_array(
        (np.ones(len(indices), bool), indices, starts.astype(indices.dtype)), shape
    )
    pattern.sum_duplicates()
    return wrap(np.ones(pattern.nnz), pattern.indices, pattern.indptr, shape)


@kernel
def _rmat_degrees(
    scale: int, expected: np.ndarray, key: np.uint64, first: int, starts: np.ndarray
) -> None:
    for i in range(len(starts) - 1):
        vertex, ones = scramble(first + i, scale, key), 0
        for bit in range(scale):
            ones += (vertex >> bit) & 1
        # A Poisson count: the arrivals of a unit-rate process before the expected time.
        stream, degree = _mix(key + np.uint64(2 * vertex)), 0
        time = -np.log(1.0 - uniform(stream, 0))
        while time < expected[ones]:
            degree += 1
            time -= np.log(1.0 - uniform(stream, degree))
        starts[i + 1] = starts[i] + degree


@kernel
def _rmat_targets(
    scale: int,
    right: np.ndarray,
    key: np.uint64,
    first: int,
    starts: np.ndarray,
    indices: np.ndarray,
) -> None:
    for i in range(len(starts) - 1):
        vertex = scramble(first + i, scale, key)
        stream = _mix(key + np.uint64(2 * vertex + 1))
        for edge in range(starts[i + 1] - starts[i]):
            target = np.int64(0)
            for bit in range(scale):
                draw = uniform(stream, edge * scale + bit)
                target |= np.int64(draw < right[(vertex >> bit) & 1]) << bit
            indices[starts[i] + edge] = scramble(target, scale, key)
