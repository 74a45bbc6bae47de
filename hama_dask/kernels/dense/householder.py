"""Householder QR of a tall block, by strips that stay in cache.

Each strip is factored by itself, and then their stacked R factors are, in the same way. That is the
TSQR of Demmel, Grigori, Hoemmen and Langou (2012).

A strip's Q is kept as LAPACK gives it, I - VTVᴴ, until it is known what Q must multiply. So the
block's *reflectors* are an array as wide as the block, in which each strip has its own rows for V,
and then a square for T. Both are stored column by column.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ..blas import single_threaded_blas
from ..sparse.blocks import cut, densify, fills
from ..sparse.csr import Block
from ..sparse.transpose import laid_out
from .gemm import call_routine

Array = np.ndarray
# A strip's values, which stay in cache; and its fewest rows a column, so that its R is far smaller.
_STRIP, _TALL = 1 << 18, 8
# Reflectors that LAPACK applies at once, when only R is wanted.
_PANEL = 16


def triangle(parts: Sequence[Block], dtype: np.dtype) -> Array:
    """R of some blocks side by side."""
    rows, width, found = parts[0].shape[0], sum(part.shape[1] for part in parts), []
    with single_threaded_blas():
        for span in _strips(rows, width):
            v = np.empty((width, span.stop - span.start), dtype).T
            found.append(_factor(parts, span, v, np.empty((width, _PANEL), dtype).T))
    return triangle([np.concatenate(found)], dtype) if found[1:] else found[0]


def heights(rows: int, width: int) -> tuple[int, int]:
    """Those of the two arrays that ``reflect`` gives for a block of this shape."""
    strips = len(_strips(rows, width))
    return rows + strips * width, strips * min(rows, width)


def reflect(block: Block, dtype: np.dtype) -> tuple[Array, Array]:
    """The reflectors of a block, and the R factors of its strips, one below the other."""
    rows, width = block.shape
    reflectors = np.empty((heights(rows, width)[0], width), dtype)
    with single_threaded_blas():
        found = [_factor([block], *strip) for strip in _unpacked(reflectors, rows)]
    return reflectors, np.concatenate(found)


@fills
def expand(reflectors: Array, rows: int, upper: Array, out: Array | None = None) -> Array:
    """A block's rows of Q. ``upper`` has the rows of Q for the R factors of its strips."""
    q = np.empty((rows, upper.shape[1]), upper.dtype) if out is None else out
    rank = min(rows, reflectors.shape[1])
    with single_threaded_blas():
        for number, (span, v, t) in enumerate(_unpacked(reflectors, rows)):
            share = upper[number * rank : (number + 1) * rank]
            top = np.tril(v[:rank, :rank], -1) + np.eye(rank, dtype=q.dtype)
            weights = -np.triu(t[:rank, :rank]) @ (top.conj().T @ share)
            q[span][:rank] = share + top @ weights
            np.matmul(v[rank:, :rank], weights, out=q[span][rank:])
    return q


def _strips(rows: int, width: int) -> list[slice]:
    count = max(1, rows // max(_TALL * width, _STRIP // width))
    return [slice(rows * k // count, rows * (k + 1) // count) for k in range(count)]


def _unpacked(reflectors: Array, rows: int) -> Iterator[tuple[slice, Array, Array]]:
    """The rows of each strip, and views of its V and T."""
    width = reflectors.shape[1]
    for number, span in enumerate(_strips(rows, width)):
        own = reflectors[span.start + number * width : span.stop + (number + 1) * width]
        yield span, own[:-width].reshape(width, -1).T, own[-width:].T


def _factor(parts: Sequence[Block], rows: slice, v: Array, t: Array) -> Array:
    """R of some rows. LAPACK's geqrt fills ``v``, and ``t`` for as many columns as it is high."""
    (height, width), left = v.shape, 0
    for part in parts:
        strip = densify(cut(part, rows, slice(0, part.shape[1])))
        laid_out(strip.T, v.T[left : left + part.shape[1]])
        left += part.shape[1]
    if rank := min(height, width):
        panel = min(len(t), rank)
        work = np.empty(panel * width, v.dtype)
        arguments = height, width, panel, v, height, t, len(t), work, 0
        call_routine("geqrt", v.dtype, *arguments, library="lapack")
    return np.triu(v[:rank])
