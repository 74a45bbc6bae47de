"""Gauss-Seidel within each strip of each part, and Jacobi between them; see ``splitting``."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...kernels.preconditioning import gauss_seidel, splitting
from ...kernels.preconditioning.splitting import RowFacts, Seam, Triangle
from ...kernels.preconditioning.strips import Spans, cuts_by_entries, offsets, on_strips, rows_of
from ...kernels.sparse.csr import index_dtype
from ...kernels.views import unsigned
from ...operators.exchange import Exchange
from ...operators.row_matrix import Border
from ...operators.vector import Vector
from ..steps import CycleStep, on_panels

Array = np.ndarray
# Each padded length is compiled by itself, so there are few, and only for levels that are large.
_LENGTHS, _LARGE = (2, 3, 4, 6, 7, 8), 20_000
# In unrolled entries: what an entry costs in a loop, and what a loop costs whose end is a surprise.
_LOOPED, _SURPRISE = 1.4, 5
# Rows this long on average gain nothing by padding. A sample of so many rows decides.
_LONG, _SAMPLE = 12, 5000
# On a definite matrix with a diagonal of 1, a sweep at most doubles a vector's length.
_MOST_GROWTH = 3


class Survey(NamedTuple):
    """A part's rows, and what one pass tells of them."""

    rows: Spans
    cuts: Array
    facts: RowFacts
    #: Whether some row is so far from dominant that the unknowns must be in different units.
    unbalanced: bool


def survey(
    block: sp.csr_array, border: Border, bulk: Array | None, noise: float, hermitian: bool
) -> Survey:
    """See ``survey_rows``. Where a sweep would blow up, the divisors are made to dominate."""
    n, dtype = block.shape[0], np.result_type(block.dtype, np.float64)
    rows, cuts = rows_of(block), cuts_by_entries(block.indptr)
    strips = len(cuts) - 1
    kinds = [dtype] * 2 + [index_dtype(n)] * 2 + [bool] * 4
    facts = RowFacts._make(
        [*(np.empty(n, kind) for kind in kinds), np.empty((2, strips), np.int64)]
    )
    outside = np.zeros(n if len(border.rows) else 0)
    if len(border.rows):
        outside[border.rows] = abs(border.block).sum(axis=1)
    given = rows, outside, np.empty(0, dtype) if bulk is None else bulk, noise
    weak, unbalanced = on_strips(splitting.survey_rows, cuts, *given, False, tuple(facts))

    def is_stable(below: bool) -> bool:
        squares = on_strips(splitting.sweep_growth, cuts, rows, facts.divisors, below)
        return bool(squares <= _MOST_GROWTH**2 * n)

    if weak and not (is_stable(True) and (hermitian or is_stable(False))):
        on_strips(splitting.survey_rows, cuts, *given, True, tuple(facts))
    return Survey(rows, cuts, facts, unbalanced)


class _Splitting(NamedTuple):
    cuts: Array
    #: The divisors, L, and U or None.
    sweep: tuple[Array, Triangle, Triangle | None]
    #: The entries in the part's other strips, and in other parts; each with the cuts of its rows.
    seam: tuple[Array, Seam]
    border: tuple[Array, Seam]


class GaussSeidel:
    """A forward sweep on the way down and a backward one on the way up, so a cycle is Hermitian."""

    def __init__(
        self,
        surveys: list[Survey],
        exchange: Exchange,
        borders: list[Border],
        hermitian: bool,
        single: bool,
    ) -> None:
        """With ``single``, the triangles are rounded to single precision."""
        self.exchange, self._parts = exchange, []
        for own, border in zip(surveys, borders, strict=True):
            dtype = own.facts.divisors.dtype
            dtype = np.dtype("F" if dtype.kind == "c" else "f") if single else dtype
            upper = None if hermitian else _triangle(own, False, dtype)
            sweep = own.facts.divisors, _triangle(own, True, dtype), upper
            self._parts.append(_Splitting(own.cuts, sweep, _seam(own), _as_seam(border)))

    @property
    def nbytes(self) -> int:
        arrays = []
        for _, (divisors, lower, upper), (_, seam), (_, border) in self._parts:
            arrays += [divisors, *lower[:3], *(upper or ())[:3], *seam, *border]
        return sum(array.nbytes for array in arrays)

    def down(self, r: Vector, x: Vector, rest: Vector) -> Iterator[CycleStep]:
        """x ← an approximation of A⁻¹r, and rest ← its residual."""
        for part, *own in zip(self._parts, r, x, rest, strict=True):
            yield from on_panels(gauss_seidel.forward, part.cuts, part.sweep, *own)
        yield from self._add_seams(x, rest)

    def up(
        self, r: Vector, x: Vector, rest: Vector, residual: Vector | None
    ) -> Iterator[CycleStep]:
        """Improve x. ``rest`` must be zero, and is overwritten. ``residual`` gets r - Ax."""
        yield from self._add_seams(x, rest)
        for part, *own in zip(self._parts, r, x, rest, strict=True):
            yield from on_panels(gauss_seidel.backward, part.cuts, part.sweep, *own)
        if residual is not None:
            for part, *own in zip(self._parts, rest, residual, strict=True):
                yield from on_panels(gauss_seidel.times_triangle, part.cuts, part.sweep[:2], *own)
            yield from self._add_seams(rest, residual)

    def _add_seams(self, x: Vector, y: Vector) -> Iterator[CycleStep]:
        for (_, _, (cuts, seam), _), *own in zip(self._parts, x, y, strict=True):
            yield from on_panels(gauss_seidel.add_seam, cuts, (seam,), *own)
        if self.exchange.peers:
            yield partial(self.exchange.fan_out, x)
            ghosts = self.exchange.buffers(x).borrowed
            for (*_, (cuts, border)), *own in zip(self._parts, ghosts, y, strict=True):
                yield from on_panels(gauss_seidel.add_seam, cuts, (border,), *own)


def _triangle(own: Survey, below: bool, dtype: np.dtype) -> Triangle:
    facts, rooms = own.facts, np.empty(len(own.cuts) - 1, np.int64)
    lengths = facts.lower if below else facts.upper
    least = _padded_length(lengths)
    on_strips(splitting.count_padded, own.cuts, lengths, least, rooms)
    room = (tops := offsets(rooms))[-1]
    index = f"u{index_dtype(room, len(lengths)).itemsize}"
    pointers = np.empty(len(lengths) + len(rooms), index)
    arrays = pointers, np.empty(room, index), np.empty(room, dtype)
    given = own.rows, facts.divisors, facts.free, below, least
    on_strips(splitting.take_triangle, own.cuts, *given, tops, arrays)
    return *arrays, (0,) * least


def _padded_length(lengths: Array) -> int:
    """The least length of a row at which a sweep is cheapest."""
    if len(lengths) < _LARGE:
        return 0
    sample = lengths[:: len(lengths) // _SAMPLE | 1]

    def cost(least: int) -> float:
        beyond = np.maximum(sample - least, 0)
        return float(least + (_LOOPED * beyond + _SURPRISE * (beyond > 0)).mean())

    return min((0, *_LENGTHS), key=cost) if sample.mean() < _LONG else 0


def _seam(own: Survey) -> tuple[Array, Seam]:
    first_rows, tops = map(offsets, own.facts.seams)
    count, entries, divisors = first_rows[-1], tops[-1], own.facts.divisors
    index = f"u{index_dtype(entries, len(divisors)).itemsize}"
    pointers, values = np.zeros(count + 1, index), np.empty(entries, divisors.dtype)
    seam = np.empty(count, index), pointers, np.empty(entries, index), values
    if count:
        on_strips(splitting.take_seam, own.cuts, own.rows, tuple(own.facts), first_rows, tops, seam)
    return cuts_by_entries(pointers), seam


def _as_seam(border: Border) -> tuple[Array, Seam]:
    block = border.block
    rows = border.rows.astype(index_dtype(border.rows.max(initial=0)))
    seam = unsigned(rows), unsigned(block.indptr), unsigned(block.indices), -block.data
    return cuts_by_entries(block.indptr), seam
