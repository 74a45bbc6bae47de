"""How large blocks should be."""

from math import ceil, isqrt
from typing import Any

import numpy as np
from dask.array.core import normalize_chunks

from ..errors import ShapeError
from .budget import budget
from .graphs import Chunks
from .machine import thread_count, threads_per_process

# The bytes of a block. Below the first, a task's overhead rivals its work.
_SMALLEST = 4 << 20
_LARGEST = 128 << 20
# A task's Python takes about as long as a pass over these bytes, and threads cannot share it. So t
# tasks on t cores cost nbytes/t + t·_TASK_BYTES, which is least where t² = nbytes/_TASK_BYTES.
_TASK_BYTES = 1 << 19
# A task holds several blocks, with copies, and more wait for it. Its room is this many.
_BLOCKS_IN_ROOM = 16
#: A matrix of up to these bytes is never cut up, however small the budget.
TINY_BYTES = 1 << 16
#: A task may always use these bytes, however small the budget.
LEAST_ROOM = 1 << 20


def task_room() -> int:
    """The bytes that one task may use, with all it holds and makes."""
    return budget() // max(2, threads_per_process())


def block_room() -> int:
    """The bytes that the budget leaves for one block."""
    return task_room() // _BLOCKS_IN_ROOM


def block_count(nbytes: float) -> int:
    """Into how many blocks to cut ``nbytes``: enough for the budget, and for threads that gain."""
    if nbytes <= TINY_BYTES:
        return 1
    threads = thread_count()
    largest = max(TINY_BYTES, min(_LARGEST, block_room()))
    gaining = min(threads, int(nbytes // _SMALLEST), isqrt(int(nbytes // _TASK_BYTES)))
    count = max(ceil(nbytes / largest), gaining, 1)
    return count if count <= threads else -(-count // threads) * threads


def is_long_row(width: int, dtype: np.dtype) -> bool:
    """Whether one dense row is more than a block should hold."""
    nbytes = width * dtype.itemsize
    return nbytes > LEAST_ROOM and nbytes > block_room()


def even_chunks(size: int, count: int) -> tuple[int, ...]:
    """``size`` in at most ``count`` chunks, as equal as can be."""
    count = max(1, min(size, count))
    return tuple(size // count + (k < size % count) for k in range(count))


def balanced_chunks(indptr: np.ndarray, count: int) -> tuple[int, ...]:
    """Rows in at most ``count`` chunks of about equal nonzeros."""
    rows = len(indptr) - 1
    if count == 1:
        return (rows,)
    cuts = np.searchsorted(
        indptr, (np.arange(1, count) * (indptr[-1] / count)).astype(indptr.dtype)
    )
    return tuple(np.diff(np.unique([0, *cuts, rows])).tolist()) or (0,)


def parse_chunks(chunks: Any, shape: tuple[int, int], dtype: np.dtype) -> Chunks:
    """Chunks as a caller gives them, in any of the forms that ``dask.array`` takes."""
    try:
        sizes = normalize_chunks(chunks, shape, dtype=dtype)
        if any(size < 0 or size != int(size) for axis in sizes for size in axis):
            raise ValueError("sizes must be whole numbers, and not negative")
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise ShapeError(f"chunks={chunks!r} do not fit shape {shape}: {error}") from error
    return tuple(tuple(int(size) for size in axis) for axis in sizes)


def row_chunks(shape: tuple[int, int], nbytes: float) -> Chunks:
    """Full-width blocks of equal height for a matrix of ``nbytes``."""
    return even_chunks(shape[0], block_count(nbytes)), (shape[1],)


def quantile_chunks(positions: np.ndarray, weight: np.ndarray, count: int) -> tuple[int, ...]:
    """At most ``count`` chunks of about equal weight, given the weight before some positions."""
    cuts = np.interp(np.linspace(0, weight[-1], count + 1)[1:-1], weight, positions)
    return tuple(np.diff(np.unique([0, *cuts.round().astype(int), positions[-1]])).tolist()) or (0,)


def dense_row_chunks(shape: tuple[int, int], nbytes: float) -> Chunks:
    """As ``row_chunks``, but rows are cut too when they are few and long."""
    count = block_count(nbytes)
    return even_chunks(shape[0], count), even_chunks(shape[1], -(-count // max(shape[0], 1)))
