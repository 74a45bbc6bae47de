"""Set-up of any layout, given as a rule that names the part of each entry.

One task chooses the owners of both vectors, so its budget limits the rows and columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

from dask.task_spec import List, Task, TaskRef
from dask.utils import format_bytes

from ...blocks.budget import ALWAYS_ALLOWED
from ...blocks.graphs import Node, constant
from ...errors import BudgetError
from ...kernels.sparse.csr import Block
from ...kernels.sparse.routing import Parcel
from ...kernels.team import team
from ...operators.vector import Side
from ...partitioning.distribution import Distribution, distribute
from ...partitioning.layout import EntryParts, Layout
from ...partitioning.pattern import Renumbering
from ...partitioning.plan import ExchangePlan, Halo, Numbering, Outline, plan_exchange
from ...partitioning.selection import Selection
from ...partitioning.sharing import Footprint, footprints, unite
from ..part import Part
from ..staged_graph import StagedGraph
from .assembly import Recipe, assemble
from .source import OpenedMatrix
from .trial import SIDES, Blueprint, Trial

# Planning takes these bytes for each row or column, and again for each further part that holds it.
_PLANNING = 32


def try_rules(
    scheme: str,
    source: OpenedMatrix,
    staged: StagedGraph,
    rules: list[TaskRef],
    shared: bool,
    ordering: Node | None,
    owners: Sequence[Node] = (),
) -> Trial:
    """Score the layout that has a rule for each block. ``owners`` may fix those of u and v."""
    nodes = source.each_block(footprints, source.tops, rules)
    prints = staged.fold("score-layout", partial(_unite, source.shape, source.budget), nodes)
    settings = rules[0], source.shape, shared, List(*owners)
    found = staged.call("distribute-vectors", distribute, prints, *settings)
    held = [*{ref.key: ref for ref in rules}.values(), found]
    [(cost, loads)] = staged.run(held, [Task(None, attrgetter("cost", "loads"), found)])
    reordered = ordering is not None
    return _Ruled(scheme, cost, loads, staged, reordered, source, rules, found, shared, ordering)


@dataclass(frozen=True)
class _Ruled(Trial):
    source: OpenedMatrix
    rules: list[TaskRef]
    distribution: TaskRef
    shared: bool
    ordering: Node | None

    def blueprint(self, recipes: list[Recipe], chunks: dict[Side, tuple[int, ...]]) -> Blueprint:
        staged, source = self.staged, self.source
        ordering = constant(Renumbering()) if self.ordering is None else self.ordering
        settings = ordering, constant(chunks), self.shared
        plans = staged.call("plan-exchange", _plans, self.distribution, *settings)
        if not source.roomy:  # Planning and routing must not fill memory at the same time.
            staged.run(hold=[plans])
        if self.reordered:  # Rows do not arrive in local order, so all are encoded at once.
            recipes = [replace(recipe, batch=float("inf")) for recipe in recipes]
        halos = staged.stage(
            "plan-part", (Task(None, _halos, plans, p) for p in range(len(recipes)))
        )
        return Blueprint(
            senders=source.each_block(_split, source.tops, self.rules),
            builders=[Task(None, _build, *own) for own in zip(recipes, halos, strict=True)],
            outlines={side: Task(None, _outline, plans, side) for side in SIDES},
            selections={
                side: [Task(None, _chunk, plans, side, c) for c in range(len(chunks[side]))]
                for side in SIDES
            },
        )


def require_planning(shape: tuple[int, int], limit: int, lines: int | None = None) -> None:
    """``lines`` counts each row and column once for each part that holds some of it."""
    need = _PLANNING * (2 * max(shape) if lines is None else lines)
    what = f"planning the vectors of a {shape[0]:,} × {shape[1]:,} matrix in this layout"
    require_of_one_task(need, max(limit, ALWAYS_ALLOWED), what)


def require_of_one_task(need: int, limit: int, what: str) -> None:
    if need > limit:
        raise BudgetError(
            f"{what} needs {format_bytes(need)}, but the budget (hama.memory) is "
            f"{format_bytes(limit)}. One process does this, so more workers will not help; "
            'scheme="rows" has no such limit'
        )


def _unite(
    shape: tuple[int, int], limit: int, groups: list[dict[int, Footprint]]
) -> dict[int, Footprint]:
    united = unite(shape[1], groups)
    require_planning(shape, limit, sum(len(f.rows) + len(f.columns) for f in united.values()))
    return united


_Plans = dict[Side, ExchangePlan]


def _plans(
    found: Distribution, ordering: Renumbering, chunks: dict[Side, tuple[int, ...]], shared: bool
) -> _Plans:
    count = len(found.loads)
    rows = Numbering(found.u.owner, count, ordering.rows, chunks["u"])
    columns = rows if shared else Numbering(found.v.owner, count, ordering.columns, chunks["v"])
    return {"u": plan_exchange(found.u, rows), "v": plan_exchange(found.v, columns)}


def _halos(plans: _Plans, part: int) -> tuple[Halo, Halo]:
    return plans["u"].halos[part], plans["v"].halos[part]


def _outline(plans: _Plans, side: Side) -> Outline:
    return plans[side].outline


def _chunk(plans: _Plans, side: Side, chunk: int) -> Selection | None:
    return None if plans[side].outline.direct else plans[side].chunks[chunk]


def _split(block: Block, top: int, rule: Layout | EntryParts) -> dict[int, Parcel]:
    return rule.split(block, top)


def _build(parcels: Iterator[Parcel], recipe: Recipe, halos: tuple[Halo, Halo]) -> Part:
    with team(recipe.threads):
        return assemble(recipe, *halos, parcels)
