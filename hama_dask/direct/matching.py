"""An order of a matrix's rows that puts large entries on its diagonal, with a scaling to suit."""

import numpy as np
import scipy.sparse as sp

from ..kernels.ordering import matching
from ..kernels.views import frozen, unsigned

Array = np.ndarray

# An entry's size is told by its exponent and this many more bits. That is quicker than a
# logarithm, and sums of such costs are exact.
_SIZE_BITS = 2
# Columns that are reached between returns to Python, which heeds Ctrl-C.
_SLICE = 1 << 20
# Along a chain of large entries the scales grow without bound. Beyond this power of 2 from where
# they began, they could overflow what they multiply.
_MOST_DRIFT = 300
_MOST_POWER = -np.finfo(float).minexp


class Unmatched(Exception):
    """No order of the rows fills the diagonal, so the matrix is singular whatever its values."""

    def __init__(self, column: int) -> None:
        super().__init__(column)
        self.column = column


def matched(A: sp.csr_array) -> tuple[Array, Array, Array]:
    """The row for each column that gives a diagonal of nearly the greatest product, and two scales.

    ``row_scale[i] * abs(A[i, j]) * column_scale[j]`` is under 1.27, and at least 1/2 for matched
    entries (Duff and Koster, 2001). Where such scales would overflow, the upper bound alone holds.
    A is square and finite, with no duplicates; its stored zeros count as absent.
    """
    size = A.shape[0]
    graph = (
        frozen(A.indptr.astype(np.int64, copy=False)),
        frozen(unsigned(A.indices.astype(np.int32, copy=False))),
        _costs(A.data),
    )
    row_duals, matches = np.empty(size), np.full(size, -1, np.int32)
    columns = np.full(size, np.array((0, np.inf, -1, -1), matching.COLUMN))
    matching.start(*graph, row_duals, matches, columns)
    if len(empty := np.flatnonzero(columns["dual"] == np.inf)):
        raise Unmatched(int(empty[0]))
    first_duals = row_duals.copy(), columns["dual"].copy()
    room = *np.empty((2, size), np.uint32), np.empty(len(A.indices) + 1, matching.HEAP)
    roots = np.flatnonzero(matches < 0)
    while len(roots):
        roots = roots[matching.augment(roots, _SLICE, *graph, row_duals, matches, columns, *room) :]
    if (columns["row"] < 0).any():
        raise Unmatched(int(columns["row"].argmin()))
    duals = row_duals, columns["dual"]
    if (row_duals - first_duals[0]).max(initial=0) > _MOST_DRIFT:
        duals = first_duals
    return columns["row"].copy(), *_scales(*duals)


def _scales(row_duals: Array, column_duals: Array) -> tuple[Array, Array]:
    """A factor can pass from the rows to the columns. We take the one that keeps both nearest 1."""
    powers = np.stack([row_duals, -column_duals])
    if powers.size:
        powers -= (powers.max() + powers.min()) / 2
    np.clip(powers, -_MOST_POWER, _MOST_POWER, out=powers)
    return np.exp2(powers[0]), np.exp2(-powers[1])


def _costs(values: Array) -> Array:
    """About -log₂ of each modulus, as its leading bits give it, and inf for a zero."""
    bits = np.abs(values).astype(float, copy=False).view(np.int64)
    is_zero = bits == 0
    bits >>= np.finfo(float).nmant - _SIZE_BITS
    costs = bits.astype(np.float32)
    costs *= -(0.5**_SIZE_BITS)
    costs += np.finfo(float).maxexp - 1
    costs[is_zero] = np.inf
    return costs
