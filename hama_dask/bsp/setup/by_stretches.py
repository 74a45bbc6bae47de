"""Set-up of row blocks, with no central stage.

Each part finds the columns that it borrows, and works out their owners from the cuts. Lenders hear
of that in the same shuffle that brings them their rows.

A reordered matrix is first permuted, and then laid out in the same way. Only then is an array as
long as a vector needed: the order itself.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import getitem

import numpy as np
import scipy.sparse as sp
from dask.task_spec import Task, TaskRef

from ...blocks.graphs import Node, Stages, constant
from ...blocks.ranges import overlaps, spans
from ...kernels.sparse.csr import Block, index_dtype, row_slice
from ...kernels.sparse.ordering import inverse, permuted_rows
from ...kernels.sparse.routing import Parcel
from ...kernels.team import team
from ...kernels.vector.elementwise import counting
from ...operators.vector import Side
from ...partitioning.plan import Halo, Numbering, Outline
from ...partitioning.selection import Selection
from ...partitioning.stretches import Borrowing, stretch_cost
from ..part import Part
from ..placement import part_threads
from .assembly import Recipe, assemble_stretch
from .plain_part import PlainPart
from .source import OpenedMatrix, RowBlocks
from .trial import SIDES, Blueprint, Trial

Array = np.ndarray
Cuts = dict[Side, Array]
#: For the sides that are reordered: a task that gives the order.
Orders = dict[Side, TaskRef]


def try_stretches(
    scheme: str, source: OpenedMatrix, cuts: Cuts, orders: Orders | None = None
) -> Trial:
    """Score the layout in which parts own the ``cuts`` of each vector, taken in its order."""
    rows = _permuted(source, cuts["u"], orders) if orders else source.rows
    staged, owned = rows.staged.branch(), spans(np.diff(cuts["v"]).tolist())
    shares = _shares(rows.boundaries, cuts["u"])
    stages, found = Stages(), [list[Node]() for _ in owned]
    if len(owned) > 1:
        for ref, own in zip(rows.refs, shares, strict=True):
            asked = constant({p: (span, owned[p]) for p, span in own.items()})
            borrowings = stages.add("find-borrowed", Task(None, _borrowings, ref, asked))
            for p in own:
                found[p].append(Task(None, getitem, borrowings, p))
    nothing = constant(Borrowing(np.empty(0, np.int32), source.entries * (len(owned) == 1)))
    lenders = stages.add("cuts", constant(cuts["v"]))
    joined = [
        stages.reduce(("take-borrowed", "join-borrowed"), some or [nothing], Borrowing.join)
        for some in found
    ]
    staged.add_layers(stages)
    borrowed = staged.stage("plan-exchange", (Task(None, _by_lender, b, lenders) for b in joined))
    held = [*borrowed, *(rows.refs if orders else ())]
    loads, words = zip(*staged.run(held, [Task(None, _counts, b) for b in borrowed]), strict=True)
    views = bool(orders) or source.blocks.in_memory
    facts = (
        replace(rows, staged=staged),
        cuts,
        orders or {},
        borrowed,
        list(map(list, words)),
        views,
    )
    return _Stretches(scheme, stretch_cost(loads, words), list(loads), staged, bool(orders), *facts)


@dataclass(frozen=True)
class _Stretches(Trial):
    rows: RowBlocks
    cuts: Cuts
    orders: Orders
    #: For each part: its load and the ``Selection`` that it borrows, and the parts that lend that.
    borrowed: list[TaskRef]
    lenders: list[list[int]]
    views: bool

    def blueprint(self, recipes: list[Recipe], chunks: dict[Side, tuple[int, ...]]) -> Blueprint:
        borrowers, alone = ([list[int]() for _ in recipes] for _ in range(2))
        for p, lenders in enumerate(self.lenders):
            for q in lenders:
                borrowers[q].append(p)
        pairs = zip(self.borrowed, self.lenders, strict=True)
        senders = [Task(None, _requests, borrowed) for borrowed, lenders in pairs if lenders]
        shares = zip(self.rows.refs, _shares(self.rows.boundaries, self.cuts["u"]), strict=True)
        senders += [Task(None, _rows, ref, constant(own)) for ref, own in shares]
        builders = []
        for p, recipe in enumerate(recipes):
            own = [slice(*self.cuts[side][p : p + 2].tolist()) for side in SIDES]
            settings = constant((recipe, *own, borrowers[p]))
            builders.append(Task(None, _build, settings, self.borrowed[p]))
        partners = {"u": (alone, alone), "v": (borrowers, self.lenders)}
        outlines = {
            side: constant(Outline.of_stretches(np.diff(self.cuts[side]).tolist(), *partners[side]))
            for side in SIDES
        }
        built = Blueprint(senders, builders, outlines, {"u": [], "v": []}, self.views)
        return self._in_callers_order(built, chunks) if self.orders else built

    def _in_callers_order(
        self, permuted: Blueprint, chunks: dict[Side, tuple[int, ...]]
    ) -> Blueprint:
        """Parts are built of the permuted matrix, and then told which entries they really own."""
        made: dict[object, TaskRef] = {}
        numberings: dict[Side, TaskRef | None] = dict.fromkeys(SIDES)
        outlines, selections = dict(permuted.outlines), dict(permuted.selections)
        for side, order in self.orders.items():
            if order.key not in made:  # Shared vectors have one order.
                settings = self.cuts[side], order, constant(chunks[side])
                made[order.key] = self.staged.call("number", Numbering.of_stretches, *settings)
            numberings[side] = numbering = made[order.key]
            outlines[side] = Task(None, _dealt_outline, outlines[side], numbering)
            selections[side] = [Task(None, _chunk, numbering, c) for c in range(len(chunks[side]))]
        builders = [
            Task(None, _build_renamed, *builder.args, p, *numberings.values())
            for p, builder in enumerate(permuted.builders)
        ]
        return replace(permuted, builders=builders, outlines=outlines, selections=selections)


def _permuted(source: OpenedMatrix, cuts: Array, orders: Orders) -> RowBlocks:
    """The matrix with its rows and columns in order, and a block for each part."""
    whole, staged = source.whole(), source.staged.branch()
    rank = staged.call("invert-order", inverse, orders["v"]) if "v" in orders else None
    stretches = spans(np.diff(cuts).tolist())
    threads = part_threads(len(stretches), source.entries)
    nodes = (Task(None, _permute, threads, whole, orders.get("u"), own, rank) for own in stretches)
    return RowBlocks(staged, staged.stage("permute", nodes), cuts.tolist())


def _permute(
    threads: int, whole: sp.csr_array, order: Array | None, rows: slice, rank: Array | None
) -> Block:
    chosen = np.arange(rows.start, rows.stop) if order is None else order[rows]
    with team(threads):
        return permuted_rows(whole, chosen, np.arange(whole.shape[1]) if rank is None else rank)


def _shares(boundaries: list[int], cuts: Array) -> list[dict[int, slice]]:
    """For each block, which of its rows each part gets."""
    shares: list[dict[int, slice]] = [{} for _ in boundaries[1:]]
    for p, rows in enumerate(spans(np.diff(cuts).tolist())):
        for k, inside in overlaps(boundaries, rows) if rows.start < rows.stop else ():
            shares[k][p] = inside
    return shares


def _borrowings(block: Block, asked: dict[int, tuple[slice, slice]]) -> dict[int, Borrowing]:
    return {p: Borrowing.of(block, *ranges) for p, ranges in asked.items()}


def _by_lender(borrowing: Borrowing, cuts: Array) -> tuple[int, Selection]:
    return borrowing.load, borrowing.by_lender(cuts)


def _counts(borrowed: tuple[int, Selection]) -> tuple[int, dict[int, int]]:
    load, selection = borrowed
    return load, {q: span.stop - span.start for q, span in selection.partners.items()}


def _requests(borrowed: tuple[int, Selection]) -> dict[int, Parcel]:
    selection = borrowed[1]
    return {lender: (selection.of(lender),) for lender in selection.partners}


def _rows(block: Block, shares: dict[int, slice]) -> dict[int, Parcel]:
    if not sp.issparse(block):
        return {p: (block[rows],) for p, rows in shares.items()}
    strips = {p: row_slice(block, rows.start, rows.stop) for p, rows in shares.items()}
    return {p: (strip.indptr, strip.indices, strip.data) for p, strip in strips.items()}


#: A part's recipe, the rows and the columns that it owns, and the parts that borrow from it.
_PartPlan = tuple[Recipe, slice, slice, Sequence[int]]


def _build(parcels: Iterator[Parcel], settings: _PartPlan, borrowed: tuple[int, Selection]) -> Part:
    """The first parcels are the borrowers' requests. The rest hold the part's rows, in order."""
    recipe, rows, columns, borrowers = settings
    index = index_dtype(*recipe.shape)
    nothing = Selection(np.empty(0, index), {})
    requests = [request for (request,) in islice(parcels, len(borrowers))]
    places = np.concatenate([nothing.positions, *requests], dtype=index) - columns.start
    lent = Selection(places, dict(zip(borrowers, spans(list(map(len, requests))), strict=True)))
    used = replace(borrowed[1], positions=borrowed[1].positions.astype(index, copy=False))
    with team(recipe.threads):
        down = counting(rows.start, rows.stop, index)
        across = down if rows == columns else counting(columns.start, columns.stop, index)
        u, v = Halo(down, nothing, nothing, None), Halo(across, lent, used, None)
        if recipe.plain and recipe.sparse:
            return PlainPart.of(recipe, u, v, parcels)
        return assemble_stretch(recipe, u, v, columns, parcels)


def _build_renamed(
    parcels: Iterator[Parcel],
    settings: _PartPlan,
    borrowed: tuple[int, Selection],
    number: int,
    rows: Numbering | None,
    columns: Numbering | None,
) -> Part:
    part = _build(parcels, settings, borrowed)
    u = part.u if rows is None else rows.renamed(part.u, number)
    v = part.v if columns is None else columns.renamed(part.v, number)
    return replace(part, u=u, v=v)


def _dealt_outline(outline: Outline, numbering: Numbering) -> Outline:
    return replace(outline, chunks=numbering.chunks, direct=False, sources=numbering.sources)


def _chunk(numbering: Numbering, chunk: int) -> Selection:
    return numbering.by_chunk[chunk]
