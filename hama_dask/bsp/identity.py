"""Telling one linear system from another, however each is partitioned or stored."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef

from ..blocks.graphs import constant
from ..kernels.digest import digest
from .bundle import Bundle
from .operator import Dealer
from .part import Part, View

Array = np.ndarray


def identify(dealer: Dealer, inputs: list[TaskRef]) -> dict[str, Any]:
    """Facts that differ between systems. ``inputs`` are the parts' bundles, which hold b."""
    operator, view = dealer.operator, constant(dealer.operator.view)
    dealer = Dealer(operator, dealer.flow)
    pairs = enumerate(zip(operator.parts, inputs, strict=True))
    nodes = {p: Task(None, _digests, part, view, bundle, p) for p, (part, bundle) in pairs}
    [found] = dealer.flow.run(fetch=[List(*dealer.beside_parts("identify", nodes).values())])
    matrices, vectors, dtypes = zip(*found, strict=True)
    return {
        "shape": list(operator.shape[:: -1 if operator.view.transposed else 1]),
        "matrix": f"{sum(matrices) % 2**64:016x}",
        "right-hand side": f"{sum(vectors) % 2**64:016x}",
        "precision": dtypes[0],
    }


def _digests(part: Part, view: View, inputs: Bundle, number: int) -> tuple[int, int, str]:
    matrix = 0
    for rows, columns, values in _entries(part):
        rows, columns = (columns, rows) if view.transposed else (rows, columns)
        matrix += digest(rows, columns, values.conj() if view.conjugated else values)
    side, dtype, _ = inputs.vectors["b"]
    owned, b = part.halo(view.side(side)).owned, np.atleast_2d(inputs.segment("b", number))
    vector = sum(digest(owned, np.full(len(owned), k), column) for k, column in enumerate(b))
    return matrix, vector, np.dtype(dtype).name


def _entries(part: Part) -> Iterator[tuple[Array, Array, Array]]:
    """Global rows, global columns and values, a piece at a time."""
    for quadrant, pieces in [((False, False), part.leads), *part.rest.items()]:
        rows, columns = (
            halo.borrowed.positions if borrowed else halo.owned
            for halo, borrowed in zip((part.u, part.v), quadrant, strict=True)
        )
        for i, j, values in (piece.triples() for piece in pieces):
            yield rows[i], columns[j], values
