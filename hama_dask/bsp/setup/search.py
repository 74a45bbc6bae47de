"""Trying layouts on a matrix's blocks, and choosing one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter, getitem
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef
from dask.utils import format_bytes

from ...algebra.rechunk import rechunk
from ...blocks.budget import budget, holding_room
from ...blocks.graphs import Node, constant
from ...blocks.grid import Blocks, spans, stored_bytes
from ...blocks.machine import thread_count
from ...errors import BudgetError, InputError
from ...kernels.blocks import cut
from ...kernels.ordering import SCATTERED, inverse
from ...partitioning import hypergraph, schemes
from ...partitioning.distribution import Cost, cheapest, distribute
from ...partitioning.layout import Labels, Layout, given_labels, squarest
from ...partitioning.pattern import Ordering, Pattern, reorder
from ...partitioning.propagation import grown_rows, propagated
from ...partitioning.schemes import Survey
from ...partitioning.sharing import Footprint, footprints, unite
from ...shuffle.park import park
from ...space import Side
from ..flow import Flow
from ..operator import Operator
from ..part import Part
from ..placement import assign, worker_threads

#: More parts than any cluster has cores; their bookkeeping alone would take minutes.
MOST_PARTS = 1 << 16
# A part with fewer entries spends more time meeting the others than multiplying.
_SMALLEST_PART = 1 << 17
# Other layouts are tried when exchange costs this share of the work, or trying is this cheap.
_WORTH_TRYING, _CHEAP = 0.3, 1 << 19
# One solve must win the trials back by itself, so it puts up with this exchange and imbalance.
_TOLERATED = 1.5, 0.25
# Bytes for each row or column that a part holds.
_PLANNING = 32
# Reordering pays for itself in about this many products.
_REORDERING = 50
# Refining takes a few microseconds an entry, on one thread.
_MOST_REFINED = 1 << 21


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


@dataclass(frozen=True)
class Trial:
    scheme: str
    cost: Cost
    #: The entries of each part.
    loads: list[int]
    #: Holds each block's rule, and the ``Distribution``.
    flow: Flow
    rules: list[TaskRef]
    distribution: TaskRef


class Search:
    def __init__(self, blocks: Blocks, request: Request) -> None:
        self.request, self.budget = request, budget()
        _require_planning(2 * max(blocks.shape), blocks.shape, self.budget)
        held = self._open(blocks)
        surveys = (
            Task(None, Survey.of, *block) for block in zip(self.refs, self.tops, strict=True)
        )
        self.survey = self.flow.fold("survey", Survey.join, surveys)
        facts = Task(None, attrgetter("entries", "longest", "misses", "solver_steps"), self.survey)
        [(self.entries, self.longest, misses, steps)] = self.flow.run(
            hold=[*held, self.survey], fetch=[facts]
        )
        self.parts = request.parts or max(1, min(thread_count(), self.entries // _SMALLEST_PART))
        #: What a product, or a trial, passes over: the entries and both vectors.
        self.size = self.entries + sum(blocks.shape)
        self.nbytes = stored_bytes(
            blocks.shape, blocks.dtype, self.entries if blocks.sparse else None
        )
        #: Whether one process has room to gather the pattern, and to encode its parts whole.
        self.roomy = blocks.sparse and 4 * self.nbytes + 40 * sum(blocks.shape) < self.budget
        brief = request.maxiter is not None and min(request.maxiter, steps) < _REORDERING
        scattered = misses > SCATTERED * (self.entries + blocks.shape[0])
        self.reordered = self.roomy and not brief and scattered and request.like is None
        self.ordering: Node = constant(Ordering())
        self.local = self.scored = False
        if self.reordered:
            self.ordering = self.flow.call("find-order", reorder, self._pattern())
            local = Task(None, getattr, self.ordering, "local")
            [self.local] = self.flow.run(hold=[self.ordering], fetch=[local])

    def _open(self, blocks: Blocks) -> list[TaskRef]:
        """Several passes follow. Gives the tasks to hold, so that blocks are made only once."""
        fits = 4 * blocks.nbytes < self.budget
        parking = not fits and not blocks.steady and not holding_room(blocks.nbytes)
        self.blocks = blocks = park(blocks) if parking else blocks
        self.flow, self.tops = Flow(blocks.graph), blocks.edges[0][:-1]
        self.refs = [blocks.ref(i, 0) for i in range(blocks.grid[0])]
        if blocks.whole is not None and self.flow.client is not None:
            # Sent where row blocks will want them, rather than wherever is idle.
            homes = assign([()] * len(self.refs), worker_threads(self.flow.client))
            cuts = (
                constant(cut(blocks.whole, rows, slice(0, blocks.shape[1])))
                for rows in spans(blocks.chunks[0])
            )
            self.refs = self.flow.stage("send-block", cuts, homes)
        if parking:
            return [
                ref
                for name in blocks.graph.dependencies[blocks.name]
                for ref in self.flow.refs(name)
            ]
        return self.refs if fits else []

    def choose(self) -> Trial:
        request = self.request
        if request.like is not None:
            return self._like(request.like)
        if isinstance(request.owners, Blocks):
            return self._given_entries(request.owners)
        if request.owners is not None:
            return self._try("given", Layout, self.parts, constant(request.owners))
        if request.scheme == "cartesian":
            return self._cartesian(request.block_size)
        if request.scheme == "hypergraph":
            return self._hypergraph()
        return {"rows": self._rows, "columns": self._columns, "auto": self._auto}[request.scheme]()

    def _like(self, like: Operator) -> Trial:
        """Each row goes to the part of ``like`` that owns its entry of u."""
        flow, owners, orders = self.flow.branch(like.flow.graph), [], []
        for side in like.view.side("u"), like.view.side("v"):
            outline = like.outlines[side]
            owned = (Task(None, _owned, part, side) for part in like.parts)
            order = None
            if not outline.direct:
                order = flow.call("take-order", np.concatenate, List(*flow.stage("owned", owned)))
            owners.append(flow.call("take-owners", _owners, constant(outline.sizes), order))
            orders.append(order)
        self.ordering = Task(None, Ordering, *orders)
        self.reordered = like.reordered
        rule = flow.call("lay-out", Layout, len(like.parts), owners[0])
        return self._score("like", flow, [rule] * len(self.refs), owners)

    def _auto(self) -> Trial:
        request, trials = self.request, []
        thorough = self.parts > 1 and request.reuse and self.size < _CHEAP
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
        plain = [t.cost.volume for t in trials if t.scheme in ("rows", "cyclic")]
        ceiling = min(plain, default=trials[0].cost.volume)
        best = trials[cheapest([t.cost for t in trials], request.imbalance, ceiling)]
        if self._good(best.cost) or not self._refinable:
            return best
        pair = best, self._label_entries("refined", propagated)
        return pair[cheapest([t.cost for t in pair], request.imbalance, ceiling)]

    @property
    def _refinable(self) -> bool:
        """Refining costs thousands of products, which only small parts' exchange makes up for."""
        if not (self.request.reuse and self.blocks.sparse):
            return False
        most = min(_MOST_REFINED, self.budget // 200)
        return 0 < self.entries <= min(most, self.parts * _SMALLEST_PART) and self.size <= 2 * most

    def _candidates(self, thorough: bool) -> Iterator[Callable[[], Trial]]:
        """The likeliest first."""
        parts, (height, width) = self.parts, self.blocks.shape
        if self.local:
            order = Task(None, getattr, self.ordering, "rows")
            yield partial(
                self._try, "reordered rows", schemes.row_blocks, self.survey, parts, order
            )
        yield from (self._rows, self._columns)
        if thorough or 1 not in squarest(parts, (height, width)):  # Else they are the two above.
            yield from (partial(self._cartesian, 1, "cyclic"), partial(self._cartesian, None))
        heavy = max(self.request.imbalance * self.entries / parts, parts)
        if self.blocks.sparse and self.longest > heavy:
            yield partial(
                self._try, "split rows", schemes.heavy_rows_split, self.survey, width, parts, heavy
            )
        if self.roomy and height == width < 2**31 and parts > 2:
            yield partial(self._try, "grown rows", grown_rows, self._pattern(), parts)

    def _good(self, cost: Cost) -> bool:
        request = self.request
        share, imbalance = (_WORTH_TRYING, request.imbalance) if request.reuse else _TOLERATED
        work = cost.work + sum(self.blocks.shape) / self.parts
        return cost.exchange <= share * work and cost.imbalance <= imbalance

    def _hypergraph(self) -> Trial:
        if self.entries > hypergraph.MOST_ENTRIES:
            raise InputError(
                f'scheme="hypergraph" takes at most {hypergraph.MOST_ENTRIES:,} entries, but the '
                f'matrix has {self.entries:,}; use "auto"'
            )
        _require(hypergraph.BYTES_AN_ENTRY * self.entries, self.budget, 'scheme="hypergraph"')
        if self.parts == 1 or not self.entries:
            return self._rows()
        return self._label_entries("hypergraph", hypergraph.partitioned)

    def _label_entries(self, scheme: str, method: Callable[..., np.ndarray]) -> Trial:
        """A method that gathers the pattern on one worker, and gives each entry a part."""
        request, pattern = self.request, self._pattern()
        flow = self.flow.branch()
        settings = self.parts, request.shared, request.imbalance, request.seed
        found = flow.call(
            scheme, _by_block, method, pattern, constant(settings), constant(self.tops)
        )
        rules = flow.stage(
            "assign-entries", (Task(None, getitem, found, k) for k in range(len(self.refs)))
        )
        return self._score(scheme, flow, rules)

    def _rows(self) -> Trial:
        return self._try("rows", schemes.row_blocks, self.survey, self.parts)

    def _columns(self) -> Trial:
        return self._try("columns", schemes.column_blocks, self._column_counts, self.parts)

    def _cartesian(self, block_size: int | None, name: str = "cartesian") -> Trial:
        grid = self.request.grid or squarest(self.parts, self.blocks.shape)
        arguments = self.survey, self._column_counts, grid, block_size
        return self._try(name, schemes.cartesian_blocks, *arguments)

    def _given_entries(self, owners: Blocks) -> Trial:
        owners = rechunk(owners, self.blocks.chunks)
        flow = self.flow.branch(owners.graph)
        labels = flow.stage(
            "check-owners",
            (
                Task(None, given_labels, ref, owners.ref(i, 0), top)
                for i, (ref, top) in enumerate(zip(self.refs, self.tops, strict=True))
            ),
        )
        highest = partial(np.max, initial=0)
        needed = 1 + int(max(flow.run(labels, [Task(None, highest, ref) for ref in labels])))
        parts = count_parts(self.request.parts, needed)
        return self._score(
            "given",
            flow,
            flow.stage("assign-entries", (Task(None, Labels, parts, ref) for ref in labels)),
        )

    def _try(self, scheme: str, make: Callable[..., Layout], *arguments: Any) -> Trial:
        flow = self.flow.branch()
        return self._score(scheme, flow, [flow.call("lay-out", make, *arguments)] * len(self.refs))

    def _score(
        self, scheme: str, flow: Flow, rules: list[TaskRef], owners: Sequence[Node] = ()
    ) -> Trial:
        shape = self.blocks.shape
        per_block = zip(self.refs, self.tops, rules, strict=True)
        nodes = (Task(None, footprints, *arguments) for arguments in per_block)
        prints = flow.fold("score-layout", partial(_unite, shape, self.budget), nodes)
        found = flow.call(
            "distribute-vectors",
            distribute,
            prints,
            rules[0],
            shape,
            self.request.shared,
            List(*owners),
        )
        held = list({ref.key: ref for ref in rules}.values())
        # Short of room, only the first is kept; another is made again if it is chosen.
        held += [found] if self.roomy or not self.scored else []
        self.scored = True
        [(cost, loads)] = flow.run(held, [Task(None, attrgetter("cost", "loads"), found)])
        return Trial(scheme, cost, loads, flow, rules, found)

    @cached_property
    def _column_counts(self) -> TaskRef:
        counts = self.flow.fold("count-columns", sum, self._each_block(schemes.column_counts))
        self.flow.run(hold=[counts])
        return counts

    def _pattern(self) -> Node:
        strips = self.flow.stage("take-pattern", self._each_block(Pattern.of))
        return Task(None, Pattern.join, List(*strips))

    def _each_block(self, function: Callable[..., Any]) -> list[Task]:
        return [Task(None, function, ref) for ref in self.refs]


def _owned(part: Part, side: Side) -> np.ndarray:
    return part.halo(side).owned


def _owners(sizes: list[int], order: np.ndarray | None) -> np.ndarray:
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return owners if order is None else owners[inverse(order)]


def _unite(
    shape: tuple[int, int], limit: int, groups: list[dict[int, Footprint]]
) -> dict[int, Footprint]:
    united = unite(shape[1], groups)
    _require_planning(sum(len(f.rows) + len(f.columns) for f in united.values()), shape, limit)
    return united


def _require_planning(lines: int, shape: tuple[int, int], limit: int) -> None:
    """One task distributes the vectors. ``lines`` counts each row and column once for each part."""
    what = f"planning the vectors of a {shape[0]:,} × {shape[1]:,} matrix"
    _require(_PLANNING * lines, max(limit, 16 << 20), what)


def _require(need: int, limit: int, what: str) -> None:
    if need > limit:
        raise BudgetError(
            f"{what} needs {format_bytes(need)}, but the budget (hama.memory) is "
            f"{format_bytes(limit)}. One process does this, so more workers will not help"
        )


def _by_block(
    method: Callable[..., np.ndarray], pattern: Pattern, settings: tuple[Any, ...], tops: list[int]
) -> list[Labels]:
    labels = method(pattern, *settings)
    return [Labels(settings[0], some) for some in np.split(labels, pattern.indptr[tops[1:]])]


def count_parts(asked: int | None, needed: int) -> int:
    """The number of parts, where the caller's owners name ``needed`` of them."""
    if needed > (asked or MOST_PARTS):
        limit = f"parts is {asked}" if asked else f"the limit is {MOST_PARTS:,}"
        raise InputError(f"owners names {needed:,} parts, but {limit}")
    return asked or needed
