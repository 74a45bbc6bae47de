"""An order of a graph's vertices, with its elimination tree and column counts."""

from typing import NamedTuple

import numpy as np

from ..kernels.ordering import minimum_fill, quotient, rings, tree
from .graph import Weighted

Array = np.ndarray

# Entries of lists that are visited between returns to Python, which heeds Ctrl-C: about 50 ms.
_SLICE = 1 << 22
# At first, a variable sleeps if its list is longer than this, and this many times the mean.
_LONG_LIST, _LONG_OVER_MEAN = 48, 3
# Once the columns are that tall, or only sleepers are left, the bound grows by this factor.
_SLEEP_FACTOR = 3
_NEVER = 2**62


class TooMuchFill(Exception):
    """L would pass a limit: it has at least about ``entries``, and a column of ``height``."""

    def __init__(self, entries: float, height: int) -> None:
        super().__init__(entries, height)
        self.entries, self.height = entries, height


class Limit(NamedTuple):
    """The most entries that L may have: in all, and in one column."""

    entries: float = np.inf
    height: float = np.inf

    @property
    def tallest(self) -> float:
        """The tallest column that both allow, since its rows are a clique."""
        return min(self.height, (2 * self.entries) ** 0.5)

    def check(self, entries: float, height: int) -> None:
        if entries > self.entries or height > self.height:
            raise TooMuchFill(entries, height)


NO_LIMIT = Limit()


class Tree(NamedTuple):
    """Each array goes by position in the order."""

    sequence: Array  # uint32: the vertex
    parents: Array  # int32: a later position, or -1
    heights: Array  # int32: the rows of L in the vertex's first column

    @classmethod
    def empty(cls, size: int) -> "Tree":
        return cls(np.empty(size, np.uint32), np.empty(size, np.int32), np.empty(size, np.int32))

    def flops(self, weights: Array) -> float:
        """About the sum of the squares of the column counts, given the vertices' weights."""
        widths = weights.take(self.sequence)
        return float((widths * (self.heights - (widths - 1) / 2) ** 2).sum())

    def place(self, first: int, part: "Tree", vertices: Array, shift: int) -> None:
        """Put a part's tree in, from position ``first``. Its parents move on by ``shift``."""
        where = slice(first, first + len(part.sequence))
        self.sequence[where], self.heights[where] = vertices.take(part.sequence), part.heights
        self.parents[where] = np.where(part.parents < 0, -1, part.parents + shift)

    def append_rows(
        self, graph: Weighted, positions: Array, first: int, growth: float, credit: float
    ) -> bool:
        """Complete the tree from ``first`` on, unless that takes too much fill."""
        reached = np.zeros(graph.size, np.uint32)
        return tree.append_rows(
            graph.starts, graph.neighbours, graph.weights, self.sequence, positions,
            first, growth, credit, self.parents, self.heights, reached,
        )  # fmt: skip


class Patch(NamedTuple):
    """Some vertices of a graph, followed by their halo: their other neighbours."""

    starts: Array
    neighbours: Array
    halo: Array  # its places

    @classmethod
    def of(
        cls, graph: Weighted, vertices: Array, places: Array, first: int, outside: range
    ) -> "Patch":
        """``vertices`` have the places from ``first`` on, and their halo has places ``outside``."""
        size = len(vertices)
        edges = int((graph.starts[1:][vertices] - graph.starts[vertices]).sum())
        most_halo = min(edges, len(outside))
        starts = np.zeros(size + most_halo + 2, np.int64)
        neighbours = np.empty((2 if outside else 1) * edges + 1, np.uint32)
        halo, last_rows = np.empty((2, most_halo), np.int32)
        count = quotient.take_with_halo(
            graph.starts, graph.neighbours, vertices, places, first, outside.start,
            np.zeros(len(outside), np.int32), halo, last_rows, starts, neighbours,
        )  # fmt: skip
        return cls(
            starts[: count + 1].copy(), neighbours[: starts[count]].copy(), halo[: count - size]
        )


class Elimination:
    """The elimination of a patch by approximate minimum fill."""

    def __init__(self, patch: Patch, weights: Array, stages: Array, limit: Limit) -> None:
        size = len(weights)
        self._bottom = len(patch.neighbours)
        # The variables' lists come first. The elements' follow, and never hold more than those did.
        self._pool = np.empty(2 * (self._bottom + size + 2), np.uint32)
        self._pool[: self._bottom] = patch.neighbours
        self._weights, self._limit = weights, limit
        self._nodes = _on_cache_lines(size, minimum_fill.NODE)
        self._links = np.empty(size + minimum_fill.BUCKETS, rings.LINK)
        self._table = np.empty(8 * size + 8, np.uint32)
        self._progress = np.zeros(1, minimum_fill.PROGRESS)
        self._state = self._progress[0]
        self._state["remaining"], self._state["top"] = weights.sum(), self._bottom
        self._tree = Tree.empty(size)
        minimum_fill.load(patch.starts, self._pool, weights, stages, self._nodes, self._links)
        self._state["alarm"] = _NEVER
        longest = max(_LONG_LIST, _LONG_OVER_MEAN * self._bottom // max(size, 1))
        if np.diff(patch.starts).max(initial=0) > _SLEEP_FACTOR * longest:
            self._put_to_sleep(longest)

    def _put_to_sleep(self, longest: int) -> None:
        sleepers = minimum_fill.put_to_sleep(self._nodes, longest)
        self._state["alarm"] = longest if sleepers else _NEVER

    def _open(self, stage: int) -> None:
        self._state["waiting"] = minimum_fill.open_stage(self._nodes, self._links, stage)
        self._state["lowest"] = 0

    def run(self, stage: int, most_work: float = np.inf) -> bool:
        """Eliminate a stage, or go on with it. Returns whether it is done."""
        state = self._state
        if not state["waiting"]:
            self._open(stage)
        while state["waiting"] and most_work > 0:
            if state["tallest"] > state["alarm"] or state["lowest"] == minimum_fill.BUCKETS:
                sequence, remaining = self.tree.sequence, int(state["remaining"])
                minimum_fill.wake(self._nodes, self._pool, sequence, self._bottom, remaining)
                self._put_to_sleep(_SLEEP_FACTOR * int(max(state["alarm"], state["tallest"])))
                self._open(stage)
            if state["top"] + len(self._nodes) >= len(self._pool):
                sequence = self.tree.sequence
                state["top"] = minimum_fill.compact(self._nodes, self._pool, sequence, self._bottom)
            most_work -= minimum_fill.eliminate(
                self._nodes, self._links, self._pool, self._table, self._weights, self._progress,
                int(min(most_work, _SLICE)), *self._tree,
            )  # fmt: skip
            self._limit.check(self.least_entries, int(state["tallest"]))
        return not state["waiting"]

    @property
    def least_entries(self) -> int:
        """A lower bound for all of L: the rows of any column are a clique."""
        return max(int(self._state["entries"]), int(self._state["tallest"]) ** 2 // 2)

    @property
    def tree(self) -> Tree:
        """Of the vertices that have been eliminated."""
        return Tree(*(array[: self._state["eliminated"]] for array in self._tree))


def _on_cache_lines(size: int, dtype: np.dtype) -> Array:
    room = np.zeros((size + 1) * dtype.itemsize, np.uint8)
    start = -room.ctypes.data % dtype.itemsize
    return room[start : start + size * dtype.itemsize].view(dtype)


def whole_elimination(graph: Weighted) -> Elimination:
    """The elimination of all of a graph as stage 0."""
    vertices = np.arange(graph.size, dtype=np.uint32)
    patch = Patch.of(graph, vertices, vertices, 0, range(0))
    return Elimination(patch, graph.weights, np.zeros(graph.size, np.int32), NO_LIMIT)
