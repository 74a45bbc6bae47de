"""Coordinates within cache-sized tiles: for scattered entries, and for nearly empty blocks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..jit import kernel, summing_kernel
from .piece import Piece, Strip, Triples

Array = np.ndarray
_BITS = 16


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

    @classmethod
    def encode(cls, strip: Strip, width: int) -> "Tiles":
        """A nonempty strip of ``width`` columns. Its rows need not be sorted."""
        across = (width >> _BITS) + 1
        most = min(strip.nnz, across * (int(strip.rows[-1] - strip.rows[0] >> _BITS) + 2))
        starts, tops, lefts = np.zeros((3, most + 1), np.int64)
        rows, columns = np.empty(strip.nnz, np.uint16), np.empty(strip.nnz, np.uint16)
        source = strip.values[strip.span]
        uniform = (source[:64] == source[0]).all() and (source == source[0]).all()
        values = np.empty(0 if uniform else strip.nnz, source.dtype)
        count = _encode(
            *(strip.rows, strip.indptr, strip.columns, strip.values, np.zeros(across, np.int64)),
            *(starts, tops, lefts, rows, columns, values),
        )
        table = starts[: count + 1].copy(), tops[:count].copy(), lefts[:count].copy()
        return cls(*table, rows, columns, None if uniform else values, source[0])

    def _product(self, gather: bool | None, scatter: bool | None, dot: bool, x: Any, y: Any) -> Any:
        down, across = (self.tops, self.rows), (self.lefts, self.columns)
        sides = (*down, *across) if gather else (*across, *down)
        _multiply(self.starts, *sides, self.values, self.common, x, y)
        return 0.0

    def triples(self) -> Triples:
        counts = np.diff(self.starts)
        return (
            np.repeat(self.tops, counts) + self.rows,
            np.repeat(self.lefts, counts) + self.columns,
            np.full(len(self.rows), self.common) if self.values is None else self.values,
        )


@kernel
def _encode(
    lines: Array, indptr: Array, indices: Array, data: Array, cursor: Array,
    starts: Array, tops: Array, lefts: Array, rows: Array, columns: Array, values: Array,
) -> int:  # fmt: skip
    count = first = 0
    while first < len(lines):
        band = lines[first] >> _BITS
        last = first
        while last < len(lines) and lines[last] >> _BITS == band:
            last += 1
        for t in range(len(cursor)):
            cursor[t] = 0
        for k in range(indptr[first], indptr[last]):
            cursor[np.uint64(indices[np.uint64(k)] >> _BITS)] += 1
        for t in range(len(cursor)):
            if cursor[t]:
                tops[count], lefts[count] = band << _BITS, t << _BITS
                starts[count + 1] = starts[count] + cursor[t]
                cursor[t] = starts[count]
                count += 1
        for i in range(first, last):
            for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                tile = np.uint64(indices[k] >> _BITS)
                at = np.uint64(cursor[tile])
                cursor[tile] += 1
                rows[at], columns[at] = lines[i], indices[k]  # keeps the low bits
                if len(values):
                    values[at] = data[k]
        first = last
    return count


@summing_kernel
def _multiply(
    starts: Array, tops: Array, rows: Array, lefts: Array, columns: Array,
    values: Array | None, common: Any, x: Any, y: Any,
) -> None:  # fmt: skip
    for t in range(len(tops)):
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
