"""Who owns what, read back from the parts themselves."""

import dask.array as da
import numpy as np
from dask.task_spec import Task

from ..blocks.graphs import dask_array
from ..space import Side
from .operator import Dealer, Operator
from .part import Part


def entry_owners(operator: Operator) -> list[da.Array]:
    """The row, the column and the part + 1 of every entry, with a chunk for each part."""
    dealer = Dealer(operator)
    nodes = {p: Task(None, _triples, part, p) for p, part in enumerate(operator.parts)}
    triples = dealer.beside_parts("entries", nodes).values()
    arrays = []
    for k in range(3):
        name = dealer.flow.stage("entries", (Task(None, _item, t, k) for t in triples))[0].key[0]
        arrays.append(
            dask_array(dealer.flow.graph, name, (tuple(operator.loads),), np.dtype(np.int64))
        )
    return arrays


def vector_owners(operator: Operator, side: Side) -> np.ndarray:
    dealer, sizes = Dealer(operator), operator.outlines[side].sizes
    segments = [Task(None, np.full, size, p, np.int64) for p, size in enumerate(sizes)]
    return dealer.collect(segments, side, np.dtype(np.int64), ()).compute()


def _triples(part: Part, number: int) -> np.ndarray:
    entries = part.opened().local_matrix().tocoo()
    marks = np.full(entries.nnz, number + 1, np.int64)
    return np.stack([part.u.held[entries.row], part.v.held[entries.col], marks])


def _item(triples: np.ndarray, k: int) -> np.ndarray:
    return triples[k]
