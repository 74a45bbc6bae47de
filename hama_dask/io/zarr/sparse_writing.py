"""Writing a sparse store. No two tasks write one chunk.

Where a block's entries go depends on how many come before them. So blocks are first made and set
aside; then each block's task writes the chunks that start in it, finishing the last with the
*heads*, or first values, of the blocks that follow.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask.task_spec import Task, TaskRef

from ...algebra.layout.rechunk import row_blocks
from ...blocks.graphs import Stages, boundaries
from ...blocks.grid import Blocks
from ...blocks.running import run
from ...blocks.sizes import task_room
from ...kernels.sparse.csr import index_dtype
from ...shuffle.mailbox import Mailbox
from ...shuffle.route import NOTE, bytes_to_hold, exchange, verdict
from ..arrays import CSR_ARRAYS
from ..file import Location
from .chunked import Chunked

# The metadata has indptr at this many rows, or at this many in each block if that is more, so that
# opening the store need not read all of it.
_MARKS, _MARKS_A_BLOCK = 256, 8
# Row pointers widened at a time, so that they stay in cache.
_POINTERS = 1 << 16
# The values in a chunk. The usual length makes files of about 1 MiB. Chunks are shorter if there
# would be very few, since a range of rows then reads little else, and longer if there would be very
# many.
_SHORTEST, _USUAL, _LONGEST = 1 << 14, 1 << 17, 1 << 20
_FEWEST_CHUNKS, _MOST_CHUNKS = 32, 2048
# A chunk has at most one value for this many bytes of a task's room, so it is smaller than a block.
_ROOM_A_VALUE = 256
_INDPTR = CSR_ARRAYS.index("indptr")


@dataclass(frozen=True)
class _Placement:
    arrays: list[Chunked]
    #: For each array, where each block's share of it starts.
    starts: list[np.ndarray]
    marks: tuple[list[int], list[int]]


def write_sparse(blocks: Blocks, where: Location, zarr_format: int) -> tuple[list[int], list[int]]:
    """Write the three arrays. Gives some rows, and the entries above each."""
    blocks = row_blocks(blocks)
    numbers = range(blocks.grid[0])
    longest = _power_of_two(int(np.clip(task_room() // _ROOM_A_VALUE, _SHORTEST, _LONGEST)))
    marks = max(_MARKS_A_BLOCK, _MARKS // len(numbers))
    if where.local:
        for name in CSR_ARRAYS:
            where.fs.mkdir((where / name).path)
    sources = [Task(None, _set_aside, k, blocks.ref(k, 0), longest, marks) for k in numbers]
    audit = partial(
        _lay_out, where, zarr_format, blocks.shape[1], blocks.dtype, blocks.boundaries[0], longest
    )
    stages, closed = exchange("write-chunks", sources, bytes_to_hold(blocks), audit)
    # A task that depends on a block runs where that is, and so where its parcels are.
    anchors = [[blocks.ref(k, 0)] if blocks.in_memory else [] for k in numbers]
    tasks = [Task(None, _write, TaskRef(closed), k, *anchors[k]) for k in numbers]
    tasks.append(Task(None, verdict, TaskRef(closed)))
    layout = run("write-chunks", tasks, [blocks], Stages(stages))[-1]
    for array in layout.arrays:
        array.describe({})
    return layout.marks


def _target(block: int, which: int, head: bool) -> int:
    """The parcel number for one of a block's three arrays: for its head, or for the rest.

    The head is set aside by itself, since the task of an earlier block may need only that.
    """
    return 2 * (len(CSR_ARRAYS) * block + which) + head


def _set_aside(number: int, block: sp.csr_array, longest: int, marks: int) -> dict[int, Any]:
    """A block's parcels. Its note has some evenly spaced rows, and the entries above each."""
    parcels: dict[int, Any] = {}
    for which, array in enumerate([block.data, block.indices, block.indptr[1 if number else 0 :]]):
        parcels[_target(number, which, True)] = (array[:longest],)
        parcels[_target(number, which, False)] = (array[longest:],)
    indptr = block.indptr

    def weigh(row: int) -> int:
        """The bytes above a row, in fours: an entry takes 12, and a row pointer 4."""
        return 3 * int(indptr[row]) + row

    goals = np.linspace(0, weigh(len(indptr) - 1), marks + 1).tolist()
    rows = np.unique([bisect_left(range(len(indptr)), goal, key=weigh) for goal in goals])
    return {**parcels, NOTE: (rows, indptr[rows].astype(np.int64))}


def _lay_out(
    where: Location,
    zarr_format: int,
    width: int,
    dtype: np.dtype,
    tops: list[int],
    longest: int,
    notes: list[tuple[np.ndarray, np.ndarray]],
) -> _Placement:
    offsets = boundaries(above[-1] for _, above in notes)
    starts = [offsets, offsets, np.array([0, *np.add(tops[1:], 1)])]
    dtypes = dtype, index_dtype(width), np.dtype(np.int64)
    arrays = [
        Chunked(
            where / name,
            (int(at[-1]),),
            kind,
            (_chunk_length(int(at[-1]), longest),),
            None,
            zarr_format,
        )
        for name, at, kind in zip(CSR_ARRAYS, starts, dtypes, strict=True)
    ]
    rows = [0, *(int(tops[k] + row) for k, note in enumerate(notes) for row in note[0][1:])]
    above = [0, *(int(offsets[k] + n) for k, note in enumerate(notes) for n in note[1][1:])]
    return _Placement(arrays, starts, (rows, above))


def _chunk_length(size: int, longest: int) -> int:
    length = max(_SHORTEST, min(size // _FEWEST_CHUNKS, _USUAL), size // _MOST_CHUNKS)
    return max(1, min(_power_of_two(length), longest, size))


def _power_of_two(most: int) -> int:
    return 1 << most.bit_length() - 1


def _write(closed: tuple[Mailbox, _Placement], number: int, *anchor: Any) -> None:
    """Write the chunks that start in block ``number``."""
    mailbox, layout = closed
    for which, array in enumerate(layout.arrays):
        [length], (start, stop) = array.chunks, layout.starts[which][number : number + 2].tolist()
        chunk, filled = -(-start // length), 0
        if chunk * length >= stop:
            continue
        end = min(-(-stop // length) * length, array.shape[0])
        buffer = np.empty(length, array.dtype)
        for values in _slices(mailbox, layout, which, number, chunk * length, end):
            while len(values):
                taken, values = values[: length - filled], values[length - filled :]
                if len(taken) < length:
                    buffer[filled : filled + len(taken)] = taken
                filled += len(taken)
                if filled == length or chunk * length + filled == end:
                    array.put((chunk,), taken if len(taken) == length else buffer[:filled])
                    chunk, filled = chunk + 1, 0


def _slices(
    mailbox: Mailbox, layout: _Placement, which: int, number: int, start: int, stop: int
) -> Iterator[np.ndarray]:
    """A range of one array that starts in block ``number``, a slice at a time."""
    at = int(layout.starts[which][number])
    for block in range(number, len(layout.starts[which]) - 1):
        for head in True, False:
            if at >= min(stop, layout.starts[which][block + 1]):
                continue
            [(values,)] = mailbox.parcels(_target(block, which, head))
            wanted = values[max(0, start - at) : stop - at]
            at += len(values)
            if which != _INDPTR:
                yield wanted
                continue
            for first in range(0, len(wanted), _POINTERS):
                yield wanted[first : first + _POINTERS] + np.int64(layout.starts[0][block])
        if at >= stop:
            return
