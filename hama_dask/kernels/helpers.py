"""The threads that help a caller with its launches: how they claim strips, wait and are woken.

A launch is posted on a *board*. ``LEFT`` counts down as strips are claimed, and a thread reads the
rest of the board only once it holds a strip. The launch cannot end before that strip does, so a
late thread never mixes two launches, and nobody waits for a thread that has claimed nothing.
The caller takes strips too, so a helper that has no core, or that a fork left behind, cannot hold a
launch up.
"""

import _thread
import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from .jit import inlined_kernel, kernel
from .launcher import INDEX, POINTER, RUN, SIZE, call_c, current, join_team
from .words import add_to_word, address_of, call_task, operation, pause, read_word, write_word

#: Words in two cache lines, which processors fetch together. What different threads write lies
#: this far apart.
_APART = 16
# The rest of a seat. A thread sleeps by waiting for its lock.
_BOARD, _LOCK, _ASLEEP = range(INDEX + 1, INDEX + 4)
# The board, which the seats follow. Searching helpers are awake, and have no strip.
_LEFT, _TASK, _FRAME, _COUNT, _DISMISSED, _SPARE_CORES = range(6)
_UNFINISHED, _SEARCHING, _SLEEPING, _SEATS = (k * _APART for k in range(1, 5))

#: Looks at the board before a thread sleeps: about 100 µs, which outlasts the Python between two
#: kernels.
_SPINS = 5000
#: Each thread that joins a launch wakes this many more, so that all are up after log₂ rounds.
_WAKES = 2
#: With this many threads at work for each core, a further team gets no helpers.
_CROWDED = 4


_acquire = operation(
    1,
    lambda b, lock: call_c(
        b, "PyThread_acquire_lock", cgutils.int32_t, b.inttoptr(lock, POINTER), cgutils.int32_t(1)
    ),
)
_release = operation(
    1, lambda b, lock: call_c(b, "PyThread_release_lock", ir.VoidType(), b.inttoptr(lock, POINTER))
)


@inlined_kernel
def _spins(board: int, size: int) -> int:
    """How long a thread without a strip should wait before it sleeps.

    If more threads are awake than there are cores, one with a strip may be waiting for this core.
    """
    helpers_awake = size - 1 - read_word(board, _SLEEPING)
    return _SPINS if helpers_awake <= read_word(board, _SPARE_CORES) else 0


@inlined_kernel
def _count_as_awake(board: int) -> None:
    add_to_word(board, _SLEEPING, -1)
    add_to_word(board, _SEARCHING, 1)


@inlined_kernel
def _wake_others(board: int, size: int, unclaimed: int) -> None:
    """Wake sleepers for the ``unclaimed`` strips that those who are searching will not take.

    More searchers than spare cores would only wait for each other. Each wakes others in its turn.
    """
    wanted, wakes = min(unclaimed, read_word(board, _SPARE_CORES)), _WAKES
    for index in range(1, size):
        if not (wakes and read_word(board, _SLEEPING) and read_word(board, _SEARCHING) < wanted):
            break
        seat = board + 8 * (_SEATS + index * _APART)
        if read_word(seat, _ASLEEP) and write_word(seat, _ASLEEP, 0):
            _count_as_awake(board)
            _release(read_word(seat, _LOCK))
            wakes -= 1


@inlined_kernel
def _work(board: int, size: int, searching: bool) -> bool:
    """Run strips until none is left. Gives whether there was one."""
    done = 0
    left = add_to_word(board, _LEFT, -1)
    while left > 0:
        if not done:
            if searching:
                add_to_word(board, _SEARCHING, -1)
            _wake_others(board, size, left - 1)
        strip = read_word(board, _COUNT) - left
        call_task(read_word(board, _TASK), read_word(board, _FRAME), strip)
        done += 1
        left = add_to_word(board, _LEFT, -1)
    caller = board + 8 * _SEATS
    if done and add_to_word(board, _UNFINISHED, -done) == done and write_word(caller, _ASLEEP, 0):
        _release(read_word(caller, _LOCK))
    return done > 0


@kernel
def _run(seat: int, task: int, frame: int, count: int) -> None:
    """The caller's side of a launch."""
    if count < 2:
        if count:
            call_task(task, frame, 0)
        return
    board, run = read_word(seat, _BOARD), write_word(seat, RUN, 0)
    write_word(board, _TASK, task)
    write_word(board, _FRAME, frame)
    write_word(board, _COUNT, count)
    write_word(board, _UNFINISHED, count)
    write_word(board, _LEFT, count)
    _work(board, read_word(seat, SIZE), np.bool_(False))
    spins = _spins(board, read_word(seat, SIZE))
    while read_word(board, _UNFINISHED):
        if spins:
            spins -= 1
            pause()
            continue
        write_word(seat, _ASLEEP, 1)
        # Whoever clears the mark releases the lock, and each release must be taken.
        if read_word(board, _UNFINISHED) or not write_word(seat, _ASLEEP, 0):
            _acquire(read_word(seat, _LOCK))
    write_word(seat, RUN, run)


@kernel
def _serve(seat: int) -> None:
    """A helper's life. It starts as one of those that are searching."""
    board, size, spins = read_word(seat, _BOARD), read_word(seat, SIZE), 0
    while not read_word(board, _DISMISSED):
        if read_word(board, _LEFT) > 0 and _work(board, size, np.bool_(True)):
            add_to_word(board, _SEARCHING, 1)
            spins = _spins(board, size)
        elif spins:
            spins -= 1
            pause()
        else:
            add_to_word(board, _SEARCHING, -1)
            add_to_word(board, _SLEEPING, 1)
            write_word(seat, _ASLEEP, 1)
            # A launch that began just before the mark was set has not woken us.
            needed = read_word(board, _LEFT) > 0 or read_word(board, _DISMISSED)
            if needed and write_word(seat, _ASLEEP, 0):
                _count_as_awake(board)
            else:
                _acquire(read_word(seat, _LOCK))
                spins = _spins(board, size)


@kernel
def _dismiss(board: int, size: int) -> None:
    write_word(board, _DISMISSED, 1)
    for index in range(1, size):
        seat = board + 8 * (_SEATS + index * _APART)
        if write_word(seat, _ASLEEP, 0):
            _release(read_word(seat, _LOCK))


_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Helpers:
    """A board, and once they ``start`` a thread for each seat but the first, the caller's."""

    def __init__(self, size: int) -> None:
        words = np.zeros(_SEATS + (size + 1) * _APART, np.int64)
        self.size, self.board = size, words[-words.ctypes.data // 8 % _APART :]
        self.address = self.board.ctypes.data
        self.seats = self.board[_SEATS : _SEATS + size * _APART].reshape(size, _APART)
        self.seats[:, SIZE], self.seats[:, INDEX] = size, np.arange(size)
        self.seats[:, _BOARD] = self.address

    def start(self) -> None:
        self.board[_SPARE_CORES], self.board[_SEARCHING] = max(1, _cores() - 1), self.size - 1
        _serve.compile((types.int64,))  # type: ignore[attr-defined]
        for seat in self.seats:
            seat[_LOCK] = lock = _new_lock()
            ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
        for index in range(1, self.size):
            # Unlike a Thread, this does not wait until the thread has been given a core.
            _thread.start_new_thread(self._help, (self.seat(index),))
        self.seats[0, RUN] = address_of(_run)

    def seat(self, index: int) -> int:
        return self.address + 8 * (_SEATS + index * _APART)

    def _help(self, seat: int) -> None:
        join_team(self.size, seat)
        _serve(seat)

    def __del__(self, python: Any = ctypes.pythonapi, pointer: Any = ctypes.c_void_p) -> None:
        for lock in filter(None, self.seats[:, _LOCK].tolist()):
            python.PyThread_free_lock(pointer(lock))


#: Helpers sleep in ``_idle`` between calls, since starting them takes longer than a small solve.
_idle: list[_Helpers] = []
_busy: list[_Helpers] = []
_lock = threading.Lock()


@contextmanager
def helped(size: int) -> Iterator[None]:
    """Seat the calling thread at the head of ``size`` threads."""
    before, helpers = (current.size, current.seat), _hire(size) if size > 1 else None
    try:
        join_team(size, helpers.seat(0) if helpers else 0)
        yield
    finally:
        join_team(*before)
        with _lock:
            if helpers in _busy:
                _busy.remove(helpers)
                _idle.append(helpers)


def _hire(size: int) -> _Helpers:
    with _lock:
        if helpers := next((idle for idle in reversed(_idle) if idle.size == size), None):
            _idle.remove(helpers)
            _busy.append(helpers)
            return helpers
        if sum(busy.size for busy in _busy) >= _CROWDED * max(size, _cores()):
            return _Helpers(size)  # The caller runs the same strips alone, with the same results.
        # So there are never more teams than were once at work together.
        replaced = _idle.pop(0) if _idle else None
        _busy.append(helpers := _Helpers(size))
    try:
        helpers.start()
    except BaseException:
        _busy.remove(helpers)
        _dismiss(helpers.address, size)
        raise
    finally:
        if replaced:
            _dismiss(replaced.address, replaced.size)
    return helpers


def _forget_threads() -> None:
    """A forked child has none of them. In a team that it is still in, it runs each strip itself."""
    global _lock
    _lock = threading.Lock()
    for helpers in _busy:
        helpers.seats[0, RUN] = 0
    _idle.clear()
    _busy.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
