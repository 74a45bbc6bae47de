"""Laying out transposed blocks."""

import numpy as np
import scipy.sparse as sp

from ..jit import kernel
from ..prefetch import prefetch
from ..views import (
    ONE,
    Csr,
    csr_arrays,
    flat,
    frozen,
    is_scattered,
    is_turned,
    raw,
    row_stride,
    unsigned,
)
from .csr import Block, wrap

# Below this many items NumPy's copy is as quick, and needs no compiling.
_LEAST_TURNED = 1 << 14
# A square of this side stays in the nearest cache, both as it is read and as it is written.
_TILE = 64
# How many entries ahead their places in the result are fetched.
_AHEAD = np.uint64(24)
# Writing an entry touches two cache lines of the result: one for its index, one for its value.
_TOUCHED_BYTES = 128


def laid_out(block: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """A dense block in C order: itself if it is so and there is no ``out``, or else a copy."""
    if out is None:
        if block.flags.c_contiguous:
            return block
        out = np.empty(block.shape, block.dtype)
    if block.strides[0] < block.strides[-1]:
        block = aligned_memory(block)
    if (
        block.size > _LEAST_TURNED
        and block.dtype == out.dtype
        and is_turned(block)
        and min(block.shape) > 1
    ):
        (source, source_stride), (target, stride) = flat(block.T), flat(out)
        _turn(frozen(raw(source)), source_stride, raw(target), stride, *block.shape)
    else:
        out[...] = block
    return out


def aligned_memory(block: Block) -> Block:
    """The block, copied if it is dense and lies at an odd address, as it may inside a message."""
    return block.copy("K") if isinstance(block, np.ndarray) and not block.flags.aligned else block


def unturned(block: np.ndarray) -> np.ndarray:
    """A dense block that NumPy can walk row by row without missing the cache at every step."""
    block = aligned_memory(block) if block.strides[0] < block.strides[1] else block
    return laid_out(block) if is_turned(block) else block


def contiguous_rows(block: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A dense block of ``dtype`` whose rows are contiguous; copied only if need be."""
    block = block.astype(dtype, copy=False)
    return block if row_stride(block) is not None else laid_out(block, np.empty(block.shape, dtype))


@kernel
def _turn(
    source: np.ndarray, source_stride: int, target: np.ndarray, stride: int, height: int, width: int
) -> None:
    for top in range(0, height, _TILE):
        bottom = min(top + _TILE, height)
        for left in range(0, width, _TILE):
            right = min(left + _TILE, width)
            for j in range(right, min(right + _TILE, width)):
                for i in range(top, bottom, 8):
                    prefetch(source, j * source_stride + i)
            for i in range(top, bottom):
                for j in range(left, right):
                    target[np.uint64(i * stride + j)] = source[np.uint64(j * source_stride + i)]


def transposed(block: sp.csr_array) -> sp.csr_array:
    """The transpose of a sparse block, laid out."""
    counts = np.zeros((1, block.shape[1]), block.indices.dtype)
    count_columns(block, counts[0])
    result = room_for_transpose(counts, block.shape[0], len(block.data), block.dtype)
    scatter_rows(block, 0, counts[0], result)
    return result


def count_columns(block: sp.csr_array, counts: np.ndarray) -> None:
    _count(frozen(unsigned(block.indices)), unsigned(counts))


def room_for_transpose(
    counts: np.ndarray, height: int, entries: int, dtype: np.dtype
) -> sp.csr_array:
    """The unfilled transpose of row blocks. Their counts, a row each, become their cursors."""
    indptr = np.zeros(counts.shape[1] + 1, counts.dtype)
    _to_cursors(counts, indptr)
    shape = counts.shape[1], height
    return wrap(np.empty(entries, dtype), np.empty(entries, counts.dtype), indptr, shape)


def scatter_rows(block: sp.csr_array, first: int, cursor: np.ndarray, result: sp.csr_array) -> None:
    """Write the rows of a block, which starts at row ``first``, as columns of ``result``."""
    source, far = csr_arrays(block, block.dtype), is_scattered(block, _TOUCHED_BYTES)
    _scatter(source, first, far, unsigned(cursor), unsigned(result.indices), result.data)


@kernel
def _count(indices: np.ndarray, counts: np.ndarray) -> None:
    for p in range(len(indices)):
        counts[indices[p]] += ONE


@kernel
def _to_cursors(counts: np.ndarray, indptr: np.ndarray) -> None:
    at = 0
    for j in range(counts.shape[1]):
        for part in range(len(counts)):
            counts[part, j], at = at, at + counts[part, j]
        indptr[j + 1] = at


@kernel
def _scatter(
    source: Csr, first: int, far: bool, cursor: np.ndarray, indices: np.ndarray, data: np.ndarray
) -> None:
    indptr, columns, values = source
    last = np.uint64(len(columns)) - ONE
    for i in range(len(indptr) - 1):
        for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            if far:
                prefetch(cursor, columns[min(p + _AHEAD + _AHEAD, last)])
                soon = cursor[columns[min(p + _AHEAD, last)]]
                prefetch(indices, soon)
                prefetch(data, soon)
            at = cursor[columns[p]]
            cursor[columns[p]] = at + ONE
            indices[at], data[at] = first + i, values[p]
