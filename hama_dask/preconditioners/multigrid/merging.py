"""Handing a level to fewer parts, where it is small or where the cuts between parts are strong.

Aggregates and sweeps stay within a part. So thin slabs, which cut most couplings, get poor ones.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...operators.comm import Comm
from ...operators.composed import Spare
from ...operators.exchange import Exchange
from ...operators.row_matrix import RowMatrix
from ...operators.vector import IndexMap, Vector
from ..steps import CycleStep, Stepwise

Array = np.ndarray
# Steps begin to grow once a row's entries in other parts have this share of its diagonal, on
# average. A slab of a uniform grid has less if it is three layers thick.
_EXPOSED = 0.12


def run_to_merge(rows: RowMatrix, diagonal: Vector, most_entries: float) -> int:
    """How many consecutive parts should become one, of ``most_entries`` at most. Communicates."""
    comm, offsets = rows.map.comm, rows.map.offsets
    runs = 1 << np.arange((len(comm.peer_of) - 1).bit_length() + 1)
    exposures, entries = [], []
    for part, block, (i, slots, values), own in zip(
        comm.numbers, rows.inner, rows.border, diagonal, strict=True
    ):
        owners, shares = offsets.searchsorted(slots, "right") - 1, np.fmin(abs(values / own[i]), 1)
        exposures.append(np.array([shares[owners // run != part // run].sum() for run in runs]))
        entries.append(block.nnz + len(values))
    exposure, loads = comm.reduce(exposures, np.add) / rows.map.size, comm.gathered(entries)
    best = 0
    for k, run in enumerate(runs[1:], 1):
        merged = np.add.reduceat(loads, np.arange(0, len(loads), run))
        if exposure[best] <= _EXPOSED or merged.max() > most_entries:
            break
        # Parts that hardly touch each other are not worth merging.
        if exposure[k] <= max(_EXPOSED, exposure[0] / 2):
            best = k
    return int(runs[best])


class Merger:
    """The first of each ``run`` of parts takes over the others' unknowns, which keep their slots.

    All methods communicate.
    """

    def __init__(self, index_map: IndexMap, run: int) -> None:
        comm, offsets, parts = index_map.comm, index_map.offsets, len(index_map.comm.peer_of)
        ends = [part if part % run else min(part + run, parts) for part in comm.numbers]
        wanted = [np.arange(*offsets[[*pair]]) for pair in zip(comm.numbers, ends, strict=True)]
        self.original, self.exchange = index_map, Exchange.of_slots(index_map, wanted)
        self._whole, owned = run >= parts, self._moved(index_map.indices)
        #: If the first part takes all, its peer goes on by itself, and the others have no map.
        self.map: IndexMap | None = None
        if not self._whole:
            self.map = IndexMap(comm, index_map.size, owned)
        elif comm.numbers[0] == 0:
            self.map = IndexMap(Comm.alone(), index_map.size, owned[:1])

    def _moved(self, x: Vector) -> list[Array]:
        return [own.copy() for own in self.exchange.fan_out(x)]

    def vector(self, x: Vector | None) -> Vector | None:
        moved = x and self._moved(x)
        return Vector(moved[: len(self.map.owned)], self.map) if moved and self.map else None

    def matrix(self, rows: RowMatrix) -> RowMatrix | None:
        if self._whole or self.map is None:
            whole = rows.gathered()
            return RowMatrix.of_blocks(self.map, [whole]) if self.map else None
        pieces, slots, offsets = [], [], rows.map.offsets
        for part, block, (i, beyond, values), owned in zip(
            self.map.comm.numbers, rows.inner, rows.border, self.map.owned, strict=True
        ):
            # Every row and column counts as borrowed, so that its slot decides where it goes.
            slots.append(np.append(np.arange(*offsets[part : part + 2]), beyond))
            inner, first = block.tocoo(), np.int64(len(owned))
            outer = i + first, np.arange(block.shape[0], len(slots[-1])) + first, values
            pieces.append([(inner.row + first, inner.col + first, inner.data), outer])
        return RowMatrix.of_pieces(self.map, pieces, slots, slots, rows.dtype)


class Merged(Stepwise):
    """A cycle that the merged parts apply. A peer that has no map has no ``cycle``."""

    def __init__(self, merger: Merger, cycle: Stepwise | None) -> None:
        super().__init__(merger.original, merger.original, float)
        self.exchange, self.cycle = merger.exchange, cycle
        self._spare = cycle and Spare(cycle.range)

    def steps(self, r: Vector, x: Vector) -> Iterator[CycleStep]:
        yield partial(self.exchange.fan_out, r)
        if self.cycle and self._spare:
            borrowed = self.exchange.buffers(r).borrowed[: len(self.cycle.range.owned)]
            merged = Vector(borrowed, self.cycle.range)
            yield from self.cycle.steps(merged, found := self._spare.like(merged))
            yield partial(self.cycle.comm.each, np.copyto, merged, found)
        yield partial(self.comm.each, np.ndarray.fill, x, 0)
        yield partial(self.exchange.fan_in, None, x)
