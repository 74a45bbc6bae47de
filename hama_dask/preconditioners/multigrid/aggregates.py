"""One part's aggregates: pairs of strongly coupled unknowns, then pairs of those, and so on."""

import numpy as np
import scipy.sparse as sp

from ...kernels.preconditioning import aggregation
from ...kernels.sparse.csr import index_dtype
from .prolongation import Prolongation, arrays

Array = np.ndarray


def aggregate(
    A: sp.csr_array, diagonal: Array, left_out: Array, passes: int, least: float
) -> tuple[Prolongation, sp.csr_array]:
    """P and PᴴAP, for aggregates of about 2^``passes`` unknowns.

    ``diagonal`` has the positive sizes by which the smoother divides. ``least`` is the strength
    that a pair must have; see ``pair_up``.
    """
    whole = None
    for _ in range(passes):
        numbers = np.full(len(diagonal), aggregation.FREE, index_dtype(len(left_out)))
        if whole is None:
            numbers[left_out], inverse = -1, 1 / diagonal
        else:
            # An aggregate that has swallowed most of its diagonal is long and thin. The smoother is
            # worse inside it than the pairs' strengths say, so it needs a stronger reason to grow.
            inverse = np.clip(2 * abs(A.diagonal()) / diagonal, 0.25, 1) / diagonal
        phases = np.ones(len(diagonal), complex) if A.dtype.kind == "c" else None
        count = aggregation.pair_up(arrays(A), inverse, least, numbers, phases)
        step = Prolongation(numbers, count, None if phases is None else phases[:, None])
        A, diagonal = step.galerkin(A), step.add_up(diagonal)
        if whole is None:
            whole = step
        else:
            if whole.weights is not None and step.weights is not None and count:
                whole.weights *= step.weights[whole.aggregates]
            aggregation.renumber(whole.aggregates, numbers)
            whole.count = count
    assert whole is not None
    return whole, A
