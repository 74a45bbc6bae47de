"""A finest level whose entries are read a piece at a time, and never copied whole.

Aggregates stay within a piece, and the smoother needs only products.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from ...errors import BudgetError
from ...kernels.formats.piece import Triples
from ...kernels.preconditioning.splitting import DOMINANT
from ...kernels.preconditioning.strips import cuts_by_entries, even_cuts
from ...kernels.sparse.csr import index_dtype
from ...kernels.team import strip_count
from ...operators.dist_matrix import DistMatrix
from ...operators.row_matrix import RowMatrix, RowsBuilder
from ...operators.vector import IndexMap, Vector
from ..setting import Setting, Unsuitable
from ..steps import CycleStep
from .grouping import Grouped, Grouping, Unknowns
from .prolongation import Prolongation, as_matrix, borrowed_rows

Array = np.ndarray
# The smoother damps eigenvalues from this share of the largest upwards.
_LOWEST = 1 / 8
# The bytes that this level takes for each unknown, and then for each near-null vector too.
_ROW_BYTES, _VECTOR_BYTES = 50, 24
# Aggregates are planned this many times larger than just fits, since many stay short of their
# size. Once they are made, the coarser levels must fit by half that margin.
_MARGIN = 3
# A budget that needs aggregates of more than 2^7 unknowns is refused.
_MOST_PASSES = 7
# Here aggregates must reach their size, so weaker pairs will do than in ``Pairing``.
_OF_TYPICAL = 0.45


def no_room() -> Unsuitable:
    return Unsuitable(
        BudgetError('preconditioner="amg" needs more room than the budget (hama.memory) leaves')
    )


def grouping_within(A: DistMatrix, setting: Setting, need: float) -> tuple[Grouping, float]:
    """Aggregates so large that the coarser levels fit, and the most coarse unknowns that do.

    ``need`` is the bytes that set-up would take in memory. Communicates.
    """
    n = A.shape[0]
    if (room := setting.room - _ROW_BYTES * n) <= 0:
        raise no_room()
    pairs = zip(A.triples(), A.range.owned, strict=True)
    samples = [next(diagonal_blocks(pieces, len(own)))[1] for pieces, own in pairs]
    grouping = Grouping.finest(A.range, samples, setting.near_nullspace, setting.definite)
    width = grouping.node_size if grouping.vectors is None else grouping.vectors[0].shape[1]
    room -= 0 if grouping.scalar else _VECTOR_BYTES * width * n
    shrinking = _MARGIN * (width / grouping.node_size) ** 2 * need
    if shrinking > room * 2**_MOST_PASSES:
        raise no_room()
    passes = max(grouping.pairing.passes, math.ceil(math.log2(shrinking / room)))
    grouping.pairing = grouping.pairing._replace(passes=passes, of_typical=_OF_TYPICAL)
    return grouping, n * room / (need * _MARGIN / 2)


class Polynomial:
    """Two damped Jacobi steps, whose weights make a Chebyshev polynomial."""

    def __init__(self, A: DistMatrix, diagonal: Vector, largest: float) -> None:
        """``largest`` bounds the eigenvalues of D⁻¹A."""
        self.A, self.inverse = A, A.range.make(np.reciprocal, diagonal)
        middle, half = largest * (1 + _LOWEST) / 2, largest * (1 - _LOWEST) / 2
        self.weights = [1 / (middle + sign * half * math.sqrt(0.5)) for sign in (1, -1)]

    @property
    def nbytes(self) -> int:
        return sum(own.nbytes for own in self.inverse)

    def down(self, r: Vector, x: Vector, rest: Vector) -> Iterator[CycleStep]:
        yield partial(self._down, r, x, rest)

    def up(
        self, r: Vector, x: Vector, rest: Vector, residual: Vector | None
    ) -> Iterator[CycleStep]:
        assert residual is None, "the finest level is visited once"
        yield partial(self._up, r, x, rest)

    def _down(self, r: Vector, x: Vector, rest: Vector) -> None:
        self.A.comm.each(np.ndarray.fill, x, 0)
        self.A.comm.each(np.copyto, rest, r)
        for weight in self.weights:
            self.A.comm.each(_relax, weight, self.inverse, rest, x)
            self._residual(r, x, rest)

    def _up(self, r: Vector, x: Vector, rest: Vector) -> None:
        for weight in self.weights:
            self._residual(r, x, rest)
            self.A.comm.each(_relax, weight, self.inverse, rest, x)

    def _residual(self, r: Vector, x: Vector, out: Vector) -> None:
        self.A.apply(x, out)
        self.A.comm.each(np.subtract, r, out, out)


def _relax(weight: float, inverse: Array, residual: Array, x: Array) -> None:
    np.multiply(residual.T, inverse, out=residual.T)
    residual *= weight
    x += residual


def examine(A: DistMatrix) -> tuple[Polynomial, Vector, Vector]:
    """The smoother, the diagonal with 1 for 0, and the rows that need no aggregate."""
    comm, rows = A.comm, A.range
    diagonal = rows.make(lambda d: np.where(d != 0, d, 1.0), A.diagonal())
    size, sums = rows.make(lambda d: np.abs(d).astype(float), diagonal), rows.zeros(float)
    A.apply_magnitudes(rows.make(np.ones_like, size), sums)
    left_out = rows.make(lambda d, s: d >= DOMINANT * (s - d), size, sums)
    # Both are Gershgorin's bound. The second does not depend on the unknowns' units.
    largest = comm.largest(lambda d, s: (s / d).max(initial=1), size, sums)
    A.apply_magnitudes(root := rows.make(np.power, size, -0.5), sums)
    largest = min(largest, comm.largest(lambda r, s: (r * s).max(initial=1), root, sums))
    diagonal = diagonal.astype(np.result_type(diagonal.dtype, float))
    return Polynomial(A, diagonal, largest), diagonal, left_out


def diagonal_blocks(pieces: Iterable[Triples], size: int) -> Iterator[tuple[slice, sp.csr_array]]:
    """Square blocks that cover a part's own rows in order, each from one piece."""
    top = 0
    for rows, columns, values in pieces:
        if top == size:
            return
        if (bottom := int(rows.max(initial=-1, where=rows < size)) + 1) > top:
            kept = (rows >= top) & (columns >= top)
            builder = RowsBuilder((bottom - top,) * 2, np.result_type(values.dtype, float))
            builder.add((rows[kept] - top, columns[kept] - top, values[kept]))
            del rows, columns, values
            yield slice(top, bottom), builder.finish()
            top = bottom
    if top < size or not size:
        yield slice(top, size), sp.csr_array((size - top,) * 2)


def group_by_pieces(
    A: DistMatrix, grouping: Grouping, diagonal: Vector, left_out: Vector
) -> list[Grouped]:
    found = []
    for k, pieces in enumerate(A.triples()):
        groups = []
        for span, block in diagonal_blocks(pieces, len(diagonal[k])):
            vectors = None if grouping.vectors is None else grouping.vectors[k][span]
            own = diagonal[k][span], left_out[k][span], A.range.owned[k][span], vectors
            block = block.astype(np.result_type(A.dtype, float), copy=False)
            unknowns = Unknowns(block, cuts_by_entries(block.indptr), *own)
            groups.append(grouping.group(unknowns)._replace(coarse=None))
        found.append(_joined(groups))
    return found


def _joined(groups: list[Grouped]) -> Grouped:
    tops = np.cumsum([0, *(g.P.count for g in groups)])
    index = index_dtype(n := sum(len(g.P.aggregates) for g in groups))
    numbers = [
        np.where(g.P.aggregates < 0, -1, g.P.aggregates + top)
        for g, top in zip(groups, tops, strict=False)
    ]
    P = Prolongation(
        np.concatenate(numbers, dtype=index), int(tops[-1]), even_cuts(n, strip_count(n))
    )
    if weights := [g.P.weights for g in groups if g.P.weights is not None]:
        P = replace(P, weights=np.concatenate(weights))
    vectors = [g.vectors for g in groups if g.vectors is not None]
    return Grouped(P, None, np.concatenate(vectors) if vectors else None)


def galerkin(A: DistMatrix, prolongations: list[Prolongation], coarse: IndexMap) -> RowMatrix:
    """PᴴAP, in one more pass over the pieces. Communicates."""
    down, across = (
        borrowed_rows(e, prolongations, coarse) for e in (A.row_exchange, A.column_exchange)
    )
    dtype, found = np.result_type(A.dtype, float), []
    for P, pieces, (_, below), (_, beside) in zip(
        prolongations, A.triples(), down, across, strict=True
    ):
        _, own = as_matrix(P.aggregates.astype(np.int64) * P.width, P.weights)
        left, right = (sp.block_diag([own, other], "csr") for other in (below, beside))
        total = sp.csr_array((left.shape[1], right.shape[1]), dtype=dtype)
        for rows, columns, values in pieces:
            lines, local = np.unique(rows, return_inverse=True)
            piece = sp.coo_array((values, (local, columns)), (len(lines), right.shape[0]), dtype)
            total = total + left[lines].T.conj().tocsr() @ (piece.tocsr() @ right)
        entries = total.tocoo()
        found.append([(entries.row, entries.col, entries.data)])
    row_slots, column_slots = ([slots for slots, _ in side] for side in (down, across))
    return RowMatrix.of_pieces(coarse, found, row_slots, column_slots, dtype)
