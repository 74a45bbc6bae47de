"""The means, spreads and inner products of a matrix's columns."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .blas import single_threaded_blas
from .blocks import cut, densify
from .csr import Block
from .jit import kernel

Array = np.ndarray
EPS = float(np.finfo(np.float64).eps)
# A strip of this many values stays in cache, and one of this many rows keeps BLAS busy.
_VALUES, _ROWS = 1 << 15, 512


class Moments(NamedTuple):
    """Of some rows X, in double precision: ``gram`` is (X - mean)ᴴ(X - mean)."""

    rows: int
    mean: Array
    gram: Array

    @classmethod
    def of(cls, block: Block, centred: bool) -> "Moments":
        """Unless ``centred``, the mean is taken to be 0."""
        rows, width = block.shape
        wide = np.result_type(block.dtype, np.float64)
        shift, drift, gram = np.zeros(width), np.zeros(width), np.zeros((width, width), wide)
        with single_threaded_blas(), np.errstate(all="ignore"):
            if centred and rows:  # Near enough to the mean that no digits cancel.
                shift = np.median(densify(block[:: max(1, rows // 9)]).astype(wide), axis=0)
            for _, strip in _strips(block, shift):
                gram += strip.conj().T @ strip
                if centred:
                    drift += np.ones(len(strip)) @ strip / rows
            return cls(rows, shift + drift, gram - rows * np.outer(drift, drift))

    @classmethod
    def join(cls, groups: Sequence["Moments"]) -> "Moments":
        """Those of all the rows (Chan, Golub and LeVeque, 1979)."""
        rows, mean, gram = groups[0]
        with np.errstate(all="ignore"):
            for other in groups[1:]:
                gap, share = other.mean - mean, other.rows / max(1, rows + other.rows)
                gram = gram + other.gram + rows * share * np.outer(gap, gap)
                rows, mean = rows + other.rows, mean + share * gap
        return cls(rows, mean, gram)


def project(block: Block, mean: Array, weights: Array, dtype: np.dtype) -> Array:
    """(block - mean) @ weights, worked out in double precision."""
    out = np.empty((block.shape[0], weights.shape[1]), dtype)
    with single_threaded_blas():
        for rows, strip in _strips(block, mean):
            np.matmul(strip, weights, out=out[rows], casting="same_kind")
    return out


def _strips(block: Block, shift: Array) -> Iterator[tuple[slice, Array]]:
    rows, width = block.shape
    height = max(_ROWS, _VALUES // width)
    room = np.empty((min(rows, height), width), np.result_type(block.dtype, np.float64))
    for top in range(0, rows, height):
        span = slice(top, min(top + height, rows))
        strip = densify(cut(block, span, slice(0, width)))
        if shift.any() or strip.dtype != room.dtype:
            _subtract(strip, shift, room)
            strip = room[: len(strip)]
        yield span, strip


@kernel
def _subtract(strip: Array, shift: Array, out: Array) -> None:
    for i in range(len(strip)):
        for j in range(len(shift)):
            out[i, j] = strip[i, j] - shift[j]


def beyond_rounding(squares: Array, mean: Array, rows: int) -> Array:
    """Columns' sums of squared deviations, with 0 where rounding the mean explains them."""
    return np.where(squares <= rows * (4 * EPS * mean) ** 2, 0, squares)


def deviation(squares: Array, rows: int, standardise: bool, unit: float = 1) -> Array:
    """What each centred column is divided by: 1, unless it varies and we ``standardise``."""
    return np.where(standardise & (squares > 0), np.sqrt(squares / rows) / unit, 1)


@kernel
def add_deviations(columns: Array, values: Array, factor: float, means: Array, sums: Array) -> None:
    """Add 1, d and d² to ``sums[column]`` for each entry, where d = factor·value - mean."""
    for k in range(len(columns)):
        j = np.uint64(columns[k])
        d = factor * values[k] - means[j]
        sums[j, 0] += 1
        sums[j, 1] += d
        sums[j, 2] += d * d
