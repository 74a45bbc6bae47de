"""Leaving a run's vectors on the cluster, as dask arrays that outlive any one worker."""

from collections.abc import Sequence

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from ...blocks.filling import result_array
from ...blocks.graphs import Node, Stages, extend, keyed, new_name
from ...blocks.pinning import unfused
from ...blocks.ranges import spans
from ...kernels.vector.moving import move, take
from ...operators.vector import Side
from ...partitioning.plan import Outline
from ..bundle import Bundle
from ..in_parts import Segments, made_of
from ..operator import Operator
from ..staged_graph import HeldLayer
from .copies import Copies

Array = np.ndarray
#: Some entries, and their places in a chunk.
_Placed = tuple[Array, Array]


def result_arrays(
    operator: Operator, head: Bundle, copies: Copies, holder_of: Sequence[int]
) -> dict[str, da.Array]:
    """The vectors in ``copies``, of which number ``holder_of[p]`` has part p's segments.

    The copies depend on no task, so the matrix, the run and all that led to it can be forgotten.
    """
    groups = copies.backups, copies.originals
    layers = {group[0].key[0]: HeldLayer({f.key: f for f in group}) for group in groups}
    held = HighLevelGraph(layers, {name: set() for name in layers})
    bundles = [TaskRef(copies.originals[k].key) for k in holder_of]
    arrays = {}
    for name, (side, dtype, tail) in head.vectors.items():
        stored, stages, label = operator.view.side(side), Stages(), new_name("result")
        outline = operator.outlines[stored]
        segments = [Task(None, Bundle.columns, b, name, p) for p, b in enumerate(bundles)]
        if outline.direct and any(outline.sizes):
            nodes = [node for node, size in zip(segments, outline.sizes, strict=True) if size]
        else:
            nodes = _in_callers_order(outline, bundles, name, side, tail, dtype, stages)
        keys = [(label, c, *(0,) * len(tail)) for c in range(len(nodes))]
        stages[label] = {key: keyed(key, node) for key, node in zip(keys, nodes, strict=True)}
        chunks = outline.chunks, *((count,) for count in tail)
        array = unfused(result_array(extend([held], stages), label, chunks, dtype))
        arrays[name] = made_of(array, Segments(operator.layouts[stored], segments, cheap=True))
    return arrays


def _in_callers_order(
    outline: Outline,
    bundles: list[TaskRef],
    name: str,
    side: Side,
    tail: tuple[int, ...],
    dtype: np.dtype,
    stages: Stages,
) -> list[Node]:
    ranges = spans(outline.chunks)
    inboxes = [list[TaskRef]() for _ in ranges]
    for p, sources in enumerate(outline.sources):
        for c in sources:
            share = Task(None, _share, bundles[p], name, side, p, ranges[c])
            inboxes[c].append(stages.add("collect-vector", share))
    return [
        Task(None, _chunk, List(*inbox), (size, *tail), dtype)
        for inbox, size in zip(inboxes, outline.chunks, strict=True)
    ]


def _share(bundle: Bundle, name: str, side: Side, part: int, rows: slice) -> _Placed:
    """A part's entries within a chunk, and their places there."""
    owned = bundle.owned[side, part]
    inside = np.flatnonzero((rows.start <= owned) & (owned < rows.stop))
    segment = np.ascontiguousarray(bundle.columns(name, part))
    return take(segment, inside), owned[inside] - rows.start


def _chunk(shares: list[_Placed], shape: tuple[int, ...], dtype: np.dtype) -> Array:
    out = np.empty(shape, dtype)
    for values, places in shares:
        move(values, None, out, places)
    return out
