"""Cutting CSR rows into strips for the team."""

import numpy as np
import scipy.sparse as sp

from ..jit import kernel
from ..python_strips import map_strips
from ..team import strip_count
from ..views import frozen
from .csr import row_slice

Array = np.ndarray
# Rows can be unequal work, and a helper may wake late. The other threads then take its strips.
_STRIPS_A_THREAD = 4


def uneven_strips(work: int) -> int:
    """Into how many strips to cut a pass over ``work`` entries, so that threads finish together."""
    threads = strip_count(work)
    return threads * _STRIPS_A_THREAD if threads > 1 else 1


def balanced_cuts(indptr: Array, count: int) -> Array:
    """The bounds of ``count`` strips of rows with about equal work. Some may be empty."""
    cuts = np.array([0] * count + [len(indptr) - 1])
    if count > 1:
        _bisect(frozen(indptr), cuts)
    return cuts


def sort_rows(block: sp.csr_array, cuts: Array) -> None:
    """Sort each row in place."""

    def sort(strip: int) -> None:
        rows = row_slice(block, *cuts[strip : strip + 2])
        del rows._has_sorted_indices
        rows.sort_indices()

    map_strips(sort, len(cuts) - 1)


@kernel
def _bisect(indptr: Array, cuts: Array) -> None:
    """A row costs as much as an entry, beside its entries."""
    count, height = len(cuts) - 1, len(indptr) - 1
    for k in range(1, count):
        low, high = cuts[k - 1], height
        target = indptr[0] + (indptr[height] - indptr[0] + height) * k // count
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if indptr[middle] + middle < target else (low, middle)
        cuts[k] = low
