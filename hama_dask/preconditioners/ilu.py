"""Block Jacobi, with an incomplete LU factorisation of each part's diagonal block.

On a Hermitian block that is the incomplete Cholesky factorisation LDLᴴ. Where it fails, the
diagonal is grown until it does not (Manteuffel, 1980). Another block is numbered along its flow, if
it has one, which makes the factors nearly exact where that flow dominates; and its diagonal is
grown a little if the substitutions would be unstable. A team shares a block by strips; see ``ilu``.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ..kernels.formats.panels import panels
from ..kernels.preconditioning import ilu, plain_rows
from ..kernels.preconditioning.downwind import downwind_order
from ..kernels.preconditioning.strips import cuts_by_entries, offsets, on_strips, rows_of
from ..kernels.sparse.csr import index_dtype
from ..kernels.sparse.ordering import breadth_first, inverse, permuted_rows
from ..kernels.team import launch, strip_count, team_size
from ..kernels.vector.elementwise import apply, counting
from ..kernels.vector.moving import move
from ..kernels.vector.vectors import fill_random, squared_norm
from ..operators.composed import Spare
from ..operators.linop import LinOp
from ..operators.vector import Vector
from ..partitioning.census import Census
from .setting import Setting

Array = np.ndarray
# The shifts of the diagonal that are tried in turn. The last makes any row of up to a million
# entries dominant.
_SHIFTS = 0.0, *(1e-3 * 4.0**k for k in range(16))
# Factors whose substitutions magnify a residual this much are unstable, and these shifts are tried.
_GROWTH, _STEADYING = 5, (0.06, 0.25)
# A flow needs a step for every few strips that it crosses, so more threads than this gain nothing.
_FLOW_THREADS = 2


class IncompleteLU(LinOp):
    takes_columns = True

    def __init__(self, A: LinOp, setting: Setting) -> None:
        super().__init__(A.range, A.domain, setting.dtype)
        blocks, self._factors, self._spare = A.rows().inner, [], Spare(A.range)
        #: For each part, the order of its factors' rows and the place of each row, if they moved.
        self._orders: list[tuple[Array, Array] | None] = []
        while blocks:
            block, cuts, order = _in_good_order(blocks.pop(0), setting.definite)
            self._orders.append(None if order is None else (order, inverse(order)))
            self._factors.append(_BlockFactors(block, cuts, setting.dtype, setting.definite))

    def apply(self, r: Vector, z: Vector) -> None:
        for k, (factors, moved) in enumerate(zip(self._factors, self._orders, strict=True)):
            source, target = r[k], z[k]
            if moved is not None:
                source = target = self._spare.like(r)[k]
                move(r[k], moved[0], source, None)
            factors.solve(source, target)
            if moved is not None:
                move(target, moved[1], z[k], None)


def _in_good_order(block: sp.csr_array, definite: bool) -> tuple[sp.csr_array, Array, Array | None]:
    """The block with sorted rows, the cuts of its strips, and their order if it is new."""
    order = None
    if Census.sampled(block, 0).interwoven:  # That takes up to twice the steps.
        order = breadth_first(block.indptr, block.indices, from_far_end=False)
        block = permuted_rows(block, order, inverse(order))
    block = block if block.has_sorted_indices else block.sorted_indices()
    if definite:
        return block, _cuts(block, team_size()), order
    flows, along = downwind_order(block, few := _cuts(block, _FLOW_THREADS))
    if along is not None:
        block = permuted_rows(block, along, inverse(along))
        order = along if order is None else order[along]
    return block, few if flows else _cuts(block, team_size()), order


def _cuts(block: sp.csr_array, most_threads: int) -> Array:
    """An even strip and an odd one for each thread, if there are several."""
    threads = min(most_threads, strip_count(block.nnz // 2))
    return cuts_by_entries(block.indptr, 2 * threads if threads > 1 else 1)


class _BlockFactors:
    """Those of one block with sorted rows."""

    def __init__(self, block: sp.csr_array, cuts: Array, dtype: np.dtype, definite: bool) -> None:
        size, self.cuts, rows = block.shape[0], cuts, rows_of(block)
        #: The even strips and the odd ones, as launches take them.
        self.turns = [((len(cuts) - parity) // 2, parity, cuts) for parity in (0, 1)]
        self.lower, self.upper = self._patterns(block, dtype)
        self.inverse = np.empty(size, dtype)
        spaces, tiny = np.zeros((team_size(), size), dtype), float(np.finfo(dtype).eps) ** 0.75

        def fails(shift: float, definite: bool) -> bool:
            given = rows, shift, tiny, definite, self.lower, self.upper, self.inverse, spaces
            return any(launch(ilu.factor, *turn, *given) for turn in self.turns)

        if all(fails(shift, definite) for shift in _SHIFTS):
            fails(0.0, False)  # The block holds NaN, which the method will meet and report.
        # Where no shift steadies the substitutions, the last try puts the first factors back.
        for shift in () if definite else (*_STEADYING, 0.0):
            if self._is_steady(block):
                break
            fails(shift, False)
        if definite:
            apply(np.abs, self.inverse, self.inverse)

    def _patterns(self, block: sp.csr_array, dtype: np.dtype) -> list[ilu.Factor]:
        strips, rows = len(self.cuts) - 1, rows_of(block)
        index = f"u{index_dtype(block.shape[0], block.nnz).itemsize}"

        def empty(pointers: int, entries: Any) -> ilu.Factor:
            return np.empty(pointers, index), np.empty(entries, index), np.empty(entries, dtype)

        counts = np.zeros((2, strips), np.int64)
        on_strips(ilu.split_pattern, self.cuts, rows, counts, empty(0, 0), empty(0, 0))
        tops = np.array(list(map(offsets, counts)))
        triangles = [empty(block.shape[0] + strips, total) for total in tops[:, -1]]
        on_strips(ilu.split_pattern, self.cuts, rows, tops, *triangles)
        return triangles

    def solve(self, r: Array, z: Array) -> None:
        for source, target in panels(r, z):
            for turn in self.turns:
                launch(ilu.solve_lower, *turn, self.lower, source, target)
            for turn in self.turns[::-1]:
                launch(ilu.solve_upper, *turn, self.upper, self.inverse, target)

    def _is_steady(self, block: sp.csr_array) -> bool:
        """Errors can grow exponentially along a triangle that is not dominant (Elman, 1986)."""
        sizes = abs(block.diagonal()).astype(float, copy=False)
        r, z = np.empty((2, block.shape[0]), self.inverse.dtype)
        fill_random(counting(0, len(r), np.int64), 0, r)
        self.solve(apply(np.multiply, sizes, r, r), z)
        on_strips(plain_rows.multiply, self.cuts, rows_of(block), z, r)
        sizes[sizes == 0] = np.inf
        # The random numbers lie between -1 and 1, so their mean square is a third.
        return bool(squared_norm(apply(np.divide, r, sizes, r)) <= _GROWTH**2 * len(r) / 3)
