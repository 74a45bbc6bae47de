"""Sweeps over tall blocks of a few vectors, held one a column."""

import numpy as np

from ..formats.panels import square
from ..jit import kernel, summing_kernel
from ..python_strips import map_stretches
from ..rowwise import rowwise

Array = np.ndarray


@rowwise("kx", "mx", "first", "second")
@summing_kernel
def residuals(kx: Array, mx: Array, values: Array, first: Array, second: Array) -> Array:
    """kx ← kx - mx·values. Gives the squared lengths of its columns and of mx's, with rows
    multiplied by ``first``; and then both again, with rows multiplied by ``second``."""
    sums = np.zeros((4, len(values)))
    a, b, c, d = sums[0], sums[1], sums[2], sums[3]
    for i in range(len(kx)):
        p, q = first[i], second[i]
        for j in range(len(values)):
            mass = mx[i, j]
            r = kx[i, j] - values[j] * mass
            kx[i, j] = r
            a[j] += square(p * r)
            b[j] += square(p * mass)
            c[j] += square(q * r)
            d[j] += square(q * mass)
    return sums


@rowwise("out", "block")
@kernel
def take_columns(block: Array, columns: Array, out: Array) -> None:
    """out ← block[:, columns]."""
    for i in range(len(out)):
        for j in range(len(columns)):
            out[i, j] = block[i, np.uint64(columns[j])]


def products(block: Array, first: Array, second: Array) -> Array:
    """blockᴴ·first and blockᴴ·second, in one pass."""

    def both(span: slice) -> tuple[Array, Array]:
        adjoint = block[span].conj().T
        return adjoint @ first[span], adjoint @ second[span]

    return np.sum(map_stretches(both, *block.shape), axis=0, dtype=block.dtype)


def mix(block: Array, mixing: Array, out: Array) -> None:
    """out ← block·mixing, where ``out`` may be some of the block's own columns."""
    mixing = np.ascontiguousarray(mixing, block.dtype)

    def one(span: slice) -> None:
        out[span] = block[span] @ mixing

    map_stretches(one, *block.shape)
