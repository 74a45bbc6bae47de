"""Partitioning a matrix: choose a layout, plan the exchange, and route the entries, once."""

import math
from dataclasses import replace
from operator import attrgetter
from typing import Any

from dask.task_spec import Task, TaskRef

from ...algebra.convert import to_sparse
from ...algebra.rechunk import row_blocks
from ...blocks import progress
from ...blocks.graphs import constant, new_name
from ...blocks.grid import Blocks
from ...blocks.machine import current_client, process_count
from ...blocks.sizes import block_count, even_chunks, task_room
from ...kernels.csr import Block
from ...kernels.routing import Parcel
from ...partitioning.distribution import Cost, Distribution
from ...partitioning.layout import Labels, Layout
from ...partitioning.pattern import Ordering
from ...partitioning.plan import Numbering, Outline, Plan, plan
from ...partitioning.selection import Selection
from ...shuffle.route import route
from ...space import Side
from ..flow import may_block
from ..operator import Operator
from ..part import Part
from ..placement import assign, worker_threads
from .assembly import Recipe, assemble
from .search import Request, Search, Trial

# Bytes of entries to encode at a time. Doing so takes about three times as many.
_BATCH = 48 << 20
_CROWDING = 1.5
# Parts keep this share of the budget, less room for a simple solver's vectors.
_KEPT_SHARE, _VECTORS = 0.55, 8
# Bytes of index maps and buffers for each word of a product.
_WORD = 32
_SIDES: tuple[Side, Side] = "u", "v"


def lay_out(blocks: Blocks, request: Request) -> Operator:
    with may_block(), progress.showing("Partitioning"):
        client = current_client()
        threads = {} if client is None else worker_threads(client)
        if request.like is not None:
            request = replace(request, like=request.like.here(), shared=request.like.shared)
        if isinstance(request.owners, Blocks) or request.scheme == "hypergraph":
            blocks = to_sparse(blocks)
        search = Search(row_blocks(blocks), request)
        return _build(search, search.choose(), threads)


def _build(search: Search, trial: Trial, threads: dict[str, int]) -> Operator:
    blocks, flow, shared = search.blocks, trial.flow, search.request.shared
    chunks = [even_chunks(size, block_count(8 * size)) for size in blocks.shape]
    like = search.request.like
    if like is not None:
        chunks = [like.outlines[like.view.side(side)].chunks for side in _SIDES]
    plans = flow.call(
        "plan-exchange", _plans, trial.distribution, search.ordering, constant(chunks), shared
    )
    if not search.roomy:  # Planning and routing must not fill memory at the same time.
        flow.run(hold=[plans])
    loads = trial.loads
    count, total = len(loads), sum(loads) or 1
    batch = math.inf if search.reordered else min(_BATCH, task_room() / 32)
    room = _room(search, trial.cost)
    recipes = (
        Recipe(
            blocks.shape,
            blocks.dtype,
            blocks.sparse,
            shared,
            batch,
            room * (load or 1) / total,
        )
        for load in loads
    )
    builders = flow.stage(
        "plan-part", (Task(None, _Assembler, recipe, plans, p) for p, recipe in enumerate(recipes))
    )
    splits = zip(trial.rules, search.refs, search.tops, strict=True)
    name = new_name("build-part")
    targets = {(name, p): builder for p, builder in enumerate(builders)}
    senders = [Task(None, _split, *arguments) for arguments in splits]
    # Parcels and the pieces made of them are in memory together.
    flow.add_layers(route(senders, targets, nbytes=_CROWDING * search.nbytes))
    parts = [TaskRef(key) for key in targets]
    if threads:
        holders = [[]] * count if like is None else like.flow.holders(like.parts)
        flow.place(parts, assign(holders, threads, balance=False))

    selections = {
        side: flow.stage(
            "plan-chunk", (Task(None, _chunk, plans, side, c) for c in range(len(sizes)))
        )
        for side, sizes in zip(_SIDES, chunks, strict=True)
    }
    held = [*parts, *selections["u"], *selections["v"]]
    facts = [Task(None, attrgetter("nbytes", "streamed"), ref) for ref in parts]
    outlines, *found = flow.run(held, [Task(None, _outlines, plans), *facts])
    sizes, streamed = zip(*found, strict=True)
    flow.keep_only(held)
    layouts = {side: outlines[side].new_token() for side in _SIDES}
    if like is not None:
        layouts = {side: like.layouts[like.view.side(side)] for side in _SIDES}
    elif shared:
        layouts["v"] = layouts["u"]
    return Operator(
        shape=blocks.shape,
        dtype=blocks.dtype,
        sparse=blocks.sparse,
        shared=shared,
        scheme=trial.scheme,
        cost=trial.cost,
        loads=loads,
        nbytes=sum(sizes),
        overhead=4 * sum(blocks.shape) + _WORD * trial.cost.volume,
        streamed=any(streamed),
        flow=flow,
        parts=parts,
        chunks=selections,
        outlines=outlines,
        layouts=layouts,
        reordered=search.reordered,
    )


def _room(search: Search, cost: Cost) -> float:
    """The bytes of pieces that all parts together may keep in memory."""
    vectors = _VECTORS * max(search.blocks.shape) * max(8, search.blocks.dtype.itemsize)
    return max(0.0, _KEPT_SHARE * search.budget * process_count() - vectors - _WORD * cost.volume)


def _plans(
    found: Distribution, ordering: Ordering, chunks: list[tuple[int, ...]], shared: bool
) -> dict[Side, Plan]:
    count = len(found.loads)
    rows = Numbering(found.u.owner, count, ordering.rows, chunks[0])
    columns = rows if shared else Numbering(found.v.owner, count, ordering.columns, chunks[1])
    return {"u": plan(found.u, rows), "v": plan(found.v, columns)}


def _outlines(plans: dict[Side, Plan]) -> dict[Side, Outline]:
    return {side: whole.outline for side, whole in plans.items()}


class _Assembler:
    """What one part's task needs besides its parcels."""

    def __init__(self, recipe: Recipe, plans: dict[Side, Plan], part: int) -> None:
        self.recipe, self.u, self.v = recipe, plans["u"].halos[part], plans["v"].halos[part]

    def __call__(self, parcels: Any) -> Part:
        return assemble(self.recipe, self.u, self.v, parcels)

    def __sizeof__(self) -> int:
        return self.u.__sizeof__() + self.v.__sizeof__()


def _split(rule: Layout | Labels, block: Block, top: int) -> dict[int, Parcel]:
    return rule.split(block, top)


def _chunk(plans: dict[Side, Plan], side: Side, chunk: int) -> Selection | None:
    return None if plans[side].outline.direct else plans[side].chunks[chunk]
