"""The ways in and out of a partitioned matrix's vectors."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List, Task, TaskRef

from ..blocks.graphs import Node, constant, dask_array
from ..blocks.grid import overlaps, spans
from ..blocks.pinning import unfused
from ..partitioning.plan import Selection
from ..space import Side
from .bundle import Bundle
from .flow import Flow
from .operator import Operator
from .part import Part

Array = np.ndarray


class Dealer:
    """A graph under construction that moves vectors to and from an operator's parts.

    Segments, as parts hold vectors, are contiguous, and have several vectors one a row.
    """

    def __init__(self, operator: Operator, flow: Flow | None = None) -> None:
        self.operator = operator = operator.here()
        self.flow = (flow or operator.flow).branch()
        self.homes = [min(held, default=None) for held in self.flow.holders(operator.parts)]

    def beside_parts(self, label: str, nodes: dict[Any, Node]) -> dict[Any, TaskRef]:
        """A stage of tasks, each on the worker of its part: the node's key, or that key's head."""
        workers = [self.homes[key[0] if isinstance(key, tuple) else key] for key in nodes]
        return dict(zip(nodes, self.flow.stage(label, nodes.values(), workers), strict=True))

    def deal(self, x: Array | da.Array, side: Side, dtype: np.dtype) -> list[TaskRef]:
        """Each part's segment of x, whose rows are the vector's entries."""
        outline, parts = self.operator.outlines[side], self.operator.parts
        chunks = [self._chunk(x, span, dtype) for span in spans(outline.chunks)]
        if isinstance(x, da.Array):
            self.flow = self.flow.branch(x.__dask_graph__())
        blank = x.shape[1:], dtype
        if outline.direct:
            nodes = [
                chunks[at[0]] if at else Task(None, _empty, 0, *blank) for at in outline.sources
            ]
        else:
            refs, selections = self.flow.stage("vector", chunks), self.operator.chunks[side]
            pairs = [(p, c) for p, sources in enumerate(outline.sources) for c in sources]
            takes = (Task(None, Selection.take, selections[c], refs[c], p) for p, c in pairs)
            sent = dict(zip(pairs, self.flow.stage("deal", takes), strict=True))
            nodes = [
                Task(None, _segment, parts[p], side, List(*(sent[p, c] for c in sources)), *blank)
                for p, sources in enumerate(outline.sources)
            ]
        return list(self.beside_parts("segment", dict(enumerate(nodes))).values())

    def collect(
        self, segments: list[Node], side: Side, dtype: np.dtype, tail: tuple[int, ...]
    ) -> da.Array:
        """The vector in the user's order. ``tail`` is () for one vector, and (k,) for several."""
        outline, parts = self.operator.outlines[side], self.operator.parts
        pairs = [(p, c) for p, sources in enumerate(outline.sources) for c in sources]
        workers = []
        if not pairs:
            nodes = [Task(None, _empty, 0, tail, dtype)]
        elif outline.direct:
            nodes, workers = [segments[p] for p, _ in pairs], [self.homes[p] for p, _ in pairs]
        else:
            takes = {(p, c): Task(None, _share, parts[p], side, segments[p], c) for p, c in pairs}
            inboxes: list[list[TaskRef]] = [[] for _ in outline.chunks]
            for (_, c), ref in self.beside_parts("collect", takes).items():
                inboxes[c].append(ref)
            nodes = [
                Task(
                    None,
                    Selection.put,
                    selection,
                    List(*inbox),
                    Task(None, _empty, size, tail, dtype),
                )
                for selection, inbox, size in zip(
                    self.operator.chunks[side], inboxes, outline.chunks, strict=True
                )
            ]
        nodes = [Task(None, _as_chunk, node, dtype) for node in nodes]
        name = self.flow.stage("result", nodes, workers, axes=1 + len(tail))[0].key[0]
        chunks = outline.chunks, *((count,) for count in tail)
        return unfused(dask_array(self.flow.graph, name, chunks, dtype))

    def results(self, head: Bundle, bundles: Sequence[Node]) -> dict[str, da.Array]:
        """The vectors of a run's result, given the bundle that holds each part's segments."""
        arrays = {}
        for name, (side, dtype, tail) in head.vectors.items():
            nodes = {p: Task(None, Bundle.segment, b, name, p) for p, b in enumerate(bundles)}
            segments = self.beside_parts("segment", nodes)
            arrays[name] = self.collect(
                list(segments.values()), self.operator.view.side(side), dtype, tail
            )
        return arrays

    def _chunk(self, x: Array | da.Array, span: slice, dtype: np.dtype) -> Node:
        if not isinstance(x, da.Array):
            # A copy, because the caller may reuse x before the graph runs.
            return constant(np.array(x[span].T, dtype, order="C"))
        if not x.size:
            return Task(None, _empty, span.stop - span.start, x.shape[1:], dtype)
        grid = []
        for i, rows in overlaps([0, *np.cumsum(x.chunks[0]).tolist()], span):
            keys = [(x.name, i, *j) for j in np.ndindex(x.numblocks[1:])]
            grid.append(List(*(Task(None, _rows, TaskRef(key), rows) for key in keys)))
        return Task(None, _join, List(*grid), dtype)


def _empty(size: int, tail: tuple[int, ...], dtype: np.dtype) -> Array:
    return np.empty((*tail, size), dtype)


def _rows(chunk: Any, rows: slice) -> Array:
    return np.asarray(chunk.todense() if hasattr(chunk, "todense") else chunk)[rows]


def _join(grid: list[list[Array]], dtype: np.dtype) -> Array:
    strips = [row[0] if len(row) == 1 else np.hstack(row) for row in grid]
    whole = strips[0] if len(strips) == 1 else np.concatenate(strips)
    return np.ascontiguousarray(whole.T, dtype)


def _segment(part: Part, side: Side, pieces: list[Array], *blank: Any) -> Array:
    halo = part.halo(side)
    assert halo.chunked is not None
    return halo.chunked.put(pieces, _empty(len(halo.owned), *blank))


def _share(part: Part, side: Side, segment: Array, chunk: int) -> Array:
    chunked = part.halo(side).chunked
    assert chunked is not None
    return chunked.take(segment, chunk)


def _as_chunk(segment: Array, dtype: np.dtype) -> Array:
    return segment.T.astype(dtype, copy=False)
