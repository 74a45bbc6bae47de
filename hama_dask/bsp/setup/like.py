"""Laying a matrix out so that its vectors lie as those of another do."""

from dataclasses import replace

import numpy as np
from dask.task_spec import List, Task

from ...blocks.graphs import constant
from ...kernels.sparse.ordering import inverse
from ...operators.vector import Side
from ...partitioning.layout import Layout
from ...partitioning.pattern import Renumbering
from ..operator import Operator
from ..part import Part
from .by_rule import require_planning, try_rules
from .by_stretches import Cuts, Orders, try_stretches
from .source import OpenedMatrix
from .trial import SIDES, Trial


def try_like(source: OpenedMatrix, like: Operator) -> Trial:
    """Each row goes to the part of ``like`` that owns its entry of u."""
    cuts: Cuts = {s: np.cumsum([0, *like.outlines[like.view.side(s)].sizes]) for s in SIDES}
    orders = _orders(source, like)
    if source.roomy or not orders:
        trial = try_stretches("like", source, cuts, orders)
    else:
        trial = _by_rule(source, like, cuts, orders)
    return replace(trial, reordered=like.reordered)


def _by_rule(source: OpenedMatrix, like: Operator, cuts: Cuts, orders: Orders) -> Trial:
    """For a matrix that one process has no room to permute."""
    require_planning(source.shape, source.budget)
    staged = source.staged.branch()
    owners = [staged.call("take-owners", _owners, cuts[side], orders.get(side)) for side in SIDES]
    rule = staged.call("lay-out", Layout, len(like.parts), owners[0])
    ordering = Task(None, Renumbering, *map(orders.get, SIDES))
    rules = [rule] * len(source.refs)
    return try_rules("like", source, staged, rules, like.shared, ordering, owners)


def _orders(source: OpenedMatrix, like: Operator) -> Orders:
    """For each side that is not in plain stretches: the entries of all parts, in local order."""
    orders: Orders = {}
    for side in SIDES[: 1 if like.shared else 2]:
        stored = like.view.side(side)
        if like.outlines[stored].direct:
            continue
        theirs = like.staged.branch()
        owned = theirs.stage("owned", (Task(None, _owned, part, stored) for part in like.parts))
        order = Task(None, np.concatenate, List(*owned))
        if source.staged.client is theirs.client:
            source.staged.include(theirs.graph)
        else:
            order = constant(theirs.run(fetch=[order])[0])
        [orders[side]] = source.staged.stage("take-order", [order])
    return {**orders, "v": orders["u"]} if like.shared and orders else orders


def _owned(part: Part, side: Side) -> np.ndarray:
    return part.halo(side).owned


def _owners(cuts: np.ndarray, order: np.ndarray | None) -> np.ndarray:
    owners = np.repeat(np.arange(len(cuts) - 1, dtype=np.int32), np.diff(cuts))
    return owners if order is None else owners[inverse(order)]
