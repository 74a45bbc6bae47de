"""Dealing a resident run's input vectors to the parts."""

from collections.abc import Mapping
from dataclasses import replace

import dask.array as da
import numpy as np
from dask.task_spec import List, Task, TaskRef

from ..blocks.graphs import Node, constant
from ..operators.vector import Side
from .bundle import Bundle
from .vector_mover import VectorMover

Array = np.ndarray
#: A vector (or several, one a column), the side that it lies on, and the dtype to work in.
Input = tuple[Array | da.Array, Side, np.dtype]


def dealt(
    mover: VectorMover, inputs: Mapping[str, Input], small: Bundle | None = None
) -> list[TaskRef]:
    """A held bundle for each part, with the values and history of ``small``."""
    nodes = dict(enumerate(bundles_of(mover, inputs, small)))
    bundles = list(mover.beside_parts("take-input", nodes).values())
    mover.staged.run(hold=bundles)
    return bundles


def bundles_of(
    mover: VectorMover, inputs: Mapping[str, Input], small: Bundle | None = None
) -> list[Node]:
    """A node for each part's bundle, over the mover's staged graph."""
    operator = mover.operator
    kinds = {name: (side, dtype, x.shape[1:]) for name, (x, side, dtype) in inputs.items()}
    segments = [mover.deal(x, operator.view.side(s), dtype) for x, s, dtype in inputs.values()]
    head = constant(replace(small or Bundle(), vectors=kinds))
    return [
        Task(None, _bundle, head, p, List(*(refs[p] for refs in segments)))
        for p in range(len(operator.parts))
    ]


def _bundle(head: Bundle, part: int, segments: list[Array]) -> Bundle:
    named = zip(head.vectors, (np.ascontiguousarray(x.T) for x in segments), strict=True)
    return replace(head, segments={(name, part): segment for name, segment in named})
