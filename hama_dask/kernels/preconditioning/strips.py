"""Strips of rows for a team to share. Strip s has the rows from ``cuts[s]`` to ``cuts[s + 1]``."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ..jit import Kernel, inlined_kernel
from ..team import launch, strip_count
from ..views import frozen, unsigned

Array = np.ndarray
#: Where each row starts and where it ends, the columns and the values. Indices are unsigned. Rows
#: need not be sorted, and there may be gaps between them, so that strips can write them at once.
Spans = tuple[Array, Array, Array, Array]
u64 = np.uint64


def rows_of(A: sp.csr_array) -> Spans:
    pointers = frozen(unsigned(A.indptr))
    return pointers[:-1], pointers[1:], frozen(unsigned(A.indices)), frozen(A.data)


def even_cuts(length: int, count: int) -> Array:
    return np.arange(count + 1) * length // count


def cuts_by_entries(indptr: Array, count: int | None = None) -> Array:
    """Strips with equally many entries. By default, as many as can keep their threads busy."""
    count = count or strip_count(indptr[-1])
    cuts = indptr.searchsorted(even_cuts(int(indptr[-1]), count).astype(indptr.dtype))
    cuts[-1] = len(indptr) - 1
    return cuts


def offsets(sizes: Array) -> Array:
    """Where each strip's share of an array begins, and then where the last ends."""
    found = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=found[1:])
    return found


def on_strips(kernel: Kernel, cuts: Array, *arguments: Any) -> Any:
    """Launch ``kernel(strip, cuts, *arguments)``."""
    return launch(kernel, len(cuts) - 1, cuts, *arguments)


@inlined_kernel
def span(cuts: Array, strip: int) -> tuple[Any, Any]:
    """A strip's first row and its end, unsigned."""
    return u64(cuts[u64(strip)]), u64(cuts[u64(strip + 1)])
