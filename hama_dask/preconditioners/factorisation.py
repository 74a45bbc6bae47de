"""A complete factorisation, by SuperLU or LAPACK, on the one part that gathers the matrix.

The fill is bounded first, so that a factorisation is never what exhausts memory. Costs are rough
nanoseconds.
"""

import math

import numpy as np

from ..kernels.sparse.ordering import breadth_first
from ..operators.central import Central, gathered_array
from ..operators.linop import LinOp
from .dense_factors import DenseFactors
from .factors import Factors
from .setting import Setting
from .sparse_factors import SparseFactors

#: Nobody notices a factorisation of this many nanoseconds, and it gives every digit that there is.
UNNOTICED = 3e7
# Bytes for each entry of a sparse matrix on its way to one part.
_GATHERED = 80
# The copies of a dense matrix that are held at once, on its way and while it is factored.
_SQUARES = 4
# From this many entries on, patches of one in so many rows are tried before the whole.
_SAMPLED, _PATCHES = 200_000, (243, 81, 27, 9, 3)


def planning_cost(A: LinOp) -> float:
    """What it costs to learn the cost of factors. For a dense matrix that is known, so included."""
    n = A.shape[0]
    if not _suits_lapack(A):
        return 300 * n + 200 * A.entries
    return 300 * n + 20 * n**2 + (4 if A.dtype.kind == "c" else 1) * n**3 / 20


def least_cost(A: LinOp, setting: Setting, allowance: float) -> float:
    """About the least that factors cost, found in a small share of ``allowance``. Communicates.

    Ordering a matrix with much fill takes far longer than ``planning_cost``. So ever larger patches
    of the first part are ordered first, and the whole is taken to cost as much for each row.
    """
    n, cost = A.shape[0], planning_cost(A)
    if not cost <= allowance < math.inf or _suits_lapack(A) or A.entries < _SAMPLED:
        return cost
    if _GATHERED * A.entries > setting.process_room:
        return math.inf
    block = A.rows().inner[0]
    if not A.comm.numbers[0]:
        order = breadth_first(block.indptr, block.indices, False)
        for size in (min(n // share, len(order)) for share in _PATCHES):
            if size and cost <= allowance:
                rows = np.sort(order[:size])
                patch = block[rows][:, rows].astype(np.result_type(A.dtype, np.float64))
                cost = max(cost, SparseFactors(patch, None, setting).cost * n / size)
    return float(A.comm.agreed(np.array([cost], float))[0])


def _suits_lapack(A: LinOp) -> bool:
    return A.shape[0] <= 150 or 8 * A.entries > A.shape[0] ** 2


class Factorisation(Central):
    """M⁻¹ = A⁻¹, once ``factor`` has been called. Until then it only knows what that will take."""

    def __init__(self, A: LinOp, setting: Setting) -> None:
        """``setting.definite`` says that A is Hermitian with a positive diagonal."""
        super().__init__(A.range, np.result_type(A.dtype, np.float64), None)
        self._A, self._definite = A, setting.definite
        #: Whether A is singular to within rounding, so that a shifted copy was factored.
        self.singular = False
        #: Whether a Hermitian A has a negative eigenvalue, if ``factor`` was asked for ``signs``.
        self.indefinite = False
        self._factors: Factors | None = None
        dense = _suits_lapack(A)
        self.nbytes: float = (
            _SQUARES * A.shape[0] ** 2 * self.dtype.itemsize if dense else _GATHERED * A.entries
        )
        self.cost = math.inf
        if self.nbytes > setting.process_room:
            return
        self._scale = None if setting.inverse_scale is None else self.gather(setting.inverse_scale)
        if dense:
            self.cost = planning_cost(A)
            return
        whole, found = A.rows().gathered(), np.zeros(2)
        if whole is not None:
            self._factors = plan = SparseFactors(whole.astype(self.dtype), self._scale, setting)
            found[:] = plan.nbytes + self.nbytes, plan.cost
        self.nbytes, cost = self.comm.agreed(found).tolist()
        self.cost = cost if self.nbytes <= setting.process_room else math.inf

    def factor(self, signs: bool = False) -> None:
        factors, self._factors, found = self._factors, None, np.zeros(2, bool)
        if _suits_lapack(self._A) and len(whole := gathered_array(self._A, self.dtype)):
            factors = DenseFactors(whole, self._scale, self._definite)
        if factors is not None:
            self.function = factors.inverse(signs)
            found[:] = factors.singular, factors.indefinite
        self.singular, self.indefinite = map(bool, self.comm.agreed(found))
