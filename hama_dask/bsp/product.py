"""The graph runner: one product as lazy fan-out, multiply and fan-in tasks."""

import dask.array as da
import numpy as np
from dask.task_spec import List, Task

from ..blocks.graphs import constant
from ..kernels import vectors
from ..space import Side
from .operator import Dealer, Operator
from .part import Part, View, sides

Array = np.ndarray


def product(operator: Operator, x: Array | da.Array, dtype: np.dtype) -> da.Array:
    """Ax, as ``dtype``. Each task that crosses between parts holds only planned words."""
    view = operator.view
    source, target = sides(view.transposed)
    dealer, parts = Dealer(operator), operator.parts
    inward, outward = operator.outlines[source], operator.outlines[target]
    segments = dealer.deal(x, source, np.dtype(np.int64) if dtype.kind == "b" else dtype)

    lent = dealer.beside_parts(
        "fan-out",
        {
            (p, q): Task(None, _lend, parts[p], source, segments[p], q)
            for p, borrowers in enumerate(inward.borrowers)
            for q in borrowers
        },
    )
    sums = dealer.beside_parts(
        "multiply",
        {
            p: Task(
                None,
                _multiply,
                parts[p],
                constant(view),
                segments[p],
                List(*(lent[q, p] for q in lenders)),
            )
            for p, lenders in enumerate(inward.lenders)
        },
    )
    returned = dealer.beside_parts(
        "fan-in",
        {
            (p, q): Task(None, _partial_sums, parts[p], target, sums[p], q)
            for p, lenders in enumerate(outward.lenders)
            for q in lenders
        },
    )
    totals = dealer.beside_parts(
        "add",
        {
            p: Task(
                None, _add, parts[p], target, sums[p], List(*(returned[q, p] for q in borrowers))
            )
            for p, borrowers in enumerate(outward.borrowers)
        },
    )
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
