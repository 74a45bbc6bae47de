"""Block Jacobi, with an incomplete LU factorisation of each part's diagonal block.

On a Hermitian block that is the incomplete Cholesky factorisation LDLᴴ. Where it fails, the
diagonal is grown until it does not (Manteuffel, 1980). Another block is numbered along its flow, if
it has one, which makes the factors nearly exact where that flow dominates; and its diagonal is
grown a little if the substitutions would be unstable.
"""

from contextlib import suppress

import numpy as np
import scipy.sparse as sp

from ..kernels.formats.panels import panels
from ..kernels.preconditioning import ilu
from ..kernels.preconditioning.downwind import downwind_order
from ..kernels.sparse.ordering import inverse, permuted_rows
from ..kernels.vector.moving import move
from ..operators.composed import Spare
from ..operators.linop import LinOp
from ..operators.vector import Vector
from .setting import Setting

Array = np.ndarray
# The last makes any row of up to a million entries dominant.
_SHIFTS = 0.0, *(1e-3 * 4.0**k for k in range(16))
# Shifts for factors whose substitutions magnify a residual more than this.
_STEADYING, _GROWTH = (0.06, 0.25), 5
# Factors with fewer entries stay in cache.
_CACHED = 1 << 18


class IncompleteLU(LinOp):
    takes_columns = True

    def __init__(self, A: LinOp, setting: Setting) -> None:
        super().__init__(A.range, A.domain, setting.dtype)
        blocks, self._triangles, self._spare = A.rows().inner, [], Spare(A.range)
        #: For each part, the order of its factors' rows and the place of each row, if they moved.
        self._orders: list[tuple[Array, Array] | None] = []
        while blocks:
            block = blocks.pop(0)
            block = block if block.has_sorted_indices else block.sorted_indices()
            if setting.definite or (order := downwind_order(block)) is None:
                self._orders.append(None)
            else:
                self._orders.append((order, places := inverse(order)))
                block = permuted_rows(block, order, places)
            self._triangles.append(_factor(block, setting.dtype, setting.definite))

    def apply(self, r: Vector, z: Vector) -> None:
        for k, (factors, moved) in enumerate(zip(self._triangles, self._orders, strict=True)):
            source, target = r[k], z[k]
            if moved is not None:
                source = target = self._spare.like(r)[k]
                move(r[k], moved[0], source, None)
            for pair in panels(source, target):
                ilu.substitute(*factors, *pair)
            if moved is not None:
                move(target, moved[1], z[k], None)


def _factor(block: sp.csr_array, dtype: np.dtype, definite: bool) -> list[Array]:
    size = block.shape[0]
    index = np.uint32 if max(size, block.nnz) < 1 << 32 else np.uint64
    pointers = np.zeros((2, size + 1), index)
    ilu.count_triangles(block.indptr, block.indices, *pointers)
    factors = [a for p in pointers for a in (p, np.empty(p[-1], index), np.empty(p[-1], dtype))]
    reciprocals, work = np.empty(size, dtype), np.zeros(size, dtype)
    matrix = block.indptr, block.indices, block.data.astype(dtype, copy=False)
    tiny = float(np.finfo(dtype).eps) ** 0.75
    for shift in _SHIFTS:
        if ilu.factor(*matrix, shift, tiny, definite, *factors, reciprocals, work):
            break
    else:  # The block holds NaN, which the method will meet and report.
        ilu.factor(*matrix, 0.0, tiny, False, *factors, reciprocals, work)
    # Where no shift steadies the substitutions, the last try puts the first factors back.
    for shift in () if definite else (*_STEADYING, 0.0):
        if _is_steady(block, [*factors, reciprocals]):
            break
        ilu.factor(*matrix, shift, tiny, False, *factors, reciprocals, work)
    if definite:
        np.abs(reciprocals, out=reciprocals)
    if block.nnz > _CACHED:
        # Rounding is nothing beside the fill that was dropped, and a third fewer bytes are read.
        single = np.complex64 if dtype.kind == "c" else np.float32
        with suppress(FloatingPointError), np.errstate(over="raise", under="raise"):
            factors[2::3] = [values.astype(single, copy=False) for values in factors[2::3]]
    return [*factors, reciprocals]


def _is_steady(block: sp.csr_array, factors: list[Array]) -> bool:
    """Errors can grow exponentially along a triangle that is not dominant (Elman, 1986)."""
    sizes = abs(block.diagonal()).astype(float)
    r = (sizes * np.random.default_rng(0).uniform(-1, 1, len(sizes))).astype(factors[-1].dtype)
    ilu.substitute(*factors, r, z := np.empty_like(r))
    at = sizes > 0
    return bool(np.linalg.norm((block @ z)[at] / sizes[at]) <= _GROWTH * np.sqrt(len(r) / 3))
