"""Nested dissection (George, 1973) by multilevel separators (Hendrickson and Rothberg, 1998).

We depart from the usual method in coarsening only once. A domain is a range of a list on every
level, and a coarse vertex belongs to the domain that has its seed. So no subgraph is ever copied,
and a round of cuts costs two light passes over the vertices, and work along the separators.
"""

from typing import NamedTuple

import numpy as np

from ..kernels.ordering import quotient, rings, separators
from ..kernels.team import launch
from .graph import Groups, Weighted
from .ordering_tree import Limit

Array = np.ndarray

#: A larger domain is cut, so that each leaf is ordered in cache, and many at once.
LEAF_VERTICES = 16_000
# A smaller one is cut if the separator beside it has this many unknowns: the flops that are then
# saved outweigh the time. Minimum fill is as good as dissection on the very smallest.
_COSTLY_SEPARATOR, _LEAST_VERTICES = 170, 200
# The first separators are found on the coarsest level that has this many vertices in each domain.
_COARSEST = 50
# So many are tried there. On each finer level, one is kept for each _WEIGHT_PER_TRIAL unknowns in
# the separator, so that the effort follows the flops at stake.
_TRIALS, _WEIGHT_PER_TRIAL = 6, 3000
# A round cuts the domains within this factor of the largest, which can start on the same level.
_ROUND_SPREAD = 3
# Moves are told apart down to this fraction of a level's mean weight.
_RESOLUTION = 8
# A search for a better separator pays where its cube is this many times the edges to be searched.
_FLOPS_PER_SEARCHED_EDGE = 300


class Dissection(NamedTuple):
    """The vertices of each domain that is left whole, and of each separator."""

    leaves: list[Array]
    separators: list[Array]
    depths: list[int]  # of each separator; the first has 0


class _Coarsening(NamedTuple):
    graph: Weighted
    groups: Array  # each vertex's on the next coarser level
    leaders: Array  # each vertex's on the next finer level
    seeds: Array  # the vertex of the finest level that stands for each
    listed: Array  # the vertices, domain by domain


class _Domain(NamedTuple):
    ranges: Array  # in each level's list
    depth: int

    @property
    def size(self) -> int:
        return int(self.ranges[0, 1] - self.ranges[0, 0])


def dissected(graph: Weighted, limit: Limit) -> Dissection:
    """Raises :class:`TooMuchFill` once the separators alone would pass the limit."""
    cutter = _Cutter(graph, limit.tallest)
    listed, result, entries = cutter.levels[0].listed, Dissection([], [], []), 0
    pending = [_Domain(np.array([[0, level.graph.size] for level in cutter.levels]), 0)]
    while pending:
        least = max(domain.size for domain in pending) / _ROUND_SPREAD
        domains = [domain for domain in pending if domain.size >= least]
        pending = [domain for domain in pending if domain.size < least]
        for domain, cut, bounds in zip(domains, *cutter.cut(domains), strict=True):
            if cut["cost"] >= separators.LOPSIDED:
                result.leaves.append(listed[slice(*domain.ranges[0])])
                continue
            result.separators.append(listed[slice(*bounds[0, 2:])])
            result.depths.append(domain.depth)
            entries += int(cut["separator"]) ** 2 // 2
            limit.check(entries, int(cut["separator"]))
            for ranges in bounds[:, :2], bounds[:, 1:3]:
                side = _Domain(ranges, domain.depth + 1)
                if side.size > _largest_leaf(cut["separator"]):
                    pending.append(side)
                else:
                    result.leaves.append(listed[slice(*ranges[0])])
    return result


def _largest_leaf(separator: int) -> int:
    if separator == 0:  # Parts that were apart already have shown nothing of their own separators.
        return LEAF_VERTICES // 4
    return _LEAST_VERTICES if separator > _COSTLY_SEPARATOR else LEAF_VERTICES


def _coarsened(graph: Weighted) -> list[_Coarsening]:
    levels: list[_Coarsening] = []
    leaders = seeds = np.arange(graph.size, dtype=np.uint32)
    while True:
        listed = np.arange(graph.size, dtype=np.uint32)
        if graph.size < 3 * _COARSEST:
            return [*levels, _Coarsening(graph, listed, leaders, seeds, listed)]
        groups = _aggregates(graph)
        levels.append(_Coarsening(graph, groups.of_vertex, leaders, seeds, listed))
        graph, leaders = graph.contracted(groups), groups.leaders
        seeds = seeds.take(leaders)


def _aggregates(graph: Weighted) -> Groups:
    leaders = np.full(graph.size, quotient.NOWHERE, np.uint32)
    quotient.aggregate(graph.starts, graph.neighbours, graph.strengths, leaders)
    return Groups.following(leaders)


class _Cutter:
    """Cuts domains in two, a round at a time."""

    def __init__(self, graph: Weighted, most_weight: float) -> None:
        self.levels, self._most_weight = _coarsened(graph), most_weight
        # For each level, a row for each trial. Few are needed on the large levels.
        self._labels = [np.zeros((1, level.graph.size), np.uint32) for level in self.levels]
        self._total_weight = int(self.levels[-1].graph.weights.sum())
        self._random = np.random.default_rng(0)
        self._next_label = 1
        # A regular grid is best cut along a diagonal front, which only the finest level shows. So
        # each level is searched too, from the far end that the last search found. That is costly,
        # and ends with the first round in which it wins nothing.
        self._searches_every_level = True

    def cut(self, domains: list[_Domain]) -> tuple[Array, Array]:
        """Each domain's best trial, and on each level the bounds of its sides and separator."""
        ranges = np.array([domain.ranges for domain in domains])
        count = len(domains)
        smallest = (ranges[..., 1] - ranges[..., 0]).min(0)
        coarsest = max(np.flatnonzero(smallest >= _COARSEST), default=0)
        first, last = np.hsplit(ranges[:, coarsest], 2)
        starts = self.levels[coarsest].listed[self._random.integers(first, last, (count, _TRIALS))]
        sources = np.full((count, _TRIALS), -1)
        for number in range(coarsest, -1, -1):
            trials = self._try(number, ranges[:, number], sources, starts)
            ranks = np.argsort(trials["cost"], axis=1, kind="stable")
            best = trials[np.arange(count), ranks[:, 0]]
            weight = best["separator"].max()
            is_likely_refused = weight > self._most_weight
            kept = 1 if is_likely_refused else np.clip(weight // _WEIGHT_PER_TRIAL, 1, _TRIALS)
            sources, starts = ranks[:, :kept], self.levels[number].leaders[trials["end"][:, :1]]
            if number and self._is_worth_searching(number - 1, ranges, best):
                sources = np.c_[np.full(count, -1), sources]
        self._searches_every_level &= bool((best["source"] < 0).any())
        self._next_label += 3 * len(domains)
        return best, self._split(best, ranges)

    def _is_worth_searching(self, number: int, ranges: Array, best: Array) -> bool:
        graph = self.levels[number].graph
        edges = len(graph.neighbours) * np.diff(ranges[:, number]).sum() / graph.size
        flops = (best["separator"].astype(float) ** 3).sum()
        return self._searches_every_level and flops > _FLOPS_PER_SEARCHED_EDGE * edges

    def _try(self, number: int, ranges: Array, sources: Array, starts: Array) -> Array:
        """On one level, a trial for each domain and source."""
        level, coarser = self.levels[number], min(number + 1, len(self.levels) - 1)
        (count, rows), size = sources.shape, level.graph.size
        domains, first, last = np.arange(count)[:, None], ranges[:, :1], ranges[:, 1:]
        trials = np.zeros((count, rows), separators.TRIAL)
        trials["first"], trials["last"], trials["row"] = first, last, np.arange(rows)
        trials["label"] = self._next_label + 3 * domains
        trials["source"], trials["start"], trials["needs_end"] = sources, starts, number > 0
        trials["heads"] = size + separators.BUCKETS * domains
        trials["shift"] = (self._total_weight // (_RESOLUTION * size)).bit_length()
        if len(self._labels[number]) < rows:
            self._labels[number] = np.zeros((rows, size), np.uint32)
        links = np.empty((rows, size + separators.BUCKETS * count), rings.LINK)
        launch(
            separators.separate, trials.size, trials.ravel(), *level.graph[:3], level.listed,
            level.groups, self._labels[coarser], self._labels[number],
            links, np.empty((rows, size), np.int32), np.empty((2, rows, size), np.uint32),
        )  # fmt: skip
        return trials

    def _split(self, best: Array, ranges: Array) -> Array:
        bounds = np.empty((len(self.levels), len(best), 4), np.int64)
        bounds[..., ::3] = ranges.transpose(1, 0, 2)
        labels, spare = self._labels[0], np.empty_like(self.levels[0].listed)
        for level, own in zip(self.levels, bounds, strict=True):
            launch(separators.split, len(best), best, labels, level.seeds, level.listed, spare, own)
        return bounds.transpose(1, 0, 2)
