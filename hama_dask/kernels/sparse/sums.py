"""Weighted sums of many blocks, added from left to right. Dense ones take one pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..jit import inlined_kernel
from ..views import flat, frozen
from .blocks import cast, densify, fills, with_values
from .csr import Block, have_one_pattern
from .merging import merged_sum, weighted
from .selection import without_zeros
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
    if sparse:
        return _add_sparse(blocks, scales)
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


def _add_sparse(blocks: list[sp.csr_array], weights: np.ndarray | None) -> sp.csr_array:
    if len(blocks) == 1:
        return without_zeros(blocks[0] if weights is None else _scaled(blocks[0], weights[0]))
    total = blocks[0]
    if all(have_one_pattern(total, block) for block in blocks[1:]):  # As on one mesh.
        values = [contiguous_rows(block.data[None], total.dtype) for block in blocks]
        out = _add_dense(values, weights, np.empty(values[0].shape, total.dtype))
        return without_zeros(with_values(total, out[0]))
    for k in range(1, len(blocks)):
        pair = weights
        if weights is not None:
            pair = frozen(np.array([weights[0] if k == 1 else 1, weights[k]], weights.dtype))
        total = merged_sum(total, blocks[k], pair)
    return total


def _scaled(block: Block, weight: Any) -> Block:
    if weight == 1:
        return block
    if sp.issparse(block):
        return with_values(block, _scaled(block.data, weight))
    return -block if weight == -1 else weight * block


def _add_dense(blocks: list[np.ndarray], weights: np.ndarray | None, out: np.ndarray) -> np.ndarray:
    if out.size:
        whole = all(block.flags.c_contiguous for block in (*blocks, out))
        shape = (1, out.size) if whole else out.shape
        memory, strides = zip(*map(flat, blocks), strict=True)
        sources = tuple(map(frozen, memory + memory[:1] * (_GROUP - len(memory))))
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
            for k in range(2, len(strides)):
                x = sources[k][i * strides[k] + left :]
                for j in range(size):
                    out[j] += weighted(weights, k, x[j])
