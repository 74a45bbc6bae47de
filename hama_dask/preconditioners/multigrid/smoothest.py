"""A scaling of the unknowns under which the smoothest vector is nearly constant.

Aggregates assume that, and it holds for a matrix as it was assembled. It fails once the unknowns
are in different units, or the matrix has been normalised.
"""

import numpy as np

from ...kernels.preconditioning.plain_rows import relax_positive
from ...kernels.sparse.csr import row_slice
from ...kernels.vector.vectors import dot
from ...operators.exchange import Exchange
from ...operators.row_matrix import Border, RowMatrix
from ...operators.vector import Vector

Array = np.ndarray
# Mild differences of units show in row sums: below minus this share of the diagonal, in this share
# of a sample of so many rows.
_NEGATIVE, _MANY, _SAMPLE = 0.01, 0.1, 2000
# The Jacobi steps that smooth the first guess. They remove differences between near neighbours.
_SWEEPS = 20


def smoothest(
    rows: RowMatrix, exchange: Exchange, borders: list[Border], diagonal: Vector, extreme: bool,
    diffusive: bool,
) -> Vector | None:  # fmt: skip
    """The scaling, or None if none is needed. Communicates.

    ``diagonal`` has no zeros. ``extreme`` says that some row is very far from dominant.
    ``diffusive`` says that the matrix is real and symmetric, with one unknown at each point.
    """
    index_map, comm = rows.map, rows.map.comm
    if not extreme and not (diffusive and _sums_are_uneven(rows, diagonal)):
        return None
    size = index_map.make(np.abs, diagonal)
    v = index_map.make(np.power, size, -0.5)
    if not diffusive:
        return v

    def times(x: Vector) -> Vector:
        return rows.times(x, exchange, borders)

    def energy(x: Vector) -> float:
        return comm.total(dot, x, times(x)) / comm.total(
            dot, x, index_map.make(np.multiply, x, size)
        )

    if not extreme:
        v = min(v, index_map.make(np.ones_like, v), key=energy)
    for _ in range(_SWEEPS):
        comm.each(relax_positive, size, times(v), v)
    return v


def _sums_are_uneven(rows: RowMatrix, diagonals: Vector) -> bool:
    counts = []
    for block, diagonal in zip(rows.inner, diagonals, strict=True):
        top = max(0, (len(diagonal) - _SAMPLE) // 2)
        bottom = min(len(diagonal), top + _SAMPLE)
        sums = row_slice(block, top, bottom) @ np.ones(len(diagonal))
        counts.append(
            np.array([(sums < -_NEGATIVE * abs(diagonal[top:bottom])).sum(), bottom - top])
        )
    negative, sampled = rows.map.comm.reduce(counts, np.add)
    return bool(negative > _MANY * sampled)
