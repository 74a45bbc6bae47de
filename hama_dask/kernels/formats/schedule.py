"""In what order the team takes a piece's strips, so that no two threads write to one place.

A product that only gathers writes to its own rows. One that scatters also writes to its columns.
In a band, a strip's columns meet only those of the next strip on each side, so the odd strips run
together, and then the even ones. Otherwise each thread adds to a *window* of its own.
"""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..jit import kernel
from ..team import launch, strip_count, strip_range

Array = np.ndarray
u64 = np.uint64

#: A *job* is what one thread does at a time: a row of these. Its rows count from the piece's
#: first. ``UNIT``, ``TERM`` and ``VALUE`` say where it starts in the format's arrays.
ROW, UNIT, TERM, VALUE, END_ROW, END_UNIT = range(6)
#: A triangle's job zeroes y from ``CLEAR`` up to its rows, and then its rows below ``LIMIT``.
#: Other jobs add ``SHIFT`` to each place that they scatter to.
CLEAR, LIMIT, SHIFT = range(6, 9)
#: Rows that are zeroed at a time: enough for a fast loop, and few enough to stay in cache.
CLEARED_AHEAD = 256

#: All windows together hold at most one number for this many entries, since each number must be
#: cleared and then added up. Beyond that, fewer threads share the product.
_ENTRIES_A_PLACE = 2
_kept = threading.local()


class Schedule:
    def __init__(self, starts: list[Any], reaches: Array | None) -> None:
        """``starts`` has the ``ROW`` to ``VALUE`` of each strip, and of the end.

        ``reaches`` are those of the batch, which only scattering needs.
        """
        self.starts, self.reaches = np.zeros((len(starts[0]), END_ROW), np.int64), reaches
        self.starts[:, ROW], self.starts[:, UNIT], self.starts[:, TERM], self.starts[:, VALUE] = (
            starts
        )
        self.strips = len(self.starts) - 1

    def jobs(self, firsts: Array, lasts: Array) -> Array:
        """A job for each of some ranges of strips."""
        jobs = np.zeros((len(firsts), SHIFT + 1), np.int64)
        jobs[:, :END_ROW], jobs[:, END_ROW:CLEAR] = self.starts[firsts], self.starts[lasts, :TERM]
        return jobs

    def in_jobs(self, count: int) -> Array:
        bounds = np.arange(count + 1) * self.strips // count
        return self.jobs(bounds[:-1], bounds[1:])

    @cached_property
    def gathering(self) -> list[Array]:
        """The jobs of each launch. With one for each thread, they match the vectors' strips."""
        return [self.in_jobs(max(1, self.strips // 2))]

    @cached_property
    def alternating(self) -> list[Array]:
        each = self.in_jobs(self.strips)
        return [jobs.copy() for jobs in (each[1::2], each[::2]) if len(jobs)]

    def as_triangle(self, first: int) -> None:
        """Plan the zeroing of y for a triangle whose first row is ``first``.

        A strip adds to its own rows and to those of the strip before. Whichever runs first zeroes
        them, just before it needs them, which spares a sweep over y.
        """
        assert self.reaches is not None
        *odd, even = self.alternating
        for jobs in self.alternating:
            jobs[:, CLEAR], jobs[:, LIMIT] = first + jobs[:, ROW], first + jobs[:, END_ROW]
        for jobs in odd:
            low, high = self.reaches[1::2, :2].T
            jobs[:, CLEAR] = np.where(low < high, np.minimum(low, jobs[:, CLEAR]), jobs[:, CLEAR])
            even[:, LIMIT] = jobs[:, CLEAR]

    def scatter(self, product: Callable[[Array, Array], Any], y: Array) -> None:
        """Add to y what ``product(jobs, y)`` scatters."""
        if self._windows is None:
            for jobs in self.alternating:
                product(jobs, y)
            return
        jobs, windows, size = self._windows
        width = y.size // len(y)
        room = _workspace(size * width, y.dtype)
        launch(_clear, len(jobs), windows, width, room)
        product(jobs, room.reshape(size, *y.shape[1:]))
        count = strip_count(room.size)
        launch(_add_windows, count, count, windows, width, room, y.reshape(-1))

    @cached_property
    def _windows(self) -> tuple[Array, Array, int] | None:
        """The jobs; each one's first column, end and place in the workspace; and its size."""
        assert self.reaches is not None
        low, high = self.reaches[:, :2].T
        filled = low < high
        if all(_apart(low[k::2][filled[k::2]], high[k::2][filled[k::2]]) for k in range(2)):
            return None
        low, count = np.where(filled, low, high.max()), self.strips // 2
        while True:
            firsts = np.arange(count) * self.strips // count
            ends = np.maximum.reduceat(high, firsts)
            starts = np.minimum(np.minimum.reduceat(low, firsts), ends)
            places = (ends - starts).cumsum() - (ends - starts)
            size = int((ends - starts).sum())
            if count <= 2 or size * _ENTRIES_A_PLACE <= self.starts[-1, VALUE]:
                break
            count = max(2, count * 3 // 4)
        jobs = self.in_jobs(count)
        jobs[:, SHIFT] = places - starts
        return jobs, np.column_stack([starts, ends, places]), size


def _apart(low: Array, high: Array) -> bool:
    return bool((high[:-1] <= low[1:]).all())


def _workspace(size: int, dtype: np.dtype) -> Array:
    """The calling thread keeps it, since on a worker each new large array takes fresh pages."""
    nbytes = size * dtype.itemsize
    if len(getattr(_kept, "room", ())) <= nbytes:
        _kept.room = np.empty(nbytes + 1, np.uint8)
    return _kept.room[:nbytes].view(dtype)


def drop_workspace() -> None:
    """For a thread that lives on after its products."""
    _kept.room = ()


@kernel
def _clear(job: int, windows: Array, width: int, room: Array) -> None:
    start, end, place = windows[job, 0], windows[job, 1], windows[job, 2]
    for k in range(u64(place * width), u64((place + end - start) * width)):
        room[k] = 0


@kernel
def _add_windows(strip: int, count: int, windows: Array, width: int, room: Array, y: Array) -> None:
    first, last = strip_range(strip, count, len(y))
    for job in range(len(windows)):
        start, end = max(first, windows[job, 0] * width), min(last, windows[job, 1] * width)
        shift = (windows[job, 2] - windows[job, 0]) * width
        source, target = room[start + shift :], y[start:end]
        for k in range(len(target)):
            target[k] += source[k]
