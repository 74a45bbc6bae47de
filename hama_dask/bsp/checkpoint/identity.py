"""Telling one matrix or vector from another, however each is partitioned or stored."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from dask.task_spec import List, Task, TaskRef

from ...blocks.graphs import constant
from ...errors import InputError
from ...kernels.sparse.digest import digest
from ...operators.formula import Added, Formula, Multiplied, Stored
from ...operators.local_matrix import View
from ..bundle import Bundle
from ..part import Part
from ..vector_mover import VectorMover
from ..work import Work


class Digest(NamedTuple):
    """Of an input vector."""

    checksum: str
    dtype: str


def identify(work: Work, inputs: list[TaskRef]) -> tuple[str, dict[str, Digest]]:
    """Digests of the matrix, and of the vectors in the parts' bundles ``inputs``."""
    frame, matrix = work.mover.operator, work.operators["A"]
    mover, leaves = VectorMover(frame, work.mover.staged), list(_leaves(matrix.formula))
    nodes = {
        p: List(
            Task(None, _vector_digests, part, constant(frame.view), bundle, p),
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
    digests = {
        name: Digest(_checksum(own[name][0] for own in vectors), dtype)
        for name, (_, dtype) in vectors[0].items()
    }
    return _spelled(matrix.formula, map(_checksum, matrices)), digests


def _checksum(of_parts: Iterable[int]) -> str:
    return f"{sum(of_parts) % 2**64:016x}"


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


def _vector_digests(
    part: Part, view: View, inputs: Bundle, number: int
) -> dict[str, tuple[int, str]]:
    found = {}
    for name, (side, dtype, _) in inputs.vectors.items():
        owned, x = part.halo(view.side(side)).owned, np.atleast_2d(inputs.segment(name, number))
        total = sum(digest(owned, np.full(len(owned), k), column) for k, column in enumerate(x))
        found[name] = total, dtype.name
    return found
