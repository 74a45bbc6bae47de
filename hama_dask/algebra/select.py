"""Parts of a matrix: ranges, lists of rows or columns, single entries and diagonals."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List, Task

from ..blocks.graphs import Chunks, Node, Stages, array_of, constant, edges, extend, new_name
from ..blocks.grid import Blocks, derived, overlaps, spans, spread, stored_bytes, tiled
from ..blocks.sizes import row_chunks
from ..kernels.blocks import join, take
from ..kernels.csr import Block, wrap
from ..shuffle.route import Parcel, route
from .rechunk import recount, row_blocks
from .transpose import transpose

#: A range with step 1, or checked positions that are not negative.
Selection = slice | np.ndarray


def select(blocks: Blocks, rows: Selection, columns: Selection) -> Blocks:
    """Every pair of these rows and these columns."""
    if blocks.flipped is not None:
        return transpose(select(blocks.flipped, columns, rows))
    (down, rows), (across, columns) = _bounded(rows), _bounded(columns)
    blocks = _range(blocks, down, across)
    if rows is not None:
        blocks = _take_rows(blocks, rows)
    return blocks if columns is None else _take_columns(blocks, columns)


def _bounded(selection: Selection) -> tuple[slice, Any]:
    """The range that holds a selection, and its positions in that range if it is not all of it."""
    if isinstance(selection, slice):
        return selection, None
    if not len(selection):
        return slice(0, 0), None
    low = int(selection.min())
    span = slice(low, int(selection.max()) + 1)
    return span, None if (np.diff(selection) == 1).all() else selection - low


def _range(blocks: Blocks, rows: slice, columns: slice) -> Blocks:
    if (rows, columns) == (slice(0, blocks.shape[0]), slice(0, blocks.shape[1])):
        return blocks
    down, across = overlaps(blocks.edges[0], rows), overlaps(blocks.edges[1], columns)
    chunks = tuple(tuple(p.stop - p.start for _, p in axis) or (0,) for axis in (down, across))
    nnz = None
    if blocks.nnz is not None:
        margins = zip(chunks, (rows, columns), blocks.shape, strict=True)
        padded = tuple((span.start, *sizes, size - span.stop) for sizes, span, size in margins)
        nnz = recount(blocks, padded)[1:-1, 1:-1]  # type: ignore[index]
    make = partial(_shifted, blocks, rows.start, columns.start)
    return derived("slice", chunks, blocks.dtype, blocks.sparse, make, [blocks], nnz=nnz)


def _shifted(blocks: Blocks, top: int, left: int, rows: slice, columns: slice) -> Node:
    return blocks.region(
        slice(top + rows.start, top + rows.stop), slice(left + columns.start, left + columns.stop)
    )


def _take_columns(blocks: Blocks, columns: np.ndarray) -> Blocks:
    blocks = row_blocks(blocks)
    growth = len(columns) / blocks.shape[1]
    chunks: Chunks = blocks.chunks[0], (len(columns),)
    if growth > 2:
        chunks = row_chunks((blocks.shape[0], len(columns)), growth * blocks.nbytes)
    nnz = spread(growth * blocks.entries, chunks) if blocks.sparse else None
    make = partial(_columns_of_region, blocks, columns)
    return derived("take-columns", chunks, blocks.dtype, blocks.sparse, make, [blocks], nnz=nnz)


def _columns_of_region(blocks: Blocks, positions: np.ndarray, rows: slice, columns: slice) -> Node:
    return Task(None, take, blocks.region(rows), constant(positions[columns]), 1)


def _take_rows(blocks: Blocks, rows: np.ndarray) -> Blocks:
    blocks, width = row_blocks(blocks), blocks.shape[1]
    entries = blocks.entries * len(rows) / blocks.shape[0] if blocks.sparse else None
    nbytes = stored_bytes((len(rows), width), blocks.dtype, entries)
    chunks = row_chunks((len(rows), width), nbytes)
    nnz = None if entries is None else spread(entries, chunks)
    if blocks.stored.at_hand or blocks.grid[0] == 1:
        whole = (
            blocks.region(slice(0, blocks.shape[0])) if blocks.stored.at_hand else blocks.ref(0, 0)
        )
        return tiled(
            "take-rows",
            chunks,
            blocks.dtype,
            blocks.sparse,
            lambda part, _: Task(None, take, whole, constant(rows[part]), 0),
            [blocks],
            nnz=nnz,
        )
    cuts, name = edges(chunks[0]), new_name("take-rows")
    sources, reach = [], []
    for i, places in _grouped(np.searchsorted(blocks.edges[0], rows, "right") - 1):
        wanted = constant(rows[places] - blocks.edges[0][i])
        region = blocks.region(slice(*blocks.edges[0][i : i + 2]))
        sources.append(Task(None, _send_rows, region, wanted, constant(places), cuts))
        reach.append(np.flatnonzero(np.diff(np.searchsorted(places, cuts))))
    targets = {(name, t, 0): partial(_receive_rows, width) for t in range(len(chunks[0]))}
    graph = extend([blocks.graph], route(sources, targets, reach, nbytes))
    return Blocks(graph, name, chunks, blocks.dtype, blocks.sparse, nnz)


def _grouped(labels: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each label with the places that have it, in order."""
    order = np.argsort(labels, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return [(int(labels[part[0]]), part) for part in parts if len(part)]


def _send_rows(
    block: Block, rows: np.ndarray, places: np.ndarray, cuts: np.ndarray
) -> dict[int, Parcel]:
    parcels = {}
    for target, part in enumerate(spans(np.diff(np.searchsorted(places, cuts)).tolist())):
        if part.start < part.stop:
            sent = take(block, rows[part], 0)
            arrays = (
                (sent,) if isinstance(sent, np.ndarray) else (sent.data, sent.indices, sent.indptr)
            )
            parcels[target] = (places[part], *(array.ravel() for array in arrays))
    return parcels


def _receive_rows(width: int, parcels: Iterable[Parcel]) -> Block:
    order, strips = [], []
    for places, values, *pattern in parcels:
        shape = len(places), width
        order.append(places)
        strips.append(
            [wrap(values, pattern[0], pattern[1], shape) if pattern else values.reshape(shape)]
        )
    return take(join(strips), np.argsort(np.concatenate(order)), 0)


def pick(blocks: Blocks, rows: np.ndarray, columns: np.ndarray) -> da.Array:
    """The entries (rows[n], columns[n]) as a dask vector."""
    if blocks.flipped is not None:
        return pick(blocks.flipped, columns, rows)
    down, across = (
        np.searchsorted(cuts, at, "right") - 1
        for cuts, at in zip(blocks.edges, (rows, columns), strict=True)
    )
    stages, places, values = Stages(), [], []
    for _, part in _grouped(down * blocks.grid[1] + across):
        at = rows[part], columns[part]
        region = blocks.region(*(slice(int(line.min()), int(line.max()) + 1) for line in at))
        places.append(part)
        local = constant(tuple(line - line.min() for line in at))
        values.append(stages.add("pick", Task(None, _entries_at, region, local)))
    node = Task(None, _in_order, List(*values), constant(places), len(rows), blocks.dtype)
    return array_of("entries", [node], (len(rows),), blocks.dtype, [blocks.graph], stages)


def _entries_at(block: Block, at: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return block[at]


def _in_order(
    values: list[np.ndarray], places: list[np.ndarray], size: int, dtype: np.dtype
) -> np.ndarray:
    out = np.empty(size, dtype)
    for part, at in zip(values, places, strict=True):
        out[at] = part
    return out


def diagonal(blocks: Blocks, offset: int) -> da.Array:
    """The entries (i, i + offset) as a dask vector."""
    if blocks.flipped is not None:
        return diagonal(blocks.flipped, -offset)
    top, left = max(0, -offset), max(0, offset)
    size = max(0, min(blocks.shape[0] - top, blocks.shape[1] - left))
    cuts = np.concatenate([np.array(blocks.edges[0]) - top, np.array(blocks.edges[1]) - left])
    sizes = tuple(np.diff(np.unique(cuts.clip(0, size))).tolist()) or (0,)
    nodes = []
    for span in spans(sizes):
        rows = slice(top + span.start, top + span.stop)
        columns = slice(left + span.start, left + span.stop)
        # Cutting columns from a sparse block would copy it.
        wide = blocks.sparse and blocks.grid[1] == 1 and size > 0
        region = blocks.region(rows, None if wide else columns)
        nodes.append(Task(None, _diagonal, region, columns.start if wide else 0))
    return array_of("diagonal", nodes, sizes, blocks.dtype, [blocks.graph], {})


def _diagonal(block: Block, offset: int) -> np.ndarray:
    return block.diagonal(offset).copy()
