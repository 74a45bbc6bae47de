"""Which formats hold a strip. The choice follows from structure, never from timing."""

import numpy as np

from ..sparse.csr import wrap
from ..sparse.ordering import SCATTERED, scatter
from . import triangle
from .piece import Blank, Piece, Strip
from .rows import NARROW, Rows, out_of_reach
from .runs import SAME, SHIFTED, Runs, compare_rows, run_heads
from .supernodes import Supernodes, node_heads

#: A strip with fewer entries stays in cache as it is.
SMALL = 1 << 17
# Runs must be this long on average to pay for their tables.
_RUN = 6
# Supernodes must have this many entries on average, and keep at most this share of the indices.
_NODE, _NODE_INDICES = 16, 0.6
# The share of entries that a format may leave to tiles, which cost more for each.
_LEFT_OVER = 1 / 8


class Encoder:
    """Encodes a block's consecutive strips of rows, in order.

    ``square`` says that row i and column i are the same place of one vector.
    """

    def __init__(self, width: int, square: bool) -> None:
        self.width, self.square = width, square
        #: Entries of earlier strips whose mirror images may be in rows still to come.
        self.waiting: Strip | None = None

    def encode(self, strip: Strip) -> tuple[Piece, list[Strip]]:
        """A lead piece, and the entries left to tiles. The strip may be sorted in place."""
        width, cached = self.width, strip.nnz < SMALL
        if 2 * strip.nnz < len(strip.rows) or (not cached and self._scattered(strip)):
            blank = Blank(int(strip.rows[0]), int(strip.rows[-1]) + 1, strip.values.dtype)
            return blank, [*self.finish(), strip]
        if cached:
            return Rows.encode(strip, width, None, False), self.finish()
        strip = _sorted(strip, width)
        likeness = compare_rows(strip)
        if _runs_pay(strip, likeness < SAME):
            return Runs.encode(strip, run_heads(likeness, True), True, False), self.finish()
        lower, rest = self._fold(strip)
        mirrored = lower is not None
        if lower is not None:
            strip, likeness = lower, compare_rows(lower)
        if _runs_pay(strip, likeness < SHIFTED):
            return Runs.encode(strip, run_heads(likeness, False), False, mirrored), rest
        if _nodes_pay(strip, heads := node_heads(strip, mirrored)):
            return Supernodes.encode(strip, np.flatnonzero(heads), mirrored), rest
        return _rows(strip, width, mirrored, rest)

    def finish(self) -> list[Strip]:
        """The entries that were still waiting."""
        waiting, self.waiting = self.waiting, None
        return [] if waiting is None else [waiting]

    def _scattered(self, strip: Strip) -> bool:
        return self.width > NARROW and scatter(strip.indptr, strip.columns) > 2 * SCATTERED

    def _fold(self, strip: Strip) -> tuple[Strip | None, list[Strip]]:
        """The strip's triangle and what that leaves, if it is nearly symmetric."""
        if not self.square or strip.values.dtype.kind != "f":
            return None, []
        both = strip if self.waiting is None else self.waiting.followed_by(strip)
        marks = triangle.match(both)
        own = marks[len(marks) - strip.nnz :]
        strays, kept = (np.count_nonzero(own == mark) for mark in (triangle.STRAY, triangle.KEPT))
        if strays > _LEFT_OVER * strip.nnz or 4 * kept < strip.nnz:
            return None, self.finish()
        lower = strip.select(own, triangle.KEPT)
        triangle.halve_diagonal(lower)
        self.waiting = both.select(marks, triangle.AHEAD).trimmed()
        rest = [both.select(marks, triangle.STRAY)]
        if len(self.waiting.rows) + self.waiting.nnz > 2 * strip.nnz:  # Memory must stay flat.
            rest += self.finish()
        return lower, rest


def _sorted(strip: Strip, width: int) -> Strip:
    span = strip.span
    indptr = strip.indptr - span.start if span.start else strip.indptr
    block = wrap(strip.values[span], strip.columns[span], indptr, (len(strip.rows), width))
    if not strip.ascending:
        del block._has_sorted_indices
        block.sort_indices()
    return Strip(strip.rows, block.indptr, block.indices, block.data)


def _runs_pay(strip: Strip, heads: np.ndarray) -> bool:
    terms = np.diff(strip.indptr)[heads].sum()
    return bool(_RUN * (terms + np.count_nonzero(heads)) <= strip.nnz + len(heads))


def _nodes_pay(strip: Strip, heads: np.ndarray) -> bool:
    count = np.count_nonzero(heads)
    if _NODE * count > strip.nnz or 4 * count > 3 * len(heads):
        return False
    return bool(np.diff(strip.indptr)[heads].sum() <= _NODE_INDICES * strip.nnz)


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
