"""Laying out transposed blocks."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from .csr import Block, index_dtype, wrap
from .jit import kernel
from .prefetch import prefetch
from .triples import count_into
from .views import ONE, Csr, csr_arrays, flat, frozen, row_stride, unsigned

# Below this many items NumPy's copy is as quick, and needs no compiling.
_SMALL = 1 << 14
_TILE = 64
_AHEAD = np.uint64(24)


def laid_out(block: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """A dense block in C order: itself if it is so and there is no ``out``, or else a copy."""
    if out is None:
        if block.flags.c_contiguous:
            return block
        out = np.empty(block.shape, block.dtype)
    turned = row_stride(block) is None and row_stride(block.T) is not None
    if turned and block.size > _SMALL and block.dtype == out.dtype and min(block.shape) > 1:
        item = f"u{block.itemsize}" if block.itemsize < 16 else block.dtype
        (source, source_stride), (target, stride) = flat(block.T), flat(out)
        _turn(frozen(source.view(item)), source_stride, target.view(item), stride, *block.shape)
    else:
        out[...] = block
    return out


def by_rows(block: np.ndarray, dtype: np.dtype) -> np.ndarray:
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


def transposed(block: Block) -> Block:
    """The transpose of a block: laid out if sparse, a view if dense."""
    if isinstance(block, np.ndarray):
        return block.T
    result, (cursor,) = room_for_transpose([column_counts(block)], block.shape[0], block.dtype)
    scatter_rows(block, 0, cursor, result)
    return result


def column_counts(block: sp.csr_array) -> np.ndarray:
    counts = np.zeros(block.shape[1], block.indices.dtype)
    count_into(frozen(unsigned(block.indices)), unsigned(counts))
    return counts


def room_for_transpose(
    counts: Sequence[np.ndarray], height: int, dtype: np.dtype
) -> tuple[sp.csr_array, list[np.ndarray]]:
    """The unfilled transpose of row blocks with these column counts, and a cursor for each."""
    totals = sum(counts[1:], counts[0].astype(np.int64) if len(counts) > 1 else counts[0])
    entries = int(totals.sum(dtype=np.int64))
    index = index_dtype(height, len(totals), entries)
    indptr = np.zeros(len(totals) + 1, index)
    np.cumsum(totals, out=indptr[1:], dtype=index)
    cursors = [indptr[:-1].copy()]
    for count in counts[:-1]:
        cursors.append(cursors[-1] + count)
    shape = len(totals), height
    return wrap(np.empty(entries, dtype), np.empty(entries, index), indptr, shape), cursors


def scatter_rows(block: sp.csr_array, first: int, cursor: np.ndarray, result: sp.csr_array) -> None:
    """Write the rows of a block, which starts at row ``first``, as columns of ``result``."""
    source = csr_arrays(block, block.dtype)
    _scatter(source, first, unsigned(cursor), unsigned(result.indices), result.data)


@kernel
def _scatter(
    source: Csr, first: int, cursor: np.ndarray, indices: np.ndarray, data: np.ndarray
) -> None:
    indptr, columns, values = source
    last = np.uint64(len(columns)) - ONE
    for i in range(len(indptr) - 1):
        for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            soon = cursor[columns[min(p + _AHEAD, last)]]
            prefetch(indices, soon)
            prefetch(data, soon)
            at = cursor[columns[p]]
            cursor[columns[p]] = at + ONE
            indices[at], data[at] = first + i, values[p]
