"""Selections from a matrix: ranges, lists of rows or columns, single entries and diagonals."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List, Task

from ...blocks.budget import ALWAYS_ALLOWED, allowance, require
from ...blocks.counts import Counts
from ...blocks.filling import array_of
from ...blocks.from_arrays import from_block
from ...blocks.graphs import Chunks, Node, Stages, boundaries, constant, extend, new_name
from ...blocks.grid import Blocks, Window, spread, stored_bytes, tiled
from ...blocks.ranges import overlaps, spans
from ...blocks.sizes import (
    block_count,
    block_room,
    dense_row_chunks,
    even_chunks,
    is_long_row,
    row_chunks,
    task_room,
)
from ...blocks.source import SENT_WITH_TASK, Mapped, derived
from ...blocks.tiling import merged, recount
from ...kernels.sparse.blocks import block_arrays, block_from_arrays, cut, join, take_lines
from ...kernels.sparse.csr import Block, index_dtype
from ...kernels.sparse.selection import ChosenColumns, places_within, take_columns
from ...shuffle.route import Parcel, route
from ..layout.rechunk import row_blocks
from ..layout.reuse import reusable
from ..layout.transpose import transpose

#: A range with step 1, or checked positions that are not negative.
AxisIndex = slice | np.ndarray

# Finding one entry takes about as long as reading this many bytes.
_PICK_COST = 512
# The bytes that it takes to sort one wanted entry to its block, and bring it back.
_ENTRY_BYTES = 64
# And those that it takes for one wanted row.
_ROW_BYTES = 24
# A long index is searched in slices, so that temporaries stay near a megabyte.
_POSITIONS_AT_ONCE = 1 << 17
# A task that takes columns holds this many copies of a dense row, or of columns that it must sort.
_ROW_COPIES, _SORTING_COPIES = 8, 6


def select(blocks: Blocks, rows: AxisIndex, columns: AxisIndex) -> Blocks:
    """Every pair of these rows and these columns."""
    if blocks.flipped is not None:
        return transpose(select(blocks.flipped, columns, rows))
    fewer = _count(rows) * _count(columns) < blocks.shape[0] * blocks.shape[1]
    if fewer and isinstance(source := blocks.source, Mapped):
        return source.apply(select(source.operand, rows, columns))
    # Cutting out the range that holds a selection spares reading the rest. That gains nothing for
    # a matrix in memory, or for the columns of sparse rows, which are read whole anyway.
    whole = blocks.at_hand, blocks.at_hand or (blocks.sparse and blocks.grid[1] == 1)
    (down, rows), (across, columns) = (
        _bounded(selection, size if keep else None)
        for selection, size, keep in zip((rows, columns), blocks.shape, whole, strict=True)
    )
    blocks = _range(merged(blocks), down, across)
    if rows is not None:
        blocks = _take_rows(blocks, rows)
    return blocks if columns is None else _take_columns(blocks, columns)


def _count(selection: AxisIndex) -> int:
    return selection.stop - selection.start if isinstance(selection, slice) else len(selection)


def _bounded(selection: AxisIndex, size: int | None) -> tuple[slice, Any]:
    """A range that holds a selection, and its positions in that range if it is not all of it.

    The range is the least, or for scattered positions all of ``size`` if that is given.
    """
    if isinstance(selection, slice):
        return selection, None
    if not len(selection):
        return slice(0, 0), None
    first, stop = int(selection[0]), int(selection[-1]) + 1
    if stop - first == len(selection) and _ascend(selection):
        return slice(first, stop), None
    if size is not None:
        return slice(0, size), selection
    low, stop = int(selection.min()), int(selection.max()) + 1
    if selection.nbytes > block_room():  # There is no room for a second copy.
        return slice(0, stop), selection
    return slice(low, stop), selection - low


def _ascend(positions: np.ndarray) -> bool:
    return bool((positions[1:] > positions[:-1]).all())


def _range(blocks: Blocks, rows: slice, columns: slice) -> Blocks:
    if (rows, columns) == (slice(0, blocks.shape[0]), slice(0, blocks.shape[1])):
        return blocks
    if blocks.whole is not None and not blocks.sparse:
        return from_block(blocks.whole[rows, columns])
    down, across = overlaps(blocks.boundaries[0], rows), overlaps(blocks.boundaries[1], columns)
    chunks = tuple(tuple(p.stop - p.start for _, p in axis) or (0,) for axis in (down, across))
    nnz = None
    if blocks.nnz is not None:
        padded = (rows.start, *chunks[0], blocks.shape[0] - rows.stop), blocks.chunks[1]
        counts = recount(blocks, padded)[1:-1, [j for j, _ in across] or [0]]  # type: ignore[index]
        # A few columns, such as the commonest words, may hold most of a block's entries.
        nnz = np.minimum(counts, np.outer(np.array(chunks[0], float), chunks[1])).astype(np.int64)
    make = partial(_shifted, blocks, rows.start, columns.start)
    return derived("slice", chunks, blocks.dtype, blocks.sparse, make, [blocks], counts=Counts(nnz))


def _shifted(blocks: Blocks, top: int, left: int, rows: slice, columns: slice) -> Node:
    return blocks.region(
        slice(top + rows.start, top + rows.stop), slice(left + columns.start, left + columns.stop)
    )


def _take_columns(blocks: Blocks, columns: np.ndarray) -> Blocks:
    viewed = blocks.at_hand and not blocks.sparse
    if not viewed and _too_wide(blocks, columns):
        return transpose(_take_rows(transpose(blocks), columns))
    blocks = blocks if viewed else row_blocks(blocks)
    growth = max(1, len(columns) / blocks.shape[1])
    chunks: Chunks = blocks.chunks[0], (len(columns),)
    if growth > 2 or viewed:  # Repeated columns would make the blocks too large.
        cut_up = dense_row_chunks if viewed else row_chunks
        chunks = cut_up((blocks.shape[0], len(columns)), growth * blocks.nbytes)
    if blocks.sparse:
        make: Window = partial(_sparse_columns, blocks, ChosenColumns(columns, blocks.shape[1]))
    else:
        make = partial(_dense_columns, blocks, columns)
    nnz = spread(growth * blocks.entries, chunks) if blocks.sparse else None
    return derived(
        "take-columns",
        chunks,
        blocks.dtype,
        blocks.sparse,
        make,
        [blocks],
        Counts(nnz),
        sifts=not viewed,
    )


def _too_wide(blocks: Blocks, columns: np.ndarray) -> bool:
    """Whether one dense row, or the sorting of the columns, would crowd the budget."""
    if blocks.sparse:
        nbytes = 0 if _ascend(columns) else _SORTING_COPIES * columns.nbytes
    else:
        nbytes = _ROW_COPIES * blocks.dtype.itemsize * max(blocks.shape[1], len(columns))
    return nbytes > max(task_room(), ALWAYS_ALLOWED)


def _sparse_columns(blocks: Blocks, chosen: ChosenColumns, rows: slice, columns: slice) -> Node:
    taken = Task(None, take_columns, blocks.region(rows), constant(chosen))
    return Task(None, cut, taken, slice(0, rows.stop - rows.start), columns)


def _dense_columns(blocks: Blocks, positions: np.ndarray, rows: slice, columns: slice) -> Node:
    return Task(None, take_lines, blocks.region(rows), constant(positions[columns]), 1)


def _take_rows(blocks: Blocks, rows: np.ndarray) -> Blocks:
    if not blocks.sparse and is_long_row(blocks.shape[1], blocks.dtype):
        return _take_long_rows(reusable(blocks), rows)
    blocks, width = blocks if blocks.at_hand else row_blocks(blocks), blocks.shape[1]
    entries = blocks.entries * len(rows) / blocks.shape[0] if blocks.sparse else None
    nbytes = stored_bytes((len(rows), width), blocks.dtype, entries)
    # The index that puts a row in its place can take as much memory as a short row.
    chunks = row_chunks((len(rows), width), nbytes + _ROW_BYTES * len(rows) * (not blocks.at_hand))
    nnz = None if entries is None else spread(entries, chunks)
    if blocks.at_hand or blocks.grid[0] == 1:
        whole = constant(blocks.whole) if blocks.at_hand else blocks.ref(0, 0)
        return tiled(
            "take-rows",
            chunks,
            blocks.dtype,
            blocks.sparse,
            lambda group, _: Task(None, take_lines, whole, constant(rows[group]), 0),
            [blocks],
            counts=Counts(nnz),
        )
    if _ascend(rows):
        return _keep_rows(blocks, rows)
    cuts, name, stages = boundaries(chunks[0]), new_name("take-rows"), Stages()
    wanted = constant(rows)
    if rows.nbytes > SENT_WITH_TASK:
        wanted = stages.add("chosen-rows", wanted)
    ranges = spans(blocks.chunks[0])
    sources = [
        Task(None, _send_rows, blocks.region(ranges[i]), ranges[i], wanted, cuts)
        for i in _blocks_with(rows, np.array(blocks.boundaries[0]))
    ]
    targets = {(name, t, 0): partial(_receive_rows, width) for t in range(len(chunks[0]))}
    stages.update(route(sources, targets, nbytes=nbytes + 8 * len(rows)))
    return Blocks(
        extend([blocks.graph], stages), name, chunks, blocks.dtype, blocks.sparse, Counts(nnz)
    )


def _take_long_rows(blocks: Blocks, rows: np.ndarray) -> Blocks:
    """Dense rows that are longer than a block, in stretches."""
    shape = len(rows), blocks.shape[1]
    chunks = dense_row_chunks(shape, stored_bytes(shape, blocks.dtype, None))
    make = partial(_row_by_row, blocks, rows)
    return derived("take-rows", chunks, blocks.dtype, False, make, [blocks])


def _row_by_row(blocks: Blocks, positions: np.ndarray, rows: slice, columns: slice) -> Node:
    grid = (List(blocks.region(slice(i, i + 1), columns)) for i in positions[rows].tolist())
    return Task(None, join, List(*grid))


def _blocks_with(rows: np.ndarray, tops: np.ndarray) -> list[int]:
    """The block rows that hold any of these rows."""
    used = np.zeros(len(tops) - 1, bool)
    for start in range(0, len(rows), _POSITIONS_AT_ONCE):
        used[np.searchsorted(tops, rows[start : start + _POSITIONS_AT_ONCE], "right") - 1] = True
        if used.all():
            break
    return np.flatnonzero(used).tolist()


def _keep_rows(blocks: Blocks, rows: np.ndarray) -> Blocks:
    """Ascending rows, as a mask or a step gives: each block keeps its own, and nothing moves."""
    heights = np.diff(np.searchsorted(rows, np.array(blocks.boundaries[0], rows.dtype)))
    used, nnz = np.flatnonzero(heights), None
    if blocks.nnz is not None:
        shares = heights[used] / np.array(blocks.chunks[0])[used]
        nnz = np.ceil(blocks.nnz[used] * shares[:, None]).astype(np.int64)
    chunks = tuple(heights[used].tolist()), blocks.chunks[1]
    make = partial(_rows_of_region, blocks, rows)
    return derived(
        "keep-rows", chunks, blocks.dtype, blocks.sparse, make, [blocks], Counts(nnz), sifts=True
    )


def _rows_of_region(blocks: Blocks, positions: np.ndarray, rows: slice, columns: slice) -> Node:
    wanted = positions[rows]
    span = slice(int(wanted[0]), int(wanted[-1]) + 1)
    local = Task(None, np.subtract, constant(wanted), span.start)
    return Task(None, take_lines, blocks.region(span, columns), local, 0)


def _grouped(labels: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each label with the places that have it, in order."""
    order = np.argsort(labels, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return [(int(labels[group[0]]), group) for group in groups if len(group)]


def _send_rows(
    block: Block, span: slice, rows: np.ndarray, cuts: np.ndarray
) -> Iterator[dict[int, Parcel]]:
    """For each target, the ``rows`` that it gets from this block, and their places."""
    places, count = places_within(rows, span).astype(index_dtype(len(rows))), 0
    parcels: dict[int, Parcel] = {}
    for target, group in enumerate(spans(np.diff(np.searchsorted(places, cuts)).tolist())):
        if group.start < group.stop:
            sent = take_lines(block, rows[places[group]] - span.start, 0)
            parcels[target] = (places[group], *block_arrays(sent))
            count += sent.shape[0]
        if count > block.shape[0]:  # Repeated rows can come to far more than the block.
            yield parcels
            parcels, count = {}, 0
    yield parcels


def _receive_rows(width: int, parcels: Iterable[Parcel]) -> Block:
    order, grid = [], []
    for places, *arrays in parcels:
        order.append(places)
        grid.append([block_from_arrays(arrays, width)])
    return take_lines(join(grid), np.argsort(np.concatenate(order)), 0)


def pick(blocks: Blocks, rows: np.ndarray, columns: np.ndarray) -> da.Array:
    """The entries (rows[n], columns[n]) as a dask vector."""
    if blocks.flipped is not None:
        return pick(blocks.flipped, columns, rows)
    if blocks.at_hand and len(rows):
        whole = constant(blocks.whole)
        sizes = even_chunks(len(rows), block_count(_PICK_COST * len(rows)))
        pairs = (constant((rows[span], columns[span])) for span in spans(sizes))
        nodes = [Task(None, _entries_at, whole, pair) for pair in pairs]
        return array_of("pick-entries", nodes, sizes, blocks.dtype, [], {})
    require(_ENTRY_BYTES * len(rows), allowance(), f"picking {len(rows):,} entries")
    blocks = merged(blocks)
    down, across = (
        np.searchsorted(cuts, at, "right") - 1
        for cuts, at in zip(blocks.boundaries, (rows, columns), strict=True)
    )
    stages, places, values = Stages(), [], []
    for _, group in _grouped(down * blocks.grid[1] + across):
        at = rows[group], columns[group]
        region = blocks.region(*(slice(int(line.min()), int(line.max()) + 1) for line in at))
        places.append(group)
        local = constant(tuple(line - line.min() for line in at))
        values.append(stages.add("pick-entries", Task(None, _entries_at, region, local)))
    node = Task(None, _in_order, List(*values), constant(places), len(rows), blocks.dtype)
    return array_of("order-entries", [node], (len(rows),), blocks.dtype, [blocks.graph], stages)


def _entries_at(block: Block, at: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return block[at]


def _in_order(
    values: list[np.ndarray], places: list[np.ndarray], size: int, dtype: np.dtype
) -> np.ndarray:
    out = np.empty(size, dtype)
    for group, at in zip(values, places, strict=True):
        out[at] = group
    return out


def diagonal(blocks: Blocks, offset: int) -> da.Array:
    """The entries (i, i + offset) as a dask vector."""
    blocks, sizes, nodes = _diagonal_pieces(blocks, offset)
    return array_of("diagonal", nodes, sizes, blocks.dtype, [blocks.graph], {})


def trace(blocks: Blocks, offset: int) -> da.Array:
    blocks, _, nodes = _diagonal_pieces(blocks, offset)
    stages, sums = Stages(), [Task(None, np.sum, node) for node in nodes]
    node = stages.reduce(("trace-of-blocks", "trace-of-several"), sums, np.sum)
    dtype = np.zeros(1, blocks.dtype).sum().dtype
    return array_of("trace", [node], None, dtype, [blocks.graph], stages)


def _diagonal_pieces(blocks: Blocks, offset: int) -> tuple[Blocks, tuple[int, ...], list[Node]]:
    """The operand as used, and the length and the node of each piece that lies in one block."""
    if blocks.flipped is not None:
        return _diagonal_pieces(blocks.flipped, -offset)
    blocks, top, left = merged(blocks), max(0, -offset), max(0, offset)
    size = max(0, min(blocks.shape[0] - top, blocks.shape[1] - left))
    cuts = np.concatenate(
        [np.array(blocks.boundaries[0]) - top, np.array(blocks.boundaries[1]) - left]
    )
    sizes = tuple(np.diff(np.unique(cuts.clip(0, size))).tolist()) or (0,)
    nodes = []
    for span in spans(sizes):
        rows = slice(top + span.start, top + span.stop)
        columns = slice(left + span.start, left + span.stop)
        # Cutting columns from a sparse block would copy it.
        wide = blocks.sparse and blocks.grid[1] == 1 and size > 0
        region = blocks.region(rows, None if wide else columns)
        nodes.append(Task(None, _diagonal, region, columns.start if wide else 0))
    return blocks, sizes, nodes


def _diagonal(block: Block, offset: int) -> np.ndarray:
    """It owns its memory, since a view would keep the block alive."""
    return np.require(block.diagonal(offset), requirements="O")
