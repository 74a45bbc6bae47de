"""The ways in and out of a partitioned matrix's vectors.

Users hold a vector in *chunks*. A part holds a *segment*: the entries that it owns, in its order.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import finalize
from dask.core import flatten
from dask.task_spec import List, Task, TaskRef

from ..blocks.graphs import Node, constant, dask_array
from ..blocks.machine import team_for
from ..blocks.pinning import unfused
from ..blocks.ranges import overlaps, spans
from ..dask_compat import set_finalizer
from ..kernels.vector.elementwise import copy_to
from ..kernels.vector.moving import move, take
from ..operators.vector import Side
from ..partitioning.selection import Selection
from .bundle import Bundle
from .in_parts import segments_of
from .operator import Operator
from .part import Part
from .staged_graph import StagedGraph

Array = np.ndarray
#: () for one vector, and (k,) for k as columns.
Tail = tuple[int, ...]
#: Entries on their way: all of an array, or those at some positions.
Picked = tuple[Array, Array | None]


class VectorMover:
    """A graph under construction that moves vectors to and from an operator's parts."""

    def __init__(self, operator: Operator, staged: StagedGraph | None = None) -> None:
        self.operator = operator = operator.here()
        self.staged = (staged or operator.staged).branch()
        self.staged.require_held(operator.parts)
        self.on_threads = self.staged.client is None

    @cached_property
    def homes(self) -> list[str | None]:
        """The worker of each part."""
        return [min(held, default=None) for held in self.staged.holders(self.operator.parts)]

    def beside_parts(self, label: str, nodes: dict[Any, Node]) -> dict[Any, TaskRef]:
        """A stage of tasks, each on the worker of its part: the node's key, or that key's head."""
        workers = [self.homes[key[0] if isinstance(key, tuple) else key] for key in nodes]
        return dict(zip(nodes, self.staged.stage(label, nodes.values(), workers), strict=True))

    def deal(
        self, x: Array | da.Array, side: Side, dtype: np.dtype, copy: bool = True
    ) -> list[Node]:
        """Each part's contiguous segment of x. With ``copy``, the caller may go on to change x."""
        outline, parts = self.operator.outlines[side], self.operator.parts
        cuts = spans(outline.chunks)
        if isinstance(x, da.Array):
            self.staged = self.staged.branch(x.__dask_graph__())
            if known := segments_of(x, self.operator.layouts[side]):
                return [Task(None, np.ascontiguousarray, node, dtype) for node in known.nodes]
            chunks = [_range_of(x, span, dtype) for span in cuts]
        elif self.on_threads and not outline.direct:
            owned = [self.staged.value(part).halo(side).owned for part in parts]
            return _copies(partial(take, np.ascontiguousarray(x, dtype)), owned, x.size)
        else:
            convert = partial(_converted, dtype, copy)
            chunks = _copies(convert, [x[span] for span in cuts], x.size * copy)
        blanks = [_blank(size, x.shape[1:], dtype) for size in outline.sizes]
        if outline.direct:
            return [chunks[at[0]] if at else blanks[p] for p, at in enumerate(outline.sources)]
        refs, selections = self.staged.stage("read-vector", chunks), self.operator.chunks[side]
        pairs = [(p, c) for p, sources in enumerate(outline.sources) for c in sources]
        shares = [Task(None, self._share, selections[c], refs[c], p) for p, c in pairs]
        inboxes: list[list[Node]] = [[] for _ in parts]
        sent = shares if self.on_threads else self.staged.stage("deal-vector", shares)
        for (p, _), share in zip(pairs, sent, strict=True):
            inboxes[p].append(share)
        return [
            Task(None, _put, Task(None, _by_chunk, part, side), List(*inbox), blank)
            for part, inbox, blank in zip(parts, inboxes, blanks, strict=True)
        ]

    def collect(
        self,
        label: str,
        segments: list[Node],
        side: Side,
        dtype: np.dtype,
        tail: Tail,
        rooms: list[Node] | None = None,
    ) -> da.Array:
        """The vector in the user's order. ``label`` names the tasks that make the segments.

        Chunks that have to be put together from several segments fill ``rooms``.
        """
        outline = self.operator.outlines[side]
        owners = [p for p, size in enumerate(outline.sizes) if size]
        workers = []
        if not owners:
            nodes = [_blank(0, tail, dtype)]
        elif outline.direct:
            nodes, workers = [segments[p] for p in owners], [self.homes[p] for p in owners]
        else:
            made = {p: Task(None, np.ascontiguousarray, segments[p]) for p in owners}
            inboxes = self._to_chunks(self.beside_parts(label, made), side)
            rooms = rooms or [_blank(size, tail, dtype) for size in outline.chunks]
            label, puts = (
                "reorder-vector",
                zip(self.operator.chunks[side], inboxes, rooms, strict=True),
            )
            nodes = [Task(None, _put, *arguments) for arguments in puts]
        name = self.staged.stage(label, nodes, workers, axes=1 + len(tail))[0].key[0]
        chunks = outline.chunks, *((count,) for count in tail)
        return unfused(dask_array(self.staged.graph, name, chunks, dtype))

    def results(self, head: Bundle, bundles: Sequence[Node]) -> dict[str, da.Array]:
        """The vectors of a run's result, given the bundle that holds each part's segments."""
        arrays = {}
        for name, (side, dtype, tail) in head.vectors.items():
            segments = [Task(None, Bundle.columns, b, name, p) for p, b in enumerate(bundles)]
            arrays[name] = self.collect(
                "result", segments, self.operator.view.side(side), dtype, tail
            )
        return arrays

    def rooms(self, sizes: Sequence[int], tail: Tail, dtype: np.dtype) -> list[Node]:
        """Empty arrays. On threads they lie end to end, so that ``in_one_room`` copies nothing."""
        if not self.on_threads:
            return [_blank(size, tail, dtype) for size in sizes]
        [whole] = self.staged.stage("allocate-result", [_blank(sum(sizes), tail, dtype)])
        return [Task(None, getitem, whole, span) for span in spans(tuple(sizes))]

    def _to_chunks(self, segments: dict[int, TaskRef], side: Side) -> list[Node]:
        outline, parts = self.operator.outlines[side], self.operator.parts
        shares = {
            (p, c): Task(None, self._share, Task(None, _by_chunk, parts[p], side), segment, c)
            for p, segment in segments.items()
            for c in outline.sources[p]
        }
        inboxes: list[list[Node]] = [[] for _ in outline.chunks]
        for (_, c), share in (
            shares if self.on_threads else self.beside_parts("collect-vector", shares)
        ).items():
            inboxes[c].append(share)
        return [List(*inbox) for inbox in inboxes]

    @property
    def _share(self) -> Any:
        return _in_place if self.on_threads else _packed


def in_one_room(array: da.Array) -> da.Array:
    """The array, whose chunks fill ``VectorMover.rooms``, spared the copy that joins them."""
    set_finalizer(array, partial(tuple, (_whole, ())))
    return array


def _whole(chunks: list[Any]) -> Array:
    first, *others = flatten(chunks, list)
    whole, shape = first.base, (len(first) + sum(map(len, others)), *first.shape[1:])
    shared = type(whole) is np.ndarray and all(chunk.base is whole for chunk in others)
    return whole if shared and whole.shape == shape else finalize(chunks)


def _copies(copy: Any, items: list[Array], entries: int) -> list[Node]:
    with team_for(entries):
        return [constant(copy(item)) for item in items]


def _converted(dtype: np.dtype, copy: bool, x: Array) -> Array:
    if not copy:
        return np.ascontiguousarray(x, dtype)
    copy_to(out := np.empty(x.shape, dtype), x.astype(dtype, copy=False))
    return out


def _blank(size: int, tail: Tail, dtype: np.dtype) -> Node:
    return Task(None, np.empty, (size, *tail), dtype)


def _range_of(x: da.Array, span: slice, dtype: np.dtype) -> Node:
    if not x.size:
        return _blank(span.stop - span.start, x.shape[1:], dtype)
    grid = []
    for i, rows in overlaps([0, *np.cumsum(x.chunks[0]).tolist()], span):
        keys = [(x.name, i, *j) for j in np.ndindex(x.numblocks[1:])]
        grid.append(List(*(Task(None, _rows, TaskRef(key), rows) for key in keys)))
    return Task(None, _join, List(*grid), dtype)


def _rows(chunk: Any, rows: slice) -> Array:
    return np.asarray(chunk.todense() if hasattr(chunk, "todense") else chunk)[rows]


def _join(grid: list[list[Array]], dtype: np.dtype) -> Array:
    strips = [row[0] if len(row) == 1 else np.hstack(row) for row in grid]
    return np.ascontiguousarray(strips[0] if len(strips) == 1 else np.concatenate(strips), dtype)


def _by_chunk(part: Part, side: Side) -> Selection | None:
    return part.halo(side).chunked


def _in_place(selection: Selection, x: Array, partner: int) -> Picked:
    return x, selection.of(partner)


def _packed(selection: Selection, x: Array, partner: int) -> Picked:
    return take(x, selection.of(partner)), None


def _put(selection: Selection, shares: list[Picked], out: Array) -> Array:
    for share, partner in zip(shares, selection.partners, strict=True):
        move(*share, out, selection.of(partner))
    return out
