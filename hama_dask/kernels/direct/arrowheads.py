"""A matrix's entries by the unknown whose elimination first needs them.

The *arrowhead* of an unknown is its column from the diagonal down, and its row from there on, in
the order of elimination. From here on an unknown goes by its *label*: its place in that order.
"""

from typing import NamedTuple

import numpy as np

from ..jit import kernel
from .front import mirrored
from .pointers import as_int64


class Lines(NamedTuple):
    """The rows or the columns of some arrowheads, laid out as in CSR."""

    starts: np.ndarray
    labels: np.ndarray
    values: np.ndarray


@kernel
def count_entries(indptr: np.ndarray, rows: np.ndarray) -> int:
    count = 0
    for row in rows:
        count += as_int64(indptr[row + np.uint64(1)] - indptr[row])
    return count


@kernel
def gather_lines(
    matrix: tuple,
    order: np.ndarray,
    label_of: np.ndarray,
    scales: tuple,
    skipped: int,
    symmetry: int,
    lines: Lines,
) -> None:
    """Fill ``lines`` with the rows ``order`` of a CSR matrix, from ``skipped`` past the diagonal.

    ``scales`` multiply its rows and columns. ``lines`` has room for the whole rows.
    """
    indptr, indices, data = matrix
    row_scale, column_scale = scales
    starts, labels, values = lines
    at = np.uint64(0)
    for k in range(len(order)):
        row = order[k]
        least, scale = label_of[row] + skipped, row_scale[row]
        for entry in range(indptr[row], indptr[row + 1]):
            column = indices[entry]
            # Half are kept, in no order. Writing them all is quicker than a branch.
            labels[at] = label_of[column]
            values[at] = mirrored(data[entry], symmetry) * scale * column_scale[column]
            at += np.uint64(label_of[column] >= least)
        starts[k + 1] = at
