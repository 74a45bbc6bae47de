"""Telling one linear system from another, however each is partitioned or stored."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef

from ...blocks.graphs import constant
from ...errors import InputError
from ...kernels.sparse.digest import digest
from ...operators.formula import Added, Formula, Multiplied, Stored
from ...operators.local_matrix import View
from ...operators.vector import Side
from ..bundle import Bundle
from ..part import Part
from ..vector_mover import VectorMover
from ..work import Work


def identify(work: Work, inputs: list[TaskRef]) -> dict[str, Any]:
    """Facts that differ between systems. ``inputs`` are the parts' bundles, which hold b."""
    frame, matrix = work.mover.operator, work.operators["A"]
    mover, leaves = VectorMover(frame, work.mover.staged), list(_leaves(matrix.formula))
    nodes = {
        p: List(
            Task(None, _vector_digest, part, frame.view.side("u"), bundle, p),
            *(
                Task(None, _matrix_digest, work.stored[leaf.name].parts[p], constant(leaf.view))
                for leaf in leaves
            ),
        )
        for p, (part, bundle) in enumerate(zip(frame.parts, inputs, strict=True))
    }
    tasks = {p: Task(None, tuple, node) for p, node in nodes.items()}
    [found] = mover.staged.run(fetch=[List(*mover.beside_parts("identify", tasks).values())])
    vectors, *matrices = zip(*found, strict=True)
    digests = (f"{sum(of_parts) % 2**64:016x}" for of_parts in matrices)
    return {
        "shape": list(matrix.shape),
        "matrix": _spelled(matrix.formula, digests),
        "right-hand side": f"{sum(value for value, _ in vectors) % 2**64:016x}",
        "precision": vectors[0][1],
    }


def _leaves(formula: Formula) -> Iterator[Stored]:
    match formula:
        case Stored():
            yield formula
        case Added(terms):
            yield from (leaf for _, term in terms for leaf in _leaves(term))
        case Multiplied(left, right):
            yield from (*_leaves(left), *_leaves(right))
        case _:
            raise InputError(
                "checkpoint= needs a matrix, since it cannot tell one LinearOperator from another"
            )


def _spelled(formula: Formula, digests: Iterator[str]) -> str:
    """The formula, with the next digest in place of each of its ``_leaves``."""
    match formula:
        case Added(terms):
            return f"({' + '.join(f'{c!r} * {_spelled(term, digests)}' for c, term in terms)})"
        case Multiplied(left, right):
            return f"({_spelled(left, digests)} @ {_spelled(right, digests)})"
    return next(digests)


def _matrix_digest(part: Part, view: View) -> int:
    total, down, across = 0, part.u.held, part.v.held
    for i, j, values in part.opened().triples():
        rows, columns = (across[j], down[i]) if view.transposed else (down[i], across[j])
        total += digest(rows, columns, values.conj() if view.conjugated else values)
    return total


def _vector_digest(part: Part, side: Side, inputs: Bundle, number: int) -> tuple[int, str]:
    owned, b = part.halo(side).owned, np.atleast_2d(inputs.segment("b", number))
    total = sum(digest(owned, np.full(len(owned), k), column) for k, column in enumerate(b))
    return total, b.dtype.name
