"""Telling one linear system from another, however each is partitioned or stored."""

from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef

from ...blocks.graphs import constant
from ...kernels.digest import digest
from ..bundle import Bundle
from ..dealer import Dealer
from ..part import Part, View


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
    matrix, down, across = 0, part.u.held, part.v.held
    for i, j, values in part.opened().triples():
        rows, columns = (across[j], down[i]) if view.transposed else (down[i], across[j])
        matrix += digest(rows, columns, values.conj() if view.conjugated else values)
    side, dtype, _ = inputs.vectors["b"]
    owned, b = part.halo(view.side(side)).owned, np.atleast_2d(inputs.segment("b", number))
    vector = sum(digest(owned, np.full(len(owned), k), column) for k, column in enumerate(b))
    return matrix, vector, np.dtype(dtype).name
