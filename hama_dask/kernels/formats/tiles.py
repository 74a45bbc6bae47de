"""Coordinates within cache-sized tiles: for scattered entries, and for nearly empty blocks.

The tiles form a grid, as in Buluç and others' compressed sparse blocks (2009). A thread takes a
*band* of them: a row of the grid for Ax, and a column for Aᵀx.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..jit import kernel, summing_kernel
from ..rowwise import rowwise
from ..sparse.strips import balanced_cuts
from ..team import launch, strip_count
from ..views import frozen
from .batch import Batch, running_sums
from .panels import panels
from .piece import Piece, Triples

Array = np.ndarray
u64 = np.uint64
#: A tile is at most 2 to this power high and wide, so that a coordinate takes two bytes.
_BITS = 16
#: Bands for each thread. Equal entries take unequal times, so threads need several to draw from.
_BANDS = 4
#: But they get fewer if tiles would have fewer entries than this. Starting on a tile misses the
#: cache, and takes as long as about 50 entries.
_LEAST_TILE = 1024
#: Columns that are sampled for each band, to find where to cut.
_SAMPLES = 256
#: A table of at most 2 to this power places, which stays in cache, gives each column's band.
_TABLE_BITS = 16
#: So many values are compared first, which as a rule shows that they are not all equal.
_GLANCE = 64


@dataclass
class Tiles(Piece):
    """Tile t holds entries ``starts[t]:starts[t + 1]``, placed from its top left corner."""

    starts: Array
    tops: Array
    lefts: Array
    rows: Array  # uint16
    columns: Array  # uint16
    #: None where every entry is ``common``.
    values: Array | None
    common: Any
    #: The tiles by columns; and where each band starts, among the tiles and in that order.
    by_columns: Array
    row_bands: Array
    column_bands: Array

    @classmethod
    def encode(cls, batch: Batch, width: int) -> "Tiles":
        """A nonempty batch of ``width`` columns. Its rows need not be sorted."""
        threads = strip_count(batch.nnz)
        each = min(_BANDS, max(1, math.isqrt(batch.nnz // _LEAST_TILE) // threads))
        bands = each * threads if threads > 1 else 1
        lines, source = frozen(batch.rows), frozen(batch.values[batch.span])
        edges = np.arange(lines[0] >> _BITS, (lines[-1] >> _BITS) + 1) << _BITS
        cuts = np.union1d(balanced_cuts(batch.indptr, bands), np.searchsorted(lines, edges))
        edges, band_of, shift = _column_bands(batch, width, bands)
        places = running_sums(np.minimum(np.diff(batch.indptr[cuts]), len(edges)))
        tiles = np.zeros((3, places[-1]), np.int64)
        rows, columns = np.empty(batch.nnz, np.uint16), np.empty(batch.nnz, np.uint16)
        uniform = not (_differ(source[:_GLANCE], source[0]) or _differ(source, source[0]))
        values = np.empty(0 if uniform else batch.nnz, source.dtype)
        grid = edges, band_of, shift, places, tiles
        launch(_encode, len(cuts) - 1, cuts, *batch.csr, lines, *grid, rows, columns, values)
        sizes, tops, lefts = tiles.compress(tiles[0] > 0, axis=1)
        order = np.argsort(lefts, kind="stable")
        entries = rows, columns, None if uniform else values, source[0]
        row_bands, column_bands = (
            np.flatnonzero(np.diff(corners, prepend=-1, append=-1))
            if threads > 1
            else np.array([0, len(tops)])
            for corners in (tops, lefts[order])
        )
        return cls(running_sums(sizes), tops, lefts, *entries, order, row_bands, column_bands)

    def multiply(self, x: Array, y: Array, dot: bool = False) -> float:
        self._add(self.row_bands, self.by_columns[:0], 1, x, y)
        return 0.0

    def multiply_transposed(self, x: Array, y: Array) -> None:
        self._add(self.column_bands, self.by_columns, -1, x, y)

    def _add(self, bands: Array, order: Array, turn: int, x: Array, y: Array) -> None:
        down, across = ((self.tops, self.rows), (self.lefts, self.columns))[::turn]
        arrays = bands, order, self.starts, *down, *across, self.values, self.common
        for pair in panels(x, y):
            launch(_multiply, len(bands) - 1, *arrays, *pair)

    def stored_values(self) -> Array:
        return np.array([self.common]) if self.values is None else self.values

    def triples(self) -> Triples:
        counts = np.diff(self.starts)
        return (
            np.repeat(self.tops, counts) + self.rows,
            np.repeat(self.lefts, counts) + self.columns,
            np.full(len(self.rows), self.common) if self.values is None else self.values,
        )


def _column_bands(batch: Batch, width: int, count: int) -> tuple[Array, Array, int]:
    """Each band's first column; and a table in which ``column >> shift`` finds the band."""
    # No two bands share a cache line of y.
    shift = min(_BITS, max(3, width.bit_length() - _TABLE_BITS)) if count > 1 else _BITS
    starts = np.zeros((width >> shift) + 1, np.int32)
    starts[:: 1 << (_BITS - shift)] = 1
    if count > 1:
        columns = batch.columns[batch.span]
        # Even steps could keep meeting the same place in rows of equal length.
        at = np.random.default_rng(0).integers(len(columns), size=_SAMPLES * count)
        starts[np.sort(columns[at])[::_SAMPLES] >> shift] = 1
    return np.flatnonzero(starts) << shift, starts.cumsum(dtype=np.int32) - 1, shift


@rowwise("values")
@kernel
def _differ(values: Array, value: Any) -> bool:
    found = False
    for k in range(len(values)):
        found |= values[k] != value
    return found


@kernel
def _encode(
    band: int, cuts: Array, indptr: Array, indices: Array, data: Array, lines: Array,
    edges: Array, band_of: Array, shift: int, places: Array, tiles: Array,
    rows: Array, columns: Array, values: Array,
) -> None:  # fmt: skip
    """``tiles`` gets the size, top and left of the band's tiles, from its place on."""
    first, last = cuts[band], cuts[band + 1]
    cursor = np.zeros(len(edges), np.int64)
    for k in range(u64(indptr[first]), u64(indptr[last])):
        cursor[u64(band_of[u64(indices[k] >> shift)])] += 1
    tile, start, top = places[band], np.int64(indptr[first] - indptr[0]), lines[first]
    for t in range(len(cursor)):
        if cursor[t]:
            tiles[0, tile], tiles[1, tile], tiles[2, tile] = cursor[t], top, edges[t]
            cursor[t], start, tile = start, start + cursor[t], tile + 1
    for i in range(first, last):
        for k in range(u64(indptr[i]), u64(indptr[i + 1])):
            across = u64(band_of[u64(indices[k] >> shift)])
            at = u64(cursor[across])
            cursor[across] += 1
            rows[at], columns[at] = lines[i] - top, indices[k] - edges[across]
            if len(values):
                values[at] = data[k]


@summing_kernel
def _multiply(
    band: int, bands: Array, order: Array,
    starts: Array, tops: Array, rows: Array, lefts: Array, columns: Array,
    values: Array | None, common: Any, x: Any, y: Any,
) -> None:  # fmt: skip
    for place in range(bands[band], bands[band + 1]):
        t = order[place] if len(order) else place
        top, left = np.uint64(tops[t]), np.uint64(lefts[t])
        first, last = np.uint64(starts[t]), np.uint64(starts[t + 1])
        # Neighbouring entries add to one place, each waiting for the last. Four distant
        # stretches side by side do not wait for each other.
        step = (last - first) // np.uint64(4)
        for a in range(first, first + step):
            for k in (a, a + step, a + step + step, a + step + step + step):
                y[top + rows[k]] += (common if values is None else values[k]) * x[left + columns[k]]
        for k in range(first + step * np.uint64(4), last):
            y[top + rows[k]] += (common if values is None else values[k]) * x[left + columns[k]]
