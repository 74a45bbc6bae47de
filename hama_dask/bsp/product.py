"""The graph runner: one product as lazy fan-out, multiply and fan-in tasks."""

from contextlib import nullcontext
from dataclasses import dataclass
from operator import getitem
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import List, Task, TaskRef

from ..blocks.graphs import Node, boundaries, constant
from ..blocks.pinning import unfused
from ..dask_compat import chunk_like
from ..kernels.blas import single_threaded_blas
from ..kernels.formats.schedule import drop_workspace
from ..kernels.team import team
from ..kernels.vector.moving import move, take
from ..operators.local_matrix import View, sides
from ..operators.vector import Side
from ..partitioning.plan import Outline
from .in_parts import Segments, made_of, segments_of
from .operator import Operator
from .part import Part
from .vector_mover import VectorMover, in_one_room

Array = np.ndarray
Pair = tuple[int, int]


class Sums(NamedTuple):
    """What one part's multiplication gives."""

    #: For the entries of the result that it owns, and for those that it borrows.
    own: Array
    partial: Array
    #: A copy of ``own`` at the entries that it lends, so that adding to them can be repeated.
    lent: Array


@dataclass(frozen=True)
class Supersteps:
    """The tasks of one product, as ``dask.delayed`` values."""

    #: The words of x that one part sends another, by (from, to).
    fan_out: dict[Pair, Delayed]
    #: For each part: its ``own`` sums and the ``partial`` sums that it has for other parts.
    multiply: list[Delayed]
    #: The partial sums that one part sends to their owner, by (from, to).
    fan_in: dict[Pair, Delayed]
    #: The product, made of the tasks above.
    result: da.Array


def product(operator: Operator, x: Array | da.Array, dtype: np.dtype, copy: bool) -> da.Array:
    """Ax, as ``dtype``. Without ``copy``, x must not change before the product is computed."""
    return _ProductGraph(operator, x, dtype, copy, fused=True).result


def supersteps(operator: Operator, x: Array | da.Array, dtype: np.dtype) -> Supersteps:
    built = _ProductGraph(operator, x, dtype, copy=True, fused=False)
    graph = built.mover.staged.graph

    def delayed(ref: TaskRef) -> Delayed:
        return Delayed(ref.key, graph, layer=ref.key[0])

    fan_out, fan_in = (
        {pair: delayed(ref) for pair, ref in refs.items()} for refs in (built.fan_out, built.fan_in)
    )
    return Supersteps(fan_out, list(map(delayed, built.sums)), fan_in, built.result)


class _ProductGraph:
    """Builds the graph. Each task that crosses between parts holds only planned words.

    With ``fused``, stages are joined where they can be, since each costs a trip through the
    scheduler. Without it, each superstep has tasks of its own for the user to see.
    """

    def __init__(
        self, operator: Operator, x: Array | da.Array, dtype: np.dtype, copy: bool, fused: bool
    ) -> None:
        self.mover, self.parts = VectorMover(operator), operator.parts
        mover, tail = self.mover, x.shape[1:]
        working = np.dtype(np.int64) if dtype.kind == "b" else dtype
        source, target = sides(operator.view.transposed)
        inward, outward = operator.outlines[source], operator.outlines[target]
        # Where the parts' segments are the result's chunks, they multiply straight into those.
        rooms = mover.rooms(outward.sizes if outward.direct else outward.chunks, tail, working)
        out = rooms if outward.direct and fused else [None] * len(self.parts)
        segments = mover.deal(x, source, working, copy)
        known = segments_of(x, operator.layouts[source])
        views = known.cheap and x.dtype == working if known else _in_step(x, inward, working)
        if not views:  # Any task can take a view itself, but other segments are made only once.
            segments = self._stage("take-segment", segments)

        self.fan_out: dict[Pair, TaskRef] = {}
        if fused and views and not known and isinstance(x, da.Array) and x.npartitions == 1:
            # Every part fetches this one chunk for its segment, so it needs no messages.
            whole = TaskRef((x.name, *(0,) * x.ndim))
            inboxes = [List(Task(None, _borrow, part, source, whole)) for part in self.parts]
        else:
            self.fan_out = self._messages("fan-out", _lend, source, segments, inward.borrowers)
            inboxes = self._inboxes(self.fan_out)
        how = constant((operator.view, operator.sparse, operator.threads))
        self.sums = self._each_part(_multiply, how, segments, inboxes, out)
        self.fan_in: dict[Pair, TaskRef] = {}
        if fused and not any(outward.lenders):
            label, totals = "multiply", [Task(None, getitem, node, 0) for node in self.sums]
        else:
            self.sums = self._stage("multiply", self.sums)
            self.fan_in = self._messages(
                "fan-in", _partial_sums, target, self.sums, outward.lenders
            )
            label = "add-partial-sums"
            totals = self._each_part(_add, (target, fused), self.sums, self._inboxes(self.fan_in))

        self.result = mover.collect(label, totals, target, working, tail, rooms)
        if working != dtype:
            self.result = unfused(self.result.astype(dtype))
        elif mover.on_threads:
            self.result = in_one_room(self.result)
        if working == dtype and fused and not mover.on_threads:
            made_of(self.result, Segments(operator.layouts[target], totals, cheap=False))

    def _stage(self, label: str, nodes: list[Node]) -> list[Node]:
        return list(self.mover.beside_parts(label, dict(enumerate(nodes))).values())

    def _each_part(self, function: Any, setting: Any, *inputs: Any) -> list[Node]:
        return [
            Task(None, function, setting, *own) for own in zip(self.parts, *inputs, strict=True)
        ]

    def _messages(
        self, label: str, cut: Any, side: Side, values: list[Node], partners: list[list[int]]
    ) -> dict[Pair, TaskRef]:
        """A task for each message, beside its sender."""
        nodes = {
            (p, q): Task(None, cut, self.parts[p], side, values[p], q)
            for p, receivers in enumerate(partners)
            for q in receivers
        }
        return self.mover.beside_parts(label, nodes)

    def _inboxes(self, messages: dict[Pair, TaskRef]) -> list[List]:
        inboxes: list[list[TaskRef]] = [[] for _ in self.parts]
        for (_, receiver), ref in messages.items():
            inboxes[receiver].append(ref)
        return [List(*inbox) for inbox in inboxes]


def _in_step(x: Array | da.Array, outline: Outline, dtype: np.dtype) -> bool:
    """Whether each segment is a view of one chunk, which every task may as well take itself."""
    if not isinstance(x, da.Array) or not isinstance(chunk_like(x), np.ndarray) or x.dtype != dtype:
        return False
    whole_rows = x.numblocks[1:] in ((), (1,))
    return (
        outline.direct
        and whole_rows
        and set(boundaries(x.chunks[0])) <= set(boundaries(outline.chunks))
    )


def _lend(part: Part, side: Side, x: Array, borrower: int) -> Array:
    return take(x, part.halo(side).lent.of(borrower))


def _borrow(part: Part, side: Side, x: Array) -> Array:
    return take(np.ascontiguousarray(x), part.halo(side).borrowed.positions)


def _multiply(
    how: tuple[View, bool, int], part: Part, x: Array, received: list[Array], y: Array | None
) -> Sums:
    part, ((transposed, conjugated, _), sparse, threads) = part.opened(), how
    halo = part.halo(sides(transposed)[1])
    y = np.empty((len(halo.owned), *x.shape[1:]), x.dtype) if y is None else y
    partial = np.empty((len(halo.borrowed.positions), *x.shape[1:]), x.dtype)
    borrowed = received[0] if len(received) == 1 else np.concatenate([x[:0], *received])
    if conjugated:
        x, borrowed = x.conj(), borrowed.conj()
    blas = nullcontext() if sparse else single_threaded_blas()
    with np.errstate(all="ignore"), blas, team(threads):
        part.multiply_leads(x, y, transposed)
        part.multiply_rest((x, borrowed), (y, partial), transposed)
    drop_workspace()
    if conjugated:
        y, partial = np.conjugate(y, y), np.conjugate(partial, partial)
    return Sums(y, partial, take(y, halo.lent.positions))


def _partial_sums(part: Part, side: Side, sums: Sums, owner: int) -> Array:
    return sums.partial[part.halo(side).borrowed.partners[owner]]


def _add(how: tuple[Side, bool], part: Part, sums: Sums, received: list[Array]) -> Array:
    side, in_place = how
    y = np.require(sums.own, requirements="W") if in_place else sums.own.copy()
    lent = part.halo(side).lent
    move(sums.lent, None, y, lent.positions)  # Dask may have run this task on y before.
    for values, borrower in zip(received, lent.partners, strict=True):
        move(values, None, y, lent.of(borrower), add=True)
    return y
