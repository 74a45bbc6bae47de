"""Which formats hold a strip. The choice follows from structure, never from timing."""

import numpy as np

from ..csr import wrap
from ..ordering import SCATTERED, scatter
from . import triangle
from .piece import Blank, Piece, Strip
from .rows import NARROW, Rows, out_of_reach
from .runs import SAME, SHIFTED, Runs, compare_rows, run_heads

#: A strip with fewer entries stays in cache as it is.
SMALL = 1 << 17
# Runs must be this long on average to pay for their tables.
_RUN = 6
# The share of entries that a format may leave to tiles, which cost more for each.
_LEFT_OVER = 1 / 8


def encode(strip: Strip, width: int, square: bool) -> tuple[Piece, list[Strip]]:
    """A lead piece for consecutive rows, and the entries that it leaves to tiles.

    ``square`` says that row i and column i are the same place of one vector. The strip's arrays
    are sorted in place, and may be kept.
    """
    first, last, small = int(strip.rows[0]), int(strip.rows[-1]) + 1, strip.nnz < SMALL
    hollow = 2 * strip.nnz < len(strip.rows)
    if hollow or (not small and width > NARROW and scatter(strip.indptr, strip.columns) > 2 * SCATTERED):
        return Blank(first, last, strip.values.dtype), [strip]
    if small:
        return Rows.encode(strip, width, None, False), []
    strip = _sorted(strip, width)
    likeness = compare_rows(strip)
    if _runs_pay(strip, likeness < SAME):
        return Runs.encode(strip, run_heads(likeness, True), True, False), []

    mirrored, rest = False, []
    if square and strip.values.dtype.kind == "f":
        marks = triangle.match(strip)
        if np.count_nonzero(marks) >= (1 - _LEFT_OVER) * strip.nnz:
            rest.append(strip.select(marks, triangle.STRAY))
            mirrored, strip = True, strip.select(marks, triangle.KEPT)
            triangle.halve_diagonal(strip)
            likeness = compare_rows(strip)
        del marks
    if _runs_pay(strip, likeness < SHIFTED):
        return Runs.encode(strip, run_heads(likeness, False), False, mirrored), rest
    return _rows(strip, width, mirrored, rest)


def _sorted(strip: Strip, width: int) -> Strip:
    span = strip.span
    indptr = strip.indptr - span.start if span.start else strip.indptr
    block = wrap(strip.values[span], strip.columns[span], indptr, (len(strip.rows), width))
    del block._has_sorted_indices
    block.sort_indices()
    return Strip(strip.rows, block.indptr, block.indices, block.data)


def _runs_pay(strip: Strip, heads: np.ndarray) -> bool:
    terms = np.diff(strip.indptr)[heads].sum()
    return bool(_RUN * (terms + np.count_nonzero(heads)) <= strip.nnz + len(heads))


def _rows(strip: Strip, width: int, mirrored: bool, rest: list[Strip]) -> tuple[Piece, list[Strip]]:
    if width <= NARROW:
        return Rows.encode(strip, width, None, mirrored), rest
    bias = 1 - NARROW if mirrored else -NARROW // 2
    far = out_of_reach(strip, bias)
    count = np.count_nonzero(far)
    # A triangle's far entries stand for two each, which tiles cannot say.
    if count > (0 if mirrored else _LEFT_OVER * strip.nnz):
        return Rows.encode(strip, width, None, mirrored), rest
    if count:
        rest, strip = [*rest, strip.select(far, 1)], strip.select(far, 0)
    return Rows.encode(strip, width, bias, mirrored), rest
