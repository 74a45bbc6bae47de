"""Householder QR of a tall block, by strips that stay in cache.

Each strip is factored by itself, and then their stacked R factors are, in the same way. That is the
TSQR of Demmel, Grigori, Hoemmen and Langou (2012).
"""

from collections.abc import Sequence

import numpy as np

from ..blas import single_threaded_blas
from ..sparse.blocks import cut, densify
from ..sparse.csr import Block
from ..sparse.transpose import laid_out
from .gemm import call_routine

Array = np.ndarray
_STRIP = 1 << 17
# Reflectors that LAPACK applies at once, when only R is wanted.
_PANEL = 16


def triangle(parts: Sequence[Block], dtype: np.dtype) -> Array:
    """R of some blocks side by side."""
    rows, width = parts[0].shape[0], sum(part.shape[1] for part in parts)
    with single_threaded_blas():
        found = [_reflected(parts, span, dtype, _PANEL)[2] for span in _strips(rows, width)]
    return triangle([np.concatenate(found)], dtype) if found[1:] else found[0]


def factors(block: Block, dtype: np.dtype) -> tuple[Array, Array]:
    """Q and R of a block."""
    rows, width = block.shape
    strips, rank = _strips(rows, width), min(rows, width)
    with single_threaded_blas():
        found = [_reflected([block], span, dtype, width) for span in strips]
        if found[1:]:
            upper, r = factors(np.concatenate([own for *_, own in found]), dtype)
        else:
            upper, r = np.eye(rank, dtype=dtype), found[0][2]
        q = np.empty((rows, rank), dtype)
        for number, (span, (v, t, _)) in enumerate(zip(strips, found, strict=True)):
            # The strip's Q is I - VTVᴴ. It multiplies this share of the upper Q, over zeros.
            share = upper[number * rank : (number + 1) * rank]
            v[:rank] = np.tril(v[:rank], -1) + np.eye(rank, dtype=dtype)
            np.matmul(v, -np.triu(t) @ (v[:rank].conj().T @ share), out=q[span])
            q[span][:rank] += share
    return q, r


def _strips(rows: int, width: int) -> list[slice]:
    count = max(1, rows // max(8 * width, _STRIP // width))
    return [slice(rows * k // count, rows * (k + 1) // count) for k in range(count)]


def _reflected(
    parts: Sequence[Block], rows: slice, dtype: np.dtype, panel: int
) -> tuple[Array, Array, Array]:
    """The V and T that LAPACK's geqrt gives for some rows, and R."""
    height, width, left = rows.stop - rows.start, sum(part.shape[1] for part in parts), 0
    columns = np.empty((width, height), dtype)  # LAPACK reads a matrix column by column.
    for part in parts:
        strip = densify(cut(part, rows, slice(0, part.shape[1])))
        laid_out(strip.T, columns[left : left + part.shape[1]])
        left += part.shape[1]
    rank = min(height, width)
    panel = min(panel, rank)
    t, work = np.zeros((rank, panel), dtype), np.empty(panel * width, dtype)
    if rank:
        arguments = height, width, panel, columns, height, t, panel, work, 0
        call_routine("geqrt", dtype, *arguments, library="lapack")
    return columns.T[:, :rank], t.T, np.triu(columns.T[:rank])
