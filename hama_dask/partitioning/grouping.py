"""The medium-grain model: entries move in groups, each within one row or one column.

After Pelt and Bisseling, "A medium-grain method for fast 2D bipartitioning of sparse matrices",
IPDPS 2014. Groups are the vertices of a hypergraph, and rows and columns its nets, so that its
Σ(λ - 1) is the communication volume. They regroup two parts to refine them; we regroup any
number, by cutting each row and column into a group for each part.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from .pattern import Pattern

Array = np.ndarray
#: The ways in which entries can be grouped; see ``EntryGroups.partition``.
WAYS = "column", "row", "shorter"


@dataclass(frozen=True)
class Hypergraph:
    #: Nets × vertices, without the nets that no partition can cut.
    pins: sp.csr_array
    weights: Array


#: A part for each vertex; given one already, a better one.
Partitioner = Callable[[Hypergraph, Array | None], Array]


class EntryGroups:
    def __init__(self, pattern: Pattern, parts: int, shared: bool) -> None:
        self.parts, self.height, self.entries = parts, pattern.height, len(pattern.columns)
        self.nets = pattern.height + pattern.width
        rows = np.repeat(np.arange(pattern.height), np.diff(pattern.indptr))
        columns = pattern.columns.astype(np.int64)
        if shared:
            # A weightless entry on the diagonal stands for the owner of both u_i and v_i.
            missing = np.zeros(pattern.height, bool)
            missing[np.intersect1d(np.flatnonzero(np.diff(pattern.indptr)), columns)] = True
            missing[rows[rows == columns]] = False
            extra = np.flatnonzero(missing)
            rows, columns = np.concatenate([rows, extra]), np.concatenate([columns, extra])
        self.rows, self.columns = rows, columns + pattern.height

    def capacity(self, imbalance: float) -> int:
        """The most entries that a part may have."""
        return max(-(-self.entries // self.parts), int((1 + imbalance) * self.entries / self.parts))

    def partition(
        self, partitioner: Partitioner, labels: Array | None, way: str, limit: int
    ) -> Array:
        """A part for each entry, improving on ``labels`` if given.

        ``way`` says which line's group an entry joins: its "row", its "column" or the "shorter".
        Groups of over ``limit`` entries are broken up, so that balance is possible.
        """
        if labels is None:
            down, across = self.rows, self.columns
        else:
            down, across = (
                _ranks(lines * self.parts + labels) for lines in (self.rows, self.columns)
            )
            across += down.max() + 1
        if way == "shorter":
            lengths = np.bincount(np.concatenate([down, across]))
            # On a tie, the kind of line of which there are fewer, as the authors found best.
            to_row = lengths[down] + (2 * self.height > self.nets) <= lengths[across]
            groups = np.where(to_row, down, across)
        else:
            groups = down if way == "row" else across
        heavy = np.flatnonzero(np.bincount(groups)[groups] > limit)
        groups = groups.copy()
        groups[heavy] = groups.max() + 1 + np.arange(len(heavy))
        groups = (np.cumsum(np.bincount(groups) > 0) - 1)[groups]
        hypergraph = self._hypergraph(groups)
        start = None
        if labels is not None:
            start = np.empty(len(hypergraph.weights), np.int32)
            start[groups] = labels
        return partitioner(hypergraph, start)[groups]

    def refine(
        self, partitioner: Partitioner, labels: Array, ways: Iterable[str], capacity: int
    ) -> Array:
        """Regroup and improve in each of ``ways``, until a whole turn of them gains nothing."""
        best, idle = self.score(labels, capacity), 0
        for way in ways:
            tried = self.partition(partitioner, labels, way, capacity)
            score = self.score(tried, capacity)
            idle = 0 if score < best else idle + 1
            if score <= best:
                labels, best = tried, score
            if idle == len(WAYS):
                break
        return labels

    def score(self, labels: Array, capacity: int) -> tuple[int, int]:
        """The entries over capacity in the fullest part, and the volume."""
        table = _incidence(self.rows, self.columns, labels, (self.nets, self.parts))
        fullest = int(np.bincount(labels[: self.entries]).max())
        return max(0, fullest - capacity), table.nnz - int(np.count_nonzero(np.diff(table.indptr)))

    def _hypergraph(self, groups: Array) -> Hypergraph:
        count = int(groups.max()) + 1
        pins = _incidence(self.rows, self.columns, groups, (self.nets, count))
        weights = np.bincount(groups[: self.entries], minlength=count)
        return Hypergraph(pins[np.flatnonzero(np.diff(pins.indptr) > 1)], weights)


def _incidence(rows: Array, columns: Array, members: Array, shape: tuple[int, int]) -> sp.csr_array:
    nets = np.concatenate([rows, columns])
    return sp.coo_array((np.ones(len(nets), bool), (nets, np.tile(members, 2))), shape).tocsr()


def _ranks(keys: Array) -> Array:
    return np.unique(keys, return_inverse=True)[1]
