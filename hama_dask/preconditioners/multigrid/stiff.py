"""Fields that smooth errors hardly involve, such as the rotations of a frame's joints.

Their couplings are positive, or cancel, so a constant costs them about as much energy as a spike.
The smoother deals with them alone. Aggregates that mixed them with other fields would be useless.
"""

import numpy as np
import scipy.sparse as sp

from ...kernels.sparse.csr import row_slice, wrap
from ...operators.row_matrix import RowMatrix
from ...operators.vector import Vector

Array = np.ndarray
# With the diagonal scaled to 1, the rest of a row adds up to about -1 in diffusion and elasticity.
# That of a stiff row adds up to over the first of these; or near an edge, over the second.
_STIFF, _DOUBTFUL = -0.25, -0.5
# In the given units, the rows of any other element add up to less than this share of the diagonal.
_CANCELLED = 0.1
# A field has between these shares of the unknowns, in a sample of so many rows of each part.
_FEWEST, _MOST, _SAMPLE = 0.2, 0.8, 600


def has_stiff_fields(rows: RowMatrix, diagonal: Vector) -> bool:
    """Of a real symmetric matrix. Communicates."""
    stiff, sampled = rows.map.comm.total(_count_in_sample, Vector(rows.inner, rows.map), diagonal)
    return bool(_FEWEST * sampled < stiff < _MOST * sampled)


def stiff_unknowns(rows: RowMatrix, diagonal: Vector) -> Vector:
    """Which unknowns belong to those fields. Communicates.

    A first look takes too many, near the edges. If all the others then move by 1, they pull such a
    row by about its diagonal entry, and a stiff row hardly at all.
    """
    make, crossing = rows.map.make, rows.borders()
    inner = [
        wrap(abs(block.data), block.indices, block.indptr, block.shape) for block in rows.inner
    ]
    sizes = RowMatrix(rows.map, inner, [(i, j, abs(values)) for i, j, values in rows.border])
    scale = make(lambda d: abs(d) ** -0.5, diagonal)
    sums = (
        rows.times(make(np.ones_like, scale), *crossing),
        rows.times(scale, *crossing),
        sizes.times(scale, *sizes.borders()),
    )
    doubtful = make(_look_stiff, *sums, scale, _DOUBTFUL)
    pull = rows.times(make(np.logical_not, doubtful).astype(float), *crossing)
    return make(lambda own, p, d: own & (abs(p / d + 1) > -_DOUBTFUL), doubtful, pull, diagonal)


def in_units_of_the_rest(stiff: Vector, diagonal: Vector) -> Vector:
    """A scaling that gives stiff unknowns the mean diagonal entry of the others. Communicates."""
    total, count = stiff.map.comm.total(lambda s, d: (d[~s].sum(), (~s).sum()), stiff, diagonal)
    mean = total / max(count, 1)
    return stiff.map.make(lambda s, d: np.where(s, abs(mean / d) ** 0.5, 1), stiff, diagonal)


def _count_in_sample(block: sp.csr_array, diagonal: Array) -> tuple[int, int]:
    top = max(0, (len(diagonal) - _SAMPLE) // 2)
    rows = row_slice(block, top, bottom := min(len(diagonal), top + _SAMPLE))
    row = np.repeat(np.arange(bottom - top), np.diff(rows.indptr))
    scaled = rows.data * abs(diagonal[rows.indices]) ** -0.5
    plain, signed, sizes = (
        np.bincount(row, x, bottom - top) for x in (rows.data, scaled, abs(scaled))
    )
    stiff = _look_stiff(plain, signed, sizes, abs(diagonal[top:bottom]) ** -0.5, _STIFF)
    return int(stiff.sum()), len(stiff)


def _look_stiff(plain: Array, signed: Array, sizes: Array, scale: Array, least: float) -> Array:
    """From the rows' sums; and those of their entries and sizes with ``scale`` on the columns."""
    rest, rest_sizes = signed * scale - 1, sizes * scale - 1
    # A row of diffusion between far stronger ones has a small rest too, but no positive entries.
    return (rest > least) & (rest_sizes > -2 * rest) & (abs(plain) * scale**2 > _CANCELLED)
