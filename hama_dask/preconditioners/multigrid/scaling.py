"""A scaling of the unknowns under which the smoothest vector is nearly constant.

Aggregates assume that, and it holds for a matrix as it was assembled. It fails once the unknowns
are in different units, or the matrix has been normalised.
"""

import numpy as np

from ...kernels.sparse.csr import row_slice
from ...operators.exchange import Exchange
from ...operators.row_matrix import Border, RowMatrix
from ...operators.vector import Vector

Array = np.ndarray
# Rows this far from dominant show that the unknowns are in very different units.
_UNBALANCED = 50
# Milder differences show in row sums: below minus this share of the diagonal, in many rows.
_NEGATIVE, _MANY, _SAMPLE = 0.01, 0.1, 2000
_SWEEPS = 20


def smoothest(
    rows: RowMatrix, exchange: Exchange, borders: list[Border], size: Vector, others: Vector,
    diffusive: bool,
) -> Vector | None:  # fmt: skip
    """The scaling, or None if none is needed. Communicates.

    ``size`` and ``others`` are the sizes of each row's diagonal entry and of the rest.
    ``diffusive`` says that the matrix is real and symmetric, with one unknown at each point.
    """
    index_map, comm = rows.map, rows.map.comm
    extreme = comm.largest(lambda a, d: int((a > _UNBALANCED * d).any()), others, size)
    if not extreme and not (diffusive and _sums_are_uneven(rows, size)):
        return None
    size = index_map.make(lambda d: np.where(d > 0, d, 1), size)
    v = index_map.make(np.power, size, -0.5)
    if not diffusive:
        return v

    def times(x: Vector) -> Vector:
        return rows.times(x, exchange, borders)

    def energy(x: Vector) -> float:
        return comm.total(np.dot, x, times(x)) / comm.total(lambda x, d: d @ x**2, x, size)

    if not extreme:
        v = min(v, index_map.make(np.ones_like, v), key=energy)
    for _ in range(_SWEEPS):  # Damped Jacobi on Av = 0, which must leave v positive.
        v = index_map.make(lambda x, y, d: np.maximum(x - 0.7 * y / d, 0.5 * x), v, times(v), size)
    return v


def _sums_are_uneven(rows: RowMatrix, size: Vector) -> bool:
    counts = []
    for block, diagonal in zip(rows.inner, size, strict=True):
        top = max(0, (len(diagonal) - _SAMPLE) // 2)
        bottom = min(len(diagonal), top + _SAMPLE)
        sums = row_slice(block, top, bottom) @ np.ones(len(diagonal))
        counts.append(np.array([(sums < -_NEGATIVE * diagonal[top:bottom]).sum(), bottom - top]))
    negative, sampled = rows.map.comm.reduce(counts, np.add)
    return bool(negative > _MANY * sampled)
