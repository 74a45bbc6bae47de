"""The graph runner: one product as lazy fan-out, multiply and fan-in tasks."""

from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List, Task

from ..blocks.graphs import constant
from ..kernels import vectors
from ..space import Side
from .dealer import Dealer
from .operator import Operator
from .part import Part, View, sides

Array = np.ndarray


def product(operator: Operator, x: Array | da.Array, dtype: np.dtype) -> da.Array:
    """Ax, as ``dtype``. Each task that crosses between parts holds only planned words."""
    view = operator.view
    source, target = sides(view.transposed)
    dealer, parts = Dealer(operator), operator.parts
    inward, outward = operator.outlines[source], operator.outlines[target]
    segments = dealer.deal(x, source, np.dtype(np.int64) if dtype.kind == "b" else dtype)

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

    def step(label: str, function: Any, how: Any, values: Any, inboxes: list[List]) -> Any:
        nodes = {
            p: Task(None, function, parts[p], how, values[p], i) for p, i in enumerate(inboxes)
        }
        return dealer.beside_parts(label, nodes)

    lent = messages("fan-out", _lend, source, segments, inward.borrowers)
    sums = step("multiply", _multiply, constant(view), segments, lent)
    returned = messages("fan-in", _partial_sums, target, sums, outward.lenders)
    totals = step("add", _add, target, sums, returned)
    return dealer.collect(list(totals.values()), target, dtype, x.shape[1:])


def _lend(part: Part, side: Side, x: Array, borrower: int) -> Array:
    return part.halo(side).lent.take(x, borrower)


def _multiply(part: Part, view: View, x: Array, received: list[Array]) -> tuple[Array, Array]:
    part, (transposed, conjugated) = part.opened(), view
    halo = part.halo(sides(transposed)[1])
    y, partial = (
        np.empty((*x.shape[:-1], len(held)), x.dtype)
        for held in (halo.owned, halo.borrowed.positions)
    )
    borrowed = np.concatenate([x[..., :0], *received], axis=-1)
    if conjugated:
        x, borrowed = x.conj(), borrowed.conj()
    with np.errstate(all="ignore"):
        part.multiply_leads(x, y, transposed)
        part.multiply_rest((x, borrowed), (y, partial), transposed)
    return (y.conj(), partial.conj()) if conjugated else (y, partial)


def _partial_sums(part: Part, side: Side, sums: tuple[Array, Array], owner: int) -> Array:
    return sums[1][..., part.halo(side).borrowed.partners[owner]].copy()


def _add(part: Part, side: Side, sums: tuple[Array, Array], received: list[Array]) -> Array:
    if not received:
        return sums[0]
    y = sums[0].copy()  # Dask may run this task again.
    vectors.each_row(
        vectors.scatter_add, np.concatenate(received, axis=-1), part.halo(side).lent.positions, y
    )
    return y
