"""Partitioning a matrix: choose a layout, plan the exchange, and route the entries, once."""

import math
from dataclasses import replace
from operator import attrgetter

from dask.task_spec import Task, TaskRef

from ...algebra.layout.convert import to_sparse
from ...algebra.layout.rechunk import row_blocks
from ...blocks import progress
from ...blocks.budget import allowance, budget, require
from ...blocks.from_arrays import from_block
from ...blocks.graphs import new_name
from ...blocks.grid import Blocks
from ...blocks.heap import release_freed
from ...blocks.machine import current_client, process_count
from ...blocks.sizes import block_count, even_chunks, task_room
from ...operators.vector import Side
from ...partitioning.plan import Outline
from ...shuffle.route import route
from ..operator import Operator, layout_tokens
from ..placement import assign, default_parts, part_threads, worker_threads
from ..staged_graph import may_block
from .assembly import Recipe
from .like import try_like
from .search import Request, Search
from .source import OpenedMatrix, fits_gathered, has_room
from .trial import SIDES, WORD_BYTES, Trial
from .whole import lay_out_whole

# Bytes of entries to encode at a time, for each thread.
_BATCH = 48 << 20
# A batch is at most this share of its threads' room. Encoding it must fit beside the kept pieces,
# but each streamed piece costs a product about 0.2 ms, whatever its size.
_BATCH_SHARE = 1 / 16
# Parcels and the pieces made of them are in memory together, and take this many times the matrix.
_CROWDING = 1.5
# Parts keep this share of the budget, less room for as many vectors as a simple solver has.
_KEPT_SHARE, _VECTORS = 0.55, 8
# Together with what the caller has reserved, they fill at most this share.
_FILLED_SHARE = 0.75
# A part's index, diagonal and flags, for each entry of a vector that it owns.
_OWNED_BYTES = 16


def lay_out(blocks: Blocks, request: Request) -> Operator:
    with may_block(), progress.showing("Partitioning"):
        client = current_client()
        threads = {} if client is None else worker_threads(client)
        height, width = blocks.shape
        need = _OWNED_BYTES * max(height, width) // process_count()
        require(need, allowance(), f"laying out a {height:,} × {width:,} matrix")
        if isinstance(request.owners, Blocks) or request.scheme == "hypergraph":
            blocks = to_sparse(blocks)
        like = request.like and request.like.here()
        parts = len(like.parts) if like else request.parts or _most_parts(request)
        single = parts == 1 and request.owners is None
        # Only a part that stays in this process can share the caller's rows.
        plain = single and client is None and not request.reuse
        if single and like is None and _is_ready(blocks, request):
            facts = blocks.shape, blocks.dtype, True, request.shared
            recipe = Recipe(*facts, threads=part_threads(1, blocks.entries), plain=plain)
            operator = lay_out_whole(blocks.whole, request, recipe)
            return _moved(operator, assign([()], threads)) if threads else operator
        if single and client is None and blocks.whole is not None and fits_gathered(blocks):
            blocks = from_block(blocks.whole, blocks.shape)
        source = OpenedMatrix(row_blocks(blocks), alone=not isinstance(request.owners, Blocks))
        if like is None:
            trial, shared = Search(source, request).choose(), request.shared
            holders = [list[str]()] * len(trial.loads)
        else:
            trial, shared = try_like(source, like), like.shared
            holders = like.staged.holders(like.parts)
        homes = assign(holders, threads, balance=False) if threads else []
        plain = plain and source.entries > 0
        operator = _build(source, trial, shared, like, homes, request.reserved, plain)
        release_freed(source.nbytes)
        return operator if operator.staged.client is client else _moved(operator, homes)


def _most_parts(request: Request) -> int:
    return max(request.least_parts, default_parts())


def _moved(operator: Operator, homes: list[str]) -> Operator:
    return replace(operator, staged=operator.sent_to(homes))


def _is_ready(blocks: Blocks, request: Request) -> bool:
    """Whether the matrix is in this process, and can become one part of rows as it is."""
    if blocks.whole is None:
        return False
    fits = has_room(blocks, blocks.nbytes) and blocks.nbytes <= _room(blocks, request.reserved)
    return fits and blocks.entries > 0 and request.scheme in ("auto", "rows")


def _build(
    source: OpenedMatrix,
    trial: Trial,
    shared: bool,
    like: Operator | None,
    homes: list[str],
    reserved: float,
    plain: bool,
) -> Operator:
    blocks, staged = source.blocks, trial.staged
    chunks = {
        side: even_chunks(size, block_count(8 * size))
        if like is None
        else like.outlines[like.view.side(side)].chunks
        for side, size in zip(SIDES, blocks.shape, strict=True)
    }
    recipes = _recipes(source, trial, shared, bool(homes), reserved, plain)
    blueprint = trial.blueprint(recipes, chunks)
    name = new_name("build-part")
    targets = {(name, p): builder for p, builder in enumerate(blueprint.builders)}
    nbytes = 0 if blueprint.views else _CROWDING * source.nbytes
    staged.add_layers(route(blueprint.senders, targets, nbytes=nbytes))
    parts = [TaskRef(key) for key in targets]
    if staged.client is not None:
        staged.place(parts, homes)
    selections = {side: staged.stage("plan-chunk", blueprint.selections[side]) for side in SIDES}
    held = [*parts, *selections["u"], *selections["v"]]
    facts = [Task(None, attrgetter("nbytes", "streamed"), ref) for ref in parts]
    u, v, *found = staged.run(held, [*map(blueprint.outlines.get, SIDES), *facts])
    sizes, streamed = zip(*found, strict=True)
    staged.keep_only(held)
    outlines: dict[Side, Outline] = {"u": u, "v": v}
    return Operator(
        shape=blocks.shape,
        dtype=blocks.dtype,
        sparse=blocks.sparse,
        shared=shared,
        scheme=trial.scheme,
        cost=trial.cost,
        loads=trial.loads,
        nbytes=sum(sizes),
        overhead=4 * sum(blocks.shape) + WORD_BYTES * trial.cost.volume,
        streamed=any(streamed),
        staged=staged,
        parts=parts,
        chunks=selections,
        outlines=outlines,
        layouts=_tokens(outlines, shared, like),
        reordered=trial.reordered,
        threads=recipes[0].threads,
    )


def _room(blocks: Blocks, reserved: float) -> float:
    """The bytes that all parts together may keep in memory, index maps included."""
    vectors = _VECTORS * max(blocks.shape) * max(8, blocks.dtype.itemsize)
    whole = budget() * process_count()
    return min(_KEPT_SHARE * whole - vectors, _FILLED_SHARE * whole - reserved)


def _recipes(
    source: OpenedMatrix,
    trial: Trial,
    shared: bool,
    for_cluster: bool,
    reserved: float,
    plain: bool,
) -> list[Recipe]:
    blocks, total = source.blocks, sum(trial.loads) or 1
    room = max(0.0, _room(blocks, reserved) - WORD_BYTES * trial.cost.volume)
    if for_cluster and trial.staged.client is None:
        room = math.inf  # Parts are built here only if they fit, and a file could not be sent.
    threads, fits = part_threads(len(trial.loads), total), source.roomy and source.nbytes <= room
    batch = threads * min(_BATCH, task_room() * _BATCH_SHARE)
    # The larger a batch, the more threads can share a triangle of it.
    batch = math.inf if threads > 1 and fits else batch
    facts = blocks.shape, blocks.dtype, blocks.sparse, shared, batch
    plain = plain and (fits or not blocks.sparse)
    return [Recipe(*facts, room * (load or 1) / total, threads, plain) for load in trial.loads]


def _tokens(outlines: dict[Side, Outline], shared: bool, like: Operator | None) -> dict[Side, str]:
    if like is None:
        return layout_tokens(outlines, shared)
    return {side: like.layouts[like.view.side(side)] for side in SIDES}
