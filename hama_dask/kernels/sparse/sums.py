"""Weighted sums of many blocks in one pass, added from left to right."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..jit import inlined_kernel
from ..views import ONE, ZERO, Csr, csr_arrays, flat, frozen, unsigned
from .blocks import cast, densify, fills, with_values
from .csr import Block, index_dtype, trimmed, wrap
from .merging import merged_sum, weighted
from .transpose import contiguous_rows, unturned

# A kernel takes this many operands, padded, so that it compiles once for any number.
_GROUP = 8
# Items of the result that stay in the first-level cache while the operands go by.
_CACHED = 1024


@fills
def add(blocks: Sequence[Block], weights: np.ndarray, out: np.ndarray | None = None) -> Block:
    """The sum in the dtype of ``weights``: sparse and free of zeros if all the blocks are sparse.

    A dense sum needs two blocks or more, and goes to ``out`` if that is given.
    """
    dtype = weights.dtype
    while len(blocks) > _GROUP:
        blocks = [add(blocks[:_GROUP], weights[:_GROUP]), *blocks[_GROUP:]]
        weights = np.concatenate([np.ones(1, dtype), weights[_GROUP:]])
    sparse = all(map(sp.issparse, blocks))
    if not sparse and len(blocks) == 2 and weights[0] == 1 and weights[1] in (1, -1):
        # NumPy reads a repeated row or another dtype as it is, and needs no compiling.
        x, y = (unturned(densify(block)) for block in blocks)
        return (np.add if weights[1] == 1 else np.subtract)(x, y, out=out, dtype=dtype, order="C")
    blocks = [cast(block, dtype) for block in blocks]
    scales: np.ndarray | None = frozen(weights)
    # A complex 1 times inf is NaN, and so is an infinite weight times a missing entry.
    if dtype.kind == "c" or not np.isfinite(weights).all():
        blocks, scales = list(map(_scaled, blocks, weights)), None
    if sparse and len(blocks) == 2:
        return merged_sum(blocks[0], blocks[1], scales)
    if sparse:
        return _add_sparse(blocks, scales, dtype)
    dense = [contiguous_rows(densify(block), dtype) for block in blocks]
    return _add_dense(dense, scales, np.empty(dense[0].shape, dtype) if out is None else out)


def on_one_pattern(blocks: Sequence[sp.csr_array]) -> tuple[sp.csr_array, list[np.ndarray]]:
    """The places at which any of a few blocks has an entry, and each block's values at those."""
    if len(blocks) == 1:
        return blocks[0], [blocks[0].data]
    # Each block adds a bit of its own, so the sum says which blocks have an entry at each place.
    bits = [with_values(x, np.full(len(x.data), 1 << n, np.int8)) for n, x in enumerate(blocks)]
    pattern = add(bits, np.ones(len(blocks), np.int8))
    values = [np.zeros(len(pattern.data), block.dtype) for block in blocks]
    for n, block in enumerate(blocks):
        values[n][pattern.data & (1 << n) != 0] = block.data
    return pattern, values


def _scaled(block: Block, weight: Any) -> Block:
    if weight == 1:
        return block
    if sp.issparse(block):
        return with_values(block, _scaled(block.data, weight))
    return -block if weight == -1 else weight * block


def _padded(operands: Sequence[Any]) -> tuple[Any, ...]:
    return (*operands, *[operands[0]] * (_GROUP - len(operands)))


def _add_dense(blocks: list[np.ndarray], weights: np.ndarray | None, out: np.ndarray) -> np.ndarray:
    if out.size:
        whole = all(block.flags.c_contiguous for block in (*blocks, out))
        shape = (1, out.size) if whole else out.shape
        memory, strides = zip(*map(flat, blocks), strict=True)
        sources = _padded([frozen(array) for array in memory])
        _dense_rows(sources, np.array(strides), weights, *flat(out), *shape)
    return out


@inlined_kernel
def _dense_rows(
    sources: tuple[np.ndarray, ...],
    strides: np.ndarray,
    weights: np.ndarray | None,
    target: np.ndarray,
    stride: int,
    height: int,
    width: int,
) -> None:
    for i in range(height):
        for left in range(0, width, _CACHED):
            size = min(_CACHED, width - left)
            out = target[i * stride + left :]
            x, y = sources[0][i * strides[0] + left :], sources[1][i * strides[1] + left :]
            for j in range(size):
                out[j] = weighted(weights, 0, x[j]) + weighted(weights, 1, y[j])
            k = 2
            while k < len(strides):
                x = sources[k][i * strides[k] + left :]
                if k + 3 > len(strides):
                    for j in range(size):
                        out[j] += weighted(weights, k, x[j])
                    k += 1
                    continue
                y = sources[k + 1][i * strides[k + 1] + left :]
                z = sources[k + 2][i * strides[k + 2] + left :]
                for j in range(size):
                    total = out[j] + weighted(weights, k, x[j]) + weighted(weights, k + 1, y[j])
                    out[j] = total + weighted(weights, k + 2, z[j])
                k += 3


def _add_sparse(
    blocks: list[sp.csr_array], weights: np.ndarray | None, dtype: np.dtype
) -> sp.csr_array:
    shape = blocks[0].shape
    room = sum(len(block.data) for block in blocks)
    index = index_dtype(*shape, room)
    sources = _padded([csr_arrays(block, dtype, index) for block in blocks])
    indptr, indices, data = (
        np.zeros(shape[0] + 1, index),
        np.empty(room, index),
        np.empty(room, dtype),
    )
    longest = min(room, shape[1])
    spare = unsigned(np.empty(2 * longest, index)), np.empty(2 * longest, dtype)
    _sparse_rows(sources, len(blocks), weights, (unsigned(indptr), unsigned(indices), data), *spare)
    return wrap(trimmed(data, indptr[-1]), trimmed(indices, indptr[-1]), indptr, shape)


@inlined_kernel
def _sparse_rows(
    sources: tuple[Csr, ...],
    count: int,
    weights: np.ndarray | None,
    result: Csr,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    """Merge each operand's row into a running row, which moves between two halves of scratch."""
    half, at = np.uint64(len(columns) // 2), ZERO
    for i in range(len(result[0]) - 1):
        start = stop = ZERO
        for k in range(count):
            indptr, indices, data = sources[k]
            p, end = np.uint64(indptr[i]), np.uint64(indptr[i + 1])
            while p < end and stop - start == end - indptr[i]:  # the same columns so far
                q = start + p - indptr[i]
                if columns[q] != indices[p]:
                    break
                values[q] += weighted(weights, k, data[p])
                p += ONE
            if p == end:
                continue
            q, to = start, half - start
            start = to
            while p < end:
                if q < stop and columns[q] < indices[p]:
                    columns[to], values[to] = columns[q], values[q]
                    q += ONE
                else:
                    columns[to], values[to] = indices[p], weighted(weights, k, data[p])
                    if q < stop and columns[q] == indices[p]:
                        values[to] += values[q]
                        q += ONE
                    p += ONE
                to += ONE
            while q < stop:
                columns[to], values[to] = columns[q], values[q]
                q, to = q + ONE, to + ONE
            stop = to
        for q in range(start, stop):
            result[1][at], result[2][at] = columns[q], values[q]
            at += np.uint64(values[q] != 0)
        result[0][i + 1] = at
