"""Block Jacobi, with an incomplete LU factorisation of each part's diagonal block.

On a Hermitian block that is the incomplete Cholesky factorisation LDLᴴ. Where it fails, the
diagonal is grown until it does not (Manteuffel, 1980).
"""

from contextlib import suppress

import numpy as np
import scipy.sparse as sp

from ..kernels.formats.panels import panels
from ..kernels.preconditioning import ilu
from ..operators.linop import LinOp
from ..operators.vector import Vector
from .setting import Setting

# The last makes any row of up to a million entries dominant.
_SHIFTS = 0.0, *(1e-3 * 4.0**k for k in range(16))
# Factors with fewer entries stay in cache.
_CACHED = 1 << 18


class IncompleteLU(LinOp):
    takes_columns = True

    def __init__(self, A: LinOp, setting: Setting) -> None:
        super().__init__(A.range, A.domain, setting.dtype)
        blocks, how = A.rows().inner, (setting.dtype, setting.definite)
        self._triangles = [_factor(blocks.pop(0), *how) for _ in range(len(blocks))]

    def apply(self, r: Vector, z: Vector) -> None:
        for factors, source, target in zip(self._triangles, r, z, strict=True):
            for pair in panels(source, target):
                ilu.substitute(*factors, *pair)


def _factor(block: sp.csr_array, dtype: np.dtype, definite: bool) -> list[np.ndarray]:
    size = block.shape[0]
    block.sort_indices()
    index = np.uint32 if max(size, block.nnz) < 1 << 32 else np.uint64
    pointers = np.zeros((2, size + 1), index)
    ilu.count_triangles(block.indptr, block.indices, *pointers)
    factors = [a for p in pointers for a in (p, np.empty(p[-1], index), np.empty(p[-1], dtype))]
    inverse, work = np.empty(size, dtype), np.zeros(size, dtype)
    matrix = block.indptr, block.indices, block.data.astype(dtype, copy=False)
    tiny = float(np.finfo(dtype).eps) ** 0.75
    for shift in _SHIFTS:
        if ilu.factor(*matrix, shift, tiny, definite, *factors, inverse, work):
            break
    else:  # The block holds NaN, which the method will meet and report.
        ilu.factor(*matrix, 0.0, tiny, False, *factors, inverse, work)
    if definite:
        np.abs(inverse, out=inverse)
    if block.nnz > _CACHED:
        # Rounding is nothing beside the fill that was dropped, and a third fewer bytes are read.
        single = np.complex64 if dtype.kind == "c" else np.float32
        with suppress(FloatingPointError), np.errstate(over="raise", under="raise"):
            factors[2::3] = [values.astype(single, copy=False) for values in factors[2::3]]
    return [*factors, inverse]
