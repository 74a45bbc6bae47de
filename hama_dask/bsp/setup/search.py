"""Trying layouts on a matrix's blocks, and choosing one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, getitem
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef

from ...algebra.layout.rechunk import rechunk
from ...blocks.budget import ALWAYS_ALLOWED, require
from ...blocks.graphs import constant
from ...blocks.grid import Blocks
from ...blocks.machine import process_count
from ...errors import BudgetError, InputError
from ...kernels.sparse.ordering import SCATTERED
from ...kernels.team import team
from ...partitioning import hypergraph, schemes
from ...partitioning.census import CACHED, Census
from ...partitioning.distribution import Cost, cheapest
from ...partitioning.layout import EntryParts, Layout, cuts_by_weight, given_labels, squarest
from ...partitioning.pattern import Pattern, Renumbering, reorder
from ...partitioning.regions import grown_rows
from ...partitioning.stretches import even_cuts
from ..operator import Operator
from ..placement import default_parts, part_threads
from ..staged_graph import StagedGraph
from .by_rule import require_of_one_task, require_planning, try_rules
from .by_stretches import Cuts, try_stretches
from .source import OpenedMatrix
from .trial import WORD_BYTES, Trial

#: More parts than any cluster has cores; their bookkeeping alone would take minutes.
MOST_PARTS = 1 << 16
# A part with fewer entries spends more time meeting the others than multiplying.
_SMALLEST_PART, _SMALLEST_DENSE_PART = 1 << 17, 1 << 20
# Other layouts are tried when exchange costs this share of the work.
_WORTH_TRYING = 0.3
# For a single solve, trying more layouts seldom pays. It accepts an exchange that costs this many
# times the work, and this imbalance.
_TOLERATED = 1.5, 0.25
# Up to this many rows and columns, one task may choose the owners of free vectors for row blocks.
_SHORT = 1 << 20
# Reordering pays for itself in about this many products.
_REORDERING = 50
# Each trial of a layout passes over the matrix, so only a small one tries them all: one that has
# up to the first number of entries for each part. Up to the second in all, it is always small, and
# beyond the third never.
_SMALL_PART, _ALWAYS_SMALL, _NEVER_SMALL = 1 << 13, 1 << 15, 1 << 21
# A trial passes over empty rows and columns too. With them, it may have this many times more.
_WITH_LINES = 4


@dataclass(frozen=True)
class Request:
    """The checked arguments of ``partition``."""

    shared: bool
    parts: int | None = None
    scheme: str = "auto"
    owners: np.ndarray | Blocks | None = None
    grid: tuple[int, int] | None = None
    block_size: int | None = None
    imbalance: float = 0.03
    seed: int = 0
    #: Whether the matrix is meant for many products, so that a longer search pays.
    reuse: bool = True
    #: Where it is meant for one linear solve: the most iterations that this may take.
    maxiter: int | None = None
    #: A matrix of the same shape whose vector layouts to take. Other choices are then ignored.
    like: Operator | None = None
    #: The bytes, in all processes together, that the caller needs beside the matrix.
    reserved: float = 0
    #: The fewest parts to choose, however small the matrix.
    least_parts: int = 1

    def is_small(self, parts: int, shape: tuple[int, int], entries: int) -> bool:
        """Whether a matrix is worth a thorough search."""
        most = min(max(_ALWAYS_SMALL, parts * _SMALL_PART), _NEVER_SMALL)
        return self.reuse and entries <= most and entries + sum(shape) <= _WITH_LINES * most


class Disorder:
    """Whether a matrix should be put in a better order."""

    def __init__(self, request: Request, shape: tuple[int, int], entries: int, parts: int) -> None:
        self.request, self.lines = request, entries + shape[0]
        # Rows are cut into stretches among the parts, and again among each one's threads. Threads
        # lose so little by a poor cut that one call would not repay a better order.
        threads = part_threads(parts, entries) if request.reuse else 1
        stretches = max(parts, min(parts * threads, entries // _SMALLEST_PART))
        free = request.scheme == "auto" and request.owners is None and request.shared
        self._cut = free and stretches > 1 and not request.is_small(parts, shape, entries)
        #: Whether it could be worth taking a census to find out.
        self.possible = self._cut or shape[1] > CACHED
        #: Whether the narrowest band is worth a second search.
        self.narrow = request.reuse or stretches > 2

    def scattered(self, census: Census) -> bool:
        return census.misses > SCATTERED * self.lines

    def pays_to_mend(self, census: Census) -> bool:
        """Whether the solve is long enough, and reads miss the cache or stretches interweave."""
        most = self.request.maxiter
        steps = np.inf if most is None else min(most, census.solver_steps)
        interwoven = self._cut and census.interwoven
        return steps >= _REORDERING and (interwoven or self.scattered(census))


class Search:
    def __init__(self, source: OpenedMatrix, request: Request) -> None:
        self.source, self.request, self.shape = source, request, source.shape
        self.entries, census = source.entries, source.census
        smallest = _SMALLEST_PART if source.blocks.sparse or request.reuse else _SMALLEST_DENSE_PART
        self.parts = request.parts or max(
            request.least_parts, min(default_parts(), self.entries // smallest)
        )
        self._is_small = request.is_small(self.parts, self.shape, self.entries)
        #: The ``Renumbering``, where the matrix is scattered and a better order was found.
        self.ordering: TaskRef | None = None
        #: Whether stretches of that order make good parts.
        self.local = False
        disorder = Disorder(request, self.shape, self.entries, self.parts)
        if source.roomy and disorder.pays_to_mend(census):
            self._find_order(disorder.scattered(census), disorder.narrow)

    def _find_order(self, scattered: bool, narrow: bool) -> None:
        staged, threads = self.source.staged, part_threads(1, self.entries)
        ordering = staged.call("find-order", _reorder, threads, self.source.pattern(), narrow)
        facts = Task(None, attrgetter("found", "local"), ordering)
        [(found, self.local)] = staged.run(hold=[ordering], fetch=[facts])
        self.ordering = ordering if found and (scattered or self.local) else None

    def choose(self) -> Trial:
        request = self.request
        if isinstance(request.owners, Blocks):
            return self._given_entries(request.owners)
        if request.owners is not None:
            return self._try("given", Layout, self.parts, constant(request.owners))
        if request.scheme == "cartesian":
            return self._cartesian(request.block_size)
        if request.scheme == "hypergraph":
            return self._hypergraph()
        return {"rows": self._rows, "columns": self._columns, "auto": self._auto}[request.scheme]()

    def _auto(self) -> Trial:
        request, trials = self.request, []
        thorough = self.parts > 1 and self._is_small
        refusals = []
        for candidate in self._candidates(thorough):
            try:
                trials.append(candidate())
            except BudgetError as error:  # Another layout may share fewer lines.
                refusals.append(error)
                continue
            cost = trials[-1].cost
            enough = self._good(cost) and cost.volume <= trials[0].cost.volume and not thorough
            if self.parts == 1 or enough:
                return trials[-1]
        if not trials:
            raise refusals[0]
        simple = [t.cost.volume for t in trials if t.scheme in ("rows", "cyclic")]
        ceiling = min(simple, default=trials[0].cost.volume)
        return trials[cheapest([t.cost for t in trials], request.imbalance, ceiling)]

    def _candidates(self, thorough: bool) -> Iterator[Callable[[], Trial]]:
        """The layouts to try, with the one most likely to be good enough first."""
        source, parts, (height, width) = self.source, self.parts, self.shape
        if self.local:
            yield self._reordered_rows
        yield from (self._rows, self._columns)
        if thorough or 1 not in squarest(
            parts, self.shape
        ):  # A grid of one line is one of those two.
            yield from (partial(self._cartesian, 1, "cyclic"), partial(self._cartesian, None))
        heavy = max(self.request.imbalance * self.entries / parts, parts)
        if source.blocks.sparse and source.census.longest > heavy:
            yield lambda: self._try(
                "split rows", schemes.heavy_rows_split, self._row_counts, width, parts, heavy
            )
        # A large mesh has been reordered if need be, so its two halves are compact already.
        if source.roomy and height == width < 2**31 and (parts > 2 or width <= CACHED):
            yield partial(self._try, "grown rows", grown_rows, source.pattern(), parts)

    def _good(self, cost: Cost) -> bool:
        request = self.request
        share, imbalance = (_WORTH_TRYING, request.imbalance) if request.reuse else _TOLERATED
        work = cost.work + sum(self.shape) / self.parts
        return cost.exchange <= share * work and cost.imbalance <= imbalance

    def _hypergraph(self) -> Trial:
        if self.entries > hypergraph.MOST_ENTRIES:
            raise InputError(
                f'scheme="hypergraph" takes at most {hypergraph.MOST_ENTRIES:,} entries, but the '
                f'matrix has {self.entries:,}; use "auto"'
            )
        need = hypergraph.BYTES_AN_ENTRY * self.entries
        require_of_one_task(need, self.source.budget, 'scheme="hypergraph"')
        if self.parts == 1 or not self.entries:
            return self._rows()
        request, source, pattern = self.request, self.source, self.source.pattern()
        staged = self._branch()
        settings = constant((self.parts, request.shared, request.imbalance, request.seed))
        found = staged.call("hypergraph", _by_hypergraph, pattern, settings, constant(source.tops))
        rules = (Task(None, getitem, found, k) for k in range(len(source.refs)))
        return self._score("hypergraph", staged, staged.stage("assign-entries", rules))

    def _rows(self) -> Trial:
        """Stretches of rows. Vectors are cut alike, unless they are free and short."""
        request, (height, width) = self.request, self.shape
        free = not request.shared and request.reuse and self.parts > 1 and height + width <= _SHORT
        if self.ordering is not None and self.parts == 1:
            return self._reordered_whole()
        if free or self.ordering is not None:
            return self._try("rows", schemes.row_blocks, self._row_counts, self.parts)
        down = self.source.balanced_cuts(self.parts)
        across = down if height == width else even_cuts(width, self.parts)
        trial = try_stretches("rows", self.source, {"u": down, "v": across})
        need = WORD_BYTES * trial.cost.volume // process_count()
        require(need, max(self.source.budget, ALWAYS_ALLOWED), "exchanging between row blocks")
        return trial

    def _reordered_rows(self) -> Trial:
        staged = self.source.staged
        counts = self.source.row_counts
        order = staged.call("take-order", attrgetter("rows"), self.ordering)
        cuts = Task(None, _ordered_cuts, counts, order, self.parts)
        [found] = staged.run([order], [cuts])
        return try_stretches(
            "reordered rows", self.source, {"u": found, "v": found}, {"u": order, "v": order}
        )

    def _reordered_whole(self) -> Trial:
        staged, (height, width) = self.source.staged, self.shape
        down = across = staged.call("take-order", attrgetter("rows"), self.ordering)
        if height != width:
            across = staged.call("take-order", attrgetter("columns"), self.ordering)
        staged.run(list({down.key: down, across.key: across}.values()))
        cuts: Cuts = {"u": np.array([0, height]), "v": np.array([0, width])}
        return try_stretches("rows", self.source, cuts, {"u": down, "v": across})

    def _columns(self) -> Trial:
        return self._try("columns", schemes.column_blocks, self._column_counts, self.parts)

    def _cartesian(self, block_size: int | None, name: str = "cartesian") -> Trial:
        grid = self.request.grid or squarest(self.parts, self.shape)
        arguments = self._row_counts, self._column_counts, grid, block_size
        return self._try(name, schemes.cartesian_blocks, *arguments)

    def _given_entries(self, owners: Blocks) -> Trial:
        source, staged = self.source, self._branch()
        owners = rechunk(owners, source.blocks.chunks)
        staged.include(owners.graph)
        theirs = [owners.ref(i, 0) for i in range(len(source.refs))]
        labels = staged.stage("check-owners", source.each_block(given_labels, theirs, source.tops))
        highest = partial(np.max, initial=0)
        needed = 1 + int(max(staged.run(labels, [Task(None, highest, ref) for ref in labels])))
        parts = count_parts(self.request.parts, needed)
        rules = staged.stage("assign-entries", (Task(None, EntryParts, parts, r) for r in labels))
        return self._score("given", staged, rules)

    def _try(self, scheme: str, make: Callable[..., Layout], *arguments: Any) -> Trial:
        staged = self._branch()
        rule = staged.call("lay-out", make, *arguments)
        return self._score(scheme, staged, [rule] * len(self.source.refs))

    def _score(self, scheme: str, staged: StagedGraph, rules: list[TaskRef]) -> Trial:
        return try_rules(scheme, self.source, staged, rules, self.request.shared, self.ordering)

    def _branch(self) -> StagedGraph:
        """A staged graph for a layout by rule, if one task could plan it at all."""
        require_planning(self.shape, self.source.budget)
        return self.source.staged.branch()

    @property
    def _row_counts(self) -> TaskRef:
        require_planning(self.shape, self.source.budget)
        return self.source.row_counts

    @property
    def _column_counts(self) -> TaskRef:
        require_planning(self.shape, self.source.budget)
        return self.source.column_counts


def _reorder(threads: int, pattern: Pattern, narrow: bool) -> Renumbering:
    with team(threads):
        return reorder(pattern, narrow)


def _ordered_cuts(row_counts: np.ndarray, order: np.ndarray, parts: int) -> np.ndarray:
    return cuts_by_weight(row_counts.take(order), parts)


def _by_hypergraph(
    pattern: Pattern, settings: tuple[Any, ...], tops: list[int]
) -> list[EntryParts]:
    """The part of each entry, for each block of rows."""
    labels = hypergraph.partitioned(pattern, *settings)
    return [EntryParts(settings[0], some) for some in np.split(labels, pattern.indptr[tops[1:]])]


def count_parts(asked: int | None, needed: int) -> int:
    """The number of parts, where the caller's owners name ``needed`` of them."""
    if needed > (asked or MOST_PARTS):
        limit = f"parts is {asked}" if asked else f"the limit is {MOST_PARTS:,}"
        raise InputError(f"owners names {needed:,} parts, but {limit}")
    return asked or needed
