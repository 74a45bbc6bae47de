"""The graph runner: one product as lazy fan-out, multiply and fan-in tasks."""

from contextlib import nullcontext
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List, Task

from ..blocks.graphs import Node, constant, edges
from ..blocks.pinning import unfused
from ..dask_compat import chunk_like
from ..kernels.blas import single_threaded_blas
from ..kernels.moving import move, take
from ..partitioning.plan import Outline
from ..space import Side
from .dealer import Dealer, joined
from .operator import Operator
from .part import Part, View, sides

Array = np.ndarray
#: A part's sums for its own entries of the result, for those that it borrows, and a copy of those
#: for the entries that it lends.
Sums = tuple[Array, Array, Array]


def product(operator: Operator, x: Array | da.Array, dtype: np.dtype, copy: bool) -> da.Array:
    """Ax, as ``dtype``. Each task that crosses between parts holds only planned words.

    Without ``copy``, x must not change before the product is computed.
    """
    if dtype.kind == "b":
        return unfused(product(operator, x, np.dtype(np.int64), copy).astype(dtype))
    # BLAS's own threads would fight those of the other parts.
    crowded = not operator.sparse and len(operator.parts) > 1
    how, tail = constant((operator.view, crowded)), x.shape[1:]
    source, target = sides(operator.view.transposed)
    dealer, parts = Dealer(operator), operator.parts
    inward, outward = operator.outlines[source], operator.outlines[target]

    def stage(label: str, nodes: list[Node]) -> list[Node]:
        return list(dealer.beside_parts(label, dict(enumerate(nodes))).values())

    def messages(label: str, cut: Any, side: Side, values: Any, partners: Any) -> list[List]:
        """A task for each message, beside its sender. Gives what each part receives."""
        nodes = {
            (p, q): Task(None, cut, parts[p], side, values[p], q)
            for p, receivers in enumerate(partners)
            for q in receivers
        }
        inboxes: list[list[Any]] = [[] for _ in parts]
        for (_, q), ref in dealer.beside_parts(label, nodes).items():
            inboxes[q].append(ref)
        return [List(*inbox) for inbox in inboxes]

    def step(function: Any, setting: Any, *inputs: Any) -> list[Node]:
        return [Task(None, function, setting, *own) for own in zip(parts, *inputs, strict=True)]

    # The rooms take the segments if those are the chunks, and otherwise the reordered entries.
    rooms = dealer.rooms(outward.sizes if outward.direct else outward.chunks, tail, dtype)
    out = rooms if outward.direct else [None] * len(parts)
    segments = dealer.deal(x, source, dtype, copy)
    if not _in_step(x, inward, dtype):  # A stage costs a trip through the scheduler.
        segments = stage("take-segment", segments)
    lent = messages("fan-out", _lend, source, segments, inward.borrowers)
    sums = step(_multiply, how, segments, lent, out)
    if any(outward.lenders):
        sums = stage("multiply", sums)
        returned = messages("fan-in", _partial_sums, target, sums, outward.lenders)
        label, totals = "add-partial-sums", step(_add, target, sums, returned)
    else:
        label, totals = "multiply", [Task(None, getitem, node, 0) for node in sums]
    result = dealer.collect(label, totals, target, dtype, tail, rooms)
    return joined(result) if dealer.on_threads else result


def _in_step(x: Array | da.Array, outline: Outline, dtype: np.dtype) -> bool:
    """Whether each segment is a view of one chunk, which every task may as well take itself."""
    if not isinstance(x, da.Array) or not isinstance(chunk_like(x), np.ndarray) or x.dtype != dtype:
        return False
    whole_rows = x.numblocks[1:] in ((), (1,))
    return outline.direct and whole_rows and set(edges(x.chunks[0])) <= set(edges(outline.chunks))


def _lend(part: Part, side: Side, x: Array, borrower: int) -> Array:
    return take(x, part.halo(side).lent.of(borrower))


def _multiply(
    how: tuple[View, bool], part: Part, x: Array, received: list[Array], y: Array | None
) -> Sums:
    part, ((transposed, conjugated), crowded) = part.opened(), how
    halo = part.halo(sides(transposed)[1])
    y = np.empty((len(halo.owned), *x.shape[1:]), x.dtype) if y is None else y
    partial = np.empty((len(halo.borrowed.positions), *x.shape[1:]), x.dtype)
    borrowed = received[0] if len(received) == 1 else np.concatenate([x[:0], *received])
    if conjugated:
        x, borrowed = x.conj(), borrowed.conj()
    with np.errstate(all="ignore"), single_threaded_blas() if crowded else nullcontext():
        part.multiply_leads(x, y, transposed)
        part.multiply_rest((x, borrowed), (y, partial), transposed)
    if conjugated:
        y, partial = np.conjugate(y, y), np.conjugate(partial, partial)
    return y, partial, take(y, halo.lent.positions)


def _partial_sums(part: Part, side: Side, sums: Sums, owner: int) -> Array:
    return sums[1][part.halo(side).borrowed.partners[owner]]


def _add(side: Side, part: Part, sums: Sums, received: list[Array]) -> Array:
    y, lent = np.require(sums[0], requirements="W"), part.halo(side).lent
    move(sums[2], None, y, lent.positions)  # Dask may have run this task on y before.
    for values, borrower in zip(received, lent.partners, strict=True):
        move(values, None, y, lent.of(borrower), add=True)
    return y
