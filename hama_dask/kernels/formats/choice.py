"""Which formats hold a batch of rows. The choice follows from structure, never from timing."""

import numpy as np

from ..sparse.ordering import SCATTERED, scatter
from . import triangle
from .batch import Batch
from .piece import Blank, Lead, Piece
from .rows import NARROW, Rows, out_of_reach
from .runs import Likeness, Runs
from .supernodes import Nodes, Supernodes

#: A batch with fewer entries stays in cache as it is.
SMALL = 1 << 17
# Runs must be this long on average to pay for their tables.
_RUN = 6
# Supernodes must have this many entries on average, and keep at most this share of the indices.
_NODE, _NODE_INDICES = 16, 0.6
# There may be at most this many supernodes for each row; with more, most are single rows.
_NODES_A_ROW = 0.75
# Below this many entries for each row, a format spends its time on empty rows. Tiles skip those.
_NEARLY_EMPTY = 0.5
# A triangle must keep this share of the entries. It keeps about half where all are mirrored.
_KEPT = 0.25
# The share of entries that a format may leave to tiles, which cost more for each.
_LEFT_OVER = 1 / 8


class Encoder:
    """Encodes a block's consecutive batches of rows, in order, for a team of the current size.

    ``square`` says that row i and column i are the same place of one vector. A batch of fewer than
    ``small`` entries gets the plainest format.
    """

    def __init__(self, width: int, square: bool, small: int = SMALL) -> None:
        self.width, self.square, self.small = width, square, small
        #: Entries of earlier batches whose mirror images may be in rows still to come.
        self.waiting: Batch | None = None

    def encode(self, batch: Batch) -> tuple[Piece, list[Batch]]:
        """A lead piece, and the entries left to tiles. The batch may be sorted in place."""
        width, cached = self.width, batch.nnz < self.small
        nearly_empty = batch.nnz < _NEARLY_EMPTY * len(batch.rows)
        if nearly_empty or suits_tiles(batch.indptr, batch.columns, width, self.small):
            blank = Blank(int(batch.rows[0]), int(batch.rows[-1]) + 1, batch.values.dtype)
            return blank, [*self.finish(), batch]
        batch = batch.sorted(width)
        if cached:
            return Rows.encode(batch, batch.reaches(), width, None, False), self.finish()
        likeness = Likeness(batch)
        if _runs_pay(batch, likeness, True):
            return Runs.encode(batch, likeness, True, False), self.finish()
        lower, rest = self._fold(batch)
        if lower is None:
            return _varying(batch, likeness, width, False, rest), rest
        lead = _varying(lower, Likeness(lower), width, True, rest)
        lead.schedule.as_triangle(int(lower.rows[0]))
        return lead, rest

    def finish(self) -> list[Batch]:
        """The entries that were still waiting."""
        waiting, self.waiting = self.waiting, None
        return [] if waiting is None else [waiting]

    def _fold(self, batch: Batch) -> tuple[Batch | None, list[Batch]]:
        """The batch's triangle and what that leaves, if it is nearly symmetric."""
        if not self.square or batch.values.dtype.kind != "f":
            return None, []
        both = batch if self.waiting is None else self.waiting.followed_by(batch)
        marks = triangle.match(both)
        own = marks[len(marks) - batch.nnz :]
        counts = batch.count(own)
        strays, kept = counts.sum(axis=0)[[triangle.STRAY, triangle.KEPT]]
        if strays > _LEFT_OVER * batch.nnz or kept < _KEPT * batch.nnz:
            return None, self.finish()
        lower = batch.select(own, triangle.KEPT, counts)
        triangle.halve_diagonal(lower)
        counts = counts if both is batch else both.count(marks)
        self.waiting = both.select(marks, triangle.AHEAD, counts).trimmed()
        rest = [both.select(marks, triangle.STRAY, counts)]
        if len(self.waiting.rows) + self.waiting.nnz > 2 * batch.nnz:  # Memory must stay flat.
            rest += self.finish()
        return lower, rest


def suits_tiles(indptr: np.ndarray, columns: np.ndarray, width: int, small: int = SMALL) -> bool:
    """Whether rows read x so far apart that they are best left to tiles."""
    large = width > NARROW and indptr[-1] - indptr[0] >= small
    return large and scatter(indptr, columns) > 2 * SCATTERED


def _varying(
    batch: Batch, likeness: Likeness, width: int, mirrored: bool, rest: list[Batch]
) -> Lead:
    """A format that stores each value. What it cannot hold is added to ``rest``."""
    if _runs_pay(batch, likeness, False):
        return Runs.encode(batch, likeness, False, mirrored)
    if _nodes_pay(batch, nodes := Nodes(batch, mirrored)):
        return Supernodes.encode(batch, nodes, mirrored)
    reaches, bias = batch.reaches(), 1 - NARROW if mirrored else -NARROW // 2
    if width <= NARROW:
        return Rows.encode(batch, reaches, width, None, mirrored)
    if reaches[:, 2].min() < bias or reaches[:, 3].max() >= bias + NARROW:
        # A triangle's far entries stand for two each, which tiles cannot say.
        if mirrored:
            return Rows.encode(batch, reaches, width, None, mirrored)
        counts = batch.count(far := out_of_reach(batch, bias))
        if counts[:, 1].sum() > _LEFT_OVER * batch.nnz:
            return Rows.encode(batch, reaches, width, None, mirrored)
        rest.append(batch.select(far, 1, counts))
        batch = batch.select(far, 0, counts)
        reaches = batch.reaches()
    return Rows.encode(batch, reaches, width, bias, mirrored)


def _runs_pay(batch: Batch, likeness: Likeness, constant: bool) -> bool:
    return bool(_RUN * likeness.sizes(constant).sum() <= batch.nnz + len(batch.rows))


def _nodes_pay(batch: Batch, nodes: Nodes) -> bool:
    count, terms = nodes.sizes.sum(axis=0)
    tall = _NODE * count <= batch.nnz and count <= _NODES_A_ROW * len(batch.rows)
    return bool(tall and terms <= _NODE_INDICES * batch.nnz)
