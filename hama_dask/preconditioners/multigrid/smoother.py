"""Gauss-Seidel within each part, and Jacobi between parts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from ...kernels.formats.panels import panels
from ...kernels.preconditioning import gauss_seidel
from ...kernels.preconditioning.gauss_seidel import Triangle
from ...kernels.sparse.csr import index_dtype
from ...kernels.views import unsigned
from ...operators.exchange import Exchange
from ...operators.row_matrix import Border
from ...operators.vector import Vector
from .prolongation import arrays

Array = np.ndarray
# Each padded length is compiled by itself, so there are few, and only for levels that are large.
_LENGTHS, _LARGE = (2, 3, 4, 6, 7, 8), 20_000
# In unrolled entries: what an entry costs in a loop, and what a loop costs whose end is a surprise.
_LOOPED, _SURPRISE = 1.4, 5


@dataclass
class RowFacts:
    """What one pass tells of a part's rows."""

    diagonal: Array
    #: The sum of the other entries' sizes, those of other parts' columns included.
    others: Array
    #: The entries to the left of the diagonal.
    lower: Array

    @classmethod
    def of(cls, block: sp.csr_array, border: Border) -> "RowFacts":
        n, dtype = block.shape[0], np.result_type(block.dtype, np.float64)
        rows = cls(np.empty(n, dtype), np.empty(n), np.empty(n, block.indptr.dtype))
        gauss_seidel.survey_rows(*arrays(block), rows.diagonal, rows.others, rows.lower)
        rows.others[border.rows] += abs(border.block).sum(axis=1)
        return rows


class GaussSeidel:
    """A forward sweep on the way down and a backward one on the way up, so a cycle is Hermitian."""

    def __init__(
        self,
        inner: list[sp.csr_array],
        exchange: Exchange,
        borders: list[Border],
        rows: list[RowFacts],
        hermitian: bool,
        single: bool,
    ) -> None:
        """With ``single``, the triangles are rounded to single precision."""
        self.exchange, self._parts, self._borders = exchange, [], []
        for block, border, own in zip(inner, borders, rows, strict=True):
            dtype = own.diagonal.dtype
            dtype = np.dtype("F" if dtype.kind == "c" else "f") if single else dtype
            lower = _triangle(block, own, True, dtype)
            upper = None if hermitian else _triangle(block, own, False, dtype)
            self._parts.append((own.diagonal, lower, upper))
            self._borders.append((unsigned(border.rows), arrays(-border.block)))

    @property
    def nbytes(self) -> int:
        triangles = [t for _, *both in self._parts for t in both if t] + [
            b for _, b in self._borders
        ]
        return sum(d.nbytes for d, _, _ in self._parts) + sum(
            a.nbytes for t in triangles for a in t[:3]
        )

    def down(self, r: Vector, x: Vector, rest: Vector) -> None:
        """x ← an approximation of A⁻¹r, and rest ← its residual."""
        self._sweep(gauss_seidel.forward, r, x, rest)
        self._add_borders(x, rest)

    def up(self, r: Vector, x: Vector, rest: Vector, residual: Vector | None) -> None:
        """Improve x. ``rest`` must be zero, and is overwritten. ``residual`` gets r - Ax."""
        self._add_borders(x, rest)
        self._sweep(gauss_seidel.backward, r, x, rest)
        if residual is not None:
            for (diagonal, lower, _), change, out in zip(self._parts, rest, residual, strict=True):
                for pair in panels(change, out):
                    gauss_seidel.times_triangle(diagonal, lower, *pair)
            self._add_borders(rest, residual)

    def _sweep(self, kernel: Any, *vectors: Vector) -> None:
        for part, *segments in zip(self._parts, *vectors, strict=True):
            for own in panels(*segments):
                kernel(*part, *own)

    def _add_borders(self, x: Vector, y: Vector) -> None:
        if self.exchange.peers:
            for border, ghosts, out in zip(self._borders, self.exchange.fan_out(x), y, strict=True):
                for pair in panels(ghosts, out):
                    gauss_seidel.add_border(*border, *pair)


def _triangle(block: sp.csr_array, rows: RowFacts, below: bool, dtype: np.dtype) -> Triangle:
    diagonal = rows.diagonal
    lengths = rows.lower if below else np.maximum(np.diff(block.indptr) - rows.lower - 1, 0)
    least = _padded_length(lengths)
    room = int(np.maximum(lengths, least).sum()) + (0 if below else len(lengths))
    # A row that fixes its unknown has no mirror image of its column. Corrections there are zero.
    used = rows.others > 1e-6 * np.abs(diagonal)
    index = index_dtype(room + 1, len(diagonal))
    pointers, columns = (
        unsigned(np.zeros(len(diagonal) + 1, index)),
        unsigned(np.empty(room + 1, index)),
    )
    triangle = pointers, columns, np.empty(room + 1, dtype), (0,) * least
    gauss_seidel.take_triangle(*arrays(block), diagonal, used, below, triangle)
    return triangle


def _padded_length(lengths: Array) -> int:
    """The least length of a row at which a sweep is cheapest."""
    if len(lengths) < _LARGE:
        return 0
    sample = lengths[:: len(lengths) // 5000 | 1]

    def cost(least: int) -> float:
        beyond = np.maximum(sample - least, 0)
        return float(least + (_LOOPED * beyond + _SURPRISE * (beyond > 0)).mean())

    return min((0, *_LENGTHS), key=cost) if sample.mean() < 12 else 0
