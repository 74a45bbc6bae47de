"""How large blocks should be."""

import numpy as np

from .budget import budget
from .machine import thread_count

# Below this, a task's overhead rivals its work.
_SMALLEST = 4 << 20
_LARGEST = 128 << 20


def block_count(nbytes: float) -> int:
    """Into how many blocks to cut ``nbytes``: enough for all threads and for the budget."""
    if nbytes <= 1 << 16:
        return 1
    threads = thread_count()
    largest = max(1 << 16, min(_LARGEST, budget() // 32))
    count = max(int(np.ceil(nbytes / largest)), min(threads, int(nbytes // _SMALLEST)), 1)
    return count if count <= threads else -(-count // threads) * threads


def even_chunks(size: int, count: int) -> tuple[int, ...]:
    """``size`` in at most ``count`` chunks, as equal as can be."""
    count = max(1, min(size, count))
    return tuple(size // count + (k < size % count) for k in range(count))


def balanced_chunks(indptr: np.ndarray, count: int) -> tuple[int, ...]:
    """Rows in at most ``count`` chunks of about equal nonzeros."""
    rows = len(indptr) - 1
    cuts = np.searchsorted(
        indptr, (np.arange(1, count) * (indptr[-1] / count)).astype(indptr.dtype)
    )
    return tuple(np.diff(np.unique([0, *cuts, rows])).tolist()) or (0,)
